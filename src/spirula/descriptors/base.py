"""The base class of all descriptors.

A new descriptor needs only a `name`, a `size` and a `compute` method; CONTRIBUTING.md has a complete example. Every
other member of `Descriptor` has a default that suits a simple method.

An image is described in four steps:

1. `preparation.prepare` reads it, checks the mask, deals with missing pixels, and converts the pixels to the form that
   the descriptor's class variables ask for.
2. `Descriptor.compute` turns those pixels into *views*. A view is one feature vector of the image. Most descriptors
   return a single view, and `texture` returns one for each scale, so that a classifier can match across scales.
3. `Descriptor.finish` may process the results of several images at once, as a neural network prefers.
4. Where one vector is wanted for the image, it is the mean of the views.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from spirula.aliases import Array, ImageSource, Label, Mask, Metric
from spirula.descriptors.intake import InputSpec
from spirula.descriptors.naming import numbered
from spirula.descriptors.preparation import prepare
from spirula.descriptors.windows import Window
from spirula.errors import ImageError, OptionError, TooSmallError
from spirula.images.bands import MAX_BANDS_OF_AN_ARRAY
from spirula.images.ranges import Certainty, ValueRange
from spirula.specs import Configurable, spell

MAX_SIZE = 1 << 22  # the most values that a vector may have, which is 16 MB for each image

# Selects items by their position, without looking at them. It can therefore be applied either to finished views or to
# the scales from which those views would be computed.
type ViewSelector = Callable[[Iterable[Any]], Iterable[Any]]


class Description(NamedTuple):
    """What `batch` reports about one image."""

    views: Array  # of shape (views, size)
    certainty: Certainty  # whether the image's brightness can be compared with that of other images
    side: float  # the square root of the number of pixels that were described
    quarters: Array | None = None  # a view of each quarter of the image, of shape (4, size), if they were computed
    extra: Any = None  # the result of the caller's `extra` function, which is run on the same decoded image


@dataclass(frozen=True)
class Descriptor(Configurable, ABC):
    """A feature extractor, which turns an image of any size into a float32 vector of a fixed length.

    Get one from `spirula.descriptor`, and call it on an image. A descriptor is immutable, may be shared by threads,
    and can be pickled.

    To write your own, derive a frozen dataclass whose fields are its options, and give it a `name`, a `size` and a
    `compute` method. The class variables at the top of this class say what input it wants and what it can do.

    Attributes
    ----------
    name : str
        The name of the method, such as ``"lbp"``.
    spec : str
        The name with every option, as `spirula.descriptor` takes it.
    size : int
        The length of the vector.
    feature_names : list of str
        A name for each value of the vector.
    metric : str or callable
        The distance that suits the vectors.
    revision : int
        The version of the method that this instance computes.

    Examples
    --------
    >>> @dataclass(frozen=True)
    ... class Extremes(Descriptor):
    ...     name = "extremes"
    ...     pixel_form = "bytes"
    ...     size = 2
    ...
    ...     def compute(self, image, mask):
    ...         pixels = image if mask is None else image[mask]
    ...         return np.float32([[pixels.min(), pixels.max()]])
    >>> Extremes()(np.uint8([[10, 20], [30, 40]])).tolist()
    [10.0, 40.0]
    """

    # The pixels that `compute` is given, always in a C-ordered array:
    # - "exact": an unsigned or float type that keeps every difference between pixels, with no promise about which
    #   value is white. It suits methods that only compare pixels, such as LBP.
    # - "scaled": white is the greatest value of an unsigned type, or 1 in floats.
    # - "bytes": uint8.
    pixel_form: ClassVar[Literal["exact", "scaled", "bytes"]] = "scaled"
    # Whether `compute` accepts any number of bands. If not, it is given (H, W) or (H, W, 3).
    takes_bands: ClassVar[bool] = False
    # Whether `compute` reads pixels that its mask leaves out, as a filter does at the mask's edge. If so, missing
    # pixels are first filled from their neighbours. If not, they are set to 0 and removed from the mask.
    reads_outside_mask: ClassVar[bool] = True
    # Whether the vector depends on where things lie in the image. An image that is too large to read whole is shrunk
    # for such a method. For any other, tiles are sampled from it at full resolution.
    sees_layout: ClassVar[bool] = False

    # Whether `fit` must be called before it can describe anything. See `baselines.learning.Learner`.
    learns: ClassVar[bool] = False
    # Whether it is so slow that training should describe fewer augmented copies and crops.
    is_slow: ClassVar[bool] = False
    # Whether `spirula.gpu` implements it.
    runs_on_gpu: ClassVar[bool] = False
    # Whether a search re-ranks its results by default.
    reranks: ClassVar[bool] = False
    # How much rounding on another processor may change a vector, as a fraction of its L1 norm. A stored model or index
    # is refused if the vector of its test image has changed by more than this. See `probe`.
    drift: ClassVar[float] = 0.01
    # Raise this whenever the method changes. A stored model or index goes on using the revision that made it.
    newest_revision: ClassVar[int] = 1

    # These two are not options, because they are left out of the `repr`.
    revision: int = field(default=1, repr=False, kw_only=True)
    intake: InputSpec = field(
        default=InputSpec(), repr=False, kw_only=True
    )  # the bands and value range that a model expects

    # What every subclass defines.

    @property
    @abstractmethod
    def size(self) -> int:
        """The length of the vector, which does not depend on the image.

        Examples
        --------
        >>> import spirula
        >>> spirula.descriptor("lbp:mapping=u2").size
        59
        """

    @abstractmethod
    def compute(self, image: Array, mask: Array | None) -> Array:
        """Compute the features of one prepared image. Subclasses define this; users call the descriptor itself.

        Parameters
        ----------
        image : array of shape (H, W), (H, W, 3) or, if `takes_bands`, (H, W, bands)
            Finite pixels in the class's `pixel_form`. It may be the user's own array, so do not change it.
        mask : boolean array of shape (H, W), or None
            The pixels to describe, or None for all of them.

        Returns
        -------
        Float32 array of shape (views, size). Most methods return one row.
        """

    # What users call.

    def __call__(self, image: ImageSource, mask: Mask = None) -> Array:
        """Compute the feature vector of an image.

        Parameters
        ----------
        image : path, array, Pillow image or Raster
            One image. For several, or for a stack, use `spirula.describe`.
        mask : array or file, optional
            The pixels to describe. It has the image's height and width.

        Returns
        -------
        Float32 array of shape (size,), which is the mean of the image's `views`.

        Examples
        --------
        >>> import spirula
        >>> histogram = spirula.descriptor("color-histogram:bins=2")
        >>> image = np.uint8([[0, 0], [0, 255]])
        >>> histogram(image)[[0, -1]].tolist()  # the bins of black and of white
        [0.75, 0.25]
        >>> histogram(image, mask=image > 0)[[0, -1]].tolist()
        [0.0, 1.0]
        """
        return mean_view(self.views(image, mask))

    def views(self, image: ImageSource, mask: Mask = None) -> Array:
        """Compute all the feature vectors of an image: one for each scale with `texture`, and otherwise usually one.

        Parameters
        ----------
        image : path, array, Pillow image or Raster
            One image.
        mask : array or file, optional
            The pixels to describe. It has the image's height and width.

        Returns
        -------
        Float32 array of shape (views, size).

        Examples
        --------
        >>> import spirula
        >>> spirula.descriptor("color-histogram").views(np.eye(8)).shape
        (1, 512)
        """
        if isinstance(image, np.ndarray) and image.ndim == 3 and image.shape[2] > MAX_BANDS_OF_AN_ARRAY:
            raise ImageError(
                f"an image has the shape (H, W), (H, W, 3) or (H, W, bands), and {image.shape} may be a stack: "
                "pass a stack to describe, or an image of that many bands as open_image(array)"
            )
        prepared = prepare(self, image, mask)
        return self.finish([self.compute(prepared.image, prepared.mask)])[0]

    @property
    def spec(self) -> str:
        """The string that `spirula.descriptor` turns back into this descriptor, apart from anything it has learnt.

        It lists every option, and the revision if the method has had more than one.

        Examples
        --------
        >>> import spirula
        >>> spirula.descriptor("lbp", radius=2).spec
        'lbp:mapping=none,grid=1,points=8,radius=2'
        """
        if self.newest_revision == 1:
            return spell(self.name, self.options)
        return spell(self.name, self.options | {"revision": self.revision})

    @property
    def feature_names(self) -> list[str]:
        """A unique name for each value, made of lower-case letters, digits and underscores. By default, f0, f1…

        Examples
        --------
        >>> import spirula
        >>> spirula.descriptor("glcm").feature_names[:2]
        ['contrast_distance1_mean', 'contrast_distance1_range']
        """
        return numbered("f", self.size)

    @property
    def metric(self) -> Metric:
        """The distance that suits the vectors: a name that `spirula.nearest` takes, or a function of two vectors.

        Examples
        --------
        >>> import spirula
        >>> spirula.descriptor("hog").metric, spirula.descriptor("lbp").metric
        ('l2', 'chi2')
        """
        return "l2"

    def fit(self, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Self:
        """Learn from training images, if the method needs to, as `bsif` learns its filters.

        Unlike an estimator of scikit-learn, the descriptor itself does not change. Use the one that is returned.

        Parameters
        ----------
        images : list of images
            The training images.
        labels : list, optional
            The class of each image. Only `h-fusion` uses them.

        Returns
        -------
        A fitted copy, or this same descriptor if its method has nothing to learn.

        Examples
        --------
        >>> import spirula
        >>> stripes = np.tile(np.uint8([0, 255]), (16, 8))
        >>> spirula.descriptor("drlbp").fit([stripes]).size  # it keeps only the common codes  # doctest: +SKIP
        2
        """
        return self

    # For a method that learns. `baselines.learning.Learner` implements these.

    @property
    def state(self) -> dict[str, Array]:
        """The arrays that `fit` has learnt, by name. Models and indexes store them."""
        return {}

    def with_state(self, state: Mapping[str, Array]) -> Self:
        """Rebuild a fitted descriptor from its stored `state`."""
        return self

    @property
    def needs_fit(self) -> bool:
        """Whether the method learns, and this instance has not been fitted yet."""
        return self.learns and not self.state

    # To adjust the input.

    @property
    def takes_mask(self) -> bool:
        """Whether `compute` can use a mask. Only a user's own function may be unable to."""
        return True

    @property
    def reach(self) -> int:
        """How many pixels away a local code reads, if the codes that touch missing pixels must not be counted.

        `prepare` then removes a margin of this width round every gap from the mask. With 0, the default, thin gaps are
        interpolated and count as data.
        """
        return 0

    @property
    def bands_needed(self) -> int:
        """The number of bands that every image must have, or 0 if any number will do."""
        return 0

    def for_bands(self, count: int) -> Self:
        """Return a copy with separate features for each of `count` bands, or this descriptor if it has no such form."""
        return self

    def to_bytes(self, values: Array, value_range: ValueRange) -> Array:
        """Convert an image to uint8. `prepare` calls this if `pixel_form` is "bytes"."""
        from spirula.images.eight_bit import to_bytes  # imported late, so that an LBP need not wait for OpenCV

        return to_bytes(values, value_range)

    # To save time.

    def finish(self, computed: list[Array]) -> list[Array]:
        """Turn the results of `compute` for several images into their views. By default they are the views already.

        A method that is quicker in batches overrides this. In `dinov2`, `compute` only resizes the image, and `finish`
        runs the network.
        """
        return computed

    def some_views(self, image: Array, mask: Array | None, choose: ViewSelector) -> Array:
        """Return only the views that `choose` selects. A subclass can override this to avoid computing the others."""
        [views] = self.finish([self.compute(image, mask)])
        return np.array(list(choose(views)))

    # To help a classifier.

    @property
    def parts(self) -> dict[str, slice]:
        """Named slices of the vector, such as its colour features. Training chooses a weight for each of them."""
        return {}

    @property
    def fixed_weights(self) -> dict[str, float]:
        """The weights of those `parts` that training must use as they are, and not tune."""
        return {}

    @property
    def optional_parts(self) -> tuple[str, ...]:
        """The `parts` that are all 0 for an image in which they cannot be measured, as colour is for a grey one."""
        return ()

    @property
    def keeps_scale(self) -> bool:
        """Whether the user wants a texture at another magnification to count as a different one."""
        return False

    @property
    def has_quarters(self) -> bool:
        """Whether it implements `compute_quartered` and `unevenness`.

        A classifier uses them to notice an image that is not one uniform texture, and so to call it unknown.
        """
        return False

    def compute_quartered(self, image: Array, mask: Array | None) -> Array:
        """Return the rows of `compute`, followed by one view for each quarter of the image, in reading order.

        A quarter in which the mask leaves too few pixels has a row of zeros. `split_quarters` takes the result apart.
        """
        raise NotImplementedError

    def unevenness(self, quarters: Array) -> Array:
        """Return the logarithm of how much each image's quarters differ. `quarters` has the shape (images, 4, size)."""
        raise NotImplementedError

    # For maps, which describe many small windows of one image.

    def window_views(self, image: Array, windows: Sequence[Window], side: int, groups: Array) -> Array:
        """Describe groups of windows in one prepared image.

        By default each window goes through `compute`, and a group gets the mean of its windows, weighted by area.

        Parameters
        ----------
        image : array
            As `compute` takes it.
        windows : list of Window
            Regions of the image, of any shape.
        side : int
            The side of a typical window, in pixels.
        groups : array of shape (groups, windows)
            1 where a window belongs to a group, and otherwise 0. An identity matrix describes each window alone.

        Returns
        -------
        Array of shape (groups, views, size).
        """
        if self.takes_mask and not self.sees_layout:
            computed = [self.compute(*window.cut_from(image, side)) for window in windows]
        else:
            computed = [self.compute(window.square_from(image, side), None) for window in windows]
        areas = groups * [window.area for window in windows]
        weights = np.float32(areas / areas.sum(axis=1, keepdims=True))
        return np.tensordot(weights, np.array(self.finish(computed)), 1)

    @property
    def has_own_windows(self) -> bool:
        """Whether `window_views` gives other values than `compute` would give for the same pixels.

        If so, training also describes sample windows, so that the model is calibrated for them too.
        """
        return False

    @property
    def window_pixels(self) -> int:
        """The side in pixels to which `window_views` resizes a typical window, or 0 if it does not resize.

        If it is not 0, sample windows are also added to the classifier's training set.
        """
        return 0

    # Checks that a subclass can call.

    def require_size(self, image: Array, rows: int, columns: int) -> None:
        """Raise `TooSmallError` unless the image has at least this many rows and columns."""
        height, width = image.shape[:2]
        if height < rows or width < columns:
            raise TooSmallError(
                f"the image is too small for {self.name}: it is {width}×{height} pixels and must be at least "
                f"{columns}×{rows}; use a larger image or smaller options"
            )

    def require_room(self, remedy: str) -> None:
        """Raise `OptionError` if the options make the vector longer than `MAX_SIZE`. `remedy` ends the message."""
        if self.size > MAX_SIZE:
            raise OptionError(
                f"{self.name} would have {self.size:,} values an image, and more than {MAX_SIZE:,} "
                f"do not fit in memory: {remedy}"
            )


@dataclass(frozen=True)
class Histograms(Descriptor):
    """A descriptor whose values are frequencies, which are best compared by the chi-squared distance."""

    @property
    def metric(self) -> Metric:
        return "chi2"


def mean_view(views: Array) -> Array:
    """Return the one vector that stands for an image: the mean of its views."""
    vector: Array = views[0] if len(views) == 1 else views.mean(axis=0, dtype=np.float32)
    return vector


def split_quarters(rows: Array) -> tuple[Array, Array | None]:
    """Split a result of `compute_quartered` into the views and the quarters, which are None if any one is empty."""
    views, quarters = rows[:-4], rows[-4:]
    if not quarters.any(axis=1).all():
        return views.copy(), None
    return views.copy(), quarters.copy()


def side_of(shape: tuple[int, ...], mask: Array | None) -> float:
    """Return the side of a square that has as many pixels as the mask covers or, without one, as the image has."""
    area = shape[0] * shape[1] if mask is None else np.count_nonzero(mask)
    return float(area**0.5)


def mask_on_border_error() -> ImageError:
    """Return the error for a mask that covers no pixel for which a local code can be computed."""
    return ImageError("the mask covers only the image's border, which has no codes: extend it inwards")
