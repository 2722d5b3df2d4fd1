"""These run on a GPU if there is one, and otherwise under Numba's simulator, which is slow: hence the tiny images."""

import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from numba import config, cuda
from samples import KINDS, photograph, save, texture, textures, write_classes

import spirula
from spirula.batch import describe_each
from spirula.errors import ImageError, OptionError
from spirula.gpu.arrays import _require_current_device
from spirula.gpu.memory import Pool
from spirula.gpu.stream import Stream, _find_invalid_values
from spirula.gpu.translation import CudaKernel

SIDE = 1 if config.ENABLE_CUDASIM else 14  # times the smallest useful size
QUICK = "texture:keep_scale=true,revision=1"  # it has no enlarged scale and no moments
needs_gpu = pytest.mark.skipif(bool(config.ENABLE_CUDASIM), reason="needs a GPU")


@pytest.fixture(autouse=True)
def patient_simulator(monkeypatch):
    """The simulator polls its threads without a pause, and so keeps Python's lock from them at every barrier."""
    if config.ENABLE_CUDASIM:
        from numba.cuda.simulator.kernel import BlockThread

        is_alive = BlockThread.is_alive
        monkeypatch.setattr(BlockThread, "is_alive", lambda thread: time.sleep(1e-5) or is_alive(thread))


@pytest.fixture(autouse=True)
def steady_simulator(monkeypatch):
    """Each simulated thread swaps a module's `cuda` for a fake and back, under the feet of the others.

    Here the first one in swaps it, and only the last one out puts it back.
    """
    if not config.ENABLE_CUDASIM:
        return
    from numba.cuda.simulator import kernel

    swap, lock, users, undo = kernel.swapped_cuda_module, threading.Lock(), Counter(), defaultdict(ExitStack)

    @contextmanager
    def shared_swap(function, fake):
        module = id(function.__globals__)
        with lock:
            if not users[module]:
                undo[module].enter_context(swap(function, fake))
            users[module] += 1
        try:
            yield
        finally:
            with lock:
                users[module] -= 1
                if not users[module]:
                    undo[module].close()

    monkeypatch.setattr(kernel, "swapped_cuda_module", shared_swap)


def pictures(random, count=2, channels=()):
    return random.integers(5, size=(count, 9 * SIDE, 16 * SIDE, *channels), dtype=np.uint8)


@pytest.mark.parametrize(
    "spec",
    [
        *("lbp", "elbp:mapping=u2,grid=2", "s4lbp", "s2lbp:mapping=ri"),
        *("lbp:points=16,radius=2", "lbp:points=24,radius=3,mapping=u2", "custom-lbp:offsets=0 1;-1.5 0.25"),
        "lbp:points=40,radius=3,mapping=u2",
    ],
)
def test_lbp_histograms_equal_the_cpus(spec, random):
    grey, color = pictures(random), pictures(random, 1, (3,))
    images = [*grey, grey[0].astype(np.uint16) * 9000, *color, grey[1] * 60]
    masks = [None] * 4 + [grey[0] > 0]
    assert np.array_equal(
        spirula.describe(images, spec, device="cuda", masks=masks), spirula.describe(images, spec, masks=masks)
    )


@pytest.mark.parametrize(
    ("spec", "form"), [("texture", "stack"), ("texture", "color"), ("texture:keep_scale=true", "masked")]
)
def test_texture_agrees_within_one_percent(spec, form, monkeypatch):
    monkeypatch.setattr("spirula.gpu.texture._IMAGES_PER_JOIN", 1)
    crop = photograph("coffee")[100:, 200:][: 17 * SIDE, : 23 * SIDE]
    images = {
        "stack": [crop[:, : 17 * SIDE, 0], crop[:, -17 * SIDE :, 1]],
        "color": [crop],
        "masked": [crop[..., 0] / 255],
    }[form]
    masks = [np.add(*np.indices(crop.shape[:2])) > 6 * SIDE] if form == "masked" else None
    descriptor, quartered = spirula.descriptor(spec), form == "color"
    found = (describe_each(images, descriptor, masks, quartered=quartered, device=each) for each in ("cuda", "cpu"))
    for ours, theirs in zip(*found, strict=True):
        assert ours.side == theirs.side
        assert np.abs(ours.views - theirs.views).sum() < 0.01 * theirs.views.sum()
        assert not quartered or np.abs(ours.quarters - theirs.quarters).sum() < 0.01 * theirs.quarters.sum()


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_floats_are_rounded_as_on_the_cpu(kind, random):
    # Every colour is within a few roundings of every other, so that a fused multiplication would change the codes.
    images = (0.7 + pictures(random, 1, (3,)) * np.finfo(kind).eps).astype(kind)
    assert np.array_equal(spirula.describe(images, "lbp", device="cuda"), spirula.describe(images, "lbp"))


