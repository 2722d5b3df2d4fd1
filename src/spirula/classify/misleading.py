"""Drop the augmented copies that would erase the difference between two classes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array
from spirula.classify.samples import COPIES, Kind, Sample, views_of_copy
from spirula.descriptors.base import mean_view

_COMPARED = 100  # images of a class that go into its mean
_ALIGNED = 0.94  # the cosine from which a change counts as pointing at another class


def without_misleading_copies(samples: Sequence[Sample]) -> list[Sample]:
    """Return the samples without each class's copies of any kind that would pass for another class.

    If one class is sharp prints and another is blurred ones, blurred copies of the first look like the second. That
    shows as a mean change, from the originals to their copies, that points at the other class's mean.
    """
    # Only the first views are compared. They are the finest, and show most of a camera's effects.
    originals = {each.source: each for each in samples if each.kind == Kind.ORIGINAL and each.is_whole}
    points: dict[int, list[Array]] = defaultdict(list)
    changes = defaultdict(list)
    for each in samples:
        if each.source in originals and each.kind == Kind.ORIGINAL and len(points[each.label]) < _COMPARED:
            points[each.label].append(mean_view(each.views[:2]))
        elif each.source in originals and each.kind in COPIES:
            before = views_of_copy(each.source, each.kind, originals[each.source].views)[0]
            changes[each.label, each.kind].append(each.views[0] - before)
    indices = {label: index for index, label in enumerate(points)}
    means = np.array([np.mean(each, axis=0) for each in points.values()])
    # Sampling noise lengthens the difference between two means, so its expected share is subtracted below. With under
    # ten images it cannot be estimated.
    noise = np.array(
        [np.var(each, axis=0).sum() / len(each) if len(each) >= 10 else 0 for each in points.values()], means.dtype
    )
    misleading = set()
    for (label, kind), found in changes.items():
        change = np.mean(found, axis=0)
        differences = means - means[indices[label]]
        squares = np.vecdot(differences, differences)
        squares = np.maximum(squares - noise - noise[indices[label]], 0.7 * squares)
        if (differences @ change > _ALIGNED * np.sqrt(squares * (change @ change))).any():
            misleading.add((label, kind))
    return [each for each in samples if (each.label, each.kind) not in misleading]
