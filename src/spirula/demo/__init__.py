"""Sample images, cut from the photographs that `photos/CREDITS.md` lists."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from spirula.aliases import Array
from spirula.images.raster import read_image

TEXTURES = ("brick", "grass", "gravel")
SCENES = ("cat", "coffee", "photographer")
_PHOTOS = Path(__file__).parent / "photos"
_SIDE, _INSPECTED_SIDE = 128, 102
_PAINTS = (230, 159, 0), (0, 158, 115), (0, 114, 178)


def write_samples(folder: Path) -> None:
    """Fill `folder` with ``samples/CLASS/``, ``new/``, ``photos/``, ``mosaic.png`` and its ``strokes/``.

    The samples come from the upper half of each texture. The new images and the mosaic come from the lower half.
    For inspection there are ``good/`` and ``batch/``, whose pictures share no pixel.
    """
    photos = {name: read_image(_PHOTOS / f"{name}.jpg") for name in (*TEXTURES, *SCENES)}
    for name in TEXTURES:
        upper, lower = np.array_split(photos[name], 2)
        for number, tile in enumerate(_tiles(upper), 1):
            _save(folder / "samples" / name / f"{name}-{number}.png", tile)
        turn = cv2.getRotationMatrix2D((lower.shape[1] / 2, lower.shape[0] / 2), 35, 1.2)
        turned = cv2.warpAffine(lower, turn, lower.shape[::-1], flags=cv2.INTER_CUBIC)
        _save(folder / "new" / f"{name}.png", lower[64:192, 192:320])
        _save(folder / "new" / f"{name}-turned-and-dim.png", cv2.convertScaleAbs(turned[48:208, 176:336], alpha=0.7))
    _save(folder / "new" / "coffee-cup.png", photos["coffee"][20:300, 150:430])
    _save(folder / "mosaic.png", _mosaic(photos))
    _save(folder / "strokes" / "mosaic.png", _strokes())
    rows = [f"{name},#{bytes(color).hex()}\n" for name, color in zip(TEXTURES, _PAINTS, strict=True)]
    (folder / "strokes" / "legend.csv").write_text("".join(["name,colour\n", *rows]), "utf-8")
    for name, photo in photos.items():
        for number, crop in enumerate(_crops(photo), 1):
            _save(folder / "photos" / f"{name}-{number}.jpg", crop)
    _save(folder / "photos" / "cat-1-small.jpg", cv2.pyrDown(photos["cat"]))
    _save(folder / "query.jpg", cv2.pyrDown(photos["coffee"][20:-40, 50:-20]))
    _write_surface(folder, photos["brick"])


def _write_surface(folder: Path, photo: Array) -> None:
    """Write the inspector's ``good/`` tiles, and a ``batch/`` of two more clean tiles and two flawed ones."""
    good = list(_tiles(photo, _INSPECTED_SIDE))
    # The batch comes from the middle of the photograph, since the wall looks different towards its edges.
    first, second, scratched, stained = (good.pop(number) for number in (16, 12, 8, 6))
    for number, tile in enumerate(good, 1):
        _save(folder / "good" / f"{number:02}.png", tile)
    batch = {"clean-1": first, "clean-2": second, "scratched": _scratched(scratched), "stained": _stained(stained)}
    for name, tile in batch.items():
        _save(folder / "batch" / f"{name}.png", tile)


def _tiles(image: Array, side: int = _SIDE) -> Iterator[Array]:
    for top in range(0, len(image) - side + 1, side):
        for left in range(0, image.shape[1] - side + 1, side):
            yield image[top : top + side, left : left + side]


def _scratched(tile: Array) -> Array:
    return cv2.line(tile.copy(), (22, 70), (66, 40), 235, 2, cv2.LINE_AA)


def _stained(tile: Array) -> Array:
    blot = cv2.GaussianBlur(cv2.circle(np.zeros(tile.shape), (64, 58), 14, 1, -1), (0, 0), 2)
    return np.asarray(tile * (1 - 0.75 * blot), np.uint8)


def _crops(photo: Array) -> Iterator[Array]:
    """Yield the whole photograph, and then a crop of two thirds of its width and height at each corner."""
    yield photo
    height, width = (side * 2 // 3 for side in photo.shape[:2])
    for rows in (slice(height), slice(-height, None)):
        for columns in (slice(width), slice(-width, None)):
            yield photo[rows, columns]


def _mosaic(photos: dict[str, Array]) -> Array:
    return np.hstack([photos[name][256:, 128:384] for name in TEXTURES])


def _strokes() -> Array:
    """Return a transparent RGBA layer with two painted strokes on each texture of the mosaic."""
    layer = np.zeros((256, 256 * len(TEXTURES), 4), np.uint8)
    for number, color in enumerate(_PAINTS):
        for top in (40, 150):
            cv2.line(layer, (256 * number + 50, top), (256 * number + 200, top + 60), (*color, 255), 5)
    return layer


def _save(path: Path, pixels: Array) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=90)
