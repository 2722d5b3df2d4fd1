"""The colours of classes, and a map drawn over its image."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spirula.aliases import Array
from spirula.annotations.legend import Color
from spirula.maps.pieces import UNKNOWN
from spirula.maps.store import NO_DATA, SKIPPED

# Okabe and Ito's colours, which most colour-blind readers can tell apart. Over a grey image their second blue and
# their purple look like the others, so violet and a pale pink stand in for those.
_FIRST_COLORS = (
    (230, 159, 0),
    (86, 180, 233),
    (0, 158, 115),
    (213, 94, 0),
    (120, 40, 200),
    (255, 190, 220),
    (240, 228, 66),
)
_UNKNOWN_COLOR = (40, 40, 40)
_LONGEST_NAME = 40
_DENSEST_BORDERS = 0.25  # as a share of the pixels nearby


def class_colors(own: Sequence[Color | None]) -> Array:
    """An RGB row for each class, and a last one for unknown. A class without its own colour gets one that is free."""
    hues = np.arange(len(own)) * 0.618 % 1
    further = [colorsys.hsv_to_rgb(hue, 0.5 + 0.2 * (n % 3), 255 - 50 * (n % 2)) for n, hue in enumerate(hues)]
    free = (color for color in [*_FIRST_COLORS, *further] if color not in own)
    return np.array([*(color or next(free) for color in own), _UNKNOWN_COLOR]).astype(np.uint8)


def tint(shown: Array, codes: Array, colors: Array) -> Image.Image:
    """The classes' colours over an RGB picture of the same size as `codes`.

    Unknown regions are hatched, those without data are white, and those that were skipped are plain grey.
    """
    grey = cv2.cvtColor(cv2.cvtColor(shown, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    tinted = cv2.addWeighted(grey, 0.55, colors.take(np.maximum(codes, UNKNOWN), axis=0), 0.45, 0)
    np.copyto(tinted, grey, where=(codes == SKIPPED)[..., np.newaxis])
    rows, columns = np.ogrid[: codes.shape[0], : codes.shape[1]]
    borders = (codes != np.vstack([codes[:1], codes[:-1]])) | (codes != np.c_[codes[:, :1], codes[:, :-1]])
    # Round structures a few pixels wide, the white lines would hide the colours.
    borders &= cv2.blur(borders * np.uint8(255), (15, 15)) < 255 * _DENSEST_BORDERS
    hatching = (codes == UNKNOWN) & (-rows % 12 == columns % 12)
    tinted[borders | hatching | (codes == NO_DATA)] = 255
    return Image.fromarray(tinted)


def with_legend(picture: Image.Image, names: Sequence[str], shares: Array, colors: Array) -> Image.Image:
    size = max(14, picture.width // 60)
    font, line = ImageFont.load_default(size), 2 * size
    present = [number for number in np.argsort(-shares, kind="stable") if shares[number]]
    texts = [f"{' '.join(names[n].split())[:_LONGEST_NAME]}  {shares[n]:.1%}" for n in present]
    width = picture.width + 4 * size + int(max(map(font.getlength, texts), default=0))
    page = Image.new("RGB", (width, max(picture.height, line * len(texts) + size)), "white")
    page.paste(picture)
    draw, left = ImageDraw.Draw(page), picture.width + size
    for row, (number, text) in enumerate(zip(present, texts, strict=True)):
        top = size + row * line
        draw.rounded_rectangle((left, top, left + size, top + size), size // 4, tuple(colors[number].tolist()))
        draw.text((left + 1.6 * size, top + size / 2), text, "black", font, anchor="lm")
    return page
