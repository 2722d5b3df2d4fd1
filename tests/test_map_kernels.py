"""The kernels of maps, against their definitions."""

import cv2
import numpy as np
import pytest
import twins
from scipy.ndimage import map_coordinates

from spirula.kernels import labelling, neighbourhoods
from spirula.maps.texture.segments import nested_segments


def ring_differences(image, radius, diagonal, margin):
    r, d = radius, diagonal
    ring = [(0, r), (-d, d), (-r, 0), (-d, -d), (0, -r), (d, -d), (r, 0), (d, d)]
    return twins.differences(image, ring, (margin,) * 4)


@pytest.mark.parametrize(("radius", "diagonal"), [(1, 1), (4, 3)])
def test_a_ring_is_pooled_over_cells(random, radius, diagonal):
    image, found = random.integers(0, 9, (20, 148)).astype(np.float32), np.empty((20, 3, 35), np.float32)
    neighbourhoods.pool_ring(image, 4, radius, diagonal, found)
    d = ring_differences(image, radius, diagonal, 4)
    bends, codes = d[:4] + d[4:], twins.mapping_table("riu2", 8)[twins.pack(d >= 0)]
    roots = np.sqrt(np.abs([*(d[:4] - d[4:]), *bends, *(bends[:2] - bends[2:])]))
    expected = np.concatenate([roots, codes == np.arange(10).reshape(-1, 1, 1)])
    np.testing.assert_allclose(found, expected.reshape(20, 3, 4, 35, 4).mean(axis=(2, 4)), atol=1e-5)


def test_the_shapes_of_a_ring(random):
    image, found = random.integers(0, 255, (7, 142)).astype(np.float32), np.empty((8, 5, 140), np.float32)
    neighbourhoods.ring_shapes(image, 1, 1, found)
    d = ring_differences(image, 1, 1, 1) * np.array([1, 0.8] * 4).reshape(-1, 1, 1)
    bends = d[:4] + d[4:]
    expected = [
        *np.sort(d, axis=0)[[0, 2, 5, 7]],
        np.abs(d[:4] - d[4:]).max(0),
        bends.min(0),
        bends.max(0),
        bends.mean(0),
    ]
    np.testing.assert_allclose(found * np.abs(found), expected, atol=1e-3)


def test_softmax_is_near_the_exact_one(random):
    scores = random.normal(0, 3, (5, 700)).astype(np.float32)
    expected = np.exp(scores) / np.exp(scores).sum(axis=0)
    labelling.softmax_in_place(scores)
    np.testing.assert_allclose(scores, expected, atol=0.03)


@pytest.mark.parametrize(("top", "left"), [(0, 0), (1, 2), (3, 4)])
def test_enlarging_is_bilinear(random, top, left):
    coarse, found = random.random((2, 6, 9), np.float32), np.ones((2, 6, 10), np.float32)
    labelling.add_enlarged(coarse, top, left, found)
    expected = [cv2.resize(plane, None, fx=2, fy=2)[2 * top :, 2 * left :][:6, :10] + 1 for plane in coarse]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_scores_are_blended_between_corners(random):
    weights, biases = random.normal(size=(3, 4, 2, 5)).astype(np.float32), random.random((3, 4, 2), np.float32)
    weights[:2, :3, 0], biases[:2, :3, 0] = 0, 0
    cells, found = random.random((5, 16, 24), np.float32), np.empty((2, 16, 24), np.float32)
    labelling.blend_scores(weights, biases, cells, found)
    down, across = ((1 - np.abs(np.subtract.outer((np.arange(8 * n) + 0.5) / 8, range(n + 1)))).clip(0) for n in (2, 3))
    scores = np.tensordot(weights, cells, 1) + biases[..., None, None]
    np.testing.assert_allclose(found, np.einsum("yi,xj,ijkyx->kyx", down, across, scores), atol=1e-5)


def test_interpolation_is_bilinear(random):
    planes = random.random((2, 6, 9), np.float32)
    coordinates = random.uniform(-1, 10, (2, 50))
    found = np.empty((2, 50), np.float32)
    labelling.interpolate(planes, *coordinates, found)
    np.testing.assert_allclose(
        found, [map_coordinates(each, coordinates, order=1, mode="nearest") for each in planes], atol=1e-5
    )


def test_merging_stops_at_edges_and_at_its_limit():
    whitened = np.zeros((1, 40, 60), np.float32)
    whitened[0, 10:20, 25:40] = 50
    valid = np.indices((40, 60))[1] != 50
    fine, _, coarse = nested_segments(whitened, valid, 20)
    assert len(np.unique(coarse[valid])) < len(np.unique(fine[valid]))
    for segments in (fine, coarse):
        for number in np.unique(segments[valid]):
            assert cv2.connectedComponents((segments == number).view(np.uint8), connectivity=4)[0] == 2
            assert np.ptp(whitened[0][segments == number]) == 0
            assert valid[segments == number].all()
