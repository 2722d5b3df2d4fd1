import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import KINDS, photograph, save, texture, write_classes

import spirula
from spirula.images.labels import gather
from spirula.reproduce import data_sets, dbc, printed

LABEL = "<b>$\\frac$ 木" if os.name == "posix" else "odd"


def assert_self_contained(path):
    page = Path(path).read_text("utf-8")
    assert "<script" not in page
    assert all(source.startswith("data:image/") for source in re.findall('(?:src|href)="([^"]*)', page))
    return page


@pytest.mark.parametrize("name", ["lbp:mapping=riu2,grid=2", "s4lbp", "dbc", "hog", "dbc-haar-hog", "texture"])
def test_show_draws_any_descriptor(name, run):
    assert run("show", save("cat.png", photograph()[:90, :120]), "-d", name, "-o", "out.png")[0] == 0
    with Image.open("out.png") as picture:
        assert np.array(picture.convert("L")).std() > 20


def test_pages_hold_their_pictures_and_keep_labels_as_text(run, classes):
    shutil.copytree(classes, "photos")
    Path("photos/dots").rename(Path("photos", LABEL))
    save("photos/grain/stray.png", texture("stripes", 30))
    run("index", "photos")
    run("search", "photos/grain/1.png", "-k", 4, "--html", "search.html")
    assert assert_self_contained("search.html").count("<figure") == 5
    for job in (["classify"], ["retrieve", "-k", 4]):
        assert run("evaluate", *job, "photos", "--html", "report.html")[0] == 0
        page = assert_self_contained("report.html")
        assert ("stray.png" in page, 'class="plot"' in page, "<b>$" in page) == (True, True, False)


@pytest.mark.parametrize(("confidence", "shown"), [(0.99999995, "99.9%"), (1.0, "100.0%"), (0.9876, "98.8%")])
def test_a_confidence_reads_as_on_the_web_page(confidence, shown, run, model, monkeypatch):
    [prediction] = model.predict(save("a.png", texture("dots", 50)))
    model.save("a.model")
    monkeypatch.setattr(spirula.Model, "predict_each", lambda *_, **__: [replace(prediction, confidence=confidence)])
    assert run("predict", "a.model", "a.png", "--html", "a.html")[1].split()[-2:] == ["dots", shown]
    assert f"dots {shown}" in Path("a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("distances", "options", "reason"),
    [([0, 2, 1], [], "re-ranked"), ([0, 2, 1], ["--avoid", "a.png"], "avoided"), ([0, 1, 1], [], None)],
)
def test_distances_that_are_out_of_order_are_explained(distances, options, reason, run, monkeypatch):
    image = Path(save("a.png", texture("dots")))
    spirula.Index("spirula.index", "lbp").close()
    monkeypatch.setattr(spirula.Index, "search", lambda *_, **__: [spirula.Hit(image, each) for each in distances])
    status, out, err = run("search", image, "--html", "a.html", *options)
    assert (status, len(out.splitlines())) == (0, 4)
    for text in (err, Path("a.html").read_text("utf-8")):
        assert reason in text if reason else "out of order" not in text


def figures(table):
    return {name: {column: cell["measured"] for column, cell in row.items()} for name, row in table["rows"].items()}


def test_the_spiral_experiments_run_on_any_folder(run):
    folder = write_classes(Path("photos"), KINDS[:2], 3)
    status, out, _ = run("reproduce", "spiral", folder, "--splits", 2)
    report = json.loads(Path("spiral-report.json").read_text())
    assert (status, report["data_set"], "Table 4" in out) == (0, None, True)
    assert [table["title"].partition(":")[0] for table in report["tables"]] == [
        "Figure 2",
        "Figure 6",
        "Table 1",
        "Table 3",
        "Table 4",
    ]
    both = spirula.evaluate_classification(folder, None, "s2lbp:points=16", "lrc:alpha=0", train=1, splits=2)
    assert figures(report["tables"][2])["16_1"]["S2LBP"] == 100 * both.accuracy
    assert "printed " not in assert_self_contained("spiral-report.html").partition("<table")[2].partition("Table 4")[0]


def test_printed_figures_stand_beside_the_measured_ones(tmp_path, monkeypatch):
    for number, name in enumerate(printed.WANG_CLASSES):
        for seed in range(2):
            save(
                tmp_path / "wang" / f"{name}s" / f"{seed}.png", texture(KINDS[number % 4], 2 * number + seed, (32, 48))
            )
    monkeypatch.setattr(data_sets, "_SHAPES", {(10, 2, 32, 48): "Wang"})
    findings = dbc.reproduce(tmp_path / "wang", splits=1, learning=False)
    precisions = findings.as_dict()["tables"][0]["rows"]
    assert [precisions[name]["dbc-haar-hog"]["printed"] for name in ("foods", "horses", "(average)")] == [
        0.54,
        0.78,
        0.78,
    ]
    assert precisions["(average)"]["dbc-haar-hog"]["measured"] == pytest.approx(0.1)
    findings.write_page(tmp_path / "report.html")
    assert "printed 0.78" in assert_self_contained(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("name", "layout", "classes", "count"),
    [("CUReT", "sample{0:02}/{0:02}-{1:03}.png", 61, 92), ("Caltech-256", "{0:03}.thing/{0:03}_{1:04}.png", 256, 80)],
)
def test_published_layouts_are_recognised(name, layout, classes, count, tmp_path, monkeypatch):
    monkeypatch.setattr(data_sets, "readable", lambda found, skip: found)
    data = save(tmp_path / "set/257.clutter/257_0001.png", np.zeros((200, 200), np.uint8)).read_bytes()
    for number, image in np.ndindex(classes, count):
        (path := tmp_path / "set" / layout.format(number + 1, image)).parent.mkdir(exist_ok=True)
        path.write_bytes(data)
    found = data_sets.open_data_set(tmp_path / "set", False)
    assert (found.name, len(found.labelled)) == (name, len(gather(tmp_path / "set")) - 1)
