"""TIFF and its relatives: BigTIFF, GeoTIFF, OME-TIFF, ImageJ and Aperio slides.

A file's directories are sorted into pages, the channels and levels of those, masks, and previews, which are dropped.
"""

import logging
import math
import os
import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import tifffile

from spirula.aliases import Array, Box
from spirula.errors import ImageError
from spirula.images.bands import MOST_BANDS_OF_A_CUBE
from spirula.images.formats import tiff_tags
from spirula.images.formats.page import Origin, Page, check_size, file_stamp
from spirula.images.formats.pillow import decode_frame
from spirula.images.formats.tiff_planes import Layout, Plane
from spirula.images.orientation import upright_size

log = logging.getLogger(__name__)

_SIDE_PICTURES = {"label", "label image", "macro", "macro image", "map", "overview", "preview", "thumbnail"}
_REDUCED, _PAGE = 1, 2  # bits of a directory's subfile type; the others mark masks, depth maps and the like
_FOR_PILLOW = (2, 3, 4, 6)  # fax and the old JPEG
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
        # tifffile takes all pages to be alike if a few are. To compare them all takes quadratic time.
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
    """GDAL keeps a no-data value or a mask beside a file that it could not or would not change."""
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
    """tifffile gives the pages that it can reach, even if the file ends before the others."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    pointer = tiff.filehandle.read(tiff.tiff.offsetsize).ljust(tiff.tiff.offsetsize, b"\0")
    beyond = struct.unpack(tiff.tiff.offsetformat, pointer)[0] >= tiff.filehandle.size
    # Some writers leave rubbish in the pointer of a lone page, so that alone proves nothing.
    is_stack = len(tiff.pages) > 1 or tiff.is_shaped or tiff.is_imagej or tiff.is_ome or tiff.pages.first.subfiletype
    if beyond and is_stack:
        raise OSError("some of its pages are missing")


def _sort_series(tiff: Any) -> list[_Pyramid]:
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
        key = level.keyframe
        if level is not series and series.kind != "generic":  # the format itself says that it is a level
            owner = next((each for each in pyramids if each.levels[0] is series), None)
            if owner is not None:
                owner.levels.append(level)
            continue
        owner = next((each for each in pyramids if _is_smaller_copy(level, each.levels[-1])), None)
        flagged = bool(key.subfiletype & _REDUCED)
        top = None if owner is None or series.kind == "ome" else owner.levels[0].keyframe
        if owner is not None and top is not None and (flagged or key.is_subifd or (key.is_tiled and top.is_tiled)):
            owner.levels.append(level)
        elif not pyramids or not (
            flagged or (top and top.is_tiled and key.imagewidth <= min(top.imagewidth / 4, _LARGEST_PREVIEW))
        ):
            pyramids.append(_Pyramid([level], masks if not pyramids else []))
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
    """Each with its place among the file's pages."""
    series = pyramid.levels[0]
    key, planes = series.keyframe, [_planes(level, origin) for level in pyramid.levels]
    place = tuple(number for number, each in enumerate(tiff.series) if each is series)
    if _is_cube_of_bands(series):
        return [(place, page) for page in _pages_of_cube(series, planes[0])]
    sizes = [(level.keyframe.imagelength, level.keyframe.imagewidth) for level in pyramid.levels]
    pages = []
    for channels in _channels_by_page(series):
        present = [number for number in channels if all(level[number] is not None for level in planes)]
        if not present:  # it lies in another file of the set, or was never recorded
            continue
        # Where the format is plain TIFF, each page has its own tags, and like pages need not follow each other.
        plain = series.kind == "generic" and isinstance(series[present[0]], tifffile.TiffPage)
        own = series[present[0]] if plain else key
        page = _page(own, tiff, sizes, [[level[number] for number in present] for level in planes])
        if key.compression in _FOR_PILLOW or (key.photometric == _YCBCR and key.compression not in _JPEG):
            page = _by_pillow(page, origin, series[present[0]].index)
        elif series.size == key.size:
            page.coverage = _coverage(pyramid.masks, sizes, origin)
        pages.append((own.treeindex if plain else place, page))
    return pages


