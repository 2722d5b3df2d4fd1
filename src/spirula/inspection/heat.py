"""Turn a tile into heat, by a set of detectors and their scales. Also fit those scales, with cross-validation."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import blur
from spirula.inspection.scales import Peaks, Scales, peaks_by_zone
from spirula.inspection.tiles import CELL, Sample, Tile
from spirula.inspection.zones import ZONES, Zones
from spirula.threads import in_order

_FOLDS = 10
_CONTEXT_REACH = 4.0  # the standard deviation, in cells, of the blur that gives the heat around a cell
_CUT = 24 // CELL  # cells along a cut through an image, which lack their surroundings and are not counted


class Detectors(Protocol):
    """A set of detectors, each of which measures how unusual every cell of a tile is."""

    name: ClassVar[str]  # by which a model's file knows them
    is_quick: ClassVar[bool]  # whether training can afford to measure each tile twice
    context: ClassVar[float]  # the weight with which the heat around a cell is added to its own
    sample_side: ClassVar[int]  # the greatest side of a training tile, in pixels

    @classmethod
    def fit(cls, samples: Sequence[Sample], groups: Sequence[int]) -> Self:
        """Fit the detectors to tiles of good images. `groups` has a number for each tile."""

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        """Return the detectors that `as_arrays` gave these arrays for."""

    @property
    def tile_side(self) -> int:
        """The side of the tiles in which a large image is inspected, in pixels."""

    @property
    def halo(self) -> int:
        """The margin around such a tile that is read with it, in pixels."""

    @property
    def floors(self) -> Array:
        """For each detector, the least that its peak in a good tile is taken to be."""

    def measure(self, tile: Tile, held_out_group: int | None = None) -> Array:
        """Return an array of shape (detectors, rows, columns) of cells, without the prototypes of one group."""

    def as_arrays(self) -> dict[str, Array]:
        """Return what a model's file must keep."""


class HeatModel(NamedTuple):
    """Detectors with their scales: everything that is needed to turn a tile into heat."""

    detectors: Detectors
    scales: Scales
    held_out_group: int | None = None  # in cross-validation, the group whose prototypes are left out

    def check(self) -> None:
        """Raise an error unless scales from a file fit the detectors. The kernels do not check their bounds."""
        count = len(self.detectors.floors)
        if self.scales.gains.shape != (ZONES, count) or self.scales.offsets.shape != (count,):
            raise ValueError("the scales do not match")

    def heat(self, tile: Tile, counted: Array) -> Array:
        """Return the heat of each cell in the tile's box, which is −∞ where the mask `counted` is False."""
        zones = Zones.of(tile, counted, self.scales.uses_edges)
        heat = self.scales.heat(self.detectors.measure(tile, self.held_out_group), zones)
        heat = heat[: counted.shape[0], : counted.shape[1]]
        # A wide, faint flaw raises many neighbouring cells a little, and noise raises only one. So a share of the local
        # mean is added.
        sums, shares = blur(np.stack([np.where(counted, heat, 0), counted], dtype=np.float32), _CONTEXT_REACH)
        return np.asarray(heat + self.detectors.context * sums / (shares + np.float32(1e-6)))


class HeatModels(NamedTuple):
    """The heat model that is fitted to all the training tiles, and those for cross-validation."""

    whole: HeatModel
    folds: dict[int, Scales]  # for each group, scales that were fitted without its fold
    peaks: Peaks  # of the training tiles

    @classmethod
    def fit(cls, detectors: Detectors, samples: Sequence[Sample], groups: Sequence[int], threads: int) -> Self:
        def peaks_of(number: int) -> tuple[Array, Array]:
            # A trimmed copy has its borders at other places of the pattern, and so shows how much borders vary.
            whole = samples[number].tile
            tiles = [whole, whole.trimmed()] if detectors.is_quick else [whole]
            zones = [Zones.of(tile, inner_cells(tile), with_edges=True) for tile in tiles]
            measures = (detectors.measure(tile, groups[number]) for tile in tiles)
            return np.max(list(map(peaks_by_zone, measures, zones, strict=True)), axis=0), zones[0].counts

        peaks = Peaks(*map(np.stack, zip(*in_order(peaks_of, range(len(samples)), threads), strict=True)))
        fold_of = {group: number % _FOLDS for number, group in enumerate(dict.fromkeys(groups))}
        folds = np.array([fold_of[group] for group in groups])
        scales = {}
        for fold in set(fold_of.values()):
            scales[fold] = Scales.fit(Peaks(*(each[folds != fold] for each in peaks)), detectors.floors)
        whole = HeatModel(detectors, Scales.fit(peaks, detectors.floors))
        return cls(whole, {group: scales[fold] for group, fold in fold_of.items()}, peaks)

    def without(self, group: int) -> HeatModel:
        """Return a heat model that has not seen the group. For a group without training tiles, that is `whole`."""
        return HeatModel(self.whole.detectors, self.folds[group], group) if group in self.folds else self.whole


def inner_cells(tile: Tile) -> Array:
    """Return a mask of a training tile's usable cells, without those along a cut, unless that leaves none."""
    (left, top, right, bottom), (height, width) = tile.box, tile.image_shape
    rows = slice(_CUT if top > 0 else 0, -_CUT if bottom < height else None)
    columns = slice(_CUT if left > 0 else 0, -_CUT if right < width else None)
    inner = np.zeros_like(tile.usable)
    inner[rows, columns] = tile.usable[rows, columns]
    return inner if inner.any() else tile.usable
