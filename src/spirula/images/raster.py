"""A raster: an image's shape, bands, range and missing pixels, settled once, and its pixels, read by region."""

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from spirula.aliases import Array, Box, FilePath, ImageSource
from spirula.errors import ImageError, OptionError
from spirula.images import alpha
from spirula.images.arrays import is_path, is_pillow
from spirula.images.bands import check_bands, parse_bands
from spirula.images.conversion import Pixels, convert
from spirula.images.formats import Explaining, open_pages
from spirula.images.formats.memory import page_of_array
from spirula.images.formats.page import Page, check_size
from spirula.images.formats.pillow import page_of
from spirula.images.orientation import stored_box, upright, upright_size
from spirula.images.ranges import BYTES, ValueRange, sample_values, settle_range

log = logging.getLogger(__name__)

_SAMPLED_SIDE, _SAMPLED_TILES = 256, 24  # of a large raster, to settle its range and its alpha


@dataclass(frozen=True)
class PageOf:
    """One page of a stack, not yet opened."""

    source: ImageSource
    page: int


class Raster:
    """Made by `open_image`. It keeps no file open, threads may share it, and it serves wherever an image does."""

    def __init__(self, source: Any, page: int | None = None, white: float | None = None) -> None:
        self._source, self.given_white = source, white
        self.chosen_bands: tuple[int, ...] | None = None
        self._is_unconverted = False
        # Each of these is found when it is first needed. `cached_property` would make threads wait for each other.
        self._whole: Array | None = None
        self._has_alpha: bool | None = None
        self._range: ValueRange | None = None
        self.path: FilePath | None = source if is_path(source) else None
        self._name = "the image" if self.path is None else os.fspath(self.path)
        if self.path is not None or isinstance(source, bytes):
            with Explaining(self._name):
                self._pages: Sequence[Page] = open_pages(source)
        elif is_pillow(source):
            with Explaining(self._name):
                self._pages = [page_of(source)]
        else:
            self._pages = [page_of_array(source)]
        self.page: int | None = None  # None unless one page of a stack has been chosen
        self.stored = self._pages[0]
        if page is not None:
            self._turn_to(page)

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
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def close(self) -> None:
        """Free the pixels of a format that is decoded whole. The raster can still be read."""
        self._whole = None

    @property
    def pages(self) -> int:
        """The number of pictures in the file. Levels, previews and depth maps do not count."""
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
        return self.level_shapes[0][0]

    @property
    def width(self) -> int:
        return self.level_shapes[0][1]

    @property
    def bands(self) -> int:
        if self.chosen_bands is not None:
            return len(self.chosen_bands)
        return 3 if self.stored.model in ("palette", "cmyk", "lab") else self.stored.samples - self._is_transparent()

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `read()`: (H, W), (H, W, 3) or (H, W, bands)."""
        return self.level_shapes[0] if self.bands == 1 else (*self.level_shapes[0], self.bands)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype if self.stored.palette is None else self.stored.palette.dtype

    @property
    def nodata(self) -> float | None:
        """The value that the file declares for pixels without data."""
        return self.stored.nodata

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """The width and height of a pixel of level 0, in `pixel_unit`, if the file gives them."""
        size = self.stored.pixel_size
        return size and upright_size(size, self.stored.orientation)

    @property
    def pixel_unit(self) -> str | None:
        return self.stored.pixel_unit

    @property
    def rgb(self) -> tuple[int, ...] | None:
        """The places of red, green and blue among the bands, if the file names them."""
        return self.stored.rgb if self.chosen_bands is None else None

    @property
    def is_picture(self) -> bool:
        """Whether it is grey or in colours as an eye sees them, and not in bands that were measured or chosen."""
        return self.bands == 1 or (self.bands == 3 and self.chosen_bands is None and self.stored.model != "bands")

    @property
    def declared_white(self) -> float | None:
        filled = self.stored.bits is not None and self.stored.model != "palette"
        return self.given_white or (float(np.iinfo(self.dtype).max) if filled else self.stored.white)

    @property
    def value_range(self) -> ValueRange:
        """Its `white` is the value that stands for full brightness. A sample of a deep image is read to find it."""
        if self._range is None and self.dtype == np.uint8 and self.declared_white is None:
            self._range = BYTES
        elif self._range is None:
            samples = [sample_values(*pixels) for pixels in self.sampled()]
            self._range = settle_range(np.concatenate(samples or [np.empty((0, 1))]), self.declared_white)
        return self._range

    def read(self, box: Box | None = None, level: int = 0, masked: bool = False) -> Array:
        """The pixels of `box`, which is (left, top, right, bottom) in the pixels of `level`: by default, all.

        With `masked`, the result is a NumPy masked array that hides the pixels without data.
        """
        values, valid = self.pixels(box, level, find_gaps=masked)
        shared = self._whole is not None and np.may_share_memory(values, self._whole)
        values = values.copy() if shared else np.require(values, None, ["C", "W"])
        if not masked:
            return values
        gaps = False if valid is None else ~valid if values.ndim == 2 else ~valid[..., np.newaxis]
        return np.ma.masked_array(values, np.broadcast_to(gaps, values.shape).copy())

    def pixels(self, box: Box | None = None, level: int = 0, find_gaps: bool = True) -> Pixels:
        """`read` and the mask of the pixels that have data. Nothing is copied, so the values must not be changed."""
        page = self.stored
        region = stored_box(self.check_box(box, level), page.sizes[level], page.orientation)
        with Explaining(self._name):
            samples = self._samples(region, level)
            covered = page.coverage(region, level) if page.coverage and find_gaps else None
            values, valid = convert(samples, page, self._is_transparent(), self.chosen_bands, find_gaps, covered)
        return Pixels(upright(values, page.orientation), None if valid is None else upright(valid, page.orientation))

    def samples(self, box: Box | None = None) -> Array:
        """What the file stores of level 0, neither converted nor turned: (H, W, samples)."""
        height, width = self.stored.sizes[0]
        with Explaining(self._name):
            return self._samples(box or (0, 0, width, height), 0)

    def select(self, page: int | None = None, bands: str | Iterable[int] | None = None) -> Self:
        """A raster of one page, counted from 0, or of some of this one's bands, counted from 1."""
        twin = copy.copy(self)
        if page is not None and page != (self.page or 0):
            twin._whole = twin._has_alpha = twin._range = None
        if page is not None:
            twin._turn_to(page)
        if (chosen := parse_bands(bands)) is not None:
            if self.chosen_bands is None and twin.stored.model == "rgb" and max(chosen) == twin.stored.samples == 4:
                twin._has_alpha = False  # to ask for the fourth band is to say that it is one
            with Explaining(self._name):
                check_bands(chosen, twin.bands)
            twin.chosen_bands = (
                chosen if self.chosen_bands is None else tuple(self.chosen_bands[band - 1] for band in chosen)
            )
            twin._range = None
        return twin

    def unconverted(self) -> Self:
        """This page with the values that GDAL gives: a palette's indexes, and packed samples as they are.

        Chosen bands are no longer part of a picture, so only they say which pixels have data.
        """
        twin, page = copy.copy(self), self.stored
        twin._is_unconverted, twin._range = True, None
        if page.model == "palette" and self.chosen_bands in (None, (1,)):
            twin.stored = replace(page, bits=None, palette=None, model="grey")
        elif page.model in ("grey", "rgb", "bands"):
            twin.stored = replace(page, bits=None, model="bands" if self.chosen_bands else page.model)
        return twin

    def scattered_boxes(self, side: int) -> Iterator[Box]:
        """Squares that cover level 0, in a fixed order of which any start is spread over the whole."""
        height, width = self.level_shapes[0]
        down, across = max(height // side, 1), max(width // side, 1)
        for number in np.argsort(np.arange(down * across) * 0.6180339887 % 1).tolist():
            row, column = divmod(number, across)
            left, top = column * side, row * side
            yield left, top, min(left + side, width), min(top + side, height)

    def _is_small(self) -> bool:
        height, width = self.stored.sizes[0]
        return (
            not self.stored.by_region or height * width * self.stored.samples <= 4 * _SAMPLED_TILES * _SAMPLED_SIDE**2
        )

    def sampled(self) -> Iterator[Pixels]:
        """The whole of a small raster, or some tiles that have data."""
        count = 0
        for box in [None] if self._is_small() else self.scattered_boxes(_SAMPLED_SIDE):
            pixels = self.pixels(box)
            if pixels.valid is None or pixels.valid.any():
                yield pixels
                if (count := count + 1) == _SAMPLED_TILES:
                    return

    def _is_transparent(self) -> bool:
        """Whether the sample that is tagged as alpha, if there is one, really is."""
        page = self.stored
        if self._has_alpha is None and page.alpha is not None:
            band, tag = page.alpha
            with Explaining(self._name):
                self._has_alpha = page.model not in ("grey", "rgb", "bands") or not alpha.holds_a_picture(
                    self._alpha_sample(band), band, doubtful=tag in ("doubtful", "unspecified")
                )
        return bool(self._has_alpha)

    def _alpha_sample(self, band: int) -> Array:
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
        page, (left, top, right, bottom) = self.stored, box
        if page.by_region and (level or self._whole is None):
            check_size(bottom - top, right - left, page.samples, "read it by region, with open_image")
            return page.decode(box, level)
        if (whole := self._whole) is None:
            height, width = page.sizes[0]
            if self.path is not None or isinstance(self._source, bytes):
                check_size(height, width, page.samples)
            whole = self._whole = page.decode((0, 0, width, height), 0)
        return whole[top:bottom, left:right]

    def _turn_to(self, page: int) -> None:
        if not isinstance(page, Integral) or not 0 <= page < self.pages:
            raise ImageError(f"{self._name}: it has no page {page!r}; its pages count from 0 to {self.pages - 1}")
        self.stored, self.page = self._pages[page], int(page) if self.pages > 1 else None

    def check_box(self, box: Box | None, level: int = 0) -> Box:
        """`box` as whole numbers, or all of `level` for None. A box that is not within the level is refused."""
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


def open_image(
    source: ImageSource, page: int | None = None, bands: str | Iterable[int] | None = None, white: float | None = None
) -> Raster:
    """Open an image without decoding it. A TIFF of any size can then be read by region and level.

    `page` chooses one picture of a stack, and counts from 0. `bands` chooses some bands, and counts from 1. `white` is
    the value of full brightness, for a file that does not declare it. An array is taken as one image, bands last.

    >>> open_image(np.zeros((40, 60, 20)), bands=[4, 3, 2]).read(box=(10, 0, 30, 5)).shape
    (5, 20, 3)
    """
    if white is not None and not (isinstance(white, Real) and 0 < white < np.inf):
        raise OptionError(f"white is a number above 0, not {white!r}")
    raster = as_raster(source).select(page, bands)
    if white is not None:
        raster.given_white, raster._range = float(white), None
    return raster


def read_image(path: FilePath, page: int | None = None, bands: str | Iterable[int] | None = None) -> Array:
    """A file's picture: upright, of shape (H, W), (H, W, 3) or (H, W, bands), in the file's own depth.

    Colours become sRGB, and transparent pixels are laid over white. `page` and `bands` are as for `open_image`.
    A stack without `page` gives its first page, and a warning.
    """
    raster = open_image(path, page, bands)
    if raster.is_stack:
        log.warning("%s has %d pages, and only the first is read: choose one with page=", raster.path, raster.pages)
    if raster.path is None:
        return raster.read()
    return np.require(raster.pixels(find_gaps=False).values, None, ["C", "W"])


def as_raster(source: ImageSource) -> Raster:
    """A new raster, so that the pixels which it decodes are freed with it."""
    if isinstance(source, PageOf):
        return as_raster(source.source).select(source.page)
    return copy.copy(source) if isinstance(source, Raster) else Raster(source)
