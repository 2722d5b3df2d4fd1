"""Tell whether a model learnt from a test image, on which it would do too well."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spirula.aliases import Bands
from spirula.annotations import Marks
from spirula.batch import describe_each
from spirula.classify.model import Model
from spirula.classify.training_set import TrainingSet, fingerprint
from spirula.descriptors.base import Description, Descriptor
from spirula.fitting import with_bands
from spirula.images.raster import open_image
from spirula.images.sources import naming
from spirula.maps import PixelModel

log = logging.getLogger(__name__)

_MOST_PIXELS = 1 << 24  # a larger image is not checked, since that needs masks of its full size in memory


def training_image_test(model: Any, bands: Bands) -> Callable[[Marks], bool]:
    """Return a function that says whether the model learnt from the image that some marks belong to."""
    if not isinstance(model, Model):
        return partial(_has_seen, model, bands)
    packed = model._state.training_set
    if not packed:
        log.warning("the model has format 1, which cannot tell its training images: keep them out of the test")
        return lambda page: False
    training_set = model._training_set()
    return partial(_is_remembered, training_set, with_bands(model.descriptor, bands))


def _has_seen(model: PixelModel, bands: Bands, page: Marks) -> bool:
    with naming(page.image):
        return model.has_seen(open_image(page.image, bands=bands))


def _is_remembered(training_set: TrainingSet, descriptor: Descriptor, page: Marks) -> bool:
    """Look for the image among a classifier's training samples, which it knows only by their vectors.

    The model may have learnt from the whole image or from one class's region of it, so each of those is described.
    """
    if page.shape[0] * page.shape[1] > _MOST_PIXELS:
        log.warning("a model of classes cannot tell whether it learnt from a huge image: keep those out of the test")
        return False
    class_indices = page.read()
    for index in [None, *page.marked_classes]:
        (found,) = describe_each([page.image], descriptor, None if index is None else [class_indices == index], jobs=1)
        if isinstance(found, Description):
            others = training_set.without(fingerprint(found.views)[np.newaxis])
            if len(others.samples) < len(training_set.samples):
                return True
    return False
