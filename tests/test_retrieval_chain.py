import numpy as np
import pytest
import pywt
import twins
from hypothesis import given
from hypothesis import strategies as st
from samples import photograph
from skimage import feature

import spirula

seeds, levels = st.integers(0, 999), st.sampled_from([2, 5, 256])


def noise(seed, count, shape=(18, 23)):
    return np.random.default_rng(seed).integers(count, size=shape, dtype=np.uint8)


@given(seeds, levels, st.integers(1, 3))
def test_directional_codes_follow_their_definition(seed, count, distance):
    image = noise(seed, count, (15, 17))
    expected = twins.dbc_codes(image, distance)
    assert np.array_equal(spirula.directional_binary_codes(image, distance), expected)
    histograms = np.concatenate([twins.histogram(codes, 512) for codes in expected])
    assert spirula.descriptor("dbc", distance=distance)(image) == pytest.approx(histograms)


@given(seeds, levels)
def test_haar_equals_pywavelets(seed, count):
    image = noise(seed, count)
    approximation, details = pywt.dwt2(image[:, :-1], "haar")
    np.testing.assert_allclose(spirula.haar(image), [approximation, *details], atol=1e-9)


@given(seeds, levels)
def test_window_hog_follows_its_definition(seed, count):
    image = noise(seed, count)
    np.testing.assert_allclose(spirula.descriptor("hog:form=window")(image), twins.window_hog(image), atol=1e-5)


def test_block_hog_equals_scikit_image_where_the_cells_divide_the_image():
    image = photograph()[:96, :160]
    expected = feature.hog(image, pixels_per_cell=(12, 20), channel_axis=-1)
    np.testing.assert_allclose(spirula.descriptor("hog")(image), expected, atol=1e-5)


def test_the_chain_is_hog_of_the_bands_of_the_maps():
    image = photograph()[100:124, 200:228]
    maps = [each for channel in np.moveaxis(image, 2, 0) for each in (channel, *twins.dbc_codes(channel, 1))]
    expected = np.concatenate([twins.window_hog(band) for each in maps for band in spirula.haar(each)])
    np.testing.assert_allclose(spirula.descriptor("dbc-haar-hog")(image), expected, atol=1e-5)
