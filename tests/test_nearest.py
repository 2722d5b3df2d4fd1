import tracemalloc

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st

import spirula
from spirula import metrics, screening

METRICS = ["l1", "l2", "canberra", "chi2"]


@pytest.mark.parametrize("metric", METRICS)
@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 300), st.integers(1, 90)),
    k=st.integers(1, 30),
    kind=st.sampled_from([np.float32, np.float64, np.uint8]),
)
def test_nearest_equals_a_sort_of_every_distance(metric, shape, k, kind):
    random = np.random.default_rng(shape)
    queries, database = (random.integers(4, size=(rows, shape[2])).astype(kind) for rows in shape[:2])
    distances, rows = spirula.nearest(queries, database, k, metric)
    expected = twins.distances(queries, database, metric)
    np.testing.assert_allclose(distances, np.sort(expected)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, rows, 1), rtol=1e-5)
    assert (np.diff(rows)[np.diff(distances) == 0] > 0).all()


@pytest.mark.parametrize("count", [1, 400])
def test_near_duplicates_are_ranked_right(count, random):
    centre = random.uniform(100, 200, 300).astype(np.float32)
    database = centre + random.normal(0, 1e-3, (3000, 300)).astype(np.float32)
    database[::2] += 50
    distances, rows = spirula.nearest(database[:count], database, 5)
    assert np.array_equal(rows[:, 0], np.arange(count))
    assert not distances[:, 0].any()
    assert np.array_equal(rows[-3:], twins.distances(database[:count][-3:], database, "l2").argsort()[:, :5])


def hard_databases(random):
    plain = random.normal(size=(700, 33))
    yield plain.astype(np.float32)
    yield plain * 10.0 ** random.uniform(-8, 8, (700, 1))
    yield (plain * 10.0 ** random.uniform(-30, 0, (700, 1))).astype(np.float32)
    yield np.vstack([plain[:600], plain[:100] * 1e30]).astype(np.float32)  # their squares overflow
    yield np.eye(33, dtype=np.int8)[random.integers(33, size=700)]  # all ties
    yield np.repeat(plain[:7] * 1000, 100, axis=0) + plain / 1000  # clusters far tighter than the rounding


@pytest.mark.parametrize("in_integers", [True, False])
def test_screening_and_threads_lose_no_neighbour(in_integers, random, monkeypatch):
    monkeypatch.setattr(screening, "IN_INTEGERS", in_integers)
    monkeypatch.setattr(metrics, "_SHARED_WORK", 1)
    for database in hard_databases(random):
        queries = database[:600:17]
        expected = twins.distances(queries, database, "l2")
        for jobs in (1, 3):
            distances, rows = spirula.nearest(queries, database, 5, jobs=jobs)
            np.testing.assert_allclose(distances, np.sort(expected)[:, :5], 1e-5, 1e-18)
            np.testing.assert_allclose(distances, np.take_along_axis(expected, rows, 1), 1e-5, 1e-18)
            assert (np.diff(rows)[np.diff(distances) == 0] > 0).all()


def test_bins_that_are_empty_on_both_sides_add_nothing():
    a, b = [[0.5, 0.5, 0, 0]], [[0.25, 0.25, 0.5, 0]]
    for metric, expected in (("chi2", 2 / 3), ("canberra", 5 / 3)):
        assert spirula.nearest(a, b, 1, metric)[0] == spirula.nearest(b, a, 1, metric)[0] == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_float32_values_neither_vanish_nor_overflow(scale):
    database = np.array([[3, 4], [1, 0]], np.float32) * np.float32(scale)
    assert spirula.nearest(database[1:], database)[0][0] / scale == pytest.approx([0, 20**0.5])


@pytest.mark.parametrize(
    ("database", "options", "message"),
    [
        ([[1, -1]], {"metric": "chi2"}, "negative"),
        ([[1, np.nan]], {}, "NaN"),
        ([[1, 2, 3]], {}, "same number of columns"),
        ([[1, 2]], {"k": 0}, "at least 1"),
        ([[1, 2]], {"metric": "chi"}, "did you mean 'chi2'"),
    ],
)
def test_bad_input_is_named(database, options, message):
    with pytest.raises(spirula.SpirulaError, match=message):
        spirula.nearest([[1.0, 2.0]], database, **options)


@pytest.mark.parametrize("metric", ["l1", "l2"])
def test_memory_does_not_grow_with_queries_times_database(metric, random):
    queries, database = random.random((2000, 8), np.float32), random.random((50_000, 8), np.float32)
    spirula.nearest(queries, database[:99], metric=metric)
    tracemalloc.start()
    spirula.nearest(queries, database, metric=metric, jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 50_000 * 4 / 8
