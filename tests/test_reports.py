import html
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from samples import KINDS, photograph, save, texture, write_classes

import spirula
from spirula.images.labels import gather
from spirula.reports import plots
from spirula.reports.page import card, sheet, table, tag, write_page
from spirula.reproduce import data_sets, dbc, printed

LABEL = "<b>$\\frac$ 木" if os.name == "posix" else "odd"
NAMES = ["花崗岩", "polished_granite_from_the_northern_quarry", "polished_granite_from_the_northern_quay"]


def assert_self_contained(path):
    page = Path(path).read_text("utf-8")
    assert "<script" not in page
    assert all(source.startswith("data:image/") for source in re.findall('(?:src|href)="([^"]*)', page))
    return page


@pytest.mark.parametrize(
    ("name", "rows", "title"),
    [
        ("lbp:mapping=riu2,grid=2", 3, "histogram"),
        ("s4lbp", 3, "codes of arm 4"),
        ("dbc", 2, "DBC at 135°"),
        ("hog", 1, "HOG"),
        ("dbc-haar-hog", 4, "HOG of the diagonal detail"),
        ("texture", 1, "vector"),
    ],
)
def test_show_draws_the_steps_of_each_kind_of_descriptor(name, rows, title, run, monkeypatch):
    panels = []

    def as_png(figure, real=plots.as_png):
        panels.extend(figure.axes)
        return real(figure, dpi=40)

    monkeypatch.setattr(plots, "as_png", as_png)
    assert run("show", save("cat.png", photograph()[:90, :120]), "-d", name, "-o", "out.png")[0] == 0
    assert title in [each.get_title() for each in panels]
    assert {each.get_subplotspec().rowspan.start for each in panels} == set(range(rows))
    with Image.open("out.png") as picture:
        assert np.array(picture.convert("L")).std() > 20


def test_pages_hold_their_pictures_and_keep_labels_as_text(run, classes):
    shutil.copytree(classes, "photos")
    Path("photos/dots").rename(Path("photos", LABEL))
    save("photos/grain/stray.png", texture("stripes", 30))
    run("index", "photos")
    run("search", "photos/grain/1.png", "-k", 4, "--html", "search.html")
    assert assert_self_contained("search.html").count("<figure") == 5
    for job, plot in ((["classify"], 'class="confusion"'), (["retrieve", "-k", 4], 'class="plot"')):
        assert run("evaluate", *job, "photos", "--html", "report.html")[0] == 0
        page = assert_self_contained("report.html")
        assert ("stray.png" in page, plot in page, "<b>$" in page) == (True, True, False)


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


def test_a_confusion_matrix_shows_whole_names_and_rare_mistakes():
    matrix = plots.confusion(np.array([[999, 1, 0, 0], [0, 3, 0, 1], [0, 0, 0, 0]]), NAMES, "unknown")
    rows = [re.findall("<t[hd].*?>(.*?)</t[hd]>", row) for row in re.findall("<tr>(.*?)</tr>", matrix)]
    assert [[html.unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in rows] == [
        ["", *NAMES, "unknown"],
        [NAMES[0], ">99", "<1", "", ""],
        [NAMES[1], "", "75", "", "25"],
        [NAMES[2], "", "", "", ""],
    ]
    assert "data:image/png" in plots.confusion(np.eye(41), range(41))


def test_no_two_curves_look_alike():
    plot = plots.curves({f"花崗岩 {number}": ([0, 1], [0, number]) for number in range(12)}, "x", "y")
    assert len(set(re.findall('<i style="(.*?)"></i><span>花崗岩', plot))) == 12


# Lists the words that are split over two lines, and the text whose colour is too like that of the page behind it.
UNREADABLE = """() => {
    const faults = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const lightness = (color) => color.match(/[\\d.]+/g).slice(0, 3).reduce((sum, each) => sum + each / 765, 0);
    while (texts.nextNode()) {
        const node = texts.currentNode, ink = getComputedStyle(node.parentElement).color;
        const paper = getComputedStyle(node.parentElement.closest(".plot, body")).backgroundColor;
        if (Math.abs(lightness(ink) - lightness(paper)) < 0.45) faults.push(node.data);
        for (const word of node.data.matchAll(/[a-z]+/g)) {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (range.getClientRects().length > 1) faults.push(word[0]);
        }
    }
    return faults;
}"""


def test_a_page_is_readable_on_a_phone_in_both_colour_schemes(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium on the PATH")
    write_page(
        tmp_path / "page.html",
        f"Classifying {NAMES[1]}",
        tag("p", f"/photos/{NAMES[1]}/{NAMES[2]}.png cannot be read"),
        table(["class", "accuracy"], [(name, "50.0%") for name in NAMES]),
        plots.confusion(np.eye(3), NAMES),
        plots.curves(dict.fromkeys(NAMES, ([0, 1], [0, 1])), "x", "y"),
        sheet(card(save(tmp_path / f"{NAMES[1]}.png", texture("dots")), name) for name in NAMES),
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 340, "height": 700})
        page.goto((tmp_path / "page.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        figure = page.get_by_text("50.0%").first.bounding_box()
        assert figure["x"] + figure["width"] < 340  # Long names leave room for the figures beside them.
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(UNREADABLE) == []


def figures(results):
    return {name: {column: cell["measured"] for column, cell in row.items()} for name, row in results["rows"].items()}


@pytest.mark.slow
def test_the_spiral_experiments_run_on_any_folder(run):
    folder = write_classes(Path("photos"), KINDS[:2], 3)
    status, out, _ = run("reproduce", "spiral", folder, "--splits", 2)
    report = json.loads(Path("spiral-report.json").read_text())
    assert (status, report["data_set"], "Table 4" in out) == (0, None, True)
    assert [each["title"].partition(":")[0] for each in report["tables"]] == [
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
