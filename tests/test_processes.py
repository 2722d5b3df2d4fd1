"""Kills, full disks, other processes and Numba's cache."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from samples import save, texture

import spirula

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits")


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(
        command, env=os.environ | environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def finish(process, status=0):
    """Wait for a process to end with this status, and return its output and its messages."""
    out, err = process.communicate(timeout=200)
    assert process.returncode == status, err
    return out, err


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for seed in range(300):
        save(folder / f"{seed}.png", texture("grain", seed, (24, 24)))
    return folder


def slowly(image):
    time.sleep(0.01)
    return image[0, :8]


UPDATE = f"""
import sys, spirula
sys.path.insert(0, {str(Path(__file__).parent)!r})
from test_processes import slowly
with spirula.Index(sys.argv[1], slowly) as index:
    index.update(sys.argv[2], jobs=2, progress=lambda _, done, total: print(done, flush=True))
"""


def test_a_killed_update_keeps_its_finished_work(many, tmp_path):
    with python(UPDATE, tmp_path / "index", many) as process:
        reported = int(process.stdout.readline())
        process.kill()
    with spirula.Index(tmp_path / "index", slowly) as index:
        assert reported <= (kept := len(index)) < 300
        assert (index.update(many).described, len(index)) == (300 - kept, 300)


def test_two_updates_and_a_search_at_once(many, tmp_path):
    updates = [python(UPDATE, tmp_path / "index", many) for _ in range(2)]
    updates[0].stdout.readline()
    with spirula.Index(tmp_path / "index", slowly) as index:
        [first] = index.search(many / "0.png", 1)
        while any(update.poll() is None for update in updates):
            assert index.search(first.path, 1) == [(first.path, 0)]
        for update in updates:
            finish(update)
        assert (len(index), index.update().unchanged) == (300, 300)


@posix
def test_a_full_disk_leaves_a_valid_index(many, tmp_path):
    spec = "lbp:grid=3"  # 300 of its vectors are well over the limit
    spirula.describe(many / "0.png", spec)  # so that the other process need not write to Numba's cache
    limited = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)); import spirula.cli as c; c.main()"
    )
    _, messages = finish(python(limited, "index", many, "-d", spec, "--index", tmp_path / "index"), status=1)
    assert "space" in messages
    with spirula.Index(tmp_path / "index", spec) as index:
        assert len(index) < 300
        index.update(many)
        assert len(index) == 300


CODES = """
import sys, numpy as np, spirula
print(spirula.descriptor(sys.argv[1])(np.arange(400).reshape(20, 20) ** 2 % 251).tolist())
"""


def codes_here(spec):
    """What `CODES` should print."""
    return f"{spirula.descriptor(spec)(np.arange(400).reshape(20, 20) ** 2 % 251).tolist()}\n"


@pytest.mark.slow
def test_processes_that_compile_at_once_say_so_and_get_their_own_kernels_even_from_a_damaged_cache(tmp_path):
    specs = [f"lbp:points=4,radius={radius}" for radius in range(1, 4)]
    for announcements in (1, 0):  # the second round finds its kernels in the cache
        processes = [python(CODES, spec, NUMBA_CACHE_DIR=str(tmp_path)) for spec in specs]
        results = [finish(process) for process in processes]
        assert [out for out, _ in results] == [codes_here(spec) for spec in specs]
        assert [err.count("compiling") for _, err in results] == [announcements] * len(specs)
    cached_files = list(tmp_path.rglob("*.nb?"))
    assert cached_files
    for cached in cached_files:
        cached.write_bytes(b"damaged")
    assert finish(python(CODES, specs[0], NUMBA_CACHE_DIR=str(tmp_path)))[0] == codes_here(specs[0])


def test_it_computes_where_no_cache_can_be_written():
    read_only = "import tempfile\ndef refuse(*a, **k): raise PermissionError\ntempfile.TemporaryFile = refuse\n"
    assert finish(python(read_only + CODES, "lbp:points=4"))[0] == codes_here("lbp:points=4")


def test_help_and_predict_import_only_what_they_need(model, classes, tmp_path):
    code = "import atexit, sys, spirula.cli as c; atexit.register(lambda: print(*sys.modules)); c.main()"
    for_help = set(finish(python(code, "--help"))[0].split())
    assert "spirula.cli" in for_help
    assert not {"numba", "sklearn", "numpy"} & for_help
    model.save(tmp_path / "model")
    for_predict = set(finish(python(code, "predict", tmp_path / "model", classes / "dots" / "0.png"))[0].split())
    assert "numba" in for_predict
    assert not {"sklearn", "faiss"} & for_predict


@posix
def test_ctrl_c_ends_the_wait_for_another_programs_lock(many, tmp_path):
    spirula.Index(tmp_path / "index", "lbp").close()
    code = (
        "import signal, spirula.cli as c, spirula.search.index\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler); print(flush=True); c.main()"
    )
    with closing(sqlite3.connect(tmp_path / "index", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        process = python(code, "index", many, "--index", tmp_path / "index")
        process.stdout.readline()
        time.sleep(1)
        assert process.poll() is None
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=30)
    assert process.returncode == 130
