"""Choose the weights of a descriptor's parts, from held-out training images alone.

A change is kept only if it helps by more than chance would. So brightness and colour stay out unless the classes need
them, and the model keeps its tolerance to lighting.
"""

import itertools
from dataclasses import replace

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.algebra import inner_products
from spirula.classifiers.examples import Examples, groups_per_class, members_of
from spirula.classifiers.residuals import held_out_residuals, pool_views

_RIDGE = 1e-5  # for each row of a class, so that more images never let it rebuild everything
# Each weight, with the least gain and the standard errors by which it must beat the best so far.
_WEIGHTS = ((1.0, 0.003, 0.5), (0.3, 0.004, 1.5), (3.0, 0.04, 3.0))
_DOUBTFUL = 0.02  # the mean error from which the patterns leave real doubt
# A few specimens may share a colour or a lighting by chance, which the next one will not.
_FEW_SPECIMENS, _SPECIMEN_GAIN, _SPECIMEN_SURENESS = 8, 0.1, 2.5
_SAMPLE_ROWS = 1500
_SAMPLE_CLASSES = 50
_SOFTNESS = 0.03  # the margin of log residuals within which a decision counts as partly wrong


def choose_weights(examples: Examples, alpha: float | None) -> dict[str, float]:
    """Each part's weight, for LRC with that ridge."""
    weights, fixed = dict.fromkeys(examples.parts, 0.0) | examples.fixed_weights, examples.fixed_weights
    if weights.keys() == fixed.keys():
        return weights
    ridge = _RIDGE if alpha is None else alpha * examples.class_count / examples.view_counts.sum()
    sample = _some_classes(examples).balanced_sample(_SAMPLE_ROWS)
    if examples.class_count == 1 or not sample.checkable.any():
        # With nothing to choose by, another colour is another material, and other lighting is not.
        return {part: float(part not in ("contrast", "brightness")) for part in weights} | fixed
    groups = groups_per_class(examples.classes, examples.groups)
    has_few_specimens = np.median(groups) <= _FEW_SPECIMENS and len(examples) >= 3 * groups.sum()
    trial = _Trial(sample)
    errors = trial.errors(ridge, weights)
    # The most helpful part first, so that brightness does not stand in for colour. Nor should colour's texture.
    parts = sorted(
        (part for part in trial.grams if part not in fixed),
        key=lambda part: (part == "color texture", trial.errors(ridge, weights | {part: 1.0}).mean()),
    )
    if has_few_specimens:  # then contrast, which is the safest, has the first chance
        parts.sort(key=lambda part: part != "contrast")
    for part, (weight, least, sureness) in itertools.product(parts, _WEIGHTS):
        gains = errors - (tried := trial.errors(ridge, weights | {part: weight}))
        doubt = gains.std() / len(gains) ** 0.5
        # Exposure does not change contrast, so where the patterns leave real doubt it is kept unless it does harm.
        is_harmless = (part, weight) == ("contrast", 1) and errors.mean() > _DOUBTFUL and gains.mean() > -doubt
        if has_few_specimens:
            least, sureness = max(least, _SPECIMEN_GAIN), max(sureness, _SPECIMEN_SURENESS)
        if is_harmless or gains.mean() > max(least, sureness * doubt):
            errors, weights[part] = tried, weight
    return weights


def _some_classes(examples: Examples) -> Examples:
    if examples.class_count <= _SAMPLE_CLASSES:
        return examples
    chosen = np.random.default_rng(0).permutation(examples.class_count)[:_SAMPLE_CLASSES]
    some = examples.take(np.isin(examples.classes, chosen))
    return replace(some, classes=np.unique(some.classes, return_inverse=True)[1], class_count=_SAMPLE_CLASSES)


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
