"""`graycomatrix`, `graycoprops` and `haralick`, against their peers and the definitions."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import photograph
from skimage import feature

import spirula
from spirula.descriptors.cooccurrence import ANGLES, PROPERTIES
from spirula.errors import ImageError, OptionError


@given(
    shape=st.tuples(st.integers(1, 30), st.integers(1, 40)),
    levels=st.sampled_from([1, 2, 7, 65, 256, 300]),
    kind=st.sampled_from(["u2", "i2", ">u2", "i8"]),
    distances=st.lists(st.sampled_from([0, 1, 1.5, 2.5, -3, 5, 50]), min_size=1, max_size=3),
    angles=st.lists(st.sampled_from([*ANGLES, np.pi, np.pi / 6, np.pi / 3, -1, 4]), min_size=1, max_size=4),
    symmetric=st.booleans(),
    normed=st.booleans(),
)
def test_matrices_and_properties_equal_scikit_images(shape, levels, kind, distances, angles, symmetric, normed):
    image = np.random.default_rng(levels).integers(levels, size=shape).astype(kind)[::-1]
    options = distances, angles, levels, symmetric, normed
    ours, theirs = spirula.graycomatrix(image, *options), feature.graycomatrix(image.astype(int), *options)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    np.testing.assert_allclose(ours, theirs, rtol=1e-14)
    for name in PROPERTIES:
        np.testing.assert_allclose(spirula.graycoprops(ours, name), feature.graycoprops(theirs, name), 1e-9, 1e-11)


@pytest.mark.parametrize("name", PROPERTIES)
def test_properties_of_a_photograph_and_of_a_users_own_matrices(name):
    counts = feature.graycomatrix(photograph("brick")[:200], [1, 3], ANGLES)
    for stack in (counts, counts[1:, 1:].astype(np.int64), counts.astype(np.float32)[..., ::2]):
        np.testing.assert_allclose(spirula.graycoprops(stack, name), feature.graycoprops(stack, name), 1e-9)


def test_a_pair_counts_if_the_mask_covers_both_its_pixels(random):
    image, mask = random.integers(8, size=(30, 41)), random.random((30, 41)) < 0.7
    expected = feature.graycomatrix(np.where(mask, image, 8), [1, 2], ANGLES, 9, symmetric=True)[:8, :8]
    with_gaps = np.where(mask, image, -9999)
    assert np.array_equal(spirula.graycomatrix(with_gaps, [1, 2], ANGLES, 8, True, mask=mask * np.uint8(255)), expected)
    assert np.array_equal(spirula.graycomatrix(np.ma.masked_less(with_gaps, 0), [1, 2], ANGLES, 8, True), expected)
    assert np.array_equal(
        spirula.graycomatrix(image, [1, 2], ANGLES, 8, True, mask=np.ma.array(mask | True, mask=~mask)), expected
    )
    assert not spirula.graycomatrix(image, [1], [0], 8, normed=True, mask=mask & False).any()


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.eye(4), {}, "holds floats"),
        (np.eye(4, dtype=np.uint16), {}, "needs at least 2"),
        (np.eye(4, dtype=np.uint8) * 9, {"levels": 8}, "reaches 9"),
        (-np.eye(4, dtype=np.int8), {}, "negative"),
        (np.zeros((4, 4, 3), np.uint8), {}, "grey image"),
        (np.eye(4, dtype=np.uint8), {"distances": 1}, "list of finite numbers"),
        (np.eye(4, dtype=np.uint8), {"mask": np.ones((3, 3))}, "must match"),
        (np.eye(4, dtype=np.uint8), {"levels": 2**20}, "fewer levels"),
    ],
)
def test_bad_input_for_a_matrix_is_named(image, options, message):
    with pytest.raises(spirula.SpirulaError, match=message):
        spirula.graycomatrix(image, **{"distances": [1], "angles": [0]} | options)


def test_a_misspelt_property_is_named():
    with pytest.raises(OptionError, match="did you mean 'homogeneity'"):
        spirula.graycoprops(np.ones((2, 2, 1, 1)), "homogenity")


def haralick_by_definition(counts):
    p = counts / counts.sum()
    (i, j), marginal = np.indices(p.shape), p.sum(axis=0)
    sums, gaps = np.bincount((i + j).ravel(), p.ravel()), np.bincount(abs(i - j).ravel(), p.ravel())
    mean, independent = (i * p).sum(), np.outer(marginal, marginal)
    variance = ((i - mean) ** 2 * p).sum()

    def bits(shares, within=None):
        return -(shares[shares > 0] * np.log2((shares if within is None else within)[shares > 0])).sum()

    return [
        *((p**2).sum(), ((i - j) ** 2 * p).sum(), ((i * j * p).sum() - mean**2) / variance, variance),
        *((p / (1 + (i - j) ** 2)).sum(), 2 * mean, ((i + j - 2 * mean) ** 2 * p).sum(), bits(sums), bits(p)),
        *(gaps.var(), bits(gaps), (bits(p) - bits(p, independent)) / bits(marginal)),
        np.sqrt(1 - np.exp(-2 * (bits(independent) - bits(p)))),
    ]


def test_haralick_follows_the_definitions():
    image = photograph("gravel")[:70, :90]
    stack = feature.graycomatrix(image, [1], ANGLES, int(image.max()) + 1, symmetric=True)[:, :, 0]
    expected = [haralick_by_definition(counts) for counts in np.moveaxis(stack, 2, 0)]
    np.testing.assert_allclose(spirula.haralick(image), expected, 1e-9)


def test_haralick_of_a_volume_has_thirteen_directions():
    volume = np.indices((5, 6, 7))[0] % 2
    # The contrast is 1 in the directions that cross the slices, and 0 in those within one.
    assert spirula.haralick(volume)[:, 1].tolist() == [1, 1, 0, 1, 0, 1, 0, 1, 1, 1, 0, 1, 1]


def test_haralick_equals_mahotas(random):
    mahotas = pytest.importorskip("mahotas", reason="needs the extra 'bench'")
    patch = photograph("grass")[:40, :50]
    images = [patch, patch // 16 * (patch > 90), random.integers(9, size=(6, 7, 8)), np.full((5, 5), 3), patch > 120]
    flags = ("ignore_zeros", "preserve_haralick_bug", "compute_14th_feature", "use_x_minus_y_variance")
    choices = [{}, {"distance": 3}, *({flag: True} for flag in (*flags, "return_mean", "return_mean_ptp"))]
    for image, options in itertools.product(images, choices):
        expected = mahotas.features.haralick(image, **options)
        np.testing.assert_allclose(spirula.haralick(image, **options), expected, 1e-8, 1e-7, err_msg=str(options))


def test_haralick_refuses_an_image_without_pairs():
    with pytest.raises(ImageError, match="empty"):
        spirula.haralick(np.eye(5, dtype=int), ignore_zeros=True)


def test_the_descriptor_holds_the_properties_that_its_names_say():
    image, descriptor = photograph("brick")[:90, :120], spirula.descriptor("glcm:levels=16,distance=3,scales=2")
    values = dict(zip(descriptor.feature_names, descriptor(image), strict=True))
    stack = feature.graycomatrix(image // 16, [6], ANGLES, 16, symmetric=True)
    for name in descriptor.parts:
        expected = feature.graycoprops(stack, name)
        assert values[f"{name}_distance6_mean"] == pytest.approx(expected.mean(), rel=1e-6)
        assert values[f"{name}_distance6_range"] == pytest.approx(np.ptp(expected), rel=1e-6)


def test_the_descriptor_has_no_jump_in_the_scale_of_deep_images(random):
    plain, deep = (
        spirula.descriptor("glcm"),
        photograph("brick")[:64, :64] * np.uint16(7) + random.integers(7, size=(64, 64), dtype="u2"),
    )
    for gain in (3, 11, 30):
        np.testing.assert_allclose(plain(deep * gain), plain(deep), 1e-5)
    expected = plain((deep // 16).astype(np.uint8))
    np.testing.assert_allclose(plain(spirula.open_image(deep, white=4096)), expected)
    np.testing.assert_allclose(spirula.descriptor("glcm:low=-4096,high=0")(deep - 4096.0), expected)
