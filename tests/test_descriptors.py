"""What every descriptor promises."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import cv2
import numpy as np
import pytest
from samples import photograph, save, texture

import spirula
from spirula.descriptors.catalogue import NAMES
from spirula.errors import ImageError, OptionError
from spirula.estimators import Describer

# `custom-lbp` needs offsets, and `dinov2` has its own tests. `s1lbp` and `s2lbp` are `s4lbp` with fewer arms, as
# `test_lbp` checks, and each would compile a kernel of its own for every type of pixel.
LEFT_OUT = ("custom-lbp", "dinov2", "s1lbp", "s2lbp")
every_descriptor = pytest.mark.parametrize("name", [name for name in NAMES if name not in LEFT_OUT])


@cache
def fitted(name):
    images = [photograph(subject)[100:228, 150:278] for subject in ("cat", "coffee", "brick", "grass")]
    return spirula.descriptor(name).fit(images, [0, 0, 1, 1])


@pytest.fixture(scope="module")
def picture():
    return photograph("coffee")[60:200, 150:330]


@pytest.fixture(scope="module")
def vector_of(picture):
    """The vector of `picture` under each descriptor, computed once."""
    return cache(lambda name: fitted(name)(picture))


def distance(first, second):
    return np.abs(first - second).sum()


@every_descriptor
def test_any_image_gives_a_finite_vector_of_the_stated_size(name, picture):
    descriptor = fitted(name)
    for image in (picture, picture[:40, :33, 0], np.zeros((64, 64), np.uint8), np.full((48, 90, 3), 0.5)):
        vector = descriptor(image)
        assert (vector.shape, vector.dtype) == ((descriptor.size,), np.float32)
        assert np.isfinite(vector).all()
        np.testing.assert_allclose(vector, descriptor.views(image).mean(axis=0), atol=1e-6)


@every_descriptor
def test_the_forms_of_a_picture_agree_within_one_percent(name, picture, vector_of):
    expected = vector_of(name)
    for form in (picture.astype(np.uint16) * 257, picture / 255, picture / np.float32(255)):
        assert distance(fitted(name)(form), expected) <= 0.01 * np.abs(expected).sum()


@every_descriptor
def test_grey_saved_as_colour_is_grey(name, picture):
    grey = picture[..., 1]
    expected = fitted(name)(grey)
    assert distance(fitted(name)(np.dstack([grey] * 3)), expected) <= 0.01 * np.abs(expected).sum()


@every_descriptor
def test_a_descriptor_survives_pickling_and_its_own_spec(name, picture, vector_of):
    descriptor = fitted(name)
    for copy in (
        pickle.loads(pickle.dumps(descriptor)),
        spirula.descriptor(descriptor.spec).with_state(descriptor.state),
    ):
        assert np.array_equal(copy(picture), vector_of(name))


@every_descriptor
def test_threads_may_share_a_descriptor(name, picture):
    descriptor = fitted(name)
    crops = [picture[top:] for top in range(0, 64, 16)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(descriptor, crops)), [descriptor(crop) for crop in crops])


@every_descriptor
def test_only_what_a_mask_covers_is_described(name, picture):
    mask = np.zeros(picture.shape[:2], bool)
    mask[10:130, 10:70] = True
    mask[10:40, 40:70] = False  # so that it is more than a bounding box
    other = photograph("cat")[100:240, 100:280]
    changed_inside = np.where(mask[..., np.newaxis], other, picture)
    # Filters and codes read a little beyond the mask, so this change stays 50 pixels away from it.
    changed_outside = np.hstack([picture[:, :120], other[:, 120:]])
    before, inside, outside = (fitted(name)(image, mask) for image in (picture, changed_inside, changed_outside))
    assert distance(inside, before) > 0.02 * np.abs(before).sum()
    tolerance = 0.15 if name.startswith("sift") else 0.01  # a large keypoint reads further still
    assert distance(outside, before) < tolerance * distance(inside, before)


@every_descriptor
def test_a_tiny_image_is_described_or_refused_as_too_small(name):
    for side in (1, 3, 9):
        try:
            assert np.isfinite(fitted(name)(texture("grain")[:side, :side])).all()
        except ImageError as problem:
            assert "too small" in str(problem)  # noqa: PT017


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((10, 32, 32)), r"\(H, W\), \(H, W, 3\)"),
        (np.full((32, 32), np.nan), "no pixel with data"),
        (np.zeros((0, 5)), "empty"),
        (np.zeros((32, 32), complex), "integers or floats"),
        (np.zeros((2, 2)), "at least 5×5"),
    ],
)
def test_a_bad_array_is_named(image, message):
    with pytest.raises(ImageError, match=message):
        spirula.descriptor("s4lbp")(image)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("s4lpb", "did you mean 's4lbp'"),
        ("lbp:pionts=8", "did you mean 'points'"),
        ("lbp:mapping=riu", "did you mean 'riu2'"),
        ("lbp:radius=-1", "at least"),
        ("lbp:radius=nan", "finite"),
        ("lbp:grid", "has no value"),
    ],
)
def test_a_bad_spec_is_named(spec, message):
    with pytest.raises(OptionError, match=message):
        spirula.descriptor(spec)


def test_describe_keeps_the_order_whatever_the_threads(tmp_path):
    arrays = [texture("grain", seed, (20 + seed, 30)) for seed in range(70)]
    mixed = [save(tmp_path / f"{n}.png", image) if n % 2 else image for n, image in enumerate(arrays)]
    expected = [spirula.descriptor("lbp")(image) for image in arrays]
    for jobs in (1, 3):
        assert np.array_equal(spirula.describe(mixed, "LBP", jobs), expected)


class Total:
    def __call__(self, image):
        return [image.sum()]


@pytest.mark.parametrize(
    "function", [lambda image: [image.sum()], np.sum, partial(np.sum, axis=(0, 1)), Total(), Total().__call__]
)
def test_any_function_is_a_descriptor(function):
    assert spirula.describe([np.eye(4), np.ones((3, 3))], function).tolist() == [[4], [9]]


def test_a_function_gets_the_mask_if_it_takes_one():
    image = np.arange(9.0).reshape(3, 3)
    assert spirula.describe(image, lambda image, mask: image[mask], masks=np.eye(3)).tolist() == [[0, 4, 8]]
    with pytest.raises(OptionError, match="takes no mask"):
        spirula.describe(image, Total(), masks=np.eye(3))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image: image[0], "image 1: it gives 3 values, not 4"),
        (lambda image: image, "must return a flat vector"),
        (lambda image: [np.nan], "must return finite numbers"),
    ],
)
def test_a_bad_result_of_a_function_is_named(function, message):
    with pytest.raises(spirula.SpirulaError, match=message):
        spirula.describe([np.eye(4), np.eye(3)], function)


def test_the_bytes_of_a_file_are_one_image(tmp_path):
    path = save(tmp_path / "a.png", texture("dots"))
    assert np.array_equal(spirula.describe(path.read_bytes(), "lbp"), spirula.describe(path, "lbp"))


def test_jobs_limits_opencv_for_the_length_of_the_call(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(4), raising=False)
    before = cv2.getNumThreads()
    assert spirula.describe(np.eye(3), lambda image: [cv2.getNumThreads()], jobs=1).tolist() == [[1]]
    assert cv2.getNumThreads() == before


def test_a_descriptor_that_has_a_fit_keeps_it_everywhere(classes, monkeypatch):
    descriptor = fitted("drlbp")
    monkeypatch.setattr(type(descriptor), "fit", None)
    assert spirula.train(classes, descriptor=descriptor).descriptor.digest == descriptor.digest
    assert Describer(descriptor).fit(classes).descriptor_ == descriptor
    assert spirula.evaluate_classification(classes, descriptor=descriptor, splits=1).accuracy > 0.8
    assert spirula.evaluate_retrieval(classes, descriptor=descriptor, k=4).precision > 0.8
