"""Read a region of one TIFF directory. tifffile decodes each tile or strip that the region touches."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from spirula.aliases import Array, Box
from spirula.errors import ImageError
from spirula.images.formats.page import Origin, check_size, recent_pieces

_LERC = 34887
_SKIPPED_BYTES = 1 << 13  # seeking is quicker than reading through more unwanted bytes than this in each row


class Layout:
    """How directories of one shape are cut into segments, which are tiles or strips, and how those are encoded.

    It must be created while the file is open.
    """

    def __init__(self, keyframe: Any, origin: Origin) -> None:
        if keyframe.imagedepth > 1:
            raise ImageError("its slices are stored as one volume; save it as a stack of pages")
        if keyframe.dtype is None or keyframe.dtype.kind not in "buif":
            raise ImageError("its samples are not real numbers of a usual size; save it as integers or floats")
        self.origin = origin
        self.planes, _, self.height, self.width, self.interleaved = keyframe.shaped
        self.rows = keyframe.tilelength or min(keyframe.rowsperstrip, self.height) or self.height
        self.columns = keyframe.tilewidth or self.width
        self.across, self.down = -(-self.width // self.columns), -(-self.height // self.rows)
        self.dtype = np.dtype(keyframe.dtype.char)
        self.stored_type = self.dtype.newbyteorder(keyframe.parent.byteorder)
        self.empty = keyframe.nodata
        self.is_plain = keyframe.compression == 1
        self.has_lerc_masks = keyframe.compression == _LERC and self.dtype.kind == "f"
        self.decode, self.jpeg_header = keyframe.decode, keyframe.jpegheader


class Plane:
    """One directory: all the samples of a picture, or in an OME or ImageJ file one of its channels."""

    def __init__(self, layout: Layout, directory: Any = None, start: int | None = None) -> None:
        """If the pixels are stored uncompressed and contiguously, `start` is their offset in the file."""
        self._layout = layout
        self._start = start
        self._key = object()  # tells this plane's strips from others in the shared cache
        if start is None:
            self._offsets: Sequence[int] = directory.dataoffsets
            self._lengths: Sequence[int] = directory.databytecounts
            self._tables = directory.jpegtables

    def read(self, box: Box) -> Array:
        """Return the samples of a box, with shape (height, width, samples)."""
        layout = self._layout
        left, top, right, bottom = box
        shape = bottom - top, right - left, layout.planes * layout.interleaved
        pieces = self._segments if self._start is None else self._rows
        found: Array | None = None
        with layout.origin.open() as file:
            for plane in range(layout.planes):
                for y, x, piece in pieces(file, plane, box):
                    part = piece[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
                    if part.shape == shape:  # one segment holds it all, so nothing need be copied
                        return part
                    found = np.empty(shape, layout.dtype) if found is None else found
                    into = found[max(y - top, 0) :, max(x - left, 0) :, plane * layout.interleaved :]
                    into[: part.shape[0], : part.shape[1], : part.shape[2]] = part
        assert found is not None
        return found

    def _segments(self, file: BinaryIO, plane: int, box: Box) -> Iterator[tuple[int, int, Array]]:
        """Yield the top, the left and the pixels of each tile or strip that the box touches."""
        layout = self._layout
        left, top, right, bottom = box
        check_size(layout.rows, layout.columns, layout.interleaved)
        # Cache a strip that is wider than the box, since the next box along will need it again.
        keep = layout.columns == layout.width and right - left < layout.width
        for row in range(top // layout.rows, -(-bottom // layout.rows)):
            for column in range(left // layout.columns, -(-right // layout.columns)):
                number = (plane * layout.down + row) * layout.across + column
                piece = recent_pieces.get((self._key, number)) if keep else None
                if piece is None:
                    piece = self._segment(file, number)
                    if keep:
                        recent_pieces.put((self._key, number), piece)
                yield row * layout.rows, column * layout.columns, piece

    def _segment(self, file: BinaryIO, number: int) -> Array:
        layout = self._layout
        offset, length = self._offsets[number], self._lengths[number]
        if not offset or not length:  # a sparse file leaves out the tiles that have no data
            return np.full((layout.rows, layout.columns, layout.interleaved), layout.empty, layout.dtype)
        if not layout.is_plain and offset + length > file.seek(0, 2):
            raise OSError("pixels are missing")
        file.seek(offset)
        if layout.is_plain:  # the pixels are then a view of this buffer, which unlike bytes may be written to
            buffer = np.empty(min(length, layout.rows * layout.columns * layout.interleaved * 8), np.uint8)
            encoded: Any = buffer[: file.readinto(buffer)].data  # type: ignore[attr-defined]
        else:
            encoded = file.read(length)
        if layout.has_lerc_masks:
            return _from_lerc(encoded, layout)
        decoded = layout.decode(encoded, number, jpegtables=self._tables, jpegheader=layout.jpeg_header)
        piece: Array = decoded[0][0]
        return piece

    def _rows(self, file: BinaryIO, plane: int, box: Box) -> Iterator[tuple[int, int, Array]]:
        """Like `_segments`, for uncompressed pixels, which are read straight from the file as one piece."""
        layout = self._layout
        left, top, right, bottom = box
        pixel = layout.interleaved * layout.dtype.itemsize
        first = (self._start or 0) + (plane * layout.height + top) * layout.width * pixel
        if first + (bottom - top) * layout.width * pixel > file.seek(0, 2):
            raise OSError("pixels are missing")
        whole_rows = (layout.width - right + left) * pixel < _SKIPPED_BYTES
        left, right = (0, layout.width) if whole_rows else (left, right)
        rows = np.empty((bottom - top, right - left, layout.interleaved), layout.stored_type)
        for number, into in enumerate([rows] if whole_rows else rows):
            file.seek(first + (number * layout.width + left) * pixel)
            file.readinto(into.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        yield top, left, rows.astype(layout.dtype, copy=False)


def _from_lerc(encoded: bytes, layout: Layout) -> Array:
    """Decode a LERC segment and restore its NaN, which LERC keeps in a mask that tifffile does not read."""
    values, valid = imagecodecs.lerc_decode(encoded, masks=True)
    if valid is not None:
        is_by_band = valid.ndim == 3  # bands that have different gaps are stored one after another
        values, valid = (np.moveaxis(each, 0, 2) if is_by_band else each for each in (values, valid))
        values[~valid] = np.nan
    piece: Array = values.reshape(-1, layout.columns, layout.interleaved)
    return piece
