import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from distributed import Client, LocalCluster
from samples import geotiff, patchwork, stack, strokes, texture

import spirula
from spirula.batch import describe_each


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as connected:
        yield connected


def test_results_equal_the_local_ones_in_order(client, classes, tmp_path, monkeypatch):
    monkeypatch.chdir(classes)
    assert np.array_equal(spirula.describe(".", "texture", client=client), spirula.describe(".", "texture"))
    model = spirula.train(".", descriptor="drlbp", client=client)
    assert model.predict(".", client=client) == spirula.train(".", descriptor="drlbp").predict(".")
    there, here = (spirula.evaluate_retrieval(".", k=5, client=each) for each in (client, None))
    assert there.per_class == here.per_class
    fault, _ = describe_each([tmp_path / "gone.png", np.eye(9)], spirula.descriptor("lbp"), client=client)
    assert "gone.png: no such file" in str(fault)


def test_commands_take_the_schedulers_address(client, classes, run):
    address = ("--scheduler", client.scheduler.address)
    assert json.loads(run("index", classes, "--details", "--json", *address)[1])["described"] == 24
    assert json.loads(run("find", classes / "dots/3.png", "--json")[1])[0]["box"] == [0, 0, 96, 96]
    evaluation = ("evaluate", "classify", classes, "-d", "lbp", "--json")
    assert run(*evaluation, *address)[1] == run(*evaluation)[1]


def test_killing_a_worker_loses_nothing_and_little_is_in_flight(client):
    def slow_mean(image):
        time.sleep(0.005)
        return [image.mean()]

    images, held = [texture("grain", seed, (8, 8)) for seed in range(600)], []

    def progress(activity, done, total):
        held.append(len(client.futures))
        if len(held) == 3:
            os.kill(next(iter(client.run(os.getpid).values())), signal.SIGTERM)

    found = spirula.describe(images, slow_mean, client=client, progress=progress)
    np.testing.assert_allclose(found[:, 0], np.mean(images, axis=(1, 2)))
    assert max(held) < 15 < len(held)


def test_a_map_equals_the_local_one(client, model, tmp_path):
    image = np.hstack([texture(kind, 50, (100, 500)) for kind in ("dots", "grain")])
    path = stack(tmp_path / "a.tif", [image, image[:, ::-1]])
    for source, page in ((image, None), (path, 1)):
        there, here = (model.map(source, 48, page=page, client=each) for each in (client, None))
        assert np.array_equal(there.labels, here.labels)
    assert model.predict(path, client=client) == model.predict(path)


def test_marks_are_learnt_and_mapped_as_they_are_locally(client):
    image, truth = patchwork(("dots", "grain"), 0, (200, 1100))
    there, here = (spirula.train(image, annotations=strokes(truth), client=each) for each in (client, None))
    assert np.array_equal(there.map(image, client=client).labels, here.map(image).labels)


def test_a_glcm_map_equals_the_local_one(client, tmp_path):
    scene = geotiff(tmp_path / "scene.tif", texture("grain", shape=(20, 300)) * np.uint16(8), nbits=11)
    there, here = (spirula.glcm_map(scene, value_range=(0, 2048), client=each) for each in (client, None))
    assert np.array_equal(there, here)


def test_inspections_equal_the_local_ones(client):
    inspector = spirula.train_inspector([texture("grain", seed) for seed in range(5)])
    for images in ([texture("grain", 9), texture("dots")], texture("grain", 9, (1300, 40))):
        there, here = inspector.inspect(images, client=client), inspector.inspect(images)
        assert there == here
        assert all(np.array_equal(one.heat, other.heat) for one, other in zip(there, here, strict=True))


def test_the_scheduler_does_not_need_spirula_and_a_worker_without_it_is_named(tmp_path):
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare/spirula.py").write_text("raise ModuleNotFoundError('no Spirula here')")
    bare, address = os.environ | {"PYTHONPATH": str(tmp_path / "bare")}, tmp_path / "scheduler.json"
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", "0"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", address]
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", "--scheduler-file", address, "--no-nanny"]
    worker += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1", "--nthreads", "1"]

    @contextmanager
    def started(arguments, environment):
        with subprocess.Popen(arguments, env=environment, stderr=subprocess.DEVNULL) as process:
            try:
                yield
            finally:
                process.terminate()

    with started(command, bare), Client(scheduler_file=address, set_as_default=False) as connected:
        with started(worker, bare), pytest.raises(spirula.SpirulaError, match="a worker lacks a module"):
            spirula.describe(np.eye(9), "lbp", client=connected)
        with started(worker, os.environ):
            assert spirula.describe(np.eye(9), "lbp", client=connected).sum() == pytest.approx(1)
