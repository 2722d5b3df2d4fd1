import os
import shutil
import sqlite3
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import twins
from samples import photograph, save, texture, wide_gamut_profile

import spirula
from spirula.errors import StoreError
from spirula.search import integrity, shortlist, shortlist_arrays, vectors

QUERY = texture("grain", 99)


@pytest.fixture
def photos(classes, tmp_path):
    return shutil.copytree(classes, tmp_path / "photos")


@pytest.fixture
def index(photos, tmp_path):
    with spirula.Index(tmp_path / "photos.index") as opened:
        opened.update(photos)
        yield opened


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize("metric", ["l1", "l2", "canberra", "chi2"])
def test_hits_carry_the_metrics_own_values(index, photos, metric):
    paths = sorted(photos.glob("*/*"))
    expected = twins.distances(spirula.describe([QUERY], "photo"), spirula.describe(paths, "photo"), metric)[0]
    assert [hit.path for hit in index.search(QUERY, 9, metric, rerank=False)] == [
        paths[n] for n in expected.argsort()[:9]
    ]
    assert dict(index.search(QUERY, 99, metric)) == pytest.approx(dict(zip(paths, expected, strict=True)), rel=1e-5)


def test_exact_copies_come_first_in_the_order_of_their_paths(index, photos):
    shutil.copy(photos / "grain/3.png", photos / "z.png")
    save(photos / "a.bmp", texture("grain", 3))
    index.update()
    assert index.search(photos / "z.png", 3) == [(photos / name, 0) for name in ("a.bmp", "grain/3.png", "z.png")]


def test_a_vector_is_searched_as_its_image_is(index):
    [vector] = spirula.describe([QUERY], index.descriptor)
    assert dict(index.search_vector(vector, 5)) == pytest.approx(dict(index.search(QUERY, 5)))
    with pytest.raises(spirula.SpirulaError, match="the query has 3 values"):
        index.search_vector(vector[:3])


def test_an_id_stands_for_one_content_and_is_never_reused(index, photos):
    paths = sorted(photos.glob("*/*"))
    assert (index.paths(), index.paths(2, 3)) == (paths, paths[2:5])
    ids = [index.id_of(path) for path in paths]
    assert [index.path_of(number) for number in ids] == paths
    shutil.copy(paths[0], photos / "twin.png")
    last = index.path_of(max(ids))
    last.unlink()
    index.update()
    save(last, QUERY)
    index.update()
    assert index.id_of(photos / "twin.png") == ids[0]
    assert index.id_of(last) not in [*ids, None]
    assert (index.path_of(max(ids)), index.id_of(photos / "missing.png")) == (None, None)


def test_equal_distances_stay_in_the_order_of_their_paths_when_re_ranked(index, photos):
    copies = [save(photos / f"{n}.png", texture("grain", 50), compress_level=n % 3) for n in range(7)]
    index.update()
    assert [hit.path for hit in index.search(QUERY, 99) if hit.path in copies] == copies


def test_an_update_gives_the_answers_of_a_fresh_index(index, photos, tmp_path):
    save(photos / "new.png", texture("checks"))
    save(photos / "grain/0.png", texture("checks", 1))
    (photos / "grain/1.png").unlink()
    (photos / "stripes").rename(photos / "lines")
    shutil.rmtree(photos / "dots")
    update = index.update(photos)
    assert (update.described, update.reused, update.unchanged, update.removed) == (2, 8, 6, 17)
    with spirula.Index(tmp_path / "fresh") as fresh:
        fresh.update(photos)
        assert index.search(QUERY, 99) == fresh.search(QUERY, 99)
    assert vars(index.update(photos)) == {"described": 0, "reused": 0, "unchanged": 16, "removed": 0, "skipped": []}


def test_an_edit_that_keeps_the_size_and_time_is_noticed(index, photos):
    before = save(path := photos / "a.bmp", texture("dots", 70)).stat()
    index.update()
    os.utime(save(path, QUERY), ns=(before.st_atime_ns, before.st_mtime_ns))
    index.update()
    assert index.search(QUERY, 1) == [(path, 0)]


def test_a_truncated_file_is_skipped_and_its_neighbours_keep_their_vectors(index, photos):
    for seed, name in enumerate("abc"):
        save(photos / f"{name}.png", texture("checks", seed))
    (photos / "b.png").write_bytes((photos / "b.png").read_bytes()[:900])
    [skipped] = index.update().skipped
    assert "b.png: the file is damaged or cut short" in skipped
    assert index.search(texture("checks", 2), 1) == [(photos / "c.png", 0)]


