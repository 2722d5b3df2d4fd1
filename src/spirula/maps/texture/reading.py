"""Describe and score windows of an image, with a model that classifies whole pictures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.preparation import convert
from spirula.descriptors.windows import Window
from spirula.images.conversion import Pixels
from spirula.images.gaps import fill_gaps
from spirula.images.ranges import Certainty, ValueRange
from spirula.images.sampling import shrink


class WindowScorer(NamedTuple):
    """What a map needs from a model that classifies whole pictures."""

    descriptor: Descriptor
    class_count: int
    window: int  # the side that suits the model
    # Takes the views (feature vectors) of some windows, their sides, the certainty of the range of their values, and
    # whether the views came from `window_views`. Returns each class's log probability, and a novelty score, which is
    # above 0 for a window that fits no class.
    score: Callable[[Sequence[Array], Array, Certainty, bool], tuple[Array, Array]]
    weighs_brightness: bool  # whether the model uses absolute brightness, and so needs the range of the values
    finds_scale: bool  # whether an image may be shrunk to the scale of the training images

    @property
    def has_second_pass(self) -> bool:
        """Whether the descriptor has more views for a whole image than for a window, and can afford them."""
        return self.descriptor.has_own_windows and not self.descriptor.is_slow


@dataclass(frozen=True)
class WindowReader:
    """Describes and scores windows at the scale that the model knows."""

    scorer: WindowScorer
    window: int  # the side of a typical window, in pixels of the shrunken image
    value_range: ValueRange
    rgb: tuple[int, ...] | None  # as in `Raster.rgb`
    shrinking: int = 1  # the factor by which the image is shrunk

    def prepared(self, pixels: Pixels) -> tuple[Array, Array]:
        """Return the shrunken image in the form that the descriptor takes, and a mask of its pixels that have data."""
        values = pixels.values if pixels.valid is None else fill_gaps(pixels.values, pixels.valid)[0]
        values = shrink(Pixels(values, None), self.shrinking).values
        valid: Array = np.ones(values.shape[:2], bool)
        if pixels.valid is not None:
            valid = pixels.valid[:: self.shrinking, :: self.shrinking][: len(values), : values.shape[1]]
        return convert(self.scorer.descriptor, values, self.value_range, self.rgb), valid

    def views(self, image: Array, windows: Sequence[Window], groups: Array) -> Array:
        """Return the views of each group of windows. A row of `groups` marks the members of one group."""
        return self.scorer.descriptor.window_views(image, windows, self.window, groups)

    def score(self, views: Sequence[Array], areas: Array) -> tuple[Array, Array]:
        """Return the log probabilities and the novelty of windows, from their `views` and their areas."""
        return self.scorer.score(views, np.sqrt(areas), self.value_range.certainty, True)

    def score_coarser(self, image: Array, windows: Sequence[Window]) -> tuple[Array, Array]:
        """Return the same as `score`, from some of the coarser views that a whole image would have."""
        descriptor = self.scorer.descriptor
        views = [descriptor.some_views(*each.cut_from(image, self.window), _choose_coarser) for each in windows]
        return self.scorer.score(views, np.sqrt([each.area for each in windows]), self.value_range.certainty, False)


def _choose_coarser(views: Iterable[Any]) -> list[Any]:
    listed = list(views)
    return listed[2::2] or listed
