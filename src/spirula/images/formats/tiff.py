"""TIFF and its relatives: BigTIFF, GeoTIFF, OME-TIFF, ImageJ and Aperio slides.

A TIFF file is a list of *directories*, each of which describes one stored image. A directory may be a page, one channel
of a page, a smaller level of a pyramid, a mask, or a preview. This module works out which, and drops the previews.
tifffile groups directories of one shape into a *series*, whose *keyframe* has the tags that they share.
"""

import logging
import math
import os
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import tifffile

from spirula.aliases import Array, Box
from spirula.errors import ImageError
from spirula.images.bands import MAX_BANDS_OF_AN_ARRAY
from spirula.images.formats import tiff_tags
from spirula.images.formats.page import Origin, Page, check_size, file_stamp
from spirula.images.formats.pillow import decode_frame
from spirula.images.formats.tiff_planes import Layout, Plane
from spirula.images.orientation import upright_size

log = logging.getLogger(__name__)

_SIDE_PICTURES = {"label", "label image", "macro", "macro image", "map", "overview", "preview", "thumbnail"}
_REDUCED, _PAGE = 1, 2  # bits of a directory's subfile type; the others mark masks, depth maps and the like
_FOR_PILLOW = (2, 3, 4, 6)  # the compressions that are left to Pillow: fax, and old-style JPEG
_SCANNERS = {"svs", "ndpi", "scn", "bif", "philips", "qpi"}
_JPEG = (6, 7, 33007, 34892)
_YCBCR, _MASK = 6, 4
_MOST_COMPARED_PAGES = 2000
_LARGEST_PREVIEW = 512


@dataclass
class _Pyramid:
    levels: list[Any]  # tifffile's series, the largest first
    masks: list[Any] = field(default_factory=list)


def open_tiff(origin: Origin) -> list[Page]:
    # The other files of an OME set are never opened.
    with origin.open() as file, tifffile.TiffFile(file, _multifile=False) as tiff:
        if not tiff.pages:
            raise OSError("it has no directory")
        # tifffile assumes that all pages are alike if a few are. Make it compare them all, unless there are so many
        # that the quadratic time would matter.
        if len(tiff.pages) < _MOST_COMPARED_PAGES:
            tiff.is_uniform = False
        tiff_tags.refuse_camera_raw(tiff.pages.first)
        check_size(1, 1, tiff.pages.first.samplesperpixel)
        pyramids = _sort_series(tiff)
        _check_complete(tiff)
        found = [each for pyramid in pyramids for each in _pages(pyramid, tiff, origin)]
        if tiff.is_ome and _has_planes_elsewhere(tiff):
            log.warning("%s is part of an OME set of several files, and is read alone", origin.name or "the image")
    if not found:
        raise ImageError("it holds no picture; replace or remove it")
    return [page for _, page in sorted(found, key=lambda each: each[0])]


def _has_planes_elsewhere(tiff: Any) -> bool:
    return len(set(re.findall(r"<(?:\w+:)?UUID[^>]*>([^<]*)<", tiff.pages.first.description))) > 1


def with_sidecars(page: Page, path: str) -> Page:
    """Add the no-data value or the mask from GDAL's `.aux.xml` and `.msk` files, if they lie beside the TIFF."""
    if os.path.isfile(sidecar := f"{path}.aux.xml"):
        with open(sidecar, "rb") as notes, suppress(ValueError):
            declared = re.search(rb"<NoDataValue[^>]*>([^<]*)<", notes.read())
            page = page if declared is None else replace(page, nodata=float(declared[1]))
    if page.coverage is None and os.path.isfile(sidecar := f"{path}.msk"):
        origin = Origin(sidecar, file_stamp(os.stat(sidecar)))
        with origin.open() as file, tifffile.TiffFile(file) as tiff:
            page = replace(page, coverage=_coverage(list(tiff.pages), page.sizes, origin))
    return page