@pytest.mark.parametrize("leaves_a_mount_point", [False, True])
def test_an_unplugged_drive_loses_no_entries(index, photos, leaves_a_mount_point):
    shutil.rmtree(photos)
    if leaves_a_mount_point:
        photos.mkdir()
    with pytest.raises(spirula.SpirulaError, match=r"24 entries are kept.*spirula forget"):
        index.update(photos)
    assert (len(index), index.forget(photos), len(index), index.folders) == (24, 24, 0, [])


def test_several_folders_move_with_their_index_or_stay_behind(photos, tmp_path):
    with spirula.Index(photos / "index") as index:
        index.update(photos / "grain")
        index.update(photos / "dots")
    moved = photos.rename(tmp_path / "moved")
    for path in (moved / "index", shutil.copy(moved / "index", tmp_path / "elsewhere")):
        with spirula.Index(path) as index:
            assert index.search(texture("dots", 2), 1)[0].path == moved / "dots/2.png"
            assert (index.update().described, len(index)) == (0, 16)
        shutil.copy(path, tmp_path / "copy")
        shutil.copy(tmp_path / "copy", tmp_path / "elsewhere")


def test_an_index_that_is_copied_with_its_folder_serves_the_copy(index, photos, tmp_path):
    copy = shutil.copytree(photos, tmp_path / "backup/photos")
    (copy / "dots/0.png").unlink()
    with spirula.Index(shutil.copy(index.path, tmp_path / "backup")) as copied:
        assert (copied.folders, copied.update().removed) == ([copy], 1)


def test_nested_folders_are_indexed_once(photos, tmp_path):
    with spirula.Index(tmp_path / "index") as index:
        for folder in (photos / "dots", photos, photos / "grain"):
            index.update(folder)
        assert (len(index), index.folders) == (24, [photos])


def test_another_descriptor_or_a_newer_format_is_refused(index):
    with pytest.raises(StoreError, match="made with photo, not hog"):
        spirula.Index(index.path, "hog")
    execute(index.path, "PRAGMA user_version = 3")
    with pytest.raises(StoreError, match="upgrade Spirula"):
        spirula.Index(index.path)


def test_a_file_that_is_no_index_is_left_alone(tmp_path):
    execute(tmp_path / "other", "CREATE TABLE notes (text)")
    (tmp_path / "text").write_text("my notes")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(StoreError, match="not a Spirula index"):
            spirula.Index(path)
        assert path.read_bytes() == before


def test_damage_is_named(index, tmp_path):
    (tmp_path / "cut").write_bytes(index.path.read_bytes()[:60_000])
    with pytest.raises(StoreError, match="damaged"), spirula.Index(tmp_path / "cut") as cut:
        cut.search(QUERY)
    execute(index.path, "UPDATE vectors SET data = zeroblob(length(data)) WHERE id = 3")
    with pytest.raises(StoreError, match="damaged"):
        index.search(QUERY)


def test_a_function_must_be_given_again(photos, tmp_path):
    def mean(image):
        return [image.mean()]

    with spirula.Index(tmp_path / "index", mean) as index:
        index.update(photos)
    with pytest.raises(StoreError, match="descriptor="):
        spirula.Index(tmp_path / "index")
    with spirula.Index(tmp_path / "index", mean) as index:
        assert index.search(photos / "dots/5.png", 1) == [(photos / "dots/5.png", 0)]


def test_a_large_index_searches_a_shortlist_that_follows_changes(tmp_path, monkeypatch):
    for seed in range(400):
        save(tmp_path / "photos" / f"{seed}.png", texture("grain", seed, (16, 16)))
    with spirula.Index(tmp_path / "index", "lbp:mapping=u2") as index:
        index.update(tmp_path / "photos")
        exact = {metric: index.search(QUERY, 10, metric) for metric in ("l2", "l1")}
        monkeypatch.setattr(shortlist, "EXACT_VALUES", 0)
        monkeypatch.setattr(shortlist, "EXACT_ROWS", 100)
        index.update()
        assert {metric: index.search(QUERY, 10, metric) for metric in exact} == exact
        assert index._snapshot.shortlist.index.ntotal == 400
        exact["l2"][0].path.unlink()
        save(tmp_path / "photos/new.png", QUERY)
        shutil.copy(tmp_path / "photos/new.png", tmp_path / "photos/twin.png")
        index.update()
        assert index.search(QUERY, 11, "l2")[2:] == exact["l2"][1:]
        assert index.duplicates() == [[tmp_path / "photos/new.png", tmp_path / "photos/twin.png"]]
        execute(index.path, "UPDATE shortlist_bytes SET data = x'00'")
        assert index.search(QUERY, 11, "l2")[2:] == exact["l2"][1:]
        index.update()
        index.search(QUERY, 1, "l2")
        assert index._snapshot.shortlist.index.ntotal == 400


