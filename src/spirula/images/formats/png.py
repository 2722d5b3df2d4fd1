"""Read PNG files that are not animated.

The chunks are parsed here, because Pillow reduces 16-bit colour to 8 bits and refuses large colour profiles.
"""

import io
import struct
import zlib
from contextlib import suppress
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from spirula.aliases import Array
from spirula.images.formats.page import ColorModel, Page
from spirula.images.formats.pillow import open_picture, orientation_of

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_MOST_METADATA = 1 << 25  # the most bytes that one chunk may decompress to
_PALETTE, _COLOR, _ALPHA = 1, 2, 4  # the bits of the colour type


def is_animated(file: BinaryIO) -> bool:
    """Whether the file is an APNG. Only the names of the chunks before the pixels are read."""
    file.seek(len(SIGNATURE))
    while len(head := file.read(8)) == 8 and head[4:] not in (b"acTL", b"IDAT"):
        file.seek(int.from_bytes(head[:4]) + 4, io.SEEK_CUR)
    return head[4:] == b"acTL"


def open_png(data: bytes) -> Page:
    stripped, chunks, metadata = _sort_chunks(data)
    width, height, depth, kind = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    model: ColorModel = "palette" if kind & _PALETTE else "rgb" if kind & _COLOR else "grey"
    has_alpha = model != "palette" and bool(kind & _ALPHA or b"tRNS" in chunks)
    samples = 3 if model == "rgb" else 1
    if has_alpha:
        samples += 1

    def decode(*region: object) -> Array:
        # libpng is quicker than Pillow. But it expands a palette, whose indices a mask needs, and it prints a warning
        # for an interlaced file.
        is_interlaced = chunks[b"IHDR"][12]
        if model != "palette" and not (is_interlaced and depth <= 8 and b"tRNS" not in chunks):
            pixels: Array = imagecodecs.png_decode(stripped)
        else:
            picture = open_picture(io.BytesIO(stripped), "PNG")
            pixels = np.asarray(picture.convert("L") if picture.mode == "1" else picture)
        return pixels.reshape(height, width, samples)

    return Page(
        [(height, width)],
        samples,
        np.dtype(np.uint16 if depth == 16 else np.uint8),
        model,
        decode,
        alpha=(samples - 1, "straight") if has_alpha else None,
        palette=_palette(chunks) if model == "palette" else None,
        profile=metadata.pop("profile", None),
        orientation=orientation_of(metadata),
    )


def _sort_chunks(data: bytes) -> tuple[bytes, dict[bytes, bytes], dict[str, Any]]:
    """Return the file stripped to the chunks that its pixels need, the bodies of those chunks, and the metadata.

    The body of IDAT, which holds the pixels, is left empty.
    """
    view = memoryview(data)
    start = len(SIGNATURE)
    kept = [view[:start]]
    chunks = {}
    metadata: dict[str, Any] = {}
    while start + 8 <= len(data) and (name := data[start + 4 : start + 8]) != b"IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if name in _PIXEL_CHUNKS:
            kept.append(view[start:end])
            chunks[name] = b"" if name == b"IDAT" else data[start + 8 : end - 4]
        else:
            with suppress(zlib.error, ValueError):  # the pixels may be fine even if the metadata is broken
                metadata |= _metadata(name, data[start + 8 : end - 4])
        start = end
    if not {b"IHDR", b"IDAT"} <= chunks.keys():
        raise OSError("it ends before its pixels begin")
    return b"".join([*kept, _END]), chunks, metadata


def _metadata(name: bytes, body: bytes) -> dict[str, Any]:
    """Return the profile, EXIF or XMP data of a chunk. The last two have the keys that Pillow uses."""
    keyword, _, rest = body.partition(b"\0")
    if name == b"eXIf":
        return {"exif": body}
    if name == b"iCCP":
        return {"profile": _decompress(rest[1:])}
    if keyword == b"Raw profile type exif" and name in (b"tEXt", b"zTXt"):
        return {keyword.decode(): (rest if name == b"tEXt" else _decompress(rest[1:])).decode("latin-1")}
    if keyword == b"XML:com.adobe.xmp":
        return {keyword.decode(): rest.decode("latin-1")}
    return {}


def _decompress(packed: bytes) -> bytes:
    return zlib.decompressobj().decompress(packed, _MOST_METADATA)


def _palette(chunks: dict[bytes, bytes]) -> Array:
    colors = np.frombuffer(chunks[b"PLTE"], np.uint8).reshape(-1, 3)
    if b"tRNS" not in chunks:
        return colors
    opacities = np.frombuffer(chunks[b"tRNS"].ljust(len(colors), b"\xff"), np.uint8, len(colors))
    return np.column_stack([colors, opacities])
