import json
import pickle

import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from samples import geotiff, photograph, save, stack
from skimage import feature

import spirula
from spirula.descriptors.cooccurrence import ANGLES, PROPERTIES
from spirula.glcm_maps import scanning
from spirula.maps import tiff_files


def window_by_window(image, valid, window, levels, distance=1, angles=ANGLES):
    """Pixels without data get a level of their own, whose row and column are then dropped."""
    found, reach = np.full((*image.shape, len(PROPERTIES)), np.nan), window // 2
    for y, x in zip(*np.nonzero(valid), strict=True):
        patch = np.where(valid, image, levels)[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
        counts = feature.graycomatrix(patch, [distance], angles, levels + 1, symmetric=True)[:-1, :-1]
        if (counts := counts[..., counts.any(axis=(0, 1, 2))]).size:
            found[y, x] = [feature.graycoprops(counts, name).mean() for name in PROPERTIES]
    return found


@given(
    shape=st.tuples(st.integers(1, 7), st.integers(1, 9)),
    window=st.sampled_from([3, 5, 11]),
    levels=st.sampled_from([2, 6, 32]),
    distance=st.sampled_from([1, 2]),
    angles=st.sampled_from([ANGLES, [-1.0], [np.pi, 4.0]]),
    gaps=st.sampled_from([0, 0.4]),
)
def test_the_map_equals_scikit_image_window_by_window(shape, window, levels, distance, angles, gaps):
    random = np.random.default_rng(shape)
    image, valid = random.integers(levels, size=shape), random.random(shape) >= gaps
    found = spirula.glcm_map(
        np.where(valid, image, np.nan), window, levels, PROPERTIES, distance=distance, angles=angles
    )
    np.testing.assert_allclose(found, window_by_window(image, valid, window, levels, distance, angles), atol=1e-9)


def test_a_flat_window_is_exactly_flat():
    found = spirula.glcm_map(np.full((9, 9), 29), properties=["variance", "entropy", "correlation", "energy"])
    assert (found == [0, 0, 1, 1]).all()


def test_tiles_threads_and_boxes_change_nothing(monkeypatch):
    image, mask = photograph("gravel")[:70, :90] // 8, np.hypot(*np.indices((70, 90))) > 45
    whole = spirula.glcm_map(image, properties=PROPERTIES, mask=mask)
    assert np.array_equal(np.isnan(whole[..., 0]), ~mask)
    monkeypatch.setattr(scanning, "TILE", 20)
    assert np.array_equal(spirula.glcm_map(image, properties=PROPERTIES, mask=mask, jobs=3), whole, equal_nan=True)
    part = spirula.glcm_map(image, properties=PROPERTIES, mask=mask, box=(25, 3, 90, 50))
    assert np.array_equal(part, whole[3:50, 25:], equal_nan=True)


def test_every_form_of_a_picture_gets_the_same_levels():
    grey = photograph("brick")[:40, :50]
    expected = spirula.glcm_map(grey // 8)
    for form in (grey // 8, grey, grey.astype(np.uint16) * 257, grey / np.float32(255), np.dstack([grey] * 3)):
        assert np.array_equal(spirula.glcm_map(form, value_range="auto"), expected)


def test_bright_targets_and_an_undeclared_fill_do_not_set_the_range(random):
    decibels = random.uniform(-25, -5, (60, 80))
    decibels[random.random(decibels.shape) < 0.008], decibels[:, 60:] = random.uniform(100, 200), -9999
    decibels[::15, ::15] += random.uniform(100, 200, (4, 6)) * (decibels[::15, ::15] > -99)
    found = spirula.glcm_map(decibels, 59, properties=["mean", "std"], value_range="auto")[30, 30]
    assert found == pytest.approx([15.5, 32 / 12**0.5], abs=0.7)


def test_a_range_that_leaves_one_level_is_pointed_out(random, caplog):
    spirula.glcm_map(random.random((20, 20)), value_range=(0, 255))
    assert "100% of the pixels fall in one level" in caplog.text


def test_a_scenes_values_are_those_that_gdal_gives(tmp_path, random):
    values = random.integers(1, 8, (20, 30), np.uint8)
    geotiff(tmp_path / "packed.tif", values * np.uint16(256), nbits=11)
    with rasterio.open(geotiff(tmp_path / "palette.tif", values, photometric="palette"), "r+") as file:
        file.write_colormap(1, {index: (index * 97 % 256, 30, 200) for index in range(8)})
    expected = spirula.glcm_map(values, levels=8)
    assert np.array_equal(spirula.glcm_map(tmp_path / "packed.tif", levels=8, value_range=(0, 2048)), expected)
    assert np.array_equal(spirula.glcm_map(tmp_path / "palette.tif", levels=8), expected)
    sent = pickle.loads(pickle.dumps(spirula.open_image(tmp_path / "palette.tif").unconverted()))
    assert np.array_equal(sent.read(), values)
    geotiff(tmp_path / "rgb.tif", np.dstack([values * (values > 2), values, values]), nodata=0)
    assert np.array_equal(np.isnan(spirula.glcm_map(tmp_path / "rgb.tif", bands=[1]))[..., 0], values <= 2)


def test_the_command_keeps_a_system_from_a_sidecar_and_rpcs(run, tmp_path):
    ones = [1.0] + [0.0] * 19
    rpcs = rasterio.rpc.RPC(0, 1, 45, 1, ones, ones, 5, 5, 9, 1, ones, ones, 5, 5, 0.5, 0.5)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 500, 0, -30, 900), "rpcs": rpcs}
    with rasterio.open("scene.tif", "w", "GTiff", 9, 9, 1, dtype="uint8", **place) as file:
        file.write(np.eye(9, dtype=np.uint8), 1)
    system = f"<PAMDataset><SRS>{rasterio.CRS.from_epsg(8857).to_wkt(version='WKT2_2019')}</SRS></PAMDataset>"
    (tmp_path / "scene.tif.aux.xml").write_text(system, "utf-8")
    assert run("glcm", "scene.tif", "-o", "out.tif")[0] == 0
    with rasterio.open("scene.tif") as given, rasterio.open("out.tif") as written:
        assert given.crs.to_epsg() == 8857
        assert (written.crs, written.transform, written.rpcs) == (given.crs, given.transform, given.rpcs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": 4}, "whole numbers from 0 to 3"),
        ({"window": 8}, "odd number"),
        ({"window": 3, "distance": 3}, "fit in the window"),
        ({"properties": ["entropie"]}, "did you mean 'entropy'"),
        ({"value_range": (5, 5)}, "a higher one"),
        ({"image": np.zeros((9, 9, 5), np.uint16)}, "5 bands; choose one"),
        ({"image": np.zeros((1, 20, 20), np.uint8), "bands": [1]}, "as rasterio does"),
        ({"image": np.full((9, 9), np.nan), "value_range": "auto"}, "no pixel with data"),
        ({"angles": [0, 45, 90]}, "wrong unit"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(spirula.SpirulaError, match=message):
        spirula.glcm_map(**{"image": np.arange(25).reshape(5, 5)} | options)


@pytest.mark.parametrize("untiled_values", [0, 10**6])
def test_the_command_keeps_a_scenes_place_and_its_gaps(run, tmp_path, random, monkeypatch, untiled_values):
    monkeypatch.setattr(tiff_files, "_MOST_UNTILED_VALUES", untiled_values)
    scene = random.integers(1, 3000, (30, 530, 4), np.int16)
    scene[:10, :20] = -9999
    geotiff(tmp_path / "scene.tif", scene, nodata=-9999)
    options = ["--band", "3", "--range", "0,3000", "--window", "5", "--properties", "contrast,asm"]
    assert run("glcm", "scene.tif", "-o", "out.tif", *options)[0] == 0
    expected = spirula.glcm_map(np.ma.masked_less(scene[..., 2], 0), 5, 32, ["contrast", "ASM"], value_range=(0, 3000))
    with rasterio.open("scene.tif") as given, rasterio.open("out.tif") as written:
        assert (written.crs, written.transform) == (given.crs, given.transform)
        assert written.descriptions == ("contrast", "ASM")
        assert np.array_equal(written.read_masks(1), given.read_masks(3))
        np.testing.assert_allclose(np.moveaxis(written.read(), 0, 2), expected, 1e-6)


def test_the_command_says_its_range_and_replaces_no_strangers_file(run, tmp_path):
    save(tmp_path / "cat.png", photograph("cat")[:40, :40])
    stack(tmp_path / "pages.tif", [photograph("brick")[:20, :20]] * 2)
    assert json.loads(run("glcm", "cat.png", "-o", "a.tif", "--json")[1])["range"] == [0, 255]
    assert tifffile.imread("a.tif").shape == (40, 40, 6)
    assert "--force" in run("glcm", "cat.png", "-o", "pages.tif")[2]
    assert "stack of 2 pages" in run("glcm", "pages.tif", "-o", "a.tif")[2]
    assert run("glcm", "pages.tif", "--page", 1, "--properties", "mean", "-o", "a.tif")[0] == 0
    assert tifffile.imread("a.tif").shape == (20, 20)
