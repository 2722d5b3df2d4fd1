"""JPEG files. libjpeg decodes them, but it invents what is missing from one that is cut short, so that is checked here.

Further pictures in the file, such as a phone's depth map, follow the first one's end and are ignored.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import imagecodecs
import numpy as np

from spirula.aliases import Array
from spirula.images.formats.page import ColorModel, Page
from spirula.images.formats.pillow import orientation_of

MARK = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_SCAN, _QUANTISERS, _PROGRESSIVE = 0xDA, 0xDB, (0xC2, 0xCA)
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_BETWEEN_SCANS = {_SCAN, _QUANTISERS, 0xC4, 0xCC, 0xDD, 0xFE, *range(0xE0, 0xF0)}
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # within a scan, 0xFF is followed by 0 or a restart marker
_MODELS: dict[int, ColorModel] = {1: "grey", 3: "rgb", 4: "cmyk"}
# Bytes that a decoder skips after a complete scan, and takes for pixels after an incomplete one.
_BAIT = b"".join(bytes(range(7, 250, 3)) + bytes([0xFF, 0xD0 + number % 8]) for number in range(16))
_ZIGZAG = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[1 - sum(at) % 2]))
_COSINES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2  # the DCT's matrix
_COSINES[0] /= 2**0.5


class _Segment(NamedTuple):
    marker: int
    body: bytes
    end: int


def open_jpeg(data: bytes) -> Page:
    header = list(_segments(data, 2))
    frame = next((each for each in header if each.marker in _FRAMES), None)
    if frame is None or header[-1].marker != _SCAN:
        raise OSError("it ends before its pixels begin")
    bits, samples = frame.body[0], frame.body[5]
    size = int.from_bytes(frame.body[1:3]), int.from_bytes(frame.body[3:5])
    pieces = sorted(each.body[12:] for each in header if each.body.startswith(b"ICC_PROFILE\0"))
    metadata = {
        name: each.body
        for each in reversed(header)
        for name, start in (("exif", b"Exif\0"), ("xmp", b"http://ns.adobe.com/xap/1.0/\0"))
        if each.marker == 0xE1 and each.body.startswith(start)
    }

    def decode(*region: object) -> Array:
        pixels = _decode_whole(data, header, frame)
        return ~pixels if samples == 4 else pixels  # Adobe's programs store the inks inverted

    return Page(
        [size],
        samples,
        np.dtype(np.uint8 if bits <= 8 else np.uint16),
        _MODELS[samples],
        decode,
        bits=None if bits in (8, 16) else bits,
        profile=b"".join(piece[2:] for piece in pieces),
        orientation=orientation_of(metadata),
        lossy=True,
    )


def _segments(data: bytes, start: int) -> Iterator[_Segment]:
    """From `start` up to the header of the next scan."""
    while found := _MARKER.search(data, start):
        marker, start = data[found.end() - 1], found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        yield _Segment(marker, data[found.end() + 2 : start], start)
        if marker == _SCAN:
            return


def _decode_whole(data: bytes, header: list[_Segment], frame: _Segment) -> Array:
    one_scan = frame.marker not in _PROGRESSIVE and header[-1].body[0] == frame.body[5]
    scans, end = ([header[-1]], len(data) - 2) if one_scan and data.endswith(_END) else _find_scans(data, header[-1])
    pixels = _decode(data if end == len(data) - 2 and data.endswith(_END) else data[:end] + _END)
    if one_scan:
        doubtful = _ends_in_grey(pixels, 1 << frame.body[0] - 1)
    elif not _cover_everything(scans, frame):
        raise OSError("some of its scans are missing")
    else:
        # A cut in a last scan of colour leaves the whole picture, so it is not worth a second decoding.
        doubtful = scans[-1].body[1] == frame.body[6] and not _reaches_the_bottom(scans[-1], pixels, header, frame)
    if doubtful and not np.array_equal(pixels, _decode(data[: _find_scans(data, header[-1])[1]] + _BAIT + _END)):
        raise OSError("its last rows are missing")
    return pixels


def _decode(data: bytes) -> Array:
    pixels: Array = imagecodecs.jpeg8_decode(data)
    return pixels.reshape(*pixels.shape[:2], -1)


def _find_scans(data: bytes, first: _Segment) -> tuple[list[_Segment], int]:
    """Every scan, and where the last one ends: at the end marker or, in some panoramas, at a maker's trailer."""
    scans = [first]
    while found := _MARKER.search(data, scans[-1].end):
        for segment in _segments(data, found.start()):
            if segment.marker not in _BETWEEN_SCANS or segment.end > len(data):
                return scans, found.start()
        if segment.marker != _SCAN:
            return scans, found.start()
        scans.append(segment)
    # A download that failed may have been filled up with zeros, of which only a few can belong to the scan.
    return scans, min(len(data.rstrip(b"\0")) + 8, len(data))


def _cover_everything(scans: list[_Segment], frame: _Segment) -> bool:
    """Whether the scans hold the last bit of every coefficient of every component."""
    covered: set[tuple[int, int]] = set()
    for scan in scans:
        first, last, bits = scan.body[-3:]
        if not bits & 15:
            covered |= {(component, number) for component in scan.body[1:-3:2] for number in range(first, last + 1)}
    return len(covered) >= 64 * frame.body[5]


def _luma(pixels: Array) -> Array:
    return pixels @ (0.299, 0.587, 0.114) if pixels.shape[-1] == 3 else pixels[..., 0].astype(float)


def _ends_in_grey(pixels: Array, middle: int) -> bool:
    """Whether the last block has the flat grey that libjpeg gives to one without data."""
    if abs(int(pixels[-1, -1, pixels.shape[2] // 2]) - middle) > middle // 2:
        return False
    return bool(np.abs(_luma(pixels[-1, -4:]) - middle).max() < 3)


def _reaches_the_bottom(scan: _Segment, pixels: Array, header: list[_Segment], frame: _Segment) -> bool:
    """Whether the last row of blocks plainly has what a last scan of luma brings: coefficients that are odd."""
    table = next((each.body for each in header if each.marker == _QUANTISERS), b"")
    rows, blocks = len(pixels) // 8 * 8, min(pixels.shape[1] // 8, 64)
    if not (rows and blocks and table[:1] == frame.body[8:9]):
        return False
    luma = _luma(pixels[rows - 8 : rows, : 8 * blocks]).reshape(8, blocks, 8)
    band = slice(max(scan.body[-3], 1), scan.body[-2] + 1)
    steps = np.frombuffer(table, np.uint8, 64, 1)[band].astype(float)
    down, across = np.array(_ZIGZAG)[band].T
    coefficients = ((_COSINES @ luma.swapaxes(0, 1)) @ _COSINES.T)[:, down, across]
    counts = np.rint(coefficients / np.maximum(steps, 1))
    # Where colours were clipped, a block no longer gives its coefficients back.
    exact = (np.abs(coefficients - counts * steps) < 1.2).all(axis=1, keepdims=True)
    return bool(np.count_nonzero(exact & (counts % 2 == 1) & (steps >= 4)) >= 4)
