"""The image pyramid and the features in which the default detectors look for flaws.

They come from the logarithm of the brightness relative to its surroundings, so exposure does not change them.
*Roughness* is the mean absolute second difference in a cell, along one of four directions.
"""

from typing import Literal, NamedTuple, Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spirula.aliases import Array
from spirula.dense.boxes import shape_of
from spirula.dense.channels import blur, enlarge, halve, shrink_planes
from spirula.inspection.lighting import SURROUNDINGS, Lighting
from spirula.inspection.matched_filters import NOISE
from spirula.inspection.tiles import BLOCK, CELL, Tile
from spirula.kernels.flaws import REACH, mean_bends

LEVELS = 5  # each has half the resolution of the one before
ROUGH_LEVELS = 3  # the finest ones, on which roughness is measured

# These were chosen on AITEX, DAGM, magnetic tiles, and flaws drawn on KTH-TIPS, UIUC and made-up surfaces.
_PEDESTAL = 0.15  # added to the relative brightness, so that the logarithm does not amplify the noise in dark places
_POOLING = 1.2  # the standard deviation of the blur of roughness, in steps of the plane that is blurred
_PATCH = 5  # the side of a patch, in pixels of its level
_PATCH_LEVELS = 1, 2, 3
_LINEAR_LEVELS = 1  # the finest levels, which the matched filters see without the logarithm
_ROUGH_REACH = 2  # cells; roughness this near to a gap is not trusted


