import json
import os
import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFont
from samples import photograph, save, stack, texture, tinted

import spirula
from spirula.kernels.alignment import align_boxes
from spirula.search.copies import candidates, verifier


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    return folder


@pytest.fixture
def index(tmp_path):
    with spirula.Index(tmp_path / "photos.index") as opened:
        yield opened


@pytest.fixture
def groups(index, photos):
    """Updates the index, and gives the names in each group."""

    def find(call=index.duplicates):
        index.update(photos)
        return [[path.name for path in group] for group in call()]

    return find


def halved(image):
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def invoice(total):
    page = Image.new("L", (420, 560), 255)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(12)
    draw.rectangle((0, 0, 420, 60), fill=60)
    for row in range(14):
        draw.text((30, 90 + 28 * row), f"Oak panel, {row * 37} by {row * 11 + 5} mm", 0, font)
    draw.text((320, 500), total, 0, font)
    return np.asarray(page)


@pytest.mark.parametrize("name", ["cat", "gravel"])
def test_each_edit_gives_a_copy_and_is_named(name, index, photos):
    image = photograph(name)[:240, :300]
    save(photos / "original.png", image)
    shutil.copy(photos / "original.png", photos / "original (2).png")
    expected = {"original.png": (), "original (2).png": ()}
    for file, pixels, differences in (
        ("a.bmp", image, ("same pixels",)),
        ("b.jpg", image, ("recompressed",)),
        ("c.png", halved(image), ("smaller",)),
        ("d.png", np.rot90(image), ("turned",)),
        ("e.png", image[:, ::-1], ("mirrored",)),
        ("f.png", cv2.convertScaleAbs(image, alpha=1.3), ("brighter",)),
        ("g.png", image[24:, 7:-23], ("cropped",)),
        ("h.jpg", halved(image[::-1][:-24, 30:]), ("mirrored", "cropped", "smaller", "recompressed")),
    ):
        expected[save(photos / file, pixels, quality=50).name] = differences
    index.update(photos)
    [group] = index.copies()
    assert {each.path.name: each.differences for each in group} == expected
    assert group[0] == (photos / "original.png", 300, 240, (photos / "original.png").stat().st_size, (), None)
    assert group[1].identical_to == group[0].path


def test_a_form_that_differs_in_one_digit_is_only_similar(groups, index, photos):
    for number, total in enumerate(("183.00", "188.00", "183,00")):
        save(photos / f"{number}.png", invoice(total))
    save(photos / "1.jpg", invoice("188.00"), quality=75)
    assert groups() == [["1.png", "1.jpg"]]
    assert groups(index.similar) == [["0.png", "1.png", "2.png"]]


def test_a_copy_is_found_among_many_forms_on_one_template(groups, photos):
    for number in range(24):
        save(photos / f"{number}.png", invoice(f"{100 + 37 * number}.00"))
    save(photos / "copy-3.jpg", invoice("211.00"), quality=70)
    save(photos / "copy-5.png", np.rot90(halved(invoice("285.00"))))
    assert groups() == [["3.png", "copy-3.jpg"], ["5.png", "copy-5.png"]]


def test_shades_of_a_product_and_close_tints_are_no_copies(groups, photos):
    cloth = texture("grain", shape=(160, 160))
    shape = cv2.GaussianBlur(cv2.circle(np.zeros((160, 160)), (80, 80), 60, 1, -1), (0, 0), 1)[..., np.newaxis]
    for name, color in {"navy": (0.3, 0.4, 0.8), "royal": (0.37, 0.5, 1), "charcoal": (0.33, 0.33, 0.33)}.items():
        save(photos / f"{name}.jpg", np.uint8(shape * tinted(cloth, color) + (1 - shape) * 255), quality=95)
    for name, color in {"beige": (0.85, 0.82, 0.74), "ivory": (0.85, 0.84, 0.8)}.items():
        save(photos / f"{name}.jpg", tinted(texture("dots"), color), quality=95)
    assert groups() == []
    save(photos / "bright.png", cv2.convertScaleAbs(spirula.read_image(photos / "navy.jpg"), alpha=1.12))
    assert groups() == [["navy.jpg", "bright.png"]]


