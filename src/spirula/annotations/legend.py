"""The classes of a map, and how files show them."""

from dataclasses import dataclass
from typing import Self

from spirula.aliases import Label

type Color = tuple[int, int, int]


@dataclass(frozen=True)
class Legend:
    """The classes of a model or a map, with the value and the colour that stand for each in a label image."""

    classes: list[Label]
    values: list[int]  # the user's own, where the annotations had values
    colors: list[Color | None]  # the user's own, or None for a class that was given none

    @classmethod
    def numbered(cls, classes: list[Label]) -> Self:
        """Return the legend in which the classes have the values 1, 2, … and no colours of their own.

        >>> Legend.numbered(["oak", "pine"]).values
        [1, 2]
        """
        return cls(classes, list(range(1, len(classes) + 1)), [None] * len(classes))

    @property
    def background(self) -> int | None:
        """The index of the class that stands for everything unmarked, or None. It is the class whose value is 0."""
        return self.values.index(0) if 0 in self.values else None
