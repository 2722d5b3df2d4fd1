"""JPEG files. libjpeg decodes them, but it invents what is missing from one that is cut short, so that is checked here.

Further pictures in the file, such as a phone's depth map, follow the first one's end and are ignored.
"""

import re
from functools import cache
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
_LUMA = np.array([0.299, 0.587, 0.114])
_CHECKED_BLOCKS = 32


class _Segment(NamedTuple):
    marker: int
    body: bytes
    end: int


def open_jpeg(data: bytes) -> Page:
    header = _segments(data, 2)
    frame = next((each for each in header if each.marker in _FRAMES), None)
    if frame is None or header[-1].marker != _SCAN:
        raise OSError("it ends before its pixels begin")
    bits, samples = frame.body[0], frame.body[5]
    size = int.from_bytes(frame.body[1:3]), int.from_bytes(frame.body[3:5])
    pieces, metadata = [], dict[str, bytes]()
    for marker, body, _ in header:
        if marker == 0xE2 and body.startswith(b"ICC_PROFILE\0"):
            pieces.append(body[12:])
        elif marker == 0xE1 and body.startswith((b"Exif\0", b"http://ns.adobe.com/xap/1.0/\0")):
            metadata.setdefault("exif" if body.startswith(b"Exif") else "xmp", body)

    tables = next((each.body for each in header if each.marker == _QUANTISERS and each.body), b"\0\1")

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
        profile=b"".join(piece[2:] for piece in sorted(pieces)),
        orientation=orientation_of(metadata),
        lossy=True,
        jpeg_step=int.from_bytes(tables[1 : 2 + (tables[0] >> 4)]),
    )


def _segments(data: bytes, start: int) -> list[_Segment]:
    """From `start` up to the header of the next scan. Stray bytes between them are skipped, as libjpeg skips them."""
    segments, marker = [], 0
    while marker != _SCAN and (found := _MARKER.search(data, start)):
        at = found.end()
        marker, start = data[at - 1], at + int.from_bytes(data[at : at + 2])
        segments.append(_Segment(marker, data[at + 2 : start], start))
    return segments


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
        following = [] if found[0] == _END else _segments(data, found.start())
        is_sound = all(each.marker in _BETWEEN_SCANS and each.end <= len(data) for each in following)
        if not (following and is_sound and following[-1].marker == _SCAN):
            return scans, found.start()
        scans.append(following[-1])
    # A download that failed may have been filled up with zeros, of which only a few can belong to the scan.
    return scans, min(len(data.rstrip(b"\0")) + 8, len(data))


def _cover_everything(scans: list[_Segment], frame: _Segment) -> bool:
    """Whether the scans hold the last bit of every coefficient of every component."""
    covered = dict.fromkeys(frame.body[6::3], 0)  # a bit for each coefficient
    for scan in scans:
        first, last, bits = scan.body[-3:]
        for component in scan.body[1:-3:2] if not bits & 15 else b"":
            covered[component] |= (2 << last) - (1 << first)
    return all(each == 2**64 - 1 for each in covered.values())


def _luma(pixels: Array) -> Array:
    return pixels @ _LUMA if pixels.shape[-1] == 3 else pixels[..., 0].astype(float)


def _ends_in_grey(pixels: Array, middle: int) -> bool:
    """Whether the last block has the flat grey that libjpeg gives to one without data."""
    last = pixels[-1, -1].tolist()
    if abs((0.299 * last[0] + 0.587 * last[1] + 0.114 * last[2] if len(last) == 3 else last[0]) - middle) >= 3:
        return False
    return bool(np.abs(_luma(pixels[-1, -4:]) - middle).max() < 3)


def _reaches_the_bottom(scan: _Segment, pixels: Array, header: list[_Segment], frame: _Segment) -> bool:
    """Whether the last row of blocks plainly has what a last scan of luma brings: coefficients that are odd."""
    table = next((each.body for each in header if each.marker == _QUANTISERS), b"")
    rows, blocks = len(pixels) // 8 * 8, pixels.shape[1] // 8
    if not (rows and blocks and table[:1] == frame.body[8:9]):
        return False
    last = pixels[rows - 8 : rows, : 8 * blocks].reshape(8, blocks, 8, -1)[:, :: blocks // _CHECKED_BLOCKS + 1]
    band = slice(max(scan.body[-3], 1), scan.body[-2] + 1)
    steps = np.maximum(np.frombuffer(table, np.uint8, 64, 1)[band], 1.0)
    coefficients = _luma(last.swapaxes(0, 1).reshape(-1, pixels.shape[2])).reshape(-1, 64) @ _cosines()[:, band]
    counts = np.rint(coefficients / steps)
    # Where colours were clipped, a block no longer gives its coefficients back.
    exact = np.abs(coefficients - counts * steps).max(axis=1) < 1.2
    return bool(np.count_nonzero(counts[exact].astype(np.int32) & (steps >= 4)) >= 4)


@cache
def _cosines() -> Array:
    """The matrix from a block's 64 pixels to its coefficients, in the zigzag order of the file."""
    waves = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
    waves[0] /= 2**0.5
    zigzag = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[1 - sum(at) % 2]))
    return np.stack([np.outer(waves[down], waves[across]).ravel() for down, across in zigzag], axis=1)
