"""The kernels of inspection, against their definitions."""

import numpy as np
import pytest
from scipy import ndimage

from spirula.kernels import flaws


def in_cells(planes, side):
    return np.reshape(planes, (len(planes), -1, side, planes[0].shape[1] // side, side))


@pytest.mark.parametrize("side", [1, 2, 4])
def test_bends_and_filters_are_pooled_over_cells(random, side):
    padded, filters = random.random((14, 142), np.float32), random.normal(size=(2, flaws.TAPS)).astype(np.float32)
    bends, peaks = np.empty((2, 4, 8 // side, 136 // side), np.float32)
    flaws.mean_bends(padded, side, bends)
    flaws.filter_peaks(padded, filters, side, peaks)
    shifts = (0, 1), (1, 1), (1, 0), (1, -1)
    expected = [abs(sum(np.roll(padded, (y * n, x * n), (0, 1)) for n in (1, -1)) - 2 * padded) for y, x in shifts]
    np.testing.assert_allclose(bends, in_cells([each[3:-3, 3:-3] for each in expected], side).mean((2, 4)), atol=1e-5)
    halves = np.pad(filters, [(0, 0), (0, flaws.TAPS - 1)])
    responses = [ndimage.correlate(padded, (each + each[::-1]).reshape(7, 7))[3:-3, 3:-3] for each in halves]
    expected = in_cells([sign * each for each in responses for sign in (1, -1)], side).max((2, 4)).clip(0)
    np.testing.assert_allclose(peaks, expected, atol=1e-4)


def test_lines_are_followed_across_cells(random):
    planes = random.random((2, 6, 7), np.float32)
    offsets = random.integers(-8, 9, (2, 5, 2))
    found = np.empty_like(planes)
    flaws.mean_along(planes, offsets, found)
    expected = [
        np.mean([ndimage.shift(plane, -each, order=0) for each in own], 0)
        for plane, own in zip(planes, offsets, strict=True)
    ]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_measures_are_read_and_blended_by_zone(random):
    measures, starts, zones = random.random((5, 30), np.float32), np.array([0, 4, 9, 20, 30]), np.array([1, -1, 0, 1])
    gains, offsets = random.random((2, 5), np.float32), random.random(5, np.float32)
    peaks, heat, own = np.zeros((2, 5), np.float32), np.full(30, -9, np.float32), np.repeat(zones, np.diff(starts))
    flaws.zone_peaks(measures, starts, zones, peaks)
    flaws.blend_highest(measures, starts, zones, gains, offsets, -0.4, heat)
    assert np.array_equal(peaks, [measures[:, own == zone].max(axis=1) for zone in (0, 1)])
    highest = np.sort(measures.T * gains[own] - offsets)[:, :-4:-1].clip([-9, -0.4, -0.4])
    np.testing.assert_allclose(heat, np.where(own < 0, -9, highest @ flaws.BLEND), atol=1e-6)