def test_arrays_on_the_gpu_are_used_there(random):
    stack = pictures(random, 3) / np.float32(4)
    expected, on_device = spirula.describe(stack, "lbp"), cuda.to_device(stack)
    assert np.array_equal(spirula.describe(on_device, "lbp", device="cuda"), expected)
    assert np.array_equal(spirula.describe([on_device[2], stack[0]], "lbp", device="cuda"), expected[[2, 0]])
    with pytest.raises(OptionError, match="on the GPU"):
        spirula.describe([on_device[0]], "lbp")
    with pytest.raises(ImageError, match="no pixel with data"):
        spirula.describe(cuda.to_device(stack * np.nan), "lbp", device="cuda")


def test_nan_on_the_gpu_is_left_out_of_its_own_image_alone(random):
    stack = pictures(random, 3) / np.float32(4)
    stack[1, :3] = np.nan
    assert np.array_equal(spirula.describe(cuda.to_device(stack), "lbp", device="cuda"), spirula.describe(stack, "lbp"))


def test_boolean_masks_may_be_on_the_gpu(random):
    stack = pictures(random)
    found = spirula.describe(cuda.to_device(stack), "lbp", device="cuda", masks=cuda.to_device(stack > 1))
    assert np.array_equal(found, spirula.describe(stack, "lbp", masks=stack > 1))


def test_a_range_is_settled_on_the_gpu_as_on_the_host():
    picture = texture("grain", shape=(17 * SIDE, 17 * SIDE))
    stack = np.stack([picture, picture / 255], dtype=np.float32)
    ours, theirs = spirula.describe(cuda.to_device(stack), QUICK, device="cuda"), spirula.describe(picture, QUICK)
    assert np.abs(ours - theirs).sum(axis=1).max() < 0.01 * theirs.sum()


def test_a_very_wide_image_is_turned_as_on_the_cpu(monkeypatch):
    monkeypatch.setattr("spirula.descriptors.texture._WIDEST", 16)
    stack = np.stack([texture(kind, shape=(16 * SIDE, 17 * SIDE)) for kind in ("grain", "stripes")])
    ours, theirs = spirula.describe(cuda.to_device(stack), QUICK, device="cuda"), spirula.describe(stack, QUICK)
    assert np.abs(ours - theirs).sum() < 0.01 * theirs.sum()


def test_stacks_that_take_turns_keep_their_order(monkeypatch, random):
    monkeypatch.setattr("spirula.gpu.batches._LBP_IMAGES", 2)
    stack = pictures(random, 7)
    for images in (stack, cuda.to_device(stack)):
        assert np.array_equal(spirula.describe(images, "lbp", device="cuda"), spirula.describe(stack, "lbp"))


@needs_gpu
def test_a_compiled_kernel_is_loaded_from_the_disk():
    arguments = cuda.device_array(3, np.uint32), cuda.device_array((1, 2))
    _, again = (CudaKernel(_find_invalid_values.function).variant(arguments) for _ in range(2))
    assert again.stats.cache_hits


