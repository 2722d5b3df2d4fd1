"""Type names that every layer shares."""

from collections.abc import Callable, Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray  # so that `spirula --help` need not import NumPy

type Array = NDArray[Any]
type FilePath = str | PathLike[str]
type ImageSource = Any  # a path, an array, a Pillow image, a `Raster` or a `PageOf`
type Box = tuple[int, int, int, int]  # left, top, right, bottom
type Bands = str | Iterable[int] | None  # counted from 1, as [4, 3, 2] or "4,3,2"
type Label = Any  # text, a number or a truth value
type Metric = str | Callable[[Array, Array], float]
type Run = list[tuple[int, ImageSource, Any]]  # a few images, each with its number and its mask
type Progress = Callable[[str, int, int], None]  # the activity, the steps done, the steps in all
