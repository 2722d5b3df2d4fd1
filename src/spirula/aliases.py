"""Type names that every layer shares."""

from collections.abc import Callable, Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array: TypeAlias = NDArray[Any]
else:
    Array = Any  # so that `spirula --help` need not import NumPy

FilePath: TypeAlias = str | PathLike[str]
ImageSource: TypeAlias = Any  # a path, an array, a Pillow image, a `Raster` or a `PageOf`
Box: TypeAlias = tuple[int, int, int, int]  # left, top, right, bottom
Bands: TypeAlias = str | Iterable[int] | None  # counted from 1, as [4, 3, 2] or "4,3,2"
Label: TypeAlias = Any  # text, a number or a truth value
Metric: TypeAlias = str | Callable[[Array, Array], float]
Run: TypeAlias = list[tuple[int, ImageSource, Any]]  # a few images, each with its number and its mask
Progress: TypeAlias = Callable[[str, int, int], None]  # the activity, the steps done, the steps in all
