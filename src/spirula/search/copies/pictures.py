"""A file's pixels as they are compared, and the traits by which the best of several copies is chosen."""

import hashlib
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.boxes import squares
from spirula.images.display import as_picture
from spirula.images.eight_bit import grey_bytes
from spirula.images.raster import Raster, open_image

BLOCK = 8  # of JPEG
_MOST_PIXELS = 64_000_000
_GREY = 3  # levels by which the channels of a grey picture may differ
_OTHER_CODEC_STEP = 8  # what WebP, AVIF, HEIC, a palette, inks or Lab count as
_COARSEST_STEP = 80
_FEW_MEANS = 24  # the flat colours of a drawing or a mask may look like a comb by chance


class Traits(NamedTuple):
    is_grey: bool = False
    is_deep: bool = False  # whether it has more than 8 bits
    has_gaps: bool = False  # whether some of it is transparent
    peak: float = 0  # the level that all but a hundredth of its values keep within
    step: float = 1  # of the coarsest JPEG that it has been through, in that format's units; 1 for none


class Picture(NamedTuple):
    """`pixels` are None for a stack, for bands and for a huge raster, which have only exact copies."""

    raster: Raster
    pixels: Array | None
    valid: Array | None
    traits: Traits
    space: object = None  # equal for files that code their colours alike


def read_picture(path: str) -> Picture:
    raster = open_image(path)
    is_deep = raster.dtype.itemsize > 1
    if raster.is_stack or not raster.is_picture or raster.height * raster.width > _MOST_PIXELS:
        return Picture(raster, None, None, Traits(is_deep=is_deep))
    pixels, valid = as_picture(raster, max(raster.level_shapes[0]))
    if pixels.ndim == 3 and _is_grey(pixels):
        pixels = grey_bytes(pixels)
    page = raster.stored
    is_other_codec = page.model in ("palette", "cmyk", "lab") or path.lower().endswith(
        (".webp", ".avif", ".heic", ".heif")
    )
    step = max(_jpeg_step(grey_bytes(pixels)), _OTHER_CODEC_STEP if is_other_codec else page.jpeg_step)
    peak = float(np.searchsorted(np.bincount(pixels[::4, ::4].ravel()).cumsum(), 0.99 * pixels[::4, ::4].size))
    return Picture(
        raster,
        pixels,
        valid,
        Traits(pixels.ndim == 2, is_deep, valid is not None, peak, step),
        (is_other_codec and page.model, page.profile or None),
    )


def values_digest(raster: Raster) -> bytes:
    """Equal for files that hold the same numbers on every page, however they store them."""
    digest = hashlib.sha256()
    for page in map(raster.select, range(raster.pages)):
        digest.update(repr(page.shape).encode())
        for box in squares((0, 0, page.width, page.height)):
            values, valid = page.pixels(box)
            digest.update(np.ascontiguousarray(values, np.float64).data)
            digest.update(b"" if valid is None else valid.tobytes())
    return digest.digest()


def block_means(plane: Array) -> Array:
    rows, columns = plane.shape[0] // BLOCK, plane.shape[1] // BLOCK
    whole = plane[: rows * BLOCK, : columns * BLOCK].astype(np.float32, copy=False)
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA) if whole.size else whole[:0, :0]


def _is_grey(rgb: Array) -> bool:
    # A sample settles it for nearly every colour picture.
    return all(cv2.norm(each[..., 1:], each[..., :2], cv2.NORM_INF) <= _GREY for each in (rgb[::16, ::16], rgb))


def _jpeg_step(grey: Array) -> float:
    """JPEG rounds each block's mean, so their histogram is a comb, even after the picture has been saved as a PNG."""
    steps = [1.0]
    # If the picture has been turned since, the blocks start at another corner.
    for top, left in {(top, left) for top in (0, grey.shape[0] % BLOCK) for left in (0, grey.shape[1] % BLOCK)}:
        means = block_means(grey[top : top + 1024, left : left + 1024]).ravel()
        counts = np.log1p(np.bincount(np.rint(means * 2 * BLOCK).astype(int), minlength=1))
        if np.count_nonzero(counts) < _FEW_MEANS:
            continue
        spectrum = np.abs(np.fft.rfft(counts, 8192))[:1900] / max(counts.sum(), 1e-9)
        # The histogram's own outline fills the lowest frequencies. The comb is the first peak beyond it.
        is_beyond = np.minimum.accumulate(spectrum) < 0.25
        peaks = np.flatnonzero(is_beyond & (spectrum > 0.45) & (np.arange(len(spectrum)) > 4096 / _COARSEST_STEP))
        if len(peaks):
            steps.append(4096 / (peaks[0] + int(spectrum[peaks[0] : peaks[0] + 24].argmax())))
    return round(max(steps))
