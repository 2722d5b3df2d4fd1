import io
import os
import struct
import subprocess
import sys
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from samples import photograph, save, wide_gamut_profile

import spirula
from spirula.errors import ImageError
from spirula.images import profiles
from spirula.images.folders import find_images
from spirula.images.formats.pillow import heic_format


@pytest.fixture(scope="module")
def cat():
    return photograph()[60:124, 100:196]


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "webp", "ppm"])
def test_lossless_formats_give_the_pixels(suffix, cat, tmp_path):
    assert np.array_equal(spirula.read_image(save(tmp_path / f"a.{suffix}", cat, lossless=True)), cat)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("jpg", "RGB"), ("jpg", "CMYK"), ("tif", "CMYK"), ("gif", "RGB"), ("avif", "RGB"), ("heic", "RGB")],
)
def test_lossy_forms_give_nearly_the_pixels(suffix, mode, cat, tmp_path):
    heic_format()
    Image.fromarray(cat).convert(mode).save(
        path := tmp_path / f"IMG_0001.{suffix.upper()}", **({} if suffix == "tif" else {"quality": 95})
    )
    assert np.abs(spirula.read_image(path) - cat.astype(int)).mean() < 3


def test_lab_becomes_rgb(cat, tmp_path):
    lab = ImageCms.profileToProfile(
        Image.fromarray(cat), *map(ImageCms.createProfile, ("sRGB", "LAB")), outputMode="LAB"
    )
    lab.save(tmp_path / "a.tif")
    assert np.abs(spirula.read_image(tmp_path / "a.tif") - cat.astype(int)).mean() < 2


def test_heic_without_the_extra_names_it(tmp_path, monkeypatch):
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    heic_format.cache_clear()
    with pytest.raises(ImageError, match=r"spirula\[heic\]"):
        spirula.read_image(tmp_path / "a.heic")


@pytest.mark.parametrize("suffix", ["png", "tif", "pnm"])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_sixteen_bits_are_kept(suffix, channels, tmp_path, random):
    pixels = random.integers(65536, size=(6, 5, *channels), dtype=np.uint16)
    pixels.reshape(-1)[:5] = [0, 255, 256, 30000, 65535]
    cv2.imwrite(str(path := tmp_path / f"a.{suffix}"), pixels[..., ::-1] if channels else pixels)
    np.testing.assert_array_equal(spirula.read_image(path), pixels, strict=True)


@pytest.mark.parametrize("kind", ["float32", "float64", ">u2", "int16", "uint32"])
def test_tiff_keeps_its_type_and_says_that_it_gives_its_first_page(kind, tmp_path, random, caplog):
    pages = (random.random((2, 8, 9, 3)) * 3000).astype(kind)
    tifffile.imwrite(
        tmp_path / "a.tif", np.moveaxis(pages, 3, 1), photometric="rgb", planarconfig="separate", compression="lzw"
    )
    assert np.array_equal(spirula.read_image(tmp_path / "a.tif"), pages[0])
    assert "has 2 pages" in caplog.text
    assert np.array_equal(spirula.read_image(tmp_path / "a.tif", page=1), pages[1])


def test_one_bit_and_transparency(tmp_path):
    assert spirula.read_image(save(tmp_path / "a.png", np.eye(2, dtype=bool))).tolist() == [[255, 0], [0, 255]]
    hidden = np.array([[[9, 8, 7, 255], [1, 2, 3, 0]]], np.uint8)
    assert spirula.read_image(save(tmp_path / "b.png", hidden)).tolist() == [[[9, 8, 7], [255, 255, 255]]]


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations_come_out_upright(suffix, orientation, cat, tmp_path):
    turn = [None, 0, 3, 1, 5, 2, 6, 4][orientation - 1]
    stored, exif = Image.fromarray(cat), Image.Exif()
    exif[274] = orientation
    (stored if turn is None else stored.transpose(turn)).save(tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    assert np.abs(spirula.read_image(tmp_path / f"a.{suffix}") - cat.astype(int)).mean() < 5


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_broken_exif_does_not_matter(cat, tmp_path):
    broken = save(tmp_path / "a.jpg", cat, exif=b"Exif\0\0II*\0\xff\xff\0\0rubbish")
    assert np.array_equal(spirula.read_image(broken), spirula.read_image(save(tmp_path / "b.jpg", cat)))


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "ppm", "webp", "gif"])
@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_a_truncated_file_is_an_error(suffix, cat, tmp_path):
    path = save(tmp_path / f"a.{suffix}", cat)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ImageError, match=f"a.{suffix}: "):
        spirula.read_image(path)


