"""An output replaces only an earlier output of its kind that nobody has edited."""

import shutil
import tempfile
from pathlib import Path

import pytest
from golden import STORED
from samples import save, texture

import spirula

COMMANDS = {
    "out.model": "train {classes} -d lbp -o out.model",
    "out.csv": "predict a.model a.png -o out.csv",
    "out.npz": "describe a.png -o out.npz",
    "out.jpg": "map a.model a.png -o out.jpg",
    "out.tif": "map a.model a.png --labels out.tif",
    "out.png": "show a.png -d hog -o out.png",
    "out.html": "evaluate retrieve {classes} -d lbp --html out.html",
}


@pytest.fixture
def command(run, model, classes):
    model.save("a.model")
    save("a.png", texture("dots", 50))
    return lambda line: run(*(word.format(classes=classes) for word in line.split()))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_users_file_is_kept_unless_forced_and_an_earlier_output_is_replaced(name, command):
    Path(name).write_text("a day's work")
    status, out, err = command(COMMANDS[name])
    assert (status, out, "--force" in err, Path(name).read_text()) == (2, "", True, "a day's work")
    assert command(COMMANDS[name] + " --force")[0] == 0
    assert Path(name).read_bytes() != b"a day's work"
    assert command(COMMANDS[name])[0] == 0


def test_a_corrected_table_of_predictions_is_the_users_work(command):
    command(COMMANDS["out.csv"])
    corrected = Path("out.csv").read_bytes().replace(b"dots", b"grit")
    Path("out.csv").write_bytes(corrected)
    assert (command(COMMANDS["out.csv"])[0], Path("out.csv").read_bytes()) == (2, corrected)


def test_an_edit_during_the_work_is_kept(command, monkeypatch):
    command(COMMANDS["out.csv"])

    def load(path, real=spirula.load_model):
        Path("out.csv").write_text("edited")
        return real(path)

    monkeypatch.setattr(spirula, "load_model", load)
    assert (command(COMMANDS["out.csv"])[0], Path("out.csv").read_text()) == (2, "edited")


def test_an_output_of_another_kind_is_kept(command):
    for first, second in (
        ("describe a.png -o x.csv", "predict a.model a.png -o x.csv"),
        ("map a.model a.png --labels x.png", "map a.model a.png -o x.png"),
        ("index {classes} --index x", "train {classes} -o x"),
    ):
        assert (command(first)[0], command(second)[0]) == (0, 2)


def test_a_model_of_any_release_may_be_replaced(command):
    shutil.copy(STORED / "format-1.model", "out.model")
    assert command(COMMANDS["out.model"])[0] == 0


def test_outputs_are_checked_before_the_work(command, monkeypatch):
    def refuse(**options):
        raise PermissionError(13, "Permission denied")

    Path("x.json").write_text("{}")
    assert "x.json exists" in command("reproduce spiral no-such-folder -o x.html")[2]
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert "cannot write x.model: Permission denied" in command("train no-such-folder -o x.model")[2]
