"""The marks in a label image."""

import copy
import logging
import uuid

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.annotations.drawings import check_drawn_size
from spirula.annotations.legend import Color
from spirula.annotations.marks import UNMARKED, ClassIndices, grid, square_at
from spirula.annotations.mistakes import has_blended_values, shows_image, zero_looks_like_class
from spirula.annotations.tags import IGNORED, Tag
from spirula.errors import SpirulaError
from spirula.images.formats.page import recent_pieces
from spirula.images.fringes import NEAR, Paints
from spirula.images.label_images import (
    OVER_IMAGE,
    LabelImage,
    colors_of_codes,
    palette_colors,
    read_label_image,
    read_label_region,
)
from spirula.images.orientation import upright, upright_size
from spirula.images.raster import Raster

log = logging.getLogger(__name__)

_BLOCK = 1024  # the side of the squares in which a huge file is searched for marks
_MOST_TILED_PIXELS, _MOST_STRIPED_PIXELS = 1 << 24, 1 << 26  # A larger TIFF file is read by region, and not whole.


class Painting:
    """A `Layer` of a label image. It reads its file again when needed, so that hundreds of them take little memory."""

    def __init__(self, labels: Raster, image: Raster, origin: str, as_region: bool = False) -> None:
        """Find the tags in `labels`. `origin` names it in warnings. With `as_region`, its classes are not checked."""
        self._raster = labels
        self._size = image.level_shapes[0]
        self._key = uuid.uuid4()  # under which the decoded labels are cached
        stored, own_size = labels.stored, labels.level_shapes[0]
        most = _MOST_TILED_PIXELS if stored.tiled else _MOST_STRIPED_PIXELS
        self._by_region = stored.by_region and not stored.lossy and labels.height * labels.width > most
        # Some paint programs ignore a photograph's orientation tag, and then the labels must be rotated as it is.
        self._orientation = 1 if own_size == self._size or self._by_region else image.stored.orientation
        check_drawn_size(*upright_size(own_size, self._orientation), self._size)
        self.origin = origin
        self.has_unmarked_class = False  # whether its unmarked part looks like one more class
        self._blocks: list[Box] = []  # boxes that hold all the marks
        tags = self._search_blocks() if self._by_region else self._search_whole(image, as_region)
        self._labels = np.array(list(tags))  # sorted
        self._tags = list(tags.values())  # one for each label
        self.tags = [tag for tag in dict.fromkeys(self._tags) if tag is not None]

    def read(self, box: Box, indices: ClassIndices, unmarked_index: int) -> Array:
        table = np.array(
            [unmarked_index if tag is None else indices.get(tag, unmarked_index) for tag in self._tags], np.int16
        )
        left, top, right, bottom = box
        labels = read_label_region(self._raster, box) if self._by_region else self._whole()[top:bottom, left:right]
        if labels.dtype == np.uint8:  # A table of every value is several times quicker than a search.
            return np.asarray(cv2.LUT(labels, table.take(np.searchsorted(self._labels, range(256)), mode="clip")))
        return table[np.searchsorted(self._labels, labels)]

    def boxes(self, side: int, indices: ClassIndices) -> list[Box]:
        corners = {
            (y, x)
            for left, top, right, bottom in self._blocks
            for y in range(top - top % side, bottom, side)
            for x in range(left - left % side, right, side)
        }
        squares = (square_at(x, y, self._size, side) for y, x in sorted(corners))
        return [box for box in squares if (self.read(box, indices, UNMARKED) != UNMARKED).any()]

    def _whole(self) -> Array:
        labels = recent_pieces.get(self._key)
        return self._decode().labels if labels is None else labels

    def _decode(self) -> LabelImage:
        """Read the whole label image, and cache its labels in the smallest type that holds them."""
        raster = copy.copy(self._raster)  # The copy's pixels are freed with it.
        found = read_label_image(raster, needs_background=False)
        labels = found.labels
        if raster.nodata and raster.stored.samples == 1:
            gaps = upright(raster.samples()[..., 0] == raster.nodata, raster.stored.orientation)
            labels = np.where(gaps, UNMARKED, labels.astype(np.int64))
        smallest = np.result_type(np.min_scalar_type(int(labels.min())), np.min_scalar_type(int(labels.max())))
        labels = upright(labels, self._orientation).astype(smallest)
        recent_pieces.put(self._key, labels)
        return found._replace(labels=labels)

    def _search_whole(self, image: Raster, as_region: bool) -> dict[int, Tag | None]:
        """Return the tag of each label, after checking the whole image for common mistakes."""
        found = self._decode()
        labels = _distinct(found.labels)
        if (found.paints or len(labels) > NEAR) and self._orientation == 1 and shows_image(self._raster, image):
            raise SpirulaError(OVER_IMAGE)
        if found.paints and found.paints.ambiguity and not as_region:
            raise SpirulaError(found.paints.ambiguity)
        self._blocks.append((0, 0, self._size[1], self._size[0]))
        if len(labels) > 2 and not as_region:
            self.has_unmarked_class = zero_looks_like_class(found.labels)
            if not found.colors and not found.paints and has_blended_values(found.labels):
                log.warning(
                    "%s: the edges of some marks have the values of other classes; if a soft brush or resizing blended "
                    "them, paint with a hard brush, and resize by the nearest neighbour",
                    self.origin,
                )
        return self._tags_of(labels, found.colors, found.numbered, found.paints)

    def _search_blocks(self) -> dict[int, Tag | None]:
        """Return the tag of each label of a huge file, and note the blocks that hold marks."""
        labels, stored = np.array([0]), self._raster.stored
        for box in grid(self._size, _BLOCK):
            if (block := read_label_region(self._raster, box)).any():
                self._blocks.append(box)
                labels = np.union1d(labels, _distinct(block))
        marked, is_painted = labels[labels > 0], stored.samples >= 3
        if stored.palette is not None:
            colors = dict(zip(marked.tolist(), palette_colors(stored, marked)[:, :3], strict=True))
        else:
            colors = dict(zip(marked.tolist(), colors_of_codes(marked), strict=True)) if is_painted else {}
        return self._tags_of(labels, colors, numbered=is_painted)

    def _tags_of(
        self, labels: Array, found: dict[int, Array], numbered: bool, paints: Paints | None = None
    ) -> dict[int, Tag | None]:
        """Return the tag of each label, or None for the label that means unmarked.

        `found` has the labels' colours. `numbered` says that the labels were made by numbering those colours, and so
        are not the user's own values.
        """
        colors: dict[int, Color] = {label: tuple(color.tolist()) for label, color in found.items()}
        dulled = paints is not None and paints.dulled
        lossy = self._raster.stored.lossy or dulled or (paints is not None and self._raster.stored.palette is not None)
        if not numbered and len(set(colors.values())) < len(colors):
            colors = {}  # A palette that shows two indexes alike tells nothing of the classes.
        if lossy and len(labels) > NEAR:
            raise SpirulaError("it looks like a photograph, and not like labels; give the images first, then the marks")
        tags: dict[int, Tag | None] = {}
        for label in labels.tolist():
            color = colors.get(label)
            if label < 0:
                tags[label] = IGNORED
            elif label > 0:
                tags[label] = Tag(value=None if numbered else label, color=color, lossy=lossy, dulled=dulled)
            elif numbered and color is not None and max(color) >= NEAR:
                tags[label] = Tag(color=color, lossy=lossy, canvas=True)
            else:
                tags[label] = None
        return tags


def _distinct(labels: Array) -> Array:
    """Return the sorted distinct values. Labels come in long runs, so it is much faster to sort only their starts."""
    flat = labels.ravel()
    return np.union1d(flat[:1], flat[1:][flat[1:] != flat[:-1]]).astype(np.int64)
