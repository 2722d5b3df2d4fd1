"""How a model that classifies whole pictures reads the windows of an image."""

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
    """What a map needs of a model."""

    descriptor: Descriptor
    class_count: int
    window: int  # the side that suits the model
    # From some views, their sides, the certainty of their brightness and whether they are `window_views`, to each
    # class's log probability and a value that is above 0 for a strange one.
    judge: Callable[[Sequence[Array], Array, Certainty, bool], tuple[Array, Array]]
    weighs_brightness: bool
    finds_scale: bool

    @property
    def looks_twice(self) -> bool:
        """Whether an image has other views than a window, and they can be afforded."""
        return self.descriptor.has_own_windows and not self.descriptor.is_slow


@dataclass(frozen=True)
class WindowReader:
    """Describes windows at the scale that the model knows."""

    scorer: WindowScorer
    window: int  # the usual side, once the image is shrunk
    value_range: ValueRange
    rgb: tuple[int, ...] | None
    shrinking: int = 1

    def prepared(self, pixels: Pixels) -> tuple[Array, Array]:
        """The shrunken image as the descriptor takes it, and which of its pixels have data."""
        values = pixels.values if pixels.valid is None else fill_gaps(pixels.values, pixels.valid)[0]
        values = shrink(Pixels(values, None), self.shrinking).values
        valid: Array = np.ones(values.shape[:2], bool)
        if pixels.valid is not None:
            valid = pixels.valid[:: self.shrinking, :: self.shrinking][: len(values), : values.shape[1]]
        return convert(self.scorer.descriptor, values, self.value_range, self.rgb), valid

    def views(self, image: Array, windows: Sequence[Window], groups: Array) -> Array:
        return self.scorer.descriptor.window_views(image, windows, self.window, groups)

    def judge(self, views: Sequence[Array], areas: Array) -> tuple[Array, Array]:
        return self.scorer.judge(views, np.sqrt(areas), self.value_range.certainty, True)

    def judge_again(self, image: Array, windows: Sequence[Window]) -> tuple[Array, Array]:
        """By some of the views that a whole image would have."""
        descriptor = self.scorer.descriptor
        views = [descriptor.some_views(*each.cut_from(image, self.window), _coarser) for each in windows]
        return self.scorer.judge(views, np.sqrt([each.area for each in windows]), self.value_range.certainty, False)


def _coarser(views: Iterable[Any]) -> list[Any]:
    listed = list(views)
    return listed[2::2] or listed