def _page(key: Any, tiff: Any, sizes: list[tuple[int, int]], levels: list[list[Any]]) -> Page:
    samples = key.samplesperpixel * len(levels[0])
    check_size(1, 1, samples)

    def decode(box: Box, level: int) -> Array:
        channels = [plane.read(box) for plane in levels[level]]
        pixels: Array = channels[0] if len(channels) == 1 else np.concatenate(channels, axis=2)
        return pixels.view(np.uint8) if pixels.dtype == bool else pixels

    return Page(
        sizes,
        samples,
        np.dtype(np.uint8 if key.dtype == bool else key.dtype.char),
        decode=decode,
        by_region=True,
        tiled=key.is_tiled,
        profile=key.tags.valueof("InterColorProfile"),
        orientation=int(key.tags.valueof("Orientation", 1)),
        nodata=tiff_tags.nodata(key),
        geotags=tiff_tags.geotags(key),
        lossy=key.compression in _JPEG,
        is_slide=bool(tiff.pages.first.flags & _SCANNERS),
        scientific=tiff.is_shaped or tiff.is_imagej or tiff.is_ome,
        **tiff_tags.color_facts(key, len(levels[0])),
        **tiff_tags.depth_facts(key, tiff),
        **tiff_tags.scale_facts(key, tiff),
    )


def _planes(series: Any, origin: Origin) -> list[Plane | None]:
    key = series.keyframe
    layout, count = Layout(key, origin), series.size // key.size
    if key.is_final and series.dataoffset is not None:  # a large ImageJ stack has a directory for its first page only
        return [Plane(layout, start=series.dataoffset + number * key.nbytes) for number in range(count)]
    return [
        None
        if each is None
        else Plane(layout, each, each.dataoffsets[0] if key.is_final and _in_one_run(each) else None)
        for each in (series[number] for number in range(count))
    ]


def _in_one_run(directory: Any) -> bool:
    starts, lengths = np.array(directory.dataoffsets), np.array(directory.databytecounts)
    return bool(starts[0] and np.array_equal(np.diff(starts), lengths[:-1]))


def _channels_by_page(series: Any) -> list[list[int]]:
    """The numbers of the directories that make up each page. Channels are bands; every other axis counts pages."""
    count = series.size // series.keyframe.size
    outer = next((n for n in range(len(series.shape) + 1) if math.prod(series.shape[:n]) == count), 0)
    axes, numbers = series.axes[:outer], np.arange(count)
    if "C" not in axes:
        return [[number] for number in range(count)]
    by_channel = np.moveaxis(numbers.reshape(series.shape[:outer]), axes.index("C"), -1)
    listed: list[list[int]] = by_channel.reshape(-1, by_channel.shape[-1]).tolist()
    return listed


def _is_cube_of_bands(series: Any) -> bool:
    """Unless it is told otherwise, tifffile saves an array of shape (H, W, bands) as H pages of W × bands."""
    if series.kind != "shaped" or len(series.shape) < 3 or series.keyframe.samplesperpixel > 1:
        return False
    narrow = series.shape[-1] == series.keyframe.imagewidth <= MOST_BANDS_OF_A_CUBE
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
    """For the codings that tifffile lacks. Pillow decodes the page whole, and turns it upright itself."""
    mode, size = "L" if page.samples == 1 else "RGB", upright_size(page.sizes[0], page.orientation)
    decode = partial(decode_frame, origin, "TIFF", number, mode)
    plain = Page([size], len(mode), np.dtype(np.uint8), "grey" if mode == "L" else "rgb", decode)
    return replace(plain, profile=page.profile, lossy=page.lossy)


def _coverage(masks: list[Any], sizes: list[tuple[int, int]], origin: Origin) -> Any:
    """GDAL's internal mask, which has a directory for each level."""
    planes = {mask.keyframe.shape: Plane(Layout(mask.keyframe, origin), mask.keyframe) for mask in masks}
    if sizes[0] not in planes:
        return None

    def read(box: Box, level: int) -> Array:
        if sizes[level] not in planes:
            return np.ones((box[3] - box[1], box[2] - box[0]), bool)
        return np.asarray(planes[sizes[level]].read(box)[..., 0] != 0)

    return read