def _check_complete(tiff: Any) -> None:
    """Raise `OSError` if the file ends before its last page. tifffile would just give those that it can reach."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    pointer = tiff.filehandle.read(tiff.tiff.offsetsize).ljust(tiff.tiff.offsetsize, b"\0")
    beyond = struct.unpack(tiff.tiff.offsetformat, pointer)[0] >= tiff.filehandle.size
    # Some writers leave rubbish in the pointer of a lone page, so that alone proves nothing.
    is_stack = len(tiff.pages) > 1 or tiff.is_shaped or tiff.is_imagej or tiff.is_ome or tiff.pages.first.subfiletype
    if beyond and is_stack:
        raise OSError("some of its pages are missing")


def _sort_series(tiff: Any) -> list[_Pyramid]:
    """Group the file's series into pyramids, leaving out labels, thumbnails and other previews."""
    everything = [
        (level, series)
        for series in tiff.series
        for level in series.levels
        if level.size and (series.name or "").lower() not in _SIDE_PICTURES
    ] or [(series, series) for series in tiff.series[:1]]
    masks = [level for level, _ in everything if level.keyframe.photometric == _MASK]
    pictures = [each for each in everything if not each[0].keyframe.subfiletype & ~(_REDUCED | _PAGE)]
    pyramids: list[_Pyramid] = []
    for level, series in sorted(pictures, key=lambda each: -each[0].keyframe.imagewidth):
        keyframe = level.keyframe
        if level is not series and series.kind != "generic":  # the format itself says that it is a level
            owner = next((each for each in pyramids if each.levels[0] is series), None)
            if owner is not None:
                owner.levels.append(level)
            continue
        owner = next((each for each in pyramids if _is_smaller_copy(level, each.levels[-1])), None)
        is_reduced = bool(keyframe.subfiletype & _REDUCED)
        is_preview = is_reduced
        if owner is not None and series.kind != "ome":
            top = owner.levels[0].keyframe
            if is_reduced or keyframe.is_subifd or (keyframe.is_tiled and top.is_tiled):
                owner.levels.append(level)
                continue
            # A small copy in strips beside a tiled image is a slide's thumbnail.
            is_preview = top.is_tiled and keyframe.imagewidth <= min(top.imagewidth / 4, _LARGEST_PREVIEW)
        if not pyramids:
            pyramids.append(_Pyramid([level], masks))
        elif not is_preview:
            pyramids.append(_Pyramid([level]))
    return pyramids


def _is_smaller_copy(small: Any, large: Any) -> bool:
    one, other = small.keyframe, large.keyframe
    scale = one.imagewidth / other.imagewidth
    same_samples = (one.dtype, one.samplesperpixel) == (other.dtype, other.samplesperpixel)
    same_pages = small.size // one.size == large.size // other.size
    rounding = 1 + other.imagelength / other.imagewidth
    same_shape = abs(other.imagelength * scale - one.imagelength) <= rounding
    return bool(same_samples and same_pages and same_shape and scale < 0.8)


def _pages(pyramid: _Pyramid, tiff: Any, origin: Origin) -> list[tuple[tuple[int, ...], Page]]:
    """Return the pages of a pyramid, each with a sort key that gives its position in the file."""
    series = pyramid.levels[0]
    keyframe = series.keyframe
    planes = [_planes(level, origin) for level in pyramid.levels]
    position = tuple(number for number, each in enumerate(tiff.series) if each is series)
    if _is_cube_of_bands(series):
        return [(position, page) for page in _pages_of_cube(series, planes[0])]
    sizes = [(level.keyframe.imagelength, level.keyframe.imagewidth) for level in pyramid.levels]
    pages = []
    for channels in _channels_by_page(series):
        present = [number for number in channels if all(level[number] is not None for level in planes)]
        if not present:  # it lies in another file of the set, or was never recorded
            continue
        # In a plain TIFF, each page has its own tags, and pages of the same shape need not be consecutive.
        plain = series.kind == "generic" and isinstance(series[present[0]], tifffile.TiffPage)
        own = series[present[0]] if plain else keyframe
        page = _page(own, tiff, sizes, [[level[number] for number in present] for level in planes])
        if keyframe.compression in _FOR_PILLOW or (
            keyframe.photometric == _YCBCR and keyframe.compression not in _JPEG
        ):
            page = _by_pillow(page, origin, series[present[0]].index)
        elif series.size == keyframe.size:
            page.coverage = _coverage(pyramid.masks, sizes, origin)
        pages.append((own.treeindex if plain else position, page))
    return pages


def _page(keyframe: Any, tiff: Any, sizes: list[tuple[int, int]], levels: list[list[Any]]) -> Page:
    samples = keyframe.samplesperpixel * len(levels[0])
    check_size(1, 1, samples)

    def decode(box: Box, level: int) -> Array:
        channels = [plane.read(box) for plane in levels[level]]
        pixels: Array = channels[0] if len(channels) == 1 else np.concatenate(channels, axis=2)
        return pixels.view(np.uint8) if pixels.dtype == bool else pixels

    return Page(
        sizes,
        samples,
        np.dtype(np.uint8 if keyframe.dtype == bool else keyframe.dtype.char),
        decode=decode,
        by_region=True,
        tiled=keyframe.is_tiled,
        profile=keyframe.tags.valueof("InterColorProfile"),
        orientation=int(keyframe.tags.valueof("Orientation", 1)),
        nodata=tiff_tags.nodata(keyframe),
        geotags=tiff_tags.geotags(keyframe),
        lossy=keyframe.compression in _JPEG,
        is_slide=bool(tiff.pages.first.flags & _SCANNERS),
        scientific=tiff.is_shaped or tiff.is_imagej or tiff.is_ome,
        **tiff_tags.color_fields(keyframe, len(levels[0])),
        **tiff_tags.depth_fields(keyframe, tiff),
        **tiff_tags.scale_fields(keyframe, tiff),
    )


