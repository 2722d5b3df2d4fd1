"""The JSON API over a finished index and model."""

import json
import os
import shutil
import sys

import numpy as np
import pytest
from samples import geotiff, photograph, save, stack, texture
from serving import serving

import spirula


@pytest.fixture(scope="module")
def folder(tmp_path_factory, classes, model):
    folder = tmp_path_factory.mktemp("served")
    shutil.copytree(classes, folder / "photos")
    save(folder / "photos/cat.png", photograph())
    save(folder / "photos/cat.jpg", photograph())
    save(folder / "both.tif", np.hstack([texture(kind, 50, (150, 200)) for kind in ("dots", "stripes")]))
    save(folder / "dots.png", texture("dots", 50))
    with spirula.Index(folder / "spirula.index") as index:
        index.update(folder / "photos")
    model.save(folder / "a.model")
    return folder


@pytest.fixture(scope="module")
def client(folder, model):
    with serving(folder / "spirula.index", model) as client:
        yield client


def test_the_api_gives_the_librarys_answers(client, folder, model):
    upload = (folder / "dots.png").read_bytes()
    hits = client.post("api/search?k=5", content=upload).json()["hits"]
    with spirula.Index(folder / "spirula.index") as index:
        assert [(hit["path"], hit["distance"]) for hit in hits] == [
            (str(p), d) for p, d in index.search(folder / "dots.png", 5)
        ]
    assert client.post(f"api/search?id={hits[2]['id']}").json()["hits"][0] == hits[2] | {"distance": 0}
    assert client.get(f"api/image?id={hits[0]['id']}").content.startswith(b"\xff\xd8")
    found = client.post("api/classify", content=upload).json()
    assert (found["label"], found["confidence"]) == (
        "dots",
        pytest.approx(model.predict(folder / "dots.png")[0].confidence),
    )
    both = (folder / "both.tif").read_bytes()
    assert client.post("api/classify?box=0.5,0,1,1", content=both).json()["label"] == "stripes"
    assert {each["label"] for each in client.post("api/map", content=both).json()["shares"][:2]} == {"dots", "stripes"}
    assert len(client.get("api/images?offset=20").json()["images"]) == 6


@pytest.mark.parametrize(
    ("method", "address", "status"),
    [
        ("POST", "api/search", 400),
        ("POST", "api/search?id=1&k=0", 400),
        ("POST", "api/search?id=1&metric=l3", 400),
        ("POST", "api/classify?id=1&box=1,1,0,nan", 400),
        ("POST", "api/classify?id=1&box=0,0,0.01,0.01", 400),
        ("GET", "api/image?id=999", 404),
        ("GET", "api/image?id=dots.png", 400),
        ("GET", "api/image?path=../dots.png", 404),
        ("GET", "api/images?folder=..", 400),
        ("POST", "api/search?id=1&avoid=nothing.png", 404),
        ("POST", "api/inspect?id=1", 400),
        ("POST", "api/duplicates/export", 400),
        ("GET", "api/labels", 404),
        ("GET", "dots.png", 404),
        ("GET", "%2e%2e/app.py", 404),
    ],
)
def test_bad_requests_get_a_message(client, method, address, status):
    response = client.request(method, address)
    assert (response.status_code, list(response.json())) == (status, ["error"])


def test_the_api_takes_stacks_and_bands(client, tmp_path):
    upload = stack(tmp_path / "a.tif", [texture(kind, 50) for kind in ("dots", "stripes")]).read_bytes()
    assert "stack of 2 pages" in client.post("api/classify", content=upload).json()["error"]
    assert client.post("api/classify?page=1", content=upload).json()["label"] == "stripes"
    upload = geotiff(tmp_path / "b.tif", np.dstack([texture("dots", 50)] * 6).astype(np.int16), nodata=0).read_bytes()
    assert client.post("api/preview", content=upload).headers["content-type"] == "image/jpeg"
    assert "dots" in client.post("api/search?box=0,0,0.9,0.9", content=upload).json()["hits"][0]["path"]


