"""scikit-image's `graycomatrix` and `graycoprops`, on the compiled kernels."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from spirula.aliases import Array, Mask
from spirula.descriptors.cooccurrence import Matrices, check_property, count_matrices, offset_at
from spirula.errors import ImageError, OptionError
from spirula.images.arrays import check_numbers
from spirula.images.masks import mask_for


def graycomatrix(
    image: ArrayLike,
    distances: ArrayLike,
    angles: ArrayLike,
    levels: int | None = None,
    symmetric: bool = False,
    normed: bool = False,
    *,
    mask: Mask = None,
) -> Array:
    """Compute grey-level co-occurrence matrices, as scikit-image does.

    Parameters
    ----------
    image : array of shape (H, W)
        Integers from 0 to ``levels - 1``.
    distances, angles : lists of numbers
        In pixels and radians. A pixel's partner is d·sin(a) rows down and d·cos(a) columns across, both rounded.
    levels : int, optional
        The number of grey levels. It is 256 for an 8-bit image, and must be given for any other.
    symmetric : bool
        Whether each pair also counts in reverse.
    normed : bool
        Whether each matrix is divided by its sum.
    mask : array or file, optional
        A pair counts only if this marks both of its pixels. The hidden pixels of a masked array are left out too.

    Returns
    -------
    Array of shape (levels, levels, distances, angles): uint32 or, if `normed`, float64.

    Examples
    --------
    >>> graycomatrix([[0, 0, 1], [1, 1, 1]], [1], [0], levels=2)[:, :, 0, 0].tolist()
    [[1, 1], [0, 2]]
    """
    if np.ndim(image) != 2:
        raise ImageError(f"graycomatrix takes a grey image of shape (H, W), not {np.shape(image)}")
    distance_list, angle_list = _numbers("distances", distances), _numbers("angles", angles)
    pixels, covered, highest = grey_levels(image, mask)
    if levels is None and pixels.dtype not in (np.uint8, np.int8):
        raise OptionError(f"levels must be given for an image of {pixels.dtype}: this one needs at least {highest + 1}")
    if not (levels is None or (isinstance(levels, Real) and float(levels).is_integer())):
        raise OptionError(f"levels must be a whole number, not {levels!r}")
    count = 256 if levels is None else int(levels)
    if highest >= count:
        raise ImageError(f"the image reaches {highest}, which {count} levels do not hold: divide it, or raise levels")
    offsets = [offset_at(distance, angle) for distance in distance_list for angle in angle_list]
    stack = count_matrices(pixels, covered, offsets, count, bool(symmetric), bool(normed))
    return stack.reshape(count, count, len(distance_list), len(angle_list))


def graycoprops(P: ArrayLike, prop: str = "contrast") -> Array:
    """A property of each co-occurrence matrix, as scikit-image gives it. Each matrix is first divided by its sum.

    Parameters
    ----------
    P : array of shape (levels, levels, distances, angles)
        As `graycomatrix` gives it.
    prop : str
        ``contrast``, ``dissimilarity``, ``homogeneity``, ``ASM``, ``energy``, ``correlation``, ``mean``, ``variance``,
        ``std`` or ``entropy``.

    Returns
    -------
    Array of shape (distances, angles).

    Examples
    --------
    >>> graycoprops(graycomatrix([[0, 0, 1], [1, 1, 1]], [1], [0], levels=2), "contrast").tolist()
    [[0.25]]
    """
    stack = np.asarray(P)
    if stack.ndim != 4 or len(stack) != stack.shape[1] or not stack.size or stack.dtype.kind not in "buif":
        raise OptionError(
            f"P must hold numbers in the shape (levels, levels, distances, angles), not {stack.dtype} in {stack.shape}"
        )
    stack = np.ascontiguousarray(stack, np.uint32 if stack.dtype == np.uint32 else np.float64)
    return Matrices(stack.reshape(*stack.shape[:2], -1))[check_property(prop)].reshape(stack.shape[2:])


def grey_levels(image: ArrayLike, mask: Mask = None) -> tuple[Array, Array | None, int]:
    """Check an image of integer grey levels.

    Returns the pixels, with 0 wherever they do not count; the mask of those that count, or None if all do; and the
    highest level among those.
    """
    pixels = np.asarray(image)
    check_numbers(pixels)
    if pixels.dtype.kind == "f":
        raise ImageError("the image holds floats: divide its range into whole levels first, as numpy.digitize does")
    covered = None if mask is None else mask_for(mask, pixels.shape[-2:], may_be_empty=True)
    if np.ma.is_masked(image):
        shown = ~np.ma.getmaskarray(image)
        covered = shown if covered is None else shown & covered
    if covered is not None:  # what lies outside may be anything, such as −9999 for no data
        pixels = pixels * covered
    if pixels.dtype.kind == "i" and pixels.min() < 0:
        raise ImageError("the image has negative levels: subtract its minimum, or mask those pixels")
    return pixels, covered, int(pixels.max())


def _numbers(name: str, values: ArrayLike) -> list[float]:
    array = np.asarray(values)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "uif" or not np.isfinite(array).all():
        raise OptionError(f"{name} must be a list of finite numbers, not {values!r}")
    return [float(value) for value in array]
