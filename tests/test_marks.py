"""Models that learn from marks."""

import json

import cv2
import numpy as np
import pytest
import tifffile
from samples import KINDS, particles, patchwork, save, strokes, texture, tinted

import spirula
from spirula.errors import StoreError
from spirula.images.raster import Raster
from spirula.maps import learn_marks
from spirula.maps.marks.cache import SampleCache
from spirula.maps.marks.features import TileSampler

NAMES = dict(enumerate(KINDS[:3], 1))


def right(found, truth, names=KINDS):
    """The share of the pixels that have the class that `truth` gives by its index in `names`."""
    return np.mean(np.array([*found.classes, None], object)[found.labels] == np.array(names, object)[truth])


def least_iou(found, truth):
    return min(
        np.sum((found == n) & (truth == n)) / np.sum((found == n) | (truth == n)) for n in range(truth.max() + 1)
    )


@pytest.fixture(scope="module")
def scene():
    return patchwork(KINDS[:3])


@pytest.fixture(scope="module")
def from_strokes(scene):
    return spirula.train(scene[0], annotations=strokes(scene[1]), names=NAMES)


@pytest.fixture(scope="module")
def from_labels():
    images, truths = zip(*map(particles, (1, 2)), strict=True)
    return spirula.train(list(images), annotations=[each + 1 for each in truths])


def test_one_stroke_a_class_maps_textures_to_their_borders(from_strokes, scene):
    assert "textures" in from_strokes.method
    assert right(from_strokes.map(scene[0]), scene[1]) > 0.975


def test_label_images_teach_structures_a_few_pixels_wide(from_labels):
    image, truth = particles(3)
    assert least_iou(from_labels.map(image).labels, truth) > 0.8


def test_a_few_dabs_teach_small_particles():
    (image, truth), marks = particles(4), np.zeros((192, 256), np.uint8)
    marks[::24] = truth[::24] + 1
    assert least_iou(spirula.train(image, annotations=marks).map(image).labels, truth) > 0.65


def phases(seed, shares):
    """Three of plain greys, in the given shares."""
    random = np.random.default_rng(seed)
    field = cv2.GaussianBlur(random.normal(size=(256, 256)), (0, 0), 12)
    truth = np.digitize(field, np.quantile(field, np.cumsum(shares[:2]))).astype(np.uint8)
    return (np.array([70, 120, 170])[truth] + random.normal(0, 12, truth.shape)).clip(0, 255).astype(np.uint8), truth


def test_phases_keep_their_classes_in_other_proportions_and_under_another_exposure(caplog):
    image, truth = phases(0, (0.33, 0.33))
    model = spirula.train(image, annotations=truth + 1)
    for shares in [(0.05, 0.05), (0.5, 0.49), (0, 0)]:
        image, truth = phases(1, shares)
        assert np.mean(model.map(image).labels == truth) > 0.97
    assert not caplog.text
    image, truth = phases(2, (0.2, 0.4))
    assert np.mean(model.map((image * 0.7).astype(np.uint8)).labels == truth) > 0.97
    assert "times as bright" in caplog.text
    image[:, :100] = 240
    assert np.mean((model.map(image).labels == truth)[:, 105:]) > 0.97
    assert "unlike every class" in caplog.text


