"""Local binary patterns on a circle, an ellipse, Archimedean spirals or any sample points.

Sample p of an arm is read by bilinear interpolation, and gives the bit 2^p if it is at least the centre. A sample
within rounding error of the centre is a tie, which gives 1. Only pixels whose samples all lie inside the image
have a code; with a mask, only those whose centre it covers are counted.

The vector holds a histogram for each arm, and within an arm for each cell of the grid, row by row. Each sums to 1.

Ojala, Pietikäinen and Mäenpää, IEEE TPAMI 24(7), 2002 (circle). Liao and Chung, ACCV 2007 (ellipse).
Kazak and Koc, IET Image Processing, 2018, doi:10.1049/iet-ipr.2017.1261 (spirals).
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from spirula import specs
from spirula.aliases import Array, ImageSource, Mask
from spirula.descriptors import topology
from spirula.descriptors.base import MAX_SIZE, Histograms
from spirula.descriptors.histograms import as_frequencies, count_in_cells
from spirula.descriptors.mappings import MappingName, bin_count, bin_names, to_bins
from spirula.descriptors.naming import grid, numbered, product
from spirula.descriptors.preparation import prepare
from spirula.errors import OptionError
from spirula.images.arrays import to_grey
from spirula.kernels.lbp import MAX_POINTS, Coder

_MAX_ARMS = 16
_SMALLEST_RADIUS = 0.001


@dataclass(frozen=True)
class BinaryPattern(Histograms):
    """The base class of LBP descriptors. A subclass only says where the samples lie, in `topology`.

    An *arm* is one sequence of sample points, which gives one code for each pixel. A circle has one arm.
    """

    pixel_form = "exact"
    runs_on_gpu = True
    square_margin: ClassVar[bool] = False  # whether to leave out an equally wide border on all four sides

    mapping: MappingName = "none"
    grid: int = 1

    def __post_init__(self) -> None:
        self.require("grid", 1)
        if np.abs(self.topology).max() > topology.MAX_REACH:
            raise OptionError(f"{self.name}: samples must lie within {topology.MAX_REACH} pixels of the centre")
        arms, points, _ = self.topology.shape
        fitting = [
            f"mapping={mapping} ({size:,} values)"
            for mapping in ("u2", "riu2", "ri")
            if (size := arms * self.grid**2 * bin_count(mapping, points)) <= MAX_SIZE
        ]
        self.require_room(f"use {' or '.join(fitting)}" if fitting else "use a smaller grid")

    @property
    @abstractmethod
    def topology(self) -> Array:
        """The (row, column) offsets of the samples, with shape (arms, points, 2)."""

    @cached_property
    def size(self) -> int:
        arms, points, _ = self.topology.shape
        return int(arms * self.grid**2 * bin_count(self.mapping, points))

    @property
    def feature_names(self) -> list[str]:
        arms, points, _ = self.topology.shape
        return product(numbered("arm", arms), grid(self.grid), bin_names(self.mapping, points))

    @property
    def reach(self) -> int:
        return max(self.coder.margin)

    def compute(self, image: Array, mask: Array | None) -> Array:
        return as_frequencies(self._count(image, mask))

    def codes(self, image: ImageSource) -> Array:
        """Compute the LBP code of each pixel, after the `mapping`.

        Parameters
        ----------
        image : path, array, Pillow image or Raster
            A colour image is converted to grey.

        Returns
        -------
        Array of shape (arms, rows, columns), with each pixel's histogram bin. The border, where some samples would lie
        outside the image, is left out.

        Examples
        --------
        >>> Circle().codes(np.full((3, 4), 7, np.uint8)).tolist()
        [[[255, 255]]]
        """
        pixels = prepare(self, image).image
        top, bottom, left, right = self.coder.margin
        self.require_size(pixels, top + bottom + 1, left + right + 1)
        return self._bins(to_grey(pixels))[:, :, : pixels.shape[1] - left - right].copy()

    def counts(self, image: ImageSource, mask: Mask = None) -> Array:
        """Count the codes of an image, without normalising the histograms.

        Parameters
        ----------
        image : path, array, Pillow image or Raster
            A colour image is converted to grey.
        mask : array or file, optional
            A code counts only if this marks its centre.

        Returns
        -------
        Uint32 array of shape (arms, grid, grid, bins).

        Examples
        --------
        >>> int(Circle().counts(np.full((3, 4), 7, np.uint8))[0, 0, 0, 255])
        2
        """
        pixels, covered, _ = prepare(self, image, mask)
        return self._count(pixels, covered)

    @cached_property
    def coder(self) -> Coder:
        tight = topology.coder_for(self.topology)
        return topology.coder_for(self.topology, max(tight.margin)) if self.square_margin else tight

    @cached_property
    def _pooling(self) -> Array:
        """The matrix of zeros and ones that turns a histogram of raw codes into one of mapped bins."""
        points = self.coder.points
        bins = to_bins(np.arange(1 << points, dtype=np.uint8), self.mapping, points)
        return np.eye(bin_count(self.mapping, points), dtype=np.uint32)[bins]

    def _bins(self, grey: Array) -> Array:
        return to_bins(self.coder(grey), self.mapping, self.coder.points)

    def _count(self, image: Array, mask: Array | None) -> Array:
        coder = self.coder
        top, bottom, left, right = coder.margin
        self.require_size(image, top + bottom + self.grid, left + right + self.grid)
        # With few codes and cells, it is quicker to count the raw codes and map the histogram than to map each pixel.
        pool_later = coder.points <= 8 and self.mapping != "none" and self.grid <= 4
        shape = (len(coder.arms), self.grid, bin_count("none" if pool_later else self.mapping, coder.points))
        code = coder if pool_later else self._bins
        counts = count_in_cells(image, mask, lambda rows: code(to_grey(image[rows])), coder.margin, shape)
        return counts @ self._pooling if pool_later else counts


@dataclass(frozen=True)
class _Curve(BinaryPattern):
    points: int = 8

    def __post_init__(self) -> None:
        self.require("points", 1, MAX_POINTS)
        super().__post_init__()


@dataclass(frozen=True)
class Circle(_Curve):
    """Samples on a circle, from the east, anticlockwise."""

    name = "lbp"
    radius: float = 1

    @property
    def topology(self) -> Array:
        self.require("radius", _SMALLEST_RADIUS)
        return topology.circle(self.points, self.radius)


@dataclass(frozen=True)
class Ellipse(_Curve):
    """Samples at equal polar angles on an ellipse: semi-axis `a` lies `angle` degrees from the east, `b` across."""

    name = "elbp"
    a: float = 2
    b: float = 1
    angle: float = 0

    @property
    def topology(self) -> Array:
        self.require("a", _SMALLEST_RADIUS)
        self.require("b", _SMALLEST_RADIUS)
        return topology.ellipse(self.points, self.a, self.b, self.angle)


@dataclass(frozen=True)
class OneSpiral(_Curve):
    """Samples at θ = 2πk/P, k = 1…P, on r = a + b·θ. Further arms are the first one turned by equal angles.

    The paper leaves open whether k starts at 0, which is the centre itself, and which way the spiral winds: hence
    `start` and `clockwise`. It writes of adding the phase to θ, which would only slide the samples along one curve.
    Every spiral has the same margin on all sides, so that S1LBP and S2LBP are parts of S4LBP.
    """

    name = "s1lbp"
    square_margin = True
    arms: int = 1
    a: float = 0
    b: float = 0.3
    start: int = 1
    clockwise: bool = False

    @property
    def topology(self) -> Array:
        self.require("arms", 1, _MAX_ARMS)
        self.require("a", 0)
        self.require("b", 0 if self.a else _SMALLEST_RADIUS)
        self.require("start", 0, 1)
        return topology.spirals(self.points, self.a, self.b, self.arms, self.start, self.clockwise)


@dataclass(frozen=True)
class TwoSpirals(OneSpiral):
    name = "s2lbp"
    arms: int = 2


@dataclass(frozen=True)
class FourSpirals(OneSpiral):
    name = "s4lbp"
    arms: int = 4


@dataclass(frozen=True)
class SamplePoints(BinaryPattern):
    """The user's own samples, written as ``row column;row column…``, with ``|`` between arms."""

    name = "custom-lbp"
    offsets: str = ""

    @property
    def topology(self) -> Array:
        return _as_topology([[point.split() for point in arm.split(";")] for arm in self.offsets.split("|")])


