"""The result of mapping an image: a class for every pixel, with the areas, regions and files that follow from it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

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
    """A class for every pixel of one image, as a model's `map` returns it.

    The map is stored compressed, and a full-size array is assembled only when it is asked for. A pixel counts as
    *mapped* if it has data, lies within the mask and the box, and is not a slide's empty glass.

    Attributes
    ----------
    classes : list
        The model's classes. `labels` holds indices into this list.
    page : int or None
        The number of the page, counted from 0, if the image is part of a stack.
    raster : Raster
        The image that was mapped.
    legend : Legend
        The classes, with the value that each has in a label image and the colour that the user gave it.
    labels, valid, confidence, probabilities : array
        The results for each pixel. For a huge map, take a part at a time with `read` and the other `read_` methods.
    shares, areas : dict
        How much of the map each class covers.
    regions : list of Region
        The connected regions of each class.

    Examples
    --------
    The examples of this class run in the folder that ``spirula demo --keep playground`` makes.

    >>> model = spirula.train("mosaic.png", annotations="strokes")  # doctest: +SKIP
    >>> found = model.map("mosaic.png")  # doctest: +SKIP
    >>> found.classes  # doctest: +SKIP
    ['brick', 'grass', 'gravel']
    """

    def __init__(self, raster: Raster, legend: Legend, store: PieceStore, page: int | None = None) -> None:
        self.raster = raster
        self.legend = legend
        self.classes = legend.classes
        self.page = page
        self._store = store

    def __repr__(self) -> str:
        return f"<TextureMap of {len(self.classes)} classes: {self.raster.width}×{self.raster.height}>"

    def __reduce__(self) -> tuple[object, ...]:
        # Only the compressed map is pickled, and not the full-size arrays that the properties have cached.
        return TextureMap, (self.raster, self.legend, self._store, self.page)

    @property
    def path(self) -> Path | None:
        """The image's file, or None if the image did not come from one.

        >>> found.path.name  # doctest: +SKIP
        'mosaic.png'
        """
        return None if self.raster.path is None else Path(self.raster.path)

    @property
    def boxes(self) -> list[Box]:
        """Boxes of at most 1,024 pixels a side that cover all the mapped pixels, in reading order.

        Pass each to `read` to go through a map that is too large for memory.

        >>> found.boxes  # doctest: +SKIP
        [(0, 0, 768, 256)]
        """
        return self._store.boxes

    @cached_property
    def labels(self) -> Array:
        """An int16 array of shape (H, W): each pixel's index in `classes`, or −1 if it is unknown or not mapped.

        >>> found.classes[found.labels[100, 400]]  # doctest: +SKIP
        'grass'
        """
        return self.read()

    @cached_property
    def valid(self) -> Array | None:
        """A boolean array of shape (H, W) that is true for the mapped pixels, or None if every pixel was mapped.

        >>> int(model.map("mosaic.png", box=(0, 0, 100, 50)).valid.sum())  # doctest: +SKIP
        5000
        """
        return None if self.mapped_share == 1 else self.read_valid()

    @cached_property
    def confidence(self) -> Array:
        """A float32 array of shape (H, W): how sure the model is of each pixel's label, from 0 to 1.

        It is not calibrated, and it is 0 for pixels that were not mapped.

        >>> doubtful = found.confidence < 0.6  # doctest: +SKIP
        """
        return self.read_confidence()

    @cached_property
    def probabilities(self) -> Array | None:
        """A float32 array of shape (H, W, classes), or None unless `map` was called with ``probabilities=True``.

        It is 0 for pixels that were not mapped.

        >>> model.map("mosaic.png", probabilities=True).probabilities.shape  # doctest: +SKIP
        (256, 768, 3)
        """
        return self.read_probabilities() if self._store.has_probabilities else None

    def read(self, box: Box | None = None) -> Array:
        """Return a part of `labels`, without assembling the rest.

        Parameters
        ----------
        box : (left, top, right, bottom), optional
            The part to read. By default, the whole image.

        Returns
        -------
        An int16 array with the height and width of the box.

        Examples
        --------
        >>> found.read((400, 100, 403, 101)).tolist()  # doctest: +SKIP
        [[1, 1, 1]]
        """
        return self._assemble(box, "codes", lambda codes: np.maximum(codes, UNKNOWN), "read")

    def read_valid(self, box: Box | None = None) -> Array:
        """Return which pixels of a part of the image were mapped.

        Parameters
        ----------
        box : (left, top, right, bottom), optional
            The part to read. By default, the whole image.

        Returns
        -------
        A boolean array with the height and width of the box. Unlike `valid`, it is never None.

        Examples
        --------
        >>> found.read_valid((0, 0, 2, 1)).tolist()  # doctest: +SKIP
        [[True, True]]
        """
        return self._assemble(box, "codes", lambda codes: codes >= UNKNOWN, "read_valid")

    def read_confidence(self, box: Box | None = None) -> Array:
        """Return a part of `confidence`, without assembling the rest.

        Parameters
        ----------
        box : (left, top, right, bottom), optional
            The part to read. By default, the whole image.

        Returns
        -------
        A float32 array with the height and width of the box.

        Examples
        --------
        >>> found.read_confidence((0, 0, 100, 50)).shape  # doctest: +SKIP
        (50, 100)
        """
        return self._assemble(box, "confidence", lambda levels: levels / np.float32(255), "read_confidence")

    def read_probabilities(self, box: Box | None = None) -> Array:
        """Return a part of `probabilities`. The map must have been made with ``probabilities=True``.

        Parameters
        ----------
        box : (left, top, right, bottom), optional
            The part to read. By default, the whole image.

        Returns
        -------
        A float32 array with the height and width of the box, and a last axis for the classes.

        Examples
        --------
        >>> model.map("mosaic.png", probabilities=True).read_probabilities((0, 0, 100, 50)).shape  # doctest: +SKIP
        (50, 100, 3)
        """
        if not self._store.has_probabilities:
            raise OptionError("the map was made without probabilities: pass probabilities=True to `map`")
        return self._assemble(box, "probabilities", _normalised, "read_probabilities")

    def label_values(self, box: Box | None = None) -> Array:
        """Return a part of `label_image` as an array.

        Parameters
        ----------
        box : (left, top, right, bottom), optional
            The part to read. By default, the whole image.

        Returns
        -------
        An array with the height and width of the box, of the smallest integer type that holds the classes' values.

        Examples
        --------
        >>> found.label_values((0, 0, 100, 50)).dtype  # doctest: +SKIP
        dtype('uint8')
        """
        table = value_table(self.legend)
        return self._assemble(box, "codes", lambda codes: _look_up(table, codes), "label_values")

    @property
    def shares(self) -> dict[Label, float]:
        """Each class's share of the mapped pixels. Together with `unknown_share`, the shares sum to 1.

        >>> round(found.shares["grass"], 1)  # doctest: +SKIP
        0.3
        """
        return dict(zip(self.classes, self._shares[:-1].tolist(), strict=True))

    @property
    def unknown_share(self) -> float:
        """The share of the mapped pixels that fit no class.

        >>> found.unknown_share  # doctest: +SKIP
        0.0
        """
        return float(self._shares[UNKNOWN])

    @property
    def mapped_share(self) -> float:
        """The share of the whole image that was mapped. With `nodata_share` and `skipped_share`, it sums to 1.

        >>> model.map("mosaic.png", box=(0, 0, 192, 256)).mapped_share  # doctest: +SKIP
        0.25
        """
        return float(self._mapped_counts.sum() / self._store.counts.sum())

    @property
    def nodata_share(self) -> float:
        """The share of the whole image that would have been mapped, but has no data.

        >>> found.nodata_share  # doctest: +SKIP
        0.0
        """
        return float(self._store.counts[NO_DATA] / self._store.counts.sum())

    @property
    def skipped_share(self) -> float:
        """The share of the whole image that lies outside the mask or the box, or is a slide's empty glass.

        >>> model.map("mosaic.png", box=(0, 0, 192, 256)).skipped_share  # doctest: +SKIP
        0.75
        """
        return float(self._store.counts[SKIPPED] / self._store.counts.sum())

    @property
    def area_unit(self) -> str:
        """The unit of all areas, such as "µm²" or "m²". It is "pixels" if the file gives no pixel size.

        >>> found.area_unit  # doctest: +SKIP
        'pixels'
        """
        return self._scale.unit

    @property
    def areas(self) -> dict[Label, float]:
        """Each class's area, in `area_unit`.

        >>> sum(found.areas.values()) + found.unknown_area == 768 * 256  # doctest: +SKIP
        True
        """
        return dict(zip(self.classes, self._areas[:-1].tolist(), strict=True))

    @property
    def unknown_area(self) -> float:
        """The area of the mapped pixels that fit no class, in `area_unit`.

        >>> found.unknown_area  # doctest: +SKIP
        0.0
        """
        return float(self._areas[UNKNOWN])

    @cached_property
    def regions(self) -> list[Region]:
        """The connected regions of every class, the largest first. Unknown pixels belong to no region.

        >>> sorted(region.label for region in found.regions[:3])  # doctest: +SKIP
        ['brick', 'grass', 'gravel']
        """
        return list(self.each_region())

    def each_region(self) -> Iterator[Region]:
        """Go through `regions` without keeping them in a list, which suits a map that has millions.

        Returns
        -------
        An iterator of `Region`, the largest first.

        Examples
        --------
        >>> sum(region.pixels > 10_000 for region in found.each_region())  # doctest: +SKIP
        3
        """
        return iter(self._regions)

    @cached_property
    def colors(self) -> Array:
        """A uint8 array with an RGB row for each class, and a last row for unknown pixels.

        >>> found.colors[-1].tolist()  # doctest: +SKIP
        [128, 128, 128]
        """
        return class_colors(self.legend.colors)

    @property
    def palette(self) -> Array | None:
        """The RGB colour of each value of `label_image`, or None if the values do not fit in a byte.

        >>> found.palette.shape  # doctest: +SKIP
        (256, 3)
        """
        return palette_of(self.legend, self.colors)

    def label_image(self) -> Image.Image:
        """Return the map as a label image of full size.

        The classes have the values 1, 2, …, or else those of the label images that the model was trained on. Pixels
        that are unknown or not mapped are 0.

        Returns
        -------
        A Pillow image, which has `palette` if the values fit in a byte.

        Examples
        --------
        >>> found.label_image().mode  # doctest: +SKIP
        'P'
        """
        picture = Image.fromarray(self.label_values())
        if (palette := self.palette) is not None:
            picture.putpalette(palette.tobytes())
        return picture

    def overlay(self, legend: bool = True) -> Image.Image:
        """Draw the classes' colours over the image. Unknown regions are hatched, and pixels without data are white.

        Parameters
        ----------
        legend : bool
            Whether to add the classes' names and shares on the right.

        Returns
        -------
        An RGB Pillow image. An image of more than 2,400 pixels a side is shrunk.

        Examples
        --------
        >>> found.overlay().save("map.png")  # doctest: +SKIP
        """
        shown = for_display(self.raster, _OVERLAY_SIDE)
        picture = tint(shown, self._store.preview(shown.shape[:2]), self.colors)
        return with_legend(picture, self.legend, self._shares, self.colors) if legend else picture

    def save_labels(self, path: FilePath) -> None:
        """Write `label_image` to a file. If the writing fails, an older file of the same name stays intact.

        Parameters
        ----------
        path : str or Path
            A .tif or .png file. A TIFF file may have any size, and keeps the image's georeferencing and pixel size.

        Examples
        --------
        >>> found.save_labels("labels.tif")  # doctest: +SKIP
        """
        if _suffix(path, "labels", *TIFF_SUFFIXES, ".png") in TIFF_SUFFIXES:
            with map_tiff(path, labels_of) as add:
                add(self)
        else:
            check_fits_png(self.legend, self._store.shape)
            with replacing(path) as file:
                self.label_image().save(file, "PNG", compress_level=3)

    def save_probabilities(self, path: FilePath) -> None:
        """Write `probabilities` to a file, with a band of floats for each class.

        Parameters
        ----------
        path : str or Path
            A .tif file, which keeps the image's georeferencing and pixel size.

        Examples
        --------
        >>> model.map("mosaic.png", probabilities=True).save_probabilities("probabilities.tif")  # doctest: +SKIP
        """
        _suffix(path, "probabilities", *TIFF_SUFFIXES)
        with map_tiff(path, probabilities_of) as add:
            add(self)

    def save_regions(self, path: FilePath) -> None:
        """Write `regions` to a file.

        Parameters
        ----------
        path : str or Path
            A .geojson or .json file gets a polygon for each region, for QuPath or a GIS. A .csv file gets a row.

        Examples
        --------
        >>> found.save_regions("regions.geojson")  # doctest: +SKIP
        """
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
        """The number of pixels of each class, and then of unknown ones. `_shares` and `_areas` have the same order."""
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
        """Return a layer within `box`. It is converted a tile at a time, so that only the result takes much memory.

        `method` is the name of the public method to suggest if the result does not fit in memory.
        """
        box = self.raster.check_box(box)
        height, width = shape_of(box)
        pixel = convert(self._store.blank((0, 0, 1, 1), layer))  # shows the result's type and depth
        remedy = f"take a part at a time with {method}(box), or save the map as .tif"
        require_bytes(height * width * pixel.nbytes, f"{width:,}×{height:,} pixels of a map", remedy)
        values = np.empty((height, width, *pixel.shape[2:]), pixel.dtype)
        for square in squares(box):
            values[slices(square, box)] = convert(self._store.read(square, layer))
        return values


def _look_up(table: Array, codes: Array) -> Array:
    """Return ``table[codes]``, looking up each run of equal codes only once."""
    runs = find_runs(codes)
    return np.repeat(table[runs.values], runs.lengths).reshape(codes.shape)


def _normalised(levels: Array) -> Array:
    """Turn stored bytes into probabilities that sum to 1 again, despite the bytes' rounding."""
    probabilities = levels.astype(np.float32)
    probabilities /= np.maximum(probabilities @ np.ones((probabilities.shape[2], 1), np.float32), 1)
    return probabilities


def _suffix(path: FilePath, content: str, *allowed: str) -> str:
    """Return the suffix of `path`, or raise an error if it is not one of those `allowed` for the `content`."""
    if (suffix := Path(path).suffix.lower()) not in allowed:
        raise OptionError(f"{path} cannot hold {content}: end the name in {' or '.join(allowed)}")
    return suffix
