"""Type names that every layer shares."""

from collections.abc import Callable
from os import PathLike
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FilePath: TypeAlias = str | PathLike[str]
ImageSource: TypeAlias = FilePath | Array
Label: TypeAlias = Any  # text, a number or a truth value
Metric: TypeAlias = str | Callable[[Array, Array], float]
Progress: TypeAlias = Callable[[str, int, int], None]  # the activity, the steps done, the steps in all
