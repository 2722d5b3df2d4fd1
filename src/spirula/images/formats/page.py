"""One picture as its file stores it, and the limits on what is decoded at once."""

import io
import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np

from spirula.aliases import Array, Box
from spirula.errors import ImageError
from spirula.recent import Recent

MAX_PIXELS = 250_000_000
MAX_VALUES = 4 * MAX_PIXELS
MAX_SIDE = 1_000_000
MAX_BANDS = 1024

type ColorModel = Literal["grey", "inverted", "palette", "rgb", "cmyk", "lab", "bands"]
# How the file tags a sample that may be transparency. Whether it is, only its values can tell.
type AlphaTag = Literal["straight", "premultiplied", "doubtful", "unspecified"]


@dataclass
class Page:
    sizes: list[tuple[int, int]]  # the height and width of each level, before the orientation is applied
    samples: int  # a pixel, counting alpha
    dtype: np.dtype[Any]
    model: ColorModel
    decode: Callable[[Box, int], Array]  # from a box and a level to (height, width, samples)
    by_region: bool = False  # if not, `decode` must be given the whole picture
    tiled: bool = False
    bits: int | None = None  # of a sample, if they are fewer than the type has
    white: float | None = None  # if the file declares it
    alpha: tuple[int, AlphaTag] | None = None  # the sample's number
    palette: Array | None = None  # an RGB or RGBA row for each index
    rgb: tuple[int, ...] | None = None  # which bands are red, green and blue
    profile: bytes | None = None
    orientation: int = 1  # as in EXIF
    nodata: float | None = None
    coverage: Callable[[Box, int], Array] | None = None  # the file's own mask of the pixels that have data
    pixel_size: tuple[float, float] | None = None
    pixel_unit: str | None = None
    jpeg_step: int = 1  # to which a JPEG file rounds the sum of each block, over 8
    geotags: tuple[tuple[int, int, int, Any], ...] = ()  # each GeoTIFF tag's code, type, count and value
    lossy: bool = False
    is_slide: bool = False  # in the format of a slide scanner
    scientific: bool = False  # written by a program for which the values matter, and not how they look


class Origin(NamedTuple):
    """Where a file's bytes are. No file stays open between reads, so any number of rasters may exist at once."""

    source: str | bytes
    stamp: object = None

    @property
    def name(self) -> str | None:
        return self.source if isinstance(self.source, str) else None

    def open(self) -> BinaryIO:
        if isinstance(self.source, bytes):
            return io.BytesIO(self.source)
        file = open(self.source, "rb")  # noqa: SIM115
        if file_stamp(os.fstat(file.fileno())) != self.stamp:
            file.close()
            raise ImageError("the file has changed since it was opened; open it again")
        return file


def file_stamp(status: os.stat_result) -> object:
    return status.st_size, status.st_mtime_ns, status.st_ino


def fits_whole(height: int, width: int, samples: int) -> bool:
    return height * width <= MAX_PIXELS and height * width * samples <= MAX_VALUES and max(height, width) <= MAX_SIDE


def check_size(height: int, width: int, samples: int, remedy: str = "shrink it, or save it as a tiled TIFF") -> None:
    """Refuse, from its header, what is too large to decode in one piece."""
    if samples > MAX_BANDS:
        raise ImageError(f"its {samples:,} bands are past the limit of {MAX_BANDS:,}; save fewer")
    if not fits_whole(height, width, samples):
        limit = f"{MAX_SIDE:,} pixels a side" if max(height, width) > MAX_SIDE else f"{MAX_VALUES:,} values"
        limit = f"{MAX_PIXELS / 1e6:g} megapixels" if height * width > MAX_PIXELS else limit
        raise ImageError(f"{width:,}×{height:,} pixels in one piece are past the limit of {limit}; {remedy}")


def camera_raw() -> ImageError:
    return ImageError("it is a camera raw file, which Spirula cannot read; export it as TIFF or JPEG")


class RecentPieces(Recent[Array]):
    """Decoded strips and frames, which the next region or page is likely to need again."""

    def put(self, key: Hashable, value: Array) -> None:
        """The piece becomes read-only, so whoever hands it to a user must copy it."""
        value.flags.writeable = False
        super().put(key, value)


recent_pieces = RecentPieces(128 << 20, lambda piece: piece.nbytes)
