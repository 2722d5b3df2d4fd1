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
from spirula.inspection.pyramid import LEVELS, ROUGH_LEVELS, Pyramid, Views, surroundings
from spirula.inspection.tiles import BLOCK, CELL, Sample, Tile
from spirula.kernels.flaws import REACH, TAPS, filter_peaks, mean_along

# These were chosen on AITEX, DAGM, magnetic tiles, and flaws drawn on KTH-TIPS, UIUC and made-up surfaces.
_LINE_REACHES = 3, 3, 8  # cells each way, on each level that looks for lines
_SIGNED = 8  # the planes of roughness whose rise and fall are detectors of their own
_PROTOTYPES, _PLACES = 128, 8000
_RIDGES = {"roughness": 0.01, "patch": 0.1, "color": 0.01}
_ROOM = 12  # pixels a side, that a level of the samples needs
_RINGING = 0.7
_KEPT_BY_GAPS = 0.25  # of the responses to spots on the two finest levels
# What a detector's peak is taken to be at least, on a surface without any noise.
_LEAST_SPOT, _LEAST_LINE, _LEAST_CHANGE, _LEAST_DISTANCE, _LEAST_SHADE = 2.0, 0.3, 0.1, 1.0, 0.025

# How many cells from a gap each detector would still see it.
_LEVEL_REACHES = 2, 3, 5, 10, 20
_REACHES = {"fine": 3, "medium": 5, "absolute": 6, "local": 1, "1": 3, "2": 5, "3": 13}


@dataclass(frozen=True)
class SurfaceDetectors:
    filters: Array  # (levels, filters, taps)
    prototypes: dict[str, Prototypes]
    side: int  # the shorter one of a usual sample

    name: ClassVar[str] = "filters"
    is_quick: ClassVar[bool] = True
    context: ClassVar[float] = 0.5
    sample_side: ClassVar[int] = 640
    tile_side: ClassVar[int] = 1024
    halo: ClassVar[int] = 96

    @classmethod
    def fit(cls, samples: Sequence[Sample], groups: Sequence[int]) -> Self:
        random, bands = np.random.default_rng(0), max(len(each.tile.values) for each in samples)
        patches, places, count = [], [], _PLACES // len(samples)
        for tile, _, _ in samples:
            pyramid = Pyramid.of(tile)
            patches.append([some_patches(level, tile, random) for level in pyramid.filtered])
            views = Views.of(pyramid, tile.values, bands).features
            places.append(
                {name: each[:, *tile.some_places(each.shape[1], count, random)] for name, each in views.items()}
            )
        prototypes = {
            name: Prototypes.fit(
                [each[name] for each in places], groups, _PROTOTYPES, _RIDGES[name.split()[0]], 3 * NOISE
            )
            for name in places[0]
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
        return 2 * LEVELS, 2 * len(_LINE_REACHES) * len(ANGLES), 2 * _SIGNED, len(self.prototypes), 1

    def measure(self, tile: Tile, without: int | None = None) -> Array:
        pyramid, colors = Pyramid.of(tile), self.prototypes.get("color local")
        features, weights = Views.of(pyramid, tile.values, 1 if colors is None else len(colors.whitening))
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
            found = prototypes.distances(features[name], without)
            found = blur(found[np.newaxis], 0.8)[0] if kind == "patch" else found
            # A change of the whole surface is a flaw too, but it must not outshine a local one within it.
            cv2.resize(np.sqrt(np.sqrt(found)) if own == "absolute" else found, out.shape[::-1], out)
            if is_exposed is not None and kind != "patch":
                out *= is_exposed
            if pyramid.to_gap is not None:
                out *= pyramid.to_gap > _REACHES[own]
        if is_exposed is not None:
            falls *= is_exposed
        distances[:] = pyramid.within_image(distances)
        shade[:] = pyramid.lighting.shade * (1 if pyramid.to_gap is None else pyramid.to_gap > _LEVEL_REACHES[-1])
        # Small samples cannot show how much a good surface varies over long distances.
        if (larger := min(pyramid.shape) / self.side) > 1:
            shade /= larger**2 if self.side < _ROOM * 2**LEVELS else larger
            spots[2 * max(self.side // _ROOM, 1).bit_length() :] /= min(larger**2, 4)
        return measures

    def _peaks(self, pyramid: Pyramid, level: int) -> Array:
        """Each cell's highest and lowest response to the spot, and then to each line."""
        padded, side = pyramid.filtered[level], max(CELL >> level, 1)
        filters = self.filters[level, : None if level < len(_LINE_REACHES) else 1]
        peaks = np.empty((2 * len(filters), *((each - 2 * REACH) // side for each in padded.shape)), np.float32)
        filter_peaks(padded, filters, side, peaks)
        if len(filters) == 1:
            # A wide filter rings: round a strong dark spot it sees weaker bright ones, far from any flaw.
            peaks *= peaks >= _RINGING * np.stack([cv2.dilate(each, np.ones((7, 7), np.uint8)) for each in peaks[::-1]])
        peaks = peaks if 2**level <= CELL else enlarge(peaks, 2**level // CELL)
        kept = np.zeros((len(peaks), 1, 1), np.float32)
        kept[:2] = _KEPT_BY_GAPS * (level < 2)
        return pyramid.clear_of_gaps(peaks, _LEVEL_REACHES[level], kept)


def _follow_lines(peaks: Array, shape: tuple[int, ...], level: int, out: Array) -> None:
    """They count relative to the lines round them, because a weave's own lines vary from roll to roll."""
    blocks = shrink_planes(peaks, BLOCK)
    peaks[:, shape[0] :] = peaks[:, :, shape[1] :] = 0  # a line must not go on into its mirror image
    mean_along(peaks, _LINE_OFFSETS[level], out)
    by_angle = out.reshape(len(ANGLES), 2, *out.shape[1:])
    by_angle *= enlarge(1 / (surroundings(blocks[::2] + blocks[1::2]) + np.float32(0.5)), BLOCK)[:, np.newaxis]


def _line_offsets(reach: int) -> Array:
    steps, angles = np.arange(-reach, reach + 1), np.repeat(ANGLES, 2)[:, np.newaxis]
    return np.asarray(np.rint(np.stack([steps * np.sin(angles), steps * np.cos(angles)], axis=-1)), np.int64)


_LINE_OFFSETS = [_line_offsets(reach) for reach in _LINE_REACHES]
