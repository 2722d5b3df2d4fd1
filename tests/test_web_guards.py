"""Who may reach the server, and how much they may send."""

import asyncio
import json
import mimetypes
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from samples import save, texture
from serving import serving, serving_folder

from spirula.threads import thread_count
from spirula.web.app import create_app
from spirula.web.site import Site

TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    save(folder / "images/a.png", texture("dots"))
    with serving_folder(folder / "images", folder / "work") as client:
        yield client


def test_other_hosts_and_origins_are_refused(client):
    for headers in (
        {"Host": "other.example"},
        {"Host": "localhost.other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
    ):
        assert client.get("api/info", headers=headers).status_code == 403
    assert client.get("api/info", headers={"Host": "[::1]:5", "Origin": "http://[::1]:5"}).status_code == 200


def test_every_route_has_the_guards(client):
    routes = [
        (method, path) for path, methods in client.get("api/openapi.json").json()["paths"].items() for method in methods
    ]
    assert ("post", "/api/paint/stroke") in routes
    body = {"labels": {"a.png": "oak"}}
    for headers in ({"Origin": "http://other.example"}, {"Host": "other.example"}):
        assert {client.request(*route, json=body, headers=headers).status_code for route in routes} == {403}
    with serving(workbench=client.site.workbench, token=TOKEN) as locked:
        assert {locked.request(*route, json=body).status_code for route in routes} == {401}
    assert not client.site.workbench.workspace.labels_file.exists()


@pytest.mark.parametrize("route", ["search", "labels"])
def test_a_large_upload_is_refused_before_it_is_sent(client, route):
    with socket.create_connection((client.base_url.host, client.base_url.port), 20) as connection:
        connection.sendall(
            f"POST /api/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 70000000\r\n\r\n".encode()
        )
        assert b" 413 " in connection.recv(99)
    response = client.post(f"api/{route}", content=(bytes(1 << 20) for _ in range(65)))
    assert (response.status_code, list(response.json())) == (413, ["error"])


def test_a_token_is_required_once_there_is_one(client):
    with serving(client.site.collection.path, token=TOKEN) as locked:
        assert [locked.get(each).status_code for each in ("", "api/info", "main.js", "?token=wrong")] == [401] * 4
        assert locked.get("api/info", headers={"Authorization": f"Bearer {TOKEN}"}).json()["model"] is None
        assert locked.get(f"?token={TOKEN}").headers["location"] == "/"
        assert locked.post("api/classify?id=1").json() == {
            "error": "no model is open: start the server with --model FILE"
        }


@pytest.mark.slow
def test_an_address_that_is_not_loopback_needs_its_token(tmp_path):
    """The address exists only in a network namespace of the test's own, so nothing else can reach the server."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c"]
    setup = "ip link set lo up && ip address add 192.0.2.1/32 dev lo"
    if not shutil.which("unshare") or subprocess.run([*isolated, setup], capture_output=True).returncode:
        pytest.skip("needs `unshare`, `ip` and the right to make a network namespace")
    save(tmp_path / "images/a.png", texture("dots"))
    visitor = [sys.executable, Path(__file__).with_name("visit_in_namespace.py")]
    done = subprocess.run(
        [*isolated, f'{setup} && exec "$@"', "sh", *visitor], cwd=tmp_path, stdout=subprocess.PIPE, check=True
    )
    seen = json.loads(done.stdout)
    assert seen.pop("address").startswith("http://192.0.2.1:8765/?token=")
    assert seen.pop("token length") > 30
    assert seen == {
        "no token": 401,
        "wrong token": 401,
        "write without": 401,
        "other site": 403,
        "write": 200,
        "cookie": 200,
    }
    assert (tmp_path / "images-spirula/labels.csv").read_text() == "path,label\n../images/a.png,oak\n"


def in_process(model):
    return httpx.AsyncClient(transport=httpx.ASGITransport(create_app(Site(None, model))), base_url="http://127.0.0.1")


def test_a_script_is_served_as_one_whatever_the_system_calls_it(model, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes._db.types_map[True], ".js", "text/plain")
    assert asyncio.run(in_process(model).get("main.js")).headers["content-type"].startswith("text/javascript")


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
    assert {each.status_code for each in asyncio.run(upload(3 * turns))} == {400}
    assert max(most) == turns
