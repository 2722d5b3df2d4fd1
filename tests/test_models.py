import json
import pickle

import numpy as np
import pytest
from samples import KINDS, photograph, save, texture, textures, tinted

import spirula
from spirula.classifiers.base import Scores
from spirula.classify import thresholds
from spirula.classify.calibration import Constants
from spirula.classify.evidence import Evidence
from spirula.errors import ImageError, OptionError, StoreError

RED, BLUE = (1, 0.6, 0.5), (0.5, 0.7, 1)


def test_a_prediction_ranks_every_class(model):
    [found] = model.predict(texture("dots", 99))
    assert (found.label, next(iter(found.scores)), sorted(found.scores)) == ("dots", "dots", model.classes)
    assert found.confidence == max(found.scores.values()) > 0.8
    assert sum(found.scores.values()) == pytest.approx(1)
    assert model.predict([]) == []


@pytest.fixture(scope="module")
def wary():
    """A model of many images, which was trained to raise many false alarms."""
    return spirula.train(*textures(KINDS[:2], 40), false_alarms=0.3)


def test_an_image_unlike_every_class_is_unknown(wary):
    strangers = [photograph(), np.zeros((80, 80), np.uint8), texture("checks"), texture("dots")]
    for found in wary.predict(strangers, false_alarms=0.05):
        assert found.unknown
        assert found.confidence < 0.6


@pytest.mark.parametrize(("given", "rate"), [(0.05, 0.05), (None, 0.3)], ids=["in predicting", "in training"])
def test_false_alarms_come_at_the_chosen_rate(wary, given, rate):
    images = textures(KINDS[:2], 100, first=100)[0]
    alarms = np.mean([each.unknown for each in wary.predict(images, false_alarms=given)])
    assert rate / 2 - 0.025 <= alarms < rate + 0.1


def test_confidence_is_calibrated(random):
    def scores(count):
        classes, costs = random.integers(4, size=count), random.normal(size=(count, 4))
        costs[np.arange(count), classes] -= 2
        return Evidence.plain(Scores(0.05 * costs, np.zeros_like(costs))), classes

    calibration, (found, truth) = thresholds.fit_calibration(*scores(500), Constants([0.05])), scores(20_000)
    chances = calibration.probabilities(found, 0)
    near = np.abs(chances.max(axis=1) - 0.9) < 0.03
    assert np.mean(chances.argmax(axis=1)[near] == truth[near]) == pytest.approx(0.9, abs=0.03)


def test_one_class_is_a_model():
    model = spirula.train(*textures(["grain"], 25))
    assert sum(each.unknown for each in model.predict(textures(["grain"], 20, first=50)[0])) <= 3
    assert all(each.unknown for each in model.predict(textures(KINDS[1:], 2)[0]))


def test_training_says_when_it_has_too_few_images(caplog):
    assert "needs 19" in spirula.train(*textures(KINDS[:2], 3), "lbp").report.notes[0]
    lonely = spirula.train(*textures(KINDS[:2], 1))
    assert lonely.report.accuracy is None
    assert "nothing will be marked unknown" in caplog.text


def test_training_points_at_a_mislabelled_image_and_does_not_store_its_name(tmp_path):
    images, labels = textures(KINDS[:3], 10)
    images[4] = save(tmp_path / "confidential.png", images[4])
    labels[4] = "dots"
    model = spirula.train(images, labels)
    assert [suspect[:3] for suspect in model.report.suspects] == [(str(images[4]), "dots", "grain")]
    assert model.report.confusions == [("dots", "grain", 1)]
    assert model.report.accuracy == pytest.approx(29 / 30)
    model.save(tmp_path / "model")
    assert b"confidential" not in (tmp_path / "model").read_bytes()


def test_a_group_never_checks_itself(tmp_path, random):
    """Both classes are one texture, so only a specimen's own pictures give its label away."""
    for specimen in range(12):
        for shot in range(3):
            noisy = texture("grain", specimen, (48, 48)) + random.integers(2, size=(48, 48), dtype=np.uint8)
            save(tmp_path / "ab"[specimen % 2] / f"coil{specimen}" / f"{shot}.png", noisy)
    assert spirula.train(tmp_path, groups=range(36)).report.accuracy == 1
    assert spirula.train(tmp_path).report.accuracy < 0.8
    for train in (None, 4):
        assert spirula.evaluate_classification(tmp_path, train=train, splits=3).accuracy < 0.8


