import pickle

import numpy as np
import pytest
import twins
from samples import KINDS, textures
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import spirula
from spirula.classifiers.catalogue import find_classifier
from spirula.classifiers.examples import Examples
from spirula.classifiers.lrc import Lrc
from spirula.estimators import LRC, Describer


def histograms(random, count, bins=30, classes=3, spread=300):
    centres = np.random.default_rng(1).dirichlet(np.full(bins, 20), classes)
    rows = np.vstack([random.dirichlet(spread * centre, count) for centre in centres]).astype(np.float32)
    return rows, np.repeat(np.arange(classes), count)


def examples_of(rows, classes, groups=None, views=1):
    count = len(rows) // views
    groups = np.arange(count) if groups is None else groups
    return Examples(list(rows.reshape(count, views, -1)), classes[::views], groups, classes.max() + 1)


@pytest.mark.parametrize("count", [1, 4, 20])
def test_lrc_without_a_ridge_is_least_squares(count, random):
    rows, classes = histograms(random, count)
    rows, classes, queries = np.vstack([rows, rows[:1]]), np.r_[classes, 0], histograms(random, 5)[0]
    rule = Lrc(0, 0)
    scores = rule.score(rule.fit(examples_of(rows, classes)), list(queries[:, np.newaxis]), "l2")
    np.testing.assert_allclose(np.exp(scores.costs), twins.lrc_residuals(rows, classes, queries), rtol=1e-3)


def test_more_images_than_bins_do_not_make_accuracy_collapse(random):
    queries, truth = histograms(random, 100, bins=12, spread=1500)
    few, many = (
        LRC().fit(*histograms(random, count, bins=12, spread=1500)).score(queries, truth) for count in (5, 200)
    )
    assert many >= max(few, 0.95)
    assert len(LRC(alpha=0).fit(*histograms(random, 50, bins=12)).predict(queries)) == 300


@pytest.mark.parametrize("spec", ["lrc:alpha=0.001,joint=0", "lrc:alpha=0.001,joint=1", "nn"])
def test_holding_out_in_closed_form_equals_training_again(spec, random):
    rows, classes = histograms(random, 16)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    examples, rule = examples_of(rows, classes, np.arange(24) % 5, views=2), find_classifier(spec)
    found = rule.held_out(examples, examples)
    for group in range(5):
        out = examples.groups == group
        again = rule.score(rule.fit(examples.take(~out)), examples.take(out).views, "l2")
        np.testing.assert_allclose(found.distances[out], again.distances, atol=1e-3)
        np.testing.assert_allclose(found.costs[out], again.costs, atol=0.02)


@pytest.mark.parametrize("metric", ["l1", "l2", "canberra", "chi2"])
def test_nearest_neighbour_and_mean_follow_the_metric(metric, random):
    (rows, classes), queries = histograms(random, 6, spread=40), histograms(random, 20, spread=40)[0]
    means = rows.reshape(3, 6, -1).mean(axis=1)
    for name, points, owners in (("nn", rows, classes), ("mean", means, np.arange(3))):
        rule = find_classifier(f"{name}:metric={metric}")
        costs = rule.score(rule.fit(examples_of(rows, classes)), list(queries[:, np.newaxis]), "l2").costs
        assert np.array_equal(costs.argmin(axis=1), owners[twins.distances(queries, points, metric).argmin(axis=1)])


@pytest.mark.parametrize("classifier", ["lrc", "lrc:alpha=0", "nn", "mean:metric=l1", "svm", "lda"])
@pytest.mark.parametrize(("kinds", "count"), [(KINDS[:3], 6), (KINDS[:2], 1)])
def test_every_classifier_learns_and_is_stored(classifier, kinds, count, tmp_path):
    model = spirula.train(*textures(kinds, count), "texture" if count == 1 else "lbp:mapping=ri", classifier)
    images, labels = textures(kinds, 4, first=50)
    model.save(tmp_path / "model")
    assert [each.label for each in model.predict(images)] == labels
    assert spirula.load_model(tmp_path / "model").predict(images) == model.predict(images)


@parametrize_with_checks([LRC(), LRC(alpha=0)])
def test_lrc_is_a_scikit_learn_classifier(estimator, check):
    check(estimator)


def test_describer_works_in_a_pipeline_and_a_grid_search():
    images, labels = textures(KINDS[:3], 6)
    grid = {"describer__descriptor": ["lbp:mapping=riu2", "texture"], "lrc__alpha": [None, 0]}
    search = GridSearchCV(make_pipeline(Describer(), LRC()), grid, cv=2, error_score="raise").fit(images, labels)
    assert search.best_score_ == 1
    assert pickle.loads(pickle.dumps(search.best_estimator_)).predict(images).tolist() == labels
    assert clone(Describer("hog", jobs=1)).get_params() == {"descriptor": "hog", "jobs": 1, "device": "cpu"}
