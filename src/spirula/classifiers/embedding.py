"""A short vector for each view, in which what varies within classes counts for less.

Views are centred and projected on their principal axes. Those are turned to the axes of the scatter within classes,
and each is damped by its share of that scatter (within-class covariance normalisation; Hatch, Kajarekar and Stolcke,
Interspeech 2006). A last, large, constant coordinate makes a subspace through the origin act as one through its
class's mean. What the axes leave out of a view stays in its norm, and so in every class's residual.
"""

from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.algebra import principal_axes, used_columns
from spirula.classifiers.base import State
from spirula.classifiers.examples import Examples, count_views, members_of

_SAMPLE_ROWS = 1200  # from which the principal axes are found
_DAMPING = 0.003  # the share of the scatter within classes at which an axis's power is halved
_LIFT = 10.0  # the square of the constant coordinate, over the views' variance
_BATCH_VALUES = 1 << 21


def fit(examples: Examples, count: int) -> tuple[dict[str, Array], Array]:
    """An embedding with at most `count` axes, and the coordinates of all the examples' views."""
    sample = examples.sample_views(_SAMPLE_ROWS)
    centre, columns = sample.mean(axis=0), used_columns([sample])
    axes = principal_axes((sample - centre).take(columns, 1).astype(np.float32, copy=False), count)
    plain, outside = _project(examples.views, centre, columns, axes)
    classes, weights = examples.classes.repeat(examples.view_counts), examples.view_weights
    scatter = np.zeros((axes.shape[1],) * 2, np.float32)
    for rows in members_of(classes):
        deviations = plain[rows] - np.average(plain[rows], 0, weights[rows])
        deviations *= np.sqrt(weights[rows])[:, np.newaxis]
        scatter += deviations.T @ deviations
    powers, turn = np.linalg.eigh(scatter)
    total = np.trace(scatter) + weights @ outside
    gains = (1 + powers.clip(0) / max(_DAMPING * total, 1e-30)) ** np.float32(-0.5)
    coordinates = np.empty((len(plain), len(gains) + 1), np.float32)
    np.matmul(plain, turn * gains, out=coordinates[:, :-1])
    variance = weights @ (np.vecdot(coordinates[:, :-1], coordinates[:, :-1]) + outside) / weights.sum()
    coordinates[:, -1] = lift = np.sqrt(_LIFT * variance) if variance > 0 else np.float32(1)
    axes = (axes @ turn).astype(np.float16)  # they are most of a small model's file
    return {"centre": centre, "columns": columns, "axes": axes, "gains": gains, "lift": np.array(lift)}, coordinates


def apply(state: State, views: Sequence[Array]) -> tuple[Array, Array]:
    """The coordinates of all the views, and the squared length of what those leave out."""
    plain, outside = _project(views, state["centre"], state["columns"], state["axes"])
    return np.hstack([plain * state["gains"], np.full((len(plain), 1), state["lift"], np.float32)]), outside


def variance(state: State) -> float:
    return float(state["lift"]) ** 2 / _LIFT


def _project(views: Sequence[Array], centre: Array, columns: Array, axes: Array) -> tuple[Array, Array]:
    count, step = count_views(views).sum(), max(_BATCH_VALUES // views[0].size, 1)
    # The precision is that of the first examples: float32 for descriptors, and float64 for others who ask for it.
    plain, norms, done = np.empty((count, axes.shape[1]), centre.dtype), np.empty(count, centre.dtype), 0
    for first in range(0, len(views), step):
        rows = np.concatenate(list(views[first : first + step]), dtype=centre.dtype)
        rows -= centre
        place = slice(done, done := done + len(rows))
        np.matmul(rows.take(columns, 1), axes, out=plain[place])
        norms[place] = np.vecdot(rows, rows)
    return plain, (norms - np.vecdot(plain, plain)).clip(0)