def lbp_descriptor(offsets: ArrayLike, mapping: MappingName = "none", grid: int = 1) -> SamplePoints:
    """Build an LBP descriptor with your own sample points. Models and indexes can store it, unlike a function.

    Parameters
    ----------
    offsets : array of shape (points, 2) or (arms, points, 2)
        The (row, column) offset of each sample from the centre. Point p gives the bit 2^p, and fractional offsets are
        interpolated. Each arm has its own code and histogram. There may be up to 64 points and 16 arms.
    mapping : {"none", "u2", "riu2", "ri"}
        How codes are merged into bins: not at all, as uniform patterns, as rotation-invariant uniform patterns, or by
        rotation alone.
    grid : int
        The image is divided into `grid` × `grid` cells, each with its own histogram.

    Returns
    -------
    A `Descriptor`.

    Examples
    --------
    >>> lbp_descriptor([(0, 1), (-1, 0), (0, -1), (1, 0)]).size
    16
    """
    arms = _as_topology(offsets).tolist()
    text = "|".join(";".join(f"{row!r} {column!r}" for row, column in arm) for arm in arms)
    kinds = {SamplePoints.name: SamplePoints}
    return specs.parse(SamplePoints.name, kinds, "descriptor", offsets=text, mapping=mapping, grid=grid)


def _as_topology(offsets: ArrayLike) -> Array:
    try:
        points = np.array(offsets, np.float64, ndmin=3)
    except TypeError, ValueError:
        points = np.empty((0, 0, 0))
    arms, count, *rest = points.shape
    if rest != [2] or not (1 <= arms <= _MAX_ARMS and 1 <= count <= MAX_POINTS and np.isfinite(points).all()):
        raise OptionError(
            "offsets must be finite (row, column) pairs of shape (points, 2) or (arms, points, 2), "
            f"with 1 to {MAX_POINTS} points and at most {_MAX_ARMS} arms"
        )
    return points
