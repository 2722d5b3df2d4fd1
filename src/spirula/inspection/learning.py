"""From samples of good images to detectors, their levels and the tail of their heat, judged on held-out groups."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import blur
from spirula.inspection.levels import Levels, Peaks, peaks_by_zone
from spirula.inspection.tiles import CELL, Sample, Tile
from spirula.inspection.zones import ZONES, Zones
from spirula.threads import in_order

_FOLDS = 10
_CONTEXT_REACH = 4.0  # the deviation of its blur, in cells
_CUT = 24 // CELL  # cells beside the place where a sample was cut from its image, which lack their surroundings


class Detectors(Protocol):
    name: ClassVar[str]
    is_quick: ClassVar[bool]
    context: ClassVar[float]  # the weight of the heat round a cell
    sample_side: ClassVar[int]  # the most that a sample may have

    @classmethod
    def fit(cls, samples: Sequence[Sample], groups: Sequence[int]) -> Self: ...
    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self: ...
    @property
    def tile_side(self) -> int: ...
    @property
    def halo(self) -> int: ...
    @property
    def floors(self) -> Array: ...
    def measure(self, tile: Tile, without: int | None = None) -> Array: ...
    def as_arrays(self) -> dict[str, Array]: ...


class Eye(NamedTuple):
    """All that turns a tile into heat."""

    detectors: Detectors
    levels: Levels
    without: int | None = None  # the group that it must not know

    def check(self) -> None:
        """The kernels trust the shapes, so those of stored levels must fit the detectors."""
        count = len(self.detectors.floors)
        if self.levels.gains.shape != (ZONES, count) or self.levels.offsets.shape != (count,):
            raise ValueError("the levels do not match")

    def heat(self, tile: Tile, counted: Array) -> Array:
        """Of the cells within the tile's box."""
        zones = Zones.of(tile, counted, self.levels.heeds_edges)
        heat = self.levels.heat(self.detectors.measure(tile, self.without), zones)
        heat = heat[: counted.shape[0], : counted.shape[1]]
        # A wide, faint flaw warms all its cells a little, where chance warms only one.
        sums, shares = blur(np.stack([np.where(counted, heat, 0), counted], dtype=np.float32), _CONTEXT_REACH)
        return np.asarray(heat + self.detectors.context * sums / (shares + np.float32(1e-6)))


class Eyes(NamedTuple):
    """One that knows all the samples, and others that each lack some groups."""

    whole: Eye
    folds: dict[int, Levels]  # by group
    peaks: Peaks  # of the samples

    @classmethod
    def fit(cls, detectors: Detectors, samples: Sequence[Sample], groups: Sequence[int], threads: int) -> Self:
        def peaks_of(number: int) -> tuple[Array, Array]:
            # The trimmed copy shows what other borders of the same surface look like.
            whole = samples[number].tile
            tiles = [whole, whole.trimmed()] if detectors.is_quick else [whole]
            zones = [Zones.of(tile, inner_cells(tile), with_edges=True) for tile in tiles]
            measures = (detectors.measure(tile, groups[number]) for tile in tiles)
            return np.max(list(map(peaks_by_zone, measures, zones, strict=True)), axis=0), zones[0].counts

        peaks = Peaks(*map(np.stack, zip(*in_order(peaks_of, range(len(samples)), threads), strict=True)))
        fold_of = {group: number % _FOLDS for number, group in enumerate(dict.fromkeys(groups))}
        folds, levels = np.array([fold_of[group] for group in groups]), {}
        for fold in set(fold_of.values()):
            levels[fold] = Levels.fit(Peaks(*(each[folds != fold] for each in peaks)), detectors.floors)
        whole = Eye(detectors, Levels.fit(peaks, detectors.floors))
        return cls(whole, {group: levels[fold] for group, fold in fold_of.items()}, peaks)

    def without(self, group: int) -> Eye:
        return Eye(self.whole.detectors, self.folds[group], group) if group in self.folds else self.whole


def inner_cells(tile: Tile) -> Array:
    """The usable cells of a sample, apart from those along a cut, unless that leaves none."""
    (left, top, right, bottom), (height, width) = tile.box, tile.image_shape
    rows = slice(_CUT * (top > 0), -_CUT if bottom < height else None)
    columns = slice(_CUT * (left > 0), -_CUT if right < width else None)
    inner = np.zeros_like(tile.usable)
    inner[rows, columns] = tile.usable[rows, columns]
    return inner if inner.any() else tile.usable
