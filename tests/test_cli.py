import csv
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import save, texture

import spirula
from spirula.cli import app, console

COMMANDS = [[each.name] for each in app.registered_commands] + [
    [group.name, each.name] for group in app.registered_groups for each in group.typer_instance.registered_commands
]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_every_help_has_an_example(command, run):
    status, out, _ = run(*command, "--help")
    assert status == 0
    assert f"spirula {' '.join(command)}" in out.partition("Examples:")[2]


def test_train_predict_map_and_info(run, classes):
    status, out, _ = run("train", classes, "-o", "a.model")
    assert (status, "Expected accuracy: 100.0%" in out) == (0, True)
    [found] = json.loads(run("predict", "a.model", save("new.png", texture("dots", 50)), "--json")[1])
    assert (found.pop("reason"), [each["label"] for each in found.pop("runners_up")]) == (None, ["grain", "stripes"])
    assert found == {"path": "new.png", "label": "dots", "confidence": pytest.approx(1, abs=0.2), "unknown": False}
    save("both.png", np.hstack([texture(kind, 50, (150, 200)) for kind in ("dots", "grain")]))
    mapped = json.loads(run("map", "a.model", "both.png", "-o", "map.png", "--labels", "labels.tif", "--json")[1])
    with Image.open("labels.tif") as labels, Image.open("map.png") as overlay:
        assert np.mean(np.array(labels) == mapped["values"]["dots"]) == mapped["shares"]["dots"] > 0.4
        assert overlay.width > 400
    assert json.loads(run("info", "a.model", "--json")[1])["classes"] == ["dots", "grain", "stripes"]
    assert "stripes" in run("info", "a.model")[1]


def test_a_table_shows_reasons_only_if_an_image_is_unknown(run, model):
    model.save("a.model")
    known, unknown = save("known.png", texture("dots", 50)), save("unknown.png", texture("checks", 9))
    assert run("predict", "a.model", known)[1].splitlines()[0].split() == ["image", "label", "confidence"]
    header, first, second = run("predict", "a.model", known, unknown)[1].splitlines()
    assert (header.split()[-1], first[-1], "unknown (nearest: " in second) == ("why", "%", True)


def test_index_search_duplicates_forget_and_info(run, classes):
    shutil.copytree(classes, "photos")
    shutil.copy("photos/dots/1.png", "photos/copy.png")
    Path("photos/broken.jpg").write_text("not an image")
    status, out, err = run("index", "photos")
    assert (status, "25 images" in out, "broken.jpg: it is not an image" in err) == (0, True, True)
    hits = json.loads(run("search", "photos/grain/2.png", "-k", 3, "--json")[1])
    assert (len(hits), hits[0]) == (3, {"path": os.path.abspath("photos/grain/2.png"), "distance": 0})
    assert [[Path(path).name for path in group] for group in json.loads(run("duplicates", "--json")[1])] == [
        ["1.png", "copy.png"]
    ]
    assert "Dropped 8 images" in run("forget", "photos/dots")[1]
    assert json.loads(run("info", "--json")[1])["images"] == 17
    assert "photos (17)" in run("info")[1]


def test_describe_gives_the_results_it_can(run, classes):
    paths = [classes / "dots/0.png", "gone.png", classes / "dots/1.png"]
    expected = spirula.describe(paths[::2], "lbp")
    for output in ("a.npz", "a.csv"):
        status, _, err = run("describe", *paths, "-d", "lbp", "-o", output)
        assert (status, "gone.png: no such file" in err) == (1, True)
    with np.load("a.npz") as stored:
        assert (stored["paths"].tolist(), stored["features"].tolist()) == ([*map(str, paths[::2])], expected.tolist())
    assert np.array_equal(np.loadtxt("a.csv", np.float32, delimiter=",", skiprows=1, usecols=range(1, 257)), expected)


def test_train_and_evaluate_stop_at_bad_files_unless_told_to_skip(run, classes):
    shutil.copytree(classes, "samples")
    for name in ("a", "b"):
        Path(f"samples/dots/{name}.png").touch()
    for command in (
        ["train", "samples", "-o", "a.model"],
        ["evaluate", "classify", "samples"],
        ["evaluate", "retrieve", "samples"],
    ):
        status, out, err = run(*command, "-d", "lbp")
        assert (status, out, "a.png" in err, "b.png" in err) == (1, "", True, True)
        assert run(*command, "-d", "lbp", "--skip-unreadable")[0] == 0