def test_a_search_takes_several_examples_and_some_to_avoid(index, photos):
    examples = [texture("dots", 99), texture("stripes", 99)]
    hits, each = index.search(examples, 16), [dict(index.search(one, 99)) for one in examples]
    assert {hit.path.parent.name for hit in hits[:4]} == {"dots", "stripes"}
    assert {hit.path.parent.name for hit in index.search([examples[0], photograph()], 4)} > {"dots"}
    assert dict(hits) == {hit.path: min(one[hit.path] for one in each) for hit in hits}
    for rerank in (False, True):
        hits = index.search(examples, 8, None, rerank, avoid=photos / "dots")
        assert (hits[0].path.parent.name, [hit for hit in hits if hit.path.parent.name == "dots"]) == ("stripes", [])
    with pytest.raises(spirula.SpirulaError, match="a mask only with one"):
        index.search(examples, mask=np.ones((96, 96), bool))


def test_a_search_is_limited_to_a_folder(index, photos, tmp_path):
    shutil.copytree(photos / "dots", photos / "dots 2")
    index.update()
    assert sorted(hit.path for hit in index.search(QUERY, folder=photos / "dots")) == sorted(photos.glob("dots/*"))
    assert index.search(QUERY, folder=tmp_path) == index.search(QUERY)
    with pytest.raises(spirula.SpirulaError, match="has no image there"):
        index.search(QUERY, folder=photos / "dot")


@pytest.mark.parametrize("moved", [3, 80])
def test_a_large_index_is_limited_to_a_folder_too(moved, large):
    (inner := large.folders[0] / "inner").mkdir()
    for path in large.paths()[:moved]:
        path.rename(inner / path.name)
    large.update()
    expected = [hit for hit in large.search(QUERY, 100, "l2") if hit.path.parent == inner]
    assert large.search(QUERY, 5, "l2", folder=inner) == expected[:5]


@pytest.fixture
def large(tmp_path, monkeypatch):
    """An index that counts as large."""
    monkeypatch.setattr(shortlist, "EXACT_VALUES", 0)
    monkeypatch.setattr(shortlist, "EXACT_ROWS", 50)
    for seed in range(100):
        save(tmp_path / "photos" / f"{seed}.png", texture("grain", seed, (16, 16)))
    with spirula.Index(tmp_path / "index", "lbp:mapping=u2") as index:
        index.update(tmp_path / "photos")
        yield index


def test_a_large_index_re_ranks_on_compressed_vectors_and_still_gives_exact_distances(large, monkeypatch):
    monkeypatch.setattr("spirula.search.reranking.SHORTLIST", 80)
    monkeypatch.setattr("spirula.search.ranking._READ", 20)
    exact, query = dict(large.search(QUERY, 100, "l2")), large.paths()[7]
    approximate, whole = (large.search(QUERY, k, "l2", True)[:20] for k in (20, 21))
    assert dict(approximate) == {hit.path: exact[hit.path] for hit in approximate}
    assert approximate != whole
    assert len({*approximate} & {*whole}) >= 14
    assert large.search(query, 1, "l2", True) == [(query, 0)]


def test_a_stored_shortlist_proposes_what_the_trained_one_did(large):
    block = next(vectors.blocks(large._store))
    trained = shortlist.Shortlist(shortlist._train(large._store, block.ids), 0, 0)
    trained.index.add_with_ids(block.matrix, block.ids)
    stored = shortlist.Shortlist.load(large._store)
    assert np.array_equal(stored.propose(block.matrix, 9), trained.propose(block.matrix, 9))


def test_a_forged_shortlist_never_reaches_faiss(large, caplog):
    expected = large.search(QUERY, 5, "l2")
    forged = shortlist_arrays._pack(np.array([10**6]), np.array([1]), np.zeros((1, 59), np.uint8))
    large._store.rows("INSERT INTO shortlist_bytes VALUES (?)", forged)
    large._store.rows("UPDATE shortlist SET checksum = ?", shortlist._stored_checksum(large._store))
    assert (large.search(QUERY, 5, "l2"), "shortlist is damaged" in caplog.text) == (expected, True)


