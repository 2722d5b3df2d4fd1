"""The scores of maps whose answers are known, and the ways in which annotated images are divided."""

import json
import tracemalloc
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from samples import KINDS, geotiff, save, stack, texture
from sklearn import metrics
from test_map_results import Reader, blocks

import spirula
from spirula import SpirulaError
from spirula.annotations import Legend
from spirula.classify import training
from spirula.evaluate import map_tables
from spirula.reports.maps import write_map_report

TRUTH = np.arange(1, 4, dtype=np.uint8).repeat(10)[np.newaxis].repeat(20, 0)


class Learner(Reader):
    """It reads each pixel's class from its value, so that its mistakes are known, and has seen no image."""

    def has_seen(self, image):
        return False


@pytest.fixture
def trained(monkeypatch, tmp_path):
    """The images and the model of each training, in order."""

    def train(images, annotations, **options):
        model = real(images, annotations=annotations, **options)
        turns.append(([page.image for page in annotations.pages], model))
        return model

    turns, real = [], spirula.train
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "train", train)
    return turns


def photograph(name, truth=TRUTH):
    """An image whose classes differ in brightness. Each name has its own noise."""
    return np.random.default_rng(list(name.encode())).normal(70.0 * truth, 2).astype(np.uint8)


def write_pairs(images, labels, names, truth=TRUTH):
    for name in names:
        save(Path(images.format(name)), photograph(name))
        save(Path(labels.format(name)), truth)


def test_figures_are_those_of_scikit_learn_on_the_pooled_pixels():
    shapes = [(30, 1100), (40, 50)]
    images, truths = [blocks(shape, 7, 1) for shape in shapes], [blocks(shape, 9, 2) for shape in shapes]
    result = spirula.evaluate_map(images, truths, model=Learner())
    true, mapped = (np.concatenate([each.ravel() for each in side]) for side in (truths, images))
    assert result.unmarked == np.count_nonzero(true == 0)
    true, mapped = true[true > 0], mapped[true > 0]
    assert result.classes == ["ash", "oak", "pine"]
    assert np.array_equal(result.confusion, metrics.confusion_matrix(true, mapped, labels=[3, 1, 2, 0])[:3])
    assert 0 < result.accuracy < 1
    assert result.accuracy == pytest.approx(np.mean(true == mapped))
    assert result.per_class["oak"]["recall"] == pytest.approx(np.mean(mapped[true == 1] == 1))
    assert result.unknown_share == pytest.approx(np.mean(mapped == 0))
    assert result.mean_iou == pytest.approx(metrics.jaccard_score(true, mapped, labels=[1, 2, 3], average="macro"))
    assert result.per_class["oak"]["precision"] == pytest.approx(np.mean(true[mapped == 1] == 1))
    assert result.images[1].accuracy == pytest.approx(np.mean((truths[1] == images[1])[truths[1] > 0]))


def test_only_marked_pixels_with_data_count_and_only_marked_classes():
    image, truth = TRUTH.astype(np.float32), np.where(TRUTH == 3, 0, TRUTH)
    image[0], image[1] = np.nan, 3
    result = spirula.evaluate_map(image, truth, model=Learner())
    assert (result.pixels, result.unmarked) == (380, 220)
    assert result.iou == pytest.approx({"oak": 18 / 19, "pine": 18 / 19})
    assert map_tables.confusions(result)[0] == ["truth, mapped as", "ash", "oak", "pine"]


def test_an_empty_mask_is_all_background():
    model = Learner(Legend(["background", "crack"], [0, 255], [None, None]))
    image, mask = np.minimum(TRUTH, 2), np.uint8(255) * (TRUTH > 1)
    result = spirula.evaluate_map([image, image], [mask, 0 * mask], model=model)
    assert result.confusion.tolist() == [[400, 400, 0], [0, 400, 0]]


