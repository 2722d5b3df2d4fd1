"""Windows: the small regions of an image, of any shape, that a map describes one by one."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array

_THIN = 16  # a window narrower than this many pixels may not hold one whole period of a texture


class Window(NamedTuple):
    """A region of an image, given as the corner of its bounding box and a boolean mask of that box."""

    top: int
    left: int
    mask: Array

    @classmethod
    def square(cls, top: int, left: int, side: int) -> Self:
        return cls(top, left, np.ones((side, side), bool))

    @classmethod
    def union(cls, windows: Sequence[Self]) -> Self:
        top, left = min(each.top for each in windows), min(each.left for each in windows)
        boxes = [each._replace(top=each.top - top, left=each.left - left).box for each in windows]
        mask = np.zeros([max(span.stop for span in spans) for spans in zip(*boxes, strict=True)], bool)
        for box, window in zip(boxes, windows, strict=True):
            mask[box] |= window.mask
        return cls(top, left, mask)

    @property
    def box(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.mask.shape[0]), slice(self.left, self.left + self.mask.shape[1])

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    def cut_from(self, image: Array, least_side: int) -> tuple[Array, Array | None]:
        """Return the pixels and the mask with which to describe the window.

        The pixels are its bounding box, widened to `least_side` where the image allows. The mask is None if it would
        cover them all. It is also None for a very thin window, which is described together with its surroundings.
        """
        is_thin = min(self.mask.shape) < _THIN
        shape = np.minimum(np.maximum(self.mask.shape, max(least_side, _THIN)), image.shape[:2])
        corner = np.array([self.top, self.left]) - (shape - self.mask.shape) // 2
        top, left = corner.clip(0, image.shape[:2] - shape)
        mask = np.zeros(shape, bool)
        mask[self._replace(top=self.top - top, left=self.left - left).box] = self.mask
        pixels = np.ascontiguousarray(image[top : top + shape[0], left : left + shape[1]])
        return pixels, None if is_thin or mask.all() else mask

    def square_from(self, image: Array, side: int) -> Array:
        """Return a square of the image round the window's innermost point, for a method that cannot use a mask."""
        import cv2

        depths = cv2.distanceTransform(np.pad(self.mask, 1).view(np.uint8), cv2.DIST_L2, 3)
        centre = np.array([self.top, self.left]) + np.unravel_index(depths.argmax(), depths.shape) - 1
        top, left = (centre - side // 2).clip(0, np.maximum(np.array(image.shape[:2]) - side, 0))
        return np.ascontiguousarray(image[top : top + side, left : left + side])
