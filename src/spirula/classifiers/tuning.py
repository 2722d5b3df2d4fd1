"""Choose the weights of a descriptor's parts, by leave-one-group-out cross-validation on the training images.

Every part starts at 0, and a change is kept only if it helps by more than chance would. So brightness and colour stay
out unless the classes need them, and the model keeps its tolerance to lighting.
"""

import itertools
from dataclasses import replace

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.algebra import inner_products
from spirula.classifiers.examples import Examples, groups_per_class, members_of
from spirula.classifiers.residuals import held_out_residuals, pool_views

_RIDGE = 1e-5  # for each row of a class, so that more images never let it reconstruct everything
# The weights that are tried. Each comes with the least gain, and the number of standard errors, by which it must beat
# the best setting so far.
_WEIGHTS = ((1.0, 0.003, 0.5), (0.3, 0.004, 1.5), (3.0, 0.04, 3.0))
_HIGH_ERROR = 0.02  # above this mean error, the patterns alone do not settle the class
# A few specimens may share a colour or a lighting by chance, which the next specimen will not. So with at most this
# many groups in a usual class, a weight needs a larger gain and more standard errors.
_FEW_SPECIMENS = 8
_SPECIMEN_GAIN = 0.1
_SPECIMEN_STANDARD_ERRORS = 2.5
_SAMPLE_ROWS = 1500
_SAMPLE_CLASSES = 50
_SOFTNESS = 0.03  # a decision whose margin in log residuals is within about this counts as partly wrong


def choose_weights(examples: Examples, alpha: float | None) -> dict[str, float]:
    """Return each part's weight, for LRC with the ridge `alpha`, or with the default ridge for None."""
    fixed = examples.fixed_weights
    weights = dict.fromkeys(examples.parts, 0.0) | fixed
    if weights.keys() == fixed.keys():
        return weights
    ridge = _RIDGE if alpha is None else alpha * examples.class_count / examples.view_counts.sum()
    sample = _some_classes(examples).balanced_sample(_SAMPLE_ROWS)
    if examples.class_count == 1 or not sample.checkable.any():
        # Nothing can be validated. Assume that another colour means another material, and that other lighting does not.
        return {part: 0.0 if part in ("contrast", "brightness") else 1.0 for part in weights} | fixed
    groups = groups_per_class(examples.classes, examples.groups)
    has_few_specimens = np.median(groups) <= _FEW_SPECIMENS and len(examples) >= 3 * groups.sum()
    validation = _CrossValidation(sample)
    errors = validation.errors(ridge, weights)
    # The most helpful part is tried first, so that brightness does not stand in for colour. The texture of the colours
    # must not stand in for colour either, so it comes last.
    parts = sorted(
        (part for part in validation.grams if part not in fixed),
        key=lambda part: (part == "color texture", validation.errors(ridge, weights | {part: 1.0}).mean()),
    )
    if has_few_specimens:  # then contrast, which is the safest, has the first chance
        parts.sort(key=lambda part: part != "contrast")
    for part, (weight, least_gain, standard_errors) in itertools.product(parts, _WEIGHTS):
        tried = validation.errors(ridge, weights | {part: weight})
        gains = errors - tried
        standard_error = gains.std() / len(gains) ** 0.5
        # Exposure does not change contrast, so where the patterns leave many errors it is kept unless it does harm.
        is_harmless = (
            (part, weight) == ("contrast", 1) and errors.mean() > _HIGH_ERROR and gains.mean() > -standard_error
        )
        if has_few_specimens:
            least_gain = max(least_gain, _SPECIMEN_GAIN)
            standard_errors = max(standard_errors, _SPECIMEN_STANDARD_ERRORS)
        if is_harmless or gains.mean() > max(least_gain, standard_errors * standard_error):
            errors = tried
            weights[part] = weight
    return weights


def _some_classes(examples: Examples) -> Examples:
    """Return the examples of a seeded sample of the classes, if there are many classes."""
    if examples.class_count <= _SAMPLE_CLASSES:
        return examples
    chosen = np.random.default_rng(0).permutation(examples.class_count)[:_SAMPLE_CLASSES]
    some = examples.take(np.isin(examples.classes, chosen))
    return replace(some, classes=np.unique(some.classes, return_inverse=True)[1], class_count=_SAMPLE_CLASSES)


class _CrossValidation:
    """Holds the Gram matrix of each part, so that trying a set of weights costs only small linear solves."""

    def __init__(self, sample: Examples) -> None:
        self.sample = sample = sample.take(np.argsort(sample.classes, kind="stable"))
        rows = np.vstack(sample.views)
        pieces = {part: rows[:, span].copy() for part, span in sample.parts.items()}
        for span in sample.parts.values():
            rows[:, span] = 0
        self.fixed = inner_products(rows, rows)
        self.grams = {part: inner_products(piece, piece) for part, piece in pieces.items() if piece.any()}

    def errors(self, ridge: float, weights: dict[str, float]) -> Array:
        """Return a soft error for each group within each class: near 0 if clearly right, near 1 if clearly wrong."""
        sample, counts = self.sample, self.sample.view_counts
        gram = sum((weights[part] ** 2 * each for part, each in self.grams.items() if weights[part]), self.fixed)
        norms = gram.diagonal()
        groups = sample.groups.repeat(counts)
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
