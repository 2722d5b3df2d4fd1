"""scikit-image's `hog`, on the compiled kernels."""

import operator
from functools import lru_cache
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from spirula.aliases import Array
from spirula.descriptors.orientations import normalised_blocks, orientation_cells
from spirula.errors import ImageError, OptionError, TooSmallError, unknown_choice
from spirula.images.arrays import as_levels, float_type_for, to_planes
from spirula.kernels.blocks import NORMS


@overload
def hog(
    image: ArrayLike,
    orientations: int = ...,
    pixels_per_cell: tuple[int, int] = ...,
    cells_per_block: tuple[int, int] = ...,
    block_norm: str = ...,
    visualize: Literal[False] = ...,
    transform_sqrt: bool = ...,
    feature_vector: bool = ...,
    *,
    channel_axis: int | None = ...,
) -> Array: ...
@overload
def hog(
    image: ArrayLike,
    orientations: int = ...,
    pixels_per_cell: tuple[int, int] = ...,
    cells_per_block: tuple[int, int] = ...,
    block_norm: str = ...,
    *,
    visualize: Literal[True],
    transform_sqrt: bool = ...,
    feature_vector: bool = ...,
    channel_axis: int | None = ...,
) -> tuple[Array, Array]: ...
@overload
def hog(
    image: ArrayLike,
    orientations: int = ...,
    pixels_per_cell: tuple[int, int] = ...,
    cells_per_block: tuple[int, int] = ...,
    block_norm: str = ...,
    visualize: bool = ...,
    transform_sqrt: bool = ...,
    feature_vector: bool = ...,
    *,
    channel_axis: int | None = ...,
) -> Array | tuple[Array, Array]: ...
def hog(
    image: ArrayLike,
    orientations: int = 9,
    pixels_per_cell: tuple[int, int] = (8, 8),
    cells_per_block: tuple[int, int] = (3, 3),
    block_norm: str = "L2-Hys",
    visualize: bool = False,
    transform_sqrt: bool = False,
    feature_vector: bool = True,
    *,
    channel_axis: int | None = None,
) -> Array | tuple[Array, Array]:
    """Compute histograms of oriented gradients (HOG). The values equal scikit-image's to within 1e-5.

    Parameters
    ----------
    image : array of shape (H, W), or of three axes with `channel_axis`
        In a colour image, the channel with the strongest gradient counts at each pixel.
    orientations : int
        The number of bins from 0° to 180°.
    pixels_per_cell : (int, int)
        The rows and columns of a cell. Pixels beyond the last whole cell are left out.
    cells_per_block : (int, int)
        The rows and columns of cells that are normalised together. Blocks overlap, and lie one cell apart.
    block_norm : str
        ``L1``, ``L1-sqrt``, ``L2`` or ``L2-Hys``.
    visualize : bool
        Whether to return a picture of the cells' histograms too.
    transform_sqrt : bool
        Whether to take the square root of the image first. It must then have no negative pixels.
    feature_vector : bool
        Whether to flatten the result.
    channel_axis : int, optional
        The axis of the colour channels, if there is one.

    Returns
    -------
    features : array of shape (block rows, block columns, *cells_per_block, orientations), or flat
        Float32 for a float32 image, and otherwise float64.
    picture : array of shape (H, W)
        Only with `visualize`.

    Examples
    --------
    >>> hog(np.eye(32)).shape
    (324,)
    """
    pixels = np.asarray(image)
    dtype = float_type_for(pixels)
    planes = _planes(pixels, channel_axis, dtype if transform_sqrt else None)
    cell, block = _pair("pixels_per_cell", pixels_per_cell), _pair("cells_per_block", cells_per_block)
    rows, columns = _edges(planes.shape[1:], cell, block)
    if not isinstance(orientations, (int, np.integer)) or orientations < 1:
        raise OptionError(f"orientations must be a whole number of at least 1, not {orientations!r}")
    if block_norm not in NORMS:
        raise unknown_choice("block_norm", block_norm, NORMS)
    cells = orientation_cells(planes[np.newaxis], None, rows, columns, int(orientations), signed=False)[0]
    share = 1 / (cell[0] * cell[1])
    blocks = normalised_blocks(cells, block, block_norm, share).astype(dtype, copy=False)
    features = blocks.ravel() if feature_vector else blocks
    return (features, _draw_cells(cells * share, cell, planes.shape[1:]).astype(dtype)) if visualize else features


def _pair(name: str, value: Any) -> tuple[int, int]:
    try:
        rows, columns = value
        if rows >= 1 and columns >= 1:
            return operator.index(rows), operator.index(columns)
    except TypeError, ValueError:
        pass
    raise OptionError(f"{name} must be two whole numbers of at least 1, as (rows, columns), not {value!r}")


@lru_cache(maxsize=256)  # for a small image, this would otherwise take as long as computing the features
def _edges(shape: tuple[int, int], cell: tuple[int, int], block: tuple[int, int]) -> tuple[Array, Array]:
    """Return the row edges and the column edges of the whole cells that fit in an image of `shape`."""
    height, width = shape
    least = cell[0] * block[0], cell[1] * block[1]
    if height < least[0] or width < least[1]:
        raise TooSmallError(
            f"the image is too small: it has {height} rows and {width} columns, and needs {least[0]} "
            f"and {least[1]}; use smaller pixels_per_cell or cells_per_block"
        )
    return np.arange(0, height + 1, cell[0]), np.arange(0, width + 1, cell[1])


def _planes(pixels: Array, channel_axis: int | None, root_type: type[np.floating] | None) -> Array:
    """Return the image as (channels, H, W). If `root_type` is given, take its square root in that type."""
    if pixels.ndim != (2 if channel_axis is None else 3):
        raise ImageError(f"hog takes the shape (H, W), or three axes with channel_axis, not {pixels.shape}")
    if channel_axis is not None:
        if channel_axis not in range(-3, 3):
            raise OptionError(f"channel_axis must be from -3 to 2, not {channel_axis!r}")
        pixels = np.moveaxis(pixels, channel_axis, -1)
    if root_type:
        if pixels.min(initial=0) < 0:
            raise ImageError("transform_sqrt is undefined for negative pixels: shift the image, or leave it out")
        pixels = np.sqrt(pixels, dtype=root_type)
    return to_planes(as_levels(pixels.astype(np.uint8) if pixels.dtype.kind == "b" else pixels))


def _draw_cells(cells: Array, cell: tuple[int, int], shape: tuple[int, ...]) -> Array:
    """Draw a star in each cell. Each line is perpendicular to one bin's gradient, and is as bright as that bin."""
    picture = np.zeros(shape)
    centres = np.indices(cells.shape[:2]).reshape(2, -1) * np.c_[list(cell)] + np.c_[list(cell)] // 2
    radius = max(min(cell) // 2 - 1, 0)
    bins = cells.shape[2]
    for index, angle in enumerate(np.pi * (np.arange(bins) + 0.5) / bins):
        reach = np.c_[[radius * np.cos(angle), -radius * np.sin(angle)]]
        start, end = (centres - reach).astype(int), (centres + reach).astype(int)
        span = np.abs(end - start)
        strengths = cells[..., index].reshape(-1)
        length = span.max(axis=0)
        for step in range(length.max() + 1):
            # Bresenham's line: the exact position, rounded half away from the start.
            rows, columns = start + np.sign(end - start) * ((2 * span * step + length) // np.maximum(2 * length, 1))
            drawn = step <= length
            picture[rows[drawn], columns[drawn]] += strengths[drawn]
    return picture
