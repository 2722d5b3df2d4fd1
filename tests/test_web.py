import asyncio
import json
import mimetypes
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from samples import geotiff, patchwork, photograph, save, stack, strokes, texture

import spirula
from spirula.threads import thread_count
from spirula.web.app import create_app

NAME = '<img src=x onerror="document.title=1">.png' if os.name == "posix" else "odd.png"
TOKEN = "a-token-for-the-tests"


@contextmanager
def serving(folder, *options):
    command = [sys.executable, "-m", "spirula", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip().partition("?")[0]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, classes, model):
    folder = tmp_path_factory.mktemp("served")
    shutil.copytree(classes, folder / "photos")
    save(folder / "photos" / NAME, photograph())
    save(folder / "photos/cat.jpg", photograph())
    save(folder / "both.tif", np.hstack([texture(kind, 50, (150, 200)) for kind in ("dots", "stripes")]))
    save(folder / "dots.png", texture("dots", 50))
    with spirula.Index(folder / "spirula.index") as index:
        index.update(folder / "photos")
    model.save(folder / "a.model")
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with serving(folder, "--model", "a.model") as client:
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
        ("GET", "dots.png", 404),
        ("GET", "%2e%2e/app.py", 404),
    ],
)
def test_bad_requests_get_a_message(client, method, address, status):
    response = client.request(method, address)
    assert (response.status_code, list(response.json())) == (status, ["error"])


def test_other_hosts_and_origins_are_refused(client):
    for headers in (
        {"Host": "other.example"},
        {"Host": "localhost.other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
    ):
        assert client.get("api/info", headers=headers).status_code == 403
    assert client.get("api/info", headers={"Host": "[::1]:5", "Origin": "http://[::1]:5"}).status_code == 200


def test_a_large_upload_is_refused_before_it_is_sent(client):
    with socket.create_connection((client.base_url.host, client.base_url.port), 20) as connection:
        connection.sendall(b"POST /api/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 70000000\r\n\r\n")
        assert b" 413 " in connection.recv(99)
    assert client.post("api/search", content=(bytes(1 << 20) for _ in range(65))).status_code == 413


def test_a_token_is_required_once_there_is_one(folder):
    with serving(folder, "--token", TOKEN) as client:
        assert [client.get(each).status_code for each in ("", "api/info", "?token=wrong")] == [401] * 3
        assert client.get("api/info", headers={"Authorization": f"Bearer {TOKEN}"}).json()["model"] is None
        assert client.get(f"?token={TOKEN}").headers["location"] == "/"
        assert client.post("api/classify?id=1").json() == {
            "error": "no model is open: start the server with --model FILE"
        }


def test_any_address_but_loopback_gets_a_token(run, folder, monkeypatch):
    class Outward(socket.socket):
        def getsockname(self):
            return "192.0.2.1", 8765

    monkeypatch.setattr("spirula.cli.serve._listen", lambda host, port: Outward())
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: None)
    assert len(run("serve", "--model", folder / "a.model")[1].partition("?token=")[2]) > 30


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, client):
    expect.set_options(timeout=60_000)
    opened, faults, requests = browser.new_page(), [], []
    opened.on("pageerror", lambda fault: faults.append(fault))
    opened.on("request", lambda request: requests.append(request.url))
    opened.goto(str(client.base_url))
    expect(opened.locator(".card")).to_have_count(26)
    yield opened
    opened.close()
    assert not faults
    assert all(url.removeprefix("blob:").startswith(("http://127.0.0.1:", "data:")) for url in requests)


def test_a_model_of_marks_shows_its_map_alone(browser, folder, tmp_path):
    image, regions = patchwork(("dots", "stripes"))
    spirula.train(image, annotations=strokes(regions), names={1: "dots", 2: "stripes"}).save(tmp_path / "marks.model")
    with serving(tmp_path, "--model", "marks.model") as client, browser.new_page() as page:
        assert (
            "labels pixels" in client.post("api/classify", content=(folder / "dots.png").read_bytes()).json()["error"]
        )
        page.goto(str(client.base_url))
        page.set_input_files("#file", save(tmp_path / "a.png", image))
        expect(page.locator(".map li")).to_have_count(2, timeout=60_000)
        expect(page.locator(".verdict")).to_have_count(0)


