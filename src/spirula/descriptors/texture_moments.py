"""The parts that revision 2 of `texture` appends: statistics of a few thousand scattered pixels of each scale.

``structure`` starts from the circular harmonics of each ring's eight differences, and holds:

- the means, spreads and partial correlations of their strengths, and of the pixel's lead over its surroundings;
- how far their directions agree from ring to ring, and over the whole region, at two and at four times the angle;
- the joint frequencies of six local shapes on three rings (Crosier and Griffin, IJCV 88(3), 2010).

``color texture`` holds the spreads and correlations of lightness, two opposed colours and their gradients, and the
frequencies of the directions in which colour changes. Exposure changes neither part.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spirula.aliases import Array
from spirula.kernels import moments as kernels
from spirula.kernels.moments import CHANGE_SIDE, COLOR_ROWS, LAG, LEAD, ONES, RING_ROWS, RINGS, SHAPES

_SHRINKAGE = 0.1  # of the correlations, before they are inverted
_TINY = np.float32(1e-20)


def _rows(*offsets: int) -> list[int]:
    return [ring * RING_ROWS + offset for offset in offsets for ring in range(RINGS)]


@dataclass(frozen=True, eq=False)
class Sums:
    """What is summed over a region: the products of all pairs of rows within each block, then some histograms."""

    blocks: tuple[list[int], ...]  # each starts with the row of ones, which gives the count and the means
    kinds: Array  # for each histogram, the rows that are its digits
    base: int

    @cached_property
    def pairs(self) -> Array:
        return np.array([pair for rows in self.blocks for pair in itertools.combinations_with_replacement(rows, 2)])

    @property
    def bins(self) -> tuple[int, int]:
        return len(self.kinds), self.base ** self.kinds.shape[1]

    @property
    def size(self) -> int:
        return len(self.pairs) + self.bins[0] * self.bins[1]

    def add(self, measures: Array, edges: Array, out: Array) -> None:
        """Add to each row of `out` the sums of the samples between two `edges`."""
        kernels.add_sums(measures, *self._tiles, self.kinds, self.base, edges, out)

    def means(self, sums: Array) -> tuple[list[Array], Array]:
        """Each block's symmetric matrix of mean products, and the frequencies."""
        means = sums / np.maximum(sums[..., :1], 1)
        return [means.take(places, -1) for places in self._places], means[..., len(self.pairs) :]

    @cached_property
    def _tiles(self) -> tuple[Array, Array]:
        """The blocks' upper triangles in tiles of 3 × 3: the rows that each multiplies, and its products' places."""
        rows, places = [], []
        for block, own in zip(self.blocks, self._places, strict=True):
            spare = -len(block) % 3
            members, upper = np.pad(block, (0, spare)), np.pad(np.triu(own + 1), (0, spare)) - 1
            for i, j in itertools.combinations_with_replacement(range(0, len(block), 3), 2):
                rows.append([*members[i : i + 3], *members[j : j + 3]])
                places.append(upper[i : i + 3, j : j + 3].ravel())
        return np.array(rows, np.uintp), np.array(places)

    @cached_property
    def _places(self) -> list[Array]:
        found, start = [], 0
        for rows in self.blocks:
            places, upper = np.empty((len(rows),) * 2, np.intp), np.triu_indices(len(rows))
            places[upper] = places.T[upper] = start + np.arange(len(upper[0]))
            found.append(places)
            start += len(upper[0])
        return found


_DOUBLED, _QUADRUPLED = (5, 7, 9), (11, 13)
STRUCTURE = Sums(
    (
        [ONES, *_rows(*range(kernels.STRENGTHS)), LEAD, LAG],
        *([ONES, *_rows(*np.add(offsets, axis))] for offsets in (_DOUBLED, _QUADRUPLED) for axis in (0, 1)),
    ),
    np.array([_rows(RING_ROWS - 1)[:3], _rows(RING_ROWS - 1)[1:]]),
    SHAPES,
)
COLOR_TEXTURE = Sums((list(range(COLOR_ROWS - 1)),), np.array([[COLOR_ROWS - 1]]), CHANGE_SIDE**2)
STRUCTURE_SIZE = (22 + 22 + 253) + (12 + 66) + (8 + 28) + 2 * SHAPES**3
SPREADS = slice(22, 44)  # within that part
COLOR_TEXTURE_SIZE = 6 + 15 + CHANGE_SIDE**2


def structure(sums: Array) -> Array:
    """From sums along the last axis to the part of a view."""
    (strengths, *directions), shapes = STRUCTURE.means(sums)
    means, spreads, correlations = _correlations(strengths)
    scale = np.float32(0.65) / np.sqrt((means**2 + spreads**2).mean(axis=-1, keepdims=True) + _TINY)
    # The inverse says which measures go together when all the others are known.
    partial = np.linalg.inv(correlations + np.float32(_SHRINKAGE) * np.eye(means.shape[-1], dtype=np.float32))
    values = [means * scale, spreads * scale, _upper(partial, 0) * np.float32(0.09)]
    for across, down, weight in zip(directions[::2], directions[1::2], (0.4, 0.3), strict=True):
        products = across[..., 1:, 1:] + down[..., 1:, 1:]
        lengths = np.sqrt(products.diagonal(0, -2, -1)) + np.float32(1e-4)
        values.append(np.sqrt(np.hypot(across[..., 0, 1:], down[..., 0, 1:]) / lengths) * np.float32(0.33))
        values.append(_upper(products / lengths[..., np.newaxis] / lengths[..., np.newaxis, :], 1) * np.float32(weight))
    return np.concatenate([*values, np.sqrt(shapes) * np.float32(0.4)], axis=-1)


def color_texture(sums: Array) -> Array:
    [products], changes = COLOR_TEXTURE.means(sums)
    _, spreads, correlations = _correlations(products)
    logs, related = np.log(spreads + np.float32(0.01)) * np.float32(0.06), _upper(correlations, 1) * np.float32(0.08)
    return np.concatenate([logs, related, np.sqrt(changes) * np.float32(0.15)], axis=-1)


def _correlations(products: Array) -> tuple[Array, Array, Array]:
    """The means, spreads and correlations of a block's measures. One that hardly varies is related to none."""
    means, squares = products[..., 0, 1:], products[..., 1:, 1:]
    covariances = squares - means[..., np.newaxis] * means[..., np.newaxis, :]
    spreads = np.sqrt(covariances.diagonal(0, -2, -1).clip(0))
    floor = np.float32(0.01) * np.sqrt(squares.diagonal(0, -2, -1).mean(axis=-1, keepdims=True)) + np.float32(1e-9)
    scales = 1 / (spreads + floor)
    return means, spreads, covariances * scales[..., np.newaxis] * scales[..., np.newaxis, :]


def _upper(matrices: Array, offset: int) -> Array:
    return matrices[..., ~np.tri(matrices.shape[-1], k=offset - 1, dtype=bool)]
