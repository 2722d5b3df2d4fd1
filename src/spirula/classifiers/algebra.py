"""Float64 products of float32 matrices, which may be too wide to convert whole."""

from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array

_PIECE_VALUES = 1 << 24


def inner_products(left: Array, right: Array) -> Array:
    """``left @ right.T``."""
    if left.dtype == right.dtype == np.float64:
        return np.asarray(left @ right.T)
    step = max(_PIECE_VALUES // max(len(left), len(right), 1), 256)
    products = np.zeros((len(left), len(right)))
    for first in range(0, left.shape[1], step):
        piece = left[:, first : first + step].astype(np.float64, copy=False)
        products += (
            piece @ (piece if right is left else right[:, first : first + step].astype(np.float64, copy=False)).T
        )
    return products


def gram(views: Sequence[Array]) -> Array:
    """The inner products of all the rows of `views`, which are never stacked whole."""
    columns, rows = used_columns(views), sum(map(len, views))
    products = np.zeros((rows, rows))
    for piece in np.array_split(columns, len(columns) * rows // _PIECE_VALUES + 1):
        stacked = np.vstack([each.take(piece, 1) for each in views], dtype=np.float64)
        products += stacked @ stacked.T
    return products


def used_columns(views: Sequence[Array]) -> Array:
    """Most bins of a long histogram are empty in every image."""
    used = np.zeros(views[0].shape[1], bool)
    for each in views:
        used |= each.any(axis=0)
    return np.flatnonzero(used)


def squared_norms(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))


def row_space(rows: Array) -> tuple[Array, Array]:
    """Orthogonal rows with the same span and the same scatter matrix, and their squared norms."""
    tall = len(rows) > rows.shape[1]
    narrow = rows.T if tall else rows
    powers, axes = np.linalg.eigh(inner_products(narrow, narrow))
    real = powers > 1e-14 * powers.max(initial=0) * len(powers) ** 0.5
    powers, axes = powers[real], axes[:, real].T
    return (axes * np.sqrt(powers)[:, np.newaxis] if tall else axes @ rows), powers


def principal_axes(rows: Array, count: int) -> Array:
    """Orthonormal float32 columns that span the centred `rows` or, if `count` are too few for that, most of them."""
    if rows.shape[1] <= min(len(rows), count):
        return np.eye(rows.shape[1], dtype=np.float32)
    if len(rows) > count:
        # One round of subspace iteration, from a seeded mixture of the rows, comes near enough to the largest axes.
        mixtures = np.random.default_rng(0).standard_normal((count, len(rows)), np.float32) @ rows
        rows = _orthonormal((rows @ mixtures.T).T) @ rows
    return np.ascontiguousarray(_orthonormal(rows).T)


def _orthonormal(rows: Array) -> Array:
    """Rows with the same span. One that the earlier ones nearly span comes out short, and so does no harm."""
    products = inner_products(rows, rows)
    products[np.diag_indices_from(products)] += 1e-9 * products.diagonal().max(initial=0) + 1e-300
    return np.asarray(np.linalg.inv(np.linalg.cholesky(products)) @ rows, np.float32)