def test_lossless_files_that_differ_by_one_level_are_no_copies(groups, photos):
    for name, values in {"labels": texture("dots") // 100, "deep": texture("grain").astype(np.uint16) * 200}.items():
        save(photos / f"{name}.png", values)
        values[40:44, 40:44] += 1
        save(photos / f"{name}-changed.png", values)
        save(photos / f"{name}-changed.tif", values)
    assert groups() == [["deep-changed.png", "deep-changed.tif"], ["labels-changed.png", "labels-changed.tif"]]


def test_files_of_which_neither_can_replace_the_other_are_only_similar(groups, index, photos):
    save(photos / "cat-trimmed.png", photograph()[8:-8, 8:-8])
    save(photos / "cat-thumbnail.png", halved(photograph()))
    save(photos / "cup.jpg", halved(photograph("coffee")), quality=95)
    save(photos / "cup-captioned.jpg", np.pad(halved(photograph("coffee")), ((0, 16), (0, 0), (0, 0))), quality=55)
    assert groups() == []
    assert groups(index.similar) == [["cat-thumbnail.png", "cat-trimmed.png"], ["cup-captioned.jpg", "cup.jpg"]]


def test_a_darkened_copy_is_not_the_one_to_keep(groups, photos):
    save(photos / "dark.jpg", cv2.convertScaleAbs(photograph("coffee"), alpha=0.8), quality=55)
    save(photos / "original.jpg", photograph("coffee"), quality=95)
    assert groups() == [["original.jpg", "dark.jpg"]]


def test_jagged_and_paletted_copies_are_found(groups, photos):
    save(photos / "a.png", photograph("coffee"))
    save(photos / "b.png", cv2.resize(photograph("coffee"), (250, 167), interpolation=cv2.INTER_NEAREST))
    save(photos / "c.gif", photograph("coffee"))
    assert groups() == [["a.png", "c.gif", "b.png"]]


def test_a_hole_or_a_faint_stain_makes_another_picture_though_a_crop_matches_both(groups, photos):
    swatch = photograph("grass")[:300, :300]
    holed, stained = swatch.copy(), swatch.copy()
    holed[:25, :25], stained[100:160, 100:160] = 120, cv2.add(swatch[100:160, 100:160], 9)
    for name, pixels in {"swatch": swatch, "holed": holed, "stained": stained, "crop": swatch[30:, 30:]}.items():
        save(photos / f"{name}.png", pixels)
    assert groups() == [["swatch.png", "crop.png"]]


def test_a_grey_copy_does_not_join_two_colourways(groups, photos):
    grey = texture("dots", shape=(160, 160)) // 2 + 40
    for name, chroma in (("red", (150, 118)), ("blue", (112, 150))):
        planes = [grey, *(np.full_like(grey, each) for each in chroma)]
        save(photos / f"{name}.png", cv2.cvtColor(np.dstack(planes), cv2.COLOR_YCrCb2RGB))
    save(photos / "grey.png", grey)
    assert groups() == [["red.png", "grey.png"]]


@pytest.mark.parametrize("shift", [0, 2])
def test_the_frames_of_a_burst_are_no_copies(shift, groups, index, photos, random):
    for number in range(3):
        frame = photograph("coffee")[: 200 + shift * number, : 300 + shift * number][-200:, -300:]
        save(photos / f"{number}.png", (frame + random.normal(0, 2.5, frame.shape)).clip(0, 255).astype(np.uint8))
    assert (groups(), groups(index.similar)) == ([], [["0.png", "1.png", "2.png"]])


def test_what_eight_bits_on_white_would_hide_is_compared(groups, photos):
    for number in range(2):
        tifffile.imwrite(photos / f"deep{number}.tif", 30_000 + texture("grain", number).astype(np.uint16) // 8)
        icon = np.full((64, 64, 4), 255, np.uint8)
        icon[..., 3] = cv2.circle(np.zeros((64, 64), np.uint8), (32, 32), 10 + 15 * number, 255, -1)
        save(photos / f"icon{number}.png", icon)
        save(photos / f"plain{number}.png", np.full((64, 64), 100 + 20 * number, np.uint8))
        stack(photos / f"stack{number}.tif", [texture("dots"), texture("dots", 1 + number)])
    stack(photos / "stack2.tif", [texture("dots"), texture("dots", 1)], compression="zlib")
    assert groups() == [["stack0.tif", "stack2.tif"]]


def test_many_copies_make_one_group_with_the_largest_first(groups, photos):
    cat = photograph()
    for width in (200, 100):
        for quality in range(50, 95, 3):
            pixels = cv2.resize(cat, (width, width * 2 // 3), interpolation=cv2.INTER_AREA)
            save(photos / f"{width}-{quality}.jpg", pixels, quality=quality)
    [group] = groups()
    assert (len(group), group[0][:3], group[-1][:3]) == (30, "200", "100")


def test_a_strip_thinner_than_a_block_of_jpeg_has_copies_too(photos, tmp_path):
    paths = [save(photos / name, photograph()[100:105], quality=90) for name in ("a.png", "b.jpg")]
    with spirula.Index(tmp_path / "index", "lbp") as index:
        index.update(photos)
        assert index.duplicates() == [paths]


def test_a_png_of_a_jpeg_is_no_better_than_it(groups, photos):
    original = save(photos / "z.jpg", photograph(), quality=90)
    save(photos / "a.png", np.rot90(spirula.read_image(original)))
    assert groups() == [["z.jpg", "a.png"]]


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_a_link_is_not_a_copy(groups, photos):
    (photos / "a.png").symlink_to(save(photos / "b.png", texture("dots")))
    (photos / "c.png").hardlink_to(photos / "b.png")
    assert groups() == []
    shutil.copy(photos / "a.png", photos / "z.png")
    assert groups() == [["b.png", "z.png"]]
    (photos / "0.png").symlink_to(save(photos.parent / "elsewhere.png", texture("dots")))
    assert groups() == [["b.png", "z.png"]]


def test_a_second_call_compares_only_what_is_new(groups, index, photos, monkeypatch):
    for name in ("cat", "coffee"):
        save(photos / f"{name}.png", halved(photograph(name)))
        save(photos / f"{name}.jpg", halved(photograph(name)))
    before, opened, read = groups(), [], verifier.read_picture
    monkeypatch.setattr(verifier, "read_picture", lambda path: opened.append(os.path.basename(path)) or read(path))
    with spirula.Index(index.path) as again:
        assert (groups(again.duplicates), opened) == (before, [])
    save(photos / "cat-whole.png", photograph())
    assert groups() == [["cat-whole.png", "cat.png", "cat.jpg"], before[1]]
    assert "cat-whole.png" in opened
    assert all(name.startswith("cat") for name in opened)


def test_copies_stay_together_when_the_one_that_linked_them_goes(groups, photos):
    for quality in (95, 70, 60, 50):
        save(photos / f"{quality}.jpg", halved(photograph()), quality=quality)
    assert len(groups()[0]) == 4
    (photos / "95.jpg").unlink()
    assert groups() == [["70.jpg", "60.jpg", "50.jpg"]]


def test_a_file_that_changed_since_the_update_is_left_out(groups, index, photos, caplog):
    for name in "abc":
        save(photos / f"{name}.png", texture("dots"))
    assert groups() == [["a.png", "b.png", "c.png"]]
    save(photos / "a.png", texture("grain"))
    os.utime(photos / "c.png")
    assert index.duplicates() == [[photos / "b.png", photos / "c.png"]]
    assert "1 file(s) have changed" in caplog.text


def test_an_unplugged_folder_is_an_error_until_it_returns(groups, index, photos, tmp_path):
    save(photos / "a.png", texture("dots"))
    save(photos / "b.jpg", texture("dots"))
    index.update(photos)
    photos.rename(tmp_path / "away")
    with pytest.raises(spirula.SpirulaError, match="photos: the folder is missing"):
        index.duplicates()
    (tmp_path / "away").rename(photos)
    assert groups() == [["a.png", "b.jpg"]]


@pytest.mark.parametrize("is_writable", [False, True])
def test_an_index_without_fingerprints_makes_them(is_writable, index, photos, monkeypatch):
    paths = [save(photos / name, texture("dots")) for name in ("a.png", "b.jpg")]
    index.update(photos)
    with closing(sqlite3.connect(index.path)) as database:
        database.executescript("DROP TABLE fingerprints; DROP TABLE pairs; DROP TABLE traits; DROP TABLE searched")
    before = index.path.read_bytes()
    monkeypatch.setattr(os, "access", lambda *arguments: is_writable)
    with spirula.Index(index.path) as old:
        assert old.duplicates() == old.duplicates() == [paths]
    assert (index.path.read_bytes() != before) == is_writable


@pytest.mark.parametrize("exact_rows", [0, 6000])
def test_a_large_collection_is_searched_in_batches_or_through_lists(exact_rows, groups, photos, monkeypatch):
    monkeypatch.setattr(candidates, "_EXACT_ROWS", exact_rows)
    monkeypatch.setattr(candidates, "_BATCH", 16)
    for seed in range(60):
        save(photos / f"{seed}.png", tinted(texture("grain", seed, (48, 48)), (1, 0.8, 0.6)))
    save(photos / "copy.png", spirula.read_image(photos / "7.png")[::-1])
    assert groups() == [["7.png", "copy.png"]]


def test_alignment_finds_the_box_that_was_cut(random):
    whole = cv2.GaussianBlur(random.normal(size=(120, 160)).astype(np.float32), (0, 0), 3)
    for _ in range(5):
        left, top, right, bottom = random.integers((2, 2, 140, 100), (20, 20, 158, 118))
        part = cv2.resize(1.3 * whole[top:bottom, left:right] + 0.1, (90, 70))
        boxes = (np.array([[left, top, right, bottom]]) + random.uniform(-2, 2, 4)) / ((160, 120) * 2)
        scores = np.empty(1)
        align_boxes(part[np.newaxis] - part.mean(), whole[np.newaxis] - whole.mean(), 10, boxes, scores)
        assert (boxes[0] * ((160, 120) * 2)).tolist() == pytest.approx([left, top, right, bottom], abs=0.1)
        assert scores[0] > 0.98


def test_the_command_explains_each_file_and_lists_near_twins_apart(run, photos, tmp_path):
    save(photos / "<b>.png", invoice("1"))
    save(photos / "small.png", halved(invoice("1")))
    save(photos / "other.png", invoice("7"))
    run("index", photos)
    out = run("duplicates", "--similar", "--html", "page.html")[1]
    assert out.index("420×560") < out.index("best to keep") < out.index("smaller") < out.index("photos/other.png")
    assert "&lt;b&gt;.png" in (tmp_path / "page.html").read_text("utf-8")
    assert json.loads(run("duplicates", "--json")[1]) == [[str(photos / "<b>.png"), str(photos / "small.png")]]
    found = json.loads(run("duplicates", "--json", "--explain", "--similar")[1])
    assert (found["duplicates"][0][1]["differences"], len(found["similar"])) == (["smaller"], 1)
