"""The one interface that every method has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from spirula.aliases import Array, ImageSource, Label, Metric
from spirula.descriptors.intake import Intake
from spirula.descriptors.naming import numbered
from spirula.descriptors.preparation import prepare
from spirula.descriptors.windows import Window
from spirula.errors import ImageError, OptionError, TooSmallError
from spirula.images.bands import MOST_BANDS_OF_A_CUBE
from spirula.images.ranges import Certainty, ValueRange
from spirula.specs import Configurable, spell

MAX_SIZE = 1 << 22  # 16 MB an image

type Choice = Callable[[Iterable[Any]], Iterable[Any]]  # picks some of its items, by their places alone


class Description(NamedTuple):
    views: Array
    certainty: Certainty  # of the image's brightness
    side: float  # of a square with as many pixels as were described
    quarters: Array | None = None  # a view of each, row by row, if they were asked for and there are some
    extra: Any = None  # what the caller's own function made of the same pixels


@dataclass(frozen=True)
class Descriptor(Configurable, ABC):
    """Turns an image of any size into a float32 vector of a fixed size.

    A descriptor is immutable and can be sent to another process. A subclass is a frozen dataclass whose fields are
    its options, with a `name`, a `size` and `compute`. It declares what it takes and what it can do by setting the
    class variables below.
    """

    # What `compute` is given. "exact" keeps every difference between pixels, on any scale. "scaled" has white at the
    # greatest value of an unsigned type, or at 1 in floats. "bytes" is uint8.
    pixel_form: ClassVar[Literal["exact", "scaled", "bytes"]] = "scaled"
    takes_bands: ClassVar[bool] = False  # if not, it is given grey or three bands
    reads_outside_mask: ClassVar[bool] = True  # if so, pixels without data are filled from their neighbours
    sees_layout: ClassVar[bool] = False  # if so, a huge raster is shrunk for it; otherwise tiles are sampled

    learns: ClassVar[bool] = False  # whether it must be fitted before it can describe
    is_slow: ClassVar[bool] = False  # if so, training describes fewer copies and crops
    runs_on_gpu: ClassVar[bool] = False
    reranks: ClassVar[bool] = False  # whether a search re-ranks its results unless told not to
    drift: ClassVar[float] = 0.01  # how far another processor's rounding may move a vector, over its L1 norm
    newest_revision: ClassVar[int] = 1  # raised when the method changes; stored files keep the one that made them

    revision: int = field(default=1, repr=False, kw_only=True)
    intake: Intake = field(default=Intake(), repr=False, kw_only=True)

    @property
    def spec(self) -> str:
        """The name with every option spelt out, and the revision if there has been more than one."""
        return spell(self.name, self.options | ({"revision": self.revision} if self.newest_revision > 1 else {}))

    @property
    @abstractmethod
    def size(self) -> int:
        """The length of the vector."""

    @property
    def feature_names(self) -> list[str]:
        """A unique name for each value, of lower-case letters, digits and underscores. By default, f0, f1…"""
        return numbered("f", self.size)

    @abstractmethod
    def compute(self, image: Array, mask: Array | None) -> Array:
        """The views of an image and a mask that `prepare` has brought to the form that the class declares."""

    def to_bytes(self, values: Array, value_range: ValueRange) -> Array:
        """How an image is brought to 8 bits, for a method whose `pixel_form` is "bytes"."""
        from spirula.images.eight_bit import to_bytes  # an LBP should not wait for OpenCV

        return to_bytes(values, value_range)

    def some_views(self, image: Array, mask: Array | None, choose: Choice) -> Array:
        """A choice of the finished views. A subclass may spare itself the work of the others."""
        return np.array(list(choose(self.finish([self.compute(image, mask)])[0])))

    def compute_quartered(self, image: Array, mask: Array | None) -> Array:
        """For a method that `has_quarters`: the views, then one of each quarter, which is 0 if a mask hides that."""
        raise NotImplementedError

    def unevenness(self, quarters: Array) -> Array:
        """For such a method, the log of how much each image's quarters differ, from the shape (images, 4, size)."""
        raise NotImplementedError

    def finish(self, computed: list[Array]) -> list[Array]:
        """A last step for several results of `compute` at once, in a method that gains from batches."""
        return computed

    @property
    def metric(self) -> Metric:
        """The distance that suits the vectors."""
        return "l2"

    @property
    def parts(self) -> dict[str, slice]:
        """Named slices of the vector, such as colour, whose weights a classifier may learn."""
        return {}

    @property
    def fixed_weights(self) -> dict[str, float]:
        """For the `parts` whose weights in classifying are known, and not to be learnt."""
        return {}

    @property
    def optional_parts(self) -> tuple[str, ...]:
        """The `parts` that are all 0 where they cannot be known, as colour is for a grey picture."""
        return ()

    @property
    def has_own_windows(self) -> bool:
        """Whether `window_views` differs from `compute`, so that a model must learn what is usual in a window."""
        return False

    @property
    def window_pixels(self) -> int:
        """The side to which `window_views` brings each window, or 0. If there is one, a model learns windows too."""
        return 0

    @property
    def has_quarters(self) -> bool:
        return False

    @property
    def keeps_scale(self) -> bool:
        """Whether the user has asked for classes to be told apart by the size of their grain."""
        return False

    @property
    def takes_mask(self) -> bool:
        return True

    @property
    def reach(self) -> int:
        """How far from a pixel its code reads, for a method that must count no code which touches a gap in the data."""
        return 0

    @property
    def bands_needed(self) -> int:
        """0 if the vector has one length for any number of bands."""
        return 0

    @property
    def needs_fit(self) -> bool:
        """Whether it has yet to be fitted."""
        return self.learns and not self.state

    def for_bands(self, count: int) -> Self:
        """Itself or, for a method that can, a copy with a part for each of `count` bands."""
        return self

    @property
    def state(self) -> dict[str, Array]:
        """What `fit` learnt."""
        return {}

    def fit(self, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Self:
        """Itself or, for a method that learns from training images, a copy with a `state`."""
        return self

    def with_state(self, state: Mapping[str, Array]) -> Self:
        """The copy that `fit` returned, from its stored `state`."""
        return self

    def views(self, image: ImageSource, mask: ImageSource | None = None) -> Array:
        """One or more descriptions of the image, such as one for each scale, with shape (views, size)."""
        if isinstance(image, np.ndarray) and image.ndim == 3 and image.shape[2] > MOST_BANDS_OF_A_CUBE:
            raise ImageError(
                f"an image has the shape (H, W), (H, W, 3) or (H, W, bands), and {image.shape} may be a stack: "
                "pass a stack to describe, or an image of that many bands as open_image(array)"
            )
        pixels, covered, _ = prepare(self, image, mask)
        return self.finish([self.compute(pixels, covered)])[0]

    def __call__(self, image: ImageSource, mask: ImageSource | None = None) -> Array:
        """The mean of the views. With a mask, only the pixels that it covers count."""
        return mean_view(self.views(image, mask))

    def window_views(self, image: Array, windows: Sequence[Window], side: int, groups: Array) -> Array:
        """The views of each group of windows, which is a row of 0s and 1s. `side` is that of a usual window."""
        is_masked = self.takes_mask and not self.sees_layout
        cuts = (each.cut_from(image, side) if is_masked else (each.square_from(image, side), None) for each in windows)
        views, weights = self.finish([self.compute(*each) for each in cuts]), groups * [each.area for each in windows]
        return np.tensordot(np.float32(weights / weights.sum(axis=1, keepdims=True)), np.array(views), 1)

    def require_size(self, image: Array, rows: int, columns: int) -> None:
        height, width = image.shape[:2]
        if height < rows or width < columns:
            raise TooSmallError(
                f"the image is too small for {self.name}: it is {width}×{height} pixels and must be at least "
                f"{columns}×{rows}; use a larger image or smaller options"
            )

    def require_room(self, remedy: str) -> None:
        if self.size > MAX_SIZE:
            raise OptionError(
                f"{self.name} would have {self.size:,} values an image, and more than {MAX_SIZE:,} "
                f"do not fit in memory: {remedy}"
            )


@dataclass(frozen=True)
class Histograms(Descriptor):
    """A descriptor whose values are frequencies."""

    @property
    def metric(self) -> Metric:
        return "chi2"


def mean_view(views: Array) -> Array:
    vector: Array = views[0] if len(views) == 1 else views.mean(axis=0, dtype=np.float32)
    return vector


def split_quarters(rows: Array) -> tuple[Array, Array | None]:
    """The views and the quarters in a result of `compute_quartered`."""
    return rows[:-4].copy(), rows[-4:].copy() if rows[-4:].any(axis=1).all() else None


def side_of(shape: tuple[int, ...], mask: Array | None) -> float:
    return float((shape[0] * shape[1] if mask is None else np.count_nonzero(mask)) ** 0.5)


def mask_misses() -> ImageError:
    return ImageError("the mask covers only the image's border, which has no codes: extend it inwards")
