"""Read the tags of a TIFF file that describe its colours, missing pixels, pixel size and georeferencing."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.errors import ImageError
from spirula.images.formats.page import AlphaTag, ColorModel, camera_raw

COARSEST_MICRONS = 80  # the resolution tags are believed only if they make a pixel smaller than this

_MODELS: dict[int, ColorModel] = {0: "inverted", 1: "grey", 2: "rgb", 3: "palette", 5: "cmyk", 6: "rgb", 8: "lab"}
_COLOR_SAMPLES = {"rgb": 3, "lab": 3, "cmyk": 4}
_CAMERA_RAW = (32803, 34892)  # photometric interpretations
_DNG_VERSION, _GDAL_METADATA, _GDAL_NODATA = 50706, 42112, 42113
PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, KEY_DIRECTORY = 33550, 33922, 34264, 34735  # GeoTIFF's tags
_KEY_DOUBLES, _KEY_TEXT = 34736, 34737  # the values that do not fit in the key directory
_RATIONAL_POLYNOMIALS = 50844  # the RPCs that georeference a satellite's scene before it is rectified
_GEOTAGS = (PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, KEY_DIRECTORY, _KEY_DOUBLES, _KEY_TEXT, _RATIONAL_POLYNOMIALS)
_GROUND_UNITS = {9001: "m", 9002: "ft", 9003: "US survey foot"}
_MICRONS = {"micron": "µm", "um": "µm", "\\u00B5m": "µm", "μm": "µm"}


def refuse_camera_raw(first: Any) -> None:
    """Raise an error for a camera raw file, whose first directory is a preview that could pass for the picture."""
    if _DNG_VERSION in first.tags or first.photometric in _CAMERA_RAW:
        raise camera_raw()


def color_fields(directory: Any, channels: int) -> dict[str, Any]:
    """Return the fields of a `Page` that say what its samples mean. The page is `channels` such directories."""
    if directory.photometric not in _MODELS:
        raise camera_raw() if directory.photometric in _CAMERA_RAW else _unknown_colors(directory)
    model, samples = _MODELS[directory.photometric], directory.samplesperpixel * channels
    colors, extras = _COLOR_SAMPLES.get(model, 1), list(directory.extrasamples)
    alpha: tuple[int, AlphaTag] | None = None
    if channels == 1 and (tagged := [number for number, meaning in enumerate(extras) if meaning in (1, 2)]):
        # GDAL tags the fourth band as alpha unless it is told otherwise, and so does tifffile.
        doubtful = (
            bool(geotags(directory)) or _GDAL_METADATA in directory.tags or directory.is_shaped or samples > colors + 1
        )
        tag: AlphaTag = "doubtful" if doubtful else "straight"
        if extras[tagged[-1]] == 1:
            tag = "premultiplied"
        alpha = samples - len(extras) + tagged[-1], tag
    elif channels == 1 and colors > 1 and samples == colors + 1:
        alpha = colors, "unspecified"
    rgb = (0, 1, 2) if model == "rgb" else _gdal_rgb(directory)
    other_samples = samples if alpha is None else samples - 1
    if channels > 1 or other_samples != colors:
        model = "bands"
    return {"model": model, "alpha": alpha, "rgb": rgb, "palette": _palette(directory) if model == "palette" else None}


def depth_fields(directory: Any, tiff: Any) -> dict[str, Any]:
    """Return a `Page`'s `bits` if its samples are packed, or else its `white` if the file declares fewer bits."""
    whole = 8 * directory.dtype.itemsize
    bits = (
        directory.bitspersample if isinstance(directory.bitspersample, int) and directory.dtype.kind in "bu" else whole
    )
    if bits < whole:
        return {"bits": bits}
    significant = re.search(r'SignificantBits="(\d+)"', tiff.pages.first.description) if tiff.is_ome else None
    white = 2 ** int(significant[1]) - 1 if significant else int(np.max(directory.tags.valueof("MaxSampleValue", 0)))
    # Many writers put the brightest pixel there, so only a whole number of bits is believed.
    believed = directory.dtype == np.uint16 and white in (1023, 4095, 16383)
    return {"white": white if believed else None}


def nodata(directory: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return float(directory.tags.valueof(_GDAL_NODATA).replace(",", ".")) if _GDAL_NODATA in directory.tags else None
    return None


def geotags(directory: Any) -> tuple[tuple[int, int, int, Any], ...]:
    tags = (directory.tags[code] for code in _GEOTAGS if code in directory.tags)
    return tuple((tag.code, int(tag.dtype), tag.count, tag.value) for tag in tags)


def scale_fields(directory: Any, tiff: Any) -> dict[str, Any]:
    """Return a `Page`'s `pixel_size` and `pixel_unit`, if the file gives them."""
    with suppress(Exception):  # the pixels may be fine even if these tags are broken
        if found := _ground_scale(directory) or _microscope_scale(directory, tiff):
            return {"pixel_size": (float(found[0]), float(found[1])), "pixel_unit": _MICRONS.get(found[2], found[2])}
    return {}


def _ground_scale(directory: Any) -> tuple[Any, ...] | None:
    if (matrix := directory.tags.valueof(TRANSFORMATION)) is not None:
        sides = np.hypot(*np.reshape(matrix, (4, 4))[:2, :2])
    elif (sides := directory.tags.valueof(PIXEL_SCALE)) is None:
        return None
    keys = directory.geotiff_tags or {}
    units_by_model = {1: _GROUND_UNITS.get(keys.get("ProjLinearUnitsGeoKey", 9001)), 2: "degree"}
    unit = units_by_model.get(keys.get("GTModelTypeGeoKey", 0))  # 1 is projected, and 2 is geographic
    return abs(sides[0]), abs(sides[1]), unit


def _microscope_scale(directory: Any, tiff: Any) -> tuple[Any, ...] | None:
    text = tiff.pages.first.description
    if found := re.search(r"\|\s*MPP = ([\d.]+)", text):
        return found[1], found[1], "µm"
    if tiff.is_ome and (sides := [re.search(f'PhysicalSize{axis}="(.*?)"', text) for axis in "XY"])[0]:
        unit = re.search('PhysicalSizeXUnit="(.*?)"', text)
        return *(side[1] for side in sides if side), unit[1] if unit else "µm"
    x, y = directory.resolution
    if tiff.is_imagej and tiff.imagej_metadata.get("unit", "pixel") != "pixel":
        return 1 / x, 1 / y, tiff.imagej_metadata["unit"]
    microns = {2: 25_400, 3: 10_000}[directory.resolutionunit]  # in an inch, or in a centimetre
    # Cameras and editors write 72 or 300 dots an inch, which mean nothing.
    return (microns / x, microns / y, "µm") if microns / x < COARSEST_MICRONS else None


def _gdal_rgb(directory: Any) -> tuple[int, ...] | None:
    found = re.findall(r'sample="(\d+)" role="colorinterp">(\w+)<', directory.tags.valueof(_GDAL_METADATA, ""))
    bands = {color: int(number) for number, color in found if int(number) < directory.samplesperpixel}
    return (bands["Red"], bands["Green"], bands["Blue"]) if {"Red", "Green", "Blue"} <= bands.keys() else None


def _palette(directory: Any) -> Array:
    colors: Array = directory.colormap.T
    if directory.bitspersample > 8:
        return colors
    return (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8)  # some writers store 8 bits as they are


def _unknown_colors(directory: Any) -> ImageError:
    name = getattr(directory.photometric, "name", directory.photometric)
    return ImageError(f"its colours are of the kind {name}, which Spirula cannot read; save it as grey or RGB")