def test_colour_is_used_where_it_helps_and_grey_files_still_work(tmp_path):
    grain, stripes = textures(["grain"], 12)[0], textures(["stripes"], 6)[0]
    images = [tinted(each, BLUE) for each in grain[:6]] + [tinted(each, RED) for each in grain[6:] + stripes[:5]]
    spirula.train([*images, stripes[5]], ["blue"] * 6 + ["red"] * 6 + ["stripes"] * 6).save(tmp_path / "model")
    model, new = spirula.load_model(tmp_path / "model"), texture("grain", 77)
    assert model.weights["color"] > 0
    found = model.predict([tinted(new, BLUE), texture("stripes", 77), tinted(new, RED)])
    assert [each.label for each in found] == ["blue", "stripes", "red"]
    assert not found[1].unknown


def test_colour_and_brightness_are_ignored_where_texture_is_enough(model):
    assert not any(model.weights.values())
    dim_and_red = [tinted(texture(kind, 77), RED) // 2 for kind in KINDS[:3]]
    assert [each.label for each in model.predict(dim_and_red)] == list(KINDS[:3])


def test_brightness_is_used_where_nothing_else_differs():
    images = [image / 255 * (0.3 if number % 2 else 1) for number, image in enumerate(textures(["grain"], 24)[0])]
    assert spirula.evaluate_classification(images, [0, 1] * 12, splits=2).accuracy == 1


@pytest.mark.parametrize("labels", [[3, 1], [True, False], ["é", 2.5], np.array([7, 8])])
def test_labels_keep_their_type(labels, tmp_path):
    images = textures(KINDS[:2], 1)[0]
    spirula.train(images, labels, "lbp").save(tmp_path / "model")
    found = [each.label for each in spirula.load_model(tmp_path / "model").predict(images)]
    assert repr(found) == repr(list(np.array(labels, object)))


def test_a_function_is_never_stored(tmp_path):
    def spread(image):
        return [image.std(), np.abs(np.diff(image.astype(float))).mean()]

    images, labels = textures(KINDS[:2], 3)
    spirula.train(images, labels, spread, "nn").save(path := tmp_path / "model")
    assert [each.label for each in spirula.load_model(path, descriptor=spread).predict(images)] == labels
    with pytest.raises(StoreError, match="descriptor="):
        spirula.load_model(path)
    with pytest.raises(StoreError, match="other values"):
        spirula.load_model(path, descriptor=lambda image: [1, 2])


def test_bad_training_input_is_named(tmp_path):
    images, labels = textures(KINDS[:2], 2)
    with pytest.raises(OptionError, match="3 labels for 4 images"):
        spirula.train(images, labels[:3])
    with pytest.raises(OptionError, match="false alarms"):
        spirula.train(images, labels, false_alarms=5)
    with pytest.raises(ImageError, match=r"gone\.png: no such file"):
        spirula.train([*images, tmp_path / "gone.png"], [*labels, "grain"])


def test_a_failed_write_leaves_the_old_model_whole(model, tmp_path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    model.save(path := tmp_path / "model")
    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="No space left"):
        model.save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    change(arrays)
    with path.open("wb") as file:
        np.savez(file, **arrays)


def edit_header(arrays, **changes):
    header = json.loads(arrays["spirula-model"].tobytes()) | changes
    arrays["spirula-model"] = np.frombuffer(json.dumps(header).encode(), np.uint8)


def test_a_model_file_cannot_run_code(model, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    model.save(path := tmp_path / "model")
    rewrite(path, lambda arrays: arrays.update(probe=np.array([Marker()], object)))
    (tmp_path / "pickle").write_bytes(pickle.dumps(Marker()))
    for each in (path, tmp_path / "pickle"):
        with pytest.raises(StoreError):
            spirula.load_model(each)
    assert not (tmp_path / "ran").exists()


def test_newer_damaged_and_foreign_files_are_named(model, tmp_path):
    newer = np.frombuffer(json.dumps({"format": 3}).encode(), np.uint8)
    for change, message in (
        (lambda arrays: arrays.update({"spirula-model": newer}), "upgrade Spirula"),
        (lambda arrays: arrays.pop("head0/basis"), "damaged"),
        (lambda arrays: edit_header(arrays, size=300_000_000), "damaged"),
        (lambda arrays: arrays.pop("spirula-model"), "not a Spirula model"),
    ):
        model.save(path := tmp_path / "model")
        rewrite(path, change)
        with pytest.raises(StoreError, match=message):
            spirula.load_model(path)
    model.save(path)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(StoreError, match="damaged"):
        spirula.load_model(path)


def test_a_model_holds_no_training_path(model, classes, tmp_path):
    model.save(tmp_path / "model")
    assert classes.name.encode() not in (tmp_path / "model").read_bytes()