JPEG_FORMS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0, "optimize": True}]


@pytest.mark.parametrize("options", JPEG_FORMS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(9000), bytes(range(256))])
def test_a_jpeg_cut_short_is_an_error_however_it_ends(ending, mode, options, tmp_path):
    Image.fromarray(photograph()).convert(mode).save(path := tmp_path / "a.jpg", **options)
    whole = path.read_bytes()
    for share in (0.05, 0.3, 0.6, 0.85):
        path.write_bytes(whole[: int(share * len(whole))] + ending)
        with pytest.raises(ImageError, match="cut short"):
            spirula.read_image(path)


@pytest.mark.parametrize("options", JPEG_FORMS)
@pytest.mark.parametrize("trailer", [b"", b"\0\0\1\2Panorama\xff\x03\xff\xda", b"\xff\xd9 a video \xff\xd9"])
def test_a_jpeg_with_every_row_is_read_however_it_ends(trailer, options, cat, tmp_path):
    for picture in (cat, np.vstack([cat, np.full_like(cat, 128)])):
        with Image.open(path := save(tmp_path / "a.jpg", picture, **options)) as whole:
            expected = np.asarray(whole)
        path.write_bytes(path.read_bytes()[:-2] + trailer)
        assert np.array_equal(spirula.read_image(path), expected)


def test_a_phones_depth_map_is_no_page(cat, tmp_path):
    Image.fromarray(cat).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("L", (9, 9))])
    raster = spirula.open_image(tmp_path / "a.jpg")
    assert (raster.pages, raster.read().shape) == (1, cat.shape)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "avif"])
def test_colour_profiles_are_honoured(suffix, cat, tmp_path):
    profile = wide_gamut_profile()
    wide = ImageCms.profileToProfile(Image.fromarray(cat), ImageCms.createProfile("sRGB"), io.BytesIO(profile))
    wide.save(path := tmp_path / f"a.{suffix}", icc_profile=profile, **({} if suffix == "tif" else {"quality": 98}))
    assert np.abs(spirula.read_image(path) - cat.astype(int)).mean() < 3.5 < np.abs(wide - cat.astype(int)).mean() / 2


@pytest.mark.parametrize("grey", [False, True])
def test_profiles_of_deep_and_grey_images_are_honoured(grey, cat, tmp_path):
    stored, profile = cat[..., 1] if grey else cat, wide_gamut_profile(grey)
    expected = spirula.read_image(save(tmp_path / "a.png", stored, icc_profile=profile))
    tifffile.imwrite(tmp_path / "a.tif", stored.astype(np.uint16) * 257, iccprofile=profile)
    assert (
        np.abs(spirula.read_image(tmp_path / "a.tif") / 257 - expected).mean()
        < 1
        < np.abs(expected - 1.0 * stored).mean()
    )


