"""Choose how to learn the marks, by two-fold cross-validation on them.

The method that looks least far around a pixel draws the sharpest borders. So the candidates are tried in that order,
and the first is kept unless a later one is clearly more accurate.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import Channels
from spirula.maps.marks.features import STEPS
from spirula.maps.marks.methods import NEAR_LEVELS, Method, Structure, Textures
from spirula.maps.marks.samples import Samples, TrainingSamples
from spirula.maps.structure.pyramid import LEVELS

# These were chosen on the Outex mosaics, NASA's micrographs, and mosaics made from KTH-TIPS and UIUC.
_OWN_VALUES = Structure(1, values_only=True)
_NEAR_VALUES = Structure(NEAR_LEVELS, values_only=True)
_FOR_STROKES: tuple[Method, ...] = _OWN_VALUES, _NEAR_VALUES, Textures(1), Structure(5), Textures(2), Textures(4)
_FOR_FULL_LABELS: tuple[Method, ...] = Structure(NEAR_LEVELS), Structure(LEVELS), *map(Textures, STEPS)
# Strokes avoid the borders, so they flatter a method that looks only at the pixel, or far beyond it. These three
# correct for that.
_MOST_NEAR_ERROR = 0.1  # If the values near a pixel give a higher error, values alone are not used.
_NEAR_BONUS = 0.03  # is taken off the error of the values near a pixel
_STEP_PENALTIES = {1: 0.0, 2: 0.02, 4: 0.1}  # are added to the error of textures, for each factor of shrinking
_CHANCE = 0.7  # Textures are ruled out if their error is at least this share of the error of guessing.
_TOLERANCE, _RELATIVE_TOLERANCE = 0.005, 0.1  # by which the error of the chosen method may exceed the least
_STROKE_ROWS, _FULL_LABEL_ROWS = 1200, 6000  # the most samples that are used here
_RANDOM_FEATURES, _RIDGE = 48, 0.01
_FAIR_HALF = 0.2  # the share of a class that the smaller fold must hold if the class's strokes are to stay whole


def choose_method(training: TrainingSamples, channels: Channels, classes: int, open_set: bool) -> Method:
    """Return the method that suits the samples. `open_set` lets a map of textures have unknown regions."""
    is_dense = training.pixels.is_dense
    rows = _FULL_LABEL_ROWS if is_dense else _STROKE_ROWS
    subset = TrainingSamples(*(each.thinned(rows) for each in training))
    if not is_dense:
        subset = TrainingSamples(*(each._replace(halves=_folds(each)) for each in subset))
    error = cache(partial(_error, subset, channels, classes, is_dense))

    def penalised_error(method: Method) -> float:
        if isinstance(method, Structure):
            if not method.values_only:
                return error(method)
            if error(_NEAR_VALUES) > _MOST_NEAR_ERROR:
                return np.inf
            return max(error(method) - _NEAR_BONUS, 0) if method == _NEAR_VALUES else error(method)
        found = error(_first_good([method._replace(directed=False), method], error))
        return found + _STEP_PENALTIES[method.step] if found < _CHANCE * (1 - 1 / classes) else np.inf

    method = _first_good(_FOR_FULL_LABELS if is_dense else _FOR_STROKES, penalised_error)
    if isinstance(method, Structure):
        return method
    kinds = [Textures(method.step, directed, split) for split in (False, True) for directed in (False, True)]
    return _first_good(kinds, error)._replace(open_set=open_set)


def _first_good[Candidate: Method](methods: Sequence[Candidate], error: Callable[[Method], float]) -> Candidate:
    """Return the first method whose error is within the tolerance of the least."""
    errors: list[float] = []
    for method in methods:
        errors.append(error(method))
        if errors[-1] <= _TOLERANCE:  # No later one can be clearly better.
            break
    limit = min(errors) * (1 + _RELATIVE_TOLERANCE) + _TOLERANCE
    return next(method for method, found in zip(methods, errors, strict=False) if found <= limit)


def _folds(samples: Samples) -> Array:
    """Return each row's fold, as a boolean.

    If a class has several strokes, each goes whole into one fold, the folds taking turns from the longest down.
    Otherwise the two halves of each stroke are the folds.
    """
    folds = samples.halves.copy()
    for label in np.unique(samples.labels):
        own = samples.labels == label
        _, strokes, sizes = np.unique(samples.strokes[own], return_inverse=True, return_counts=True)
        by_stroke = (np.argsort(np.argsort(-sizes, kind="stable")) % 2 == 1)[strokes]
        if by_stroke.mean() >= _FAIR_HALF:
            folds[own] = by_stroke
    return folds


def _error(subset: TrainingSamples, channels: Channels, classes: int, is_dense: bool, method: Method) -> float:
    """Return a method's weighted error rate, when each half of the samples is predicted from the other."""
    samples = method.samples(subset)
    importance = samples.importance()
    wrong = 0.0
    for held_out in (samples.halves, ~samples.halves):
        train, test = samples.take(~held_out), samples.take(held_out)
        if not len(train.keys) or not len(test.keys):
            continue
        if isinstance(method, Structure) and not is_dense:
            used = method.columns(channels)
            weights = importance[~held_out]
            found = _quick_predictions(train.features[:, used], train.labels, weights, test.features[:, used])
        else:
            found = method.fit(train, channels, classes).predict(method.inputs(test))
        wrong += importance[held_out] @ (found != test.labels)
    return float(wrong)


def _quick_predictions(features: Array, labels: Array, importance: Array, test: Array) -> Array:
    """Predict the classes of the `test` rows by ridge regression on random features.

    This stands in for the network, which takes a hundred times as long to fit.
    """
    origin = features.mean(axis=0)
    spreads = features.std(axis=0) + np.float32(1e-6)
    random = np.random.default_rng(0).standard_normal((features.shape[1] + 1, _RANDOM_FEATURES), np.float32)

    def expanded(rows: Array) -> Array:
        standard = (rows - origin) / spreads
        hidden = np.maximum(standard @ random[1:] / np.float32(features.shape[1] ** 0.5) + random[0], 0)
        return np.hstack([standard, hidden, np.ones((len(rows), 1), np.float32)])

    inputs = expanded(features)
    weighted = inputs.T * (importance / importance.sum()).astype(np.float32)
    products = (weighted @ inputs).astype(np.float64) + _RIDGE * np.eye(len(weighted))
    weights = np.linalg.solve(products, weighted @ np.eye(labels.max() + 1, dtype=np.float32)[labels])
    return np.asarray((expanded(test) @ weights.astype(np.float32)).argmax(axis=1))
