"""Find installed fonts that can draw a text, such as a class name in Japanese."""

from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.font_manager import findSystemFonts
from matplotlib.ft2font import FT2Font, StyleFlags

# Matplotlib ships this font, so it is always there. It covers Latin, Greek, Cyrillic, Hebrew and Arabic.
DEFAULT_FONT = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))


def fonts_for(text: str) -> dict[str, str]:
    """Return the path of a font for each character of `text`. Characters that no installed font has are left out.

    >>> fonts_for("é") == {"é": DEFAULT_FONT}
    True
    """
    chosen = dict.fromkeys(_drawable(set(text), _open(DEFAULT_FONT)), DEFAULT_FONT)
    missing = set(text) - chosen.keys()
    if not missing:
        return chosen
    coverage = {path: _drawable(missing, _open(path)) for path in _installed_fonts()}
    # The font that has the most characters comes first, so that a word is not drawn in a mixture of styles.
    for path in sorted(coverage, key=lambda path: -len(coverage[path])):
        for character in coverage[path]:
            chosen.setdefault(character, path)
    return chosen


@cache
def _installed_fonts() -> list[str]:
    """Return the paths of the usable fonts, with upright sans-serif ones of normal weight first.

    The system is asked afresh, because Matplotlib's stored list lacks the fonts that were installed after it was made.
    """
    ranked = []
    for path in findSystemFonts():
        font = _open(path)
        # A "last resort" font draws every character as a box, and a bitmap font has only a few fixed sizes.
        if font is None or not font.scalable or "lastresort" in font.family_name.lower().replace(" ", ""):
            continue
        is_styled = font.style_flags != StyleFlags.NORMAL or font.style_name not in ("Regular", "Book")
        ranked.append((is_styled, "Sans" not in font.family_name, path))
    return [path for *_, path in sorted(ranked)]


def _open(path: str) -> FT2Font | None:
    try:
        return FT2Font(path)
    except OSError, RuntimeError:  # The file is unreadable or damaged.
        return None


def _drawable(characters: set[str], font: FT2Font | None) -> set[str]:
    if font is None:
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}
