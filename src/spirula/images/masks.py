"""Read the mask of an image: the pixels that a label image marks."""

import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.errors import ImageError, UnmarkedPageError
from spirula.images.background import SURROUNDING, edge_of
from spirula.images.conversion import has_data
from spirula.images.formats.page import fits_whole
from spirula.images.label_images import is_stored_inverted, read_label_image
from spirula.images.orientation import upright, upright_size
from spirula.images.raster import Raster, as_raster
from spirula.memory import require_bytes

_STRIP_ROWS = 1024


def read_mask(source: ImageSource, page: int | None = None) -> Array:
    """Read which pixels a mask marks, however it was saved.

    In a grey image or an array, all but 0 and NaN are marked. Paint on a transparent, black or white canvas is marked
    too, and probabilities are thresholded. docs/images.md has the full rules. Every function that takes a mask reads it
    like this.

    Parameters
    ----------
    source : path, array, Pillow image or Raster
        The mask, or a label image.
    page : int, optional
        The page of a stack, counted from 0. It is required for a stack.

    Returns
    -------
    Boolean array of shape (H, W).

    Examples
    --------
    >>> white, blue = [255, 255, 255], [0, 0, 255]
    >>> read_mask(np.uint8([[white, blue, white]])).tolist()
    [[False, True, False]]
    """
    if isinstance(source, np.ma.MaskedArray):  # a pixel that is hidden is not marked
        source = source.filled(0)
    if type(source) is np.ndarray and source.ndim == 2 and source.dtype.kind in "buif":
        marked = np.asarray((source != 0) & ~np.isnan(source) if source.dtype.kind == "f" else source != 0)
        # Floats that are hardly ever 0 are probabilities from a network, and go on to be thresholded.
        if source.dtype.kind != "f" or marked.mean() < 0.99:
            return marked
    raster = as_raster(source).select(page)
    if raster.stored.by_region and not fits_whole(raster.height, raster.width, raster.stored.samples):
        return _read_huge(raster)
    labels = read_label_image(raster).labels
    if labels.dtype == np.uint8 and 0 < labels.min() < 255 and np.mean(edge_of(labels) == 255) > SURROUNDING:
        return np.asarray(labels != 255)  # grey paint on a white canvas
    return np.asarray(labels != 0)


def mask_for(
    source: ImageSource, size: tuple[int, int], raster: Raster | None = None, may_be_empty: bool = False
) -> Array:
    """Read the mask of an image whose height and width are `size`, and check that it fits and is not empty.

    If `raster` is a page of a stack, and the mask has as many pages, the matching page is used.
    """
    page = None if raster is None else raster.page
    orientation = 1 if raster is None else raster.stored.orientation
    is_of_page = False
    if isinstance(source, np.ndarray) and source.ndim == 3 and source.shape[1:] == size:
        if raster is not None and page is not None and len(source) == raster.pages:
            source = source[page]
            is_of_page = True
    elif not isinstance(source, np.ndarray):
        source = as_raster(source)
        if raster is not None and source.page is None and source.pages == raster.pages:
            source = source.select(page)
            is_of_page = page is not None
    mask = read_mask(source)
    path = source.path if isinstance(source, Raster) else None
    name = "the mask" if path is None else f"the mask {path}"
    if mask.shape != size and upright_size(mask.shape, orientation) == size:
        mask = upright(mask, orientation)  # it was drawn in a program that ignores the photograph's orientation
    if mask.shape != size:
        raise ImageError(f"{name} has the shape {mask.shape}: it must match the image's {size}")
    if not (may_be_empty or mask.any()):
        kind = UnmarkedPageError if is_of_page else ImageError
        raise kind(f"{name} is empty: mark the pixels to describe with values other than 0")
    return np.ascontiguousarray(mask)


def _read_huge(raster: Raster) -> Array:
    """Read a very large mask in strips. It comes from a program, so its background is taken as 0 or transparent."""
    stored = raster.stored
    height, width = stored.sizes[0]
    require_bytes(height * width, f"the {width:,}×{height:,} pixels of a mask", "cut the image and its mask into parts")
    marked = np.empty((height, width), bool)
    for top in range(0, height, _STRIP_ROWS):
        samples = raster.samples((0, top, width, min(top + _STRIP_ROWS, height)))
        shown = has_data(samples, stored.nodata)
        colors = samples[..., :-1] if stored.alpha else samples
        strip = colors.any(axis=2)
        strip = ~strip if is_stored_inverted(stored) else strip
        if stored.alpha is not None and not (opaque := samples[..., stored.alpha[0]] != 0).all():
            strip = opaque
        marked[top : top + _STRIP_ROWS] = strip if shown is None else strip & shown
    return upright(marked, stored.orientation)
