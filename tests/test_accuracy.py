"""The accuracy of the default settings on public data. docs/accuracy.md has the figures that these floors guard."""

import pytest

import spirula
from spirula import defaults
from spirula.evaluate.classification import ClassificationExperiment
from spirula.images.labels import gather

pytestmark = pytest.mark.slow


def test_textures_are_classified_from_many_and_from_few_images(public_data):
    # An experiment describes the images once, where `evaluate_classification` would do so for each training size.
    experiment = ClassificationExperiment(gather(public_data("kth_tips")), defaults.CLASSIFYING, jobs=1)
    # The manual's 99.8% and 94.3% are means over ten splits. Only the first is run here, and it gives 100% and 93.7%.
    [many] = experiment.run([None], train=40, splits=1)
    [few] = experiment.run([None], train=5, splits=1)
    assert many.accuracy >= 0.995
    assert few.accuracy >= 0.93


def test_photographs_are_retrieved(public_data):
    assert spirula.evaluate_retrieval(public_data("wang"), k=20, jobs=1).precision >= 0.87  # the manual has 0.876
