"""A label for every pixel, and its pictures."""

import colorsys
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spirula.aliases import Array, Label
from spirula.images.display import for_display

UNKNOWN = -1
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
_OVERLAY_SIDE = 2400
_LONGEST_NAME = 40


@dataclass(frozen=True)
class TextureMap:
    image: Array
    labels: Array  # of the image's height and width: each pixel's place in `classes`, or −1 for unknown
    classes: list[Label]

    @property
    def shares(self) -> dict[Label, float]:
        """Each class's share of the area. With `unknown_share`, they sum to 1."""
        return dict(zip(self.classes, self._areas[:-1].tolist(), strict=True))

    @property
    def unknown_share(self) -> float:
        return float(self._areas[UNKNOWN])

    @cached_property
    def colors(self) -> Array:
        """An RGB row for each class, and a last one for unknown."""
        hues = np.arange(len(self.classes)) * 0.618 % 1
        further = [colorsys.hsv_to_rgb(hue, 0.5 + 0.2 * (n % 3), 255 - 50 * (n % 2)) for n, hue in enumerate(hues)]
        return np.array([*[*_FIRST_COLORS, *further][: len(self.classes)], _UNKNOWN_COLOR]).astype(np.uint8)

    def label_image(self) -> Image.Image:
        """At full size: 0 for unknown, and 1, 2, … for the classes. Up to 255 classes come with a palette."""
        if len(self.classes) > 255:
            return Image.fromarray((self.labels + 1).astype(np.uint16))
        picture = Image.fromarray((self.labels + 1).astype(np.uint8))
        picture.putpalette(np.roll(self.colors, 1, axis=0).tobytes())
        return picture

    def overlay(self, legend: bool = True) -> Image.Image:
        """The classes' colours over the image, with unknown regions hatched. A very large image is shrunk."""
        shown = for_display(self.image, _OVERLAY_SIDE)
        labels: Array = cv2.resize(self.labels, shown.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        grey = cv2.cvtColor(cv2.cvtColor(shown, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        tinted = cv2.addWeighted(grey, 0.55, self.colors[labels], 0.45, 0)
        rows, columns = np.ogrid[: labels.shape[0], : labels.shape[1]]
        borders = (labels != np.vstack([labels[:1], labels[:-1]])) | (labels != np.c_[labels[:, :1], labels[:, :-1]])
        tinted[borders | ((labels == UNKNOWN) & ((rows + columns) % 12 == 0))] = 255
        return self._with_legend(Image.fromarray(tinted)) if legend else Image.fromarray(tinted)

    @cached_property
    def _areas(self) -> Array:
        counts = sum(np.bincount(row + 1, minlength=len(self.classes) + 1) for row in self.labels)
        return np.asarray(np.roll(counts, -1) / self.labels.size)

    def _with_legend(self, picture: Image.Image) -> Image.Image:
        size = max(14, picture.width // 60)
        font, names, line = ImageFont.load_default(size), [*map(str, self.classes), "unknown"], 2 * size
        present = [number for number in np.argsort(-self._areas, kind="stable") if self._areas[number]]
        texts = [f"{' '.join(names[n].split())[:_LONGEST_NAME]}  {self._areas[n]:.1%}" for n in present]
        width = picture.width + 4 * size + int(max(map(font.getlength, texts)))
        page = Image.new("RGB", (width, max(picture.height, line * len(texts) + size)), "white")
        page.paste(picture)
        draw, left = ImageDraw.Draw(page), picture.width + size
        for row, (number, text) in enumerate(zip(present, texts, strict=True)):
            top = size + row * line
            draw.rounded_rectangle((left, top, left + size, top + size), size // 4, tuple(self.colors[number].tolist()))
            draw.text((left + 1.6 * size, top + size / 2), text, "black", font, anchor="lm")
        return page
