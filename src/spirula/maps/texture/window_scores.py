"""Score the windows of a tile for each class.

A small window shows too little of a coarse texture, and a large one may hide a small region. So the groups to which a
window belongs are scored too, and their scores are added to its own. They are clipped, so that they never overrule a
window that is sure of its class.
"""

import itertools

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.windows import Window
from spirula.maps.texture.reading import WindowReader

# These were chosen on mosaics and discs made from KTH-TIPS and UIUC.
_WORST_SCORE, _WORST_OF_A_GROUP = 6, 2  # how far below 0 the scores of a window, and of a group, may go
_CLEARLY_NOVEL = 0.15  # the novelty above which a window may be unknown
_LEAST_AREA = 0.4  # as a share of a typical window. A smaller one is often a border, which looks like no class.
_SURE = -0.2  # A window whose best log probability is below this is scored a second time.


def score_windows(reader: WindowReader, image: Array, windows: list[Window], levels: list[Array]) -> Array:
    """Return a row for each window, with a score for each class and then one for unknown. The best is 0.

    `levels` has each window's group at three levels. At the first level, each window is alone in its group.
    """
    together = np.concatenate([each == each[:, np.newaxis] for each in levels])
    # Each distinct group is scored once. `members` marks its windows, and `groups` has each window's at each level.
    members, groups = np.unique(together, axis=0, return_inverse=True)
    groups = groups.reshape(len(levels), -1)
    areas = members @ [each.area for each in windows]
    log_probabilities, novelty = reader.score(list(reader.views(image, windows, members)), areas)
    own, parents = groups[:2]
    is_large = areas > min(_LEAST_AREA * reader.window**2, areas[own].sum() / 2)

    def find_unknown() -> Array:
        """Return which windows are novel at every level, and belong to a large enough group."""
        return np.asarray((novelty[groups] > _CLEARLY_NOVEL).all(axis=0) & is_large[parents])

    # For the sake of speed a window is described at one scale only, so a doubtful one is worth a look at coarser ones.
    doubtful = np.union1d(own[log_probabilities[own].max(axis=1) < _SURE], parents[find_unknown()])
    doubtful = doubtful[is_large[doubtful]]
    if reader.scorer.has_second_pass and len(doubtful):
        unions = [Window.union(list(itertools.compress(windows, row))) for row in members[doubtful]]
        second, second_novelty = reader.score_coarser(image, unions)
        log_probabilities[doubtful] = (log_probabilities[doubtful] + second) / 2
        novelty[doubtful] = np.minimum(novelty[doubtful], second_novelty)
    log_probabilities -= log_probabilities.max(axis=1, keepdims=True)
    scores = log_probabilities[own].clip(-_WORST_SCORE) + log_probabilities[groups[1:]].clip(-_WORST_OF_A_GROUP).sum(
        axis=0
    )
    is_unknown = find_unknown()
    penalties = np.where(is_unknown, _WORST_SCORE / 2, 0)
    scores -= scores.max(axis=1, keepdims=True) + penalties[:, np.newaxis]
    return np.column_stack([scores, np.where(is_unknown, 0, -_WORST_SCORE)]).clip(-_WORST_SCORE)