class Pyramid(NamedTuple):
    """A tile's grey levels at several resolutions. A *gap* is a region without data, or outside the mask."""

    levels: list[Array]  # log relative brightness, each padded by `REACH`
    filtered: list[Array]  # for the matched filters: the finest is linear, as a logarithm would weaken a bright scratch
    lighting: Lighting
    shape: tuple[int, int]  # the height and width of the tile's whole cells, in pixels
    to_gap: Array | None  # each cell's distance from a gap, in cells; None if there is no gap

    @classmethod
    def of(cls, tile: Tile) -> Self:
        grey = tile.values if len(tile.values) == 1 else tile.values.mean(axis=0, keepdims=True)
        lighting = Lighting.of(grey, tile)
        plane = enlarge(1 / lighting.brightness, CELL)
        plane *= grey
        height, width = (side - side % CELL for side in shape_of(tile.box))
        shape = height, width
        linear = _levels(plane, shape, _LINEAR_LEVELS)
        levels = _levels(_logarithm(plane), shape, LEVELS)
        to_gap = None
        if not tile.usable.all():
            missing = [(0, side // CELL - own) for side, own in zip(grey.shape[1:], tile.usable.shape, strict=True)]
            to_gap = cv2.distanceTransform(np.pad(tile.usable, missing, "edge").view(np.uint8), cv2.DIST_L2, 3)
        return cls(levels, linear + levels[_LINEAR_LEVELS:], lighting, shape, to_gap)

    def within_image(self, planes: Array) -> Array:
        """Return planes of cells in which those that reach beyond the image are mirrored from those within it."""
        return _mirrored(planes, self.shape, CELL, "symmetric")

    def clear_of_gaps(self, planes: Array, reach: int, kept: Array | float = 0) -> Array:
        """Like `within_image`, but also give the cells within `reach` cells of a gap the mean of their surroundings.

        A gap is filled with a mirror image, whose seam and reversed directions must not be taken for flaws. Such a cell
        keeps the share `kept` of its own value if that is higher, so that a strong flaw is still seen.
        """
        planes = self.within_image(planes)
        if self.to_gap is None:
            return planes
        is_clear = (self.to_gap > reach)[np.newaxis].astype(np.float32)
        sums, shares = (surroundings(shrink_planes(each, BLOCK)) for each in (planes * is_clear, is_clear))
        means = (sums.sum(axis=(1, 2), keepdims=True) + 1e-3 * planes.mean()) / (shares.sum() + np.float32(1e-3))
        around = enlarge((sums + 1e-3 * means) / (shares + np.float32(1e-3)), BLOCK)
        return np.where(is_clear, planes, np.maximum(around, kept * planes))


class Features(NamedTuple):
    """The features of a tile that are compared with prototypes."""

    features: dict[str, Array]  # each of shape (features, rows, columns), under a key such as "roughness fine"
    weights: Array  # about 1/√(local roughness), for each level and cell: it damps responses where the surface is rough

    @classmethod
    def of(cls, pyramid: Pyramid, values: Array, bands: int) -> Self:
        """Compute the features. Those of colour are included if the good images have more than one of `bands`."""
        height, width = (side // CELL for side in values.shape[1:])
        bends = np.empty((ROUGH_LEVELS, 4, height, width), np.float32)
        for level, out in enumerate(bends):
            mean_bends(pyramid.levels[level], CELL >> level, out)
        fine = pyramid.clear_of_gaps(bends.reshape(-1, height, width), _ROUGH_REACH)
        medium = shrink_planes(fine, 2)
        coarse = shrink_planes(medium, 2)
        around = surroundings(coarse)
        # A little of the surroundings' roughness is added, since the log roughness of a smooth place is mere noise.
        floor = np.float32(0.08) * around + np.float32(NOISE)
        inverse, lift = enlarge(1 / (around + floor), 2), enlarge(floor / (around + floor), 2)
        features = {
            "roughness fine": np.log(blur(fine, _POOLING) * enlarge(inverse, 2) + enlarge(lift, 2)),
            "roughness medium": np.log(blur(medium, _POOLING) * inverse + lift),
            "roughness absolute": np.log(blur(coarse, _POOLING) + floor),
        }
        by_level = around.reshape(ROUGH_LEVELS, 4, *around.shape[1:]).mean(axis=1)
        weights = enlarge(np.sqrt(np.float32(0.1) / (by_level + np.float32(0.01))), BLOCK)
        for level in _PATCH_LEVELS:
            patches = _patches(pyramid.levels[level])
            features[f"patch {level}"] = patches
            step = height // patches.shape[1]
            if step > 1:
                patches *= weights[-1, step // 2 :: step, step // 2 :: step]
        if bands > 1:
            shares = _logarithm(shrink_planes(values, CELL) / pyramid.lighting.brightness)
            colors = np.broadcast_to(shares - shares.mean(axis=0), (bands, height, width))
            features["color local"] = colors - enlarge(surroundings(shrink_planes(colors, BLOCK)), BLOCK)
            features["color absolute"] = blur(shrink_planes(colors, 2), _POOLING)
        return cls(features, weights)


def surroundings(blocks: Array) -> Array:
    """Return the local mean around each block."""
    return blur(blocks, SURROUNDINGS)


def _levels(plane: Array, shape: tuple[int, int], count: int) -> list[Array]:
    """Return `count` levels of a plane, each half the size of the one before, and padded by `REACH`."""
    levels = []
    for level in range(count):
        plane = _mirrored(halve(plane) if level else plane, shape, 2**level, "symmetric")
        # Every level is mirrored at the image's true border, so that the tile's padding does not change the result.
        own = _mirrored(plane, shape, 2**level, "reflect")[0]
        levels.append(cv2.copyMakeBorder(own, REACH, REACH, REACH, REACH, cv2.BORDER_REFLECT_101))
    return levels


def _mirrored(planes: Array, shape: tuple[int, int], step: int, mode: Literal["reflect", "symmetric"]) -> Array:
    """Replace what lies beyond `shape` with a mirror image. One element of the planes covers `step` pixels each way."""
    height, width = (max(side // step, 1) for side in shape)
    if planes.shape[1:] == (height, width):
        return planes
    return np.pad(
        planes[:, :height, :width], [(0, 0), (0, planes.shape[1] - height), (0, planes.shape[2] - width)], mode
    )


def _logarithm(relative: Array) -> Array:
    """Return the logarithm of a relative brightness plus the pedestal, computed in place."""
    np.maximum(relative, 0, out=relative)
    relative += np.float32(_PEDESTAL)
    return np.asarray(np.log(relative, out=relative))


def _patches(padded: Array) -> Array:
    """Return the patches at every second pixel, each minus its mean, with the shape (patch pixels, rows, columns)."""
    height, width = (side - 2 * REACH for side in padded.shape)
    first = REACH - _PATCH // 2
    windows = sliding_window_view(padded[first:, first:], (_PATCH, _PATCH))[:height:2, :width:2]
    patches = windows.transpose(2, 3, 0, 1).copy().reshape(_PATCH**2, height // 2, width // 2)
    patches -= patches.mean(axis=0)
    return patches
