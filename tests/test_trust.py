"""The default model with rare classes, strangers, small images, other cameras and unnamed specimens."""

import io
from functools import partial

import cv2
import numpy as np
import pytest
from PIL import Image
from samples import KINDS, photograph, texture, textures, tinted

import spirula
from spirula.classify.camera import reshoot
from spirula.classify.samples import COPIES, Kind, views_of_copy
from spirula.errors import OptionError

pytestmark = pytest.mark.slow

RED, BLUE, GREEN = (1, 0.6, 0.5), (0.5, 0.7, 1), (0.5, 1, 0.5)


def verdicts(model, images, **options):
    return [each.reason or each.label for each in model.predict(images, **options)]


def grain(sigma, seeds, side=64):
    """Classes of these differ only a little, in the size of their grain."""
    smooth = (cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(side, side)), (0, 0), sigma) for seed in seeds)
    return [(128 + 40 * each / each.std()).clip(0, 255).astype(np.uint8) for each in smooth]


@pytest.fixture(scope="module")
def lopsided():
    images, labels = textures(KINDS[:2], 40)
    return spirula.train(images + textures(["dots"], 3)[0], labels + ["dots"] * 3, groups=range(83))


def test_a_rare_class_is_known_and_has_its_own_accuracy(lopsided):
    assert verdicts(lopsided, textures(["dots"], 20, first=50)[0]).count("dots") >= 17
    assert [each[:2] for each in lopsided.report.by_class] == [("dots", 3), ("grain", 40), ("stripes", 40)]
    assert lopsided.report.per_class == dict.fromkeys(lopsided.classes, 1)


def test_one_picture_under_two_labels_is_named(caplog):
    spirula.train([texture("dots"), texture("grain"), texture("dots")], ["a", "b", "c"], "lbp")
    assert "image 0 as a and image 2 as c" in caplog.text


def test_the_mean_accuracy_does_not_hide_a_rare_class_that_fails():
    images = grain(1, range(33))
    report = spirula.train(
        images + grain(3, range(30)), ["a"] * 30 + ["twin of a"] * 3 + ["b"] * 30, "lbp", "nn"
    ).report
    assert report.per_class["twin of a"] < 0.5
    assert report.mean_accuracy == pytest.approx(np.mean(list(report.per_class.values())))
    assert report.mean_accuracy < report.accuracy - 0.1


def noisy(image):
    return (image + np.random.default_rng(0).normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8)


def compressed(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=70)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize(
    "change",
    [
        compressed,
        lambda image: cv2.GaussianBlur(image, (0, 0), 1),
        noisy,
        lambda image: cv2.resize(image, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA),
        lambda image: noisy(cv2.GaussianBlur(image, (0, 0), 1)),
        lambda image: image[:40, :40],
    ],
)
def test_a_worse_camera_or_a_small_crop_changes_neither_label_nor_verdict(lopsided, change):
    images, labels = textures(KINDS[:2], 15, first=50)
    assert np.mean(np.array(verdicts(lopsided, list(map(change, images)))) == labels) > 0.85


def test_classes_that_differ_in_just_blur_are_told_apart():
    sharp = [photograph("gravel")[y : y + 64, x : x + 64] for y in range(0, 448, 64) for x in range(0, 448, 64)]
    images = [cv2.GaussianBlur(each, (0, 0), 1) if number % 2 else each for number, each in enumerate(sharp)]
    labels = ["sharp", "soft"] * 24
    assert [each.label for each in spirula.train(images[:24], labels[:24]).predict(images[24:48])] == labels[24:]


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_keeps_its_type_and_bands_and_stays_grey(kind, random):
    grey, mask = texture("grain"), np.tri(96, dtype=bool)
    for image in (grey, np.dstack([grey] * 3) / 255, np.dstack([grey] * 5).astype(np.uint16) * 16):
        if (shot := reshoot(image, mask, kind, random)) is None:
            assert (kind.name, image.shape[2]) == ("JPEG", 5)
            continue
        assert (shot.values.dtype, shot.values.shape) == (image.dtype, shot.mask.shape + image.shape[2:])
        assert not np.array_equal(shot.values[shot.mask], image[mask])
        assert np.ptp(np.atleast_3d(shot.values), axis=2).max() == 0
        assert shot.values[shot.mask].mean() == pytest.approx(image[mask].mean(), 0.05)


