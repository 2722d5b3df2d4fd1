"""A label for every pixel."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from spirula.aliases import Array, Box, FilePath, Label
from spirula.annotations.legend import Legend
from spirula.atomic import replacing
from spirula.dense.boxes import shape_of, slices, squares
from spirula.errors import OptionError
from spirula.images.display import for_display
from spirula.images.raster import Raster
from spirula.maps.colors import class_colors
from spirula.maps.drawing import tint
from spirula.maps.label_values import check_fits_png, palette_of, value_table
from spirula.maps.legend_drawing import with_legend
from spirula.maps.pieces import UNKNOWN
from spirula.maps.region_files import GEOJSON_SUFFIXES, TABLE_SUFFIX, region_table, write_geojson
from spirula.maps.regions import Region, Regions
from spirula.maps.runs import find_runs
from spirula.maps.scale import Scale, scale_of
from spirula.maps.store import NO_DATA, SKIPPED, Layer, PieceStore
from spirula.maps.tiff_files import TIFF_SUFFIXES, labels_of, map_tiff, probabilities_of
from spirula.memory import require_bytes

_OVERLAY_SIDE = 2400


class TextureMap:
    """Made by a model's `map`. It is kept compressed, and only the arrays that are asked for are assembled.

    A pixel is *mapped* if it has data, and was not skipped as empty glass or for lying outside the mask or the box.
    Wherever a method takes a `box`, that is (left, top, right, bottom), and None stands for the whole image.
    """

    def __init__(self, raster: Raster, legend: Legend, store: PieceStore, page: int | None = None) -> None:
        self.raster, self.legend, self.classes = raster, legend, legend.classes
        self.page = page  # of a stack
        self._store = store

    def __repr__(self) -> str:
        return f"<TextureMap of {len(self.classes)} classes: {self.raster.width}×{self.raster.height}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The arrays that were assembled stay behind.
        return TextureMap, (self.raster, self.legend, self._store, self.page)

    @property
    def path(self) -> Path | None:
        return None if self.raster.path is None else Path(self.raster.path)

    @property
    def boxes(self) -> list[Box]:
        """Small boxes that hold all that was mapped, in reading order, for going through a huge map."""
        return self._store.boxes

    @cached_property
    def labels(self) -> Array:
        """Of the image's height and width: each pixel's place in `classes`, or −1 for unknown or not mapped."""
        return self.read()

    @cached_property
    def valid(self) -> Array | None:
        """Which pixels were mapped; None if all were."""
        return None if self.mapped_share == 1 else self.read_valid()

    @cached_property
    def confidence(self) -> Array:
        """How sure the model is of each pixel's label, from 0 to 1. It is 0 where nothing was mapped."""
        return self.read_confidence()

    @cached_property
    def probabilities(self) -> Array | None:
        """Of shape (H, W, classes), and 0 where nothing was mapped. None unless `map` was asked for them."""
        return self.read_probabilities() if self._store.has_probabilities else None

    def read(self, box: Box | None = None) -> Array:
        """The part of `labels` within `box`."""
        return self._assemble(box, "codes", lambda codes: np.maximum(codes, UNKNOWN), "read")

    def read_valid(self, box: Box | None = None) -> Array:
        """Which pixels of `box` were mapped."""
        return self._assemble(box, "codes", lambda codes: codes >= UNKNOWN, "read_valid")

    def read_confidence(self, box: Box | None = None) -> Array:
        """The part of `confidence` within `box`."""
        return self._assemble(box, "confidence", lambda levels: levels / np.float32(255), "read_confidence")

    def read_probabilities(self, box: Box | None = None) -> Array:
        """The part of `probabilities` within `box`."""
        if not self._store.has_probabilities:
            raise OptionError("the map was made without probabilities: pass probabilities=True to `map`")
        return self._assemble(box, "probabilities", _summing_to_one, "read_probabilities")

    def label_values(self, box: Box | None = None) -> Array:
        """The values of `label_image` within `box`."""
        table = value_table(self.legend)
        return self._assemble(box, "codes", lambda codes: _look_up(table, codes), "label_values")

    @property
    def shares(self) -> dict[Label, float]:
        """Each class's share of the mapped pixels. With `unknown_share`, they sum to 1."""
        return dict(zip(self.classes, self._shares[:-1].tolist(), strict=True))

    @property
    def unknown_share(self) -> float:
        return float(self._shares[UNKNOWN])

    @property
    def mapped_share(self) -> float:
        """The share of the whole image that was mapped. With `nodata_share` and `skipped_share`, it sums to 1."""
        return float(self._mapped_counts.sum() / self._store.counts.sum())

    @property
    def nodata_share(self) -> float:
        """The share of the whole image that would have been mapped, but has no data."""
        return float(self._store.counts[NO_DATA] / self._store.counts.sum())

    @property
    def skipped_share(self) -> float:
        """The share of the whole image that lies outside the mask or the box, or is a slide's empty glass."""
        return float(self._store.counts[SKIPPED] / self._store.counts.sum())

    @property
    def area_unit(self) -> str:
        """That of every area: one such as "µm²" or "m²" if the file gives its pixels a size, and otherwise "pixels"."""
        return self._scale.unit

    @property
    def areas(self) -> dict[Label, float]:
        """Each class's area, in `area_unit`."""
        return dict(zip(self.classes, self._areas[:-1].tolist(), strict=True))

    @property
    def unknown_area(self) -> float:
        return float(self._areas[UNKNOWN])

    @cached_property
    def regions(self) -> list[Region]:
        """The connected regions of every class, the largest first. Unknown pixels form none."""
        return list(self.each_region())

    def each_region(self) -> Iterator[Region]:
        """`regions` as a stream, for a map that has millions."""
        return iter(self._regions)

    @cached_property
    def colors(self) -> Array:
        """An RGB row for each class, and a last one for unknown."""
        return class_colors(self.legend.colors)

    @property
    def palette(self) -> Array | None:
        """An RGB row for each value of `label_image`, if those are bytes."""
        return palette_of(self.legend, self.colors)

    def label_image(self) -> Image.Image:
        """At full size, with a palette if the values are bytes.

        The classes have the values of `legend`: 1, 2, … unless they were learnt from a label image. The rest is 0.
        """
        picture = Image.fromarray(self.label_values())
        if (palette := self.palette) is not None:
            picture.putpalette(palette.tobytes())
        return picture

    def overlay(self, legend: bool = True) -> Image.Image:
        """The classes' colours over the image, with unknown regions hatched. A very large image is shrunk."""
        shown = for_display(self.raster, _OVERLAY_SIDE)
        picture = tint(shown, self._store.preview(shown.shape[:2]), self.colors)
        return with_legend(picture, self.legend, self._shares, self.colors) if legend else picture

    def save_labels(self, path: FilePath) -> None:
        """Write `label_image` as .tif or .png. A TIFF file has any size, and keeps the image's place and pixel size.

        As with the other files, an older one of the same name stays whole if the writing fails.
        """
        if _suffix(path, "labels", *TIFF_SUFFIXES, ".png") in TIFF_SUFFIXES:
            with map_tiff(path, labels_of) as add:
                add(self)
        else:
            check_fits_png(self.legend, self._store.shape)
            with replacing(path) as file:
                self.label_image().save(file, "PNG", compress_level=3)

    def save_probabilities(self, path: FilePath) -> None:
        """Write `probabilities` as a .tif file with a band for each class, placed as the labels are."""
        _suffix(path, "probabilities", *TIFF_SUFFIXES)
        with map_tiff(path, probabilities_of) as add:
            add(self)

    def save_regions(self, path: FilePath) -> None:
        """Write `regions` as polygons, to a .geojson or .json file, or as a table, to a .csv file."""
        if _suffix(path, "regions", *GEOJSON_SUFFIXES, TABLE_SUFFIX) == TABLE_SUFFIX:
            with region_table(path, with_image=False, with_page=self.page is not None) as add:
                add(self)
        else:
            write_geojson(path, self)

    @cached_property
    def _scale(self) -> Scale:
        return scale_of(self.raster)

    @cached_property
    def _regions(self) -> Regions:
        return Regions(self._store, self.classes, self._scale)

    @property
    def _mapped_counts(self) -> Array:
        """For each class, and last for unknown. So are the shares and the areas."""
        return np.delete(self._store.counts, [SKIPPED, NO_DATA])

    @property
    def _shares(self) -> Array:
        return np.asarray(self._mapped_counts / max(self._mapped_counts.sum(), 1))

    @cached_property
    def _areas(self) -> Array:
        if self._scale.latitude is None:
            return self._mapped_counts * self._scale.pixel_area
        areas = np.zeros(len(self._store.counts))
        for box in self._store.boxes:
            runs = find_runs(self._store.read(box))
            np.add.at(areas, runs.values, runs.lengths * self._scale.pixel_areas(runs, box))
        return np.delete(areas, [SKIPPED, NO_DATA])

    def _assemble(self, box: Box | None, layer: Layer, convert: Callable[[Array], Array], method: str) -> Array:
        """Convert a square at a time, so that only the result takes much memory."""
        box = self.raster.check_box(box)
        (height, width), pixel = shape_of(box), convert(self._store.blank((0, 0, 1, 1), layer))
        remedy = f"take a part at a time with {method}(box), or save the map as .tif"
        require_bytes(height * width * pixel.nbytes, f"{width:,}×{height:,} pixels of a map", remedy)
        values = np.empty((height, width, *pixel.shape[2:]), pixel.dtype)
        for square in squares(box):
            values[slices(square, box)] = convert(self._store.read(square, layer))
        return values


def _look_up(table: Array, codes: Array) -> Array:
    runs = find_runs(codes)
    return np.repeat(table[runs.values], runs.lengths).reshape(codes.shape)


def _summing_to_one(levels: Array) -> Array:
    """Probabilities are kept as bytes, whose rounding spoils their sum."""
    chances = levels.astype(np.float32)
    chances /= np.maximum(chances @ np.ones((chances.shape[2], 1), np.float32), 1)
    return chances


def _suffix(path: FilePath, content: str, *allowed: str) -> str:
    if (suffix := Path(path).suffix.lower()) not in allowed:
        raise OptionError(f"{path} cannot hold {content}: end the name in {' or '.join(allowed)}")
    return suffix
