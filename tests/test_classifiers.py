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
from spirula.classifiers import joint
from spirula.classifiers.catalogue import find_classifier
from spirula.classifiers.examples import Examples
from spirula.classifiers.lrc import Lrc
from spirula.classifiers.residuals import held_out_residuals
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


def test_holding_out_in_closed_form_equals_training_again(random):
    rows, groups = histograms(random, 12, classes=1)[0].astype(np.float64), np.arange(12) % 5
    gram, ridge = rows @ rows.T, 1e-3 * np.vecdot(rows, rows).mean()
    found = held_out_residuals(gram, gram, gram.diagonal(), ridge, groups, groups)
    for row, group, residual in zip(rows, groups, found, strict=True):
        seen = rows[groups != group]
        again = row @ row - row @ seen.T @ np.linalg.solve(seen @ seen.T + ridge * np.eye(len(seen)), seen @ row)
        assert residual == pytest.approx(again)


def test_a_vote_from_some_anchors_is_near_the_exact_one(random):
    (rows, classes), (queries, truth) = histograms(random, 100, bins=8), histograms(random, 20, bins=8)

    def votes(anchors):
        return joint.votes(joint.fit(examples_of(rows, classes), rows, anchors), queries, np.vecdot(queries, queries))

    exact = votes(300)
    assert np.mean(exact.argmax(axis=1) == truth) > 0.8
    assert 0 < np.abs(exact - votes(150)).mean() < 0.02


def test_a_rare_class_does_as_well_as_if_all_were_rare(random):
    (rows, classes), (queries, truth) = (histograms(random, count, 60, 4, 110) for count in (60, 200))
    few = np.arange(len(rows)) % 60 < 3
    lopsided, equal = (LRC().fit(rows[each], classes[each]).predict(queries) for each in (few | (classes > 0), few))
    assert np.mean(lopsided[truth == 0] == 0) > np.mean(equal[truth == 0] == 0) - 0.05 > 0.3
    assert np.mean(lopsided == truth) > np.mean(equal == truth)


@pytest.mark.parametrize("few", [1, 3])
def test_one_large_class_is_not_given_away_to_a_rare_one(few, random):
    (rows, classes), (queries, truth) = (histograms(random, count, 200, 2, 800) for count in (40, 100))
    found = LRC().fit(rows[: 40 + few], classes[: 40 + few]).predict(queries)
    assert min(np.mean(found[truth == each] == each) for each in (0, 1)) > 0.7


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