def test_an_unknown_image_says_why_and_has_flat_scores(lopsided):
    halves = np.hstack([texture("grain", 50)[:, :48], texture("stripes", 50)[:, :48]])
    found = lopsided.predict([photograph("coffee")[:150, :200], halves, texture("checks", 1, (400, 400))])
    assert [each.reason for each in found] == ["pattern", "mixture", "size"]
    assert all(each.unknown and each.explanation.startswith("it") and each.confidence < 0.37 for each in found)
    assert lopsided.predict(halves, false_alarms=0)[0].confidence < 0.37


def test_an_unknown_colour_is_named():
    images = [tinted(each, (RED, BLUE)[n % 2]) for n, each in enumerate(textures(["grain"], 24)[0])]
    queries = [tinted(texture("grain", 50), BLUE), tinted(texture("grain", 50), GREEN), tinted(texture("checks"), RED)]
    assert verdicts(spirula.train(images, ["red", "blue"] * 12), queries) == ["blue", "colour", "pattern"]


def test_the_rate_of_false_alarms_can_be_changed_when_predicting(lopsided):
    images = textures(KINDS[:2], 50, first=50)[0]
    rates = [np.mean([each.unknown for each in lopsided.predict(images, false_alarms=rate)]) for rate in (0, 0.05, 0.4)]
    assert rates == [0, pytest.approx(0.05, abs=0.06), pytest.approx(0.4, abs=0.17)]
    with pytest.raises(OptionError, match="false alarms"):
        lopsided.predict(images, false_alarms=5)


def test_unnamed_specimens_are_noticed(caplog):
    def shots(kind, specimen):
        color = np.random.default_rng(specimen).uniform(0.4, 1, 3)
        return [tinted(texture(kind, 10 * specimen + shot, (64, 64)), color) for shot in range(5)]

    images = [shot for number in range(9) for shot in shots(KINDS[number // 3], number)]
    model = spirula.train(images, np.repeat(KINDS[:3], 15))
    assert [each.specimens for each in model.report.by_class] == [3, 3, 3]
    assert "a new specimen" in caplog.text
    assert verdicts(model, shots("dots", 20)).count("dots") >= 4


def test_images_of_one_kind_are_not_taken_for_specimens(model):
    assert not any(each.specimens for each in model.report.by_class)


def test_a_function_that_takes_one_size_alone_still_trains():
    images, labels = textures(KINDS[:2], 4)
    model = spirula.train(images, labels, lambda image: np.abs(np.fft.fft2(image.reshape(96, 96))).std(axis=0))
    assert model.report.checked == 8


def test_the_progress_of_learning_moves_to_its_end():
    steps = []
    spirula.train(*textures(KINDS[:2], 5), "lbp", progress=lambda *step: steps.append(step))
    learning = [step[1:] for step in steps if step[0] == "Learning"]
    assert [done for done, _ in learning] == list(range(learning[-1][1] + 1))
    assert len(learning) > 4


@pytest.mark.parametrize("spec", ["texture", "texture:keep_scale=true", "lbp"])
@pytest.mark.parametrize("shape", [(20, 20), (96, 80)])
def test_the_views_of_a_copy_are_some_of_its_whole_description(spec, shape):
    descriptor, image = spirula.descriptor(spec), texture("dots", shape=shape)
    whole = descriptor.compute(image, None)
    choices = [partial(views_of_copy, source, Kind.BLUR) for source in (0, 1)]
    halves = [descriptor.some_views(image, None, choose) for choose in choices]
    for half, choose in zip(halves, choices, strict=True):
        np.testing.assert_allclose(half, choose(whole), atol=1e-6)
    assert sum(map(len, halves)) == (len(whole) if len(whole) > 3 else 2 * len(whole))
