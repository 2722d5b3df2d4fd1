"""Decode PNG, PNM and TIFF files of more than 8 bits without losing any.

Depths between 8 and 16 bits are multiplied by a whole number to fill uint16, which keeps every tie.
OpenCV and tifffile are imported on first use: most collections have no such file.
"""

from collections.abc import Callable
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import ImageFile

from spirula.aliases import Array
from spirula.errors import ImageError
from spirula.images.arrays import over_white, white_level

_COLOUR_CHANNELS = {"MINISWHITE": 1, "MINISBLACK": 1, "PALETTE": 1, "RGB": 3, "CIELAB": 3, "SEPARATED": 4}
_PREMULTIPLIED, _STRAIGHT_ALPHA = 1, 2


def read_png(file: BinaryIO) -> Array:
    file.seek(0)
    pixels: Array = imagecodecs.png_decode(file.read())
    return over_white(pixels) if pixels.ndim == 3 and pixels.shape[2] != 3 else pixels


def pnm_maximum(picture: ImageFile.ImageFile) -> int:
    """The white level in a PNM header, which Pillow shows only in its decoder's arguments."""
    decoder, _, _, arguments = picture.tile[0]
    if decoder != "raw" and isinstance(arguments, tuple):
        return int(arguments[-1])
    return 65535 if picture.mode.startswith("I") else 255


def read_pnm(file: BinaryIO, maximum: int) -> Array:
    import cv2

    file.seek(0)
    pixels: Array | None = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise OSError("pixels are missing")
    return (pixels[..., ::-1] if pixels.ndim == 3 else pixels) * np.uint16(65535 // maximum)


def read_tiff(file: BinaryIO, check_size: Callable[[int, int], None]) -> tuple[Array, int] | None:
    """The first page and its orientation, or None if it is one for Pillow."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page: Any = tiff.pages.first
        check_size(page.imagewidth, page.imagelength)
        if np.max(page.bitspersample) <= 8 and page.dtype.kind != "i":
            return None
        planes = page.asarray(squeeze=False)[:, 0]  # (separate samples, H, W, interleaved samples)
        samples = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        return _tiff_colours(samples, page), int(page.tags.valueof("Orientation", 1))


def _tiff_colours(samples: Array, page: Any) -> Array:
    model = page.photometric.name
    count = _COLOUR_CHANNELS.get(model, 0)
    has_alpha = bool(page.extrasamples) and page.extrasamples[0] in (_PREMULTIPLIED, _STRAIGHT_ALPHA)
    if not count or (count == 1 and samples.shape[2] > 1 + has_alpha):
        raise ImageError(f"its {samples.shape[2]} {model} channels are neither grey nor colour; export one, or RGB")
    if model != "PALETTE" and samples.dtype == np.uint16:
        samples = samples * np.uint16(65535 // (2**page.bitspersample - 1))
    colours, white = samples[..., :count], white_level(samples.dtype)
    if model == "MINISWHITE":
        colours = samples.dtype.type(white) - colours
    elif model == "PALETTE":
        colours = page.colormap.T[colours[..., 0]]
    elif model == "SEPARATED":
        light = (white - colours[..., :3]) * (1 - colours[..., 3:] / white)
        colours = (light if samples.dtype.kind == "f" else np.rint(light)).astype(samples.dtype)
    elif model == "CIELAB":
        colours = _lab_to_rgb(colours)
    if has_alpha:
        return over_white(np.dstack([colours, samples[..., count]]), page.extrasamples[0] == _PREMULTIPLIED)
    return colours[..., 0] if colours.shape[2] == 1 else colours


def _lab_to_rgb(lab: Array) -> Array:
    import cv2

    scaled = np.dstack([lab[..., 0] * (100 / 65535), lab[..., 1:].astype(np.int16) / 256]).astype(np.float32)
    rgb: Array = np.rint(cv2.cvtColor(scaled, cv2.COLOR_Lab2RGB) * 65535).astype(np.uint16)
    return rgb
