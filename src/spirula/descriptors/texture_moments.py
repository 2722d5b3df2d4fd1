"""The parts that revision 2 of `texture` appends: statistics of a few thousand sampled pixels at each scale.

``structure`` starts from the circular harmonics of the eight differences between a ring and its centre. It holds:

- the means, standard deviations and partial correlations of the harmonics' magnitudes, and of how far the pixel lies
  above (its *lead*) or below (its *lag*) the local mean;
- how well the harmonics' directions agree from ring to ring, and over the whole region. The angles are doubled or
  quadrupled first, so that opposite or perpendicular directions agree;
- the joint frequencies of six local shapes on three rings (Crosier and Griffin, IJCV 88(3), 2010).

``color texture`` holds the standard deviations and correlations of lightness, two opponent colours and their gradients,
and a histogram of the directions in which colour changes. Exposure changes neither part.

`kernels.moments` computes the *measures*: an array with a row for each quantity and a column for each sampled pixel.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spirula.aliases import Array
from spirula.kernels import moments as kernels
from spirula.kernels.moments import CHANGE_SIDE, COLOR_ROWS, LAG, LEAD, ONES, RING_ROWS, RINGS, SHAPES

_SHRINKAGE = 0.1  # added to the diagonal of the correlations before they are inverted
_TINY = np.float32(1e-20)


def _rows(*offsets: int) -> list[int]:
    """Return the rows of the measures at these offsets within each ring's rows, with the rings varying fastest."""
    return [ring * RING_ROWS + offset for offset in offsets for ring in range(RINGS)]


@dataclass(frozen=True, eq=False)
class Sums:
    """Defines the sums that are kept for a region, from which its moments follow.

    They are the products of all pairs of measures within each block, followed by some histograms. Unlike moments, the
    sums of two regions can simply be added.
    """

    blocks: tuple[
        list[int], ...
    ]  # lists of rows. Each starts with the row of ones, which gives the count and the means
    kinds: Array  # for each histogram, the rows whose values are the digits of its bin number
    base: int  # the number of values that such a digit can have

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
        """Add the sums of the samples from `edges[i]` up to `edges[i + 1]` to row i of `out`."""
        kernels.add_sums(measures, *self._tiles, self.kinds, self.base, edges, out)

    def means(self, sums: Array) -> tuple[list[Array], Array]:
        """Divide sums by the count. Return each block's symmetric matrix of mean products, and then the histograms."""
        means = sums / np.maximum(sums[..., :1], 1)
        return [means.take(indices, -1) for indices in self._indices], means[..., len(self.pairs) :]

    @cached_property
    def _tiles(self) -> tuple[Array, Array]:
        """The upper triangle of each block, cut into tiles of 3 × 3 products, which the kernel computes together.

        For each tile it gives the six rows to multiply, and the index of each product in the sums, or −1 to drop it.
        """
        rows, indices = [], []
        for block, own in zip(self.blocks, self._indices, strict=True):
            spare = -len(block) % 3
            members, upper = np.pad(block, (0, spare)), np.pad(np.triu(own + 1), (0, spare)) - 1
            for i, j in itertools.combinations_with_replacement(range(0, len(block), 3), 2):
                rows.append([*members[i : i + 3], *members[j : j + 3]])
                indices.append(upper[i : i + 3, j : j + 3].ravel())
        return np.array(rows, np.uintp), np.array(indices)

    @cached_property
    def _indices(self) -> list[Array]:
        """For each block, a symmetric matrix with the index in the sums of each pair's product."""
        matrices, start = [], 0
        for rows in self.blocks:
            indices, upper = np.empty((len(rows),) * 2, np.intp), np.triu_indices(len(rows))
            indices[upper] = indices.T[upper] = start + np.arange(len(upper[0]))
            matrices.append(indices)
            start += len(upper[0])
        return matrices


# The offsets within a ring's rows of the directions' x components. Each y component is in the next row.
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
# The means, deviations and partial correlations of 22 magnitudes; the coherences and pairwise agreements of 12 doubled
# and of 8 quadrupled directions; and two histograms of shapes.
STRUCTURE_SIZE = (22 + 22 + 253) + (12 + 66) + (8 + 28) + 2 * SHAPES**3
SPREADS = slice(22, 44)  # where the standard deviations lie within "structure"
COLOR_TEXTURE_SIZE = 6 + 15 + CHANGE_SIDE**2


def structure(sums: Array) -> Array:
    """Turn the sums of `STRUCTURE`, along the last axis, into the part "structure"."""
    (strengths, *directions), shapes = STRUCTURE.means(sums)
    means, spreads, correlations = _correlations(strengths)
    scale = np.float32(0.65) / np.sqrt((means**2 + spreads**2).mean(axis=-1, keepdims=True) + _TINY)
    # The inverse holds the partial correlations, which say how two measures are related when all the others are fixed.
    partial = np.linalg.inv(correlations + np.float32(_SHRINKAGE) * np.eye(means.shape[-1], dtype=np.float32))
    values = [means * scale, spreads * scale, _upper(partial, 0) * np.float32(0.09)]
    for across, down, weight in zip(directions[::2], directions[1::2], (0.4, 0.3), strict=True):
        products = across[..., 1:, 1:] + down[..., 1:, 1:]
        lengths = np.sqrt(products.diagonal(0, -2, -1)) + np.float32(1e-4)
        values.append(np.sqrt(np.hypot(across[..., 0, 1:], down[..., 0, 1:]) / lengths) * np.float32(0.33))
        values.append(_upper(products / lengths[..., np.newaxis] / lengths[..., np.newaxis, :], 1) * np.float32(weight))
    return np.concatenate([*values, np.sqrt(shapes) * np.float32(0.4)], axis=-1)


def color_texture(sums: Array) -> Array:
    """Turn the sums of `COLOR_TEXTURE`, along the last axis, into the part "color texture"."""
    [products], changes = COLOR_TEXTURE.means(sums)
    _, spreads, correlations = _correlations(products)
    logs = np.log(spreads + np.float32(0.01)) * np.float32(0.06)
    related = _upper(correlations, 1) * np.float32(0.08)
    return np.concatenate([logs, related, np.sqrt(changes) * np.float32(0.15)], axis=-1)


def _correlations(products: Array) -> tuple[Array, Array, Array]:
    """Return the means, standard deviations and correlations of a block's measures.

    A floor is added to each deviation, so that a measure which hardly varies is correlated with nothing.
    """
    means, squares = products[..., 0, 1:], products[..., 1:, 1:]
    covariances = squares - means[..., np.newaxis] * means[..., np.newaxis, :]
    spreads = np.sqrt(covariances.diagonal(0, -2, -1).clip(0))
    floor = np.float32(0.01) * np.sqrt(squares.diagonal(0, -2, -1).mean(axis=-1, keepdims=True)) + np.float32(1e-9)
    scales = 1 / (spreads + floor)
    return means, spreads, covariances * scales[..., np.newaxis] * scales[..., np.newaxis, :]


def _upper(matrices: Array, offset: int) -> Array:
    return matrices[..., ~np.tri(matrices.shape[-1], k=offset - 1, dtype=bool)]
