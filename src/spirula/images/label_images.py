"""Read a label image, in which what matters is which pixels were marked, and with which value or colour.

The background gets the label 0. `docs/images.md` lists how it is found in each kind of file.
"""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, Box, ImageSource
from spirula.errors import ImageError
from spirula.images.alpha import opaque_level
from spirula.images.arrays import white_level
from spirula.images.background import DARK, SURROUNDING, edge_of, find_background, is_black, is_white
from spirula.images.colors import to_grey_or_srgb
from spirula.images.conversion import has_data
from spirula.images.formats.page import Page
from spirula.images.fringes import FEW_COLORS, NEAR, Paints, has_fringes, is_flat, without_fringes
from spirula.images.orientation import stored_box, upright
from spirula.images.raster import Raster, as_raster

OVER_IMAGE = (
    "the marks are saved on top of a photograph, or are one: "
    "save them without the image, on a transparent, black or white canvas"
)
_DITHERED = "its colours are dithered, so that one paint has become several: save the original as PNG in full colour"
_WEB_STEP = 51  # the step between the levels of the web-safe palette, into which converters dither


class LabelImage(NamedTuple):
    """The labels of a file, with what is needed to match them to those of other files."""

    labels: Array  # integers of shape (H, W)
    colors: dict[int, Array]  # each label's colour, if the file has colours; label 0 has the background's
    numbered: bool = False  # whether the labels just count this file's colours, and so may differ in another file
    paints: Paints | None = None  # set if the file had blended colours, which `fringes` has removed


def read_labels(source: ImageSource, page: int | None = None) -> Array:
    """Read a label image as integers.

    Grey values and palette indices are the labels themselves. Colours are numbered from 1, sorted by red, then green,
    then blue. Blended colours at the edges of soft or compressed strokes go to the stroke or to the background.

    Parameters
    ----------
    source : path, array, Pillow image or Raster
        The label image.
    page : int, optional
        The page of a stack, counted from 0. It is required for a stack.

    Returns
    -------
    Integer array of shape (H, W), in which 0 is the background.

    Examples
    --------
    >>> read_labels(np.array([[[0, 0, 0], [255, 0, 0], [0, 0, 255]]], np.uint8)).tolist()
    [[0, 2, 1]]
    """
    raster = as_raster(source).select(page)
    found = read_label_image(raster)
    if found.paints and found.paints.ambiguity:
        raise ImageError(f"{raster.path or 'the label image'}: {found.paints.ambiguity}")
    return found.labels


def read_label_image(raster: Raster, needs_background: bool = True) -> LabelImage:
    """Read the labels and their colours. A colour image with no evident background fails if it `needs_background`."""
    if raster.is_stack:
        raise ImageError(f"{raster.path}: the mask has {raster.pages} pages; give it with a stack of as many")
    stored = raster.stored
    samples = upright(raster.samples(), stored.orientation)
    shown = has_data(samples, stored.nodata)
    if stored.palette is not None:
        return _from_palette(samples[..., 0], stored, shown, needs_background)
    if stored.alpha is not None:
        band, tag = stored.alpha
        opacity, samples = samples[..., band], np.delete(samples, band, axis=2)
        if tag != "unspecified":
            if not opacity.any() and (samples == samples[0, 0]).all():  # a layer that was left blank
                return LabelImage(np.zeros(opacity.shape, np.uint8), {})
            painted = _painted(opacity) if opacity.min() < opacity.max() else None
            if painted is not None:
                return _from_layer(_as_bytes(samples), opacity, painted)
    if samples.shape[2] > 1 and stored.model == "bands" and samples.shape[2] != 3:
        raise ImageError(f"the mask has {samples.shape[2]} bands: save it with one")
    if stored.model in ("cmyk", "lab"):
        samples = to_grey_or_srgb(samples, stored.model, None)
    samples = samples if shown is None else np.where(shown[..., np.newaxis], samples, 0)
    if samples.shape[2] == 1 or (samples[..., 1:] == samples[..., :1]).all():
        grey = samples[..., 0] ^ 1 if is_stored_inverted(stored) else samples[..., 0]
        return _from_grey(grey, stored.lossy)
    return _from_colors(_as_bytes(samples), stored.lossy, needs_background)


