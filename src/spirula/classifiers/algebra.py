"""Float64 products of float32 matrices, which may be too wide to convert whole."""

from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array

_PIECE_VALUES = 1 << 24  # converted to float64 at a time


def inner_products(left: Array, right: Array) -> Array:
    """Return ``left @ right.T`` in float64, converting only some columns at a time."""
    if left.dtype == right.dtype == np.float64:
        return np.asarray(left @ right.T)
    step = max(_PIECE_VALUES // max(len(left), len(right), 1), 256)
    products = np.zeros((len(left), len(right)))
    for first in range(0, left.shape[1], step):
        piece = left[:, first : first + step].astype(np.float64, copy=False)
        other = piece if right is left else right[:, first : first + step].astype(np.float64, copy=False)
        products += piece @ other.T
    return products


def gram(views: Sequence[Array]) -> Array:
    """Return the Gram matrix of all the rows of `views`, without ever stacking them whole."""
    columns = used_columns(views)
    rows = sum(map(len, views))
    products = np.zeros((rows, rows))
    for piece in np.array_split(columns, len(columns) * rows // _PIECE_VALUES + 1):
        stacked = np.vstack([each.take(piece, 1) for each in views], dtype=np.float64)
        products += stacked @ stacked.T
    return products


def used_columns(views: Sequence[Array]) -> Array:
    """Return the indices of the columns that are not 0 in every row. Most bins of a long histogram are always 0."""
    used = np.zeros(views[0].shape[1], bool)
    for each in views:
        used |= each.any(axis=0)
    return np.flatnonzero(used)


def squared_norms(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))


def row_space(rows: Array) -> tuple[Array, Array]:
    """Return orthogonal rows with the same span and the same scatter matrix as `rows`, and their squared norms.

    The rows are the principal axes, each times its singular value, in rising order.
    """
    tall = len(rows) > rows.shape[1]
    narrow = rows.T if tall else rows
    eigenvalues, axes = np.linalg.eigh(inner_products(narrow, narrow))
    nonzero = eigenvalues > 1e-14 * eigenvalues.max(initial=0) * len(eigenvalues) ** 0.5
    eigenvalues, axes = eigenvalues[nonzero], axes[:, nonzero].T
    return (axes * np.sqrt(eigenvalues)[:, np.newaxis] if tall else axes @ rows), eigenvalues


def principal_axes(rows: Array, count: int) -> Array:
    """Return at most `count` orthonormal float32 columns that span the `rows`, which must be centred.

    If `count` axes are too few for that, the columns approximately span the leading principal components.
    """
    if rows.shape[1] <= min(len(rows), count):
        return np.eye(rows.shape[1], dtype=np.float32)
    if len(rows) > count:
        # One round of subspace iteration, from a seeded mixture of the rows, comes near enough to the largest axes.
        mixtures = np.random.default_rng(0).standard_normal((count, len(rows)), np.float32) @ rows
        rows = _orthonormal((rows @ mixtures.T).T) @ rows
    return np.ascontiguousarray(_orthonormal(rows).T)


def _orthonormal(rows: Array) -> Array:
    """Return orthonormal rows with the same span, by a Cholesky factorisation.

    A row that nearly depends on the earlier ones comes out shorter than 1, and so does no harm.
    """
    products = inner_products(rows, rows)
    products[np.diag_indices_from(products)] += 1e-9 * products.diagonal().max(initial=0) + 1e-300
    return np.asarray(np.linalg.inv(np.linalg.cholesky(products)) @ rows, np.float32)