def test_classes_are_matched_by_name(caplog):
    result = spirula.evaluate_map(TRUTH, 4 - TRUTH, model=Learner(), names={3: "oak", 2: "pine", 1: "elm"})
    assert result.iou == {"elm": 0, "oak": 1, "pine": 1}
    assert "has not learnt the class(es) elm" in caplog.text
    with pytest.raises(SpirulaError, match="the test marks 10, 20, 30, and the model knows oak, pine, ash"):
        spirula.evaluate_map(TRUTH, 10 * TRUTH, model=Learner())
    with pytest.raises(SpirulaError, match="the test marks #0000ff, #00ff00, #ff0000, and"):
        spirula.evaluate_map(TRUTH, 255 * np.eye(3, dtype=np.uint8)[TRUTH - 1], model=Learner())


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("set/{}/images/0.png", "set/{}/labels/0.png"),
        ("set/Images/{}/0.png", "set/Masks/{}/0.png"),
        ("set/{}/0.png", "set/{}_annot/0_mask.png"),
        ("set/{}_images/0.png", "set/{}_masks/0.png"),
        ("set/{}/0.png", "set/{}/0_gt.png"),
    ],
)
def test_a_split_folder_is_used_as_it_is_split(trained, images, labels):
    write_pairs(images, labels, ["train", "val", "test"])
    Path(labels.format("train")).with_name("legend.csv").write_text("value,name\n1,a\n2,b\n3,c\n")
    result = spirula.evaluate_map("set")
    assert [list(map(Path, seen)) for seen, _ in trained] == [[Path(images.format("train"))]]
    assert [Path(each.image) for each in result.images] == [Path(images.format("test"))]
    assert result.iou == pytest.approx({"a": 1, "b": 1, "c": 1}, abs=0.2)
    assert spirula.evaluate_map("set", model=trained[0][1]).images[0].name == result.images[0].name


def test_each_split_may_have_a_coco_file_with_the_same_names(trained):
    entry = {"image_id": 1, "category_id": 1, "segmentation": [[10, 0, 30, 0, 30, 20, 10, 20]]}
    coco = {"images": [{"id": 1, "file_name": "0.png"}], "categories": [{"id": 1, "name": "crack"}]}
    for split in ("train", "valid"):
        save(Path(f"set/{split}/0.png"), photograph(split, np.minimum(TRUTH, 2)))
        Path(f"set/{split}/_annotations.coco.json").write_text(json.dumps(coco | {"annotations": [entry]}))
    assert spirula.evaluate_map("set").iou == pytest.approx({"background": 1, "crack": 1}, abs=0.2)


def test_whole_images_take_turns(trained, caplog):
    write_pairs("set/images/{}.png", "set/labels/{}.png", "abcd", np.where(TRUTH == 3, 0, TRUTH))
    write_pairs("set/images/{}.png", "set/labels/{}.png", "e")
    result = spirula.evaluate_map("set", folds=3)
    assert (result.folds, result.left_out) == (3, [])
    assert [Path(each.name).stem for each in result.images] == list("abcde")
    assert all(sum(each.image not in seen for seen, _ in trained) == 1 for each in result.images)
    assert sorted(model.classes for _, model in trained) == [[1, 2], [1, 2, 3], [1, 2, 3]]
    assert (result.iou[1], result.iou[3]) == (pytest.approx(1, abs=0.2), 0)
    assert "has not learnt the class(es) 3" in caplog.text


def test_the_pages_of_a_stack_stay_together_unless_there_is_no_other(trained, caplog):
    paths = [stack(Path(f"{name}.tif"), [photograph(name + page) for page in "0123"]) for name in "ab"]
    truth = stack(Path("truth.tif"), [TRUTH] * 4)
    assert spirula.evaluate_map(paths, [truth, truth]).folds == 2
    assert not caplog.text
    spirula.evaluate_map(paths[0], truth, folds=2)
    assert [[each.page for each in seen] for seen, _ in trained[2:]] == [[2, 3], [0, 1]]
    assert "one stack" in caplog.text


def test_images_that_were_learnt_are_left_out(trained, caplog):
    write_pairs("set/images/{}.png", "set/labels/{}.png", "ab")
    paths = [str(path) for path in sorted(Path("set/images").iterdir())]
    spirula.train(photograph("a"), annotations=TRUTH).save("a.model")
    result = spirula.evaluate_map("set", model="a.model")
    assert (result.left_out, [each.image for each in result.images]) == (paths[:1], paths[1:])
    assert "a.png" in caplog.text
    with pytest.raises(SpirulaError, match="learnt from every test image"):
        spirula.evaluate_map("set", test="set")


