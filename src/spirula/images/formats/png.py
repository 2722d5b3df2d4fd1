"""Still PNG files. Their chunks are sorted here, as Pillow cuts deep colour to 8 bits and refuses large profiles."""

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

MARK = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_MOST_METADATA = 1 << 25  # bytes of one chunk, once it is unpacked
_PALETTE, _COLOR, _ALPHA = 1, 2, 4  # the bits of the colour type


def is_animated(file: BinaryIO) -> bool:
    """Reads only the chunks' names, up to the first pixels."""
    file.seek(len(MARK))
    while len(head := file.read(8)) == 8 and head[4:] not in (b"acTL", b"IDAT"):
        file.seek(int.from_bytes(head[:4]) + 4, io.SEEK_CUR)
    return head[4:] == b"acTL"


def open_png(data: bytes) -> Page:
    bare, chunks, metadata = _sort_chunks(data)
    width, height, depth, kind = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    model: ColorModel = "palette" if kind & _PALETTE else "rgb" if kind & _COLOR else "grey"
    has_alpha = model != "palette" and bool(kind & _ALPHA or b"tRNS" in chunks)
    samples = (3 if model == "rgb" else 1) + has_alpha

    def decode(*region: object) -> Array:
        # libpng is the quicker, but it gives a palette's colours where masks need its indexes, and it warns of
        # interlacing.
        is_interlaced = chunks[b"IHDR"][12]
        if model != "palette" and not (is_interlaced and depth <= 8 and b"tRNS" not in chunks):
            pixels: Array = imagecodecs.png_decode(bare)
        else:
            picture = open_picture(io.BytesIO(bare), "PNG")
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
    """The file with only what its pixels need, the small ones of those chunks, and the metadata that matters."""
    view, start = memoryview(data), len(MARK)
    kept, chunks = [view[:start]], {}
    metadata: dict[str, Any] = {}
    while start + 8 <= len(data) and (name := data[start + 4 : start + 8]) != b"IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if name in _PIXEL_CHUNKS:
            kept.append(view[start:end])
            chunks[name] = b"" if name == b"IDAT" else data[start + 8 : end - 4]
        else:
            with suppress(zlib.error, ValueError):  # broken metadata says nothing against the pixels
                metadata |= _metadata(name, data[start + 8 : end - 4])
        start = end
    if not {b"IHDR", b"IDAT"} <= chunks.keys():
        raise OSError("it ends before its pixels begin")
    return b"".join([*kept, _END]), chunks, metadata


def _metadata(name: bytes, body: bytes) -> dict[str, Any]:
    """Under the keys that Pillow uses."""
    keyword, _, rest = body.partition(b"\0")
    if name == b"eXIf":
        return {"exif": body}
    if name == b"iCCP":
        return {"profile": _unpack(rest[1:])}
    if keyword == b"Raw profile type exif" and name in (b"tEXt", b"zTXt"):
        return {keyword.decode(): (rest if name == b"tEXt" else _unpack(rest[1:])).decode("latin-1")}
    if keyword == b"XML:com.adobe.xmp":
        return {keyword.decode(): rest.decode("latin-1")}
    return {}


def _unpack(packed: bytes) -> bytes:
    return zlib.decompressobj().decompress(packed, _MOST_METADATA)


def _palette(chunks: dict[bytes, bytes]) -> Array:
    colors = np.frombuffer(chunks[b"PLTE"], np.uint8).reshape(-1, 3)
    if b"tRNS" not in chunks:
        return colors
    opacities = np.frombuffer(chunks[b"tRNS"].ljust(len(colors), b"\xff"), np.uint8, len(colors))
    return np.column_stack([colors, opacities])
