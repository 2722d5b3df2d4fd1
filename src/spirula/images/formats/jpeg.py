"""Read JPEG files, and detect those that are cut short.

libjpeg decodes them, but it silently fills in whatever is missing. To detect that, a suspect file is decoded again with
extra bytes after its last scan: if the picture changes, the scan was incomplete. Cheap tests of the bottom rows spare
most files that second decoding.

Further pictures in the file, such as a phone's depth map, follow the end of the first and are ignored.
"""

import re
from functools import cache
from typing import NamedTuple

import imagecodecs
import numpy as np

from spirula.aliases import Array
from spirula.images.formats.page import ColorModel, Page
from spirula.images.formats.pillow import orientation_of

SIGNATURE = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_SCAN, _QUANTISERS, _PROGRESSIVE = 0xDA, 0xDB, (0xC2, 0xCA)
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_BETWEEN_SCANS = {_SCAN, _QUANTISERS, 0xC4, 0xCC, 0xDD, 0xFE, *range(0xE0, 0xF0)}
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # within a scan, 0xFF is followed by 0 or a restart marker
_MODELS: dict[int, ColorModel] = {1: "grey", 3: "rgb", 4: "cmyk"}
# Bytes that a decoder skips after a complete scan, and takes for pixels after an incomplete one.
_EXTRA_BYTES = b"".join(bytes(range(7, 250, 3)) + bytes([0xFF, 0xD0 + number % 8]) for number in range(16))
_LUMA = np.array([0.299, 0.587, 0.114])
_CHECKED_BLOCKS = 32


class _Segment(NamedTuple):
    """One marker segment. `body` leaves out the marker and the length, and `end` is an offset in the file."""

    marker: int
    body: bytes
    end: int


def open_jpeg(data: bytes) -> Page:
    header = _segments(data, 2)
    frame = next((each for each in header if each.marker in _FRAMES), None)
    if frame is None or header[-1].marker != _SCAN:
        raise OSError("it ends before its pixels begin")
    # A frame header has the bit depth, the height, the width, the number of components, and 3 bytes for each component.
    bits, samples = frame.body[0], frame.body[5]
    size = int.from_bytes(frame.body[1:3]), int.from_bytes(frame.body[3:5])
    pieces = []  # of the colour profile, each starting with its sequence number
    metadata: dict[str, bytes] = {}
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
    """Return the segments from `start` to the next scan header. Stray bytes between them are skipped, as by libjpeg."""
    segments = []
    marker = 0
    while marker != _SCAN and (found := _MARKER.search(data, start)):
        at = found.end()
        marker = data[at - 1]
        start = at + int.from_bytes(data[at : at + 2])
        segments.append(_Segment(marker, data[at + 2 : start], start))
    return segments


def _decode_whole(data: bytes, header: list[_Segment], frame: _Segment) -> Array:
    """Decode the picture, or raise `OSError` if part of it is missing from the file."""
    one_scan = frame.marker not in _PROGRESSIVE and header[-1].body[0] == frame.body[5]
    if one_scan and data.endswith(_END):
        scans, end = [header[-1]], len(data) - 2
    else:
        scans, end = _find_scans(data, header[-1])
    ends_properly = end == len(data) - 2 and data.endswith(_END)
    pixels = _decode(data if ends_properly else data[:end] + _END)
    if one_scan:
        is_suspect = _ends_in_grey(pixels, 1 << (frame.body[0] - 1))
    elif not _cover_everything(scans, frame):
        raise OSError("some of its scans are missing")
    else:
        # If the last scan is of chroma, a cut in it still leaves the whole picture, so only one of luma is checked.
        is_suspect = scans[-1].body[1] == frame.body[6] and not _reaches_the_bottom(scans[-1], pixels, header, frame)
    if is_suspect:
        _, end = _find_scans(data, header[-1])
        if not np.array_equal(pixels, _decode(data[:end] + _EXTRA_BYTES + _END)):
            raise OSError("its last rows are missing")
    return pixels


