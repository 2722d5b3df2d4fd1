"""From a model's views of some windows to a score for each class.

A small window shows too little of a coarse texture, and a large one may hide a small region. So the groups to which a
window belongs have a say in its class too, though never enough to overrule a sure verdict.
"""

import itertools

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.windows import Window
from spirula.maps.texture.reading import WindowReader

# These were chosen on mosaics and discs made from KTH-TIPS and UIUC.
_WORST_SCORE, _WORST_OF_A_GROUP = 6, 2
_PLAINLY_STRANGE = 0.15
_LEAST_AREA = 0.4  # of a usual window: a smaller one is often a border, which looks like no class
_SURE = -0.2  # the log probability below which a window is judged again


def score_windows(reader: WindowReader, image: Array, windows: list[Window], levels: list[Array]) -> Array:
    """A row for each window, with a score for each class and then one for unknown. The best is 0.

    `levels` has each window's group at three levels. At the first, each is alone.
    """
    together = np.concatenate([each == each[:, np.newaxis] for each in levels])
    members, groups = np.unique(together, axis=0, return_inverse=True)
    groups, areas = groups.reshape(len(levels), -1), members @ [each.area for each in windows]
    likelihoods, strangeness = reader.judge(list(reader.views(image, windows, members)), areas)
    own, parents = groups[:2]
    is_large = areas > min(_LEAST_AREA * reader.window**2, areas[own].sum() / 2)

    def unknown() -> Array:
        return np.asarray((strangeness[groups] > _PLAINLY_STRANGE).all(axis=0) & is_large[parents])

    # A window is seen at one scale for the sake of speed, so a doubtful one is worth a look at coarser ones.
    doubtful = np.union1d(own[likelihoods[own].max(axis=1) < _SURE], parents[unknown()])
    if reader.scorer.looks_twice and len(doubtful := doubtful[is_large[doubtful]]):
        unions = [Window.union(list(itertools.compress(windows, row))) for row in members[doubtful]]
        second, second_strangeness = reader.judge_again(image, unions)
        likelihoods[doubtful] = (likelihoods[doubtful] + second) / 2
        strangeness[doubtful] = np.minimum(strangeness[doubtful], second_strangeness)
    likelihoods -= likelihoods.max(axis=1, keepdims=True)
    scores = likelihoods[own].clip(-_WORST_SCORE) + likelihoods[groups[1:]].clip(-_WORST_OF_A_GROUP).sum(axis=0)
    scores -= scores.max(axis=1, keepdims=True) + unknown()[:, np.newaxis] * _WORST_SCORE / 2
    return np.column_stack([scores, np.where(unknown(), 0, -_WORST_SCORE)]).clip(-_WORST_SCORE)
