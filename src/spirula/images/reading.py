"""Read an image file: upright, grey or RGB, in its own depth.

No one library reads everything. Pillow reads headers and 8-bit files, but cuts deeper colour to 8 bits, so those
files go to `deep`.
"""

import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from spirula.aliases import Array, FilePath
from spirula.errors import ImageError, MissingFileError, SpirulaError
from spirula.images import deep
from spirula.images.arrays import over_white

MAX_PIXELS = 250_000_000
# Naming the formats keeps Pillow from handing a file to another program, as it would PostScript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "SUN")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_UPRIGHT: dict[object, Callable[[Array], Array]] = {
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: pixels[::-1].swapaxes(0, 1),
    7: lambda pixels: pixels[::-1, ::-1].swapaxes(0, 1),
    8: lambda pixels: pixels[:, ::-1].swapaxes(0, 1),
}

Image.preinit()  # the common formats; Pillow loads the others when these fail

# Pillow's own limit is below ours. One that the host program has chosen stays in force.
if Image.MAX_IMAGE_PIXELS == 2**30 // 12:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def read_image(path: FilePath) -> Array:
    """The first picture in a file: upright, of shape (H, W) or (H, W, 3), in the file's own depth.

    Palette, CMYK and Lab colours become RGB. Transparent pixels are laid over white.
    """
    with _explaining(path):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ImageError("it is not a file; give the path of one image")
        with open(path, "rb") as file:
            return _decode(file)


def decode_image(data: bytes) -> Array:
    """`read_image`, for the bytes of a file."""
    with _explaining("the image"):
        return _decode(io.BytesIO(data))


@contextmanager
def _explaining(path: FilePath) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise MissingFileError(f"{path}: no such file; check the path") from None
    except PermissionError:
        raise ImageError(f"{path}: permission denied; make the file readable") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        limit = (Image.MAX_IMAGE_PIXELS or MAX_PIXELS) / 1e6
        raise ImageError(f"{path}: it is past the limit of {limit:g} megapixels; shrink or tile it") from None
    except SpirulaError as problem:
        raise ImageError(f"{path}: {problem}") from None
    except UnidentifiedImageError:
        raise ImageError(f"{path}: it is not an image in a known format; save it as PNG, JPEG or TIFF") from None
    except Exception as problem:  # decoders raise errors of every kind on a damaged file
        cause = " ".join(str(problem).split()) or type(problem).__name__
        raise ImageError(f"{path}: the file is damaged or cut short ({cause}); replace or remove it") from problem


def from_pillow(picture: Image.Image) -> Array:
    """The pixels of a Pillow image, as `read_image` gives them."""
    picture.load()
    orientation = _orientation(picture)
    if picture.has_transparency_data and picture.mode not in ("I", "I;16", "F"):
        pixels = over_white(np.asarray(picture.convert("LA" if picture.mode in ("1", "L", "LA") else "RGBA")))
    elif picture.mode in ("L", "RGB", "F") or picture.mode.startswith("I"):
        pixels = np.array(picture)
    elif picture.mode == "CMYK" and picture.info.get("icc_profile"):
        pixels = np.array(_inks_to_rgb(picture))
    else:
        pixels = np.array(picture.convert("L" if picture.mode == "1" else "RGB"))
    return _upright(pixels, orientation)


def _decode(file: BinaryIO) -> Array:
    header = file.read(32)
    file.seek(0)
    if not header:
        raise ImageError("the file is empty; replace or remove it")
    if header.startswith(_TIFF_MARKS) and (page := deep.read_tiff(file, _check_size)):
        return _upright(*page)
    is_heic = header[4:8] == b"ftyp" and header[8:12] in _HEIC_BRANDS and b"avif" not in header
    with Image.open(file, formats=_heic_formats() if is_heic else _FORMATS) as picture:
        _check_size(*picture.size)
        if picture.format == "JPEG" and picture.mode != "CMYK" and (pixels := _whole_jpeg(file)) is not None:
            return _upright(pixels, _orientation(picture))
        if picture.format == "PNG" and header[24] == 16:
            orientation = _orientation(picture)
            return _upright(deep.read_png(file), orientation)
        if picture.format == "PPM" and (maximum := deep.pnm_maximum(picture)) > 255:
            return deep.read_pnm(file, maximum)
        return from_pillow(picture)


def _whole_jpeg(file: BinaryIO) -> Array | None:
    """Pillow's pixels, without its two copies under the GIL. Only Pillow notices a file that is cut short."""
    file.seek(0)
    data = file.read()
    return imagecodecs.jpeg8_decode(data) if data.endswith(b"\xff\xd9") else None


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def _orientation(picture: Image.Image) -> object:
    with suppress(Exception):  # broken EXIF data says nothing against the pixels
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _upright(pixels: Array, orientation: object) -> Array:
    turned = _UPRIGHT[orientation](pixels) if orientation in _UPRIGHT else pixels
    return np.require(turned, turned.dtype.newbyteorder("="), ["C", "W"])


def _inks_to_rgb(picture: Image.Image) -> Image.Image:
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):  # a profile that does not describe these inks
        inks, screen = io.BytesIO(picture.info["icc_profile"]), ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(picture, inks, screen, outputMode="RGB") or picture
    return picture.convert("RGB")


@cache
def _heic_formats() -> tuple[str, ...]:
    try:
        import pillow_heif
    except ImportError:
        raise ImageError("HEIC files need the extra 'heic'; install spirula[heic]") from None
    pillow_heif.register_heif_opener()
    return ("HEIF",)
