"""Detectors for parts that are not textures: the distance of each DINOv2 patch token from the nearest good one."""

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
_SIDE = 448  # pixels, to which a usual training image is scaled
_ZOOMS = 0.4, 3.5  # the least and the greatest factor of that scaling
_DEPTHS = 1, 2, 3  # which of the four layers that `Dinov2.patches` gives are used; each is one detector
_PROTOTYPES = 1024
_POSITIONS = 12_000  # tokens that the prototypes are chosen from
_RIDGE = 10.0


@dataclass(frozen=True)
class NetworkDetectors:
    """Implements `heat.Detectors`."""

    zoom: float
    prototypes: list[Prototypes]
    # The training tiles' tokens, by the digests of their pixels, since training needs each tile's three times.
    cached_tokens: dict[bytes, Array] = field(default_factory=dict, repr=False)

    name: ClassVar[str] = "dinov2"
    is_quick: ClassVar[bool] = False
    context: ClassVar[float] = 0  # a token already depends on its surroundings
    sample_side: ClassVar[int] = 1280

    @classmethod
    def fit(cls, samples: Sequence[Sample], groups: Sequence[int]) -> Self:
        side = np.median([np.prod(shape_of(each.tile.box)) ** 0.5 for each in samples])
        found = cls(float(np.clip(_SIDE / side, *_ZOOMS)), [])
        random = np.random.default_rng(0)
        positions = []
        for tile, _, _ in samples:
            tokens = found._tokens(tile)
            found.cached_tokens[_digest(tile)] = tokens
            usable = cv2.resize(tile.usable.view(np.uint8), tokens.shape[:1:-1], interpolation=cv2.INTER_NEAREST_EXACT)
            chosen = random.permutation(np.flatnonzero(usable))[: _POSITIONS // len(samples)]
            positions.append(tokens.reshape(*tokens.shape[:2], -1)[..., chosen].astype(np.float32))
        found.prototypes.extend(
            Prototypes.fit(each, groups, _PROTOTYPES, _RIDGE, 1e-4) for each in zip(*positions, strict=True)
        )
        return found

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(float(arrays["zoom"]), [Prototypes.from_arrays(section(arrays, str(depth))) for depth in _DEPTHS])

    def as_arrays(self) -> dict[str, Array]:
        by_depth = zip(_DEPTHS, self.prototypes, strict=True)
        arrays = {f"{depth}/{key}": each for depth, own in by_depth for key, each in own._asdict().items()}
        return arrays | {"zoom": np.array(self.zoom)}

    @property
    def tile_side(self) -> int:
        return 32 * round(_SIDE / self.zoom / 32)

    @property
    def halo(self) -> int:
        return 32 * max(round(self.tile_side / 160), 1)

    @property
    def floors(self) -> Array:
        return np.full(len(_DEPTHS), 0.1)

    def measure(self, tile: Tile, held_out_group: int | None = None) -> Array:
        tokens = self.cached_tokens.get(_digest(tile)) if held_out_group is not None else None
        if tokens is None:
            tokens = self._tokens(tile)
        measures = np.zeros((len(_DEPTHS), *(side // CELL for side in tile.values.shape[1:])), np.float32)
        height, width = tile.usable.shape
        for prototypes, own, out in zip(self.prototypes, tokens, measures, strict=True):
            distances = prototypes.distances(own.astype(np.float32), held_out_group)
            out[:height, :width] = cv2.resize(cv2.GaussianBlur(distances, (3, 3), 0.5), (width, height))
        return measures

    def _tokens(self, tile: Tile) -> Array:
        """Return the tile's tokens, each of unit length, with the shape (depths, features, rows, columns)."""
        height, width = shape_of(tile.box)
        values = tile.values[:, :height, :width]
        if len(values) != 3:  # the network takes RGB, so neighbouring bands are averaged into three
            values = np.stack([each.mean(axis=0) for each in np.array_split(values.repeat(3, axis=0), 3)])
        picture = np.rint(np.moveaxis(values, 0, 2).clip(0, 1) * 255).astype(np.uint8)
        tokens = Dinov2(revision=2).patches(picture, self.zoom)[:, :, _DEPTHS]
        return np.asarray(
            (tokens / np.linalg.norm(tokens, axis=-1, keepdims=True)).transpose(2, 3, 0, 1), np.float16, order="C"
        )


def _digest(tile: Tile) -> bytes:
    return hashlib.sha1(np.ascontiguousarray(tile.values).data, usedforsecurity=False).digest()
