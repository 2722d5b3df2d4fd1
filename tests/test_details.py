import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
import twins
from golden import STORED
from samples import photograph, save, texture, tinted

import spirula
from spirula.errors import StoreError
from spirula.kernels import point_matches
from spirula.kernels import points as kernels
from spirula.search.details import detection, postings
from spirula.search.details.points import Points

NAMES = ("brick", "cat", "coffee", "grass", "gravel", "photographer")
PIECE = photograph()[90:218, 140:268]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    for name in NAMES:
        save(folder / "photos" / name / f"{name}.jpg", photograph(name)[:300, :400], quality=90)
    with spirula.Index(folder / "spirula.index", details=True) as index:
        index.update(folder / "photos")
    return folder


@pytest.fixture
def photos(library, tmp_path):
    return shutil.copytree(library, tmp_path, dirs_exist_ok=True) / "photos"


@pytest.fixture
def index(photos):
    with spirula.Index(photos.parent / "spirula.index") as opened:
        opened.update()
        yield opened


def turned(image, degrees, zoom, side):
    matrix = cv2.getRotationMatrix2D(tuple((np.array(image.shape[1::-1]) - 1) / 2), degrees, zoom)
    matrix[:, 2] += (side - np.array(image.shape[1::-1])) / 2
    return cv2.warpAffine(image, matrix, (side, side), flags=cv2.INTER_CUBIC)


def execute(index, statement):
    with closing(sqlite3.connect(index.path)) as database, database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize(("degrees", "zoom", "side"), [(0, 1, 128), (90, 0.5, 64), (180, 2, 256), (33, 1, 180)])
def test_a_piece_is_found_in_its_place_at_any_turn_and_size(degrees, zoom, side, index, photos, tmp_path):
    [hit] = index.find(save(tmp_path / "piece.jpg", turned(PIECE, degrees, zoom, side), quality=70))
    assert hit.path == photos / "cat/cat.jpg"
    assert hit.box == pytest.approx((140, 90, 268, 218), abs=2 if degrees % 90 == 0 else 6)


def test_a_logo_on_a_clear_ground_is_found_over_a_photograph(index, photos):
    shape = cv2.circle(np.zeros((128, 128), np.uint8), (64, 64), 60, 255, -1)
    scene = photograph("coffee").copy()
    scene[200:328, 30:158][shape > 0] = PIECE[shape > 0]
    save(photos / "scene.jpg", scene)
    index.update()
    hits = {hit.path.name: hit.box for hit in index.find(save(photos.parent / "logo.png", np.dstack([PIECE, shape])))}
    assert hits.keys() == {"cat.jpg", "scene.jpg"}
    assert hits["scene.jpg"] == pytest.approx((34, 204, 154, 324), abs=5)
    assert [hit.path.name for hit in index.find(PIECE, folder=photos / "cat")] == ["cat.jpg"]


def logo(word):
    drawn = cv2.ellipse(np.zeros((110, 190), np.uint8), (95, 55), (88, 48), 0, 0, 360, 255, 5)
    return cv2.putText(drawn, word, (28, 68), cv2.FONT_HERSHEY_DUPLEX, 1.4, 255, 3) > 127