def test_evaluate_compares_every_pair(run, classes):
    arguments = ("evaluate", "classify", classes, "-d", "lbp", "-d", "texture", "-c", "nn", "-c", "lrc", "--splits", 2)
    results = json.loads(run(*arguments, "--json")[1])
    assert [(each["descriptor"][:3], each["classifier"][:2]) for each in results] == [
        ("lbp", "nn"),
        ("lbp", "lr"),
        ("tex", "nn"),
        ("tex", "lr"),
    ]
    assert np.sum(results[0]["confusion"]) == 2 * 12
    assert "100.00 ± 0.00" in run("evaluate", "classify", classes, "--splits", 2)[1].splitlines()[-1]
    results = json.loads(
        run("evaluate", "retrieve", classes, "-k", 4, "--metric", "l1", "--metric", "chi2", "--json")[1]
    )
    assert [(each["metric"], each["precision"] > 0.8) for each in results] == [("l1", True), ("chi2", True)]


@pytest.mark.parametrize(
    ("command", "expected", "message"),
    [
        ("describe gone.png", 1, "no such file"),
        ("describe empty", 1, "no images"),
        ("describe tiny.png", 1, "too small"),
        ("describe tiny.png -d s4lpb", 2, "did you mean 's4lbp'"),
        ("describe tiny.png -o out.txt", 2, ".npz or .csv"),
        ("describe tiny.png -o no/such.csv", 1, "folder does not exist"),
        ("describe tiny.png --jsno", 2, "--json"),
        ("train empty -o a.model", 1, "no images"),
        ("train empty", 2, "--output"),
        ("train empty -o tiny.png", 2, "named like an image"),
        ("predict tiny.png tiny.png", 1, "not a Spirula model"),
        ("map a.model tiny.png -o tiny.png", 2, "would be overwritten"),
        ("index gone", 1, "no such folder"),
        ("search tiny.png", 1, "no such index"),
        ("search tiny.png --index tiny.png", 1, "not a Spirula index"),
        ("search tiny.png -k 0", 2, "-k"),
        ("info tiny.png", 1, "neither a model nor an index"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(command, expected, message, run):
    os.mkdir("empty")
    save("tiny.png", np.eye(3, dtype=np.uint8))
    status, out, err = run(*command.split())
    assert (status, out, err.count("\n")) == (expected, "", 1)
    assert message in err
    assert sorted(os.listdir()) == ["empty", "tiny.png"]


@pytest.mark.skipif(os.name == "nt", reason="needs free names")
def test_names_and_labels_stay_text(run):
    label, name = "=1+1 [red]\x1b[2J", "@sum(A1)\n\udcff.png"
    for seed in range(2):
        save(Path("samples", label, f"{seed}.png"), texture("dots", seed))
    save(name, texture("dots"))
    run("train", "samples", "-o", "a.model")
    out = run("predict", "a.model", name, "-o", "out.csv")[1]
    assert (out.count("\n"), "\x1b" in out, "[red]\\x1b[2J" in out) == (2, False, True)
    with open("out.csv", newline="") as file:
        assert [cell[:3] for cell in list(csv.reader(file))[1][:2]] == ["./@", "'=1"]
    [found] = json.loads(run("predict", "a.model", name, "--json")[1])
    assert (found["path"], found["label"]) == (name, label)


def test_a_name_that_the_terminal_cannot_encode_is_escaped(monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", newline="\n")
    monkeypatch.setattr("sys.stdout", terminal)
    with console.session():
        console.line("木.png")
    assert terminal.buffer.getvalue() == b"\\u6728.png\n"


def test_the_demo_is_right_and_leaves_nothing_behind(run):
    results = json.loads(run("demo", "--json")[1])
    for each in results["predictions"]:
        assert each["unknown"] if "coffee" in each["path"] else each["label"] in each["path"] and not each["unknown"]
    assert all("coffee" in hit["path"] for hit in results["hits"])
    assert [each["defective"] for each in results["inspections"]] == [False, False, True, True]
    status, out, _ = run("demo")
    commands = [line.split()[2] for line in out.splitlines() if line.startswith("$ spirula")]
    assert (status, commands) == (0, ["train", "predict", "map", "train", "inspect", "index", "search"])
    assert out.partition("$ spirula search")[2].count("photos" + os.sep + "coffee") == 5
    assert not os.listdir()
