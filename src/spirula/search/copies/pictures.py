"""Read a file's pixels for comparison, with the traits by which the best of several copies is chosen."""

import hashlib
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.boxes import squares
from spirula.images.display import as_picture
from spirula.images.eight_bit import grey_bytes
from spirula.images.raster import Raster, open_image

BLOCK = 8  # the side of JPEG's blocks
_MOST_PIXELS = 64_000_000
_GREY = 3  # levels by which the channels of a grey picture may differ
_OTHER_CODEC_STEP = 8  # the JPEG step that is assumed for WebP, AVIF, HEIC, a palette, CMYK and Lab
_COARSEST_STEP = 80
_FEW_MEANS = 24  # with fewer distinct block means, as in a drawing, they may be evenly spaced by chance


class Traits(NamedTuple):
    """What decides which copy is best. The fields are stored as JSON, in this order."""

    is_grey: bool = False
    is_deep: bool = False  # whether it has more than 8 bits
    has_gaps: bool = False  # whether some of it is transparent
    peak: float = 0  # the 99th percentile of its 8-bit values
    step: float = 1  # the quantisation step of the coarsest JPEG that it has been through, or 1 for none


class Picture(NamedTuple):
    """A decoded file. `pixels` is None for a stack, a multi-band or a huge raster, whose copies must be exact."""

    raster: Raster
    pixels: Array | None
    valid: Array | None  # False where it is transparent
    traits: Traits
    space: object = None  # the colour space: it is equal for files that encode their colours in the same way


def read_picture(path: str) -> Picture:
    raster = open_image(path)
    is_deep = raster.dtype.itemsize > 1
    if raster.is_stack or not raster.is_picture or raster.height * raster.width > _MOST_PIXELS:
        return Picture(raster, None, None, Traits(is_deep=is_deep))
    pixels, valid = as_picture(raster, max(raster.level_shapes[0]))
    if pixels.ndim == 3 and _is_grey(pixels):
        pixels = grey_bytes(pixels)
    page = raster.stored
    has_other_format = path.lower().endswith((".webp", ".avif", ".heic", ".heif"))
    is_other_codec = has_other_format or page.model in ("palette", "cmyk", "lab")
    step = max(_jpeg_step(grey_bytes(pixels)), _OTHER_CODEC_STEP if is_other_codec else page.jpeg_step)
    peak = float(np.searchsorted(np.bincount(pixels[::4, ::4].ravel()).cumsum(), 0.99 * pixels[::4, ::4].size))
    traits = Traits(is_grey=pixels.ndim == 2, is_deep=is_deep, has_gaps=valid is not None, peak=peak, step=step)
    space = page.model if is_other_codec else None, page.profile or None
    return Picture(raster, pixels, valid, traits, space)


def values_digest(raster: Raster) -> bytes:
    """Return a hash that is equal for files with the same values on every page, however they store them."""
    digest = hashlib.sha256()
    for page in map(raster.select, range(raster.pages)):
        digest.update(repr(page.shape).encode())
        for box in squares((0, 0, page.width, page.height)):
            values, valid = page.pixels(box)
            digest.update(np.ascontiguousarray(values, np.float64).data)
            digest.update(b"" if valid is None else valid.tobytes())
    return digest.digest()


def block_means(plane: Array) -> Array:
    """Return the mean of each complete block of 8 × 8 pixels."""
    rows, columns = plane.shape[0] // BLOCK, plane.shape[1] // BLOCK
    whole = plane[: rows * BLOCK, : columns * BLOCK].astype(np.float32, copy=False)
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA) if whole.size else whole[:0, :0]


def _is_grey(rgb: Array) -> bool:
    # A sample settles it for nearly every colour picture.
    return all(cv2.norm(each[..., 1:], each[..., :2], cv2.NORM_INF) <= _GREY for each in (rgb[::16, ::16], rgb))


def _jpeg_step(grey: Array) -> float:
    """Estimate the step of any JPEG compression in the picture's past, even if it is now a PNG. It is 1 for none.

    JPEG rounds each block's mean to a multiple of the step, so the histogram of those means has evenly spaced peaks.
    """
    steps = [1.0]
    # If the picture has been turned since, the blocks start at another corner.
    for top, left in {(top, left) for top in (0, grey.shape[0] % BLOCK) for left in (0, grey.shape[1] % BLOCK)}:
        means = block_means(grey[top : top + 1024, left : left + 1024]).ravel()
        counts = np.log1p(np.bincount(np.rint(means * 2 * BLOCK).astype(int), minlength=1))
        if np.count_nonzero(counts) < _FEW_MEANS:
            continue
        spectrum = np.abs(np.fft.rfft(counts, 8192))[:1900] / max(counts.sum(), 1e-9)
        # The histogram's overall shape fills the lowest frequencies. The first peak beyond them gives the spacing.
        is_beyond = np.minimum.accumulate(spectrum) < 0.25
        peaks = np.flatnonzero(is_beyond & (spectrum > 0.45) & (np.arange(len(spectrum)) > 4096 / _COARSEST_STEP))
        if len(peaks):
            steps.append(4096 / (peaks[0] + int(spectrum[peaks[0] : peaks[0] + 24].argmax())))
    return round(max(steps))
