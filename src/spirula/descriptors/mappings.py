"""Mappings from P-bit codes to histogram bins. A code is uniform if its ring of bits changes at most twice.

- ``none``: a bin for each code: 2^P bins.
- ``u2``: a bin for each uniform code, in ascending order, then one for the rest: P(P − 1) + 3.
- ``riu2``: a uniform code's number of ones, then one bin for the rest: P + 2.
- ``ri``: a bin for each class of codes that are rotations of each other, ordered by its smallest member.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from spirula.aliases import Array
from spirula.descriptors.naming import binary, numbered, product
from spirula.kernels import patterns

MappingName = Literal["none", "u2", "riu2", "ri"]
Relabel = Callable[[Array, int], Array]

_TABLE_POINTS = 16  # up to this many bits, a lookup table of every code still fits in the processor's cache


def bin_count(mapping: MappingName, points: int) -> int:
    """Return the number of histogram bins for codes of `points` bits.

    >>> [bin_count(mapping, 8) for mapping in ("none", "u2", "ri", "riu2")]
    [256, 59, 36, 10]
    """
    if mapping == "ri":  # Burnside's lemma
        return sum(1 << math.gcd(shift, points) for shift in range(points)) // points
    return {"none": 1 << points, "u2": points * (points - 1) + 3, "riu2": points + 2}[mapping]


def bin_names(mapping: MappingName, points: int) -> list[str]:
    """Return a feature name for each bin.

    >>> bin_names("riu2", 2), bin_names("ri", 2)
    (['ones0', 'ones1', 'ones2', 'nonuniform'], ['code00', 'code01', 'code11'])
    """
    if mapping == "riu2":
        return [*numbered("ones", points + 1), "nonuniform"]
    if mapping == "u2":
        return [*binary(uniform_codes(points).tolist(), points), "nonuniform"]
    return binary(_smallest_codes(points).tolist() if mapping == "ri" else range(1 << points), points)


def completed_names(points: int) -> list[str]:
    """Name the joint bins of a completed LBP: the centre's bit, then the ``riu2`` bins of the magnitudes and signs."""
    ones = bin_names("riu2", points)
    return product(("dark", "bright"), "mag", ones, "sign", ones)


def to_bins(codes: Array, mapping: MappingName, points: int) -> Array:
    """Return the histogram bin of each code."""
    return codes if mapping == "none" else relabel(codes, _BINS[mapping], points)


@cache
def byte_table(mapping: MappingName) -> Array:
    """Return a lookup table with the bin of each 8-bit code."""
    return to_bins(_every_code(8), mapping, 8)


def relabel(codes: Array, rule: Relabel, points: int) -> Array:
    """Apply `rule` to each code. For short codes it goes through a cached lookup table, which is faster."""
    return _look_up(codes, _table(rule, points)) if points <= _TABLE_POINTS else rule(codes, points)


def ones_if_uniform(codes: Array, points: int) -> Array:
    """Return the ``riu2`` label of each code: its number of ones if it is uniform, and otherwise `points` + 1."""
    return _apply(patterns.label_by_ones, codes, points, np.uint8)


def run_if_uniform(codes: Array, points: int) -> Array:
    """Return scikit-image's ``nri_uniform`` label of each code, which depends on where its run of ones lies."""
    return _apply(patterns.label_by_run, codes, points, np.min_scalar_type(bin_count("u2", points) - 1))


def smallest_rotation(codes: Array, points: int) -> Array:
    return _apply(patterns.smallest_rotation, codes, points, codes.dtype)


def _uniform_rank(codes: Array, points: int) -> Array:
    return _look_up(run_if_uniform(codes, points), _rank_of_run(points))


def _rotation_rank(codes: Array, points: int) -> Array:
    return _look_up(smallest_rotation(codes, points), _rank_of_rotation(points))


_BINS: dict[str, Relabel] = {"u2": _uniform_rank, "riu2": ones_if_uniform, "ri": _rotation_rank}


@cache
def _table(rule: Relabel, points: int) -> Array:
    return rule(_every_code(points), points)


def uniform_codes(points: int) -> Array:
    """Return all the uniform codes, in ascending order."""
    ring = (1 << points) - 1
    runs = [((1 << ones) - 1) << shift for ones in range(points + 1) for shift in range(points)]
    return np.array(sorted({(run | run >> points) & ring for run in runs}), np.min_scalar_type(ring))


@cache
def _rank_of_run(points: int) -> Array:
    """Return a table from the labels of `run_if_uniform` to the bins of ``u2``, which are in another order."""
    uniform = uniform_codes(points)
    ranks = np.full(len(uniform) + 1, len(uniform), np.min_scalar_type(len(uniform)))
    ranks[run_if_uniform(uniform, points)] = np.arange(len(uniform))
    return ranks


@cache
def _rank_of_rotation(points: int) -> Array:
    """Return a table from the smallest rotation of a code to its bin in ``ri``."""
    smallest = _smallest_codes(points)
    ranks = np.zeros(1 << points, np.min_scalar_type(len(smallest)))
    ranks[smallest] = np.arange(len(smallest))
    return ranks


def _smallest_codes(points: int) -> Array:
    codes = _every_code(points)
    return np.flatnonzero(smallest_rotation(codes, points) == codes)


def _every_code(points: int) -> Array:
    return np.arange(1 << points, dtype=np.min_scalar_type((1 << points) - 1))


def _look_up(codes: Array, table: Array) -> Array:
    return _apply(patterns.look_up, codes, table, table.dtype)


def _apply(loop: Callable[..., None], codes: Array, argument: object, result_type: DTypeLike) -> Array:
    labels = np.empty(codes.shape, result_type)
    loop(codes.reshape(-1), argument, labels.reshape(-1))
    return labels
