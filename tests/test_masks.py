"""A mask gives the marked pixels, however it was saved."""

import cv2
import numpy as np
import pytest
import tifffile
from matplotlib import image as matplotlib_image
from PIL import Image, ImageDraw
from samples import geotiff, save, stack, texture

import spirula
from spirula.errors import ImageError

ROWS, COLUMNS = np.indices((96, 128))
MARKED = np.hypot(ROWS - 45, COLUMNS - 50) < 30
BYTES = MARKED * np.uint8(255)


def painted(paint, background):
    return Image.fromarray(np.where(MARKED[..., np.newaxis], paint, background).astype(np.uint8))


def paletted(colors, indexes=MARKED, **info):
    picture = Image.fromarray(indexes.astype(np.uint8))
    picture.putpalette(np.ravel(colors).tolist())
    picture.info.update(info)
    return picture


GREY_OR_RGB = {
    "one bit": Image.fromarray(MARKED),
    "bytes": Image.fromarray(BYTES),
    "ones": Image.fromarray(MARKED.astype(np.uint8)),
    "16 bits": Image.fromarray(MARKED * np.uint16(300)),
    "red on black": painted((255, 0, 0), (0, 0, 0)),
    "a small number in one channel": painted((1, 0, 0), (0, 0, 0)),
    "blue on white": painted((0, 0, 255), (255, 255, 255)),
    "opaque, with alpha": painted((255, 255, 255, 255), (0, 0, 0, 255)),
    "white on a layer": painted((255, 255, 255, 255), (0, 0, 0, 0)),
    "black on a layer": painted((0, 0, 0, 255), (255, 255, 255, 0)),
    "faint on a layer": painted((0, 200, 0, 60), (0, 0, 0, 0)),
    "grey on a layer": painted((0, 255), (0, 0)),
    "only in alpha": painted((9, 9, 9, 255), (9, 9, 9, 0)),
    "a palette from dark grey": paletted([(40, 40, 40), (230, 159, 0)]),
    "a palette from white": paletted([(255, 255, 255), (255, 0, 0)]),
    "a palette from a hue": paletted([(200, 200, 0), (0, 90, 255)]),
    "a converter's palette": Image.fromarray(BYTES).quantize(2),
    "a converter's palette of red on white": paletted([(255, 0, 0), (255, 255, 255)], ~MARKED),
    "a converter's palette of dark on black": paletted([(38, 38, 38), (0, 0, 0)], ~MARKED),
    "a palette of black within white": paletted([(255, 255, 255), (0, 0, 0)]),
    "grey on white": Image.fromarray(np.where(MARKED, 128, 255).astype(np.uint8)),
    "red with a black outline on white": painted(
        np.where(COLUMNS[..., np.newaxis] < 25, 0, (255, 0, 0)), (255, 255, 255)
    ),
    "a transparent entry": paletted([(0, 0, 0), (255, 255, 255)], ~MARKED, transparency=1),
    "ImageJ's inverted table": paletted(np.arange(255, -1, -1).repeat(3), BYTES),
}


@pytest.mark.parametrize("name", GREY_OR_RGB)
@pytest.mark.parametrize("suffix", ["png", "tif", None])
def test_every_way_to_save_a_mask_gives_its_pixels(name, suffix, tmp_path):
    source = GREY_OR_RGB[name]
    if suffix and not (suffix == "tif" and "transparency" in source.info):
        source.save(source := tmp_path / f"a.{suffix}")
    assert np.array_equal(spirula.read_mask(source), MARKED)


@pytest.mark.parametrize("suffix", ["gif", "bmp", "webp", "jpg", "pbm"])
def test_other_formats_give_nearly_the_marked_pixels(suffix, tmp_path):
    for name in ("one bit",) if suffix == "pbm" else ("bytes", "red on black", "blue on white"):
        GREY_OR_RGB[name].save(path := tmp_path / f"a.{suffix}", quality=70)
        assert np.mean(spirula.read_mask(path) != MARKED) < 0.01, name
        with Image.open(path) as lossy:
            lossy.save(tmp_path / "converted.png")
        assert np.mean(spirula.read_mask(tmp_path / "converted.png") != MARKED) < 0.01, name


