"""What every descriptor promises."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cv2
import numpy as np
import pytest
from samples import photograph, save, texture

import spirula
from spirula.descriptors.catalogue import NAMES
from spirula.errors import ImageError, OptionError
from spirula.estimators import Describer

every_descriptor = pytest.mark.parametrize("name", [name for name in NAMES if name not in ("custom-lbp", "dinov2")])


@cache
def fitted(name):
    images = [photograph(name)[100:228, 150:278] for name in ("cat", "coffee", "brick", "grass")]
    return spirula.descriptor(name).fit(images, [0, 0, 1, 1])


@pytest.fixture(scope="module")
def picture():
    return photograph("coffee")[60:200, 150:330]


@every_descriptor
def test_any_image_gives_a_finite_vector_of_the_stated_size(name, picture):
    descriptor = fitted(name)
    for image in (picture, picture[:40, :33, 0], np.zeros((64, 64), np.uint8), np.full((48, 90, 3), 0.5)):
        vector = descriptor(image)
        assert (vector.shape, vector.dtype) == ((descriptor.size,), np.float32)
        assert np.isfinite(vector).all()
        np.testing.assert_allclose(vector, descriptor.views(image).mean(axis=0), atol=1e-6)


@every_descriptor
def test_the_forms_of_a_picture_agree_within_one_percent(name, picture):
    descriptor = fitted(name)
    expected = descriptor(picture)
    for form in (picture.astype(np.uint16) * 257, picture / 255, picture / np.float32(255)):
        assert np.abs(descriptor(form) - expected).sum() <= 0.01 * np.abs(expected).sum()


@every_descriptor
def test_grey_saved_as_colour_is_grey(name, picture):
    descriptor, grey = fitted(name), picture[..., 1]
    assert np.abs(descriptor(np.dstack([grey] * 3)) - descriptor(grey)).sum() <= 0.01 * np.abs(descriptor(grey)).sum()


@every_descriptor
def test_a_descriptor_survives_pickling_and_its_own_spec(name, picture):
    descriptor = fitted(name)
    expected = descriptor(picture)
    for copy in (
        pickle.loads(pickle.dumps(descriptor)),
        spirula.descriptor(descriptor.spec).with_state(descriptor.state),
    ):
        assert np.array_equal(copy(picture), expected)


@every_descriptor
def test_threads_may_share_a_descriptor(name, picture):
    descriptor, crops = fitted(name), [picture[top:] for top in range(0, 64, 8)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(descriptor, crops)), [descriptor(crop) for crop in crops])


@every_descriptor
def test_a_mask_changes_what_is_described(name, picture):
    descriptor, mask = fitted(name), np.zeros(picture.shape[:2], bool)
    mask[10:100, 20:110] = True
    assert np.isfinite(masked := descriptor(picture, mask)).all()
    assert not np.array_equal(masked, descriptor(picture))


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


def test_any_function_is_a_descriptor():
    assert spirula.describe([np.eye(4), np.ones((3, 3))], lambda image: [image.sum()]).tolist() == [[4], [9]]
    with pytest.raises(ImageError, match="image 1: it gives 3 values, not 4"):
        spirula.describe([np.eye(4), np.eye(3)], lambda image: image[0])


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
