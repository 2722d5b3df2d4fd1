"""`spirula serve FOLDER`, through its API: what it learns, and what it saves."""

import io
import itertools
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import tifffile
from PIL import Image
from samples import KINDS, geotiff, patchwork, save, stack, texture
from serving import command, eventually, serving_folder, settle

import spirula
from spirula.annotations import gather_annotated
from spirula.workbench.label_file import LabelFile
from spirula.workbench.strokes import Strokes, brush_outline
from spirula.workbench.workspace import Workspace, default_location

pytestmark = pytest.mark.usefixtures("no_pauses")


@pytest.fixture
def images(tmp_path):
    """Images named as dots-0.png."""
    for kind in KINDS[:3]:
        for seed in range(5):
            save(tmp_path / "images" / f"{kind}-{seed}.png", texture(kind, seed, (64, 64)))
    return tmp_path / "images"


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def client(images, work):
    with serving_folder(images, work) as client:
        yield client


def post(client, route, **body):
    response = client.post(f"api/{route}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def listed(client, show, **options):
    return client.get("api/labels/images", params={"show": show, **options}).json()["images"]


def labels(client):
    return {each["name"]: each["label"] for each in listed(client, "labelled")}


def rescan(client):
    post(client, "rescan")
    settle(client.site.workbench)


def stroke(client, label, *points, path="a.png", radius=4):
    return post(client, "paint/stroke", path=path, points=points, radius=radius, label=label)


def tile(client, kind, **options):
    response = client.get(f"api/paint/{kind}", params={"path": "a.png"} | options)
    assert response.status_code == 200, response.text
    return np.asarray(Image.open(io.BytesIO(response.content)))


def test_proposals_come_before_the_model_has_learnt_with_the_most_doubtful_first(client):
    given = {f"{kind}-{seed}.png": kind for kind in ("dots", "stripes") for seed in range(3)}
    client.site.workbench.labelling.training.close()  # so that the draft classifier is seen alone
    post(client, "labels", labels=given)
    client.site.workbench.labelling.describing.wait()
    drafted = listed(client, "doubtful")
    assert {each["name"][:5] for each in drafted[:5]} == {"grain"}
    assert all(each["name"].startswith(each["proposal"]["label"]) for each in drafted[5:])
    assert (len(drafted), client.get("api/labels").json()["draft"]) == (9, True)


def test_the_saved_model_is_the_one_that_train_makes_and_its_predictions_are_shown(client, images, work):
    post(client, "labels", labels={f"{kind}-{seed}.png": kind for kind in ("dots", "stripes") for seed in range(3)})
    exported = client.get("api/labels/export").text.splitlines()
    trained, summary = spirula.train(work / "labels.csv"), client.get("api/labels").json()
    assert {each["label"]: each["accuracy"] for each in summary["classes"]} == trained.report.per_class
    shown = listed(client, "doubtful")
    confidences = [each["proposal"]["confidence"] for each in shown]
    assert (len(confidences), confidences) == (9, sorted(confidences))
    for model in (trained, spirula.load_model(work / "labels.model")):
        found = model.predict([each["path"] for each in shown])
        assert [each.confidence for each in found] == pytest.approx(confidences, abs=1e-3)
    assert [each["name"] for each in listed(client, "proposed", label="dots")][:2] in (
        ["dots-3.png", "dots-4.png"],
        ["dots-4.png", "dots-3.png"],
    )
    assert (len(exported), exported[1]) == (16, f"{images / 'dots-0.png'},dots,user,,False,")
    assert client.post("api/classify?path=stripes-4.png").json()["label"] == "stripes"
    post(client, "labels", labels={f"dots-{seed}.png": None for seed in range(3)})
    settle(client.site.workbench)
    assert not (work / "labels.model").exists()


def test_two_tabs_that_write_at_once_lose_nothing(client, images):
    names = [path.name for path in images.iterdir()]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: post(client, "labels", labels={name: "oak"}), names))
    assert labels(client) == dict.fromkeys(names, "oak")
    assert post(client, "labels", labels={"dots-0.png": None})["before"] == {str(images / "dots-0.png"): "oak"}


