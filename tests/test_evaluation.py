import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import KINDS, save, texture, textures, write_classes

import spirula
from spirula.evaluate import retrieval
from spirula.evaluate.splits import make_splits
from spirula.images.labels import Labelled
from spirula.reproduce import dbc, printed, spiral
from spirula.reproduce.findings import Table


def pixel(image):
    return image[0, :1]


def test_each_image_is_described_once_whatever_the_splits():
    calls = []
    images = [np.full((4, 4), level) for level in (1.0, 2, 3, 4, 11, 12, 13, 3.5)]
    result = spirula.evaluate_classification(
        images, list("aaaabbbb"), lambda image: calls.append(1) or pixel(image), "mean", train=3, splits=7
    )
    assert len(calls) == 8
    assert result.confusion.sum(axis=1).tolist() == [7, 7]
    assert result.accuracy == pytest.approx(result.confusion.trace() / 14)
    assert all(mistake.image is images[-1] for mistake in result.mistakes)


def test_a_test_set_is_never_learnt():
    images, labels = textures(KINDS[:2], 4)
    tested, truth = textures(KINDS[:2], 3, first=9)
    assert spirula.evaluate_classification(images, labels, test=tested, test_labels=truth).accuracies == [1]
    assert spirula.evaluate_classification(images, labels, test=tested, test_labels=truth[::-1]).accuracies == [0]


@given(seed=st.integers(0, 99), train=st.sampled_from([None, 1, 4, 9]), shared=st.booleans())
def test_splits_keep_groups_apart_and_every_class_in_training(seed, train, shared):
    classes = np.repeat([0, 1, 2], 15)
    groups = np.tile(np.arange(15) % 4, 3) + (0 if shared else 4 * classes)
    for split in make_splits(Labelled(classes, classes.tolist(), groups, classes), groups, train, 4, seed):
        assert not set(groups[split.train]) & set(groups[split.test])
        assert set(classes[split.train]) == set(classes[split.test]) == {0, 1, 2}
        assert train is None or np.bincount(classes[split.train]).tolist() == [train] * 3


def test_retrieval_figures_equal_a_count_by_hand():
    images, labels = [np.full((4, 4), level) for level in (0.0, 1, 3, 10)], ["a", "b", "a", "b"]
    result = spirula.evaluate_retrieval(images, labels, pixel, k=2)
    assert (result.precision, result.recall) == (0.5, 0.5)
    assert result.mean_average_precision == pytest.approx((3 * (1 + 2 / 3) / 2 + (1 + 2 / 4) / 2) / 4)
    assert spirula.evaluate_retrieval(images, labels, pixel, k=2, count_query=False).recall == 0.75