def _planes(series: Any, origin: Origin) -> list[Plane | None]:
    keyframe = series.keyframe
    layout = Layout(keyframe, origin)
    count = series.size // keyframe.size
    if keyframe.is_final and series.dataoffset is not None:
        # The planes lie end to end, uncompressed. A large ImageJ stack has a directory only for the first.
        return [Plane(layout, start=series.dataoffset + number * keyframe.nbytes) for number in range(count)]
    planes: list[Plane | None] = []
    for number in range(count):
        directory = series[number]
        if directory is None:
            planes.append(None)
        elif keyframe.is_final and _is_contiguous(directory):
            planes.append(Plane(layout, directory, directory.dataoffsets[0]))
        else:
            planes.append(Plane(layout, directory))
    return planes


def _is_contiguous(directory: Any) -> bool:
    starts, lengths = np.array(directory.dataoffsets), np.array(directory.databytecounts)
    return bool(starts[0] and np.array_equal(np.diff(starts), lengths[:-1]))


def _channels_by_page(series: Any) -> list[list[int]]:
    """Return the indices of the directories that make up each page. Channels become bands, and other axes pages."""
    count = series.size // series.keyframe.size
    outer = next((n for n in range(len(series.shape) + 1) if math.prod(series.shape[:n]) == count), 0)
    axes, numbers = series.axes[:outer], np.arange(count)
    if "C" not in axes:
        return [[number] for number in range(count)]
    by_channel = np.moveaxis(numbers.reshape(series.shape[:outer]), axes.index("C"), -1)
    listed: list[list[int]] = by_channel.reshape(-1, by_channel.shape[-1]).tolist()
    return listed


def _is_cube_of_bands(series: Any) -> bool:
    """Whether it is an array of shape (H, W, bands), which tifffile by default saves as H pages of W × bands."""
    if series.kind != "shaped" or len(series.shape) < 3 or series.keyframe.samplesperpixel > 1:
        return False
    narrow = series.shape[-1] == series.keyframe.imagewidth <= MAX_BANDS_OF_AN_ARRAY
    return bool(narrow or (series.axes[-3:-1] == "YX" and series.shape[-1] > 1))


def _pages_of_cube(series: Any, rows: list[Any]) -> list[Page]:
    height, width, bands = series.shape[-3:]

    def decode(first: int, box: Box, level: int) -> Array:
        left, top, right, bottom = box
        return np.stack([row.read((0, left, bands, right))[..., 0] for row in rows[first + top : first + bottom]])

    dtype, nodata = np.dtype(series.dtype.char), tiff_tags.nodata(series.keyframe)
    return [
        Page([(height, width)], bands, dtype, "bands", partial(decode, first), True, nodata=nodata, scientific=True)
        for first in range(0, len(rows), height)
    ]


def _by_pillow(page: Page, origin: Origin, number: int) -> Page:
    """Return a page that Pillow decodes, for the encodings that tifffile lacks. Pillow also turns it upright."""
    mode = "L" if page.samples == 1 else "RGB"
    size = upright_size(page.sizes[0], page.orientation)
    decode = partial(decode_frame, origin, "TIFF", number, mode)
    plain = Page([size], len(mode), np.dtype(np.uint8), "grey" if mode == "L" else "rgb", decode)
    return replace(plain, profile=page.profile, lossy=page.lossy)


def _coverage(masks: list[Any], sizes: list[tuple[int, int]], origin: Origin) -> Callable[[Box, int], Array] | None:
    """Return a function that reads GDAL's mask, which has a directory for each level, or None if there is no mask."""
    planes = {mask.keyframe.shape: Plane(Layout(mask.keyframe, origin), mask.keyframe) for mask in masks}
    if sizes[0] not in planes:
        return None

    def read(box: Box, level: int) -> Array:
        if sizes[level] not in planes:
            return np.ones((box[3] - box[1], box[2] - box[0]), bool)
        return np.asarray(planes[sizes[level]].read(box)[..., 0] != 0)

    return read
