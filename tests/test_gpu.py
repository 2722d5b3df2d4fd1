"""These run on a GPU if there is one, and otherwise under Numba's simulator, which is slow: hence the tiny images."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numba import config, cuda
from samples import photograph, save, texture

import spirula
from spirula.batch import describe_each
from spirula.errors import ImageError, OptionError
from spirula.gpu.card import Card, _clear, _require_this_card
from spirula.gpu.memory import Pool
from spirula.gpu.translation import CardKernel

SIDE = 1 if config.ENABLE_CUDASIM else 14  # times the smallest useful size
QUICK = "texture:keep_scale=true,revision=1"  # it has no enlarged scale and no moments


def pictures(random, count=2, channels=()):
    return random.integers(5, size=(count, 9 * SIDE, 16 * SIDE, *channels), dtype=np.uint8)


@pytest.mark.parametrize(
    "spec",
    [
        *("lbp", "elbp:mapping=u2,grid=2", "s4lbp", "s2lbp:mapping=ri"),
        *("lbp:points=16,radius=2", "lbp:points=24,radius=3,mapping=u2", "custom-lbp:offsets=0 1;-1.5 0.25"),
    ],
)
def test_lbp_histograms_equal_the_processors(spec, random):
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
    monkeypatch.setattr("spirula.gpu.texture._JOINED_IMAGES", 1)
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
def test_floats_are_rounded_as_on_the_processor(kind, random):
    # Every colour is within a few roundings of every other, so that a fused multiplication would change the codes.
    images = (0.7 + pictures(random, 1, (3,)) * np.finfo(kind).eps).astype(kind)
    assert np.array_equal(spirula.describe(images, "lbp", device="cuda"), spirula.describe(images, "lbp"))


def test_arrays_on_the_card_are_used_there(random):
    stack = pictures(random, 3) / np.float32(4)
    expected, there = spirula.describe(stack, "lbp"), cuda.to_device(stack)
    assert np.array_equal(spirula.describe(there, "lbp", device="cuda"), expected)
    assert np.array_equal(spirula.describe([there[2], stack[0]], "lbp", device="cuda"), expected[[2, 0]])
    with pytest.raises(OptionError, match="on the GPU"):
        spirula.describe([there[0]], "lbp")
    with pytest.raises(ImageError, match="no pixel with data"):
        spirula.describe(cuda.to_device(stack * np.nan), "lbp", device="cuda")


def test_nan_on_the_card_is_left_out_of_its_own_image_alone(random):
    stack = pictures(random, 3) / np.float32(4)
    stack[1, :3] = np.nan
    assert np.array_equal(spirula.describe(cuda.to_device(stack), "lbp", device="cuda"), spirula.describe(stack, "lbp"))


def test_boolean_masks_may_be_on_the_card(random):
    stack = pictures(random)
    found = spirula.describe(cuda.to_device(stack), "lbp", device="cuda", masks=cuda.to_device(stack > 1))
    assert np.array_equal(found, spirula.describe(stack, "lbp", masks=stack > 1))


def test_a_range_is_settled_on_the_card_as_on_the_host():
    picture = texture("grain", shape=(17 * SIDE, 17 * SIDE))
    stack = np.stack([picture, picture / 255], dtype=np.float32)
    ours, theirs = spirula.describe(cuda.to_device(stack), QUICK, device="cuda"), spirula.describe(picture, QUICK)
    assert np.abs(ours - theirs).sum(axis=1).max() < 0.01 * theirs.sum()


def test_a_very_wide_image_is_turned_as_on_the_processor(monkeypatch):
    monkeypatch.setattr("spirula.descriptors.texture._WIDEST", 16)
    stack = np.stack([texture(kind, shape=(16 * SIDE, 17 * SIDE)) for kind in ("grain", "stripes")])
    ours, theirs = spirula.describe(cuda.to_device(stack), QUICK, device="cuda"), spirula.describe(stack, QUICK)
    assert np.abs(ours - theirs).sum() < 0.01 * theirs.sum()


def test_stacks_that_take_turns_keep_their_order(monkeypatch, random):
    monkeypatch.setattr("spirula.gpu.batches._LBP_IMAGES", 2)
    stack = pictures(random, 7)
    for images in (stack, cuda.to_device(stack)):
        assert np.array_equal(spirula.describe(images, "lbp", device="cuda"), spirula.describe(stack, "lbp"))


def test_a_compiled_kernel_is_loaded_from_the_disk():
    if config.ENABLE_CUDASIM:
        pytest.skip("needs a GPU")
    arguments = (cuda.device_array(3, np.uint32),)
    _, again = (CardKernel(_clear.function).variant(arguments) for _ in range(2))
    assert again.stats.cache_hits


def test_an_upload_never_has_a_stride_of_zero(monkeypatch):
    monkeypatch.setattr(cuda, "to_device", lambda array, stream: array)
    assert Card().put(np.eye(3)[np.newaxis]).strides == (72, 24, 8)


def test_a_pool_lends_a_block_again_only_after_taking_it_back():
    pool = Pool(np.empty)
    kept, passing = pool.take((3,), np.uint8), pool.take((300, 400), np.float32)
    pool.take_back(but=1)
    later = pool.take((7, 9), np.float64)
    assert np.shares_memory(later, passing)
    assert not np.shares_memory(later, kept)
    pool.take_back()
    pool.trim(100_000)
    assert np.shares_memory(pool.take((3,), np.uint8), kept)
    assert not np.shares_memory(pool.take((3,), np.uint8), passing)


def test_an_array_on_another_card_is_refused(monkeypatch):
    monkeypatch.setattr(cuda, "get_current_device", lambda: SimpleNamespace(id=0), raising=False)
    with pytest.raises(OptionError, match="on GPU 1"):
        _require_this_card(SimpleNamespace(device=SimpleNamespace(index=1)))


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_other_libraries_arrays_are_used_in_place(library, random):
    if config.ENABLE_CUDASIM:
        pytest.skip("needs a GPU")
    module, stack = pytest.importorskip(library), pictures(random, 5, (3,))
    there = module.asarray(stack) if library == "cupy" else module.asarray(stack).cuda()
    assert np.array_equal(spirula.describe(there, "s4lbp", device="cuda"), spirula.describe(stack, "s4lbp"))


@pytest.mark.parametrize("metric", ["l1", "l2", "canberra", "chi2"])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_nearest_equals_the_processors(metric, kind, random):
    queries, database = (random.random((rows * SIDE, 5 * SIDE)).astype(kind).clip(0.3) - kind(0.3) for rows in (3, 9))
    expected = spirula.nearest(queries, database, 4, metric)
    for stored in (database, cuda.to_device(database)):
        distances, rows = spirula.nearest(queries, stored, 4, metric, device="cuda")
        np.testing.assert_allclose(distances, expected[0], rtol=1e-5)
        assert np.array_equal(rows, expected[1])
    with pytest.raises(spirula.SpirulaError, match="negative"):
        spirula.nearest(queries, -database, 4, "chi2", device="cuda")


def test_models_and_indexes_pass_between_processors(run, tmp_path):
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
