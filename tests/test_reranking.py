import numpy as np
import pytest
import twins

from spirula.kernels.diffusion import spread_weight
from spirula.search import graph, reranking


def reranked(query, points, avoided=None):
    distances = np.linalg.norm(points - query, axis=1)
    rows = np.arange(len(points))
    return reranking.order_candidates(np.float32(query), np.float32(points), distances, rows, "l2", True, avoided)[0]


def test_diffusion_follows_a_chain_of_neighbours(random):
    points = np.vstack([np.c_[np.arange(1, 41), np.zeros(40)], random.normal((0, 14), 0.5, (40, 2))])
    assert (np.linalg.norm(points, axis=1).argsort()[:16] >= 40).any()
    assert (reranked(np.zeros(2), points)[:16] < 40).all()


def test_a_lone_relative_rises_above_many_nearer_vectors(random):
    # All vary widely in three values, as under a change of light. The relative alone shares the other 300.
    points = np.c_[random.normal(0, 12, (200, 3)), random.normal(0, 1, (200, 300))]
    query = points[0] + np.r_[[-16, 16, -16], random.normal(0, 0.7, 300)]
    assert np.linalg.norm(points - query, axis=1).argsort().tolist().index(0) > 3
    assert reranked(query, points)[0] == 0


def test_the_side_of_an_avoided_example_sinks(random):
    points = np.c_[np.arange(-40, 40) + 0.5, random.normal(0, 0.1, (80, 30))]
    left = [
        (points[reranked(np.zeros(31), points, each)[:20], 0] < 0).sum() for each in (None, np.float32(points[[32]]))
    ]
    assert left[1] < 7 < left[0]


@pytest.mark.parametrize("count", [0, 1, 7, 8, 30])
def test_vectors_that_are_all_equal_share_one_rank(count):
    for distance in (0.0, 1.0):
        ranks = reranking.new_ranks(np.zeros((1, 4), "f"), np.ones((count, 4), "f"), np.full(count, distance), "l2")
        assert ranks.tolist() == [0] * count


def test_the_graph_and_its_diffusion_match_their_twins(random):
    squares = graph.squared_distances(random.normal(size=(60, 5)).astype(np.float32), "l2")
    nearest, ties = graph.neighbour_ties(squares, 6)
    dense = np.zeros((60, 60))
    np.put_along_axis(dense, nearest, ties, 1)
    assert dense == pytest.approx(twins.neighbour_ties(squares, 6), abs=1e-4)
    seeds = np.float32(np.arange(60) < 2)
    expected = twins.spread_weight(dense, 0.3, 0.8, seeds)
    assert spread_weight(nearest, ties, 0.3, 0.8, 100, seeds) == pytest.approx(expected, rel=1e-3)
