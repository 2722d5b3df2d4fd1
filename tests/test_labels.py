import os

import numpy as np
import pandas
import pytest
from samples import save, stack, texture, write_classes

import spirula
from spirula import SpirulaError
from spirula.estimators import Describer
from spirula.images.labels import gather

CLEAN = 'path,label,group\npics/é 1.png,"oak, old",x\npics/2.png,007,\n'


@pytest.fixture
def table(tmp_path):
    for name in ("é 1", "2"):
        save(tmp_path / "pics" / f"{name}.png", np.eye(9, dtype=np.uint8))

    def read(data):
        (tmp_path / "labels.csv").write_bytes(data.encode() if isinstance(data, str) else data)
        return gather(tmp_path / "labels.csv")

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        "path\tlabel\tgroup\npics\\é 1.png\toak, old\tx\npics\\2.png\t007\n".encode("utf-16"),
        "sep=;\nGroup; Label ;Note;Filename;\nx;oak,\u00a0old;hm;pics/e\u0301 1.png;\n;;;;\n\n; 007 ;;./pics/2.png;",
        CLEAN.replace("path,label,group", "File name,Labels,group_id"),
        CLEAN.replace("path,label", "image_path,class name").replace("007", "0\u200b07"),
        CLEAN.replace("group\n", "group,notes,page\n").replace(",x\n", ',x,"a knot,\n6"" wide",iv\n'),
        "Samples of May,,\n\n" + CLEAN + "pics/2.png,007,\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, table, tmp_path):
    found = table(saved)
    assert found.images == [str(tmp_path / "pics" / name) for name in ("é 1.png", "2.png")]
    assert (found.labels, found.groups) == (["oak, old", "007"], ["x", None])


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        ("pics/2.png,oak\n", "columns path and label"),
        ("path,label\npics/2.png,oak, old\n", "line 2: the cells do not match"),
        ('path,label\npics/2.png,"oak\npics/3.png,ash\n', "quotation marks"),
        ("path,label\npics/2.png,\n", "line 2: the label is empty"),
        ("path,label\npics/2.png,oak\npics/2.png,ash\n", "both oak and ash"),
        ('path,label,notes\na.png,oak,\nb.png,oak,"big knot\nc.png,ash,\n', "line 3: .* quotation marks"),
        ('notes,path,label\n"big,a.png,oak\n,b.png,ash\n6",c.png,ash\n', "line 2: .* quotation marks"),
        ('path,label,notes\na.png,oak,"big\n' + "c.png,ash,\n" * 20_000, "line 2: .* quotation marks"),
        ("path,label\na.png,Oak\nb.png,oak\nc.png,oak.\n", "line 4: .*'Oak', 'oak', 'oak.'"),
        ("path,label,label\n", "two columns"),
        ("path,label\n", "no images"),
    ],
    ids=lambda value: value[:30],
)
def test_an_ambiguous_table_is_named(saved, message, table):
    with pytest.raises(SpirulaError, match=message):
        table(saved)


def test_folders_name_classes_and_groups(tmp_path, caplog):
    for name in ("oak/1.png", "oak/log7/a/2.png", "loose.png"):
        save(tmp_path / name, np.eye(9, dtype=np.uint8))
    found = gather(tmp_path)
    assert (found.labels, found.groups) == (["oak", "oak"], [None, "log7"])
    assert "loose.png" in caplog.text
    with pytest.raises(SpirulaError, match="no class folders"):
        gather(tmp_path / "oak" / "log7" / "a")


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_an_image_is_the_same_under_any_of_its_paths(table, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "pics")
    for other in (tmp_path / "pics/2.png", "pics/../pics/2.png", "link/2.png"):
        assert len(table(f"path,label\npics/2.png,oak\n{other},oak\n")) == 1
        with pytest.raises(SpirulaError, match="both oak and ash"):
            table(f"path,label\npics/2.png,oak\n{other},ash\n")


def test_a_table_may_label_the_pages_of_a_stack(table, tmp_path):
    stack(tmp_path / "a.tif", [texture("dots", seed) for seed in range(3)])
    found = table("path,label,page\na.tif,A,2\na.tif,a,0\npics/2.png,a,\n")
    assert ([each.page for each in found.images[:2]], found.labels) == ([2, 0], ["A", "a", "a"])
    assert found.groups[0] == found.groups[1] != found.groups[2]


