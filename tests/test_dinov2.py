import copy
import sys

import numpy as np
import pytest
from samples import photograph, save

import spirula
from spirula.baselines import dinov2
from spirula.classify import variants
from spirula.descriptors.windows import Window
from spirula.errors import OptionError
from spirula.maps.texture import windows


@pytest.fixture(scope="module")
def network():
    pytest.importorskip("transformers", reason="needs the extra 'neural'")
    return spirula.descriptor("dinov2")


def test_the_real_model_knows_what_is_alike(network):
    cat, coffee = photograph("cat"), photograph("coffee")
    images = [cat, cat[:, ::-1, 1], coffee, coffee[::2, ::2] / 255, cat[:40, :30]] * 4
    vectors = spirula.describe(images, network, jobs=2)
    assert (vectors.shape, vectors.dtype) == ((20, 3072), np.float32)
    assert spirula.nearest(vectors[:4], vectors[:4], 2)[1][:, 1].tolist() == [1, 0, 3, 2]
    np.testing.assert_allclose(vectors[2], network(coffee), atol=1e-4)


def test_a_folder_serves_as_the_model_of_an_index(network, tmp_path):
    dinov2._network(network.model).save_pretrained(tmp_path / "My Model")
    for name in ("cat", "coffee"):
        save(tmp_path / "photos" / f"{name}.png", photograph(name))
    (tmp_path / "photos/broken.png").touch()
    with spirula.Index(tmp_path / "index", f"DINOv2:model={tmp_path / 'My Model'}") as index:
        assert len(index.update(tmp_path / "photos").skipped) == 1
    with spirula.Index(tmp_path / "index") as index:
        assert index.search(photograph("coffee")[50:, ::-1], 1)[0].path.name == "coffee.png"


def test_a_checkpoint_in_bfloat16_gives_nearly_the_same_vectors(network, tmp_path):
    copy.deepcopy(dinov2._network(network.model)).bfloat16().save_pretrained(tmp_path)
    assert spirula.descriptor("dinov2", model=tmp_path)(photograph()) @ network(photograph()) > 0.99


def test_a_missing_extra_or_a_strangers_model_is_named(monkeypatch):
    with pytest.raises(OptionError, match="neither a folder"):
        spirula.descriptor("dinov2:model=someone/something")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(OptionError, match=r"spirula\[neural\]"):
        spirula.descriptor("dinov2:model=facebook/dinov2-base")(np.eye(9))


def test_patches_are_pooled_under_masks_and_windows(network):
    grass, brick = (photograph(name)[:224, :224] for name in ("grass", "brick"))
    image, patches = np.hstack([grass[:, :112], brick[:, :112]]), network.parts["patches"]
    wholes = np.array([network(each)[patches] for each in (grass, brick)])
    masked = network(image, np.tri(224, k=-112, dtype=bool) | np.eye(224, dtype=bool))[patches]
    pooled = network.window_views(image, [Window.square(y, x, 112) for y in (0, 112) for x in (0, 112)], 112, np.eye(4))
    _, nearest = spirula.nearest([masked, *pooled[..., patches].reshape(4, -1)], wholes, 1)
    assert nearest.ravel().tolist() == [0, 0, 1, 0, 1]
    assert not pooled[..., network.parts["scene"]].any()
    assert network.patches(image[:70]).shape == (5, 16, 4, 384)


def test_a_map_takes_one_pass_over_a_tile(network, monkeypatch):
    # Training is most of this test's time, so it gets fewer crops and a smaller input. Windows keep their size.
    monkeypatch.setattr(variants, "_CROPS", (16, 16))
    monkeypatch.setattr(dinov2, "_SIDE", 56)
    photos = [photograph(name) for name in ("grass", "brick")]
    model = spirula.train(
        [photo[:64, x : x + 64] for photo in photos for x in (0, 99, 199)], [0] * 3 + [1] * 3, network
    )
    monkeypatch.setattr(windows, "at_known_scale", lambda reader, *others: reader)
    real_run = dinov2.Dinov2._run
    passes = []

    def counting_run(self, inputs):
        passes.append(len(inputs))
        return real_run(self, inputs)

    monkeypatch.setattr(dinov2.Dinov2, "_run", counting_run)
    labels = model.map(np.hstack([photo[300:396, :96] for photo in photos]), 48).labels
    assert passes == [1]
    assert np.mean(labels == np.arange(192) // 96) > 0.85


def test_an_inspector_finds_a_foreign_patch_and_is_stored(network, monkeypatch, tmp_path):
    monkeypatch.setattr("spirula.inspection.network._SIDE", 112)
    *tiles, clean = (photograph("brick")[y : y + 96, x : x + 96] for y in (0, 100, 200) for x in (0, 100, 200))
    spirula.train_inspector(tiles, descriptor="dinov2").save(tmp_path / "model")
    flawed = clean.copy()
    flawed[30:66, 30:66] = photograph("grass")[:36, :36]
    good, bad = spirula.load_model(tmp_path / "model").inspect([clean, flawed])
    assert bad.score > good.score + 2
    assert bad.heat[30:66, 30:66].max() == bad.score
