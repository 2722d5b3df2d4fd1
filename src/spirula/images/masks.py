"""Read masks and label images. They are not photographs: what matters is which pixels were marked, and with what.

The background gets the label 0. `docs/images.md` lists how it is found in each kind of file.
"""

import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.errors import ImageError, UnmarkedPageError
from spirula.images.alpha import opaque_level
from spirula.images.arrays import white_level
from spirula.images.background import DARK, edge_of, find_background, is_black, is_white
from spirula.images.colors import to_grey_or_srgb
from spirula.images.conversion import has_data
from spirula.images.formats.page import Page, fits_whole
from spirula.images.fringes import FEW_COLORS, NEAR, is_flat, nearest, solid_colors, without_fringes
from spirula.images.orientation import upright, upright_size
from spirula.images.raster import Raster, as_raster
from spirula.memory import require_bytes

_STRIP_ROWS = 1024
_SURROUNDING = 0.9  # of the outermost pixels


def read_labels(source: ImageSource, page: int | None = None) -> Array:
    """A label image as integers of shape (H, W), in which 0 is unmarked.

    Grey values and palette indexes are the labels themselves. Colours are numbered from 1, in the order of their
    red, green and blue. `page` chooses one page of a stack.

    >>> read_labels(np.array([[[0, 0, 0], [255, 0, 0], [0, 0, 255]]], np.uint8)).tolist()
    [[0, 2, 1]]
    """
    raster = as_raster(source).select(page)
    if raster.pages > 1 and raster.page is None:
        raise ImageError(f"{raster.path}: the mask has {raster.pages} pages; give it with a stack of as many")
    stored = raster.stored
    samples = upright(raster.samples(), stored.orientation)
    shown = has_data(samples, stored.nodata)
    if stored.palette is not None:
        return _from_palette(samples[..., 0], stored, shown)
    if stored.alpha is not None:
        band, tag = stored.alpha
        opacity, samples = samples[..., band], np.delete(samples, band, axis=2)
        if tag != "unspecified" and not opacity.any() and (samples == samples[0, 0]).all():  # a layer left blank
            return np.zeros(opacity.shape, np.uint8)
        if tag != "unspecified" and opacity.min() < opacity.max() and (painted := _painted(opacity)) is not None:
            return _from_layer(_as_bytes(samples), painted)
    if samples.shape[2] > 1 and stored.model == "bands" and samples.shape[2] != 3:
        raise ImageError(f"the mask has {samples.shape[2]} bands: save it with one")
    if stored.model in ("cmyk", "lab"):
        samples = to_grey_or_srgb(samples, stored.model, None)
    samples = samples if shown is None else np.where(shown[..., np.newaxis], samples, 0)
    if samples.shape[2] == 1 or (samples[..., 1:] == samples[..., :1]).all():
        return _from_grey(samples[..., 0] ^ 1 if _is_stored_inverted(stored) else samples[..., 0], stored.lossy)
    return _from_colors(_as_bytes(samples), stored.lossy)


def read_mask(source: ImageSource, page: int | None = None) -> Array:
    """The marked pixels of a mask or a label image, however it was saved, as booleans of shape (H, W)."""
    if type(source) is np.ndarray and source.ndim == 2 and source.dtype.kind in "buif":
        marked = np.asarray((source != 0) & ~np.isnan(source) if source.dtype.kind == "f" else source != 0)
        # Floats that are almost nowhere 0 are probabilities, as a network gives them.
        if source.dtype.kind != "f" or marked.mean() < 0.99:
            return marked
    raster = as_raster(source).select(page)
    if raster.stored.by_region and not fits_whole(raster.height, raster.width, raster.stored.samples):
        return _read_huge(raster)
    labels = read_labels(raster)
    if labels.dtype == np.uint8 and 0 < labels.min() < 255 and np.mean(edge_of(labels) == 255) > _SURROUNDING:
        return np.asarray(labels != 255)  # grey paint on a white canvas
    return np.asarray(labels != 0)


