import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import photograph
from skimage import filters

import spirula


@given(
    frequency=st.sampled_from([0.2, 0.35, 0.6]),
    theta=st.sampled_from([0, np.pi / 4, np.pi / 2, 2.0, -0.3]),
    bandwidth=st.sampled_from([1, 2.5]),
    sigma_x=st.sampled_from([None, 0.3, 3]),
    sigma_y=st.sampled_from([None, 1, 4]),
    n_stds=st.sampled_from([1, 3]),
    offset=st.sampled_from([0, 1.1]),
    mode=st.sampled_from(["reflect", "mirror", "nearest", "wrap", "constant", "grid-wrap"]),
    cval=st.sampled_from([0, 0.7]),
)
def test_gabor_equals_scikit_image(**options):
    image = photograph("grass")[:23, :40].T / 255
    np.testing.assert_allclose(spirula.gabor(image, **options), filters.gabor(image, **options), atol=1e-12)


def test_float32_stays_float32_and_integers_do_not_wrap_round():
    image = photograph("brick")[:30, :30]
    expected = filters.gabor(image.astype(float), 0.25)
    for kind, result in ((np.uint8, np.float64), (np.int64, np.float64), (np.float32, np.float32)):
        real, imaginary = spirula.gabor(image.astype(kind), 0.25)
        assert real.dtype == imaginary.dtype == result
        np.testing.assert_allclose([real, imaginary], expected, atol=1e-4)


def test_a_nan_spoils_only_the_pixels_within_reach():
    image = photograph("brick")[:40, :40] / 255
    image[20, 20] = np.nan
    for form in (image, np.ma.masked_less(np.nan_to_num(image, nan=-9999), 0)):
        np.testing.assert_allclose(spirula.gabor(form, 0.3, 0.4)[0], filters.gabor(image, 0.3, 0.4)[0], atol=1e-12)


@pytest.mark.parametrize("fill", [np.nan, -3e38])
def test_an_oblique_oval_filter_keeps_a_fill_value_within_reach(fill):
    image, options = photograph("brick")[:60, :60] / 255, {"theta": 0.5, "sigma_x": 2, "sigma_y": 4, "offset": 1}
    expected = np.array(filters.gabor(image, 0.2, **options))
    image[0, 0] = fill
    np.testing.assert_allclose(np.array(spirula.gabor(image, 0.2, **options))[:, 13:], expected[:, 13:], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frequency": 0}, "frequency must be above 0"),
        ({"frequency": 1e-6}, "the limit is 1,000"),
        ({"theta": np.nan}, "finite"),
        ({"mode": "reflekt"}, "did you mean 'reflect'"),
        ({"image": np.ones((9, 9, 3))}, "grey image"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(spirula.SpirulaError, match=message):
        spirula.gabor(**{"image": np.ones((9, 9)), "frequency": 0.2} | options)


def test_the_descriptor_pools_the_responses_that_its_names_say():
    # It is tall enough for several strips.
    image, descriptor = photograph("brick")[:, :150], spirula.descriptor("gabor")
    values = dict(zip(descriptor.feature_names, descriptor(image), strict=True))
    magnitudes = np.hypot(*filters.gabor((image - image.mean()) / image.std(), descriptor.frequency, np.pi / 6))
    assert values["scale0_deg30_mean"] == pytest.approx(magnitudes.mean(), rel=1e-4)
    assert values["scale0_deg30_std"] == pytest.approx(magnitudes.std(), rel=1e-4)


def test_the_descriptor_peaks_at_the_scale_and_angle_of_a_wave():
    descriptor, rows = spirula.descriptor("gabor"), np.indices((128, 128))[0]
    wave = 0.5 + 0.3 * np.sin(2 * np.pi * rows * descriptor.frequency / 4)
    assert descriptor.feature_names[descriptor(wave).argmax()] == "scale2_deg90_mean"
    assert descriptor(wave).max() == pytest.approx(0.5**0.5, rel=0.15)  # half the amplitude, at a deviation of 1
