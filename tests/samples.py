"""Seeded images for the tests."""

import zlib
from pathlib import Path

import cv2
import numpy as np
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
