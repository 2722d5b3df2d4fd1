"""LRC's joint vote: a Gaussian kernel ridge regression from every view to its class's indicator."""

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.algebra import inner_products, squared_norms
from spirula.classifiers.base import State
from spirula.classifiers.examples import Examples
from spirula.classifiers.residuals import shared_groups

_ROWS = 5000  # the cost is cubic, so a larger training set is sampled
_RIDGE = 3e-3
_BATCH_VALUES = 1 << 23


def fit(examples: Examples, columns: Array) -> dict[str, Array]:
    from scipy.linalg import cho_factor, cho_solve

    state, system, targets, _ = _system(examples, columns)
    return state | {"duals": cho_solve(cho_factor(system.T, overwrite_a=True, check_finite=False), targets)}


def votes(state: State, rows: Array, norms: Array) -> Array:
    """About 1 for a row's class and 0 for the others."""
    return np.asarray(_kernel(state, rows, norms) @ state["duals"])


def held_out_votes(examples: Examples, columns: Array, rows: Array, norms: Array, query_groups: Array) -> Array:
    """`votes` without each row's group S. With C the system's inverse, the duals a become a − C_·S (C_SS)⁻¹ a_S."""
    from scipy.linalg import inv

    state, system, targets, groups = _system(examples, columns)
    inverse = inv(system.T, overwrite_a=True, check_finite=False).T
    duals = inverse @ targets
    result = np.empty((len(rows), examples.class_count))
    order = np.argsort(query_groups, kind="stable")
    for batch in np.array_split(order, len(rows) * len(groups) // _BATCH_VALUES + 1):
        kernel = _kernel(state, rows[batch], norms[batch])
        found = kernel @ duals
        for left_out, queries in shared_groups(groups, query_groups[batch]):
            change = np.linalg.solve(inverse[left_out[:, :, np.newaxis], left_out[:, np.newaxis, :]], duals[left_out])
            found[queries] -= kernel[queries] @ (inverse[left_out].swapaxes(1, 2) @ change)
        result[batch] = found
    return result


def _system(examples: Examples, columns: Array) -> tuple[dict[str, Array], Array, Array, Array]:
    sample = examples.balanced_sample(_ROWS)
    anchors = np.vstack([views.take(columns, 1) for views in sample.views])
    norms = squared_norms(anchors)
    # Twice the mean squared distance between the anchors.
    width = 4 * (norms.mean() - np.square(anchors.mean(axis=0, dtype=np.float64)).sum())
    state = {"anchors": anchors, "anchor_norms": norms, "width": np.array(max(width, 1e-9 * norms.mean(), 1e-30))}
    system = _kernel(state, anchors, norms)
    system[np.diag_indices_from(system)] += _RIDGE
    targets = np.eye(examples.class_count)[sample.classes.repeat(sample.view_counts)]
    return state, system, targets, sample.groups.repeat(sample.view_counts)


def _kernel(state: State, rows: Array, norms: Array) -> Array:
    exponents = inner_products(rows, state["anchors"])
    exponents -= norms[:, np.newaxis] / 2
    exponents -= state["anchor_norms"] / 2
    exponents *= 2 / state["width"]
    return np.asarray(np.exp(exponents, out=exponents))
