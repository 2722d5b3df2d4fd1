import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from samples import KINDS, write_classes

import spirula
from spirula.cli import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# The tests run in a process for each core, and those inherit this. More threads would only spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
_PATIENCE = 120_000  # milliseconds that a browser waits; a cold start compiles kernels


@pytest.fixture(autouse=True, scope="session")
def own_receipts(tmp_path_factory):
    """Keeps the receipts of the tests' outputs out of the user's folders."""
    folder = tmp_path_factory.mktemp("state")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder))
        patch.setattr("platformdirs.user_state_path", lambda *names, **options: folder)
        yield


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    """A folder of three classes of eight images. Tests must not change it."""
    return write_classes(tmp_path_factory.mktemp("classes"), KINDS[:3], 8)


@pytest.fixture(scope="session")
def model(classes):
    return spirula.train(classes)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and returns its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return stop.value.code, out, "".join(line for line in err.splitlines(True) if "is compiling" not in line)

    return command


@pytest.fixture
def public_data():
    def find(name):
        if not (folder := Path(os.environ.get("SPIRULA_DATA", "data"), name)).is_dir():
            pytest.skip(f"set SPIRULA_DATA to a folder that holds {name}")
        return folder

    return find


@pytest.fixture
def no_pauses(monkeypatch):
    """The workbench starts to learn as soon as it is asked to."""
    for task in ("labelling", "painting", "inspecting"):
        monkeypatch.setattr(f"spirula.workbench.{task}._PAUSE", 0)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A tab that must raise no error, and ask no other host for anything."""
    faults, requests = [], []
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        context.set_default_timeout(_PATIENCE)
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("request", lambda request: requests.append(request.url))
        yield context.new_page()
    assert not faults
    assert all(url.removeprefix("blob:").startswith(("http://127.0.0.1:", "data:")) for url in requests)
