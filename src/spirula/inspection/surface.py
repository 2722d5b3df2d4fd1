"""The default detectors, which need no network. Each gives every cell a measure that is high where it sees a flaw.

- Matched filters see bright and dark spots, and lines at eight angles, which are then followed across several cells.
- The *roughness* at several scales and in four directions is compared with that of the surroundings.
- A wide *shade* is compared with the far surroundings.
- Small patches, patterns of roughness and colours are each compared with the nearest of some good ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.boxes import shape_of
from spirula.dense.channels import blur, enlarge, shrink_planes
from spirula.descriptors.record import section
from spirula.inspection.lighting import away_from_glare
from spirula.inspection.matched_filters import ANGLES, NOISE, fit_filters, some_patches
from spirula.inspection.prototypes import Prototypes
from spirula.inspection.pyramid import LEVELS, ROUGH_LEVELS, Features, Pyramid, surroundings
from spirula.inspection.tiles import BLOCK, CELL, Sample, Tile
from spirula.kernels.flaws import REACH, TAPS, filter_peaks, mean_along

# These were chosen on AITEX, DAGM, magnetic tiles, and flaws drawn on KTH-TIPS, UIUC and made-up surfaces.
_LINE_REACHES = 3, 3, 8  # the cells each way over which a line is followed, on each level that looks for lines
_SIGNED = 8  # the first planes of fine roughness, whose rise and whose fall are each a detector
_PROTOTYPES = 128  # for each kind of feature
_POSITIONS = 8000  # that the prototypes are chosen from
_RIDGES = {"roughness": 0.01, "patch": 0.1, "color": 0.01}
_LEAST_LEVEL_SIDE = 12  # pixels that a level of the training tiles needs each way, to show how a good surface varies
_RINGING = 0.7  # a response under this share of a nearby one of the opposite sign is taken for ringing
_KEPT_BY_GAPS = 0.25  # the share of a spot's response that is kept beside a gap, on the two finest levels
# The least that each kind of detector's peak is taken to be, which matters on a surface without any noise.
_LEAST_SPOT, _LEAST_LINE, _LEAST_CHANGE, _LEAST_DISTANCE, _LEAST_SHADE = 2.0, 0.3, 0.1, 1.0, 0.025

# The distance in cells over which a gap in the data affects a detector: for the filters on each level, and for the
# features by the second word of their names.
_LEVEL_REACHES = 2, 3, 5, 10, 20
_REACHES = {"fine": 3, "medium": 5, "absolute": 6, "local": 1, "1": 3, "2": 5, "3": 13}


@dataclass(frozen=True)
class SurfaceDetectors:
    """Implements `heat.Detectors`."""

    filters: Array  # (levels, filters, taps)
    prototypes: dict[str, Prototypes]
    side: int  # the shorter side of a usual training tile, in pixels

    name: ClassVar[str] = "filters"
    is_quick: ClassVar[bool] = True
    context: ClassVar[float] = 0.5
    sample_side: ClassVar[int] = 640
    tile_side: ClassVar[int] = 1024
    halo: ClassVar[int] = 96

    @classmethod
    def fit(cls, samples: Sequence[Sample], groups: Sequence[int]) -> Self:
        random = np.random.default_rng(0)
        bands = max(len(each.tile.values) for each in samples)
        count = _POSITIONS // len(samples)
        patches, positions = [], []
        for tile, _, _ in samples:
            pyramid = Pyramid.of(tile)
            patches.append([some_patches(level, tile, random) for level in pyramid.filtered])
            features = Features.of(pyramid, tile.values, bands).features
            positions.append(
                {name: each[:, *tile.sample_positions(each.shape[1], count, random)] for name, each in features.items()}
            )
        prototypes = {
            name: Prototypes.fit(
                [each[name] for each in positions], groups, _PROTOTYPES, _RIDGES[name.split()[0]], 3 * NOISE
            )
            for name in positions[0]
        }
        filters = np.stack([fit_filters(level) for level in zip(*patches, strict=True)])
        return cls(filters, prototypes, int(np.median([min(shape_of(each.tile.box)) for each in samples])))

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        if arrays["filters"].shape != (LEVELS, 1 + len(ANGLES), TAPS):
            raise ValueError("the filters do not match")
        names = dict.fromkeys(key.partition("/")[0] for key in arrays if "/" in key)
        prototypes = {name: Prototypes.from_arrays(section(arrays, name)) for name in names}
        return cls(arrays["filters"], prototypes, int(arrays["side"]))

    def as_arrays(self) -> dict[str, Array]:
        kept = {f"{name}/{key}": each for name, own in self.prototypes.items() for key, each in own._asdict().items()}
        return kept | {"filters": self.filters, "side": np.array(self.side)}

    @cached_property
    def floors(self) -> Array:
        return np.repeat([_LEAST_SPOT, _LEAST_LINE, _LEAST_CHANGE, _LEAST_DISTANCE, _LEAST_SHADE], self._counts)

    @property
    def _counts(self) -> tuple[int, ...]:
        """The number of detectors of each kind: spots, lines, changes of roughness, distances and shade."""
        return 2 * LEVELS, 2 * len(_LINE_REACHES) * len(ANGLES), 2 * _SIGNED, len(self.prototypes), 1

    def measure(self, tile: Tile, held_out_group: int | None = None) -> Array:
        pyramid = Pyramid.of(tile)
        colors = self.prototypes.get("color local")
        features, weights = Features.of(pyramid, tile.values, 1 if colors is None else len(colors.whitening))
        measures = np.empty((len(self.floors), *weights.shape[1:]), np.float32)
        spots, lines, changes, distances, shade = np.split(measures, np.cumsum(self._counts[:-1]))
        for level in range(LEVELS):
            peaks = self._peaks(pyramid, level)
            np.multiply(peaks[:2], weights[min(level, ROUGH_LEVELS - 1)], out=spots[2 * level : 2 * level + 2])
            if len(peaks) > 2:
                _follow_lines(peaks[2:], tile.usable.shape, level, np.split(lines, len(_LINE_REACHES))[level])
        rises, falls = np.split(changes, 2)
        np.maximum(features["roughness fine"][:_SIGNED], 0, out=rises)
        np.subtract(rises, features["roughness fine"][:_SIGNED], out=falls)
        # Overexposure leaves no roughness and no colour, and that is no fault of the surface.
        is_exposed = away_from_glare(tile.values)
        for (name, prototypes), out in zip(self.prototypes.items(), distances, strict=True):
            kind, own = name.split()
            found = prototypes.distances(features[name], held_out_group)
            found = blur(found[np.newaxis], 0.8)[0] if kind == "patch" else found
            # A change of the whole surface is a flaw too. The fourth root stops it from hiding a local flaw.
            cv2.resize(np.sqrt(np.sqrt(found)) if own == "absolute" else found, out.shape[::-1], out)
            if is_exposed is not None and kind != "patch":
                out *= is_exposed
            if pyramid.to_gap is not None:
                out *= pyramid.to_gap > _REACHES[own]
        if is_exposed is not None:
            falls *= is_exposed
        distances[:] = pyramid.within_image(distances)
        shade[:] = pyramid.lighting.shade * (1 if pyramid.to_gap is None else pyramid.to_gap > _LEVEL_REACHES[-1])
        # Small training tiles cannot show how much a good surface varies over long distances, so in a larger image
        # the widest detectors are damped.
        larger = min(pyramid.shape) / self.side
        if larger > 1:
            shade /= larger**2 if self.side < _LEAST_LEVEL_SIDE * 2**LEVELS else larger
            spots[2 * max(self.side // _LEAST_LEVEL_SIDE, 1).bit_length() :] /= min(larger**2, 4)
        return measures

    def _peaks(self, pyramid: Pyramid, level: int) -> Array:
        """Return each cell's strongest bright and dark response to the spot's filter, and then to each line's."""
        padded = pyramid.filtered[level]
        side = max(CELL >> level, 1)
        filters = self.filters[level, : None if level < len(_LINE_REACHES) else 1]
        peaks = np.empty((2 * len(filters), *((each - 2 * REACH) // side for each in padded.shape)), np.float32)
        filter_peaks(padded, filters, side, peaks)
        if len(filters) == 1:
            # A wide filter rings: around a strong dark spot it finds weaker bright ones, where there is no flaw.
            peaks *= peaks >= _RINGING * np.stack([cv2.dilate(each, np.ones((7, 7), np.uint8)) for each in peaks[::-1]])
        if 2**level > CELL:
            peaks = enlarge(peaks, 2**level // CELL)
        kept = np.zeros((len(peaks), 1, 1), np.float32)
        if level < 2:
            kept[:2] = _KEPT_BY_GAPS
        return pyramid.clear_of_gaps(peaks, _LEVEL_REACHES[level], kept)


def _follow_lines(peaks: Array, shape: tuple[int, ...], level: int, out: Array) -> None:
    """Fill `out` with each line filter's response, averaged along the line's direction.

    The result is relative to the responses around it, because a weave's own lines vary from roll to roll.
    """
    blocks = shrink_planes(peaks, BLOCK)
    peaks[:, shape[0] :] = peaks[:, :, shape[1] :] = 0  # a line must not go on into its mirror image
    mean_along(peaks, _LINE_OFFSETS[level], out)
    by_angle = out.reshape(len(ANGLES), 2, *out.shape[1:])
    by_angle *= enlarge(1 / (surroundings(blocks[::2] + blocks[1::2]) + np.float32(0.5)), BLOCK)[:, np.newaxis]


def _line_offsets(reach: int) -> Array:
    """Return the (row, column) offsets of the cells along each line. Each angle comes twice: bright, and dark."""
    steps, angles = np.arange(-reach, reach + 1), np.repeat(ANGLES, 2)[:, np.newaxis]
    return np.asarray(np.rint(np.stack([steps * np.sin(angles), steps * np.cos(angles)], axis=-1)), np.int64)


_LINE_OFFSETS = [_line_offsets(reach) for reach in _LINE_REACHES]
