"""The parts that revision 2 of `texture` appends, and its quarters."""

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from samples import photograph, texture

import spirula
from spirula.descriptors.base import split_quarters
from spirula.descriptors.texture_moments import Sums
from spirula.kernels import moments
from spirula.kernels.compiler import fused_kernel, kernel

TEXTURE = spirula.descriptor("texture")
APPENDED = slice(spirula.descriptor("texture:revision=1").size, None)


RING_MEASURES, LEVEL_MEASURES = fused_kernel(moments.ring_measures), kernel(moments.level_measures)


@given(st.integers(0, 999))
def test_ring_measures_equal_their_twin(seed):
    random = np.random.default_rng(seed)
    differences, usual = random.normal(size=(8, 150)).astype(np.float32), random.uniform(0.5, 2, 150)
    found = np.empty((16, 150), np.float32)
    RING_MEASURES(np.vstack([differences, usual], dtype=np.float32), found)
    strengths, directions, shapes = twins.ring_measures(differences, usual)
    np.testing.assert_allclose(found[:5] ** 2, strengths, atol=1e-5)
    np.testing.assert_allclose(found[5:15:2] + 1j * found[6:15:2], directions, atol=1e-4)
    assert np.array_equal(found[15], shapes)
    levels, means = random.uniform(1, 255, (2, 150)).astype(np.float32)
    LEVEL_MEASURES(levels, means, found)
    np.testing.assert_allclose(found[1] ** 2 - found[2] ** 2, levels - means, atol=1e-3)


@given(st.integers(0, 999))
def test_color_measures_equal_their_twin(seed):
    rgb = np.random.default_rng(seed).integers(256, size=(9, 9, 3), dtype=np.uint8)
    y, x = np.mgrid[2:6, 2:6].reshape(2, -1)
    found = np.empty((8, 16), np.float32)
    moments.color_measures(rgb, y, x, 5.0, found)
    patches = np.lib.stride_tricks.sliding_window_view(rgb, (2, 2), (0, 1)).mean(axis=(3, 4)) + 5
    left, right, up, down = patches[y, x - 2], patches[y, x + 2], patches[y - 2, x], patches[y + 2, x]
    opposed = np.array([[1 / 3, 1 / 3, 1 / 3], [2, -2, 0], [1, 1, -2]])
    across, along = (opposed @ (2 * (b - a) / (b + a)).T for a, b in ((left, right), (up, down)))
    np.testing.assert_allclose(found[1:4], opposed @ np.log((left + right + up + down) / 400).T, atol=1e-5)
    np.testing.assert_allclose(found[4:7] ** 2, np.hypot(across, along), atol=1e-5)
    change = np.where((x + y) % 2, across, along)
    shares = change[1:] / np.copysign(np.linalg.norm(change, axis=0) + 0.01, change[0])
    assert np.array_equal(found[7], np.array([9, 1]) @ ((shares + 1) * 4.5).astype(int))


@given(st.integers(0, 999))
def test_sums_equal_their_twin(seed):
    measures = np.random.default_rng(seed).integers(3, size=(4, 400)).astype(np.float32)
    measures[0] = 1
    sums = Sums(([0, 1, 2], [0, 3]), np.array([[1, 2]]), 3)
    found = np.zeros((3, sums.size), np.float32)
    sums.add(measures, np.array([0, 7, 7, 400]), found)  # The second of the three cells is empty.
    (first, second), shares = sums.means(found)
    cell = measures[:, 7:]
    np.testing.assert_allclose(first[2], cell[:3] @ cell[:3].T / 393, rtol=1e-5)
    np.testing.assert_allclose(second[0], measures[::3, :7] @ measures[::3, :7].T / 7, rtol=1e-5)
    np.testing.assert_allclose(
        shares[2], np.bincount((3 * cell[1] + cell[2]).astype(int), minlength=9) / 393, rtol=1e-5
    )
    assert not first[1].any()


def test_exposure_does_not_change_the_moments():
    cup = photograph("coffee") / 255
    assert np.abs(TEXTURE(cup * 0.3) - TEXTURE(cup))[APPENDED].max() < 0.01
    assert np.abs(TEXTURE(photograph("cat") / 255) - TEXTURE(cup))[APPENDED].max() > 0.05


@pytest.mark.parametrize("spec", ["texture", "texture:keep_scale=true"])
def test_each_quarter_is_described_apart_and_the_whole_stays_as_it_is(spec):
    descriptor, stripes, dots = spirula.descriptor(spec), texture("stripes"), texture("dots")
    image = np.block([[stripes, stripes], [stripes, dots]])
    views, quarters = split_quarters(descriptor.compute_quartered(image, None))
    np.testing.assert_allclose(views, descriptor.views(image), atol=1e-4)
    assert np.linalg.norm(quarters[:3] - quarters[0], axis=1).max() < np.linalg.norm(quarters[3] - quarters[0]) / 2
    assert split_quarters(descriptor.compute_quartered(image, np.tri(192, dtype=bool)))[1] is None