def mask_for(source: ImageSource, size: tuple[int, int], raster: Raster | None = None) -> Array:
    """The checked mask of an image of `size`. A stack's pages share one mask, or have one each."""
    page, orientation = (None, 1) if raster is None else (raster.page, raster.stored.orientation)
    is_of_page = False
    if isinstance(source, np.ndarray) and source.ndim == 3 and source.shape[1:] == size:
        if raster is not None and page is not None and len(source) == raster.pages:
            source, is_of_page = source[page], True
    elif not isinstance(source, np.ndarray):
        source = as_raster(source)
        if raster is not None and source.page is None and source.pages == raster.pages:
            source, is_of_page = source.select(page), page is not None
    mask, path = read_mask(source), getattr(source, "path", None)
    name = "the mask" if path is None else f"the mask {path}"
    if mask.shape != size and upright_size(mask.shape, orientation) == size:
        mask = upright(mask, orientation)  # it was drawn in a program that ignores the photograph's orientation
    if mask.shape != size:
        raise ImageError(f"{name} has the shape {mask.shape}: it must match the image's {size}")
    if not mask.any():
        kind = UnmarkedPageError if is_of_page else ImageError
        raise kind(f"{name} is empty: mark the pixels to describe with values other than 0")
    return np.ascontiguousarray(mask)


def _read_huge(raster: Raster) -> Array:
    """The mask of a slide, in strips. A program wrote it, so its background is 0 or transparent."""
    stored, (height, width) = raster.stored, raster.stored.sizes[0]
    require_bytes(height * width, f"the {width:,}×{height:,} pixels of a mask", "cut the image and its mask into parts")
    marked = np.empty((height, width), bool)
    for top in range(0, height, _STRIP_ROWS):
        samples = raster.samples((0, top, width, min(top + _STRIP_ROWS, height)))
        shown, strip = has_data(samples, stored.nodata), samples[..., : -1 if stored.alpha else None].any(axis=2)
        strip = ~strip if _is_stored_inverted(stored) else strip
        if stored.alpha is not None and not (opaque := samples[..., stored.alpha[0]] != 0).all():
            strip = opaque
        marked[top : top + _STRIP_ROWS] = strip if shown is None else strip & shown
    return upright(marked, stored.orientation)


def _is_stored_inverted(stored: Page) -> bool:
    """In a file of one bit, paint programs mean white, whichever way they store it."""
    return stored.model == "inverted" and stored.bits == 1 and not stored.scientific


def _painted(opacity: Array) -> Array | None:
    """The pixels of a layer that carry paint, or None if it is opaque throughout but for a soft edge."""
    if opacity.min() > opaque_level(opacity) / 2:
        return None
    solid = opacity[1:-1, 1:-1][is_flat(opacity) & (opacity[1:-1, 1:-1] > 0)]
    # Strokes that overlap are more opaque than one alone, so the faintest solid paint sets the threshold.
    faintest = np.quantile(solid, 0.1, method="lower") if solid.size else opacity.max()
    return np.asarray(opacity > faintest / 2)


def _from_layer(colors: Array, painted: Array) -> Array:
    labels = np.zeros(painted.shape, np.int32)
    found, labels[painted] = _number_colors(colors[painted])
    if len(found) > FEW_COLORS:  # the soft edge of a stroke changes its colour a little
        solid = solid_colors(found, labels, ignored=~painted)
        if len(solid):
            found, labels = solid, nearest(found, solid)[labels]
    black, white = is_black(found), is_white(found)
    # Black beside white is a mask of the usual kind, of which a part was left transparent.
    unmarked = black if black.any() and white.any() and (black | white).all() else np.zeros(len(found), bool)
    return np.where(painted, _renumber(unmarked)[labels], 0)


def _from_grey(values: Array, lossy: bool) -> Array:
    if values.dtype.kind == "f":
        if not (values % 1).any():
            return values.astype(np.int64)
        levels = np.unique(values)
        if len(levels) > FEW_COLORS:  # probabilities, or a soft mask
            return np.asarray(values > levels[-1] / 2, np.uint8)
        return np.asarray(np.searchsorted(np.union1d(levels, [0]), values))
    if values.dtype == np.uint16 and values.max() >= DARK << 8:  # it may be a soft mask of 16 bits
        rough = (values >> 8).astype(np.uint8)
        solid = _from_grey(rough, lossy)
        return values.copy() if np.array_equal(solid, rough) else solid
    if values.dtype != np.uint8 or values.max() < DARK:
        return values.copy()
    levels = np.flatnonzero(np.bincount(values.ravel()))
    table = np.zeros(256, np.uint8)
    table[levels] = np.arange(len(levels))
    found, numbers = without_fringes(levels[:, np.newaxis], table[values], lossy)
    if len(found) < len(levels):
        found = np.where(found < NEAR, 0, found)
    return np.asarray(found[:, 0].astype(np.uint8)[numbers])


