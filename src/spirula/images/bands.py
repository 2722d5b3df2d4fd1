"""Choose among an image's bands, which count from 1 as they do in GDAL, QGIS and Fiji."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np

from spirula.aliases import Array
from spirula.errors import ImageError, OptionError

GREY_OR_RGB = (1, 3)  # the band counts of grey and RGB images, which one model may mix
# An array of three axes is one image if its last axis is at most this long, and otherwise a stack of grey images.
MAX_BANDS_OF_AN_ARRAY = 15


def parse_bands(given: str | int | Iterable[int] | None) -> tuple[int, ...] | None:
    """Return the band numbers that a string, a number or a list gives, or None for None.

    >>> parse_bands("4,3, 2"), parse_bands("1-3,7"), parse_bands([5])
    ((4, 3, 2), (1, 2, 3, 7), (5,))
    """
    if given is None:
        return None
    numbers: list[object] = []
    if isinstance(given, str):
        items: Iterable[object] = given.split(",")
    else:
        items = given if isinstance(given, Iterable) else [given]
    for item in items:
        ends = [end.strip() for end in item.split("-")] if isinstance(item, str) else []
        if 1 <= len(ends) <= 2 and all(end.isdecimal() and len(end) < 5 for end in ends):
            numbers += range(int(ends[0]), int(ends[-1]) + 1)
        else:
            numbers.append(item)
    whole = tuple(int(number) for number in numbers if isinstance(number, Integral) and int(number) >= 1)
    if not whole or len(whole) != len(numbers):
        raise OptionError(f"bands are numbers that count from 1, such as 4,3,2 or 1-6, not {given!r}")
    return whole


def check_bands(chosen: tuple[int, ...], count: int) -> None:
    if max(chosen) > count:
        raise ImageError(f"it has {spell_count(count)}, and so no band {max(chosen)}; choose among those that it has")


def spell_count(count: int) -> str:
    return "1 band" if count == 1 else f"{count} bands"


def band_count(image: Array) -> int:
    return 1 if image.ndim == 2 else int(image.shape[2])


def mean_of_bands(bands: Array) -> Array:
    """Average an image of shape (H, W, bands) over its bands, keeping its dtype."""
    if bands.shape[2] == 1:
        return bands[..., 0]
    total = np.zeros(bands.shape[:2], np.result_type(bands.dtype, np.float32))
    for band in range(bands.shape[2]):
        total += bands[..., band]
    total /= bands.shape[2]
    return total if bands.dtype.kind == "f" else np.rint(total).astype(bands.dtype)


def three_bands(image: Array, rgb: tuple[int, ...] | None = None) -> Array:
    """Reduce any number of bands to RGB. A grey or RGB image is returned as it is.

    `rgb` holds the indices of red, green and blue, if the file declares them. Otherwise four bands are taken as RGB and
    infrared, and two become red and green, with their mean as blue. Of five or more, the last, middle and first thirds
    are averaged, because bands usually run from short wavelengths to long ones.
    """
    count = band_count(image)
    if count in GREY_OR_RGB:
        return image
    if rgb is not None or count == 4:
        return np.ascontiguousarray(image[..., list(rgb or (0, 1, 2))])
    if count == 2:
        return np.dstack([image, mean_of_bands(image)])
    return np.dstack([mean_of_bands(third) for third in reversed(np.array_split(image, 3, axis=2))])
