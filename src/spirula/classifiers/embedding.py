"""Embed each view in a few hundred dimensions, in which what varies within classes counts for less.

Views are centred and projected on their principal axes. Those are rotated to the eigenvectors of the within-class
scatter, and each is damped according to its share of that scatter (within-class covariance normalisation; Hatch,
Kajarekar and Stolcke, Interspeech 2006). A large constant is appended as a last coordinate, the *lift*. It acts as an
intercept: a class's subspace through the origin then behaves like an affine one through the class's mean. The part of
a view that lies outside the axes stays in its norm, and so adds to the residual of every class.
"""

from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.algebra import principal_axes, used_columns
from spirula.classifiers.base import State
from spirula.classifiers.examples import Examples, count_views, members_of

_SAMPLE_ROWS = 1200  # views from which the principal axes are found
_DAMPING = 0.003  # an axis with this share of the within-class scatter has its variance halved
_LIFT = 10.0  # the square of the constant coordinate, divided by the views' variance
_BATCH_VALUES = 1 << 21


def fit(examples: Examples, count: int) -> tuple[dict[str, Array], Array]:
    """Return the state of an embedding with at most `count` axes, and the coordinates of all the examples' views."""
    sample = examples.sample_views(_SAMPLE_ROWS)
    centre = sample.mean(axis=0)
    columns = used_columns([sample])
    axes = principal_axes((sample - centre).take(columns, 1).astype(np.float32, copy=False), count)
    projected, outside = _project(examples.views, centre, columns, axes)
    classes = examples.classes.repeat(examples.view_counts)
    weights = examples.view_weights
    scatter = np.zeros((axes.shape[1],) * 2, np.float32)
    for rows in members_of(classes):
        deviations = projected[rows] - np.average(projected[rows], 0, weights[rows])
        deviations *= np.sqrt(weights[rows])[:, np.newaxis]
        scatter += deviations.T @ deviations
    eigenvalues, rotation = np.linalg.eigh(scatter)
    total = np.trace(scatter) + weights @ outside
    gains = (1 + eigenvalues.clip(0) / max(_DAMPING * total, 1e-30)) ** np.float32(-0.5)
    coordinates = np.empty((len(projected), len(gains) + 1), np.float32)
    np.matmul(projected, rotation * gains, out=coordinates[:, :-1])
    variance = weights @ (np.vecdot(coordinates[:, :-1], coordinates[:, :-1]) + outside) / weights.sum()
    lift = np.sqrt(_LIFT * variance) if variance > 0 else np.float32(1)
    coordinates[:, -1] = lift
    axes = (axes @ rotation).astype(np.float16)  # in half precision, since they are most of a small model's file
    return {"centre": centre, "columns": columns, "axes": axes, "gains": gains, "lift": np.array(lift)}, coordinates


def apply(state: State, views: Sequence[Array]) -> tuple[Array, Array]:
    """Return the coordinates of all the views, and the squared norm of each view's part outside the axes."""
    projected, outside = _project(views, state["centre"], state["columns"], state["axes"])
    return np.hstack([projected * state["gains"], np.full((len(projected), 1), state["lift"], np.float32)]), outside


def variance(state: State) -> float:
    """Return the total variance of the embedded training views."""
    return float(state["lift"]) ** 2 / _LIFT


def _project(views: Sequence[Array], centre: Array, columns: Array, axes: Array) -> tuple[Array, Array]:
    """Return the centred views' coordinates along `axes`, and the squared norm of what those leave out."""
    count = count_views(views).sum()
    step = max(_BATCH_VALUES // views[0].size, 1)
    # The precision is that of the training vectors: float32 from descriptors, and perhaps float64 from scikit-learn.
    projected = np.empty((count, axes.shape[1]), centre.dtype)
    norms = np.empty(count, centre.dtype)
    done = 0
    for first in range(0, len(views), step):
        rows = np.concatenate(list(views[first : first + step]), dtype=centre.dtype)
        rows -= centre
        batch = slice(done, done + len(rows))
        np.matmul(rows.take(columns, 1), axes, out=projected[batch])
        norms[batch] = np.vecdot(rows, rows)
        done += len(rows)
    return projected, (norms - np.vecdot(projected, projected)).clip(0)