def test_bands_are_chosen_for_a_model_that_is_given(tmp_path):
    model = spirula.train(photograph("a"), annotations=TRUTH)
    paths = [geotiff(tmp_path / f"{name}.tif", np.dstack([TRUTH] * 5 + [photograph(name)])) for name in "ab"]
    result = spirula.evaluate_map(paths, [TRUTH, TRUTH], model=model, bands=[6])
    assert (result.left_out, result.accuracy) == (paths[:1], pytest.approx(1, abs=0.1))
    with pytest.raises(SpirulaError, match=r"a\.tif: it has 6 bands"):
        spirula.evaluate_map(paths, [TRUTH, TRUTH], model=model)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((TRUTH,), {}, "have no annotations"),
        (("missing",), {}, "no such folder"),
        ((TRUTH, TRUTH), {}, "only one image"),
        (([TRUTH, TRUTH.copy()], [TRUTH, TRUTH % 2 * TRUTH % 3]), {}, "only one class is left"),
        ((TRUTH, TRUTH), {"folds": 1}, "at least 2"),
        ((TRUTH, TRUTH), {"window": 64}, "has a window"),
        ((TRUTH, TRUTH), {"model": Learner(), "test": TRUTH}, "leave out the test images"),
        ((TRUTH, TRUTH), {"test_annotations": TRUTH}, "have no images"),
    ],
)
def test_what_cannot_be_tested_is_refused_before_training(trained, arguments, options, message):
    with pytest.raises(SpirulaError, match=message):
        spirula.evaluate_map(*arguments, **options)
    assert not trained


def test_marks_on_a_slide_cost_only_their_squares(tmp_path):
    tile, model = imagecodecs.zlib_encode(np.ones((512, 512), np.uint8)), Learner()
    layout = {"shape": (512 * 40,) * 2, "dtype": np.uint8, "tile": (512, 512), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "slide.tif", iter([tile] * 1600), **layout)
    square = {"type": "Polygon", "coordinates": [[[9000, 9000], [9300, 9000], [9300, 9100], [9000, 9100]]]}
    marks = {"type": "Feature", "geometry": square, "properties": {"class": "oak"}}
    tracemalloc.start()
    result = spirula.evaluate_map(tmp_path / "slide.tif", marks, model=model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.pixels, result.accuracy, len(model.boxes)) == (30_000, 1, 2)
    assert peak < 30e6


def test_the_page_draws_the_errors_and_keeps_names_as_text(tmp_path):
    model = Learner(Legend.numbered(["<b>oak", "$pine_$", "ash"]))
    result = spirula.evaluate_map([TRUTH, np.roll(TRUTH, 1, axis=1)], [TRUTH, TRUTH], model=model)
    assert [np.count_nonzero(each.truth != each.mapped) for each in result.worst] == [60, 0]
    write_map_report(tmp_path / "page.html", "<i>", result)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("data:image/jpeg") == 6
    assert "<b>oak" not in page
    assert "Mapping &lt;i&gt;" in page


def test_the_command_tests_a_model_of_class_folders(run, model, classes):
    model.save("classes.model")
    kinds = sorted(KINDS[:3])
    save(Path("set/images/new.png"), np.hstack([texture(kind, 99, (96, 128)) for kind in kinds]))
    save(Path("set/labels/new.png"), np.arange(1, 4, dtype=np.uint8).repeat(128)[np.newaxis].repeat(96, 0))
    old = spirula.read_image(next((classes / kinds[0]).iterdir()))
    save(Path("set/images/old.png"), old)
    save(Path("set/labels/old.png"), np.ones_like(old))
    status, out, messages = run("evaluate", "map", "set", "--model", "classes.model", "--json")
    assert status == 0, messages
    found = json.loads(out)
    assert found["accuracy"] > 0.7
    assert list(found["iou"]) == kinds
    assert [Path(name).name for name in found["left_out"]] == ["old.png"]
    assert f"1 is {kinds[0]}" in messages


def test_the_command_prints_tables(run, trained):
    write_pairs("set/images/{}.png", "set/labels/{}.png", "ab", np.where(TRUTH == 3, 0, TRUTH))
    status, out, _ = run("evaluate", "map", "set", "--html", "page.html")
    assert status == 0
    assert "mean IoU" in out
    assert Path("page.html").read_text("utf-8").count("data:image/jpeg") == 6
    assert "2 folds" in out
    assert "33.3% of the pixels are unmarked" in out
