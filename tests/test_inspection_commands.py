"""The commands that use an inspector: train, inspect, info and evaluate inspect."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from samples import save, stack, texture

import spirula
from spirula.reports import inspections

FLAW = np.s_[50:66, 20:40]


def good(seed, shape=(96, 96)):
    return texture("grain", seed, shape)


def flawed(seed, shape=(96, 96)):
    image = good(seed, shape)
    image[FLAW] //= 8
    return image


@pytest.fixture(scope="module")
def cloth(tmp_path_factory):
    """A category in MVTec's layout, with its inspector as `model`. Tests must not change it."""
    folder, mask = tmp_path_factory.mktemp("cloth"), np.zeros((96, 96), np.uint8)
    mask[FLAW] = 255
    for seed in range(8):
        save(folder / "train" / "good" / f"{seed}.png", good(seed))
    for seed in (20, 21):
        save(folder / "test" / "good" / f"{seed}.png", good(seed))
        save(folder / "test" / "hole" / f"{seed}.png", flawed(seed))
        save(folder / "ground_truth" / "hole" / f"{seed}_mask.png", mask)
    spirula.train_inspector(folder / "train" / "good", false_alarms=0.005).save(folder / "model")
    return folder


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    """A model of classes whose names look like formulas and markup."""
    makers, path = {"=<i>hole": flawed, "-<i>plain": good}, tmp_path_factory.mktemp("kinds") / "model"
    images = [make(seed)[40:88, :64] for make in makers.values() for seed in range(3)]
    spirula.train(images, np.repeat(list(makers), 3), "lbp", false_alarms=0).save(path)
    return path


@pytest.fixture
def inspect(run, cloth):
    """Runs the command beside ``new/a.png``, which is good, and ``new/b.png``, which is flawed."""
    save("new/a.png", good(20))
    save("new/b.png", flawed(21))
    return lambda *arguments: run("inspect", cloth / "model", *arguments)


def test_every_output_agrees_with_the_library(inspect, cloth):
    outputs = "--heat", "heat.tif", "--heat", "heat.png", "-o", "table.csv", "--html", "page.html"
    status, out, _ = inspect("new", "--json", *outputs)
    (a, b), found = json.loads(out), spirula.load_model(cloth / "model").inspect("new/b.png")[0]
    assert (status, a["defective"], a["defects"], b["defective"]) == (0, False, [], True)
    assert (b["score"], b["defects"][0]["box"]) == (found.score, list(found.defects[0].box))
    assert b["files"] == ["heat-b.tif", "heat-b.png"]
    np.testing.assert_array_equal(tifffile.imread("heat-b.tif"), found.heat, strict=True)
    picture = spirula.read_image("heat-b.png").astype(int)
    assert (picture[FLAW][..., 0] - picture[FLAW][..., 2]).mean() > 50
    assert (picture[:8, -8:] == flawed(21)[:8, -8:, np.newaxis]).all()
    rows = list(csv.DictReader(Path("table.csv").read_text().splitlines()))
    assert [(row["defective"], row["left"]) for row in rows] == [("False", ""), ("True", str(found.defects[0].box[0]))]
    page = Path("page.html").read_text()
    assert page.index("b.png") < page.index("a.png")
    assert ",".join(map(str, found.defects[0].box)) in inspect("new", *outputs)[1]


def test_the_status_tells_flaws_from_errors_and_an_unreadable_image_fails_alone(inspect):
    assert [inspect(name, "--check")[0] for name in ("new/a.png", "new", "missing.png")] == [0, 3, 1]
    Path("new/0.png").write_text("not a picture")
    status, out, err = inspect("new", "--check", "--json", "--heat", "heat.tif", "--html", "page.html")
    assert (status, [each["defective"] for each in json.loads(out)], err.count("0.png")) == (1, [False, True], 1)
    assert sorted(os.listdir()) == ["heat-a.tif", "heat-b.tif", "new", "page.html"]
    assert all(each in Path("page.html").read_text() for each in ("because of errors: 1", "0.png"))


def test_the_rate_and_the_masks_are_passed_on(inspect):
    strict, lax = (json.loads(inspect("new/a.png", "--json", "--false-alarms", rate)[1]) for rate in (0.01, 0.3))
    assert strict[0]["threshold"] > lax[0]["threshold"]
    assert json.loads(inspect("new/b.png", "--json", "--false-alarms", 1e-9)[1])[0]["threshold"] > 20
    save("masks/b.png", np.uint8(np.indices((96, 96))[0] < 24) * 255)
    assert inspect("new", "--mask", "masks/b.png", "--check")[0] == 0
    status, out, err = inspect("new", "--mask", "masks", "--check")
    assert (status, "good" in out, "a.png: it has no mask" in err) == (1, True, True)


def test_each_page_has_a_verdict_and_one_that_fails_leaves_no_tiff(inspect):
    stack("roll.tif", [good(20), flawed(21)])
    records = json.loads(inspect("roll.tif", "--json", "--heat", "heat.tif", "--heat", "heat.jpg")[1])
    assert [(each["page"], each["defective"], each["files"][1]) for each in records] == [
        (0, False, "heat-0.jpg"),
        (1, True, "heat-1.jpg"),
    ]
    with tifffile.TiffFile("heat.tif") as file:
        assert [page.shape for page in file.pages] == [(96, 96)] * 2
    stack("gap.tif", [np.full((96, 96), np.nan), flawed(21) / 255])
    status, out, err = inspect("gap.tif", "--json", "--heat", "gap-heat.tif")
    assert (status, [(each["page"], each["files"]) for each in json.loads(out)]) == (1, [(1, [])])
    assert ("page 0" in err, os.path.exists("gap-heat.tif")) == (True, False)


