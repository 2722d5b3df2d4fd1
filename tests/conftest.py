import os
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
