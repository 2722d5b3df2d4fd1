"""TIFF and its relatives, by region and level. GDAL writes most of the files, as an independent witness."""

import os
import pickle
import time
import tracemalloc

import cv2
import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import geotiff, photograph, save, stack, texture

import spirula
from spirula.errors import ImageError, OptionError
from spirula.images.display import for_display


def cube(bands, kind=np.uint8, shape=(70, 90)):
    planes = [texture("grain", seed, shape) for seed in range(bands)]
    return (np.dstack(planes).astype(kind) * (1 if kind == np.uint8 else 37)).squeeze()


@pytest.mark.parametrize("bands", [1, 2, 3, 4, 6, 20])
@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.int16, np.float32])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"interleave": "band", "compress": "lzw", "predictor": 2},
        {"tiled": True, "blockxsize": 32, "blockysize": 16, "compress": "zstd", "bigtiff": "yes", "endianness": "big"},
        {"interleave": "band", "endianness": "big"},
    ],
)
def test_a_geotiff_gives_every_band_whole_and_by_region(options, kind, bands, tmp_path):
    pixels = cube(bands, kind)
    raster = spirula.open_image(path := geotiff(tmp_path / "a.tif", pixels, **options))
    assert (raster.shape, raster.dtype, raster.pages, raster.levels) == (pixels.shape, kind, 1, 1)
    assert (raster.pixel_size, raster.pixel_unit, raster.nodata) == ((30, 30), "m", None)
    np.testing.assert_array_equal(spirula.read_image(path), pixels, strict=True)
    np.testing.assert_array_equal(raster.read((31, 17, 80, 70)), pixels[17:, 31:80], strict=True)


@pytest.mark.parametrize("coding", ["jpeg2000", "jpegxl", "lerc", "webp", "png", "packbits", "lzma"])
def test_every_coding_of_tiles_is_read(coding, tmp_path):
    options = {"compressionargs": {"lossless": True}} if coding in ("jpegxl", "webp") else {}
    tifffile.imwrite(tmp_path / "a.tif", cube(3), compression=coding, tile=(32, 32), **options)
    assert np.array_equal(spirula.read_image(tmp_path / "a.tif"), cube(3))


@pytest.mark.parametrize(("mode", "coding"), [("1", "group4"), ("YCbCr", None), ("RGB", "jpeg"), ("P", "tiff_lzw")])
def test_what_paint_programs_and_scanners_write_is_read_as_pillow_reads_it(mode, coding, tmp_path):
    Image.fromarray(photograph()).convert(mode).save(tmp_path / "a.tif", compression=coding)
    with Image.open(tmp_path / "a.tif") as picture:
        expected = np.asarray(picture.convert("L" if mode == "1" else "RGB"))
    assert np.abs(spirula.read_image(tmp_path / "a.tif") - expected.astype(int)).mean() < 0.5


@given(st.integers(1, 8), st.lists(st.integers(0, 70), min_size=4, max_size=4, unique=True), st.booleans())
def test_a_region_is_that_part_of_the_upright_whole(tmp_path_factory, orientation, corners, tiled):
    path = tmp_path_factory.mktemp("turned") / "a.tif"
    tifffile.imwrite(path, cube(3), tile=(16, 32) if tiled else None, extratags=[(274, "H", 1, orientation)])
    (left, right), (top, bottom), raster = sorted(corners[:2]), sorted(corners[2:]), spirula.open_image(path)
    assert np.array_equal(raster.read((left, top, right, bottom)), raster.read()[top:bottom, left:right])


def test_overviews_are_levels_and_an_internal_mask_marks_the_data(tmp_path):
    pixels, valid = cube(3, shape=(300, 400)), np.indices((300, 400))[1] >= 100
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        with rasterio.open(geotiff(tmp_path / "a.tif", pixels, mask=valid, tiled=True), "r+") as file:
            file.build_overviews([2, 5])
        with rasterio.open(tmp_path / "a.tif", overview_level=1) as file:
            smallest = np.moveaxis(file.read(), 0, 2)
    raster = spirula.open_image(tmp_path / "a.tif")
    assert (raster.pages, raster.level_shapes) == (1, [(300, 400), (150, 200), (60, 80)])
    assert np.array_equal(raster.read((10, 5, 70, 50), level=2), smallest[5:50, 10:70])
    assert np.array_equal(raster.read(masked=True).mask[..., 0], ~valid)
    assert raster.read(level=1, masked=True).mask.mean() == 0.25


