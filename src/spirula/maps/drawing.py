"""The colours of classes, and a map drawn over its image."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spirula.aliases import Array

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
_FIRST_COLORS = (
    (230, 159, 0),
    (86, 180, 233),
    (0, 158, 115),
    (213, 94, 0),
    (0, 114, 178),
    (240, 228, 66),
    (204, 121, 167),
)
_UNKNOWN_COLOR = (40, 40, 40)
_LONGEST_NAME = 40


def class_colors(count: int) -> Array:
    """An RGB row for each class, and a last one for unknown."""
    hues = np.arange(count) * 0.618 % 1
    further = [colorsys.hsv_to_rgb(hue, 0.5 + 0.2 * (n % 3), 255 - 50 * (n % 2)) for n, hue in enumerate(hues)]
    return np.array([*[*_FIRST_COLORS, *further][:count], _UNKNOWN_COLOR]).astype(np.uint8)


def tint(shown: Array, labels: Array, valid: Array | None, colors: Array) -> Image.Image:
    """The classes' colours over an RGB picture. Unknown regions are hatched, and those without data are white."""
    labels = _resized(labels, shown)
    grey = cv2.cvtColor(cv2.cvtColor(shown, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    tinted = cv2.addWeighted(grey, 0.55, colors[labels], 0.45, 0)
    rows, columns = np.ogrid[: labels.shape[0], : labels.shape[1]]
    borders = (labels != np.vstack([labels[:1], labels[:-1]])) | (labels != np.c_[labels[:, :1], labels[:, :-1]])
    tinted[borders | ((labels < 0) & ((rows + columns) % 12 == 0))] = 255
    if valid is not None:
        tinted[_resized(valid.view(np.uint8), shown) == 0] = 255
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


def _resized(labels: Array, like: Array) -> Array:
    return cv2.resize(labels, like.shape[1::-1], interpolation=cv2.INTER_NEAREST)
