"""LRC's joint vote: a kernel ridge regression, with a Gaussian kernel, from each view to its one-hot class.

The basis functions sit on a sample of the views, the *anchors*, and are fitted to all the views (Nyström's method). So
the time grows only linearly with the number of views.
"""

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.base import State
from spirula.classifiers.examples import Examples

_RIDGE = 1e-2
_WIDTH = 6.0  # the kernel is exp(−distance² / width), and the width is this times the anchors' variance
_JITTER = 1e-4  # added to the diagonal of the anchors' kernel matrix, which may be singular
_BATCH = 2048


def fit(examples: Examples, rows: Array, count: int) -> dict[str, Array]:
    """Return the fitted arrays, with at most `count` anchors. `rows` are the examples' views, in any coordinates."""
    from scipy.sparse import csr_array

    anchors = rows[examples.sample_indices(count)]
    norms = np.vecdot(anchors, anchors, dtype=np.float64)
    width = _WIDTH * anchors.var(axis=0, dtype=np.float64).sum()
    state = {"anchors": anchors, "anchor_norms": norms, "width": np.array(max(width, 1e-9 * norms.mean(), 1e-30))}
    classes = examples.classes.repeat(examples.view_counts)
    weights = examples.view_weights
    weights *= len(weights) / weights.sum()
    anchors64 = anchors.astype(np.float64)
    system = _kernel(state | {"anchors": anchors64}, anchors64, norms)
    if len(anchors) == len(rows):  # every view is an anchor, so this is exact kernel ridge regression
        system[np.diag_indices_from(system)] += _RIDGE / weights
        return state | {"duals": np.linalg.solve(system, np.eye(examples.class_count)[classes]).astype(rows.dtype)}
    system[np.diag_indices_from(system)] += _JITTER
    system *= _RIDGE
    targets = np.zeros((examples.class_count, len(system)))
    for first in range(0, len(rows), _BATCH):
        batch = rows[first : first + _BATCH]
        roots = np.sqrt(weights[first : first + _BATCH], dtype=np.float64)
        features = _kernel(state, batch, np.vecdot(batch, batch)) * roots[:, np.newaxis]
        system += features.T @ features
        positions = classes[first : first + _BATCH], np.arange(len(batch))
        targets += csr_array((roots, positions), (len(targets), len(batch))) @ features
    return state | {"duals": np.linalg.solve(system, targets.T).astype(rows.dtype)}


def votes(state: State, rows: Array, norms: Array) -> Array:
    """Return an array of shape (rows, classes), which is near 1 for a row's class and near 0 for the others.

    `norms` are the rows' squared norms.
    """
    return np.asarray(_kernel(state, rows, norms) @ state["duals"])


def _kernel(state: State, rows: Array, norms: Array) -> Array:
    exponents = rows @ state["anchors"].T
    exponents -= (norms / 2).astype(exponents.dtype)[:, np.newaxis]
    exponents -= (state["anchor_norms"] / 2).astype(exponents.dtype)
    exponents *= 2 / float(state["width"])
    return np.asarray(np.exp(exponents, out=exponents))
