"""One level of the Haar wavelet transform.

A 2×2 block [a b; c d] gives the bands (a+b+c+d)/2, (a+b−c−d)/2, (a−b+c−d)/2 and (a−b−c+d)/2, in PyWavelets' order:
approximation, then horizontal, vertical and diagonal detail. An odd last row or column is dropped.
"""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from spirula.aliases import Array
from spirula.errors import ImageError
from spirula.images.arrays import as_levels
from spirula.kernels.pixels import haar_level

BAND_NAMES = ("approximation", "horizontal", "vertical", "diagonal")
BANDS = len(BAND_NAMES)


def haar(image: ArrayLike) -> Array:
    """Compute one level of the two-dimensional Haar wavelet transform.

    Parameters
    ----------
    image : array of shape (H, W)
        One channel, of at least 2×2 pixels. An odd last row or column is dropped.

    Returns
    -------
    Float64 array of shape (4, H // 2, W // 2). The bands are in PyWavelets' order: the approximation, and then the
    horizontal, vertical and diagonal details.

    Examples
    --------
    >>> haar([[1, 2], [3, 5]]).ravel().tolist()
    [5.5, -2.5, -1.5, 0.5]
    """
    plane = np.asarray(image)
    if plane.ndim != 2 or min(plane.shape) < 2:
        raise ImageError(f"haar takes one channel of shape (H, W), at least 2×2, not {plane.shape}")
    plane = as_levels(plane.astype(np.float64) if plane.dtype.kind in "bi" else plane)
    return haar_bands(plane[np.newaxis], plane.shape[1], np.float64)


def haar_bands(planes: Array, width: int, dtype: DTypeLike = np.float32) -> Array:
    """Transform the first `width` columns of `planes` (n, H, W) into bands of shape (4n, H // 2, width // 2)."""
    bands = np.empty((len(planes), BANDS, planes.shape[1] // 2, width // 2), dtype)
    haar_level(planes, bands)
    return bands.reshape(-1, *bands.shape[2:])
