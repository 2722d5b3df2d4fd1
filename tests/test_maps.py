import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import KINDS, particles, patchwork, photograph, strokes, texture

import spirula
from spirula.maps.texture import scale


def mosaic(kinds, seed=50, side=192):
    return np.hstack([texture(kind, seed, (side, side)) for kind in kinds])


def truth(model, kinds, side=192):
    return np.repeat([model.classes.index(kind) if kind in model.classes else -1 for kind in kinds], side)


@pytest.mark.parametrize("window", [48, 96])
def test_regions_get_their_classes_and_a_stranger_is_unknown(model, window):
    found = model.map(mosaic(KINDS), window)
    assert np.mean(found.labels == truth(model, KINDS)) > 0.88
    assert [*found.shares.values(), found.unknown_share] == pytest.approx([0.25] * 4, abs=0.08)
    assert np.array_equal(found.label_image(), found.labels + 1)
    assert found.overlay().width > found.overlay(legend=False).width == 4 * 192


def test_borders_are_sharp_and_a_disc_keeps_its_area(model):
    image, regions = patchwork(KINDS[:3], 9, (256, 480))
    assert np.mean(model.map(image).labels == truth(model, KINDS[:3], 1)[regions]) > 0.975
    disc = np.hypot(*np.indices((300, 300)) - 140) < 50
    found = model.map(np.where(disc, texture("dots", 9, disc.shape), texture("grain", 9, disc.shape)))
    assert found.shares["dots"] == pytest.approx(disc.mean(), rel=0.1)


def test_a_region_astride_two_tiles_shows_no_seam(model):
    disc = np.hypot(*np.indices((200, 1300)) - np.array([100, 1030]).reshape(2, 1, 1)) < 50
    found = model.map(np.where(disc, texture("stripes", 9, disc.shape), texture("grain", 9, disc.shape)))
    assert np.sum((found.labels == model.classes.index("stripes")) != disc) < 0.12 * disc.sum()


def test_training_takes_regions_marked_on_one_mixed_image():
    image, columns = mosaic(KINDS[:3], seed=1), np.indices((192, 576))[1]
    model = spirula.train([image] * 3, KINDS[:3], masks=[columns // 192 == n for n in range(3)])
    assert np.mean(model.map(mosaic(KINDS[2::-1])).labels == truth(model, KINDS[2::-1])) > 0.9


def edge_strengths(image):
    """A user's own descriptor."""
    edges = np.abs(cv2.Laplacian(image.astype(np.float32), -1, ksize=5))
    return np.histogram(edges, 16, (0, 3000))[0] / image.size


# One of each family: LBPs with and without a mapping, a baseline, co-occurrences, a filter bank, and a plain function.
@pytest.mark.parametrize("descriptor", ["lbp:mapping=ri", "s4lbp", "clbp", "glcm", "gabor", edge_strengths])
def test_every_family_of_descriptors_maps_with_usual_and_small_windows(classes, descriptor):
    model = spirula.train(classes, descriptor=descriptor)
    for side, window in ((192, None), (96, 32)):
        found = model.map(mosaic(KINDS[:3], side=side), window)
        assert np.mean(found.labels == truth(model, KINDS[:3], side)) > 0.97


def test_a_descriptor_of_layout_maps_with_square_windows(classes):
    model = spirula.train(classes, descriptor="hog", false_alarms=0)
    assert np.mean(model.map(mosaic(KINDS[:3])).labels == truth(model, KINDS[:3])) > 0.97


def test_an_image_smaller_than_the_window_is_one_region(model):
    assert model.map(texture("stripes", 50, (50, 61))).shares["stripes"] == 1
    with pytest.raises(spirula.SpirulaError, match="at least 16"):
        model.map(texture("stripes"), window=3)


@pytest.fixture(scope="module")
def models(model, classes):
    image, regions = patchwork(KINDS[:3])
    grains, labels = particles()
    marked = spirula.train(image, annotations=strokes(regions)), spirula.train(grains, annotations=labels + 1)
    return model, spirula.train(classes, descriptor="lbp:radius=3"), *marked


@given(st.integers(16, 150), st.integers(16, 150), st.sampled_from([0, 1, 1030]), st.integers(0, 2**16))
def test_any_size_and_any_gaps_give_a_whole_map(models, height, width, longer, seed):
    random = np.random.default_rng(seed)
    image = cv2.resize(photograph("cat")[..., 1], (width + longer, height)) / 255
    valid = cv2.resize(random.random((3, 4)), image.shape[::-1]) > random.uniform(0, 0.9)
    valid[random.choice([0, -1])] = True
    for model in models:
        found = model.map(np.where(valid, image, np.nan), probabilities=True)
        assert (found.labels[~valid] == -1).all()
        assert np.array_equal(found.read_valid(), valid)
        assert np.isfinite(found.probabilities[valid]).all()
        assert sum(found.shares.values()) + found.unknown_share == pytest.approx(1)


def test_pixels_without_data_count_for_no_class(model):
    image, (y, x) = mosaic(KINDS[:3]) / 255, np.indices((192, 576))
    valid = ((x > 2 * y) & (y % 90 > 6) & (x < 480)) | (np.hypot(y - 100, x - 545) < 28)
    found = model.map(np.where(valid, image, np.nan), 64)
    assert np.array_equal(found.valid, valid)
    assert (found.labels[~valid] == -1).all()
    assert np.mean((found.labels == truth(model, KINDS[:3]))[valid]) > 0.88
    assert (sum(found.shares.values()) + found.unknown_share, found.nodata_share) == pytest.approx(
        (1, 1 - valid.mean())
    )
    assert (np.asarray(found.overlay(legend=False))[~valid] == 255).all()


def test_an_image_of_four_times_the_resolution_is_mapped(model):
    found = model.map(cv2.resize(mosaic(KINDS[:3]), None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC))
    assert np.mean(found.labels == truth(model, KINDS[:3], 4 * 192)) > 0.85


def test_a_little_fine_detail_shows_that_an_image_is_at_its_own_scale():
    image = cv2.resize(texture("grain", 1, (128, 128)), None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    assert not scale._has_fine_detail(spirula.open_image(image), [(0, 0, 512, 512)])
    image[100:230, 300:430] = np.random.default_rng(0).integers(60, 200, (130, 130))
    assert scale._has_fine_detail(spirula.open_image(image), [(0, 0, 512, 512)])
