"""From `predict`'s tables, folders and page to `train --add-to`."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import KINDS, save, stack, texture, textures

import spirula
from spirula.cli.sorting import Sorter


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


@pytest.fixture
def batch(run, model):
    model.save("a.model")
    for name, kind in (("a/1", "dots"), ("b/1", "dots"), ("2", "grain"), ("odd", "checks")):
        save(f"new/{name}.png", texture(kind, 50 + len(files_in("new"))))
    return files_in("new")


def test_sorted_images_can_be_corrected_and_added(run, batch):
    stack("new/mixed.tif", [texture("stripes", 50), texture("stripes", 51), texture("dots", 50)])
    command = "predict", "a.model", "new", "--sort-into", "new/sorted"
    assert "Sorted 5 files" in run(*command)[2]
    unknown, doubtful = "unknown (to review)/odd.png", "doubtful (to review)/stripes/mixed.tif"
    assert files_in("new/sorted") == ["dots/1 (2).png", "dots/1.png", doubtful, "grain/2.png", unknown]
    Path("new/sorted/checks").mkdir()
    shutil.move(f"new/sorted/{unknown}", "new/sorted/checks/renamed.png")
    assert "5 there already" in run(*command)[2]
    status, table, messages = run("train", "new/sorted", "--add-to", "a.model", "-o", "a.model")
    assert (status, spirula.load_model("a.model").classes) == (0, sorted(KINDS))
    assert "left out 1 image(s) that are still to review" in messages
    assert "mean of the classes" in table
    assert "Images gained and lost: checks +1, dots +2, grain +1." in table
    assert set(batch) < set(files_in("new"))


def test_a_label_cannot_lead_out_of_the_folder_and_is_known_again(tmp_path):
    images, labels = textures(KINDS[:2], 2)[0], ["../up"] * 2 + ["a/b"] * 2
    model = spirula.train(images, labels, "lbp")
    paths = [save(tmp_path / "new" / f"{n}.png", np.flip(image)) for n, image in enumerate(images)]
    found = [spirula.Prediction(label, 1, False, {}, path) for label, path in zip(labels, paths, strict=True)]
    Sorter(tmp_path / "sorted", paths).sort(found, model.classes)
    assert files_in(tmp_path / "sorted") == ["%2E.%2Fup/0.png", "%2E.%2Fup/1.png", "a%2Fb/2.png", "a%2Fb/3.png"]
    assert model.add(tmp_path / "sorted").classes == model.classes


def test_what_cannot_be_done_is_refused_before_the_work(run, batch):
    assert "sort into another folder" in run("predict", "a.model", "new", "--sort-into", "new")[2]
    assert "cannot sort into" in run("predict", "a.model", "new", "--sort-into", "a.model")[2]
    assert "leave out -d" in run("train", "new", "--add-to", "a.model", "-o", "b.model", "-d", "lbp")[2]
    assert files_in("new") == batch


def test_the_table_and_the_page_give_reasons_and_runners_up(run, batch):
    save("new/<i>.png", texture("checks", 9))
    assert "its pattern is like none" in run("predict", "a.model", "new", "-o", "a.csv", "--html", "a.html")[1]
    rows = {Path(row["path"]).name: row for row in csv.DictReader(Path("a.csv").read_text().splitlines())}
    assert (rows["odd.png"]["reason"], rows["2.png"]["reason"]) == ("pattern", "")
    assert {rows["2.png"][f"runner_up_{n}"] for n in (1, 2)} == {"dots", "stripes"}
    page = Path("a.html").read_text()
    assert (page.count("<img"), page.count("<i>")) == (5, 0)
    assert page.index("Unknown (2)") < page.index("odd.png") < page.index("By class") < page.index("2.png")
    assert "unknown" not in run("predict", "a.model", "new/odd.png", "--false-alarms", "0")[1]
