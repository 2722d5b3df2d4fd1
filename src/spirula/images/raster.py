"""Open an image lazily as a `Raster`, which knows its shape, bands and value range, and reads pixels by region."""

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from spirula.aliases import Array, Bands, Box, FilePath, ImageSource
from spirula.errors import ImageError, OptionError
from spirula.images import alpha
from spirula.images.arrays import GOLDEN_FRACTION, is_path, is_pillow
from spirula.images.bands import check_bands, parse_bands
from spirula.images.conversion import Pixels, convert
from spirula.images.formats import FileErrors, open_pages
from spirula.images.formats.memory import page_of_array
from spirula.images.formats.page import Page, check_size
from spirula.images.formats.pillow import page_of
from spirula.images.orientation import stored_box, upright, upright_size
from spirula.images.ranges import BYTES, ValueRange, infer_range, sample_values

log = logging.getLogger(__name__)

# The value range of a large raster, and whether it has real transparency, are inferred from a sample of its tiles.
_SAMPLED_SIDE, _SAMPLED_TILES = 256, 24


@dataclass(frozen=True)
class PageOf:
    """One page of a stack, not yet opened."""

    source: ImageSource
    page: int


class Raster:
    """An opened image, whose pixels are read only when they are asked for. Get one from `open_image`.

    A TIFF of any size is read by region. Other formats are decoded whole on the first read, and kept until `close`. A
    raster holds no file open, may be shared by threads, can be pickled, and is accepted wherever an image is.

    Attributes
    ----------
    path : path or None
        The file, if the image came from one.
    shape : tuple of int
        The shape of ``read()``: (H, W), (H, W, 3) or (H, W, bands).
    height, width, bands : int
        Its parts. Transparency does not count as a band.
    dtype : numpy.dtype
        The type of the pixels.
    levels : int
        The number of resolutions in a pyramid. Level 0 is the largest.
    level_shapes : list of (int, int)
        The height and width of each level.
    pages : int
        The number of pictures in a stack.
    page : int or None
        The page that was chosen from a stack, counted from 0.
    nodata : float or None
        The value that the file declares for missing pixels.
    pixel_size : (float, float) or None
        The width and height of a pixel, if the file gives them.
    pixel_unit : str or None
        The unit of `pixel_size`, such as ``"m"`` or ``"µm"``.
    value_range : ValueRange
        Its ``white`` is the value that stands for full brightness.

    Examples
    --------
    >>> raster = open_image(np.zeros((40, 60, 6), np.uint8))
    >>> raster.shape, raster.bands, raster.levels, raster.pages, raster.value_range.white
    ((40, 60, 6), 6, 1, 1, 255)
    """

    def __init__(self, source: ImageSource, page: int | None = None, white: float | None = None) -> None:
        self._source = source
        self.given_white = white
        self.chosen_bands: tuple[int, ...] | None = None
        self._is_unconverted = False
        # Each of these three is computed when it is first needed, and reset in a copy for another page or other bands.
        self._whole: Array | None = None  # the decoded samples, for a format that cannot be read by region
        self._has_alpha: bool | None = None
        self._range: ValueRange | None = None
        self.path: FilePath | None = source if is_path(source) else None
        self._name = "the image" if self.path is None else os.fspath(self.path)
        if is_path(source) or isinstance(source, bytes):
            with FileErrors(self._name):
                self._pages: Sequence[Page] = open_pages(source)
        elif is_pillow(source):
            with FileErrors(self._name):
                self._pages = [page_of(source)]
        else:
            self._pages = [page_of_array(source)]
        self.page: int | None = None  # None unless one page of a stack has been chosen
        self.stored = self._pages[0]  # how the file stores the current page
        if page is not None:
            self._go_to_page(page)

    def __repr__(self) -> str:
        return f"<Raster {self._name}: {self.width}×{self.height}, {self.pages} page(s), {self.levels} level(s)>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._source if self.path is None else os.path.abspath(self.path)
        return (
            Raster,
            (source, self.page, self.given_white),
            {"chosen_bands": self.chosen_bands, "_has_alpha": self._has_alpha, "_is_unconverted": self._is_unconverted},
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._is_unconverted:
            self.stored = self.unconverted().stored

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def close(self) -> None:
        """Free the decoded pixels of a format that is read whole. The raster can still be read afterwards."""
        self._whole = None

    @property
    def pages(self) -> int:
        """The number of pictures in the file. Pyramid levels, previews and depth maps do not count."""
        return len(self._pages)

    @property
    def is_stack(self) -> bool:
        """Whether it has several pages, of which none has been chosen."""
        return self.pages > 1 and self.page is None

    @property
    def levels(self) -> int:
        """The number of sizes in which the page is stored. Level 0 is the largest."""
        return len(self.stored.sizes)

    @property
    def level_shapes(self) -> list[tuple[int, int]]:
        """The height and width of each level."""
        return [upright_size(size, self.stored.orientation) for size in self.stored.sizes]

    @property
    def height(self) -> int:
        """The number of rows at level 0, once the image is upright."""
        return self.level_shapes[0][0]

    @property
    def width(self) -> int:
        """The number of columns at level 0, once the image is upright."""
        return self.level_shapes[0][1]

    @property
    def bands(self) -> int:
        """The number of bands that `read` returns: 1 for grey and 3 for colour. Transparency does not count."""
        if self.chosen_bands is not None:
            return len(self.chosen_bands)
        if self.stored.model in ("palette", "cmyk", "lab"):
            return 3
        return self.stored.samples - 1 if self._is_transparent() else self.stored.samples

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of ``read()``: (H, W), (H, W, 3) or (H, W, bands)."""
        return self.level_shapes[0] if self.bands == 1 else (*self.level_shapes[0], self.bands)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The type of the pixels that `read` returns."""
        return self.stored.dtype if self.stored.palette is None else self.stored.palette.dtype

    @property
    def nodata(self) -> float | None:
        """The value that the file declares for pixels without data."""
        return self.stored.nodata

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """The width and height of a pixel of level 0, in `pixel_unit`, if the file gives them."""
        size = self.stored.pixel_size
        return None if size is None else upright_size(size, self.stored.orientation)

    @property
    def pixel_unit(self) -> str | None:
        """The unit of `pixel_size`, such as "m" or "µm", if the file gives one."""
        return self.stored.pixel_unit

    @property
    def rgb(self) -> tuple[int, ...] | None:
        """The indices, from 0, of the red, green and blue bands, if the file names them and no bands were chosen."""
        return self.stored.rgb if self.chosen_bands is None else None

    @property
    def is_picture(self) -> bool:
        """Whether it is grey or true colour, as opposed to spectral bands, channels or a user's choice of bands."""
        return self.bands == 1 or (self.bands == 3 and self.chosen_bands is None and self.stored.model != "bands")

    @property
    def declared_white(self) -> float | None:
        """The white level that the user or the file gives, or None if it must be inferred from the pixels."""
        if self.given_white:
            return self.given_white
        if self.stored.bits is not None and self.stored.model != "palette":
            return float(np.iinfo(self.stored.dtype).max)  # packed samples are scaled to fill their type
        return self.stored.white

    @property
    def value_range(self) -> ValueRange:
        """The range of the values, whose `white` stands for full brightness. Beyond 8 bits, this samples the pixels."""
        if self._range is None and self.dtype == np.uint8 and self.declared_white is None:
            self._range = BYTES
        elif self._range is None:
            samples = [sample_values(*pixels) for pixels in self.sampled()]
            self._range = infer_range(np.concatenate(samples or [np.empty((0, 1))]), self.declared_white)
        return self._range

    def read(self, box: Box | None = None, level: int = 0, masked: bool = False) -> Array:
        """Read a region of the image.

        Parameters
        ----------
        box : (left, top, right, bottom), optional
            The region, in the pixels of `level`. By default it is the whole image.
        level : int
            The level of a pyramid. Level 0 is the largest.
        masked : bool
            Whether to return a NumPy masked array, which hides the pixels that have no data.

        Returns
        -------
        Array of shape (rows, columns) or (rows, columns, bands), which the caller may change.

        Examples
        --------
        >>> raster = open_image(np.array([[1.0, 2.0, np.nan], [4.0, 5.0, 6.0]]))
        >>> raster.read((0, 1, 2, 2)).tolist()
        [[4.0, 5.0]]
        >>> raster.read(masked=True)[0].tolist()
        [1.0, 2.0, None]
        """
        values, valid = self.pixels(box, level, find_gaps=masked)
        shared = self._whole is not None and np.may_share_memory(values, self._whole)
        values = values.copy() if shared else np.require(values, None, ["C", "W"])
        if not masked:
            return values
        gaps = np.zeros(values.shape, bool)
        if valid is not None:
            gaps[~valid] = True
        return np.ma.masked_array(values, gaps)

    def pixels(self, box: Box | None = None, level: int = 0, find_gaps: bool = True) -> Pixels:
        """Like `read`, but return the values with a mask of those that have data, and avoid copying.

        The values may be shared with the raster or with the user's own array, so they must not be changed.
        """
        page = self.stored
        region = stored_box(self.check_box(box, level), page.sizes[level], page.orientation)
        with FileErrors(self._name):
            samples = self._samples(region, level)
            covered = page.coverage(region, level) if page.coverage and find_gaps else None
            values, valid = convert(samples, page, self._is_transparent(), self.chosen_bands, find_gaps, covered)
        return Pixels(upright(values, page.orientation), None if valid is None else upright(valid, page.orientation))

    def samples(self, box: Box | None = None) -> Array:
        """Return a box of level 0 as the file stores it, neither converted nor turned upright: (H, W, samples)."""
        height, width = self.stored.sizes[0]
        with FileErrors(self._name):
            return self._samples(box or (0, 0, width, height), 0)

    def select(self, page: int | None = None, bands: Bands = None) -> Self:
        """Choose one page or some bands. This raster does not change.

        Parameters
        ----------
        page : int, optional
            The page of a stack, counted from 0.
        bands : str or list of int, optional
            Bands of this raster, counted from 1, as ``[4, 3, 2]`` or ``"4,3,2"``.

        Returns
        -------
        A new `Raster`.

        Examples
        --------
        >>> open_image(np.uint8([[[10, 20, 30]]])).select(bands=[3, 1]).read().tolist()
        [[[30, 10]]]
        """
        duplicate = copy.copy(self)
        if page is not None and page != (self.page or 0):
            duplicate._whole = duplicate._has_alpha = duplicate._range = None
        if page is not None:
            duplicate._go_to_page(page)
        if (chosen := parse_bands(bands)) is not None:
            if (
                self.chosen_bands is None
                and duplicate.stored.model == "rgb"
                and max(chosen) == duplicate.stored.samples == 4
            ):
                duplicate._has_alpha = False  # a user who asks for band 4 knows that it is not transparency
            with FileErrors(self._name):
                check_bands(chosen, duplicate.bands)
            duplicate.chosen_bands = (
                chosen if self.chosen_bands is None else tuple(self.chosen_bands[band - 1] for band in chosen)
            )
            duplicate._range = None
        return duplicate

    def unconverted(self) -> Self:
        """Return a raster that gives the values that GDAL would: a palette's indices, and packed samples unscaled.

        If bands were chosen, they count as plain bands, so only they decide which pixels have data.
        """
        page = self.stored
        duplicate = copy.copy(self)
        duplicate._is_unconverted = True
        duplicate._range = None
        if page.model == "palette" and self.chosen_bands in (None, (1,)):
            duplicate.stored = replace(page, bits=None, palette=None, model="grey")
        elif page.model in ("grey", "rgb", "bands"):
            duplicate.stored = replace(page, bits=None, model="bands" if self.chosen_bands else page.model)
        return duplicate

    def scattered_boxes(self, side: int) -> Iterator[Box]:
        """Yield the whole squares of a grid over level 0, in a fixed order whose first few are already well spread."""
        height, width = self.level_shapes[0]
        down, across = max(height // side, 1), max(width // side, 1)
        for number in np.argsort(np.arange(down * across) * GOLDEN_FRACTION % 1).tolist():
            row, column = divmod(number, across)
            left, top = column * side, row * side
            yield left, top, min(left + side, width), min(top + side, height)

    def _is_small(self) -> bool:
        """Whether to read the whole raster to infer its range or its transparency, and not just some tiles."""
        height, width = self.stored.sizes[0]
        return (
            not self.stored.by_region or height * width * self.stored.samples <= 4 * _SAMPLED_TILES * _SAMPLED_SIDE**2
        )

    def sampled(self) -> Iterator[Pixels]:
        """Yield all the pixels of a small raster, or some scattered tiles of a large one, skipping any without data."""
        count = 0
        for box in [None] if self._is_small() else self.scattered_boxes(_SAMPLED_SIDE):
            pixels = self.pixels(box)
            if pixels.valid is None or pixels.valid.any():
                yield pixels
                count += 1
                if count == _SAMPLED_TILES:
                    return

    def _is_transparent(self) -> bool:
        """Whether the image has a band that is tagged as alpha and that really is transparency."""
        page = self.stored
        if self._has_alpha is None and page.alpha is not None:
            band, tag = page.alpha
            with FileErrors(self._name):
                self._has_alpha = page.model not in ("grey", "rgb", "bands") or not alpha.holds_a_picture(
                    self._alpha_sample(), band, doubtful=tag in ("doubtful", "unspecified")
                )
        return bool(self._has_alpha)

    def _alpha_sample(self) -> Array:
        page = self.stored
        if self._is_small():
            return self.samples()
        tiles = []
        for box in self.scattered_boxes(_SAMPLED_SIDE):
            tile = self.samples(stored_box(box, page.sizes[0], page.orientation))
            if tile.any():
                tiles.append(tile)
            if len(tiles) == _SAMPLED_TILES // 4:
                break
        return np.vstack(tiles or [tile])

    def _samples(self, box: Box, level: int) -> Array:
        page = self.stored
        left, top, right, bottom = box
        if page.by_region and (level or self._whole is None):
            check_size(bottom - top, right - left, page.samples, "read it by region, with open_image")
            return page.decode(box, level)
        if (whole := self._whole) is None:
            height, width = page.sizes[0]
            if self.path is not None or isinstance(self._source, bytes):
                check_size(height, width, page.samples)
            whole = self._whole = page.decode((0, 0, width, height), 0)
        return whole[top:bottom, left:right]

    def _go_to_page(self, page: int) -> None:
        if not isinstance(page, Integral) or not 0 <= page < self.pages:
            raise ImageError(f"{self._name}: it has no page {page!r}; its pages count from 0 to {self.pages - 1}")
        self.stored = self._pages[page]
        self.page = int(page) if self.pages > 1 else None

    def check_box(self, box: Box | None, level: int = 0) -> Box:
        """Return `box` as integers, or the whole of `level` for None. Raise `OptionError` if it does not fit there."""
        if not isinstance(level, Integral) or not 0 <= level < self.levels:
            raise OptionError(f"{self._name}: it has no level {level!r}; its levels count from 0 to {self.levels - 1}")
        height, width = upright_size(self.stored.sizes[level], self.stored.orientation)
        if box is None:
            return 0, 0, width, height
        corners = list(box) if isinstance(box, Iterable) else []
        if len(corners) == 4 and all(isinstance(each, Real) and float(each).is_integer() for each in corners):
            left, top, right, bottom = map(int, corners)
            if 0 <= left < right <= width and 0 <= top < bottom <= height:
                return left, top, right, bottom
        raise OptionError(
            f"{self._name}: a box is (left, top, right, bottom) in whole pixels, within the {width}×{height} "
            f"of level {level}, not {box!r}"
        )


def open_image(source: ImageSource, page: int | None = None, bands: Bands = None, white: float | None = None) -> Raster:
    """Open an image without decoding it, so that a TIFF of any size can be read by region and level.

    Parameters
    ----------
    source : path, bytes, array, Pillow image or Raster
        Bytes are the content of an image file. An array is one image, with its bands on the last axis.
    page : int, optional
        The page of a stack, counted from 0.
    bands : str or list of int, optional
        The bands to keep, counted from 1, as ``[4, 3, 2]``, ``"4,3,2"`` or ``"1-6"``.
    white : float, optional
        The value of full brightness, such as 1023 for a 10-bit camera. By default it comes from the file, or is
        inferred from the pixels.

    Returns
    -------
    A `Raster`.

    Examples
    --------
    >>> open_image(np.zeros((40, 60, 20)), bands=[4, 3, 2]).read(box=(10, 0, 30, 5)).shape
    (5, 20, 3)
    """
    if white is not None and not (isinstance(white, Real) and 0 < white < np.inf):
        raise OptionError(f"white is a number above 0, not {white!r}")
    raster = as_raster(source).select(page, bands)
    if white is not None:
        raster.given_white = float(white)
        raster._range = None
    return raster


def read_image(path: ImageSource, page: int | None = None, bands: Bands = None) -> Array:
    """Read a whole image into an array.

    The image is turned upright, its colours are converted to sRGB, and transparent pixels are blended over white.

    Parameters
    ----------
    path : path or bytes
        An image file, or its content. Anything else that `open_image` takes will do too.
    page : int, optional
        The page of a stack, counted from 0. Without it, a stack gives its first page and logs a warning.
    bands : str or list of int, optional
        The bands to keep, counted from 1, as ``[4, 3, 2]``, ``"4,3,2"`` or ``"1-6"``.

    Returns
    -------
    Array of shape (H, W), (H, W, 3) or (H, W, bands), in the file's own depth.

    Examples
    --------
    >>> from importlib.resources import files
    >>> image = read_image(files("spirula") / "demo/photos/brick.jpg")
    >>> image.shape, image.dtype
    ((512, 512), dtype('uint8'))
    """
    raster = open_image(path, page, bands)
    if raster.is_stack:
        log.warning("%s has %d pages, and only the first is read: choose one with page=", raster.path, raster.pages)
    if raster.path is None:
        return raster.read()
    return np.require(raster.pixels(find_gaps=False).values, None, ["C", "W"])


def as_raster(source: ImageSource) -> Raster:
    """Return a new `Raster` for any image. A raster is copied, so that what the copy decodes is freed along with it."""
    if isinstance(source, PageOf):
        return as_raster(source.source).select(source.page)
    return copy.copy(source) if isinstance(source, Raster) else Raster(source)
