"""`Page`, which describes one picture of a file in any format, and the limits on how much is decoded at once."""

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
# How the file tags a sample that may be transparency. "doubtful" is a tag that the writer may have set by default, and
# "unspecified" is an extra sample with no tag. `alpha.holds_a_picture` decides from the values.
type AlphaTag = Literal["straight", "premultiplied", "doubtful", "unspecified"]


@dataclass
class Page:
    """One picture as its file stores it: its metadata, and a function that decodes its samples."""

    sizes: list[tuple[int, int]]  # the height and width of each level, before the orientation is applied
    samples: int  # the values stored for each pixel, including alpha
    dtype: np.dtype[Any]
    model: ColorModel
    decode: Callable[[Box, int], Array]  # from a box and a level to (height, width, samples)
    by_region: bool = False  # if not, `decode` must be given the whole picture
    tiled: bool = False
    bits: int | None = None  # the bits of a sample, if they are fewer than its dtype has
    white: float | None = None  # the white level, if the file declares it
    alpha: tuple[int, AlphaTag] | None = None  # the index of the sample that may be transparency, and its tag
    palette: Array | None = None  # an RGB or RGBA row for each index
    rgb: tuple[int, ...] | None = None  # which bands are red, green and blue
    profile: bytes | None = None  # an ICC colour profile
    orientation: int = 1  # as in EXIF
    nodata: float | None = None
    coverage: Callable[[Box, int], Array] | None = None  # the file's own mask of the pixels that have data
    pixel_size: tuple[float, float] | None = None
    pixel_unit: str | None = None
    jpeg_step: int = 1  # a JPEG file's quantisation step for the DC coefficient, which is a block's sum over 8
    geotags: tuple[tuple[int, int, int, Any], ...] = ()  # each GeoTIFF tag's code, type, count and value
    lossy: bool = False
    is_slide: bool = False  # in the format of a slide scanner
    scientific: bool = False  # written by a program for which the values matter, and not how they look


class Origin(NamedTuple):
    """A file's path or content. It is reopened for each read, so open rasters use no file handles."""

    source: str | bytes
    stamp: object = None  # the `file_stamp` when it was first opened, to detect a change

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
    """Raise `ImageError` if a picture is too large to decode in one piece. Call it before decoding anything."""
    if samples > MAX_BANDS:
        raise ImageError(f"its {samples:,} bands are past the limit of {MAX_BANDS:,}; save fewer")
    if not fits_whole(height, width, samples):
        if height * width > MAX_PIXELS:
            limit = f"{MAX_PIXELS / 1e6:g} megapixels"
        elif max(height, width) > MAX_SIDE:
            limit = f"{MAX_SIDE:,} pixels a side"
        else:
            limit = f"{MAX_VALUES:,} values"
        raise ImageError(f"{width:,}×{height:,} pixels in one piece are past the limit of {limit}; {remedy}")


def camera_raw() -> ImageError:
    return ImageError("it is a camera raw file, which Spirula cannot read; export it as TIFF or JPEG")


class RecentPieces(Recent[Array]):
    """A cache of decoded strips and frames, which the next region or page is likely to need again."""

    def put(self, key: Hashable, value: Array) -> None:
        """Cache a piece and make it read-only, so code that hands it to a user must copy it."""
        value.flags.writeable = False
        super().put(key, value)


recent_pieces = RecentPieces(128 << 20, lambda piece: piece.nbytes)
