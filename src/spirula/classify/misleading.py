"""Leave out the copies that would blur the very difference between two classes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array
from spirula.classify.lessons import COPIES, Kind, Lesson, views_of_copy
from spirula.descriptors.base import mean_view

_COMPARED = 100  # images of a class
_ALIGNED = 0.94  # a cosine


def without_misleading_copies(lessons: Sequence[Lesson]) -> list[Lesson]:
    """Where two classes differ in just what a kind of copy changes, such copies of one would pass for the other.

    That shows as a mean change, from originals to their copies, that points at the other class.
    """
    # The finest views show most of a camera's effects.
    originals = {each.source: each for each in lessons if each.kind == Kind.ORIGINAL and each.is_whole}
    points: dict[int, list[Array]] = defaultdict(list)
    changes = defaultdict(list)
    for each in lessons:
        if each.source in originals and each.kind == Kind.ORIGINAL and len(points[each.label]) < _COMPARED:
            points[each.label].append(mean_view(each.views[:2]))
        elif each.source in originals and each.kind in COPIES:
            before = views_of_copy(each.source, each.kind, originals[each.source].views)[0]
            changes[each.label, each.kind].append(each.views[0] - before)
    places = {label: place for place, label in enumerate(points)}
    means = np.array([np.mean(each, axis=0) for each in points.values()])
    # Chance lengthens the difference between two means. A few images cannot tell by how much.
    noise = np.array([np.var(each, axis=0).sum() / len(each) * (len(each) >= 10) for each in points.values()])
    misleading = set()
    for (label, kind), found in changes.items():
        change, differences = np.mean(found, axis=0), means - means[places[label]]
        squares = np.vecdot(differences, differences)
        squares = np.maximum(squares - noise - noise[places[label]], 0.7 * squares)
        if (differences @ change > _ALIGNED * np.sqrt(squares * (change @ change))).any():
            misleading.add((label, kind))
    return [each for each in lessons if (each.label, each.kind) not in misleading]