def test_arrays_of_any_layout_reach_the_gpu(monkeypatch, random):
    monkeypatch.setattr("spirula.gpu.stream._COPIED_BYTES", 1)
    stream, stack = Stream(), pictures(random, 5)[:, ::-2].transpose(0, 2, 1)
    assert np.array_equal(stream.get(stream.put(stack[np.newaxis])), stack[np.newaxis])
    assert np.array_equal(stream.get(stream.put_stack(list(stack), threads=3)), stack)


def test_invalid_values_are_found_in_their_own_parts():
    stream, values = Stream(), np.array([[1, 2], [np.inf, 2], [1, -3]], np.float32)
    assert stream.invalid_values(stream.put(values), 3).tolist() == [[0, 0], [np.inf, 0], [0, -3]]


def test_a_pool_lends_a_block_again_only_after_taking_it_back():
    pool = Pool(np.empty)
    kept, passing = pool.take((3,), np.uint8), pool.take((300, 400), np.float32)
    pool.take_back(keep=1)
    later = pool.take((7, 9), np.float64)
    assert np.shares_memory(later, passing)
    assert not np.shares_memory(later, kept)
    pool.take_back()
    pool.trim(100_000)
    assert np.shares_memory(pool.take((3,), np.uint8), kept)
    assert not np.shares_memory(pool.take((3,), np.uint8), passing)


def test_an_array_on_another_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(cuda, "get_current_device", lambda: SimpleNamespace(id=0), raising=False)
    with pytest.raises(OptionError, match="on GPU 1"):
        _require_current_device(SimpleNamespace(device=SimpleNamespace(index=1)))


@needs_gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_other_libraries_arrays_are_used_in_place(library, random):
    module, stack = pytest.importorskip(library), pictures(random, 5, (3,))
    on_device = module.asarray(stack) if library == "cupy" else module.asarray(stack).cuda()
    assert np.array_equal(spirula.describe(on_device, "s4lbp", device="cuda"), spirula.describe(stack, "s4lbp"))


@pytest.mark.parametrize("metric", ["l1", "l2", "canberra", "chi2"])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_nearest_equals_the_cpus(metric, kind, random):
    queries, database = (random.random((rows * SIDE, 5 * SIDE)).astype(kind).clip(0.3) - kind(0.3) for rows in (3, 9))
    expected = spirula.nearest(queries, database, 4, metric)
    for stored in (database, cuda.to_device(database)):
        distances, rows = spirula.nearest(queries, stored, 4, metric, device="cuda")
        np.testing.assert_allclose(distances, expected[0], rtol=1e-5)
        assert np.array_equal(rows, expected[1])
    with pytest.raises(spirula.SpirulaError, match="negative"):
        spirula.nearest(queries, -database, 4, "chi2", device="cuda")


def test_models_and_indexes_pass_between_devices(run, tmp_path):
    for kind in ("grain", "stripes"):
        for seed in range(2):
            save(f"photos/{kind}/{seed}.png", texture(kind, seed, (12, 12)))
    save("photos/grain/tiny.png", np.eye(2, dtype=np.uint8))
    assert "tiny.png: the image is too small" in run("index", "photos", "-d", "lbp", "--device", "cuda")[2]
    with spirula.Index("spirula.index") as index:
        assert index.search("photos/stripes/1.png", 1) == [(tmp_path / "photos/stripes/1.png", 0)]
    run("train", "photos", "-o", "a.model", "-d", "lbp", "--skip-unreadable", "--device", "cuda")
    assert run("predict", "a.model", "photos/stripes") == run(
        "predict", "a.model", "photos/stripes", "--device", "cuda"
    )


def test_what_cannot_run_on_a_gpu_is_an_error(monkeypatch):
    with pytest.raises(OptionError, match="does not run on the GPU"):
        spirula.describe([np.eye(40)], "hog", device="cuda")
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    monkeypatch.setattr(sys.modules["spirula.gpu"], "find_spec", lambda name: True)
    with pytest.raises(spirula.SpirulaError, match="no CUDA GPU"):
        spirula.describe([np.eye(40)], "lbp", device="cuda")
    monkeypatch.setattr(sys.modules["spirula.gpu"], "find_spec", lambda name: None)
    with pytest.raises(OptionError, match=r"spirula\[gpu\]"):
        spirula.nearest([[1]], [[1]], device="cuda")


