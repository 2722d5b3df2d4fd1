"""Helpers for `feature_names`. A name is made of lower-case ASCII words and numbers, joined by underscores."""

import itertools
from collections.abc import Iterable, Sequence

RGB = ("red", "green", "blue")


def product(*axes: str | Sequence[str]) -> list[str]:
    """Name the values of an array in C order, given a list of labels for each of its axes.

    A plain string is inserted into every name. An axis with only one label is left out of the names, since it tells
    nothing apart, unless the whole array has only one value.

    >>> product("edge", ["only"], ["left", "right"], numbered("bin", 2))
    ['edge_left_bin0', 'edge_left_bin1', 'edge_right_bin0', 'edge_right_bin1']
    """
    labels = [[axis] if isinstance(axis, str) else axis for axis in axes]
    if any(len(each) > 1 for each in labels):
        labels = [each for each, axis in zip(labels, axes, strict=True) if isinstance(axis, str) or len(each) != 1]
    return list(map("_".join, itertools.product(*labels)))


def numbered(word: str, count: int, first: int = 0) -> list[str]:
    """Return `count` labels such as ``bin0``, ``bin1``…, which are numbered from `first`."""
    return [f"{word}{number}" for number in range(first, first + count)]


def measured(word: str, values: Iterable[float]) -> list[str]:
    """Label non-negative values, to two decimal places and with a ``p`` for the decimal point.

    >>> measured("sigma", [1, 2**0.5])
    ['sigma1', 'sigma1p41']
    """
    return [word + _spell(value) for value in values]


def grid(side: int) -> list[str]:
    """Label the cells of a square grid, row by row."""
    return product(numbered("row", side), numbered("col", side))


def binary(codes: Iterable[int], bits: int) -> list[str]:
    """Label each code with its binary digits, so that bit 0 comes last.

    >>> binary([1, 6], 3)
    ['code001', 'code110']
    """
    form = f"0{bits}b"
    return [f"code{code:{form}}" for code in codes]


def directions(count: int) -> list[str]:
    """Label `count` evenly spaced angles from 0° up to, but not including, 180°."""
    return measured("deg", (180 * number / count for number in range(count)))


def angle_bins(count: int, signed: bool = False) -> list[str]:
    """Label the bins of a HOG. Signed bins start at −180°, and 360° is added to a negative angle to avoid the sign.

    >>> angle_bins(2), angle_bins(3, signed=True)
    (['deg0to90', 'deg90to180'], ['deg180to300', 'deg300to60', 'deg60to180'])
    """
    edges = [360 * number / count - 180 if signed else 180 * number / count for number in range(count + 1)]
    return [f"deg{_spell(low % 360)}to{_spell(high % 360 or 360)}" for low, high in itertools.pairwise(edges)]


def _spell(value: float) -> str:
    return f"{value:.2f}".rstrip("0").rstrip(".").replace(".", "p")
