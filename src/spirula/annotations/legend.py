"""The classes of a map, and how files show them."""

from dataclasses import dataclass
from typing import Self

from spirula.aliases import Label

type Color = tuple[int, int, int]


@dataclass(frozen=True)
class Legend:
    classes: list[Label]
    values: list[int]  # that stand for the classes in a label image: the user's own, where there are some
    colors: list[Color | None]  # the user's own, where there are some

    @classmethod
    def numbered(cls, classes: list[Label]) -> Self:
        """
        >>> Legend.numbered(["oak", "pine"]).values
        [1, 2]
        """
        return cls(classes, list(range(1, len(classes) + 1)), [None] * len(classes))

    @property
    def background(self) -> int | None:
        """The place of the class that stands for everything unmarked, if there is one. Its value is 0."""
        return self.values.index(0) if 0 in self.values else None