def test_names_that_look_the_same_are_the_same_wherever_they_come_from(tmp_path, caplog):
    for name in ("che\u0302ne/1.png", "ch\u00eane /2.png", "Ash/1.png", "ash_/1.png", "ash./1.png"):
        save(tmp_path / name, texture("dots"))
    assert gather(tmp_path).labels.count("ch\u00eane") == 2
    assert "'Ash', 'ash.'" in caplog.text
    images, labels = [texture("dots", seed) for seed in range(2)], ["che\u0302ne", "ch\u00eane"]
    assert gather(images, labels, groups=labels).classes == labels[:1]
    assert spirula.evaluate_classification(images, labels, "lbp", test=images, test_labels=labels[1:] * 2).accuracy == 1


@pytest.mark.parametrize(
    "names", [("train", "test", "val"), ("Training set", "Validation", "masks"), ("seg_train", "seg_test", "x")]
)
def test_a_folder_of_splits_is_learnt_from_its_training_images_alone(names, tmp_path, caplog):
    for name, count in zip(names, (3, 2, 1), strict=True):
        write_classes(tmp_path / name, ("dots", "grain"), count)
    model = spirula.train(tmp_path, descriptor="lbp")
    assert (model.classes, model.report.images) == (["dots", "grain"], 6)
    assert "is split" in caplog.text
    result = spirula.evaluate_classification(tmp_path, descriptor="lbp")
    assert (result.training_images, result.confusion.sum()) == (3, 4)


def test_splits_may_lie_within_classes_and_a_class_may_be_named_train(tmp_path):
    for name in ("a/oak/train/1", "a/oak/test/2", "a/ash/train/3", "b/train/1", "b/car/2", "c/train/1", "c/test/2"):
        save(tmp_path / f"{name}.png", texture("dots"))
    assert gather(tmp_path / "a", purpose="train").labels == ["ash", "oak"]
    assert gather(tmp_path / "b", purpose="train").classes == ["car", "train"]
    for name in ("steam_train", "toy_train", "crash_test"):
        save(tmp_path / "d" / name / "specimen/1.png", texture("dots"))
    assert gather(tmp_path / "d", purpose="train").classes == ["crash_test", "steam_train", "toy_train"]
    with pytest.raises(SpirulaError, match="splits have no class folders"):
        gather(tmp_path / "c", purpose="train")


def test_empty_cells_of_a_data_frame_are_no_groups_and_no_labels():
    images = [np.eye(9)] * 4
    assert gather(images, list("aabb"), groups=[7, None, np.nan, pandas.NaT]).groups == [7, None, None, None]
    with pytest.raises(SpirulaError, match="label 1 is nan"):
        gather(images, [1, np.nan, 2, 2])


def test_a_data_frame_stands_for_its_one_column(classes):
    paths = sorted(classes.glob("dots/*"))
    found = Describer("lbp").fit_transform(pandas.DataFrame({"path": paths}))
    assert np.array_equal(found, spirula.describe(paths, "lbp"))
    with pytest.raises(SpirulaError, match="one column"):
        Describer("lbp").fit_transform(pandas.DataFrame({"path": paths, "label": "dots"}))


def test_splits_are_found_below_one_folder_and_beside_loose_images(tmp_path, caplog):
    names = ("images/train/oak/1", "images/holdout/oak/2"), ("oak/train/1", "oak/test/2", "oak/3"), ("oak/1", "ash/x")
    for number, layout in enumerate(names):
        for name in layout:
            save(tmp_path / str(number) / f"{name}.png", texture("dots"))
    (tmp_path / "2/ash/x.png").unlink()
    assert [gather(tmp_path / str(n), purpose="train").labels for n in range(3)] == [["oak"], ["oak"] * 2, ["oak"]]
    assert "no classes: ash" in caplog.text


def test_a_table_of_predictions_can_be_learnt_from_wherever_it_was_written(run, caplog):
    for label, kind in (("+40", "dots"), ("-40", "grain")):
        for seed in range(12):
            save(f"samples/{label}/{seed}.png", texture(kind, seed))
    os.mkdir("out")
    run("train", "samples", "-o", "a.model")
    run("predict", "a.model", "samples", save("odd.png", texture("checks")), "-o", "out/a.csv")
    found = gather("out/a.csv")
    assert found.classes == ["+40", "-40"]
    assert all(map(os.path.exists, found.images))
    assert "line 26, are marked unknown" in caplog.text
