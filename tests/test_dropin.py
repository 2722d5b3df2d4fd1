import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from samples import photograph
from skimage import feature

import spirula
from spirula.descriptors.topology import circle
from spirula.errors import ImageError, OptionError


@pytest.mark.parametrize("method", ["default", "ror", "uniform", "nri_uniform"])
@pytest.mark.parametrize(("points", "radius"), [(8, 1), (16, 2), (24, 3)])
def test_lbp_equals_scikit_image_away_from_ties(points, radius, method):
    image = photograph("grass")[:90, :110]
    gaps = twins.differences(np.pad(image, radius), circle(points, radius)[0], (radius,) * 4)
    clear = (np.abs(gaps) > 0.01).all(axis=0)
    ours = spirula.local_binary_pattern(image, points, radius, method)
    assert ours.dtype.kind == "u"
    assert clear.mean() > 0.7
    assert np.array_equal(ours[clear], feature.local_binary_pattern(image, points, radius, method)[clear])


def test_variance_equals_scikit_image():
    image = photograph("grass")[:60, :70]
    ours, theirs = (module.local_binary_pattern(image, 8, 2, "var") for module in (spirula, feature))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@pytest.mark.parametrize(("points", "radius"), [(8, 1), (16, 2), (24, 3), (32, 1)])
@pytest.mark.parametrize("method", ["default", "ror"])
def test_codes_hold_every_bit_and_leave_room_to_count_them(points, radius, method):
    codes = spirula.local_binary_pattern(np.zeros((9, 9), np.uint8), points, radius, method)
    assert int(codes.max() + 1) == 2**points


@pytest.mark.parametrize(("points", "radius"), [(0, 1), (8, 0), (8, -1), (8.5, 1), (8, np.nan)])
def test_impossible_circles_are_refused(points, radius):
    with pytest.raises(OptionError):
        spirula.local_binary_pattern(np.eye(5), points, radius)


@given(
    seed=st.integers(0, 999),
    levels=st.sampled_from([3, 256]),
    form=st.sampled_from(["uint8", "float64", "color"]),
    options=st.fixed_dictionaries(
        {
            "orientations": st.sampled_from([4, 8, 9, 12]),
            "pixels_per_cell": st.tuples(st.integers(2, 9), st.integers(2, 9)),
            "cells_per_block": st.tuples(st.integers(1, 3), st.integers(1, 3)),
            "block_norm": st.sampled_from(["L1", "L1-sqrt", "L2", "L2-Hys"]),
            "transform_sqrt": st.booleans(),
            "feature_vector": st.booleans(),
        }
    ),
)
def test_hog_equals_scikit_image(seed, levels, form, options):
    image = np.random.default_rng(seed).integers(levels, size=(31, 45, 3), dtype=np.uint8)
    image = {"uint8": image[..., 0], "float64": image[..., 0] / 255, "color": image}[form]
    options = options | {"channel_axis": -1 if form == "color" else None}
    np.testing.assert_allclose(spirula.hog(image, **options), feature.hog(image, **options), atol=1e-5, strict=True)


def test_hog_draws_scikit_images_picture():
    image = photograph("photographer")[100:196, 200:330]
    ours, theirs = (module.hog(image, pixels_per_cell=(16, 12), visualize=True)[1] for module in (spirula, feature))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_hog_states_the_smallest_size():
    with pytest.raises(ImageError, match="needs 24"):
        spirula.hog(np.eye(20))
