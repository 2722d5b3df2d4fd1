"""Servers and browsers for the tests."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import httpx
import uvicorn

import spirula
from spirula.web.app import create_app
from spirula.web.collection import Collection
from spirula.web.site import Site
from spirula.workbench.bench import Workbench
from spirula.workbench.workspace import Workspace

PATIENCE = 120  # seconds; a cold start compiles kernels


@contextmanager
def command(folder, *options):
    """`spirula serve` in a process of its own. The client has that as `process`."""
    arguments = [sys.executable, "-m", "spirula", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            with client_of(process.stdout.readline().strip().partition("?")[0]) as client:
                client.process = process
                yield client
        finally:
            process.terminate()


@contextmanager
def serving(index=None, model=None, workbench=None, token=None, port=0):
    """A server on a thread, which starts much sooner than a process. The client has its state as `site`."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        site = Site(index and stack.enter_context(closing(Collection(index))), model, workbench)
        server = uvicorn.Server(uvicorn.Config(create_app(site, token), log_config=None, timeout_graceful_shutdown=1))
        client = stack.enter_context(client_of(f"http://127.0.0.1:{listener.getsockname()[1]}/"))
        client.site = site
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serving_folder(images, location, **options):
    """A workbench that has finished indexing."""
    with (
        closing(Workspace(location, images)) as workspace,
        Workbench(workspace, spirula.descriptor("texture"), details=False) as workbench,
    ):
        settle(workbench)
        with serving(workspace.index_file, workbench=workbench, **options) as client:
            yield client


def client_of(address):
    return httpx.Client(base_url=address, timeout=PATIENCE, trust_env=False)


def settle(workbench):
    for job in workbench.jobs:
        job.wait(timeout=PATIENCE)
        assert not job.is_busy


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def drag(page, selector, *points):
    """The points are shares of the element's width and height."""
    area = page.locator(selector).bounding_box()
    first, *rest = [(area["x"] + x * area["width"], area["y"] + y * area["height"]) for x, y in points]
    page.mouse.move(*first)
    page.mouse.down()
    for point in rest:
        page.mouse.move(*point, steps=3)
    page.mouse.up()
