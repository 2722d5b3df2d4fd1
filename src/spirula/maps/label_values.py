"""The numbers that stand for classes in a label image."""

import numpy as np

from spirula.aliases import Array
from spirula.annotations.legend import Legend
from spirula.errors import OptionError
from spirula.maps.store import OTHER_CODES
from spirula.memory import require_bytes

# The value 0 is dark, because a palette's first entry counts as the background of a mask if it is the darkest.
_NO_CLASS_COLOR = (40, 40, 40)


def value_table(legend: Legend) -> Array:
    """Return each code's value in a label image, in the smallest usual type. Codes that are not classes get 0.

    >>> value_table(Legend(["oak", "pine"], [7, 300], [None, None]))
    array([  7, 300,   0,   0,   0], dtype=uint16)
    """
    values = np.array([*legend.values, *[0] * OTHER_CODES])
    for dtype in (np.uint8, np.uint16, np.int16, np.int32, np.uint32):
        if np.array_equal(values.astype(dtype), values):
            return values.astype(dtype)
    return values.astype(np.int64)


def palette_of(legend: Legend, colors: Array) -> Array | None:
    """Return an RGB row for each of 256 values, or None if the values need more than a byte."""
    if value_table(legend).dtype != np.uint8:
        return None
    palette = np.zeros((256, 3), np.uint8)
    palette[0] = _NO_CLASS_COLOR
    palette[legend.values] = colors[:-1]
    return palette


def check_fits_png(legend: Legend, shape: tuple[int, int]) -> None:
    """Raise an error if the labels have values or a size that only a TIFF file can hold."""
    table = value_table(legend)
    remedy = "write the labels as .tif"
    if table.dtype not in (np.uint8, np.uint16):
        raise OptionError(f"a PNG file cannot hold values from {table.min()} to {table.max()}: {remedy}")
    require_bytes(2 * table.itemsize * shape[0] * shape[1], f"{shape[1]:,}×{shape[0]:,} labels in one piece", remedy)
