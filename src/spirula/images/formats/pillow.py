"""The formats that Pillow decodes, animations among them, and Pillow images that users pass."""

import io
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from spirula.aliases import Array
from spirula.errors import ImageError
from spirula.images.formats.page import ColorModel, Origin, Page, check_size, recent_pieces

# Only these formats are tried. For some others, such as PostScript, Pillow would run an external program on the file.
_FORMATS = ("PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "SUN")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_MODELS: dict[str, ColorModel] = {"P": "palette", "RGB": "rgb", "RGBA": "rgb", "CMYK": "cmyk"}
_DEEP_TYPES = {"I": np.int32, "F": np.float32}


def open_frames(origin: Origin, start: bytes) -> list[Page]:
    """A page for each frame of a file that begins with `start`."""
    if start.startswith(b"PF"):
        return [_color_pfm(origin)]
    is_heic = start[4:8] == b"ftyp" and start[8:12] in _HEIC_BRANDS and b"avif" not in start
    kind = heic_format() if is_heic else _identify(start)
    with origin.open() as file:
        data = file.read()
    picture = open_picture(io.BytesIO(data), kind)
    check_size(picture.height, picture.width, 1)
    if kind == "PPM" and (maximum := _pnm_maximum(picture)) > 255:
        return [_deep_pnm(origin, picture, maximum)]
    count = getattr(picture, "n_frames", 1)
    # An animation's later frames are drawn over earlier ones, so they need full colour.
    mode = "RGBA" if count > 1 and kind == "GIF" else _usable_mode(picture, keep_palette=count == 1)
    if count == 1:
        return [_page(picture, mode, partial(decode_frame, origin, kind, 0, mode))]
    frames = _Frames(lambda: open_picture(io.BytesIO(data), kind), mode)
    pages = []
    for number in range(count):
        if is_heic:  # its pictures may differ in size, and seeking one decodes nothing
            picture.seek(number)
        pages.append(_page(picture, mode, partial(frames.decode, number)))
    return pages


def page_of(picture: Image.Image) -> Page:
    """Wrap a user's Pillow image.

    Its EXIF orientation is applied only if it comes straight from a file. An edited copy keeps the tag, although the
    user may have turned it already.
    """
    picture.load()
    mode = _usable_mode(picture, keep_palette=True)
    page = _page(picture, mode, lambda *region: _pixels(picture, mode))
    return replace(page, orientation=_orientation(picture) if picture.format else 1)


def open_picture(file: BinaryIO, kind: str) -> ImageFile.ImageFile:
    """Like `Image.open`, but without Pillow's limit on pixels.

    That limit is lower than Spirula's, and is a global setting which a library must not change.
    """
    Image.preinit()
    if kind not in Image.OPEN:
        Image.init()
    return Image.OPEN[kind][0](file, "")


def decode_frame(origin: Origin, kind: str, number: int, mode: str, *region: object) -> Array:
    with origin.open() as file:
        picture = open_picture(file, kind)
        picture.seek(number)
        return _pixels(picture, mode)


def orientation_of(metadata: dict[str, Any]) -> int:
    """Return the orientation from EXIF or XMP data, which `metadata` holds under the keys that Pillow uses."""
    if not metadata:
        return 1
    holder = Image.Image()
    holder.info.update(metadata.items())
    return _orientation(holder)


@cache
def heic_format() -> str:
    try:
        import pillow_heif
    except ImportError:
        raise ImageError("HEIC files need the extra 'heic'; install spirula[heic]") from None
    pillow_heif.register_heif_opener()
    return "HEIF"


class _Frames:
    """Decodes the frames of an animation, each of which needs all those before it.

    The frames on the way are cached, since other threads are about to ask for them.
    """

    def __init__(self, reopen: Callable[[], ImageFile.ImageFile], mode: str) -> None:
        self._reopen = reopen
        self._mode = mode
        self._lock = threading.Lock()
        self._key = object()  # tells this animation's frames from others in the shared cache
        self._picture: ImageFile.ImageFile | None = None
        self._next = 0

    def decode(self, number: int, *region: object) -> Array:
        with self._lock:
            if (pixels := recent_pieces.get((self._key, number))) is not None:
                return pixels
            if self._picture is None or number < self._next:  # Pillow cannot rewind every animation
                self._picture, self._next = self._reopen(), 0
            while self._next <= number:
                self._picture.seek(self._next)
                found = _pixels(self._picture, self._mode)
                recent_pieces.put((self._key, self._next), found)
                self._next += 1
            return found


def _identify(start: bytes) -> str:
    for load_plugins in (Image.preinit, Image.init):
        load_plugins()
        for kind in _FORMATS:
            if kind in Image.OPEN and (accepts := Image.OPEN[kind][1]) and accepts(start) is True:
                return kind
    raise ImageError("it is not an image in a known format; save it as PNG, JPEG or TIFF")


def _usable_mode(picture: Image.Image, keep_palette: bool) -> str:
    """Return the Pillow mode in which to read a picture, without losing depth or transparency."""
    mode = picture.mode
    if mode == "F" or mode.startswith("I") or (mode == "P" and keep_palette):
        return mode
    if mode in ("1", "L", "LA", "La"):
        return "LA" if picture.has_transparency_data else "L"
    if picture.has_transparency_data:
        return "RGBA"
    return "CMYK" if mode == "CMYK" else "RGB"


def _page(picture: Image.Image, mode: str, decode: Callable[..., Array]) -> Page:
    samples = Image.getmodebands(mode)
    metadata = {key: picture.info[key] for key in ("exif", "xmp") if picture.info.get(key)}
    return Page(
        [(picture.height, picture.width)],
        samples,
        np.dtype(np.uint16 if mode.startswith("I;16") else _DEEP_TYPES.get(mode, np.uint8)),
        _MODELS.get(mode, "grey"),
        decode,
        alpha=(samples - 1, "straight") if mode.endswith("A") else None,
        palette=_palette(picture) if mode == "P" else None,
        profile=picture.info.get("icc_profile"),
        orientation=orientation_of(metadata),
        lossy=picture.format in ("JPEG", "MPO", "AVIF", "HEIF"),
    )


def _pixels(picture: Image.Image, mode: str) -> Array:
    pixels = np.asarray(picture if picture.mode == mode else picture.convert(mode))
    return pixels.reshape(*pixels.shape[:2], -1)


def _palette(picture: Image.Image) -> Array:
    """Return the colour of each of the 256 indices, by converting a small image of them. The file is not decoded."""
    indexes = Image.frombytes("P", (256, 1), bytes(range(256)))
    if picture.palette is not None:
        indexes.putpalette(picture.palette.copy())
    indexes.info = picture.info
    return np.asarray(indexes.convert("RGBA" if picture.has_transparency_data else "RGB")).reshape(256, -1)


def _orientation(picture: Image.Image) -> int:
    with suppress(Exception):  # the pixels may be fine even if the EXIF data is broken
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _pnm_maximum(picture: ImageFile.ImageFile) -> int:
    """The white level in a PNM header, which Pillow shows only in its decoder's arguments."""
    decoder, _, _, arguments = picture.tile[0]
    if decoder != "raw" and isinstance(arguments, tuple):
        return int(arguments[-1])
    return 65535 if picture.mode.startswith("I") else 255


def _deep_pnm(origin: Origin, picture: Image.Image, maximum: int) -> Page:
    """Read a PNM file of over 8 bits. It is scaled to 16 by a whole factor, so that no value is rounded."""
    samples = len(picture.getbands())
    gain = np.uint16(65535 // maximum)
    model: ColorModel = "rgb" if samples == 3 else "grey"
    page = Page([picture.size[::-1]], samples, gain.dtype, model, lambda *region: _by_opencv(origin) * gain)
    return page if maximum == 65535 else replace(page, white=65535)


def _color_pfm(origin: Origin) -> Page:
    with origin.open() as file:
        width, height = map(int, file.read(100).split()[1:3])
    return Page([(height, width)], 3, np.dtype(np.float32), "rgb", lambda *region: _by_opencv(origin))


def _by_opencv(origin: Origin) -> Array:
    import cv2

    with origin.open() as file:
        pixels: Array | None = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise OSError("pixels are missing")
    return pixels.reshape(*pixels.shape[:2], -1)[..., ::-1]
