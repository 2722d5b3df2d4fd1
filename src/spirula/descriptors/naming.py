"""Names for the values of a vector: lower-case ASCII words and numbers, joined by underscores."""

import itertools
from collections.abc import Iterable, Sequence

RGB = ("red", "green", "blue")


def product(*axes: str | Sequence[str]) -> list[str]:
    """The names of an array's values in C order, from the labels along each of its axes.

    A string is a word that every name has. An axis of length 1 is left out, unless there is only one value.

    >>> product("edge", ["only"], ["left", "right"], numbered("bin", 2))
    ['edge_left_bin0', 'edge_left_bin1', 'edge_right_bin0', 'edge_right_bin1']
    """
    labels = [[axis] if isinstance(axis, str) else axis for axis in axes]
    if any(len(each) > 1 for each in labels):
        labels = [each for each, axis in zip(labels, axes, strict=True) if isinstance(axis, str) or len(each) != 1]
    return list(map("_".join, itertools.product(*labels)))


def numbered(word: str, count: int, first: int = 0) -> list[str]:
    return [f"{word}{number}" for number in range(first, first + count)]


def measured(word: str, values: Iterable[float]) -> list[str]:
    """Labels for values that are not negative, to two decimal places, with a ``p`` for the point.

    >>> measured("sigma", [1, 2**0.5])
    ['sigma1', 'sigma1p41']
    """
    return [word + _spell(value) for value in values]


def grid(side: int) -> list[str]:
    """The cells of a square grid, row by row."""
    return product(numbered("row", side), numbered("col", side))


def binary(codes: Iterable[int], bits: int) -> list[str]:
    """Each code as a binary number, so that bit 0 comes last.

    >>> binary([1, 6], 3)
    ['code001', 'code110']
    """
    form = f"0{bits}b"
    return [f"code{code:{form}}" for code in codes]


def directions(count: int) -> list[str]:
    """Evenly spaced angles in half a turn."""
    return measured("deg", (180 * number / count for number in range(count)))


def angle_bins(count: int, signed: bool = False) -> list[str]:
    """The bins of a HOG. Signed ones start at −180°, and a negative angle is written as 360° more.

    >>> angle_bins(2), angle_bins(3, signed=True)
    (['deg0to90', 'deg90to180'], ['deg180to300', 'deg300to60', 'deg60to180'])
    """
    edges = [360 * number / count - 180 if signed else 180 * number / count for number in range(count + 1)]
    return [f"deg{_spell(low % 360)}to{_spell(high % 360 or 360)}" for low, high in itertools.pairwise(edges)]


def _spell(value: float) -> str:
    return f"{value:.2f}".rstrip("0").rstrip(".").replace(".", "p")