def read_label_region(raster: Raster, box: Box) -> Array:
    """Read one box of a label image that is too large to analyse whole. A colour becomes the number 0xRRGGBB.

    Such a file comes from a program, so its values are taken as exact, and its background as 0 or transparent.
    """
    stored = raster.stored
    samples = upright(raster.samples(stored_box(box, stored.sizes[0], stored.orientation)), stored.orientation)
    shown = has_data(samples, stored.nodata)
    if stored.alpha is not None:
        opaque = samples[..., stored.alpha[0]] != 0
        samples = np.delete(samples, stored.alpha[0], axis=2)
        shown = opaque if shown is None else shown & opaque
    if samples.shape[2] not in (1, 3):
        raise ImageError(f"the mask has {samples.shape[2]} bands: save it with one")
    labels = samples[..., 0] if samples.shape[2] == 1 else _color_codes(_as_bytes(samples))
    labels = labels ^ 1 if is_stored_inverted(stored) else labels
    labels = labels if shown is None else np.where(shown, labels, 0)
    return np.rint(labels).astype(np.int64) if labels.dtype.kind == "f" else labels


def colors_of_codes(codes: Array) -> Array:
    """A row of red, green and blue for each number 0xRRGGBB."""
    return np.asarray(codes[:, np.newaxis] >> np.array([16, 8, 0]) & 255)


def palette_colors(stored: Page, indexes: Array) -> Array:
    """A row of RGB or RGBA, from 0 to 255, for each index."""
    assert stored.palette is not None
    palette = stored.palette if stored.palette.dtype == np.uint8 else stored.palette >> 8
    return palette.take(indexes, axis=0, mode="clip").astype(int)


def is_stored_inverted(stored: Page) -> bool:
    """Whether a one-bit file stores white as 0. Users of paint programs mean white as marked, so it must be flipped."""
    return stored.model == "inverted" and stored.bits == 1 and not stored.scientific


def _painted(opacity: Array) -> Array | None:
    """Return the pixels of a layer that carry paint, or None if it is more than half opaque everywhere."""
    if opacity.min() > opaque_level(opacity) / 2:
        return None
    solid = opacity[1:-1, 1:-1][is_flat(opacity) & (opacity[1:-1, 1:-1] > 0)]
    # Overlapping strokes are more opaque than a single one, so the threshold comes from the faintest solid paint.
    faintest = np.quantile(solid, 0.1, method="lower") if solid.size else opacity.max()
    return np.asarray(opacity > faintest / 2)


def _from_layer(colors: Array, opacity: Array, painted: Array) -> LabelImage:
    """Label the strokes on a transparent layer by their colours."""
    labels = np.zeros(painted.shape, np.int32)
    paints = None
    found, labels[painted] = _index_colors(colors[painted])
    # The soft edge of a stroke changes its colour a little.
    if len(found) > FEW_COLORS and has_fringes(len(found) + 1, np.where(painted, labels, len(found))):
        strength = np.where(painted, opacity * (255 / opacity.max()), 0).astype(np.uint8)
        paints = without_fringes(found, labels, lossy=False, opacity=strength)
        found, labels = paints.colors, paints.indices
    black, white = is_black(found), is_white(found)
    # A layer of only black and white is an ordinary mask with a transparent part, so its black is background too.
    unmarked = black if black.any() and white.any() and (black | white).all() else np.zeros(len(found), bool)
    label_of = _renumber(unmarked)
    return LabelImage(np.where(painted, label_of[labels], 0), _colors_by_label(label_of, found), True, paints)


def _from_grey(values: Array, lossy: bool) -> LabelImage:
    """Take grey values as the labels, unless they are those of a blurred or compressed mask."""
    if values.dtype.kind == "f":
        return LabelImage(_from_floats(values), {})
    if values.dtype == np.uint16 and values.max() >= DARK << 8:  # it may be a soft mask of 16 bits
        high_bytes = (values >> 8).astype(np.uint8)
        solid = _from_grey(high_bytes, lossy)
        return LabelImage(values.copy(), {}) if np.array_equal(solid.labels, high_bytes) else solid
    if values.dtype != np.uint8 or values.max() < DARK:
        return LabelImage(values.copy(), {})
    levels, indices = _index_bytes(values)
    if not lossy and not has_fringes(len(levels), indices):
        return LabelImage(values.copy(), {})
    paints = without_fringes(levels[:, np.newaxis], indices, lossy)
    meant = np.where(paints.colors < NEAR, 0, paints.colors)[:, 0].astype(np.uint8)
    return LabelImage(meant[paints.indices], {}, paints=paints)


