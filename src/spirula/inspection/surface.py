"""The default detectors, which need no network. Each gives every cell a measure that is high where it sees a flaw.

They work on a pyramid of the logarithm of the brightness, relative to its surroundings, so exposure plays no part.

- Matched filters see bright and dark spots, and lines at eight angles, which are then followed across several cells.
- The *roughness* at three scales and in four directions is compared with that of the surroundings.
- Small patches, patterns of roughness and colours are each compared with the nearest of some good ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import blur, enlarge, halve, shrink_planes
from spirula.descriptors.record import section
from spirula.inspection.matched_filters import ANGLES, NOISE, fit_filters, some_patches
from spirula.inspection.prototypes import Prototypes
from spirula.inspection.tiles import CELL, Sample, Tile
from spirula.kernels.flaws import REACH, TAPS, filter_peaks, mean_along, mean_bends

# These were chosen on AITEX, DAGM, magnetic tiles, and flaws drawn on KTH-TIPS, UIUC and made-up surfaces.
_LEVELS, _ROUGH_LEVELS = 5, 3
_PEDESTAL = 0.15  # of the surroundings' brightness, which keeps the noise in dark places from being blown up
_SURROUNDINGS = 2.5  # the deviation of their blur, in blocks of 16 pixels
_LINE_REACHES = 3, 3, 8  # cells each way, on each level that looks for lines
_SIGNED = 8  # the planes of roughness whose rise and fall are detectors of their own
_PATCH, _PATCH_LEVELS = 5, (1, 2, 3)
_PROTOTYPES, _PLACES = 128, 8000
_RIDGES = {"roughness": 0.01, "patch": 0.1, "color": 0.01}
_CLIPPED = 0.96
# What a detector's peak is taken to be at least, on a surface without any noise.
_LEAST_RESPONSE, _LEAST_CHANGE, _LEAST_DISTANCE = 2.0, 0.1, 1.0


class _Pyramid(NamedTuple):
    levels: list[Array]  # each padded by `REACH`
    brightness: Array  # of each cell's surroundings
    bends: Array  # for each cell, the planes of roughness

    @classmethod
    def of(cls, values: Array) -> Self:
        grey = values if len(values) == 1 else values.mean(axis=0, keepdims=True)
        around = blur(shrink_planes(grey, 16), _SURROUNDINGS) + np.float32(1e-5)
        relative = grey * enlarge(1 / around, 16)
        planes = [np.log(np.maximum(relative, 0, out=relative) + np.float32(_PEDESTAL))]
        for _ in range(1, _LEVELS):
            planes.append(halve(planes[-1]))
        levels = [cv2.copyMakeBorder(each[0], REACH, REACH, REACH, REACH, cv2.BORDER_REFLECT_101) for each in planes]
        bends = np.empty((_ROUGH_LEVELS, 4, *planes[2].shape[1:]), np.float32)
        for level, out in enumerate(bends):
            mean_bends(levels[level], CELL >> level, out)
        return cls(levels, enlarge(around, 16 // CELL), bends.reshape(-1, *bends.shape[2:]))


class _Views(NamedTuple):
    features: dict[str, Array]  # planes to compare with prototypes, by their kind and a name
    weights: Array  # for each level's cells, which go half way to making its responses relative to the roughness


@dataclass(frozen=True)
class SurfaceDetectors:
    filters: Array  # (levels, filters, taps)
    prototypes: dict[str, Prototypes]

    name: ClassVar[str] = "filters"
    sample_side: ClassVar[int] = 640
    tile_side: ClassVar[int] = 1024
    halo: ClassVar[int] = 96

    @classmethod
    def fit(cls, samples: Sequence[Sample], groups: Sequence[int]) -> Self:
        random, bands = np.random.default_rng(0), max(len(each.tile.values) for each in samples)
        patches, places = [], []
        for tile, _, _ in samples:
            pyramid = _Pyramid.of(tile.values)
            patches.append([some_patches(level, tile, random) for level in pyramid.levels])
            views = _views(pyramid, tile.values, bands).features
            places.append(
                {
                    name: each[:, *tile.some_places(each.shape[1], _PLACES // len(samples), random)]
                    for name, each in views.items()
                }
            )
        prototypes = {
            name: Prototypes.fit(
                [each[name] for each in places], groups, _PROTOTYPES, _RIDGES[name.split()[0]], 3 * NOISE
            )
            for name in places[0]
        }
        return cls(np.stack([fit_filters(level) for level in zip(*patches, strict=True)]), prototypes)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        if arrays["filters"].shape != (_LEVELS, 1 + len(ANGLES), TAPS):
            raise ValueError("the filters do not match")
        names = dict.fromkeys(key.partition("/")[0] for key in arrays if "/" in key)
        return cls(arrays["filters"], {name: Prototypes.from_arrays(section(arrays, name)) for name in names})

    def as_arrays(self) -> dict[str, Array]:
        kept = {f"{name}/{key}": each for name, own in self.prototypes.items() for key, each in own._asdict().items()}
        return kept | {"filters": self.filters}

    @property
    def floors(self) -> Array:
        """The least that each detector's usual peak is taken to be."""
        counts = 2 * (_LEVELS + len(_LINE_REACHES) * len(ANGLES)), 2 * _SIGNED, len(self.prototypes)
        return np.repeat([_LEAST_RESPONSE, _LEAST_CHANGE, _LEAST_DISTANCE], counts)

    def measure(self, tile: Tile, without: int | None = None) -> Array:
        """A plane of cells for each detector. `without` is a group whose prototypes must not count."""
        pyramid, colors = _Pyramid.of(tile.values), self.prototypes.get("color local")
        features, weights = _views(pyramid, tile.values, 1 if colors is None else len(colors.whitening))
        measures, done = np.empty((len(self.floors), *weights.shape[1:]), np.float32), 0
        for level in range(_LEVELS):
            done += self._respond(pyramid.levels[level], level, weights[min(level, _ROUGH_LEVELS - 1)], measures[done:])
        # Overexposure leaves no roughness, and that is no fault of the surface.
        is_clipped = shrink_planes(tile.values, CELL).max(axis=0) > _CLIPPED
        is_seen = cv2.dilate(is_clipped.view(np.uint8), np.ones((7, 7), np.uint8)) == 0 if is_clipped.any() else None
        rises, falls, distances = np.split(measures[done:], [_SIGNED, 2 * _SIGNED])
        np.maximum(features["roughness fine"][:_SIGNED], 0, out=rises)
        np.subtract(rises, features["roughness fine"][:_SIGNED], out=falls)
        for (name, prototypes), out in zip(self.prototypes.items(), distances, strict=True):
            found = prototypes.distances(features[name], without)
            found = blur(found[np.newaxis], 0.8)[0] if name.startswith("patch") else found
            cv2.resize(found, out.shape[::-1], out)
            if is_seen is not None and not name.startswith("patch"):
                out *= is_seen
        if is_seen is not None:
            falls *= is_seen
        return measures

    def _respond(self, padded: Array, level: int, weights: Array, out: Array) -> int:
        """Fill the first planes of `out` with one level's spots and lines, and return their number."""
        filters, side = self.filters[level, : None if level < len(_LINE_REACHES) else 1], max(CELL >> level, 1)
        peaks = np.empty((2 * len(filters), *((each - 2 * REACH) // side for each in padded.shape)), np.float32)
        filter_peaks(padded, filters, side, peaks)
        out[:2] = peaks[:2] if len(peaks[0]) == len(weights) else enlarge(peaks[:2], len(weights) // len(peaks[0]))
        if len(peaks) > 2:
            mean_along(peaks[2:], _LINE_OFFSETS[level], out[2 : len(peaks)])
        out[: len(peaks)] *= weights
        return len(peaks)


def _views(pyramid: _Pyramid, values: Array, bands: int) -> _Views:
    bends = pyramid.bends
    halved = shrink_planes(bends, 2)
    quartered = shrink_planes(halved, 2)
    around = blur(quartered, _SURROUNDINGS)
    floor = np.float32(0.08) * around + np.float32(NOISE)
    usual = around + floor
    floor_2, inverse_2 = enlarge(floor, 2), enlarge(1 / usual, 2)
    features = {
        "roughness fine": np.log((blur(bends, 1.2) + enlarge(floor_2, 2)) * enlarge(inverse_2, 2)),
        "roughness medium": np.log((blur(halved, 1.2) + floor_2) * inverse_2),
        "roughness absolute": np.log(blur(quartered, 1.2) + floor),
    }
    weights = enlarge(np.sqrt(0.1 / (around.reshape(_ROUGH_LEVELS, 4, *around.shape[1:]).mean(axis=1) + 0.01)), 4)
    for level in _PATCH_LEVELS:
        features[f"patch {level}"] = patches = _patches(pyramid.levels[level])
        if level > 1:
            step = weights.shape[1] // patches.shape[1]
            patches *= weights[-1, step // 2 :: step, step // 2 :: step]
    if bands > 1:
        shares = np.log(np.maximum(shrink_planes(values, CELL), 0) / pyramid.brightness + np.float32(_PEDESTAL))
        colors = np.broadcast_to(shares - shares.mean(axis=0), (bands, *shares.shape[1:]))
        features["color local"] = colors - enlarge(blur(shrink_planes(colors, 4), _SURROUNDINGS), 4)
        features["color absolute"] = blur(shrink_planes(colors, 2), 1.2)
    return _Views(features, weights)


def _patches(padded: Array) -> Array:
    """A plane for each pixel of a patch, less the patches' means. They lie two pixels apart."""
    height, width = (side - 2 * REACH for side in padded.shape)
    first = REACH - _PATCH // 2
    windows = np.lib.stride_tricks.sliding_window_view(padded[first:, first:], (_PATCH, _PATCH))[:height:2, :width:2]
    patches = windows.transpose(2, 3, 0, 1).reshape(_PATCH**2, height // 2, width // 2)
    patches -= patches.mean(axis=0)
    return np.asarray(patches)


def _line_offsets(reach: int) -> Array:
    steps, angles = np.arange(-reach, reach + 1), np.repeat(ANGLES, 2)[:, np.newaxis]
    return np.asarray(np.rint(np.stack([steps * np.sin(angles), steps * np.cos(angles)], axis=-1)), np.int64)


_LINE_OFFSETS = [_line_offsets(reach) for reach in _LINE_REACHES]
