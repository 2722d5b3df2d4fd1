"""Choose LRC's ridge and the weights of a descriptor's parts, from held-out training images alone.

A change is kept only if it clearly helps. So brightness and colour stay out unless the classes need them, and the
model keeps its tolerance to lighting.
"""

import itertools

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.algebra import inner_products
from spirula.classifiers.examples import Examples, members_of
from spirula.classifiers.residuals import held_out_residuals, pool_views

_RIDGES = (1e-5, 1e-6, 1e-4, 1e-3)  # for each row of a class, so that more images never let it rebuild everything
_WEIGHTS = (0.3, 1.0, 3.0)
_SAMPLE_ROWS = 1500
_SOFTNESS = 0.03  # the margin of log residuals within which a decision counts as partly wrong
_LEAST_GAIN = 0.004


def choose_settings(examples: Examples, alpha: float | None) -> tuple[float, dict[str, float]]:
    """`alpha` unless it is given, and each part's weight."""
    rows_a_class = examples.view_counts.sum() / examples.class_count
    ridge = _RIDGES[0] if alpha is None else alpha / rows_a_class
    weights = dict.fromkeys(examples.parts, 0.0)
    if alpha is not None and not weights:
        return alpha, weights
    sample = examples.balanced_sample(int(np.clip(20 * examples.class_count, _SAMPLE_ROWS, 3 * _SAMPLE_ROWS)))
    if examples.class_count == 1 or not sample.checkable.any():
        # With nothing to choose by, another colour is another material, and other lighting is not.
        weights = {part: float(part not in ("contrast", "brightness")) for part in weights}
    else:
        trial = _Trial(sample)
        errors = trial.errors(ridge, weights)
        # The most helpful part first, so that brightness does not stand in for colour.
        parts = sorted(trial.grams, key=lambda part: trial.errors(ridge, weights | {part: 1.0}).mean())
        for part, weight in itertools.product(parts, _WEIGHTS):
            if _is_better(tried := trial.errors(ridge, weights | {part: weight}), errors):
                errors, weights[part] = tried, weight
        for other in _RIDGES[1:] if alpha is None else ():
            if _is_better(tried := trial.errors(other, weights), errors):
                errors, ridge = tried, other
    return float(ridge * rows_a_class) if alpha is None else alpha, weights


def _is_better(tried: Array, errors: Array) -> bool:
    gains = errors - tried
    return bool(gains.mean() > max(_LEAST_GAIN, 1.5 * gains.std() / len(gains) ** 0.5))


class _Trial:
    """Holds each part's inner products, so that a setting costs only small solves."""

    def __init__(self, sample: Examples) -> None:
        self.sample = sample = sample.take(np.argsort(sample.classes, kind="stable"))
        rows = np.vstack(sample.views)
        pieces = {part: rows[:, span].copy() for part, span in sample.parts.items()}
        for span in sample.parts.values():
            rows[:, span] = 0
        self.fixed = inner_products(rows, rows)
        self.grams = {part: inner_products(piece, piece) for part, piece in pieces.items() if piece.any()}

    def errors(self, ridge: float, weights: dict[str, float]) -> Array:
        """For each class's share of each group: near 0 if it is clearly right, near 1 if clearly wrong."""
        sample, counts = self.sample, self.sample.view_counts
        gram = sum((weights[part] ** 2 * each for part, each in self.grams.items() if weights[part]), self.fixed)
        norms, groups = gram.diagonal(), sample.groups.repeat(counts)
        ridge *= norms.sum() / sample.class_count
        spans = [slice(rows[0], rows[-1] + 1) for rows in members_of(sample.classes.repeat(counts))]
        residuals = [
            held_out_residuals(gram[own, own], gram[own].T, norms, ridge, groups[own], groups) for own in spans
        ]
        checkable = sample.checkable
        distances = pool_views(np.transpose(residuals), norms, counts)[checkable]
        right = np.eye(sample.class_count, dtype=bool)[sample.classes[checkable]]
        margins = np.where(right, np.inf, distances).min(axis=1) - distances[right]
        specimens = np.unique((sample.groups * sample.class_count + sample.classes)[checkable], return_inverse=True)[1]
        return np.bincount(specimens, (1 - np.tanh(margins / (2 * _SOFTNESS))) / 2) / np.bincount(specimens)
