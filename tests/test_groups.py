import json
import shutil

import pytest
from samples import photograph, save, texture, tinted, write_classes

import spirula

KINDS = ("grain", "dots", "red", "blue")


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    photos = write_classes(tmp_path_factory.mktemp("photos"), KINDS[:2], 12)
    for seed in range(12):
        save(photos / "red" / f"{seed}.png", tinted(texture("grain", seed + 20), (1, 0.5, 0.4)))
        save(photos / "blue" / f"{seed}.png", tinted(texture("dots", seed + 20), (0.4, 0.6, 1)))
    save(photos / "cat.png", photograph())
    with spirula.Index(photos / "index") as opened:
        opened.update(photos)
        yield opened


def kinds_in(groups):
    return sorted(sorted({path.parent.name for path in group} & {*KINDS}) for group in groups)


def test_it_finds_the_kinds_and_the_odd_one(index):
    groups = index.groups()
    assert kinds_in(groups) == [[kind] for kind in sorted(KINDS)]
    assert sorted(path for group in groups for path in group) == sorted(index.paths())
    assert [path.name for path in groups.odd] == ["cat.png"]
    assert groups.odd[0] in [group[-1] for group in groups]


@pytest.mark.parametrize("count", [1, 2, 7, 48])
def test_it_makes_as_many_groups_as_it_is_told(count, index):
    groups = index.groups(count)
    sizes = [len(group) for group in groups]
    assert len(groups) == count
    assert sizes == sorted(sizes, reverse=True)
    assert sorted(path for group in groups for path in group) == sorted(index.paths())


@pytest.mark.parametrize(("count", "message"), [(0, "at least 1"), (2.5, "whole number"), (50, "the most is 49")])
def test_an_impossible_count_is_refused(count, message, index):
    with pytest.raises(spirula.SpirulaError, match=message):
        index.groups(count)


def test_one_kind_is_one_group_with_its_most_typical_first(index):
    [group] = index.groups(folder=index.folders[0] / "grain")
    vectors = spirula.describe(group, "photo")
    assert (len(group), ((vectors - vectors.mean(axis=0)) ** 2).sum(axis=1).argmin()) == (12, 0)


def test_a_small_group_stands_beside_a_large_one(tmp_path):
    for seed in range(68):
        color = (1, 0.5, 0.4) if seed < 4 else (0.4, 0.6, 1) if seed < 8 else (1, 1, 1)
        save(tmp_path / f"{seed}.png", tinted(texture("grain", seed, (48, 48)), color))
    with spirula.Index(tmp_path / "index") as index:
        index.update(tmp_path)
        assert (len(index.groups()[0]), list(map(len, index.groups(3)))) == (60, [60, 4, 4])


def test_a_sample_stands_for_a_large_collection(index, monkeypatch):
    monkeypatch.setattr("spirula.search.grouping._SAMPLE", 36)
    monkeypatch.setattr("spirula.search.grouping._MOST_GROUPS", 9)
    groups = index.groups(4)
    assert (kinds_in(groups), sum(map(len, groups))) == ([[kind] for kind in sorted(KINDS)], 49)


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_a_handful_of_images_and_their_copies(count, tmp_path):
    for seed in range(count):
        shutil.copy(save(tmp_path / f"{seed}.png", texture("grain", seed)), tmp_path / f"{seed}b.png")
        save(tmp_path / f"{seed}.bmp", texture("grain", seed))
    with spirula.Index(tmp_path / "index") as index:
        index.update(tmp_path)
        assert [len(group) for group in index.groups()] == [3 * count]
        assert all(len(index.groups(each)) == each for each in range(1, count + 1))


def test_train_reads_the_table(index, run, tmp_path):
    (tmp_path / "out").mkdir()
    out = run("groups", "-i", index.path, "-o", "out/labels.csv", "--html", "groups.html")[1]
    assert "1 odd one out:" in out
    assert "Odd ones out (1)" in (tmp_path / "groups.html").read_text("utf-8")
    assert spirula.train(tmp_path / "out/labels.csv", descriptor="lbp").classes == [f"group-{n}" for n in (1, 2, 3, 4)]
    assert len(json.loads(run("groups", "-i", index.path, "-n", 2, "--json")[1])["groups"]) == 2