def test_on_macos_faiss_is_left_alone_beside_pytorch(large, monkeypatch):
    expected = large.search(QUERY, 5, "l2")
    monkeypatch.setattr(shortlist, "sys", SimpleNamespace(platform="darwin", modules={"torch": None}))
    monkeypatch.setitem(sys.modules, "faiss", None)
    save(large.folders[0] / "new.png", QUERY)
    large.update()
    assert large.search(QUERY, 6, "l2")[1:] == expected


@pytest.mark.parametrize("is_large", [False, True])
def test_an_update_repairs_a_flipped_bit(is_large, index, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(integrity, "_QUICK_BYTES", 0 if is_large else 1 << 40)
    save(tmp_path / "other/a.png", texture("checks"))
    index.update(tmp_path / "other")
    expected, data = index.search(QUERY, 99), bytearray(index.path.read_bytes())
    data[data.index(index._store.value("SELECT data FROM vectors WHERE id = 3")[5000:5064])] ^= 1
    index.path.write_bytes(data)
    with spirula.Index(index.path) as damaged:
        assert (damaged.update(tmp_path / "other").described, damaged.search(QUERY, 99)) == (1, expected)


def test_a_large_index_is_read_through_only_when_there_is_cause(index, monkeypatch):
    monkeypatch.setattr(integrity, "_QUICK_BYTES", 0)
    monkeypatch.setattr(integrity, "_state", lambda store: "as when a disk changes a bit by itself")
    index.update()
    execute(index.path, "UPDATE vectors SET checksum = 7 WHERE id = 3")
    assert index.update().described == 0
    with pytest.raises(StoreError, match="`spirula index` mends it"):
        index.search(QUERY)
    assert (index.update().described, len(index.search(QUERY))) == (1, 20)


@pytest.mark.skipif(os.name == "nt", reason="needs links")
@pytest.mark.parametrize("leaves_a_mount_point", [False, True])
def test_a_link_to_an_unplugged_drive_loses_no_entries(index, photos, tmp_path, leaves_a_mount_point):
    drive = (photos / "dots").rename(tmp_path / "drive")
    (photos / "dots").symlink_to(drive)
    assert index.update().removed == 0
    shutil.rmtree(drive)
    if leaves_a_mount_point:
        drive.mkdir()
    save(photos / "new.png", QUERY)
    with pytest.raises(spirula.SpirulaError, match=r"dots: .* 8 entries are kept.*spirula forget"):
        index.update()
    assert (len(index), index.forget(photos / "dots"), index.update().unchanged) == (25, 8, 17)


@pytest.mark.parametrize("has_inodes", [False, True])
def test_a_disk_that_ignores_case_has_one_entry_for_each_file(has_inodes, index, photos, monkeypatch):
    def ignoring_case(call):
        def imitation(path, **options):
            is_name = isinstance(path, str | os.PathLike) and not isinstance(path, os.DirEntry)
            found = call(
                os.fspath(path).replace("PHOTOS", "photos").replace("DOTS", "dots") if is_name else path, **options
            )
            return found if has_inodes or not isinstance(found, tuple) else os.stat_result((found[0], 0, *found[2:]))

        return imitation

    for name in ("stat", "lstat", "scandir", "listdir"):
        monkeypatch.setattr(os, name, ignoring_case(getattr(os, name)))
    shouted = photos.with_name("PHOTOS")
    assert [index.update(each).unchanged for each in (shouted, shouted / "DOTS")] == [24, 8]
    assert (len(index), index.folders) == (24, [photos])


def test_an_index_of_format_1_describes_anew_only_the_files_that_are_now_read_differently(index, photos):
    wide = save(photos / "wide.png", photograph(), icc_profile=wide_gamut_profile())
    index.update()
    expected = index.search(wide, 99)
    for statement in (
        "UPDATE vectors SET (checksum, data) = (SELECT checksum, data FROM vectors WHERE id = 1) WHERE id = 25",
        "ALTER TABLE descriptor DROP COLUMN record",
        "ALTER TABLE descriptor DROP COLUMN last_old_vector",
        "PRAGMA user_version = 1",
    ):
        execute(index.path, statement)
    before = index.path.read_bytes()
    with spirula.Index(index.path) as old:
        assert (old.search(wide, 99) != expected, index.path.read_bytes() == before) == (True, True)
        assert [(each.described, each.unchanged) for each in (old.update(), old.update())] == [(1, 24), (0, 25)]
        assert old.search(wide, 99) == expected