def test_what_scientific_programs_write(tmp_path):
    tifffile.imwrite(tmp_path / "bool.tif", MARKED)
    tifffile.imwrite(tmp_path / "soft.tif", cv2.blur(MARKED.astype(np.float32), (3, 3)))
    Image.fromarray(MARKED).save(tmp_path / "fax.tif", compression="group4")
    for name in ("viridis", "plasma", "jet", "terrain", "RdBu", "YlGnBu", "magma", "Reds"):
        matplotlib_image.imsave(tmp_path / f"{name}.png", MARKED, cmap=name)
    geotiff(tmp_path / "nodata.tif", np.where(MARKED, 3, 255).astype(np.uint8), nodata=255)
    geotiff(tmp_path / "nan.tif", np.where(MARKED, 1, np.nan).astype(np.float32))
    geotiff(tmp_path / "bit.tif", MARKED.astype(np.uint8), nbits=1)
    for path in tmp_path.iterdir():
        assert np.mean(spirula.read_mask(path) != MARKED) < 0.002, path.name


@pytest.mark.parametrize(("mode", "background"), [("RGB", "black"), ("RGB", "white"), ("RGBA", (0, 0, 0, 0))])
def test_soft_strokes_of_two_colours_are_two_labels(mode, background):
    large = Image.new(mode, (512, 384), background)
    for ends, color in (((40, 40, 470, 120), "blue"), ((40, 330, 470, 220), "red")):
        ImageDraw.Draw(large).line(ends, color, 40)
    expected = spirula.read_labels(large)[2::4, 2::4]
    found = spirula.read_labels(large.resize((128, 96), Image.Resampling.BILINEAR))
    assert np.unique(found).tolist() == [0, 1, 2]
    assert np.mean(found != expected) < 0.01


def test_probabilities_mark_what_is_likely(random):
    chances = 1 / (1 + np.exp((np.hypot(ROWS - 45, COLUMNS - 50) - 30) / 3 + random.normal(0, 0.2, MARKED.shape)))
    for form in (chances, Image.fromarray((chances * 65535).astype(np.uint16))):
        assert np.mean(spirula.read_mask(form) != MARKED) < 0.02


def test_label_images_keep_their_values(tmp_path):
    labels = (ROWS // 8 * 16 + COLUMNS // 8).astype(np.uint8)
    for picture in (Image.fromarray(labels), Image.fromarray(labels * np.uint16(100))):
        picture.save(tmp_path / "a.png")
        assert np.array_equal(spirula.read_labels(tmp_path / "a.png"), picture)


def test_a_maps_label_image_reads_back(model, tmp_path):
    found = model.map(np.hstack([texture(kind, 50, (128, 128)) for kind in ("dots", "checks", "grain")]), 48)
    found.label_image().save(tmp_path / "a.png")
    assert np.array_equal(spirula.read_labels(tmp_path / "a.png"), found.labels + 1)


def test_a_mask_file_or_array_selects_the_region_and_not_the_rest(tmp_path):
    image = np.where(MARKED, texture("dots", shape=(96, 128)), texture("stripes", shape=(96, 128)))
    expected = spirula.describe(texture("dots", shape=(96, 128)), masks=MARKED)
    GREY_OR_RGB["black on a layer"].save(tmp_path / "a.png")
    for mask in (tmp_path / "a.png", np.asarray(GREY_OR_RGB["black on a layer"]), np.where(MARKED, 1, np.nan)):
        assert np.array_equal(spirula.describe(image, masks=mask), expected)


def test_a_mask_drawn_on_the_unturned_photograph_is_turned_with_it(tmp_path):
    exif, image = Image.Exif(), texture("dots", shape=(96, 128))
    exif[274] = 6
    found = spirula.describe(save(tmp_path / "a.png", image, exif=exif), masks=MARKED)
    assert np.array_equal(found, spirula.describe(np.rot90(image, -1), masks=np.rot90(MARKED, -1)))


def test_a_stacks_pages_share_a_mask_or_have_one_each(model, tmp_path):
    image = np.where(MARKED, texture("dots", 50, (96, 128)), texture("stripes", 50, (96, 128)))
    path = stack(tmp_path / "a.tif", [image, image])
    for masks, expected in (
        (MARKED, ["dots", "dots"]),
        (stack(tmp_path / "m.tif", [BYTES, ~BYTES]), ["dots", "stripes"]),
        ([np.stack([~MARKED, MARKED])], ["stripes", "dots"]),
    ):
        assert [each.label for each in model.predict(path, masks)] == expected


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.zeros((96, 128)), "empty"),
        (painted((0, 0, 0, 0), (0, 0, 0, 0)), "empty"),
        (painted((255, 255, 255, 0), (255, 255, 255, 0)), "empty"),
        (painted((68, 1, 84), (68, 1, 84)), "empty"),
        (MARKED[1:], "must match"),
        (painted((255, 0, 0), (0, 255, 0)), "background is not known"),
    ],
)
def test_a_mask_that_marks_nothing_for_sure_is_named(mask, message):
    with pytest.raises(ImageError, match=message):
        spirula.describe(texture("dots", shape=(96, 128)), masks=mask)
