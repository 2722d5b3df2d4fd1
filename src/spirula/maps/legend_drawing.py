"""Draw the legend beside a map's overlay."""

import logging
import textwrap
import unicodedata
from collections import Counter
from itertools import groupby
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spirula.aliases import Array
from spirula.annotations.legend import Legend
from spirula.maps.drawing import tint
from spirula.maps.pieces import UNKNOWN
from spirula.wording import percent

log = logging.getLogger(__name__)

_LINE_LENGTH = 36  # in characters. Longer names are wrapped and never cut, since they may differ only at the end.

type Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


class _Entry(NamedTuple):
    code: int  # the index of a class, or UNKNOWN
    lines: list[str]
    share: str


def with_legend(picture: Image.Image, legend: Legend, shares: Array, colors: Array) -> Image.Image:
    """Return `picture` with a legend on its right, which lists the classes that are present, the largest first.

    `shares` and `colors` have an item for each class, and a last one for unknown pixels.
    """
    size = max(14, picture.width // 60)
    line_height, gap = round(1.3 * size), round(0.7 * size)
    names = [_tidy(str(label)) for label in legend.classes]
    writer = _Writer("".join(names), size)
    names = [*_distinct_names(names, legend.values, writer.missing), "unknown"]
    entries = [
        _Entry(UNKNOWN if index == len(legend.classes) else index, _wrap(names[index]), percent(shares[index]))
        for index in np.argsort(-shares, kind="stable").tolist()
        if shares[index]
    ]

    swatch_left = picture.width + size
    name_left = swatch_left + round(1.6 * size)
    name_width = max((writer.width(line) for entry in entries for line in entry.lines), default=0)
    share_right = name_left + round(name_width + size + writer.width("100.0%"))
    height = size + sum(len(entry.lines) * line_height + gap for entry in entries)
    page = Image.new("RGB", (share_right + size, max(picture.height, height)), "white")
    page.paste(picture)

    draw, top = ImageDraw.Draw(page), size
    for entry in entries:
        page.paste(_swatch(entry.code, colors, size), (swatch_left, top))
        baseline = top + round(0.85 * size)
        writer.write(draw, share_right - writer.width(entry.share), baseline, entry.share)
        for row, line in enumerate(entry.lines):
            writer.write(draw, name_left, baseline + row * line_height, line)
        top += len(entry.lines) * line_height + gap
    return page


class _Writer:
    """Draws text in black, taking each character from a font that has it.

    `text` holds every character beyond ASCII that may be drawn. Those that no font has are listed in `missing`.
    """

    def __init__(self, text: str, size: int) -> None:
        self.missing: set[str] = set()
        self._fonts: dict[str, Font] = {}  # by character
        self._default: Font
        if text.isascii():
            self._default = ImageFont.load_default(size)
            return
        # Imported here, because loading Matplotlib takes longer than drawing most overlays.
        from spirula.fonts import DEFAULT_FONT, fonts_for

        paths = fonts_for(text)
        opened = {path: ImageFont.truetype(path, size) for path in {DEFAULT_FONT, *paths.values()}}
        self._default = opened[DEFAULT_FONT]
        self._fonts = {character: opened[path] for character, path in paths.items()}
        self.missing = set(text) - paths.keys()

    def width(self, text: str) -> float:
        return sum(font.getlength(part) for part, font in self._parts(text))

    def write(self, draw: ImageDraw.ImageDraw, left: float, baseline: float, text: str) -> None:
        for part, font in self._parts(text):
            draw.text((left, baseline), part, "black", font, anchor="ls")
            left += font.getlength(part)

    def _parts(self, text: str) -> list[tuple[str, Font]]:
        """Split `text` wherever the font changes."""
        groups = groupby(text, lambda character: self._fonts.get(character, self._default))
        return [("".join(characters), font) for font, characters in groups]


def _tidy(name: str) -> str:
    """Compose accents, which macOS stores apart in folder names, and turn line breaks and tabs into spaces."""
    printable = "".join(" " if unicodedata.category(character) == "Cc" else character for character in name)
    return " ".join(unicodedata.normalize("NFC", printable).split())


def _distinct_names(names: list[str], values: list[int], missing: set[str]) -> list[str]:
    """Return the text to show for each class, without the `missing` characters.

    A name that loses characters, or that reads like another, is led by the class's value in the label image.
    """
    counts = Counter([*names, "unknown", ""])
    shown, undrawable = [], []
    for name, value in zip(names, values, strict=True):
        if missing.intersection(name):
            undrawable.append(f"class {value} is {name}")
            parts = groupby(name, missing.__contains__)
            remainder = "".join("…" if is_missing else "".join(part) for is_missing, part in parts)
            shown.append(f"class {value}: {remainder}" if remainder.strip("… ") else f"class {value}")
        elif counts[name] > 1:
            shown.append(f"class {value}: {name}")
        else:
            shown.append(name)
    if undrawable:
        log.warning(
            "no installed font can draw some names, so in the legend %s; install a font for them, such as Noto Sans",
            ", ".join(undrawable),
        )
    return shown


def _wrap(name: str) -> list[str]:
    is_wide = any(unicodedata.east_asian_width(character) in ("W", "F") for character in name)
    return textwrap.wrap(name, _LINE_LENGTH // 2 if is_wide else _LINE_LENGTH)


def _swatch(code: int, colors: Array, size: int) -> Image.Image:
    """Return a square of a class's colour. That of unknown pixels is hatched, as they are in the overlay."""
    square = np.full((size, size, 3), colors[code])
    return tint(square, np.full((size, size), UNKNOWN), colors) if code == UNKNOWN else Image.fromarray(square)
