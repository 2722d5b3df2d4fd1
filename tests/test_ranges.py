"""Which value is white, and what a model does when it cannot know."""

import numpy as np
import pytest
from samples import photograph, texture

import spirula

pytestmark = pytest.mark.slow

FORMS = {
    "floats to 255": lambda image: image.astype(np.float32),
    "floats to 1": lambda image: image / 255,
    "12 bits in 16": lambda image: image.astype(np.uint16) * 16,
    "12 bits with noise": lambda image: image.astype(np.uint16) * 16 + image.T % 16,
    "10 bits in 16": lambda image: image.astype(np.uint16) * 4,
    "16 bits": lambda image: image.astype(np.uint16) * 257,
    "bytes in int16": lambda image: image.astype(np.int16),
    "bytes in int64": lambda image: image.astype(np.int64),
}
LABELS = ["bright", "dim", "stripes"]


def samples(first, count):
    seeds = range(first, first + count)
    grains = [texture("grain", seed, (64, 64)) for seed in seeds]
    images = [*grains, *(texture("grain", 500 + seed, (64, 64)) / 3.5 for seed in seeds)]
    images += [texture("stripes", seed, (64, 64)) for seed in seeds]
    # The bright class has as few levels as the dim one, so that only brightness tells them apart.
    images[:count] = [np.rint(np.rint(each / 3.5) * 3.5) for each in grains]
    return [np.rint(each).clip(0, 255).astype(np.uint8) for each in images], np.repeat(LABELS, count).tolist()


@pytest.fixture(scope="module")
def lit():
    model = spirula.train(*samples(0, 10))
    assert model.weights["brightness"] > 0
    return model


def verdicts(model, images):
    return [(each.label, each.unknown) for each in model.predict(images)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_picture_gets_the_answers_of_its_bytes(lit, form):
    images, labels = samples(50, 3)
    assert verdicts(lit, list(map(FORMS[form], images))) == verdicts(lit, images) == [(each, False) for each in labels]


@pytest.mark.parametrize("form", ["floats to 255", "12 bits with noise", "16 bits"])
def test_a_model_of_another_form_gives_the_answers_for_bytes(form):
    (images, labels), (queries, expected) = samples(0, 10), samples(50, 3)
    assert [each.label for each in spirula.train(list(map(FORMS[form], images)), labels).predict(queries)] == expected


@pytest.mark.parametrize("change", [lambda image: image * 41.3, lambda image: image.astype(np.int16) * 9 - 2000])
def test_an_unknown_range_is_judged_without_brightness(lit, change, caplog):
    bright, dim, stripes = lit.predict([change(each) for each in samples(50, 1)[0]])
    assert (stripes.label, stripes.unknown, bright.unknown, dim.unknown) == ("stripes", False, False, False)
    assert {bright.label, dim.label} <= {"bright", "dim"}
    assert "judged without brightness" in caplog.text
    assert lit.map(change(texture("stripes", 50, (128, 128))), 64).shares["stripes"] > 0.9


def test_a_dim_class_of_16_bits_is_not_taken_for_a_bright_one_of_12(random):
    def shots(first):
        grains = [texture("grain", seed, (48, 48)) + random.random((48, 48)) for seed in range(first, first + 16)]
        return [(each * (15 if number % 2 else 240)).astype(np.uint16) for number, each in enumerate(grains)]

    model = spirula.train(shots(0), ["bright", "dim"] * 8)
    assert [each.label for each in model.predict(shots(50))] == ["bright", "dim"] * 8


@pytest.mark.parametrize(
    ("form", "hot"),
    [("bytes in int16", 256), ("bytes in int16", -32768), ("12 bits in 16", 65535), ("floats to 1", 1e30)],
)
def test_no_single_pixel_sets_the_range(lit, form, hot):
    image, cat = FORMS[form](samples(50, 1)[0][0]), FORMS[form](photograph())
    clean = spirula.describe(cat, "photo")
    image[0, 0] = cat[0, 0] = hot
    assert verdicts(lit, image) == [("bright", False)]
    assert np.linalg.norm(spirula.describe(cat, "photo") - clean) < 0.01


def test_a_user_may_say_what_white_is(lit):
    images, labels = samples(50, 1)
    rasters = [spirula.open_image(each * 41.3, white=41.3 * 255) for each in images]
    for found in (lit.predict(rasters), lit.predict([each * 41.3 for each in images], white=41.3 * 255)):
        assert [each.label for each in found] == labels


def test_a_models_scale_holds_for_the_same_numbers_in_another_type_and_beside_a_bright_patch(random, caplog):
    def counts(images):
        return [each * 13.0 + 13 * random.random(each.shape) for each in images]

    (images, labels), (queries, expected) = samples(0, 10), samples(50, 2)
    model = spirula.train([each.astype(np.float32) for each in counts(images)], labels)
    for kind in (np.float64, np.uint16, np.int32):
        assert [each.label for each in model.predict([each.astype(kind) for each in counts(queries)])] == expected
    assert model.predict(counts(queries)[-1] - 2000)[0].label == "stripes"
    assert "judged without brightness" in caplog.text
    [scene] = counts([texture("grain", 50, (200, 300)) / 3.5])
    scene[:20, :20] = 9000
    assert model.map(scene.astype(np.float32), 64).shares["dim"] > 0.8


def test_a_map_has_one_range_for_all_its_tiles(lit):
    scene = texture("grain", 50, (128, 1600)) * np.where(np.arange(1600) < 200, 16, 16 / 3.5) / 16
    expected = lit.map(np.rint(scene).astype(np.uint8), 64).labels
    assert np.mean(lit.map(np.rint(scene).astype(np.uint16) * 16, 64).labels == expected) > 0.99
