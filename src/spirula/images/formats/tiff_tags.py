"""What the tags of a TIFF file say of its colours, its missing pixels, its scale and its place on the ground."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.errors import ImageError
from spirula.images.formats.page import AlphaTag, ColorModel, camera_raw

COARSEST_MICRONS = 80  # of a pixel whose size is believed from the resolution tags alone

_MODELS: dict[int, ColorModel] = {0: "inverted", 1: "grey", 2: "rgb", 3: "palette", 5: "cmyk", 6: "rgb", 8: "lab"}
_COLOR_SAMPLES = {"rgb": 3, "lab": 3, "cmyk": 4}
_CAMERA_RAW = (32803, 34892)  # photometric interpretations
_DNG_VERSION, _GDAL_METADATA, _GDAL_NODATA = 50706, 42112, 42113
_PIXEL_SCALE, _TRANSFORMATION = 33550, 34264
_RATIONAL_POLYNOMIALS = 50844  # the RPCs that place a satellite's scene before it is rectified
_GEOTAGS = (_PIXEL_SCALE, 33922, _TRANSFORMATION, 34735, 34736, 34737, _RATIONAL_POLYNOMIALS)
_GROUND_UNITS = {9001: "m", 9002: "ft", 9003: "US survey foot"}
_MICRONS = {"micron": "µm", "um": "µm", "\\u00B5m": "µm", "μm": "µm"}


def refuse_camera_raw(first: Any) -> None:
    """Such a file begins with a preview, which must not pass for the picture."""
    if _DNG_VERSION in first.tags or first.photometric in _CAMERA_RAW:
        raise camera_raw()


def color_facts(key: Any, channels: int) -> dict[str, Any]:
    """The fields of a `Page` that say what its samples mean. `channels` directories like `key` make it up."""
    if key.photometric not in _MODELS:
        raise camera_raw() if key.photometric in _CAMERA_RAW else _unknown_colors(key)
    model, samples = _MODELS[key.photometric], key.samplesperpixel * channels
    colors, extras = _COLOR_SAMPLES.get(model, 1), list(key.extrasamples)
    alpha: tuple[int, AlphaTag] | None = None
    if channels == 1 and (tagged := [number for number, meaning in enumerate(extras) if meaning in (1, 2)]):
        # GDAL tags the fourth band as alpha unless it is told otherwise, and so does tifffile.
        doubtful = bool(geotags(key)) or _GDAL_METADATA in key.tags or key.is_shaped or samples > colors + 1
        tag: AlphaTag = "premultiplied" if extras[tagged[-1]] == 1 else "doubtful" if doubtful else "straight"
        alpha = samples - len(extras) + tagged[-1], tag
    elif channels == 1 and colors > 1 and samples == colors + 1:
        alpha = colors, "unspecified"
    rgb = (0, 1, 2) if model == "rgb" else _gdal_rgb(key)
    if channels > 1 or samples - (alpha is not None) != colors:
        model = "bands"
    return {"model": model, "alpha": alpha, "rgb": rgb, "palette": _palette(key) if model == "palette" else None}


def depth_facts(key: Any, tiff: Any) -> dict[str, Any]:
    """The bits that are stored, and the white level if it is declared to lie below the type's own."""
    whole = 8 * key.dtype.itemsize
    bits = key.bitspersample if isinstance(key.bitspersample, int) and key.dtype.kind in "bu" else whole
    if bits < whole:
        return {"bits": bits}
    significant = re.search(r'SignificantBits="(\d+)"', tiff.pages.first.description) if tiff.is_ome else None
    white = 2 ** int(significant[1]) - 1 if significant else int(np.max(key.tags.valueof("MaxSampleValue", 0)))
    # Many writers put the brightest pixel there, so only a whole number of bits is believed.
    believed = key.dtype == np.uint16 and white in (1023, 4095, 16383)
    return {"white": white if believed else None}


def nodata(key: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return float(key.tags.valueof(_GDAL_NODATA).replace(",", ".")) if _GDAL_NODATA in key.tags else None
    return None


def geotags(key: Any) -> tuple[tuple[int, int, int, Any], ...]:
    tags = (key.tags[code] for code in _GEOTAGS if code in key.tags)
    return tuple((tag.code, int(tag.dtype), tag.count, tag.value) for tag in tags)


def scale_facts(key: Any, tiff: Any) -> dict[str, Any]:
    with suppress(Exception):  # a broken scale says nothing against the pixels
        if found := _ground_scale(key) or _microscope_scale(key, tiff):
            return {"pixel_size": (float(found[0]), float(found[1])), "pixel_unit": _MICRONS.get(found[2], found[2])}
    return {}


def _ground_scale(key: Any) -> tuple[Any, ...] | None:
    if (matrix := key.tags.valueof(_TRANSFORMATION)) is not None:
        sides = np.hypot(*np.reshape(matrix, (4, 4))[:2, :2])
    elif (sides := key.tags.valueof(_PIXEL_SCALE)) is None:
        return None
    keys = key.geotiff_tags or {}
    unit = {1: _GROUND_UNITS.get(keys.get("ProjLinearUnitsGeoKey", 9001)), 2: "degree"}.get(
        keys.get("GTModelTypeGeoKey", 0)
    )
    return abs(sides[0]), abs(sides[1]), unit


def _microscope_scale(key: Any, tiff: Any) -> tuple[Any, ...] | None:
    text = tiff.pages.first.description
    if found := re.search(r"\|\s*MPP = ([\d.]+)", text):
        return found[1], found[1], "µm"
    if tiff.is_ome and (sides := [re.search(f'PhysicalSize{axis}="(.*?)"', text) for axis in "XY"])[0]:
        unit = re.search('PhysicalSizeXUnit="(.*?)"', text)
        return *(side[1] for side in sides if side), unit[1] if unit else "µm"
    x, y = key.resolution
    if tiff.is_imagej and tiff.imagej_metadata.get("unit", "pixel") != "pixel":
        return 1 / x, 1 / y, tiff.imagej_metadata["unit"]
    microns = {2: 25_400, 3: 10_000}[key.resolutionunit]
    # Cameras and editors write 72 or 300 dots an inch, which mean nothing.
    return (microns / x, microns / y, "µm") if microns / x < COARSEST_MICRONS else None


def _gdal_rgb(key: Any) -> tuple[int, ...] | None:
    found = re.findall(r'sample="(\d+)" role="colorinterp">(\w+)<', key.tags.valueof(_GDAL_METADATA, ""))
    bands = {color: int(number) for number, color in found if int(number) < key.samplesperpixel}
    return (bands["Red"], bands["Green"], bands["Blue"]) if {"Red", "Green", "Blue"} <= bands.keys() else None


def _palette(key: Any) -> Array:
    colors: Array = key.colormap.T
    if key.bitspersample > 8:
        return colors
    return (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8)  # some writers store 8 bits as they are


def _unknown_colors(key: Any) -> ImageError:
    name = getattr(key.photometric, "name", key.photometric)
    return ImageError(f"its colours are of the kind {name}, which Spirula cannot read; save it as grey or RGB")