def test_a_data_bar_outside_the_box_changes_little():
    (image, truth), other = particles(1), particles(2)[0]
    sizes = np.where(cv2.blur((truth == 1) * 1.0, (25, 25)) > 0.1, 2, 1)  # classes that only the surroundings tell
    model, bar = spirula.train(image, annotations=sizes), np.zeros((60, 256), np.uint8)
    cv2.putText(bar, "15 kV x5000", (10, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 2)
    boxed = model.map(np.vstack([other, bar]), box=(0, 0, 256, 192)).labels[:192]
    assert model.method == "fine structure"
    assert np.mean(boxed == model.map(other).labels) > 0.995
    assert np.bincount(boxed.ravel(), minlength=2).min() > 0.05 * boxed.size  # A constant map would pass too.


def test_a_black_and_white_mask_has_a_background():
    (image, truth), (other, other_truth) = particles(1), particles(2)
    flawless = np.random.default_rng(0).normal(120, 14, truth.shape).astype(np.uint8)
    model = spirula.train([image, flawless], annotations=[(truth == 1) * np.uint8(255), np.zeros_like(truth)])
    assert np.mean(np.asarray(model.map(other).label_image()) == (other_truth == 1) * 255) > 0.98


@pytest.mark.parametrize("bands", [3, 7])
def test_classes_that_differ_in_one_band_alone_are_told_apart(bands, scene):
    image = np.dstack([texture("grain", 0, scene[1].shape)] * bands)
    image[..., -1] = image[..., -1] * np.array([1, 0.8, 0.6])[scene[1]]
    model = spirula.train(image, annotations=strokes(scene[1]), names=NAMES)
    assert right(model.map(image), scene[1]) > 0.97
    with pytest.raises(spirula.SpirulaError, match=r"grey|band"):
        model.map(image[..., 0])


def test_depth_and_a_grey_picture_saved_in_colour_change_nothing(from_strokes, scene):
    image, marks, expected = scene[0], strokes(scene[1]), from_strokes.map(scene[0]).labels
    for copy in (image * np.uint16(257), tinted(image, (1, 1, 1))):
        assert np.mean(from_strokes.map(copy).labels == expected) > 0.999
        assert np.mean(spirula.train(copy, annotations=marks, names=NAMES).map(copy).labels == expected) > 0.999


def test_a_texture_that_was_never_marked_is_unknown(from_strokes):
    image = patchwork(KINDS[:3])[0]
    image[40:200, 20:180] = np.indices((160, 160)).sum(axis=0) % 2 * 255
    found = from_strokes.map(image)
    assert np.mean(found.labels[50:190, 30:170] == -1) > 0.9
    assert np.mean(found.labels[:, 220:] == -1) < 0.01


def test_pixels_without_data_are_neither_learnt_nor_mapped(scene):
    valid = np.indices(scene[1].shape)[0] % 100 > 15
    image = np.where(valid, scene[0] / 255, np.nan)
    found = spirula.train(image, annotations=strokes(scene[1]), names=NAMES).map(image)
    assert np.array_equal(found.valid, valid)
    assert right(found, scene[1]) > 0.96 * valid.mean()


def test_added_marks_bring_a_class_and_correct_old_ones(from_strokes, scene):
    image, truth = patchwork(KINDS)
    grown = from_strokes.add(image, strokes(truth), names=dict(enumerate(KINDS, 1)))
    assert right(grown.map(image), truth) > 0.96
    assert (len(from_strokes.classes), grown.report.images) == (3, 2)
    swapped = from_strokes.add(scene[0], strokes(scene[1]), names={1: KINDS[1], 2: KINDS[0], 3: KINDS[2]})
    assert right(swapped.map(scene[0]), scene[1], (KINDS[1], KINDS[0], KINDS[2])) > 0.97


def test_the_report_holds_out_whole_images_or_strokes(from_labels, from_strokes, scene):
    image, truth = particles(3)
    assert from_labels.report.held_out == "images"
    assert from_labels.report.accuracy == pytest.approx(np.mean(from_labels.map(image).labels == truth), abs=0.01)
    assert from_strokes.report.accuracy is None
    assert "two separate strokes" in from_strokes.report.notes[0]
    marks = strokes(scene[1])
    marks[110:146] = 0
    report = spirula.train(scene[0], annotations=marks).report
    assert report.held_out == "strokes"
    assert [each.strokes for each in report.by_class] == [2, 2, 2]
    assert report.accuracy > 0.9


def test_marks_that_mean_nothing_get_a_low_estimate():
    marks = np.zeros((256, 320), np.uint8)
    for number in range(16):
        marks[20 + number // 4 * 60 :, 20 + number % 4 * 76 :][:4, :40] = 1 + (number + number // 4) % 2
    assert spirula.train(texture("grain", 0, marks.shape), annotations=marks).report.accuracy < 0.75


@pytest.mark.parametrize("name", ["from_strokes", "from_labels"])
def test_a_saved_model_maps_and_grows_as_before(name, request, scene, tmp_path):
    model = request.getfixturevalue(name)
    model.save(tmp_path / "model")
    loaded = spirula.load_model(tmp_path / "model")
    assert loaded.summary() == model.summary()
    assert loaded.has_seen(scene[0]) == (name == "from_strokes")
    assert np.array_equal(loaded.map(scene[0]).labels, model.map(scene[0]).labels)
    image, truth = patchwork(KINDS[:3], 5)
    assert not loaded.has_seen(image)
    assert loaded.add(image, strokes(truth)).has_seen(image)


def test_a_damaged_model_is_refused(from_strokes, tmp_path):
    from_strokes.save(tmp_path / "model")
    with np.load(tmp_path / "model") as archive, (tmp_path / "damaged").open("wb") as file:
        np.savez(
            file,
            **{name: array[1:] if "means" in name or "biases" in name else array for name, array in archive.items()},
        )
    with pytest.raises(StoreError, match="damaged"):
        spirula.load_model(tmp_path / "damaged")


@pytest.mark.parametrize("name", ["from_strokes", "from_labels", "model"])
def test_tiles_and_threads_change_nothing(name, request, monkeypatch):
    model, image = request.getfixturevalue(name), patchwork(KINDS[:3], 0, (300, 1200))[0]
    found = model.map(image, jobs=1, probabilities=True)
    assert np.array_equal(model.map(image, jobs=2).labels, found.labels)
    assert np.abs(found.probabilities.sum(axis=2) - 1).mean() < 0.02
    assert np.mean((found.probabilities.argmax(axis=2) == found.labels)[found.labels >= 0]) > 0.99
    whole = model._pieces(model._open(image, None, None), [(0, 0, 1200, 300)], spirula.maps.MapRequest())
    assert np.mean(next(whole).labels == found.labels) > 0.9995


def test_sparse_marks_on_a_large_image_cost_only_their_tiles(scene, tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "slide.tif", np.tile(scene[0], (20, 16)), tile=(256, 256))
    lines = [{"type": "LineString", "coordinates": [[x, 60], [x, 200]]} for x in (53, 160, 267)]
    features = [
        {"type": "Feature", "geometry": line, "properties": {"classification": {"name": kind}}}
        for line, kind in zip(lines, KINDS, strict=False)
    ]
    read, pixels = [], Raster.pixels

    def counting(raster, *arguments, **options):
        read.append((found := pixels(raster, *arguments, **options)).values.size)
        return found

    monkeypatch.setattr(Raster, "pixels", counting)
    model = spirula.train(tmp_path / "slide.tif", annotations=features)
    assert sum(read) < 5120**2 / 8
    assert right(model.map(scene[0]), scene[1]) > 0.96


def test_mistakes_are_named(from_strokes, scene):
    image, marks = scene[0], strokes(scene[1])
    for mistake, message in [
        (lambda: from_strokes.predict(image), "labels pixels"),
        (lambda: from_strokes.map(image, 64), "no window"),
        (lambda: spirula.train(image, annotations=marks, descriptor="lbp"), "takes no descriptor"),
        (lambda: spirula.train(image, annotations=marks * 0), "mark nothing"),
        (lambda: spirula.train([image] * 2, ["a", "b"], names=NAMES), "names are for"),
    ]:
        with pytest.raises(spirula.SpirulaError, match=message):
            mistake()


def test_the_commands_learn_add_describe_and_map(run, scene, model, tmp_path):
    save("images/a.png", scene[0])
    save("marks/a.png", strokes(scene[1]))
    (tmp_path / "names.csv").write_text("value,name\n1,grain\n2,stripes\n3,dots\n")
    status, out, _ = run("train", "images", "--annotations", "marks", "--names", "names.csv", "-o", "m.model")
    assert status == 0
    assert "Learnt 3 classes from 1 image" in out
    assert "two separate strokes" in out
    image, truth = patchwork(KINDS[:3], 1)
    save("b.png", image)
    save("b-marks.png", strokes(truth))
    status, out, _ = run("train", "b.png", "-a", "b-marks.png", "--add-to", "m.model", "-o", "m.model")
    assert status == 0
    assert "from held-out images" in out
    assert json.loads(run("info", "m.model", "--json")[1])["kind"] == "pixel model"
    assert "stripes" in run("info", "m.model")[1]
    assert run("map", "m.model", "b.png", "--labels", "out.tif")[0] == 0
    assert np.mean(tifffile.imread("out.tif") == truth + 1) > 0.96
    model.save("whole.model")
    for arguments, message in [
        (("train", "images", "--add-to", "m.model", "-o", "n.model"), "--annotations"),
        (("train", "images", "-a", "marks", "--add-to", "whole.model", "-o", "n.model"), "takes no annotations"),
        (("train", "images", "-a", "marks", "-d", "lbp", "-o", "n.model"), "leave out -d"),
        (("predict", "m.model", "b.png"), "labels pixels"),
    ]:
        status, _, error = run(*arguments)
        assert status > 0
        assert message in error


def test_a_cache_of_samples_spares_untouched_tiles_and_changes_nothing(tmp_path, monkeypatch):
    image, truth = patchwork(("dots", "stripes"), shape=(200, 1500))
    path, marks = save(tmp_path / "a.png", image), np.zeros_like(truth)
    cache, sampled, sample = SampleCache(), [], TileSampler.__call__
    monkeypatch.setattr(TileSampler, "__call__", lambda *given: sampled.append(given[2].box[0]) or sample(*given))
    # Each further tile lowers the quota of all, and taking one away raises it again.
    marks[:, 10:300] = 1
    for part, value, expected in [
        (np.s_[:, 1100:1400], 2, [0, 1024]),
        (np.s_[:, 900:950], 2, [512]),
        (np.s_[:, 900:950], 0, []),
    ]:
        marks[part] = value
        sampled.clear()
        cached = learn_marks(path, marks, None, None, cache=cache, jobs=1)
        assert sampled == expected
        plain = spirula.train(path, annotations=marks)
        for one, other in zip(cached._state.training, plain._state.training, strict=True):
            assert all(map(np.array_equal, one, other, strict=True))
