"""Descriptors, models and indexes give what they gave when they were released. `stored/README.md` has the rules."""

import json
import shutil

import golden
import numpy as np
import pytest
from golden import STORED
from samples import photograph

import spirula
from spirula.descriptors.catalogue import NAMES

ANSWERS = json.loads((STORED / "answers.json").read_text())


def stored_arrays(file, prefix=""):
    with np.load(STORED / file) as archive:
        return {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}


def check_answers(model, name):
    found = golden.answers(model, name)
    assert [(label, unknown) for label, _, unknown in found] == [(each[0], each[2]) for each in ANSWERS[name]]
    assert [each[1] for each in found] == pytest.approx([each[1] for each in ANSWERS[name]], abs=0.005)


def test_every_descriptor_has_golden_vectors():
    assert {spec.partition(":")[0] for spec in golden.SPECS} == set(NAMES)


@pytest.mark.parametrize("spec", golden.SPECS)
def test_golden_vectors(spec):
    if spec == "dinov2":
        pytest.importorskip("transformers", reason="needs the extra 'neural'")
    descriptor = spirula.descriptor(spec).with_state(stored_arrays("vectors.npz", f"{spec}/state/"))
    stored = stored_arrays("vectors.npz", f"{spec}/")
    for name, (image, mask) in golden.inputs().items():
        views, expected = descriptor.views(image, mask), stored[name].astype(np.float32)
        assert views.shape == expected.shape, name
        assert np.abs(views - expected).sum() <= min(descriptor.drift / 3, 0.02) * np.abs(expected).sum(), name


@pytest.mark.parametrize("name", golden.MODELS)
def test_a_stored_model_gives_its_labels_confidences_and_verdicts(name, tmp_path):
    model = spirula.load_model(STORED / f"{name}.model")
    check_answers(model, name)
    model.save(tmp_path / "again.model")
    check_answers(spirula.load_model(tmp_path / "again.model"), name)


@pytest.mark.parametrize(("name", "labels"), stored_arrays("maps.npz").items(), ids=stored_arrays("maps.npz"))
def test_a_stored_model_gives_its_map(name, labels):
    assert np.mean(spirula.load_model(STORED / f"{name}.model").map(golden.mosaic(), 64).labels == labels) > 0.999


def test_a_model_of_format_1_keeps_its_report():
    model = spirula.load_model(STORED / "format-1.model")
    assert (model.classes, model.report.images, model.report.accuracy) == (["brick", "grass"], 4, 1)


def test_an_index_of_format_1_gives_its_distances(tmp_path):
    with spirula.Index(shutil.copy(STORED / "format-1.index", tmp_path)) as index:
        assert [path.name for path in index.paths()] == ["cat.jpg", "coffee.jpg"]
        assert index.search(photograph("coffee"), 1)[0].distance == pytest.approx(0, abs=0.02)
        for name, (image, mask) in golden.inputs().items():
            hits = index.search(image, 2, rerank=False, mask=mask)
            assert {hit.path.name: hit.distance for hit in hits} == pytest.approx(dict(ANSWERS["index"][name]), 0.003)
