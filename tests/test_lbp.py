import pickle

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from samples import photograph

import spirula
from spirula.descriptors.mappings import to_bins
from spirula.errors import ImageError, OptionError

SHAPES = ["lbp", "lbp:points=16,radius=2", "lbp:radius=1.5", "elbp:angle=30", "s4lbp", "s1lbp:b=0.5,clockwise=true"]


@st.composite
def images(draw, smallest=12):
    """Few levels give many ties."""
    shape = draw(st.tuples(st.integers(smallest, 40), st.integers(smallest, 70)))
    levels = draw(st.sampled_from([2, 4, 256]))
    return np.random.default_rng(draw(st.integers(0, 999))).integers(levels, size=shape).astype(np.uint8)


def reference(descriptor, image):
    margin = twins.margin_of(descriptor.topology)
    return twins.lbp_codes(image, descriptor.topology, (max(margin),) * 4 if descriptor.square_margin else margin)


@pytest.mark.parametrize("spec", SHAPES)
@given(image=images())
def test_codes_equal_the_float64_reference(spec, image):
    descriptor = spirula.descriptor(spec)
    assert np.array_equal(descriptor.codes(image), reference(descriptor, image))


@pytest.mark.parametrize("spec", ["lbp", "s4lbp"])
@pytest.mark.parametrize(
    "form",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image.astype(">u2") + 300,
        lambda image: image.astype(np.int64) - 1000,
        lambda image: image / 255.0,
        lambda image: np.asfortranarray(np.dstack([image] * 3)),
    ],
)
@given(image=images())
def test_every_form_of_a_picture_gives_the_same_codes(spec, form, image):
    descriptor = spirula.descriptor(spec)
    assert np.array_equal(descriptor.codes(form(image)), descriptor.codes(image))


def test_float32_agrees_on_nearly_every_pixel():
    image = photograph("photographer")
    s4 = spirula.descriptor("s4lbp")
    assert np.mean(s4.codes(image / np.float32(255)) == s4.codes(image)) > 0.999


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.float32, np.float64])
def test_flat_areas_give_all_ones_at_every_level(kind):
    for level in range(256):
        image = np.full((12, 12), level / 255 if np.dtype(kind).kind == "f" else level, kind)
        assert (spirula.descriptor("s4lbp").codes(image) == 255).all()
        assert (spirula.local_binary_pattern(image, 8, 1)[1:-1, 1:-1] == 255).all()


@pytest.mark.parametrize(("points", "radius"), [(16, 2), (24, 3)])
def test_a_nearly_flat_patch_keeps_its_codes_when_cropped_turned_or_raised(points, radius, random):
    patch = random.integers(100, 103, (30, 30), np.uint8)
    codes = spirula.descriptor("lbp", points=points, radius=radius, mapping="riu2").codes
    assert np.array_equal(codes(patch[4:, 7:])[0], codes(patch)[0, 4:, 7:])
    assert np.array_equal(codes(np.rot90(patch))[0], np.rot90(codes(patch)[0]))
    assert np.array_equal(codes(patch + 50), codes(patch))


@pytest.mark.parametrize("points", [4, 8, 12])
@pytest.mark.parametrize("mapping", ["u2", "riu2", "ri"])
def test_mappings_follow_their_definitions(mapping, points):
    codes = np.arange(1 << points, dtype=np.min_scalar_type((1 << points) - 1))
    assert np.array_equal(to_bins(codes, mapping, points), twins.mapping_table(mapping, points))


def test_mappings_of_24_points_need_no_table(random):
    runs = [twins.rotations((1 << ones) - 1, 24) for ones in range(25)]
    uniform = sorted({code for turns in runs for code in turns})
    other = [code for code in random.integers(1 << 24, size=200).tolist() if code not in uniform]
    codes = np.array(uniform + other, np.uint32)
    assert to_bins(codes, "u2", 24).tolist() == [*range(554), *[554] * len(other)]
    assert to_bins(codes, "riu2", 24).tolist() == [code.bit_count() for code in uniform] + [25] * len(other)


@pytest.mark.parametrize(("mapping", "size"), [("none", 256), ("u2", 59), ("ri", 36), ("riu2", 10)])
def test_the_length_does_not_depend_on_the_image(mapping, size):
    vector = spirula.descriptor("lbp", mapping=mapping)(np.zeros((5, 5), np.uint8))
    assert (vector.shape, vector.dtype, vector.sum()) == ((size,), np.float32, 1)


@pytest.mark.parametrize("mapping", ["none", "u2"])
@given(image=images(), grid=st.integers(1, 5), masked=st.booleans())
def test_cells_count_the_covered_codes(mapping, image, grid, masked):
    descriptor = spirula.descriptor("s2lbp", grid=grid, mapping=mapping)
    mask = image[::-1] % 2 == 1 if masked else np.ones(image.shape, bool)
    bins = twins.mapping_table(mapping, 8)[reference(descriptor, image)]
    counts = descriptor.counts(image, mask)
    rows, columns = (np.arange(grid + 1) * side // grid for side in bins.shape[1:])
    for arm, i, j in np.ndindex(2, grid, grid):
        cell = np.s_[rows[i] : rows[i + 1], columns[j] : columns[j + 1]]
        expected = np.bincount(bins[arm][cell][mask[2:-2, 2:-2][cell]], minlength=counts.shape[-1])
        assert np.array_equal(counts[arm, i, j], expected)


def test_a_large_image_is_counted_whole(random):
    image = random.integers(256, size=(1500, 1700), dtype=np.uint8)
    lbp = spirula.descriptor("lbp:grid=3")
    assert np.array_equal(lbp.counts(image).sum(axis=(0, 1, 2)), np.bincount(lbp.codes(image).ravel()))


def test_a_mask_selects_centres_and_hides_no_neighbours():
    image = np.array([[5, 5, 5, 5], [5, 99, 100, 5], [5, 5, 5, 5]], np.uint8)
    assert spirula.descriptor("lbp")(image, image > 5)[:2].tolist() == [0.5, 0.5]
    with pytest.raises(ImageError, match="mask is empty"):
        spirula.descriptor("lbp")(image, image > 200)


@given(image=images())
def test_a_quarter_turn_shifts_the_four_spirals(image):
    s4 = spirula.descriptor("s4lbp")
    assert np.array_equal(s4(np.rot90(image)), np.roll(s4(image), 256))


@given(image=images())
def test_one_spiral_and_two_are_arms_of_the_four(image):
    arms = spirula.descriptor("s4lbp")(image).reshape(4, 256)
    assert np.array_equal(spirula.descriptor("s1lbp")(image), arms[0])
    assert np.array_equal(spirula.descriptor("s2lbp")(image), arms[[0, 2]].ravel())


@given(image=images())
def test_an_ellipse_with_equal_axes_and_custom_points_are_the_circle(image):
    circle = spirula.descriptor("lbp")
    custom = pickle.loads(pickle.dumps(spirula.lbp_descriptor(circle.topology[0])))
    assert np.array_equal(spirula.descriptor("elbp:a=1,b=1")(image), circle(image))
    assert np.array_equal(spirula.descriptor(custom.spec)(image), circle(image))


def test_a_histogram_too_long_for_memory_is_refused_with_a_mapping_that_fits():
    with pytest.raises(OptionError, match="mapping=u2"):
        spirula.descriptor("s4lbp:points=24")
