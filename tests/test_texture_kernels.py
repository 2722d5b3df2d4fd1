"""The kernels of `texture`, against its definition in NumPy and SciPy."""

import numpy as np
import twins
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from spirula.descriptors import texture_codes, topology
from spirula.descriptors.cells import WHOLE
from spirula.kernels import moments
from spirula.kernels import texture as bins
from spirula.kernels.compiler import kernel
from spirula.kernels.texture_strip import _bin_ring, code_strip

RIU2 = twins.mapping_table("riu2", 8)
BIN_RING = kernel(_bin_ring)


def log_bin(values, steps, bin_of_one, count):
    fraction, exponent = np.frexp(values * np.float32(1.001))
    return np.clip(steps * (exponent - 1) + np.floor((2 * fraction - 1) * steps) + bin_of_one, 0, count - 1)


def sampled(image, arm, cut, rows):
    padded = np.pad(image, 6 - cut, "reflect")
    return twins.differences(padded, arm, (6,) * 4)[:, rows - cut]


def check_measures(found, differences, usual):
    strengths, directions, shapes = twins.ring_measures(differences, usual)
    np.testing.assert_allclose(found[:5] ** 2, strengths, atol=3e-3)
    assert np.isclose(found[5:15:2] + 1j * found[6:15:2], directions, atol=2e-3).mean() > 0.99
    assert np.mean(found[15] == shapes) > 0.98


@given(st.integers(16, 70), st.integers(16, 70), st.sampled_from([1000, 100_000]), st.booleans())
def test_a_strip_equals_its_twin(height, width, area, is_masked):
    random = np.random.default_rng([height, width])
    grey = random.uniform(1, 255, (height, width)).astype(np.float32)
    mask = random.random(grey.shape) < 0.8 if is_masked else None
    plan = texture_codes.Plan(grey.shape, area)
    strip = texture_codes.plan_strip(plan, plan.strips[0], WHOLE, mask)
    rows, cut, window, stride = strip.rows, plan.cut, plan.neighbourhood[::-1], 80
    planes, spirals = np.empty((16, len(rows), stride), np.uint8), np.empty((8, len(rows[::4]), stride), np.uint8)
    measures = np.empty((moments.ROWS, len(strip.samples)), np.float32)
    covered = strip.covered if is_masked else np.empty((0, 0), bool)
    code_strip(
        grey, rows, cut, window[0], covered, strip.samples, 4, texture_codes.pattern(), planes, spirals, measures
    )

    weights = 1.0 * covered if is_masked else np.ones((len(rows), plan.width))
    coordinates = tuple(strip.samples.T)

    def local_mean(values):
        return ndimage.uniform_filter(values * weights, window) / ndimage.uniform_filter(weights, window)

    def check(found, expected):
        # The twin works in float64, so a value on a bin's edge may fall the other way.
        assert np.count_nonzero(found[:, : plan.width] != expected) <= 2 + expected.size / 500

    means, inner = local_mean(grey[rows, cut:-cut]), None
    for ring, (radius, sigma) in enumerate(texture_codes.RINGS):
        image = ndimage.gaussian_filter(grey.astype(float), sigma, mode="mirror", radius=int(np.ceil(2.5 * sigma)))
        differences, levels = sampled(image, topology.circle(8, radius)[0], cut, rows), image[rows, cut:-cut]
        energies, signs = np.abs(differences).mean(axis=0), twins.pack(differences >= -levels * 2**-18)
        usual = local_mean(energies)
        magnitudes = RIU2[twins.pack(np.abs(differences) >= usual * (1 + 2**-12))]
        check(planes[bins.SIGNS + ring], signs)
        check(planes[bins.COMPLETED + ring], RIU2[signs] + 10 * magnitudes + 100 * (levels >= means))
        joint = log_bin(energies / usual, 2, 6, 10) + 10 * log_bin(energies / means, 2, 19, 20)
        check(planes[bins.ENERGIES + ring], joint)
        if ring:
            check(planes[bins.PAIRS + ring - 1], RIU2[inner] + 10 * RIU2[signs])
        if ring == 1:
            check(planes[bins.BRIGHTNESS], log_bin(levels, 4, 16, 48))
            lead = measures[moments.LEAD] ** 2 - measures[moments.LAG] ** 2
            np.testing.assert_allclose(lead, (levels - means)[coordinates], atol=2e-3)
        check_measures(measures[ring * moments.RING_ROWS :], differences[:, *coordinates], usual[coordinates])
        inner = signs
    for found, arm in zip(spirals, topology.spirals(8, 0, 0.6, 8), strict=True):
        check(found, twins.pack(sampled(grey, arm, cut, rows[::4]) >= 0))


@given(st.integers(0, 999))
def test_joint_bins_equal_their_twins(seed):
    random = np.random.default_rng(seed)
    planes = random.integers(256, size=(bins.PLANES, 1, 96), dtype=np.uint8)
    work = np.exp(random.uniform(-3, 5.5, (5, 1, 96))).astype(np.float32)
    levels, means, energies, usual = work[:4, 0]
    differences = (usual * random.normal(size=(8, 96))).astype(np.float32)
    BIN_RING(differences[None], 1, work, planes)
    inner, signs = RIU2[planes[bins.SIGNS : bins.SIGNS + 2, 0]]
    magnitudes = RIU2[twins.pack(np.abs(differences) >= usual * (1 + 2**-12))]
    assert np.array_equal(planes[bins.COMPLETED + 1, 0], signs + 10 * magnitudes + 100 * (levels >= means))
    expected = log_bin(energies / usual, 2, 6, 10) + 10 * log_bin(energies / means, 2, 19, 20)
    assert np.array_equal(planes[bins.ENERGIES + 1, 0], expected)
    assert np.array_equal(planes[bins.PAIRS, 0], inner + 10 * signs)
    assert np.array_equal(planes[bins.BRIGHTNESS, 0], log_bin(levels, 4, 16, 48))


def test_chroma_bins_equal_their_twin(random):
    red, green, blue = np.exp(random.uniform(-3, 5.5, (3, 999))).astype(np.float32)
    out = np.empty(999, np.uint8)
    bins.chroma_bins(np.c_[red, green, blue].ravel(), 2.0, out)
    ratios = np.array([(each - green) / (each + green + 2) for each in (red, blue)])
    red_bins, blue_bins = np.clip(9 * np.sign(ratios) * np.sqrt(np.abs(ratios)) + 7.5, 0, 14).astype(int)
    assert np.array_equal(out, 15 * red_bins + blue_bins)