def test_a_killed_server_loses_nothing_and_writes_only_in_its_own_folder(images, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    before = {path: path.read_bytes() for path in images.iterdir()}
    with command(tmp_path, "images", "--no-details") as client:
        eventually(lambda: client.get("api/info").json()["workbench"]["ready"])
        post(client, "labels", labels={"dots-0.png": "dots", "grain-0.png": "grain"})
        post(client, "inspection/good", paths=["grain-1.png"])
        painted = stroke(client, "edge", (5, 5), (30, 30), path="dots-1.png")["strokes"]
        with pytest.raises(spirula.SpirulaError, match="another server is using"):
            Workspace(tmp_path / "images-spirula", images)
        client.process.kill()
    with serving_folder(images, work := tmp_path / "images-spirula") as client:
        assert spirula.load_model(work / "labels.model").classes == ["dots", "grain"]
        assert spirula.load_model(work / "good.model").report.images == 1
        assert labels(client) == {"dots-0.png": "dots", "grain-0.png": "grain"}
        assert client.get("api/paint/image?path=dots-1.png").json()["strokes"] == painted
    assert {path: path.read_bytes() for path in images.iterdir()} == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["images", "images-spirula"]


def test_stopping_waits_for_the_model_of_the_last_labels(images, work):
    with serving_folder(images, work) as client:
        for kind in KINDS[:3]:
            post(client, "labels", labels={f"{kind}-0.png": kind})
    assert spirula.load_model(work / "labels.model").classes == sorted(KINDS[:3])


@pytest.mark.parametrize("name", ["=1+1", 'a "b", c', "木目", "007", "<b>"])
def test_any_name_comes_back_from_the_table(images, work, name):
    with closing(Workspace(work, images)) as workspace:
        LabelFile(workspace.labels_file, workspace).assign({images / "dots-0.png": name})
        assert LabelFile(workspace.labels_file, workspace).rows() == {images / "dots-0.png": (name, None)}


def test_strokes_that_are_read_back_are_the_same(random):
    """Otherwise every start would take the files for edited ones, and fill the folder of backups."""
    strokes = Strokes()
    for step in range(60):
        outline = brush_outline(
            random.uniform(-20, 220, (random.integers(1, 9), 2)).tolist(), random.uniform(1, 15), 200, 150
        )
        strokes = strokes.painted(outline, "abc"[step % 3], (step % 3, 0, 0)) if step % 4 else strokes.erased(outline)
        assert Strokes.from_geojson(json.loads(strokes.encode())).encode() == strokes.encode()


def test_what_train_would_refuse_is_refused_at_once(client, images, work):
    shutil.copy(images / "dots-0.png", images / "twin.png")
    rescan(client)
    post(client, "labels", labels={"dots-0.png": " red  oak "})
    assert labels(client) == {"dots-0.png": "red oak", "twin.png": "red oak"}
    saved = (work / "labels.csv").read_bytes()
    for body, words in [
        ({"labels": {"dots-1.png": "Red_Oak"}}, "'red oak' already"),
        ({"labels": {"dots-1.png": " "}}, "needs a name"),
        ({"labels": {"dots-1.png": "elm", "../outside.png": "elm"}}, "not among"),
        ({"label": {"dots-1.png": "elm"}}, "label"),
    ]:
        assert words in client.post("api/labels", json=body).json()["error"]
    assert (work / "labels.csv").read_bytes() == saved


def test_a_table_that_is_edited_meanwhile_is_followed_and_never_lost(client, work):
    post(client, "labels", labels={"dots-0.png": "oak"})
    edited = "\ufeffFile;Class;Group;Note\r\n../images/dots-1.png;oak;plank 1;keep me\r\n../images/away.png;oak;;\r\n"
    (work / "labels.csv").write_bytes(edited.encode())
    assert labels(client) == {"dots-1.png": "oak"}
    post(client, "labels", labels={"dots-2.png": "oak"})
    assert (work / "backups/labels.csv").read_bytes() == edited.encode()
    assert (work / "labels.csv").read_text().splitlines()[1:] == [
        "../images/dots-1.png,oak,plank 1",
        "../images/away.png,oak,",
        "../images/dots-2.png,oak,",
    ]
    (work / "labels.csv").write_text("path,label\n../images/dots-1.png,\n../images/dots-2.png,oak\n")
    assert labels(client) == {"dots-2.png": "oak"}
    (work / "labels.csv").write_text("path,label\n,oak\n")
    assert "line 2" in client.post("api/labels", json={"labels": {"dots-3.png": "oak"}}).json()["error"]
    assert (work / "labels.csv").read_text() == "path,label\n,oak\n"


def test_work_follows_renamed_images_and_a_moved_folder(images, work, tmp_path):
    with serving_folder(images, work) as client:
        post(client, "labels", labels={"dots-0.png": "oak"})
        stroke(client, "knot", (9, 9), path="dots-0.png")
        (images / "inner").mkdir()
        (images / "dots-0.png").rename(images / "inner/new.png")
        rescan(client)
        assert labels(client) == {"new.png": "oak"}
    shutil.copytree(images, moved := tmp_path / "drive/pictures")
    shutil.rmtree(images)
    with serving_folder(moved, work) as client:
        assert [each["path"] for each in listed(client, "labelled")] == [str(moved / "inner/new.png")]
        assert [each["name"] for each in client.get("api/paint").json()["painted"]] == ["new.png"]
        assert client.get("api/info").json()["index"]["images"] == 15
    save(images / "dots-1.png", texture("checks"))
    with pytest.raises(spirula.SpirulaError, match="holds work on other images"):
        Workspace(work, images)


def test_work_stays_with_its_pictures_when_files_take_each_others_names(images, work):
    def move(*names):
        for old, new in itertools.pairwise(names):
            (images / f"{new}.png").replace(images / f"{old}.png")

    with serving_folder(images, work) as client:
        for job in client.site.workbench.jobs[1:]:
            job.close()
        post(client, "labels", labels={f"dots-{n}.png": name for n, name in enumerate("abcde")})
        post(client, "inspection/good", paths=["dots-0.png"])
        for number, name in enumerate("abc"):
            stroke(client, name, (9, 9), path=f"dots-{number}.png")
    move("spare", "dots-0", "dots-1", "spare")  # a swap
    move("dots-2", "grain-0")  # over a labelled image
    move("dots-5", "dots-4", "dots-3")  # a renumbering
    shutil.copy(images / "dots-5.png", images / "copy.png")
    (work / "spirula.index").unlink()
    good = (work / "good.csv").read_bytes()
    (work / "good.csv").write_text("nonsense")
    with serving_folder(images, work) as client:
        assert "good.csv" in client.get("api/labels").json()["error"]
    (work / "good.csv").write_bytes(good)
    with serving_folder(images, work) as client:
        expected = {"dots-1": "a", "dots-0": "b", "dots-4": "d", "dots-5": "e", "copy": "e"}
        assert labels(client) == {f"{name}.png": label for name, label in expected.items()}
        assert [each["name"] for each in client.get("api/inspection/images?show=good").json()["images"]] == [
            "dots-1.png"
        ]
        painted = client.site.workbench.painting.strokes()
        assert {path.stem: list(each.areas) for path, each in painted.items()} == {"dots-1": ["a"], "dots-0": ["b"]}
    assert sorted(path.name for path in (work / "backups").iterdir()) == ["dots-2.png.geojson", "labels.csv"]


def test_images_that_cannot_be_used_are_named_and_stop_nothing(images, work):
    geotiff(images / "bands.tif", np.dstack([texture("dots", 9, (64, 64))] * 5).astype(np.int16))
    with serving_folder(images, work) as client:
        post(client, "labels", labels={"dots-0.png": "dots", "bands.tif": "dots", "grain-0.png": "grain"})
        exported = client.get("api/labels/export").text.splitlines()
        assert (len(exported), "5 bands" in exported[1]) == (17, True)
        assert client.get("api/labels").json()["problems"]["count"] == 1
        stroke(client, "oak", (9, 9), path="dots-0.png")
        body = {"path": "bands.tif", "points": [[9, 9]], "radius": 4, "label": "ash"}
        assert "workspace of its own" in client.post("api/paint/stroke", json=body).json()["error"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs names of any bytes")
def test_a_name_that_is_not_text_does_not_block_the_others(images, work):
    save(images / os.fsdecode(b"caf\xe9.png"), texture("checks"))
    with serving_folder(images, work) as client:
        answer = post(client, "labels", labels={"dots-0.png": "oak", "caf%e9.png": "oak"})
        assert (labels(client), len(answer["left_out"])) == ({"dots-0.png": "oak"}, 1)


def test_a_renamed_folder_finds_its_workspace(images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving_folder(images, work := default_location(images)):
        shutil.copytree(images, tmp_path / "copy")
    assert default_location("copy") == tmp_path / "copy-spirula"
    assert default_location(images.rename(tmp_path / "renamed")) == work


def test_the_workspace_is_never_among_the_images_and_replaces_no_model(images, tmp_path, monkeypatch):
    for here in (tmp_path, images):
        monkeypatch.chdir(here)
        assert default_location(images) == tmp_path / "images-spirula"
    (tmp_path / "labels.model").write_text("mine")
    with pytest.raises(spirula.SpirulaError, match=r"already holds labels\.model"):
        Workspace(tmp_path, images)
    (tmp_path / "workspace.json").write_text('{"projects": []}')
    with pytest.raises(spirula.SpirulaError, match="another program's"):
        Workspace(tmp_path, images)
    with pytest.raises(spirula.SpirulaError, match="--workspace"):
        Workspace(tmp_path / "labels.model/inside", images)


def test_strokes_give_the_map_that_train_gives_from_their_files(tmp_path, work):
    image, truth = patchwork(("dots", "stripes"))
    with serving_folder(save(tmp_path / "images/a.png", image).parent, work) as client:
        stroke(client, "left", (80, 30), (80, 220))
        assert "two classes" in client.get("api/paint/map?path=a.png").json()["error"]
        stroke(client, "right", (240, 30), (240, 220))
        shown = tile(client, "map")
        settle(client.site.workbench)
        assert np.array_equal(tile(client, "map", level=2), shown[::4, ::4])
        assert np.abs(tile(client, "tile")[..., 0] - image.astype(int)).mean() < 4
    assert (shown == truth).mean() > 0.95
    for model in (
        spirula.train(tmp_path / "images", annotations=work / "strokes"),
        spirula.load_model(work / "strokes.model"),
    ):
        assert np.array_equal(model.map(tmp_path / "images/a.png").labels, shown)


def test_the_eraser_undo_and_renaming_change_the_saved_marks(tmp_path, work):
    def marks():
        annotated = gather_annotated(tmp_path / "images", work / "strokes")
        return [annotated.legend.classes[each] if each >= 0 else None for each in annotated.pages[0].read()[32, 8::16]]

    with serving_folder(save(tmp_path / "images/a.png", texture("dots", 0, (64, 64))).parent, work) as client:
        client.site.workbench.painting.saving.close()
        stroke(client, "oak", (-50, 32), (99, 32))
        stroke(client, "ash", (24, 0), (24, 64))
        assert stroke(client, None, (40, 32), radius=6)["undo"] == 3
        assert marks() == ["oak", "ash", None, "oak"]
        post(client, "paint/undo", path="a.png")
        assert marks() == ["oak", "ash", "oak", "oak"]
        post(client, "paint/redo", path="a.png")
        post(client, "paint/rename", label="oak", to="elm")
        assert marks() == ["elm", "ash", None, "elm"]
        for name in ("ignore", "0", "Region*"):
            body = {"path": "a.png", "points": [[1, 1]], "radius": 2, "label": name}
            assert "special meaning" in client.post("api/paint/stroke", json=body).json()["error"]
        assert stroke(client, None, (32, 32), radius=99)["painted"] == []
        assert not list((work / "strokes").iterdir())


@pytest.mark.parametrize("levels", [1, 3])
def test_a_large_deep_image_is_shown_in_matching_tiles_at_every_zoom(tmp_path, work, levels, monkeypatch):
    monkeypatch.setattr("spirula.workbench.pictures._OVERVIEW_SIDE", 200)
    y, x = np.indices((1100, 2300))
    image = (x + y).astype(np.uint16)
    (tmp_path / "images").mkdir()
    with tifffile.TiffWriter(tmp_path / "images/a.tif") as file:
        for level in range(levels):
            file.write(image[:: 2**level, :: 2**level], tile=(256, 256), subfiletype=int(level > 0))
    with serving_folder(tmp_path / "images", work) as client:
        for level, column, row in [(0, 0, 0), (0, 4, 2), (1, 1, 1), (2, 1, 0), (3, 0, 0)]:
            shown, side = tile(client, "tile", path="a.tif", level=level, column=column, row=row), 512 << level
            expected = image[row * side :][:side, column * side :][:, :side][:: 2**level, :: 2**level] * (255 / 4095)
            assert np.abs(shown[..., 0] - expected).max() < 4
        assert client.get("api/paint/tile?path=a.tif&column=5").status_code == 400


def test_only_the_tile_that_is_asked_for_is_mapped_and_missing_data_stay_clear(tmp_path, work):
    image = np.where(np.arange(2100) // 100 % 2, 900, 300).astype(np.int16) + texture("grain", 0, (64, 2100)) // 8
    image[:, 2048:] = 0
    (tmp_path / "images").mkdir()
    geotiff(tmp_path / "images/a.tif", image, nodata=0)
    stack(tmp_path / "images/b.tif", [image[:, :400], image[::-1, 100:500]])
    with serving_folder(tmp_path / "images", work) as client:
        stroke(client, "dark", (50, 5), (50, 60), path="a.tif")
        stroke(client, "light", (150, 5), (150, 60), path="b.tif")
        assert (tile(client, "map", path="a.tif", column=1) == (image[:, 1024:2048] > 600)).mean() > 0.97
        empty = Image.open(io.BytesIO(client.get("api/paint/map?path=a.tif&column=2").content)).convert("RGBA")
        assert not np.asarray(empty)[..., 3].any()
        settle(client.site.workbench)
    assert spirula.train(tmp_path / "images", annotations=work / "strokes").classes == ["dark", "light"]


def test_the_others_come_worst_first_and_the_threshold_is_saved(images, work, run):
    flawed = texture("grain", 9, (64, 64))
    flawed[20:30, 20:44] = 255
    for path in [*images.glob("dots*"), *images.glob("stripes*")]:
        path.unlink()
    save(images / "scratched.png", flawed)
    save(images / "tiny.png", flawed[:20, :20])
    with serving_folder(images, work) as client:
        post(client, "inspection/good", paths=[f"grain-{seed}.png" for seed in range(4)])
        settle(client.site.workbench)
        worst, clean, tiny = client.get("api/inspection/images").json()["images"]
        assert (worst["name"], clean["name"], tiny["score"]) == ("scratched.png", "grain-4.png", None)
        hot = client.get("api/inspection/heat?path=scratched.png").content
        review = post(client, "inspection/threshold", threshold=min(2 * worst["score"], 500))["review"]
        assert (review["defective"], review["problems"]["count"]) == (0, 1)
        assert client.get("api/inspection/heat?path=scratched.png").content != hot
        threshold = (worst["score"] + clean["score"]) / 2
        assert post(client, "inspection/threshold", threshold=threshold)["review"]["defective"] == 1
        verdicts = [line.split(",")[1] for line in client.get("api/inspection/export").text.splitlines()]
        assert verdicts == ["defective", "True", "False", ""]
    [found] = spirula.load_model(work / "good.model").inspect(images / "scratched.png")
    assert (found.score, found.threshold) == pytest.approx((worst["score"], threshold))
    assert json.loads(run("train", work / "good.csv", "--inspector", "-o", "a.model", "--json")[1])["images"] == 4
    assert spirula.load_model("a.model").inspect(images / "scratched.png")[0].score == worst["score"]