def test_no_output_replaces_a_users_file(inspect):
    for name in ("mine.csv", "mine.html", "mine-b.png"):
        Path(name).write_text("mine")
    for arguments, words in (
        (("new", "-o", "mine.csv"), "--force"),
        (("new", "--html", "mine.html"), "--force"),
        (("new", "--heat", "mine.png"), "--force"),
        (("new/a.png", "--heat", "new/a.png", "--force"), "is an input"),
        (("new", "--heat", "heat.gif"), "heat.gif: the output's name"),
    ):
        status, out, err = inspect(*arguments)
        assert (status, out, words in err) == (2, "", True)
    assert {Path(name).read_text() for name in os.listdir() if name != "new"} == {"mine"}


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids these names")
def test_names_and_kinds_stay_text(inspect, kinds):
    shutil.copy("new/b.png", "=<u>.png")
    assert "<i>" in inspect("=<u>.png", "--kinds", kinds, "-o", "table.csv", "--html", "page.html")[1]
    (row,), page = csv.DictReader(Path("table.csv").read_text().splitlines()), Path("page.html").read_text()
    assert (row["path"], row["kind"][0]) == ("./=<u>.png", "'")
    assert ("&lt;i&gt;" in page, "<i>" in page, "<u>" in page) == (True, False, False)


def test_the_page_draws_only_the_worst_and_enlarges_the_defects_of_a_strip(inspect, monkeypatch):
    monkeypatch.setattr(inspections, "_MAX_PICTURED", 1)
    save("new/strip.png", flawed(22, (96, 1400)))
    inspect("new/a.png", "new/strip.png", "--html", "page.html")
    page = Path("page.html").read_text()
    assert (page.count("<h3>"), "Defect 1 of" in page, "a.png" in page) == (1, True, True)


def test_training_adding_and_describing(run, cloth):
    mask = save("mask.png", np.pad(np.full((80, 80), 255, np.uint8), 8))
    options = "--bad", cloth / "test" / "hole", "--mask", mask, "--false-alarms", 0.02
    status, out, _ = run("train", cloth / "train" / "good", "--inspector", "-o", "a.model", *options)
    assert (status, "8 good images" in out) == (0, True)
    assert all(note in out for note in spirula.load_model("a.model").report.notes)
    save("more/flawed.png", flawed(30))
    save("masks/flawed.png", spirula.read_image(mask))
    assert "flawed.png" in run("train", "more", "--add-to", "a.model", "--mask", "masks", "-o", "a.model")[1]
    summary = json.loads(run("info", "a.model", "--json")[1])
    assert (summary["kind"], summary["images"], summary["false_alarms"]) == ("inspector", 9, 0.02)
    assert "2.0%" in run("info", "a.model")[1]


def test_a_model_of_the_wrong_kind_is_refused(run, cloth, kinds):
    inspector, images = cloth / "model", cloth / "train" / "good"
    save("sections/images/a.png", good(0))
    save("sections/labels/a.png", np.uint8(good(0) > 128) + 1)
    for arguments, words in (
        (("predict", inspector, images), "is an inspector"),
        (("map", inspector, images), "is an inspector"),
        (("evaluate", "map", "sections", "--model", inspector), "is an inspector"),
        (("train", images, "-a", "sections/labels", "--add-to", inspector, "-o", "x"), "is an inspector"),
        (("train", images, "--inspector", "--add-to", kinds, "-o", "x"), "is no inspector"),
        (("train", images, "--bad", images, "-o", "x"), "add --inspector"),
        (("inspect", kinds, images), "is no inspector"),
        (("inspect", inspector, images, "--kinds", inspector), "cannot name kinds"),
        (("evaluate", "inspect", cloth, "--model", kinds), "is no inspector"),
    ):
        status, _, err = run(*arguments)
        assert (status, words in err, err.count("\n")) == (2, True, 1), err


def test_evaluation_trains_or_takes_a_model(run, cloth):
    result = spirula.evaluate_inspection(cloth, false_alarms=0.005)
    assert (result.image_auroc, result.located, result.false_alarms, result.detected) == (1, 1, 0, 1)
    assert min(result.pixel_auroc, result.aupro) > 0.9
    assert json.loads(run("evaluate", "inspect", cloth, "-m", cloth / "model", "--json")[1]) == result.as_dict()
    shutil.copytree(cloth, "sets/a")
    shutil.copytree(cloth / "test", "sets/b/test")
    shutil.copy(cloth / "train" / "good" / "3.png", "sets/a/test/good/seen.png")
    status, out, err = run("evaluate", "inspect", "sets", "-m", cloth / "model")
    assert ("left out 1 test image" in err, "seen.png" in err) == (True, True)
    assert (status, "(mean)" in out, "b: There are no masks" in out) == (0, True, True)
    assert "no images in train/good" in run("evaluate", "inspect", "sets")[2]