def test_retrieval_ranks_as_the_index_does(tmp_path, random):
    # The classes overlap, so that the precision at each rank depends on the exact order.
    points = random.normal(100, 12, (40, 1, 30))
    points[20:] += 5
    paths = [save(tmp_path / "set" / "ab"[n // 20] / f"{n:02}.png", np.uint8(row)) for n, row in enumerate(points)]
    curves = []

    def levels(image):
        return np.sqrt(image.ravel().astype(float))  # whole numbers would give tied distances

    with spirula.Index(tmp_path / "index", levels) as index:
        index.update(tmp_path / "set")
        for rerank in (False, True):
            is_relevant = [
                [hit.path.parent == path.parent for hit in index.search(path, 40, rerank=rerank)] for path in paths
            ]
            curves.append(np.cumsum(is_relevant, axis=1).mean(axis=0) / np.arange(1, 41))
            result = spirula.evaluate_retrieval(tmp_path / "set", descriptor=levels, rerank=rerank)
            assert result.curve["precision"] == pytest.approx(curves[-1].tolist())
    assert curves[0] != pytest.approx(curves[1])


def test_a_slow_first_call_is_not_timed_as_search(monkeypatch):
    clock = SimpleNamespace(now=0)

    def metric(one, other):
        clock.now += 1 if clock.now else 1000  # the first call stands for a kernel that is compiled
        return abs(one - other).sum()

    monkeypatch.setattr(retrieval, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    images = [np.full((4, 4), level) for level in (0.0, 1, 3, 10)]
    assert spirula.evaluate_retrieval(images, list("abab"), pixel, metric=metric, jobs=1).seconds == 4


@pytest.fixture
def quick_dbc(monkeypatch):
    """Replaces the paper's descriptors by a cheap one and some that learn, since only the wording is under test."""
    monkeypatch.setattr(dbc, "_CHAIN", "lbp")
    monkeypatch.setattr(dbc, "_RANKED", ("sift-lbp-image", "lbp"))
    monkeypatch.setattr(dbc, "_CLASSIFIED", ("phow-gray", "lbp"))
    monkeypatch.setattr("spirula.reports.plots.curves", lambda *arguments: "")
    monkeypatch.setattr("spirula.reports.plots.confusion", lambda *arguments: "")


@pytest.mark.parametrize(("class_size", "depths"), [(3, [6]), (12, [20]), (50, [20, 100])])
def test_a_reproduction_names_only_depths_that_the_images_reach(class_size, depths, quick_dbc, tmp_path):
    for kind in KINDS[:2]:
        for seed in range(class_size):
            save(tmp_path / kind / f"{seed}.png", texture(kind, seed, (32, 32)))
    findings = dbc.reproduce(tmp_path, splits=1, learning=False)
    tables = [table for table in findings.tables if table.title.startswith("Table 1")]
    assert [int(table.title.split()[-1]) for table in tables] == depths
    for table, depth in zip(tables, depths, strict=True):
        expected = spirula.evaluate_retrieval(tmp_path, descriptor="lbp", k=depth).precision
        assert table.rows["(average)"][0].measured == pytest.approx(expected)
    named = re.findall(r"(?:precision|Recall) at (\d+)", json.dumps(findings.as_dict()["tables"]))
    assert set(map(int, named)) == set(depths)
    assert ("precision at 100 is not measured" in " ".join(findings.notes)) == (100 not in depths)


def test_the_retrieval_reproduction_counts_one_split_and_names_what_it_leaves_out(quick_dbc, tmp_path):
    findings = dbc.reproduce(write_classes(tmp_path, KINDS[:2], 3), splits=1, learning=False)
    assert "with 1 training image a class and 1 split." in findings.tables[-1].method
    assert "as --no-learning asks: sift-lbp-image, phow-gray." in " ".join(findings.notes)
    assert list(findings.tables[-1].rows) == ["lbp"]


def test_the_texture_reproduction_explains_a_method_that_it_leaves_out(run, monkeypatch):
    for name in ("_sweep", "_classifiers", "_topologies"):
        monkeypatch.setattr(spiral, name, lambda runs: Table("Not under test", "", [], {}))
    monkeypatch.setattr(printed, "RIVALS", {name: printed.RIVALS[name] for name in ("lbp", "drlbp")})
    monkeypatch.setattr(spiral, "_BEYOND", ())
    folder = write_classes(Path("photos"), KINDS[:2], 3)
    status, out, _ = run("reproduce", "spiral", folder, "--splits", 1, "--no-learning")
    assert status == 0
    assert re.search(r"drlbp +left out by --no-learning", out)
    page = Path("spiral-report.html").read_text("utf-8")
    assert "left out by --no-learning" in page
    assert "from one seeded random split" in page
    assert "1 training image a class" in page


@pytest.mark.slow
def test_the_papers_figures_hold(public_data):
    assert spirula.evaluate_retrieval(public_data("wang"), descriptor="dbc-haar-hog").precision >= 0.62
    assert (
        spirula.evaluate_classification(public_data("kth_tips"), None, "s4lbp", "lrc:alpha=0", train=40).accuracy > 0.96
    )