def _from_floats(values: Array) -> Array:
    """Keep whole numbers, number a few other levels from 1, and threshold many levels at half of the greatest."""
    if not (values % 1).any():
        return values.astype(np.int64)
    levels = np.unique(values)
    if len(levels) > FEW_COLORS:  # probabilities, or a soft mask
        return np.asarray(values > levels[-1] / 2, np.uint8)
    return np.asarray(np.searchsorted(np.union1d(levels, [0]), values))


def _from_colors(colors: Array, lossy: bool, needs_background: bool) -> LabelImage:
    found, indices = _index_colors(colors)
    if found.max() < NEAR and not lossy:  # class numbers that an annotation tool wrote into the channels
        return _numbered(found, indices, unmarked=found.sum(axis=1) == 0)
    paints = None
    if lossy or has_fringes(len(found), indices):
        _refuse_grey_photograph(found, indices)
        paints = without_fringes(found, indices, lossy)
        found, indices = paints.colors, paints.indices
    unmarked = find_background(found, edge_of(indices))
    if unmarked is None:
        brightest = found.max(axis=1)
        unmarked = (brightest == brightest.min()) & (brightest < DARK)
        if needs_background and len(found) > 1 and not unmarked.any():
            raise ImageError(
                "the mask has no black, white or transparent part, so its background is not known: paint that black"
            )
    return _numbered(found, indices, unmarked)._replace(paints=paints)


