"""Detectors on the patches of DINOv2, for parts that are not textures: each is compared with the nearest good ones."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.baselines.dinov2 import Dinov2
from spirula.dense.boxes import shape_of
from spirula.descriptors.record import section
from spirula.inspection.prototypes import Prototypes
from spirula.inspection.tiles import CELL, Sample, Tile

# These were chosen on AITEX, DAGM and magnetic tiles.
_SIDE = 448  # pixels, to which a usual image is brought
_ZOOMS = 0.4, 3.5
_DEPTHS = 1, 2, 3  # of the four that the network gives
_PROTOTYPES, _PLACES = 1024, 12_000
_RIDGE = 10.0


@dataclass(frozen=True)
class NetworkDetectors:
    zoom: float
    prototypes: list[Prototypes]
    # The samples' tokens, by the digests of their pixels. Training looks at each sample three times.
    known: dict[bytes, Array] = field(default_factory=dict, repr=False)

    name: ClassVar[str] = "dinov2"
    is_quick: ClassVar[bool] = False
    context: ClassVar[float] = 0  # a patch has seen its surroundings already
    sample_side: ClassVar[int] = 1280

    @classmethod
    def fit(cls, samples: Sequence[Sample], groups: Sequence[int]) -> Self:
        side = np.median([np.prod(shape_of(each.tile.box)) ** 0.5 for each in samples])
        found, random = cls(float(np.clip(_SIDE / side, *_ZOOMS)), []), np.random.default_rng(0)
        places = []
        for tile, _, _ in samples:
            found.known[_digest(tile)] = tokens = found._tokens(tile)
            usable = cv2.resize(tile.usable.view(np.uint8), tokens.shape[:1:-1], interpolation=cv2.INTER_NEAREST_EXACT)
            chosen = random.permutation(np.flatnonzero(usable))[: _PLACES // len(samples)]
            places.append(tokens.reshape(*tokens.shape[:2], -1)[..., chosen].astype(np.float32))
        found.prototypes.extend(
            Prototypes.fit(each, groups, _PROTOTYPES, _RIDGE, 1e-4) for each in zip(*places, strict=True)
        )
        return found

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(float(arrays["zoom"]), [Prototypes.from_arrays(section(arrays, str(depth))) for depth in _DEPTHS])

    def as_arrays(self) -> dict[str, Array]:
        by_depth = zip(_DEPTHS, self.prototypes, strict=True)
        return {f"{depth}/{key}": each for depth, own in by_depth for key, each in own._asdict().items()} | {
            "zoom": np.array(self.zoom)
        }

    @property
    def tile_side(self) -> int:
        return 32 * round(_SIDE / self.zoom / 32)

    @property
    def halo(self) -> int:
        return 32 * max(round(self.tile_side / 160), 1)

    @property
    def floors(self) -> Array:
        return np.full(len(_DEPTHS), 0.1)

    def measure(self, tile: Tile, without: int | None = None) -> Array:
        tokens = self.known.get(_digest(tile)) if without is not None else None
        tokens = self._tokens(tile) if tokens is None else tokens
        measures = np.zeros((len(_DEPTHS), *(side // CELL for side in tile.values.shape[1:])), np.float32)
        height, width = tile.usable.shape
        for prototypes, own, out in zip(self.prototypes, tokens, measures, strict=True):
            distances = prototypes.distances(own.astype(np.float32), without)
            out[:height, :width] = cv2.resize(cv2.GaussianBlur(distances, (3, 3), 0.5), (width, height))
        return measures

    def _tokens(self, tile: Tile) -> Array:
        """Of unit length, with the shape (depths, values, rows, columns)."""
        height, width = shape_of(tile.box)
        values = tile.values[:, :height, :width]
        if len(values) != 3:  # a network for pictures sees other bands as three means of neighbours
            values = np.stack([each.mean(axis=0) for each in np.array_split(values.repeat(3, axis=0), 3)])
        picture = np.rint(np.moveaxis(values, 0, 2).clip(0, 1) * 255).astype(np.uint8)
        tokens = Dinov2(revision=2).patches(picture, self.zoom)[:, :, _DEPTHS]
        return np.asarray(
            (tokens / np.linalg.norm(tokens, axis=-1, keepdims=True)).transpose(2, 3, 0, 1), np.float16, order="C"
        )


def _digest(tile: Tile) -> bytes:
    return hashlib.sha1(np.ascontiguousarray(tile.values).data, usedforsecurity=False).digest()