def assert_agree(spec, ours, theirs):
    errors = np.abs(ours - theirs).sum(axis=1) / np.abs(theirs).sum(axis=1)
    assert errors.max() <= (0.001 if spec == "texture" else 0)


def untidy(kind, random):
    """Grey and colour photographs of odd sizes, some with masks, and some neighbours of one shape."""
    photo = np.tile(photograph("coffee"), (12, 16, 1))
    shapes = [(17, 19), (33, 1025), (1031, 41), *[(481, 643)] * 3, (257, 255), (3001, 4003)]
    images = [photo[7 * n :, 11 * n :][:height, :width] for n, (height, width) in enumerate(shapes)]
    images += [image[..., 1] for image in images] + [np.full((99, 101), 200, np.uint8)]
    if kind == "uint16":
        images = [image * np.uint16(256) + random.integers(256, size=image.shape, dtype=kind) for image in images]
    elif kind != "uint8":
        images = [(image / 255).astype(kind) for image in images]
    disc = np.hypot(*(np.indices((481, 643)) - 230)) < 201
    masks = [None] * len(images) + [disc, ~disc, random.random(disc.shape) < 0.9]
    return [*images, images[3], images[11], images[12]], masks


@needs_gpu
@pytest.mark.parametrize("kind", ["uint8", "uint16", "float32", "float64"])
@pytest.mark.parametrize("spec", ["lbp", "s4lbp", "lbp:points=16,radius=2,mapping=u2,grid=3", "texture"])
def test_large_and_untidy_images_agree(spec, kind, random):
    images, masks = untidy(kind, random)
    theirs = spirula.describe(images, spec, masks=masks)
    for given in (images, [cuda.to_device(np.ascontiguousarray(image)) for image in images]):
        ours = spirula.describe(given, spec, device="cuda", masks=masks)
        assert_agree(spec, ours, theirs)


@needs_gpu
@pytest.mark.parametrize("spec", ["lbp", "s4lbp", "texture"])
def test_many_images_agree_while_other_threads_use_the_gpu(spec):
    stack = np.stack([texture(KINDS[seed % 4], seed, (61, 67)) for seed in range(2500)])
    theirs = spirula.describe(stack, spec)
    with ThreadPoolExecutor(4) as pool:
        given = [stack, cuda.to_device(stack)] * 2
        for ours in pool.map(lambda images: spirula.describe(images, spec, device="cuda"), given):
            assert_agree(spec, ours, theirs)


@needs_gpu
@pytest.mark.parametrize("metric", ["l1", "l2", "canberra", "chi2"])
def test_nearest_agrees_in_a_large_database(metric, random):
    queries, database = (random.random((rows, 333), np.float32) for rows in (1100, 60_001))
    database[[5, 30_000, 60_000]] = queries[0]
    expected = spirula.nearest(queries, database, 20, metric)
    for stored in (database, cuda.to_device(database)):
        distances, rows = spirula.nearest(queries, stored, 20, metric, device="cuda")
        np.testing.assert_allclose(distances, expected[0], rtol=1e-5)
        assert rows[0, :3].tolist() == [5, 30_000, 60_000]
        assert (rows == expected[1]).mean() > 0.995  # rounding may swap two rows that all but tie


@needs_gpu
def test_texture_trains_and_indexes_as_on_the_cpu(tmp_path):
    folder, (unseen, labels) = write_classes(tmp_path / "photos", KINDS, 10), textures(KINDS, 5, first=50)
    hits = []
    for device, other in (("cuda", "cpu"), ("cpu", "cuda")):
        assert [each.label for each in spirula.train(folder, device=device).predict(unseen, device=other)] == labels
        with spirula.Index(tmp_path / f"{device}.index", "texture") as index:
            index.update(folder, device=device)
            hits.append([index.search(image, 1, rerank=False)[0][0] for image in unseen])
    assert hits[0] == hits[1]