@pytest.mark.parametrize("coding", ["lerc", "lerc_zstd"])
def test_lerc_keeps_nan(coding, tmp_path):
    pixels = cube(3, np.float32)
    pixels[:20] = pixels[40:43, :, 1] = np.nan
    path = geotiff(tmp_path / "a.tif", pixels, compress=coding, nodata=np.nan)
    np.testing.assert_array_equal(spirula.read_image(path), pixels)


def test_a_no_data_value_or_a_mask_may_lie_beside_the_file(tmp_path):
    valid = np.indices((70, 90))[1] >= 30
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        geotiff(tmp_path / "a.tif", cube(3), mask=valid)
    geotiff(tmp_path / "b.tif", np.where(valid, cube(1, np.int16), -5).astype(np.int16))
    band = '<PAMRasterBand band="1"><NoDataValue>-5.0E+00</NoDataValue></PAMRasterBand>'
    (tmp_path / "b.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    for name in ("a.tif", "b.tif"):
        assert np.array_equal(spirula.open_image(tmp_path / name).pixels().valid, valid)


def test_one_file_of_an_ome_set_is_said_to_be_that(tmp_path, caplog):
    planes = "".join(
        f'<TiffData FirstC="{n}" IFD="0" PlaneCount="1"><UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        for n in range(2)
    )
    sizes = 'SizeX="90" SizeY="70" SizeC="2" SizeZ="1" SizeT="1" DimensionOrder="XYCZT" Type="uint8"'
    text = f'<?xml version="1.0"?><OME UUID="urn:uuid:0"><Image ID="0"><Pixels {sizes}>{planes}</Pixels></Image></OME>'
    tifffile.imwrite(tmp_path / "0.ome.tif", cube(1), description=text, metadata=None)
    assert np.array_equal(spirula.read_image(tmp_path / "0.ome.tif"), cube(1))
    assert "part of an OME set" in caplog.text


def test_a_slides_label_and_thumbnail_are_no_pages(tmp_path):
    tissue, text = photograph("coffee"), "Aperio Image Library v1\r\n"
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        for pixels, note, options in (
            (tissue, "600x400 (128x128)|AppMag = 20|MPP = 0.4990", {"tile": (128, 128)}),
            (tissue[::2, ::2], "thumbnail", {}),
            (tissue[::4, ::4], "level", {"tile": (128, 128)}),
            (tissue[:40, :40], "label 40x40", {"subfiletype": 1}),
            (tissue[:30, :90], "macro 90x30", {"subfiletype": 9}),
        ):
            file.write(pixels, description=text + note, metadata=None, **options)
    raster = spirula.open_image(tmp_path / "a.svs")
    assert (raster.pages, raster.levels, raster.pixel_size, raster.pixel_unit) == (1, 2, (0.499, 0.499), "µm")
    assert np.array_equal(raster.read(level=1), tissue[::4, ::4])


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_channels_are_bands_and_slices_are_pages(kind, tmp_path, random):
    pixels = random.integers(4000, size=(2, 3, 5, 20, 30), dtype=np.uint16)
    metadata = {"axes": "TZCYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", pixels, metadata=metadata, resolution=(4, 2), **{kind: True})
    raster = spirula.open_image(tmp_path / "a.tif", page=4)
    assert (raster.pages, raster.pixel_size, raster.pixel_unit) == (6, (0.25, 0.5), "µm")
    assert np.array_equal(raster.read(), np.moveaxis(pixels[1, 1], 0, 2))


def test_an_ome_pyramid_of_channels(tmp_path):
    pixels = np.moveaxis(cube(3, np.uint16, (128, 160)), 2, 0)
    options = {"tile": (32, 32), "photometric": "minisblack", "compression": "zlib"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(pixels, subifds=1, metadata={"axes": "CYX", "SignificantBits": 14}, **options)
        file.write(pixels[:, ::2, ::2], subfiletype=1, **options)
        file.write(cube(3), metadata={"Name": "thumbnail"})
    raster = spirula.open_image(tmp_path / "a.ome.tif")
    assert (raster.pages, raster.levels, raster.value_range.white) == (1, 2, 16383)
    assert np.array_equal(raster.read((3, 4, 70, 50), 1), np.moveaxis(pixels[:, ::2, ::2], 0, 2)[4:50, 3:70])


@pytest.mark.parametrize(
    "options", [{"truncate": True}, {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}}]
)
def test_a_stack_with_one_directory_has_all_its_pages(options, tmp_path):
    pages = [texture("dots", seed) for seed in range(5)]
    assert np.array_equal(spirula.read_image(stack(tmp_path / "a.tif", pages, **options), page=4), pages[4])


def test_an_array_of_bands_that_tifffile_saved_as_it_is(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", cube(6), photometric="minisblack")
    assert np.array_equal(spirula.read_image(tmp_path / "a.tif"), cube(6))


def test_pages_of_several_sizes_keep_their_order_and_previews_are_dropped(tmp_path):
    pages = [texture("dots", seed, (side, side)) for seed, side in enumerate((96, 48, 96, 20))]
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(pages[0][::5, ::7], subfiletype=1, metadata=None)
        for page in pages:
            file.write(page, metadata=None)
    raster = spirula.open_image(tmp_path / "a.tif")
    assert [raster.select(page).read().tolist() for page in range(raster.pages)] == [each.tolist() for each in pages]


@pytest.mark.parametrize("options", [{}, {"metadata": None, "compression": "zlib"}, {"imagej": True}])
def test_a_stack_that_is_cut_short_is_an_error(options, tmp_path):
    path = stack(tmp_path / "a.tif", [texture("dots", seed) for seed in range(9)], **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ImageError, match="cut short"):
        spirula.open_image(path)


def test_real_transparency_is_not_a_band_and_a_picture_is_never_transparency(tmp_path):
    rgb, (y, x) = photograph()[:200, :200], np.indices((200, 200))
    disc = cv2.blur(255 * (np.hypot(y - 100, x - 100) < 60).astype(np.uint8), (5, 5))
    for alpha in (disc, np.full_like(disc, 255), np.full_like(disc, 128), x.astype(np.uint8)):
        assert spirula.open_image(save(tmp_path / "a.png", np.dstack([rgb, alpha]))).shape == rgb.shape
    assert spirula.open_image(geotiff(tmp_path / "a.tif", np.dstack([rgb, disc]))).shape == rgb.shape
    clouded = np.where((x > 40)[..., np.newaxis], 255, np.dstack([rgb, photograph("grass")[:200, :200]]))
    assert np.array_equal(spirula.read_image(geotiff(tmp_path / "c.tif", clouded)), clouded)
    assert np.array_equal(spirula.read_image(tmp_path / "a.tif", bands="1-4"), np.dstack([rgb, disc]))
    infrared = np.dstack([rgb, photograph("grass")[:200, :200]]) * (x > 120)[..., np.newaxis]
    for source in (infrared, save(tmp_path / "b.png", infrared), save(tmp_path / "b.tif", infrared)):
        assert np.array_equal(spirula.open_image(source).read(), infrared)


@pytest.mark.parametrize(
    ("kind", "value"), [(np.uint8, 0), (np.uint16, 65535), (np.int16, -9999), (np.float32, np.nan)]
)
# With several processes, another one is compiling `texture` at first, so this one starts with `photo`.
@pytest.mark.parametrize("name", ["photo", "lbp", "texture"])
def test_pixels_without_data_are_left_out(name, kind, value, tmp_path):
    pixels = np.maximum(cube(3, kind), 1)
    expected = spirula.describe(pixels[:, 30:], name)
    pixels[:, :30] = value
    found = spirula.describe(geotiff(tmp_path / "a.tif", pixels, nodata=value), name)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_nan_transparent_and_masked_pixels_are_left_out_alike(tmp_path):
    picture, valid = cube(3), np.add(*np.indices((70, 90))) > 40
    expected, hidden = spirula.describe(picture, masks=valid), np.dstack([~valid] * 3)
    clear = save(tmp_path / "a.png", np.dstack([picture * ~hidden, 255 * valid]).astype(np.uint8))
    for source in (clear, np.where(hidden, np.nan, picture / 255), np.ma.masked_array(picture, hidden)):
        assert np.abs(spirula.describe(source) - expected).sum() < 0.01 * expected.sum()
    assert spirula.describe(clear, lambda image: [image.mean()])[0, 0] == pytest.approx(picture.mean(), abs=3)


def test_scattered_dead_pixels_do_not_make_an_image_a_stranger(model, random):
    image = texture("stripes", 50) / 255
    image[random.random(image.shape) < 0.003] = np.nan
    image[40] = np.nan
    assert model.predict(image)[0].label == "stripes"
    assert np.linalg.norm(spirula.describe(image) - spirula.describe(texture("stripes", 50))) < 0.09


@pytest.fixture(scope="module")
def huge(tmp_path_factory):
    """268 megapixels of dots, which is past the limit for one piece. The file is small, as all its tiles are one."""
    path, tile = tmp_path_factory.mktemp("huge") / "a.tif", texture("dots", 50, (512, 512))
    tifffile.imwrite(path, tile, tile=(512, 512), compression="zlib", metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        tags = file.pages.first.tags
        for name in ("TileOffsets", "TileByteCounts"):
            tags[name].overwrite(tags[name].value * 32**2, dtype="I")
        for name in ("ImageWidth", "ImageLength"):
            tags[name].overwrite(32 * 512)
    return path, tile


def test_a_huge_tiff_is_read_and_classified_in_bounded_memory(huge, model):
    path, tile = huge
    tracemalloc.start()
    raster = spirula.open_image(path)
    assert np.array_equal(raster.read((10_000, 5120, 10_512, 5632)), np.roll(tile, -10_000, axis=1))
    assert model.predict(path)[0].label == "dots"
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250e6
    assert for_display(raster, 100).shape == (100, 100, 3)
    with pytest.raises(ImageError, match=r"250 megapixels.*by region"):
        spirula.read_image(path)


def test_a_huge_tiff_takes_a_mask_file_of_its_own_size(huge, tmp_path):
    path, tile = huge
    blank = np.zeros((2048, 2048), np.uint8)
    marked = blank.copy()
    marked[100:103, 200:205] = 1
    tiles = (marked if number == 19 else blank for number in range(64))
    shape = 32 * 512, 32 * 512
    tifffile.imwrite(tmp_path / "m.tif", tiles, shape=shape, dtype=np.uint8, tile=blank.shape, compression="zstd")
    [covered] = spirula.describe(path, lambda image, mask: image[mask], masks=tmp_path / "m.tif")
    assert np.array_equal(covered, tile[100:103, 200:205].ravel())


def test_very_many_bands_and_camera_raw_are_refused_from_the_header(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.zeros((4, 20, 2000), np.uint8), planarconfig="contig", photometric="minisblack"
    )
    tifffile.imwrite(tmp_path / "b.tif", cube(3), extratags=[(50706, "B", 4, (1, 4, 0, 0))])
    for name, message in (("a.tif", "limit of 1,024"), ("b.tif", "camera raw")):
        with pytest.raises(ImageError, match=message):
            spirula.open_image(tmp_path / name)


def test_a_raster_survives_pickling_and_notices_a_changed_file(tmp_path):
    raster = spirula.open_image(path := geotiff(tmp_path / "a.tif", cube(6)), bands="5,2")
    assert np.array_equal(pickle.loads(pickle.dumps(raster)).read(), cube(6)[..., [4, 1]])
    geotiff(path, cube(2))
    with pytest.raises(ImageError, match="has changed"):
        raster.read()
    assert spirula.open_image(path).bands == 2


@pytest.mark.parametrize("age", [0, 0.1])
def test_a_file_rewritten_with_its_size_and_time_is_read_anew(age, tmp_path):
    path = tmp_path / "a.tif"
    for value in (1, 2):
        tifffile.imwrite(path, cube(1), extratags=[(42113, "s", 0, str(value))])
        os.utime(path, (1e9 + 0.5,) * 2)
        time.sleep(age)
        assert spirula.open_image(path).nodata == value


def test_a_wrong_box_level_page_or_band_is_named(tmp_path):
    raster = spirula.open_image(save(tmp_path / "a.png", cube(3)))
    for arguments, message in (([(0, 0, 91, 5)], "90×70"), ([(5, 5, 5, 9)], "a box is"), ([None, 1], "no level 1")):
        with pytest.raises(OptionError, match=message):
            raster.read(*arguments)
    for options, message in (({"page": 1}, "no page 1"), ({"bands": [4]}, "no band 4"), ({"bands": "0"}, "from 1")):
        with pytest.raises(spirula.SpirulaError, match=message):
            raster.select(**options)
    raster.read()[:] = 0
    assert np.array_equal(raster.read(), cube(3))


def test_public_slides_and_scenes_equal_what_other_readers_give(public_data):
    folder = public_data("formats") / "scientific"
    with rasterio.open(folder / "L7_ETMs.tif") as file:
        assert np.array_equal(spirula.read_image(file.name), np.moveaxis(file.read(), 0, 2))
    for path in folder.glob("*.svs"):
        raster = spirula.open_image(path)
        expected = tifffile.imread(path, level=raster.levels - 1)[700:1300, 500:1100]
        assert np.array_equal(raster.read((500, 700, 1100, 1300), raster.levels - 1), expected)
