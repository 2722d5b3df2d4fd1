"""Files of every released format still open, whole. They were made from the demo's photographs."""

import shutil
from pathlib import Path

import pytest
from samples import photograph

import spirula

STORED = Path(__file__).with_name("stored")


def test_a_model_of_format_1():
    model = spirula.load_model(STORED / "format-1.model")
    found = model.predict([photograph(name)[300:, 300:] for name in ("brick", "grass")])
    assert [each.label for each in found] == model.classes == ["brick", "grass"]
    assert (model.report.images, model.report.accuracy) == (4, 1)
    assert model.map(photograph("brick")[:128, :128]).shares["brick"] > 0.9


def test_an_index_of_format_1(tmp_path):
    with spirula.Index(shutil.copy(STORED / "format-1.index", tmp_path)) as index:
        assert [path.name for path in index.paths()] == ["cat.jpg", "coffee.jpg"]
        [hit] = index.search(photograph("coffee"), 1)
    assert (hit.path.name, hit.distance) == ("coffee.jpg", pytest.approx(0, abs=0.02))