def _from_colors(colors: Array, lossy: bool) -> Array:
    found, numbers = _number_colors(colors)
    if found.max() < NEAR and not lossy:  # an annotation tool's small numbers, in one channel or in each
        return np.asarray(_renumber(found.sum(axis=1) == 0)[numbers])
    found, numbers = without_fringes(found, numbers, lossy)
    unmarked = find_background(found, edge_of(numbers))
    if unmarked is None:
        brightest = found.max(axis=1)
        unmarked = (brightest == brightest.min()) & (brightest < DARK)
        if len(found) > 1 and not unmarked.any():
            raise ImageError(
                "the mask has no black, white or transparent part, so its background is not known: paint that black"
            )
    return np.asarray(_renumber(unmarked)[numbers])


def _from_palette(indexes: Array, stored: Page, shown: Array | None) -> Array:
    assert stored.palette is not None
    used = np.flatnonzero(np.bincount(indexes.ravel()))
    palette = stored.palette if stored.palette.dtype == np.uint8 else stored.palette >> 8
    entries = palette.take(used, axis=0, mode="clip").astype(int)
    colors, unmarked = entries[:, :3], used == 0
    if entries.shape[1] == 4 and (clear := entries[:, 3] <= entries[:, 3].max() / 2).any():
        is_paint = np.count_nonzero(~clear) == 1  # otherwise a black first entry is the background, as it usually is
        unmarked = clear if is_paint else clear | (unmarked & is_black(colors))
    elif stored.scientific or np.array_equal(palette[:, :3], np.arange(255, -1, -1).repeat(3).reshape(-1, 3)):
        pass  # ImageJ shows values through any table, often an inverted one
    elif len(used) > FEW_COLORS and (colors == colors[:, :1]).all() and np.ptp(colors) >= DARK:
        return _from_grey(palette[:, 0].take(indexes, mode="clip").astype(np.uint8), lossy=False)
    elif not _first_is_background(colors, used, edge := np.searchsorted(used, edge_of(indexes))):
        seen = find_background(colors, edge)  # a converter puts the colours in any order
        unmarked = unmarked if seen is None else seen
    table = np.zeros(used[-1] + 1, np.int32)
    table[used] = np.where(unmarked, 0, used) if not (used[~unmarked] == 0).any() else _renumber(unmarked)
    return table[indexes] if shown is None else np.where(shown, table[indexes], 0)


def _first_is_background(colors: Array, used: Array, edge: Array) -> bool:
    """Whether a palette's first entry is dark or surrounds the others, and nothing speaks for black instead."""
    if used[0] != 0:
        return False
    if colors[0].max() < DARK:
        return not (is_black(colors) & (colors.sum(axis=1) < colors[0].sum())).any()
    return bool(is_white(colors)[0] and np.mean(edge == 0) > _SURROUNDING)


def _as_bytes(samples: Array) -> Array:
    """RGB from 0 to 255."""
    scale = (
        1
        if samples.max() <= 255 and (samples.dtype.kind != "f" or samples.max() > 1)
        else 255 / white_level(samples.dtype)
    )
    colors = samples if scale == 1 else np.rint(np.nan_to_num(samples) * scale).clip(0, 255)
    return np.broadcast_to(colors[..., :3].astype(np.uint8, copy=False), (*samples.shape[:2], 3))


def _number_colors(colors: Array) -> tuple[Array, Array]:
    """The distinct colours in order, and each pixel's place among them."""
    codes = colors[..., 0].astype(np.int32) << 16 | colors[..., 1].astype(np.int32) << 8 | colors[..., 2]
    found = np.unique(codes)
    return found[:, np.newaxis] >> np.array([16, 8, 0]) & 255, np.searchsorted(found, codes)


def _renumber(unmarked: Array) -> Array:
    return np.where(unmarked, 0, np.cumsum(~unmarked)).astype(np.int32)