def test_a_logo_of_one_colour_is_found_on_dark_and_light_but_another_word_is_not(index, photos):
    for name, level in (("dark", 0), ("light", 210)):
        scene = np.dstack([photograph("photographer")[:250, :300] // 8 + level] * 3)
        scene[100:210, 50:240][logo("ACME")] = (220, 30, 30)
        save(photos / f"{name}.jpg", scene, quality=90)
    index.update()
    pieces = (np.uint8(logo(word)[..., np.newaxis] * (220, 30, 30, 255)) for word in ("ACME", "ACNE"))
    found = [sorted(hit.path.name for hit in index.find(save(photos.parent / "logo.png", each))) for each in pieces]
    assert found == [["dark.jpg", "light.jpg"], []]


def test_a_piece_that_is_nowhere_gives_no_hits(index):
    elsewhere = [photograph(name)[340:468, 200:328] for name in ("brick", "photographer")]
    assert [index.find(each) for each in (*elsewhere, PIECE[:, ::-1], PIECE[..., ::-1], texture("dots"))] == [[]] * 5


@pytest.mark.parametrize(
    ("piece", "message"), [(np.zeros((64, 64), np.uint8), "too plain"), (PIECE[:9], "at least 16")]
)
def test_a_plain_or_tiny_piece_is_refused(piece, message, index):
    with pytest.raises(spirula.SpirulaError, match=message):
        index.find(piece)


def test_a_search_puts_another_view_of_the_scene_first(index, photos):
    view = tinted(turned(photograph("gravel")[:300, :400], 60, 1.5, 250), (1, 0.6, 0.4))
    assert index.search(view, 1, rerank=False)[0].path.name != "gravel.jpg"
    assert index.search(view, 1)[0].path.name == "gravel.jpg"
    assert index.search(view, 1, folder=photos / "cat")[0].path.name == "cat.jpg"


def test_details_are_fixed_when_the_index_is_made(index, photos, tmp_path):
    with spirula.Index(tmp_path / "plain") as plain:
        plain.update(photos / "cat")
        assert (index.details, plain.details) == (True, False)
        with pytest.raises(StoreError, match="--details"):
            plain.find(PIECE)
    with pytest.raises(StoreError, match="made without details"):
        spirula.Index(tmp_path / "plain", details=True)


def test_points_follow_renames_and_deletions(index, photos):
    (photos / "cat/cat.jpg").rename(photos / "pet.jpg")
    assert (index.update().described, index.find(PIECE)[0].path.name) == (0, "pet.jpg")
    (photos / "pet.jpg").unlink()
    index.update()
    assert (index.find(PIECE), execute(index, "SELECT count(*) FROM points")) == ([], [(5,)])


def test_an_update_mends_damaged_points(index):
    execute(index, "UPDATE points SET data = zeroblob(30) WHERE vector = 2")
    with pytest.raises(StoreError, match="`spirula index` mends it"):
        index.find(PIECE)
    assert (index.update().described, len(index.find(PIECE))) == (1, 1)


def test_an_unplugged_folder_is_an_error(index, photos):
    shutil.rmtree(photos)
    with pytest.raises(spirula.SpirulaError, match="the folder is missing"):
        index.find(PIECE)


def test_stored_lists_vote_as_those_in_memory_do(index, photos, monkeypatch):
    def votes():
        with index._store.transaction():
            lists = index._current().inverted_index
            return dict(zip(lists.ids.tolist(), lists.votes(Points.of(PIECE, (128, 128))).tolist(), strict=True))

    expected = votes()
    monkeypatch.setattr(postings, "PENDING_BYTES", 14_000)
    monkeypatch.setattr(postings, "SEGMENT_BYTES", 30_000)
    index.update()
    assert (votes(), execute(index, "SELECT count(*) FROM segments")) == (pytest.approx(expected), [(3,)])
    execute(index, "UPDATE segments SET ids = x'00' WHERE id = 1")
    assert votes() == pytest.approx(expected)
    for name in ("brick", "grass", "gravel", "photographer"):
        shutil.rmtree(photos / name)
    index.update()
    assert (len(votes()), index.find(PIECE)[0].path.name) == (2, "cat.jpg")


def test_the_command_gives_boxes_and_a_page(run, photos, tmp_path):
    save(tmp_path / "piece.png", PIECE)
    [hit] = json.loads(run("find", "piece.png", "--json", "--html", "found.html")[1])
    assert (hit["box"], "box (140, 90" in (tmp_path / "found.html").read_text("utf-8")) == ([140, 90, 268, 218], True)
    assert run("find", save(tmp_path / "other.png", texture("dots")))[:2] == (0, "No image holds that piece.\n")
    assert run("index", photos / "cat", "-i", "plain")[0] == 0
    status, _, messages = run("index", "-i", "plain", "--details")
    assert (status, "made without details" in messages) == (1, True)


def test_a_stored_index_still_finds_pieces_and_its_points_are_those_of_today(tmp_path):
    shutil.copytree(Path(spirula.demo.__file__).parent / "photos", tmp_path / "photos")
    with spirula.Index(shutil.copy(STORED / "format-2-details.index", tmp_path)) as index:
        assert ([hit.box for hit in index.find(PIECE)], index.duplicates()) == ([(140, 90, 268, 218)], [])
        stored = Points.unpack(execute(index, "SELECT data FROM points ORDER BY vector")[0][0])
    fresh = Points.of(photograph(), stored.shape)
    twin = np.linalg.norm(stored.frames[:, np.newaxis, :3] - fresh.frames[:, :3], axis=2).argmin(axis=1)
    assert np.bitwise_count(stored.codes ^ fresh.codes[twin]).sum(axis=1).mean() < 2


def test_images_without_points_are_indexed_and_searched(tmp_path):
    images = [np.zeros((8, 8), np.uint8), np.full((90, 90, 3), 200, np.uint8), texture("grain", shape=(9, 4000))]
    paths = [save(tmp_path / f"{number}.png", image) for number, image in enumerate(images)]
    with spirula.Index(tmp_path / "index", details=True) as index:
        assert index.update(tmp_path).described == 3
        assert [index.search(path, 1)[0].path for path in paths] == paths
        assert (index.find(PIECE), index.duplicates(), len(index.groups())) == ([], [], 1)


def test_a_mask_chooses_the_points_of_a_query(index):
    halves = [np.dstack([photograph(name)[:300, :200]] * 3) for name in ("gravel", "brick")]
    masks = [np.repeat([side], 200, axis=1).repeat(300, axis=0) for side in ([True, False], [False, True])]
    assert [index.search(np.hstack(halves), 1, mask=mask)[0].path.stem for mask in masks] == ["gravel", "brick"]


def test_peaks_match_their_twin(random):
    levels = np.float32([cv2.GaussianBlur(random.normal(size=(40, 50)), (0, 0), 1 + n / 9) for n in range(5)]) * 99
    responses, found = np.zeros_like(levels), np.empty((999, 4), np.float32)
    kernels.measure_hessian(levels, detection._SCALES, responses)
    assert responses[:, 1:-1, 1:-1] == pytest.approx(twins.hessian(levels, detection._SCALES), abs=0.5)
    count = kernels.find_peaks(responses, 1.0, found)
    assert np.rint(found[:count, 2::-1]).tolist() == twins.peaks(responses, 1.0) != []


def test_a_point_turns_with_its_picture():
    grey = photograph("gravel")[:129, :129]
    frames, histograms = detection.detect(grey, 999)
    others, other_histograms = detection.detect(np.rot90(grey), 999)
    expected = np.c_[frames[:, 1], 128 - frames[:, 0], frames[:, 2]]
    twin = np.linalg.norm(expected[:, np.newaxis] - others[:, :3], axis=2).argmin(axis=1)
    assert np.median(np.sin(frames[:, 3] - others[twin, 3])) > 0.999
    assert np.median(np.vecdot(histograms, other_histograms[twin])) > 0.999


def test_matches_are_mutual_and_a_consensus_leaves_out_the_strays(random):
    own, other = random.integers(1 << 63, size=(2, 50, 2)).astype(np.uint64)
    distances, found = np.bitwise_count(own[:, np.newaxis] ^ other).sum(axis=2), np.empty((50, 3), np.int32)
    mutual = [[n, m, distances[n, m]] for n, m in enumerate(distances.argmin(1)) if distances[:, m].argmin() == n]
    assert found[: point_matches.match_codes(own, other, 50, found)].tolist() == [m for m in mutual if m[2] <= 50]
    frames = np.float32(random.uniform((0, 0, 1, 0), (300, 300, 3, 6), (30, 4)))
    moved = np.float32(np.c_[9 - 2 * frames[:, 1], 2 * frames[:, 0], 2 * frames[:, 2], frames[:, 3] + np.pi / 2])
    moved[::3], agrees = random.permutation(frames)[:10], np.empty(30, bool)
    assert point_matches.find_consensus(frames, moved, np.ones(30, np.float32), 30, 0.1, agrees) == 20
    assert agrees.tolist() == [n % 3 > 0 for n in range(30)]