def _decode(data: bytes) -> Array:
    pixels: Array = imagecodecs.jpeg8_decode(data)
    return pixels.reshape(*pixels.shape[:2], -1)


def _find_scans(data: bytes, first: _Segment) -> tuple[list[_Segment], int]:
    """Return every scan header, and the offset at which the last scan ends.

    That is usually the end marker, but some cameras put their own data straight after the scan of a panorama.
    """
    scans = [first]
    while found := _MARKER.search(data, scans[-1].end):
        following = [] if found[0] == _END else _segments(data, found.start())
        is_sound = all(each.marker in _BETWEEN_SCANS and each.end <= len(data) for each in following)
        if not (following and is_sound and following[-1].marker == _SCAN):
            return scans, found.start()
        scans.append(following[-1])
    # A failed download may be padded with zeros, of which only a few can belong to the scan.
    return scans, min(len(data.rstrip(b"\0")) + 8, len(data))


def _cover_everything(scans: list[_Segment], frame: _Segment) -> bool:
    """Whether the scans hold the last bit of every coefficient of every component."""
    covered = dict.fromkeys(frame.body[6::3], 0)  # a bit for each coefficient
    for scan in scans:
        first, last, bits = scan.body[-3:]
        if bits & 15:  # it leaves the lowest bits to a later scan
            continue
        for component in scan.body[1:-3:2]:
            covered[component] |= (2 << last) - (1 << first)
    return all(each == 2**64 - 1 for each in covered.values())


def _luma(pixels: Array) -> Array:
    return pixels @ _LUMA if pixels.shape[-1] == 3 else pixels[..., 0].astype(float)


def _ends_in_grey(pixels: Array, middle: int) -> bool:
    """Whether the last block has the flat grey that libjpeg gives to one without data."""
    # One pixel, in plain Python, settles it for nearly every file.
    last = pixels[-1, -1].tolist()
    luma = 0.299 * last[0] + 0.587 * last[1] + 0.114 * last[2] if len(last) == 3 else last[0]
    if abs(luma - middle) >= 3:
        return False
    return bool(np.abs(_luma(pixels[-1, -4:]) - middle).max() < 3)


def _reaches_the_bottom(scan: _Segment, pixels: Array, header: list[_Segment], frame: _Segment) -> bool:
    """Whether the last scan of luma evidently reached the bottom row of blocks.

    That scan supplies the lowest bit of its coefficients, so they are all even in any block that it did not reach.
    """
    table = next((each.body for each in header if each.marker == _QUANTISERS), b"")
    rows, blocks = len(pixels) // 8 * 8, pixels.shape[1] // 8
    if not (rows and blocks and table[:1] == frame.body[8:9]):
        return False
    last = pixels[rows - 8 : rows, : 8 * blocks].reshape(8, blocks, 8, -1)[:, :: blocks // _CHECKED_BLOCKS + 1]
    band = slice(max(scan.body[-3], 1), scan.body[-2] + 1)
    steps = np.maximum(np.frombuffer(table, np.uint8, 64, 1)[band], 1.0)
    coefficients = _luma(last.swapaxes(0, 1).reshape(-1, pixels.shape[2])).reshape(-1, 64) @ _dct_matrix()[:, band]
    counts = np.rint(coefficients / steps)
    # The coefficients of a block cannot be recovered if its colours were clipped.
    exact = np.abs(coefficients - counts * steps).max(axis=1) < 1.2
    return bool(np.count_nonzero(counts[exact].astype(np.int32) & (steps >= 4)) >= 4)


@cache
def _dct_matrix() -> Array:
    """The matrix from a block's 64 pixels to its coefficients, in the zigzag order of the file."""
    waves = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
    waves[0] /= 2**0.5
    zigzag = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[1 - sum(at) % 2]))
    return np.stack([np.outer(waves[down], waves[across]).ravel() for down, across in zigzag], axis=1)
