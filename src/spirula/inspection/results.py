"""The result of inspecting one image."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from spirula.aliases import Array, Box
from spirula.errors import OptionError
from spirula.inspection.defects import Defect, find_defects
from spirula.inspection.tiles import CELL

UNINSPECTED = -50.0  # the heat of what was not inspected


@dataclass(frozen=True)
class Inspection:
    """An inspector's answer for one image, as `Inspector.inspect` gives it.

    Attributes
    ----------
    score : float
        The highest heat in the image. A good image of any size scores above s with a probability of about e^−s.
    threshold : float
        The score above which the image is `defective`.
    defects : list of Defect
        The flaws, the worst first.
    shape : tuple of int
        The image's height and width.
    path : Path or None
        The image's file, if it has one.
    page : int or None
        The page of a stack, counted from 0.

    Examples
    --------
    A result made by hand, for an image of 4 × 8 pixels whose right half is flawed:

    >>> result = Inspection(9.0, 3.0, [Defect((4, 0, 8, 4), 16, 9.0)], (4, 8), None, None, np.array([[1.0, 9.0]]))
    >>> result.defective
    True
    >>> result.heat.shape
    (4, 8)
    """

    score: float
    threshold: float
    defects: list[Defect]
    shape: tuple[int, int]
    path: Path | None
    page: int | None
    _cells: Array = field(repr=False, compare=False)  # the heat of each cell

    @property
    def defective(self) -> bool:
        """Whether the `score` is above the `threshold`."""
        return self.score > self.threshold

    @property
    def heat(self) -> Array:
        """Each pixel's score, as a float32 array of the image's shape. It is −50 where nothing was inspected.

        It is built at each access, from one value for every 4 × 4 pixels. For a huge image, use `read_heat` or
        `heat_preview` instead.
        """
        return self.read_heat((0, 0, self.shape[1], self.shape[0]))

    def with_threshold(self, threshold: float) -> Inspection:
        """Return the result that another threshold would have given, without inspecting the image again.

        Parameters
        ----------
        threshold : float
            On the scale of `score`.

        Returns
        -------
        An `Inspection`, whose defects have no `kind`.

        Examples
        --------
        >>> result.with_threshold(result.score + 1).defective  # doctest: +SKIP
        False
        """
        return replace(self, threshold=threshold, defects=find_defects(self._cells, threshold, self.shape))

    def read_heat(self, box: Box) -> Array:
        """Return a part of `heat`, without building the rest.

        Parameters
        ----------
        box : tuple of int
            The left, top, right and bottom, in pixels within the image.

        Returns
        -------
        float32 array of shape (bottom - top, right - left).

        Examples
        --------
        >>> result = Inspection(9.0, 3.0, [], (4, 8), None, None, np.array([[1.0, 9.0]]))
        >>> result.read_heat((2, 0, 6, 1)).tolist()
        [[1.0, 1.0, 9.0, 9.0]]
        """
        left, top, right, bottom = box
        if not (0 <= left < right <= self.shape[1] and 0 <= top < bottom <= self.shape[0]):
            raise OptionError(
                f"the box {box} must be (left, top, right, bottom), within {self.shape[1]}×{self.shape[0]}"
            )
        rows, columns = np.arange(top, bottom) // CELL, np.arange(left, right) // CELL
        some = self._cells[rows[0] : rows[-1] + 1].take(columns, axis=1)
        return np.asarray(some.astype(np.float32).take(rows - rows[0], axis=0))

    def heat_preview(self, shape: tuple[int, int]) -> Array:
        """Return the heat at another size. Each pixel has the highest score that it covers, so no flaw is lost.

        Parameters
        ----------
        shape : tuple of int
            The height and width of the result.

        Returns
        -------
        float32 array of that shape.

        Examples
        --------
        >>> result = Inspection(9.0, 3.0, [], (4, 8), None, None, np.array([[1.0, 9.0]]))
        >>> result.heat_preview((1, 1)).tolist()
        [[9.0]]
        """
        heat = self._cells
        for axis, (count, side) in enumerate(zip(shape, self.shape, strict=True)):
            heat = np.maximum.reduceat(heat, np.arange(count) * side // count // CELL, axis)
        return heat.astype(np.float32)
