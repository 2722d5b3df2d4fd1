"""Descriptors, models and indexes give what they gave when they were released. `stored/README.md` has the rules."""

import json
import shutil
from dataclasses import dataclass

import golden
import numpy as np
import pytest
from golden import STORED
from samples import photograph

import spirula
from spirula.classifiers import embedding, residuals, subspaces
from spirula.classify.calibration import Constants
from spirula.descriptors import catalogue, lbp
from spirula.descriptors.catalogue import NAMES
from spirula.errors import StoreError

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
    descriptor = spirula.descriptor(spec, revision=1).with_state(stored_arrays("vectors.npz", f"{spec}/state/"))
    stored = stored_arrays("vectors.npz", f"{spec}/")
    for name, (image, mask) in golden.inputs().items():
        views, expected = descriptor.views(image, mask), stored[name].astype(np.float32)
        assert views.shape == expected.shape, name
        assert np.abs(views - expected).sum() <= min(descriptor.drift / 3, 0.02) * np.abs(expected).sum(), name


@pytest.mark.parametrize("spec", golden.REVISED)
def test_golden_vectors_of_revision_2_start_with_those_of_revision_1(spec):
    if spec == "dinov2":
        pytest.importorskip("transformers", reason="needs the extra 'neural'")
    descriptor, (starts, ends) = spirula.descriptor(spec), (stored_arrays(f, f"{spec}/") for f in golden.VECTORS)
    for name, (image, mask) in golden.inputs().items():
        found = np.hsplit(descriptor.views(image, mask), [starts[name].shape[1]])
        for views, expected in zip(found, (starts[name], ends[name]), strict=True):
            assert np.abs(views - expected).sum() <= descriptor.drift / 3 * np.abs(expected, dtype=float).sum(), name


@pytest.mark.parametrize("name", golden.MODELS)
def test_a_stored_model_gives_its_labels_confidences_and_verdicts(name, tmp_path):
    model = spirula.load_model(STORED / f"{name}.model")
    check_answers(model, name)
    model.save(tmp_path / "again.model")
    check_answers(spirula.load_model(tmp_path / "again.model"), name)


@pytest.mark.parametrize(("name", "labels"), stored_arrays("maps.npz").items(), ids=stored_arrays("maps.npz"))
def test_a_stored_model_finds_the_regions_that_it_found(name, labels):
    found = spirula.load_model(STORED / f"{name}.model").map(golden.mosaic(), 64).labels
    known = np.s_[:, :800]  # the brick and the grass, which every one of the models has learnt
    assert np.mean(found[known] == labels[known]) > 0.95


def test_a_stored_inspector_gives_its_scores_and_verdicts():
    found = golden.verdicts(spirula.load_model(STORED / "format-2-inspector.model"))
    np.testing.assert_allclose(found, ANSWERS["format-2-inspector"], rtol=0.01, atol=0.05)


def test_a_model_of_format_1_keeps_its_report():
    model = spirula.load_model(STORED / "format-1.model")
    assert (model.classes, model.report.images, model.report.accuracy) == (["brick", "grass"], 4, 1)


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_an_index_of_format_1_gives_its_distances(is_upgraded, tmp_path):
    with spirula.Index(shutil.copy(STORED / "format-1.index", tmp_path)) as index:
        if is_upgraded:
            with pytest.raises(spirula.SpirulaError, match="2 entries are kept"):
                index.update()
        assert [path.name for path in index.paths()] == ["cat.jpg", "coffee.jpg"]
        assert index.search(photograph("coffee"), 1)[0].distance == pytest.approx(0, abs=0.02)
        for name, (image, mask) in golden.inputs().items():
            hits = index.search(image, 2, rerank=False, mask=mask)
            assert {hit.path.name: hit.distance for hit in hits} == pytest.approx(dict(ANSWERS["index"][name]), 0.003)


def test_a_model_keeps_its_answers_when_the_constants_of_scoring_change(model, tmp_path, monkeypatch):
    model.save(tmp_path / "new.model")
    before = golden.answers(model, "new")
    for module, names in (
        (subspaces, ("_RESOLUTION", "_RIDGE")),
        (embedding, ("_LIFT", "_DAMPING")),
        (residuals, ("_SHARPNESS", "_RESOLUTION")),
    ):
        for name in names:
            monkeypatch.setattr(module, name, 1)
    monkeypatch.setattr(Constants.__new__, "__defaults__", (1,) * len(Constants._field_defaults))
    assert golden.answers(spirula.load_model(tmp_path / "new.model"), "new") == before
    check_answers(spirula.load_model(STORED / "format-1.model"), "format-1")


@dataclass(frozen=True)
class LaterLbp(lbp.Circle):
    """`lbp` as a later release might have it: with a new option, and a revision that appends a value."""

    newest_revision = 2
    novelty: int = 0

    @property
    def size(self):
        return super().size + (self.revision > 1)

    def compute(self, image, mask):
        return np.pad(super().compute(image, mask), ((0, 0), (0, self.revision - 1)))


def test_files_outlive_new_options_and_revisions(classes, tmp_path, monkeypatch):
    query = next(classes.glob("dots/*"))
    with spirula.Index(tmp_path / "index", "lbp") as index:
        index.update(classes)
    monkeypatch.setattr(lbp, "Circle", LaterLbp)
    assert (catalogue.descriptor("lbp").size, catalogue.descriptor("lbp:revision=1").size) == (257, 256)
    for given in (None, "LBP:radius=1.0,mapping=u2"):
        check_answers(spirula.load_model(STORED / "format-1-nn.model", given), "format-1-nn")
    with spirula.Index(tmp_path / "index", "lbp") as index:
        assert index.search_vector(spirula.describe(query, index.descriptor), 1) == [(query, 0)]
        with pytest.raises(spirula.SpirulaError, match=r"index\.descriptor"):
            index.search_vector(spirula.describe(query, "lbp"))
    for other in ("lbp:revision=2", "lbp:novelty=1"):
        with pytest.raises(StoreError, match="was made with"):
            spirula.Index(tmp_path / "index", other)


def test_another_fit_of_a_descriptor_is_refused():
    other = spirula.descriptor("drlbp").fit([photograph("cat")])
    own = spirula.load_model(STORED / "format-1-learner.model").descriptor
    assert own != other
    assert spirula.load_model(STORED / "format-1-learner.model", own).descriptor == own
    with pytest.raises(StoreError, match="another fit"):
        spirula.load_model(STORED / "format-1-learner.model", other)