def _refuse_grey_photograph(colors: Array, indices: Array) -> None:
    """Raise an error if the strokes lie on a photograph, which has many greys where a canvas has one."""
    is_grey = (np.ptp(colors, axis=1) < NEAR) & ~is_black(colors) & ~is_white(colors)
    greys = np.bincount(indices.ravel())[is_grey]
    if greys.sum() > max(indices.size // 2, 4 * int(greys.max(initial=0))):
        raise ImageError(OVER_IMAGE)


def _numbered(colors: Array, indices: Array, unmarked: Array) -> LabelImage:
    labels = _renumber(unmarked)
    return LabelImage(labels[indices], _colors_by_label(labels, colors), numbered=True)


def _colors_by_label(labels: Array, colors: Array) -> dict[int, Array]:
    return dict(zip(labels.tolist(), colors, strict=True))


def _from_palette(indexes: Array, stored: Page, shown: Array | None, needs_background: bool) -> LabelImage:
    """Take palette indices as the labels, after finding out which entries are background."""
    assert stored.palette is not None
    used = np.flatnonzero(np.bincount(indexes.ravel()))
    palette = palette_colors(stored, np.arange(len(stored.palette)))
    entries = palette_colors(stored, used)
    if not stored.scientific:
        is_dithered = _is_dithered(indexes, entries)
        if is_dithered or _is_soft(indexes, used, entries):
            picture = palette.astype(np.uint8).take(indexes, axis=0, mode="clip")
            found = _from_soft_palette(picture, shown, needs_background)
            if is_dithered and found.paints:
                return found._replace(paints=found.paints._replace(ambiguity=_DITHERED))
            return found
    colors = entries[:, :3]
    unmarked = used == 0
    if entries.shape[1] == 4 and (clear := entries[:, 3] <= entries[:, 3].max() / 2).any():
        # A black first entry is background too, as it usually is, unless it is the only paint.
        has_one_paint = np.count_nonzero(~clear) == 1
        unmarked = clear if has_one_paint else clear | (unmarked & is_black(colors))
    elif stored.scientific or np.array_equal(palette[:, :3], np.arange(255, -1, -1).repeat(3).reshape(-1, 3)):
        pass  # ImageJ displays values through any lookup table, often an inverted one, so the colours mean nothing
    elif len(used) > FEW_COLORS and (colors == colors[:, :1]).all() and np.ptp(colors) >= DARK:
        return _from_grey(palette[:, 0].astype(np.uint8).take(indexes, mode="clip"), lossy=False)
    else:
        edge = np.searchsorted(used, edge_of(indexes))
        if not _first_is_background(colors, used, edge):
            background = find_background(colors, edge)  # a converter may have put the colours in any order
            unmarked = unmarked if background is None else background
    table = np.zeros(used[-1] + 1, np.int32)
    # The indexes are the labels, unless the first entry is paint and so cannot keep its 0.
    numbered = bool(used[0] == 0 and not unmarked[0])
    table[used] = _renumber(unmarked) if numbered else np.where(unmarked, 0, used)
    labels = table[indexes] if shown is None else np.where(shown, table[indexes], 0)
    opaque = entries[:, 3:].all(axis=1)  # The colour of a transparent entry means nothing.
    return LabelImage(labels, _colors_by_label(table[used][opaque], colors[opaque]), numbered)


def _is_soft(indexes: Array, used: Array, entries: Array) -> bool:
    """Whether a converter made the palette from a picture with soft edges, so that its indices are not labels."""
    is_grey = (entries[:, :3] == entries[:, :1]).all() and (entries[:, 3:] == 255).all()
    return len(used) > FEW_COLORS and not is_grey and has_fringes(len(used), np.searchsorted(used, indexes))


def _is_dithered(indexes: Array, entries: Array) -> bool:
    """Whether a paint was imitated by a mixture of web-safe colours, which leaves many isolated pixels of one entry."""
    if len(entries) < 3 or (entries % _WEB_STEP).any() or not (entries % 255).any():
        return False
    centre = indexes[1:-1, 1:-1]
    across = (centre != indexes[1:-1, :-2]) & (centre != indexes[1:-1, 2:])
    alone = np.bincount(centre[across & (centre != indexes[:-2, 1:-1]) & (centre != indexes[2:, 1:-1])])
    return bool((alone > np.maximum(np.bincount(centre.ravel())[: len(alone)] / 3, 16)).any())


def _from_soft_palette(colors: Array, shown: Array | None, needs_background: bool) -> LabelImage:
    colors = colors if shown is None else colors * shown[..., np.newaxis]
    if colors.shape[2] == 4 and (painted := _painted(colors[..., 3])) is not None:
        return _from_layer(colors[..., :3], colors[..., 3], painted)
    if (colors[..., 1:3] == colors[..., :1]).all():
        return _from_grey(colors[..., 0], lossy=True)
    return _from_colors(colors[..., :3], lossy=True, needs_background=needs_background)


def _first_is_background(colors: Array, used: Array, edge: Array) -> bool:
    """Whether a palette's first entry is the background: dark with no blacker rival, or a white that surrounds all."""
    if used[0] != 0:
        return False
    if colors[0].max() < DARK:
        return not (is_black(colors) & (colors.sum(axis=1) < colors[0].sum())).any()
    return bool(is_white(colors)[0] and np.mean(edge == 0) > SURROUNDING)


def _as_bytes(samples: Array) -> Array:
    """Return the samples as uint8 RGB."""
    peak = np.nanmax(samples)
    is_bytes = peak <= 255 and (samples.dtype.kind != "f" or peak > 1)
    colors = samples if is_bytes else np.rint(np.nan_to_num(samples) * (255 / white_level(samples.dtype))).clip(0, 255)
    return np.broadcast_to(colors[..., :3].astype(np.uint8, copy=False), (*samples.shape[:2], 3))


def _index_colors(colors: Array) -> tuple[Array, Array]:
    """Return the distinct colours, sorted, and each pixel's index among them."""
    codes = _color_codes(colors)
    found = np.unique(codes)
    return colors_of_codes(found), np.searchsorted(found, codes)


def _index_bytes(values: Array) -> tuple[Array, Array]:
    """Return the distinct values, sorted, and each pixel's index among them."""
    levels = np.flatnonzero(np.bincount(values.ravel()))
    table = np.zeros(256, np.uint8)
    table[levels] = np.arange(len(levels))
    return levels, table.take(values)


def _color_codes(colors: Array) -> Array:
    return np.asarray(colors[..., 0].astype(np.int32) << 16 | colors[..., 1].astype(np.int32) << 8 | colors[..., 2])


def _renumber(unmarked: Array) -> Array:
    """Return a label for each colour: 0 for the `unmarked` ones, and 1, 2, 3… for the rest."""
    return np.where(unmarked, 0, np.cumsum(~unmarked)).astype(np.int32)
