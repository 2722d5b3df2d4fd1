"""Painted strokes give the classes that were meant, however they were saved, or else an error."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image
from samples import texture

import spirula
from spirula import SpirulaError
from spirula.annotations import gather_annotated, region_of

SIZE = (96, 192)
IMAGE = texture("grain", shape=SIZE)
MS_PAINT = [(34, 177, 76), (63, 72, 204), (237, 28, 36)]
PURE = [(0, 0, 255), (0, 255, 0), (255, 0, 0)]
REDS = [(0, 255, 0), (128, 0, 0), (255, 0, 0)]
THIRDS = np.arange(3, dtype=np.uint8).repeat(64)[np.newaxis].repeat(96, axis=0)


def strokes(colors, canvas=255, width=8, edge=cv2.LINE_8):
    picture = np.full((*SIZE, len(colors[0])), canvas, np.uint8)
    for number, color in enumerate(colors):
        cv2.line(picture, (64 * number + 20, 10), (64 * number + 40, 85), color, width, edge)
    return picture.squeeze()


def saved(picture, form, **options):
    picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    picture.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def assert_three_strokes(found, width=8, values=(1, 2, 3)):
    expected = strokes([(value,) for value in values], 0, width)
    assert np.unique(found).tolist() == [0, *values]
    assert np.mean(found[expected > 0] == expected[expected > 0]) > 0.85
    assert np.array_equal(found[found > 0], cv2.dilate(expected, np.ones((7, 7)))[found > 0])


@pytest.mark.parametrize("colors", [MS_PAINT, PURE])
@pytest.mark.parametrize("canvas", [0, 255])
def test_the_colours_of_strokes_survive_jpeg(colors, canvas):
    for width, quality in [(2, 60), (2, 95), (8, 60), (8, 85)]:
        found = spirula.read_labels(saved(strokes(colors, canvas, width), "JPEG", quality=quality))
        assert_three_strokes(found, width)


def test_narrow_and_wide_strokes_in_jpeg_share_their_classes_and_names():
    files = [saved(strokes(PURE, width=width), "JPEG") for width in (2, 24)]
    assert gather_annotated([IMAGE] * 2, files).legend.classes == [1, 2, 3]
    names = {"#0000ff": "a", "#00ff00": "b", "#ff0000": "c"}
    assert gather_annotated(IMAGE, files[:1], names=names).legend.classes == ["a", "b", "c"]


def test_colours_that_cannot_be_told_apart_are_refused_but_serve_as_a_mask():
    file = saved(strokes([(237, 28, 36), (237, 75, 36)], width=2), "JPEG")
    for read in (spirula.read_labels, lambda file: gather_annotated(IMAGE, [file])):
        with pytest.raises(SpirulaError, match=r"one colour or two: .* save as PNG"):
            read(file)
    drawn = strokes([(1,), (1,)], 0, width=2)
    far_away = cv2.dilate(drawn, np.ones((7, 7))) == 0
    for mask in (spirula.read_mask(file), region_of(file, spirula.open_image(IMAGE)).read() == 0):
        assert mask[drawn > 0].mean() > 0.85
        assert not mask[far_away].any()


@pytest.mark.parametrize("form", ["PNG", "GIF"])
def test_a_converters_palette_is_read_by_its_colours(form):
    soft = Image.fromarray(strokes(MS_PAINT, edge=cv2.LINE_AA))
    for picture in (soft.quantize(), soft.quantize(16)):
        assert_three_strokes(spirula.read_labels(saved(picture, form)))


def test_dithered_strokes_are_refused_but_serve_as_a_mask():
    file = saved(Image.fromarray(strokes(REDS)).convert("P"), "GIF")
    with pytest.raises(SpirulaError, match="dithered"):
        spirula.read_labels(file)
    assert np.mean(spirula.read_mask(file) != (strokes(REDS) < 255).any(axis=2)) < 0.01


def test_soft_edges_stay_with_their_stroke():
    assert_three_strokes(spirula.read_labels(strokes(REDS, 0, edge=cv2.LINE_AA)))
    layer = strokes([(*color, 255) for color in REDS], 0, edge=cv2.LINE_AA)
    for form in (layer, Image.fromarray(layer).quantize()):
        assert_three_strokes(spirula.read_labels(saved(form, "PNG")))
    grey = strokes([(80,), (160,), (255,)], 0, edge=cv2.LINE_AA)
    assert_three_strokes(spirula.read_labels(grey), values=(80, 160, 255))


def test_thin_hard_lines_keep_their_values():
    labels = np.zeros(SIZE, np.uint8)
    labels[10:80, 10:70:10] = [1, 2, 3, 120, 130, 255]
    assert np.array_equal(spirula.read_labels(labels), labels)


def test_a_mask_that_is_blurred_throughout_keeps_its_outline(random):
    marked = cv2.GaussianBlur(random.normal(size=(256, 256)), (0, 0), 1.5) > 0
    soft = cv2.GaussianBlur(marked * np.uint8(255), (0, 0), 2)
    found = spirula.read_labels(soft)
    assert len(np.unique(found)) == 2
    assert np.mean((found > 0) != (soft > 127)) < 0.1


def test_a_resized_mask_of_wide_and_thin_lines_has_one_class():
    large = np.zeros((384, 768), np.uint8)
    for number, width in enumerate([1, 2, 4, 8, 16, 40]):
        cv2.line(large, (120 * number + 30, 20), (120 * number + 90, 360), 255, width)
    small = cv2.resize(large, SIZE[::-1], interpolation=cv2.INTER_AREA)
    for form in (small, saved(small, "JPEG"), cv2.resize(small, None, fx=2, fy=2)):
        found = spirula.read_labels(form)
        assert len(np.unique(found)) == 2
        coverage = cv2.resize(large, found.shape[::-1], interpolation=cv2.INTER_AREA)
        assert np.mean(found[coverage == 255] > 0) > 0.95
        assert np.mean(found[coverage == 0] > 0) < 0.05


@pytest.mark.parametrize("form", ["PNG", "JPEG", "GIF"])
def test_strokes_on_top_of_the_image_are_refused(form):
    tinted = np.dstack([IMAGE, IMAGE // 2, IMAGE // 3])
    for image, colors in [(IMAGE, PURE), (IMAGE, [(0, 0, 0), (255, 255, 255)]), (tinted, PURE)]:
        with pytest.raises(SpirulaError, match="save them without the image"):
            gather_annotated(image, [saved(strokes(colors, np.atleast_3d(image)), form)])
    with pytest.raises(SpirulaError, match="save them without the image"):
        spirula.read_mask(saved(strokes(PURE, np.atleast_3d(IMAGE)), form))


def test_a_compressed_mask_that_follows_the_image_is_not_taken_for_it():
    image = cv2.GaussianBlur(IMAGE, (0, 0), 2)
    mask = (image > np.median(image)) * np.uint8(255)
    annotated = gather_annotated(image, [saved(mask, "JPEG")])
    assert annotated.legend.classes == [0, 255]
    assert np.mean(annotated.pages[0].read() == (mask > 0)) > 0.97


def test_a_class_that_is_taken_for_unmarked_is_warned_of(caplog):
    colored = np.array([(255, 255, 255), (255, 0, 0), (0, 0, 255)], np.uint8)[THIRDS]
    for labels, key in [(THIRDS, 0), (colored, "#ffffff")]:
        gather_annotated(IMAGE, labels)
        assert f"names={{{key!r}: " in caplog.text
        caplog.clear()
        assert len(gather_annotated(IMAGE, labels, names={key: "road"}).legend.classes) == 3
        assert len(gather_annotated(IMAGE, labels, names={key: "unlabelled"}).legend.classes) == 2
        assert not caplog.text


def test_strokes_and_scattered_shapes_give_no_warning(caplog):
    for width in (3, 44):
        gather_annotated(IMAGE, strokes([(1,), (2,), (3,)], 0, width))
    cells = strokes([(2,)] * 3, 0, 20)
    gather_annotated(IMAGE, np.maximum(cells, cv2.dilate(cells, np.ones((3, 3))) // 2))
    assert not caplog.text


def test_small_values_that_were_blended_are_warned_of(caplog):
    gather_annotated(IMAGE, strokes([(1,), (2,), (3,)], 0, edge=cv2.LINE_AA))
    assert "resize by the nearest neighbour" in caplog.text
