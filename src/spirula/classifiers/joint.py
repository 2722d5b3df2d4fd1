"""LRC's joint vote: a Gaussian kernel ridge regression from every view to its class's indicator.

The kernel is centred on a sample of the views, and fitted to all of them (Nyström's method), so the time grows only in
step with their number.
"""

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.base import State
from spirula.classifiers.examples import Examples

_RIDGE = 1e-2
_WIDTH = 6.0  # over the variance of the views
_JITTER = 1e-4
_BATCH = 2048


def fit(examples: Examples, rows: Array, count: int) -> dict[str, Array]:
    """`rows` are the examples' views, in any coordinates. The kernel is centred on at most `count` of them."""
    from scipy.sparse import csr_array

    anchors = rows[examples.sample_places(count)]
    norms = np.vecdot(anchors, anchors, dtype=np.float64)
    width = _WIDTH * anchors.var(axis=0, dtype=np.float64).sum()
    state = {"anchors": anchors, "anchor_norms": norms, "width": np.array(max(width, 1e-9 * norms.mean(), 1e-30))}
    weights, classes = examples.view_weights, examples.classes.repeat(examples.view_counts)
    weights *= len(weights) / weights.sum()
    wide = anchors.astype(np.float64)
    system = _kernel(state | {"anchors": wide}, wide, norms)
    if len(anchors) == len(rows):
        system[np.diag_indices_from(system)] += _RIDGE / weights
        return state | {"duals": np.linalg.solve(system, np.eye(examples.class_count)[classes]).astype(rows.dtype)}
    system[np.diag_indices_from(system)] += _JITTER
    system *= _RIDGE
    targets = np.zeros((examples.class_count, len(system)))
    for first in range(0, len(rows), _BATCH):
        batch, roots = rows[first : first + _BATCH], np.sqrt(weights[first : first + _BATCH], dtype=np.float64)
        features = _kernel(state, batch, np.vecdot(batch, batch)) * roots[:, np.newaxis]
        system += features.T @ features
        places = classes[first : first + _BATCH], np.arange(len(batch))
        targets += csr_array((roots, places), (len(targets), len(batch))) @ features
    return state | {"duals": np.linalg.solve(system, targets.T).astype(rows.dtype)}


def votes(state: State, rows: Array, norms: Array) -> Array:
    """About 1 for a row's class and 0 for the others."""
    return np.asarray(_kernel(state, rows, norms) @ state["duals"])


def _kernel(state: State, rows: Array, norms: Array) -> Array:
    exponents = rows @ state["anchors"].T
    exponents -= (norms / 2).astype(exponents.dtype)[:, np.newaxis]
    exponents -= (state["anchor_norms"] / 2).astype(exponents.dtype)
    exponents *= 2 / float(state["width"])
    return np.asarray(np.exp(exponents, out=exponents))