def test_only_indexed_files_are_served_by_path(client, folder):
    assert client.get("api/image", params={"path": folder / "photos/dots/1.png"}).status_code == 200
    assert client.get("api/image", params={"path": "dots/1.png"}).status_code == 200
    assert client.get("api/image", params={"path": folder / "dots.png"}).status_code == 404
    assert client.get("api/image", params={"path": folder / "photos/../dots.png"}).status_code == 404


def test_examples_to_follow_and_to_avoid_and_a_folder_reach_the_search(client, folder):
    photos = folder / "photos"
    options = {"path": "dots/0.png", "like": "grain/0.png", "avoid": ["stripes/0.png", "cat.png"], "folder": "grain"}
    hits = client.post("api/search", params=options).json()["hits"]
    with spirula.Index(folder / "spirula.index") as index:
        examples, avoided = [photos / "dots/0.png", photos / "grain/0.png"], [photos / n for n in options["avoid"]]
        expected = index.search(examples, avoid=avoided, folder=photos / "grain")
    assert [(hit["path"], hit["distance"]) for hit in hits] == [(str(path), distance) for path, distance in expected]
    counts = [(os.path.basename(each["path"]), each["images"]) for each in client.get("api/folders").json()["folders"]]
    assert counts == [("photos", 26), ("dots", 8), ("grain", 8), ("stripes", 8)]
    listed = client.get("api/images?folder=grain&offset=6").json()
    assert (listed["total"], [each["name"] for each in listed["images"]]) == (8, ["6.png", "7.png"])


def test_the_list_to_remove_always_leaves_one_copy(client, folder):
    [[kept, other]] = [[each["path"] for each in group] for group in client.get("api/duplicates").json()["groups"]]
    table = client.post("api/duplicates/export", json={"paths": [kept]}).text
    assert table.splitlines() == ["path,copy_of,bytes", f"{kept},{other},{os.path.getsize(kept)}"]
    assert "keep at least one" in client.post("api/duplicates/export", json={"paths": [kept, other]}).json()["error"]
    stranger = str(folder / "photos/dots/0.png")
    assert "not a duplicate" in client.post("api/duplicates/export", json={"paths": [stranger]}).json()["error"]


def test_a_map_has_the_window_and_shares_of_the_command(client, folder, run):
    found = client.post("api/map", content=(folder / "both.tif").read_bytes()).json()
    printed = json.loads(run("map", folder / "a.model", folder / "both.tif", "--json")[1])
    assert {each["label"]: each["share"] for each in found["shares"] if each["label"]} == pytest.approx(
        {label: share for label, share in printed["shares"].items() if share}
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs names of any bytes")
def test_a_name_that_is_not_text_is_reached_with_escapes(tmp_path):
    save(tmp_path / "photos" / os.fsdecode(b"caf\xe9.png"), texture("dots"))
    with spirula.Index(tmp_path / "index") as index:
        index.update(tmp_path / "photos")
    with serving(tmp_path / "index") as client:
        assert client.get("api/images").json()["images"][0]["name"] == "caf\udce9.png"
        assert client.get("api/image", params={"path": "caf%e9.png"}).status_code == 200


def test_an_inspector_is_served(classes, tmp_path):
    inspector = spirula.train_inspector(classes / "grain")
    flawed = texture("grain", 60)
    flawed[40:50, 30:60] = 255
    with serving(model=inspector) as client:
        found = client.post("api/inspect", content=save(tmp_path / "a.png", flawed).read_bytes()).json()
        assert "is an inspector" in client.post("api/classify", content=(tmp_path / "a.png").read_bytes()).text
    [expected] = inspector.inspect(flawed)
    assert (found["defective"], found["score"]) == (True, expected.score)
    assert [tuple(each["box"]) for each in found["defects"]] == [each.box for each in expected.defects]
