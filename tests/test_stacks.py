"""Every page of a stack is used, or else the user is told."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image
from samples import KINDS, save, stack, texture

import spirula
from spirula.errors import ImageError
from spirula.images import sources

ORDER = ["grain", "dots", "dots", "stripes", "dots"]
PAGES = [texture(kind, 50 + number) for number, kind in enumerate(ORDER)]


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_each_page_gets_its_own_prediction(suffix, model, tmp_path):
    others = [Image.fromarray(page) for page in PAGES[1:]]
    path = save(tmp_path / f"a.{suffix}", PAGES[0], save_all=True, append_images=others, lossless=True)
    found = model.predict([path, PAGES[0]], jobs=2)
    expected = [(kind, path, page) for page, kind in enumerate(ORDER)]
    assert [(each.label, each.path, each.page) for each in found] == [*expected, ("grain", None, None)]


def test_describe_wants_a_page(tmp_path):
    path, expected = stack(tmp_path / "a.tif", PAGES), spirula.describe(PAGES, "lbp")
    with pytest.raises(ImageError, match=r"a\.tif: it is a stack of 5 pages.*page="):
        spirula.describe(path, "lbp")
    assert np.array_equal(spirula.describe([path, PAGES[0]], "lbp", page=3), expected[[3, 0]])
    assert np.array_equal(spirula.describe([path] * 2, "lbp", page=[4, 1]), expected[[4, 1]])
    for image, message in ((path, "no page 5"), (PAGES[0], "none of the images is a stack")):
        with pytest.raises(spirula.SpirulaError, match=message):
            spirula.describe(image, "lbp", page=5)


def test_the_pages_of_a_stack_are_learnt_and_never_check_each_other(tmp_path, random):
    for specimen in range(8):
        pages = [
            texture("grain", specimen, (48, 48)) + random.integers(2, size=(48, 48), dtype=np.uint8) for _ in range(5)
        ]
        stack(tmp_path / "ab"[specimen % 2] / f"{specimen}.tif", pages)
    report = spirula.train(tmp_path).report
    assert report.images == 40
    # The classes are arbitrary, so only a page that was tested against its own stack could be classified well.
    assert report.accuracy < 0.8


def test_a_stack_takes_one_label_or_one_for_each_page(tmp_path):
    path = stack(tmp_path / "a.tif", PAGES)
    assert spirula.train([path, PAGES[0]], ["x", "y"], "lbp").report.images == 6
    assert spirula.train(path, ORDER, "lbp").classes == sorted(KINDS[:3])


def test_each_page_gets_its_own_map(model, tmp_path):
    path = stack(tmp_path / "a.tif", PAGES)
    for source in (path, np.stack(PAGES)):
        assert [(each.page, max(each.shares, key=each.shares.get)) for each in model.map(source)] == [*enumerate(ORDER)]
        assert model.map(source, page=3).shares["stripes"] == 1
        assert [each.page for each in model.predict(source)] == [0, 1, 2, 3, 4]
        with pytest.raises(spirula.SpirulaError, match="no page 5"):
            model.map(source, page=5)


def test_the_commands_name_the_pages(model, run):
    model.save("a.model")
    stack("a.tif", PAGES)
    assert [(each["page"], each["label"]) for each in json.loads(run("predict", "a.model", "a.tif", "--json")[1])] == [
        *enumerate(ORDER)
    ]
    assert "a.tif, page 3  stripes" in run("predict", "a.model", "a.tif")[1]
    mapped = json.loads(run("map", "a.model", "a.tif", "--labels", "b.tif", "-o", "b.png", "--json")[1])
    assert [each["page"] for each in mapped] == [0, 1, 2, 3, 4]
    assert tifffile.imread("b.tif")[:, 0, 0].tolist() == [mapped[0]["values"][kind] for kind in ORDER]
    assert spirula.open_image("b-4.png").height == 96
    assert (run("describe", "a.tif")[0], run("describe", "a.tif", "--page", 1)[0]) == (1, 0)


def test_predict_counts_the_pages_of_a_file_once(model, run, monkeypatch):
    model.save("a.model")
    real_count = sources.count_pages
    counted = []

    def recording_count(path):
        counted.append(path)
        return real_count(path)

    monkeypatch.setattr(sources, "count_pages", recording_count)
    assert (run("predict", "a.model", save("a.tif", PAGES[0]))[0], counted) == (0, ["a.tif"])


def test_an_index_sees_every_page(tmp_path, caplog):
    first = stack(tmp_path / "photos/a.tif", PAGES)
    stack(tmp_path / "photos/b.tif", [PAGES[0], *(texture("checks", seed) for seed in range(4))])
    with spirula.Index(tmp_path / "index") as index:
        index.update(tmp_path / "photos")
        same, other = index.search(first)
        assert same == (first, 0)
        assert other.distance > 0.1  # although their first pages are the same
        assert index.duplicates() == []
    assert "a.tif is a stack of 5 pages" in caplog.text


def test_an_empty_page_stops_neither_training_nor_a_map(model, tmp_path):
    path, marked = stack(tmp_path / "a.tif", PAGES), np.zeros((5, 96, 96), bool)
    marked[1:3] = True
    assert spirula.train([path, PAGES[0]], ["dots", "grain"], "lbp", masks=[marked, None]).report.images == 3
    empty, full = model.map(stack(tmp_path / "b.tif", [np.full((96, 96), np.nan), PAGES[1] / 255]))
    assert (empty.nodata_share, empty.unknown_share, full.shares["dots"], empty.overlay().height) == (1, 0, 1, 96)