def test_a_click_searches_and_the_back_button_returns(page):
    page.get_by_text(NAME).click()
    expect(page.locator(".results .card").first).to_contain_text(f"{NAME}distance 0.000")
    page.locator(".results .card").nth(5).click()
    expect(page.locator(".results .card").first).not_to_contain_text(NAME)
    page.go_back()
    expect(page.locator(".results .card").first).to_contain_text(NAME)
    page.get_by_role("link", name="Duplicates").click()
    expect(page.locator(".group .card")).to_have_count(2)
    assert page.title() == "Duplicates · Spirula"


def test_a_box_searches_by_a_region_with_pointer_or_keyboard(page, folder):
    page.set_input_files("#file", folder / "both.tif")
    area = page.locator(".stage:not(.ghost)").bounding_box()
    page.mouse.move(area["x"] + 5, area["y"] + 5)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] / 2 - 5, area["y"] + area["height"] - 5)
    page.mouse.up()
    expect(page.locator("h1")).to_have_text("Most like this region")
    expect(page.locator(".results .card").first).to_have_attribute("title", re.compile("dots"))
    page.get_by_role("link", name="Classify").last.click()
    expect(page.locator(".verdict h1")).to_have_text("dots")
    for key in ["ArrowRight"] * 11 + ["Enter"]:
        page.locator(".stage").press(key)
    expect(page.locator(".verdict h1")).to_have_text("stripes")
    expect(page.locator(".map li").first).to_contain_text("stripes")


@pytest.mark.parametrize(
    "event", ["new DragEvent('drop', {dataTransfer: files})", "new ClipboardEvent('paste', {clipboardData: files})"]
)
def test_dropped_and_pasted_files_are_classified_on_a_phone(page, folder, event):
    def give(data):
        file = f"new File([new Uint8Array({json.dumps(list(data))})], 'a.png')"
        page.evaluate(f"() => {{ const files = new DataTransfer(); files.items.add({file}); dispatchEvent({event}); }}")

    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("link", name="Classify").click()
    give((folder / "dots.png").read_bytes())
    expect(page.locator(".verdict h1")).to_have_text("dots")
    expect(page.locator(".map img")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    give(b"not an image")
    expect(page.get_by_role("alert")).to_contain_text("not an image in a known format")


def test_with_nothing_given_it_opens_on_the_demo(page, tmp_path):
    with serving(tmp_path) as demo:
        page.goto(f"{demo.base_url}#classify")
        page.get_by_text("coffee-cup.png").click()
        expect(page.locator(".verdict h1")).to_have_text("Unknown")


def in_process(model):
    return httpx.AsyncClient(transport=httpx.ASGITransport(create_app(None, model)), base_url="http://127.0.0.1")


def run_apart(coroutine):
    """Playwright has an event loop running in the main thread."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def test_a_script_is_served_as_one_whatever_the_system_calls_it(model, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes._db.types_map[True], ".js", "text/plain")
    assert run_apart(in_process(model).get("main.js")).headers["content-type"].startswith("text/javascript")


def test_only_a_few_large_uploads_are_read_at_once(model):
    reading, most = set(), []

    async def body(number):
        reading.add(number)
        most.append(len(reading))
        await asyncio.sleep(0.02)
        yield b"no image"
        reading.remove(number)

    async def upload(count):
        async with in_process(model) as client:
            return await asyncio.gather(*(client.post("api/classify", content=body(n)) for n in range(count)))

    turns = max(thread_count(None), 2) + 1
    assert {each.status_code for each in run_apart(upload(3 * turns))} == {400}
    assert max(most) == turns


def test_the_api_takes_stacks_and_bands(client, tmp_path):
    upload = stack(tmp_path / "a.tif", [texture(kind, 50) for kind in ("dots", "stripes")]).read_bytes()
    assert "stack of 2 pages" in client.post("api/classify", content=upload).json()["error"]
    assert client.post("api/classify?page=1", content=upload).json()["label"] == "stripes"
    upload = geotiff(tmp_path / "b.tif", np.dstack([texture("dots", 50)] * 6).astype(np.int16), nodata=0).read_bytes()
    assert client.post("api/preview", content=upload).headers["content-type"] == "image/jpeg"
    assert "dots" in client.post("api/search?box=0,0,0.9,0.9", content=upload).json()["hits"][0]["path"]
