"""Let the marks choose the method. Half of them are learnt and the other half tried, and then the other way round.

The method that looks least far draws the sharpest borders, so it is chosen unless another is plainly more accurate.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import Channels
from spirula.maps.marks.features import STEPS
from spirula.maps.marks.methods import NEAR_LEVELS, Method, Structure, Textures
from spirula.maps.marks.samples import Marked, Samples
from spirula.maps.structure.pyramid import LEVELS

# These were chosen on the Outex mosaics, NASA's micrographs, and mosaics made from KTH-TIPS and UIUC.
_OWN, _NEAR = Structure(1, values_only=True), Structure(NEAR_LEVELS, values_only=True)
_FOR_STROKES: tuple[Method, ...] = _OWN, _NEAR, Textures(1), Structure(5), Textures(2), Textures(4)
_FOR_FULL_LABELS: tuple[Method, ...] = Structure(NEAR_LEVELS), Structure(LEVELS), *map(Textures, STEPS)
# Strokes avoid the borders, so they flatter a method that looks only at the pixel, or far beyond it.
_MOST_NEAR_ERROR, _NEAR_FAVOUR = 0.1, 0.03
_HANDICAPS = {1: 0.0, 2: 0.02, 4: 0.1}  # for each step
_CHANCE = 0.7  # of the error of guessing: textures that are told apart no better than that are no textures
_SLACK, _RELATIVE_SLACK = 0.005, 0.1  # by which an error may pass the least one
_TRIED_ROWS = 1200, 6000  # for strokes, and for full labels
_RANDOM_FEATURES, _RIDGE = 48, 0.01
_FAIR_HALF = 0.2  # of a class, that each fold must hold if its strokes are to stay whole


def choose_method(marked: Marked, channels: Channels, classes: int, open_set: bool) -> Method:
    is_dense = marked.pixels.is_dense
    tried = Marked(*(each.thinned(_TRIED_ROWS[is_dense]) for each in marked))
    if not is_dense:
        tried = Marked(*(each._replace(halves=_folds(each)) for each in tried))
    error = cache(partial(_error, tried, channels, classes, is_dense))

    def handicapped(method: Method) -> float:
        if isinstance(method, Structure):
            if not method.values_only:
                return error(method)
            if error(_NEAR) > _MOST_NEAR_ERROR:
                return np.inf
            return max(error(method) - _NEAR_FAVOUR, 0) if method == _NEAR else error(method)
        found = error(_first_good([method._replace(directed=False), method], error))
        return found + _HANDICAPS[method.step] if found < _CHANCE * (1 - 1 / classes) else np.inf

    method = _first_good(_FOR_FULL_LABELS if is_dense else _FOR_STROKES, handicapped)
    if isinstance(method, Structure):
        return method
    kinds = [Textures(method.step, directed, split) for split in (False, True) for directed in (False, True)]
    return _first_good(kinds, error)._replace(open_set=open_set)


def _first_good[Tried: Method](methods: Sequence[Tried], error: Callable[[Method], float]) -> Tried:
    errors: list[float] = []
    for method in methods:
        errors.append(error(method))
        if errors[-1] <= _SLACK:  # no later one can be plainly better
            break
    limit = min(errors) * (1 + _RELATIVE_SLACK) + _SLACK
    return next(method for method, found in zip(methods, errors, strict=False) if found <= limit)


def _folds(samples: Samples) -> Array:
    """Strokes stay whole where a class has several. Otherwise the two ends of a stroke must stand in for two."""
    folds = samples.halves.copy()
    for label in np.unique(samples.labels):
        own = samples.labels == label
        _, strokes, sizes = np.unique(samples.strokes[own], return_inverse=True, return_counts=True)
        by_stroke = (np.argsort(np.argsort(-sizes, kind="stable")) % 2 == 1)[strokes]
        if by_stroke.mean() >= _FAIR_HALF:
            folds[own] = by_stroke
    return folds


def _error(tried: Marked, channels: Channels, classes: int, is_dense: bool, method: Method) -> float:
    samples = method.samples(tried)
    importance, wrong = samples.importance(), 0.0
    for held_out in (samples.halves, ~samples.halves):
        learnt, asked = samples.take(~held_out), samples.take(held_out)
        if not len(learnt.keys) or not len(asked.keys):
            continue
        if isinstance(method, Structure) and not is_dense:
            used = method.columns(channels)
            found = _quick_guess(
                learnt.features[:, used], learnt.labels, importance[~held_out], asked.features[:, used]
            )
        else:
            found = method.fit(learnt, channels, classes).predict(method.inputs(asked))
        wrong += importance[held_out] @ (found != asked.labels)
    return float(wrong)


def _quick_guess(features: Array, labels: Array, importance: Array, asked: Array) -> Array:
    """Ridge regression on random features stands in for the network, which takes a hundred times as long to fit."""
    origin, spreads = features.mean(axis=0), features.std(axis=0) + np.float32(1e-6)
    random = np.random.default_rng(0).standard_normal((features.shape[1] + 1, _RANDOM_FEATURES), np.float32)

    def expanded(rows: Array) -> Array:
        standard = (rows - origin) / spreads
        hidden = np.maximum(standard @ random[1:] / np.float32(features.shape[1] ** 0.5) + random[0], 0)
        return np.hstack([standard, hidden, np.ones((len(rows), 1), np.float32)])

    inputs = expanded(features)
    weighted = inputs.T * (importance / importance.sum()).astype(np.float32)
    products = (weighted @ inputs).astype(np.float64) + _RIDGE * np.eye(len(weighted))
    weights = np.linalg.solve(products, weighted @ np.eye(labels.max() + 1, dtype=np.float32)[labels])
    return np.asarray((expanded(asked) @ weights.astype(np.float32)).argmax(axis=1))
