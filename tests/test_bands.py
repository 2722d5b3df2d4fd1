"""Images of any number of bands."""

import json

import numpy as np
import pytest
import rasterio
from samples import KINDS, geotiff, photograph, texture

import spirula
from spirula.errors import ImageError, OptionError

pytestmark = pytest.mark.slow

CLASSES = KINDS[1:]


def scene(kind, seed, bands=6, shape=(64, 64)):
    """Only the last band but one tells the classes apart. The others hold any texture."""
    kinds = np.random.default_rng([seed, KINDS.index(kind)]).choice(KINDS, bands).tolist()
    planes = [texture(kind if band == bands - 2 else kinds[band], 100 * band + seed, shape) for band in range(bands)]
    return np.dstack(planes).astype(np.uint16) * 30 + 100


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for kind in CLASSES:
        for seed in range(8):
            geotiff(folder / kind / f"{seed}.tif", scene(kind, seed), nodata=0)
    return folder


@pytest.fixture(scope="module")
def six(scenes):
    return spirula.train(scenes)


def test_a_short_last_axis_is_bands_and_a_long_one_a_stack_unless_it_is_wrapped():
    assert len(spirula.describe(np.ones((20, 20, 15)), "lbp")) == 1
    assert len(spirula.describe(np.ones((20, 20, 16)), "lbp")) == 20
    assert len(spirula.describe([np.ones((20, 20, 16))], "lbp")) == 1


@pytest.mark.parametrize("bands", [2, 4, 5, 40])
def test_texture_uses_every_band_and_keeps_its_length(bands):
    image = scene("grain", 0, bands, (32, 32))
    [before] = spirula.describe([image])
    assert len(before) == spirula.descriptor("texture").size
    for band in (0, bands // 2, bands - 1):
        changed = image.copy()
        changed[..., band] = image[::-1, :, band]
        assert not np.allclose(spirula.describe([changed])[0], before, atol=1e-4)


def test_the_vector_with_bands_apart_starts_with_the_plain_one():
    for image in (scene("dots", 0), photograph()):
        plain, apart = (spirula.describe(image, f"texture:bands={count}")[0] for count in (0, image.shape[2]))
        first = spirula.descriptor("texture:revision=1").size
        assert np.array_equal(np.r_[apart[:first], apart[first - len(plain) :]], plain)


def test_training_finds_the_band_that_matters(six, tmp_path):
    assert max(six.weights, key=six.weights.get) == "band 5"
    six.save(tmp_path / "model")
    found = spirula.load_model(tmp_path / "model", "texture").predict([scene(kind, 50) for kind in CLASSES])
    assert [(each.label, each.unknown) for each in found] == [(kind, False) for kind in CLASSES]


def test_training_tells_classes_apart_by_their_spectra_alone():
    gains = {"leaf": (1, 1, 0.7, 1.6), "paint": (1, 1, 0.7, 1.1)}
    shots = [texture("grain", seed)[..., np.newaxis] * (1 + seed % 5 / 5) for seed in range(12)]
    images = [shot * gain for gain in gains.values() for shot in shots]
    assert spirula.evaluate_classification(images, np.repeat(list(gains), 12), splits=2).accuracy == 1


def test_a_model_says_which_bands_it_needs(six, model):
    with pytest.raises(ImageError, match="it has 3 bands, and the model needs 6 bands"):
        six.predict(photograph())
    with pytest.raises(ImageError, match=r"it has 6 bands, and the model needs grey or RGB.*--bands"):
        model.map(scene("dots", 0))
    with pytest.raises(OptionError, match="needs 6 bands"):
        six.predict(scene("dots", 0), bands=[1, 2])
    assert model.predict(scene("dots", 50) // 30, bands=[5])[0].label == "dots"
    assert six.predict(scene("dots", 50)[..., ::-1], bands="6,5,4,3,2,1")[0].label == "dots"


def test_a_model_remembers_the_bands_that_were_chosen(run, scenes):
    run("train", scenes, "--bands", "5,1", "-o", "a.model")
    assert json.loads(run("info", "a.model", "--json")[1])["bands"] == "6 bands, of which it uses 5,1"
    geotiff("six.tif", scene("dots", 50))
    geotiff("two.tif", scene("dots", 50)[..., [4, 0]])
    assert "dots" in run("predict", "a.model", "six.tif")[1]
    assert "needs 6 bands, of which it uses 5,1" in run("predict", "a.model", "two.tif")[2]
    assert "dots" in run("predict", "a.model", "two.tif", "--bands", "1-2")[1]
    assert "no band 7" in run("train", scenes, "--bands", "7", "-o", "b.model")[2]


def test_photo_takes_the_bands_that_the_file_calls_red_green_and_blue(tmp_path):
    cat = photograph()
    path = geotiff(tmp_path / "a.tif", np.dstack([cat[::-1, :, 0], cat[..., ::-1], cat[:, ::-1, 0]]))
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [rasterio.enums.ColorInterp[name] for name in ("gray", "blue", "green", "red", "undefined")]
    for source in (path, np.dstack([cat, cat[::-1, :, 0]])):
        assert np.array_equal(spirula.describe(source, "photo"), spirula.describe(cat, "photo"))


def test_a_scene_with_no_data_is_mapped_in_its_place(six, run):
    pixels = np.hstack([scene(kind, 60, shape=(160, 160)) for kind in CLASSES])
    gap = np.add(*np.indices(pixels.shape[:2])) < 150
    six.save("a.model")
    geotiff("a.tif", np.where(gap[..., np.newaxis], 0, pixels), nodata=0)
    result = json.loads(run("map", "a.model", "a.tif", "--window", 48, "--labels", "b.tif", "-o", "b.png", "--json")[1])
    truth = np.where(gap, 0, np.repeat([result["values"][kind] for kind in CLASSES], 160))
    assert result["nodata"] == pytest.approx(gap.mean())
    expected = {kind: np.mean(truth[~gap] == value) for kind, value in result["values"].items()}
    assert result["shares"] == pytest.approx(expected, abs=0.04)
    with rasterio.open("a.tif") as source, rasterio.open("b.tif") as labels:
        assert (labels.crs, labels.transform) == (source.crs, source.transform)
        assert np.mean(labels.read(1) == truth) > 0.93
        assert not labels.read(1)[gap].any()
        assert np.array_equal(labels.dataset_mask() == 0, gap)
