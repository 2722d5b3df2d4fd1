"""Seeded images for the tests."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image

import spirula.demo

KINDS = ("grain", "stripes", "dots", "checks")


def texture(kind, seed=0, shape=(96, 96)):
    random = np.random.default_rng([zlib.crc32(kind.encode()), seed])
    y, x = np.indices(shape) + random.uniform(0, 50, (2, 1, 1))
    angle = random.uniform(0, np.pi)
    u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    pattern = {
        "grain": 3 * cv2.GaussianBlur(random.normal(size=shape), (0, 0), 1.2),
        "stripes": np.sin(u / 1.6),
        "dots": 22 * cv2.GaussianBlur(1.0 * (random.random(shape) < 0.012), (0, 0), 1.6) - 0.4,
        "checks": np.sign(np.sin(u / 3) * np.sin(v / 3)),
    }[kind]
    return (128 + 55 * pattern + random.normal(0, 4, shape)).clip(0, 255).astype(np.uint8)


def textures(kinds, count, first=0):
    """Images and their labels."""
    pairs = [(texture(kind, seed), kind) for kind in kinds for seed in range(first, first + count)]
    return [image for image, _ in pairs], [label for _, label in pairs]


def patchwork(kinds, seed=0, shape=(256, 320)):
    """An image of upright bands with wavy borders, and each pixel's place in `kinds`."""
    y, x = np.indices(shape)
    truth = ((x + 12 * np.sin(y / 25 + seed)) * len(kinds) // shape[1]).clip(0, len(kinds) - 1).astype(np.uint8)
    return np.choose(truth, [texture(kind, seed, shape) for kind in kinds]), truth


def particles(seed=0, shape=(192, 256)):
    """A micrograph with bright particles (1) and dark cracks two pixels wide (2) in a matrix (0), and its labels."""
    random, truth = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    for _ in range(truth.size // 900):
        cv2.circle(truth, random.integers(shape[::-1]).tolist(), int(random.integers(2, 7)), 1, -1)
    for _ in range(truth.size // 9000):
        cv2.line(truth, *random.integers(shape[::-1], size=(2, 2)).tolist(), 2, 2)
    image = cv2.GaussianBlur(np.float32([120, 165, 80])[truth], (0, 0), 0.7) + random.normal(0, 14, shape)
    return image.clip(0, 255).astype(np.uint8), truth


def strokes(truth):
    """A label image with one upright stroke in the middle of each of `patchwork`'s bands, counted from 1."""
    marks, count = np.zeros(truth.shape, np.uint8), truth.max() + 1
    for number in range(count):
        x = int((number + 0.5) * truth.shape[1] / count)
        cv2.line(marks, (x - 10, 60), (x + 10, truth.shape[0] - 60), number + 1, 3)
    return marks


def tinted(grey, color):
    return (grey[..., np.newaxis] * np.array(color)).astype(np.uint8)


def photograph(name="cat"):
    return spirula.read_image(Path(spirula.demo.__file__).parent / "photos" / f"{name}.jpg")


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_classes(folder, kinds, count):
    for kind in kinds:
        for seed in range(count):
            save(folder / kind / f"{seed}.png", texture(kind, seed))
    return folder


def geotiff(path, pixels, **options):
    """Written by GDAL, with pixels of 30 metres."""
    import rasterio

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    planes, mask = np.moveaxis(np.atleast_3d(pixels), 2, 0), options.pop("mask", None)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)}
    with rasterio.open(
        path, "w", "GTiff", *pixels.shape[1::-1], len(planes), dtype=pixels.dtype, **place, **options
    ) as file:
        file.write(planes)
        if mask is not None:
            file.write_mask(mask)
    return path


def stack(path, pages, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, np.stack(pages), photometric="minisblack", **options)
    return path


def wide_gamut_profile(grey=False):
    """A minimal ICC profile with a gamma of 1.8 and, unless it is grey, the primaries of ProPhoto RGB."""

    def point(*xyz):
        return b"XYZ " + bytes(4) + np.rint(np.array(xyz) * 65536).astype(">i4").tobytes()

    gamma, white = b"curv" + struct.pack(">4xIHxx", 1, 461), point(0.9642, 1, 0.8249)
    primaries = point(0.7977, 0.288, 0), point(0.1352, 0.7119, 0), point(0.0313, 0.0001, 0.8249)
    tags = [(b"wtpt", white), *((bytes([color]) + b"TRC", gamma) for color in (b"k" if grey else b"rgb"))]
    tags += [] if grey else zip((b"rXYZ", b"gXYZ", b"bXYZ"), primaries, strict=True)
    offsets = 132 + 12 * len(tags) + np.cumsum([0, *(len(data) for _, data in tags)])
    header = bytearray(128)
    header[:4], header[8:24] = (
        int(offsets[-1]).to_bytes(4),
        b"\2\x10\0\0mntr" + (b"GRAY" if grey else b"RGB ") + b"XYZ ",
    )
    header[36:40], header[68:80] = b"acsp", white[8:]
    table = [name + struct.pack(">II", at, len(data)) for (name, data), at in zip(tags, offsets, strict=False)]
    return b"".join([header, len(tags).to_bytes(4), *table, *(data for _, data in tags)])
