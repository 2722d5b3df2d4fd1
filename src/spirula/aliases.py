"""Type names that every layer shares."""

from collections.abc import Callable, Hashable, Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any

# These are imported for type checkers alone, so that `spirula --help` need not wait for NumPy.
if TYPE_CHECKING:
    from distributed import Client
    from numpy.typing import NDArray
    from PIL.Image import Image

    from spirula.images.raster import PageOf, Raster

type Array = NDArray[Any]
type FilePath = str | PathLike[str]
type ImageSource = FilePath | bytes | Array | Image | Raster | PageOf  # `bytes` are the content of an image file
type Mask = ImageSource | None  # None stands for the whole image
type Box = tuple[int, int, int, int]  # left, top, right, bottom
type Bands = str | Iterable[int] | None  # counted from 1, as [4, 3, 2] or "4,3,2"
type Label = str | int | float | bool
type Group = Hashable  # the images of one specimen share a value
type Metric = str | Callable[[Array, Array], float]
type DaskClient = Client
type Run = list[tuple[int, ImageSource, Mask]]  # a few images, each with its number and its mask
type Progress = Callable[[str, int, int], None]  # the activity, the steps done, the steps in all