def test_the_quick_way_through_a_profile_equals_littlecms(random, tmp_path):
    colors, profile = random.integers(256, size=(200, 200, 3), dtype=np.uint8), wide_gamut_profile()
    expected = ImageCms.profileToProfile(Image.fromarray(colors), io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    assert profiles._by_matrix(profile, profiles._by_pillow(profile, 3)) is not None
    errors = np.abs(
        spirula.read_image(save(tmp_path / "a.png", colors, icc_profile=profile)) - np.asarray(expected, int)
    )
    assert np.quantile(errors, 0.999) <= 2
    assert errors.mean() < 0.1


def test_srgb_huge_broken_and_unfitting_profiles_change_nothing(cat, tmp_path, random):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (srgb, srgb + random.bytes(1_500_000), srgb[:200], wide_gamut_profile(grey=True)):
        assert np.array_equal(spirula.read_image(save(tmp_path / "a.png", cat, icc_profile=profile)), cat)


def test_a_pillow_image_is_turned_only_if_it_is_fresh_from_its_file(cat, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    with Image.open(path := save(tmp_path / "a.png", cat, exif=exif)) as picture:
        assert np.array_equal(spirula.open_image(picture).read(), spirula.read_image(path))
        for edited in (picture.rotate(-90, expand=True), picture.crop((5, 5, 50, 30))):
            assert np.array_equal(spirula.open_image(edited).read(), edited)


def test_colour_pfm_is_read(cat, tmp_path):
    cv2.imwrite(str(tmp_path / "a.pfm"), cat[..., ::-1] / np.float32(255))
    assert np.array_equal(spirula.read_image(tmp_path / "a.pfm"), cat / np.float32(255))


def test_a_deep_png_is_decoded_once(cat, tmp_path, monkeypatch):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(cat.astype(np.uint16)))
    monkeypatch.delattr(Image.core, "zip_decoder")
    assert np.array_equal(spirula.read_image(tmp_path / "a.png"), cat)


def test_importing_leaves_the_host_program_alone():
    # Importing must not change Pillow's limit, or open the C library to tune malloc: `CDLL(None)` is made to fail here.
    code = """
import ctypes, PIL.Image as pillow
limit, library = pillow.MAX_IMAGE_PIXELS, ctypes.CDLL
ctypes.CDLL = lambda name, *others, **options: library(name or 1 / 0, *others, **options)
import spirula.memory as memory
memory.np = None
import spirula.images.raster, spirula.descriptors.base
assert pillow.MAX_IMAGE_PIXELS == limit
"""
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"})


@pytest.mark.parametrize(("size", "limit"), [((16_000, 16_000), "250 megapixels"), ((10**7, 16), "pixels a side")])
def test_a_huge_image_is_refused_from_its_header(size, limit, tmp_path):
    data = bytearray(save(tmp_path / "a.png", np.zeros((1, 1), np.uint8)).read_bytes())
    data[16:24] = struct.pack(">II", *size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(ImageError, match=limit):
        spirula.read_image(tmp_path / "a.png")


def test_200_megapixels_load_without_a_warning(tmp_path):
    Image.new("L", (16_000, 12_500), 7).save(tmp_path / "a.jpg")
    assert spirula.read_image(tmp_path / "a.jpg").shape == (12_500, 16_000)


@pytest.mark.skipif(os.name == "nt", reason="needs links and free names")
def test_folders_as_people_keep_them(tmp_path):
    wanted = ["A.JPG", "deep/er/b.Png", "odd \n[red]é\udcff*.tif"]
    litter = (
        "$Recycle.Bin",
        "RECYCLER",
        "#snapshot",
        "@Recycle",
        "@Recently-Snapshot",
        "FOUND.000",
        "A Previews.lrdata",
    )
    for name in [
        *wanted,
        ".hidden.png",
        "._A.JPG",
        "Thumbs.db",
        "@eaDir/t.jpg",
        ".git/x.png",
        "__MACOSX/y.jpg",
        *(f"{name}/z.jpg" for name in litter),
        "AlbumArtSmall.jpg",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    (tmp_path / "again").symlink_to(tmp_path / "deep")
    assert find_images(tmp_path) == [str(tmp_path / name) for name in wanted]


def test_a_drive_without_inode_numbers_shows_every_folder(classes, monkeypatch):
    def stat(path, real=os.stat, **options):
        mode, _, *others = real(path, **options)
        return os.stat_result((mode, 0, *others))

    monkeypatch.setattr(os, "stat", stat)
    assert len(find_images(classes)) == 24


def test_files_that_cannot_be_read_are_counted(cat, tmp_path, caplog):
    for name in ("a.CR2", "b.cr2", "c.psd", "notes.txt"):
        (tmp_path / name).touch()
    with pytest.raises(spirula.SpirulaError, match=r"only 2 \.cr2, 1 \.psd"):
        find_images(tmp_path)
    save(tmp_path / "a.jpg", cat)
    assert len(spirula.describe(tmp_path)) == 1
    assert "cannot read (2 .cr2, 1 .psd)" in caplog.text


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_every_public_sample_of_a_format_loads(public_data):
    for path in find_images(public_data("formats")):
        image = spirula.read_image(path)
        assert image.shape == spirula.open_image(path).shape, path
        assert min(image.shape[:2]) < 5 or np.isfinite(spirula.descriptor("lbp")(image)).all()
