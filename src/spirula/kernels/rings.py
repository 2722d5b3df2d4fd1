"""Sample the rings and spirals of `texture` around some rows of a padded image, a vector of pixels at a time.

A ring has eight bilinear samples, from the east and anticlockwise. `first` is the flat index of a row's first pixel.
"""

import math
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper
from spirula.kernels.differences import TIE
from spirula.kernels.simd import LANES, load, store, where


@helper
def ring_shape(radius: int) -> tuple[Any, ...]:
    """Return the radius, the offset of a diagonal sample's innermost pixel, and the bilinear weights of its pixels.

    There are three weights, since the two pixels beside the diagonal share one.
    """
    near = int(radius * math.sqrt(0.5))
    beyond = radius * math.sqrt(0.5) - near
    return radius, near, np.float32((1 - beyond) ** 2), np.float32(beyond * (1 - beyond)), np.float32(beyond**2)


@helper
def mark_rows(rows: Array, ring: tuple[Any, ...], out: Array) -> None:
    """Mark in `out` the rows that the ring reads when it is centred on `rows`."""
    out[:] = False
    for row in rows:
        for step in (0, ring[0], ring[1], ring[1] + 1):
            out[row - step] = out[row + step] = True


@helper
def _diagonal(image: Array, index: int, down: int, across: int, ring: tuple[Any, ...], centre: Any) -> Any:
    _, near, nearest, beside, farthest = ring
    corner = index + near * (down + across)
    sides = (load(image, corner + down) - centre) + (load(image, corner + across) - centre)
    ends = nearest * (load(image, corner) - centre) + farthest * (load(image, corner + down + across) - centre)
    return ends + beside * sides


@helper
def _differences(image: Array, index: int, ring: tuple[Any, ...]) -> tuple[Any, ...]:
    centre, pitch, radius = load(image, index), image.shape[1], ring[0]
    return (
        load(image, index + radius) - centre,
        _diagonal(image, index, -pitch, 1, ring, centre),
        load(image, index - radius * pitch) - centre,
        _diagonal(image, index, -pitch, -1, ring, centre),
        load(image, index - radius) - centre,
        _diagonal(image, index, pitch, -1, ring, centre),
        load(image, index + radius * pitch) - centre,
        _diagonal(image, index, pitch, 1, ring, centre),
    )


@helper
def sample_ring(
    image: Array, first: int, ring: tuple[Any, ...], out: Array, out_signs: Array, out_energies: Array
) -> None:
    """Write one row's eight differences from the centre, with 0 for a tie, and their sign code and mean size."""
    stride = len(out_signs)
    for x in range(0, stride, LANES):
        tolerance = abs(load(image, first + x)) * TIE
        found = _differences(image, first + x, ring)
        code, total = where(tolerance > 0, 0, 0), tolerance * 0
        for point in range(8):
            difference = where(abs(found[point]) > tolerance, found[point], 0)
            store(out, point * stride + x, difference)
            code, total = code + where(difference >= 0, 1 << point, 0), total + abs(difference)
        store(out_signs, x, code)
        store(out_energies, x, total * 0.125)


@helper
def code_magnitudes(differences: Array, thresholds: Array, out: Array) -> None:
    """Code one row of `sample_ring`, with a bit for each difference whose size reaches the pixel's threshold."""
    stride = len(out)
    for x in range(0, stride, LANES):
        least = load(thresholds, x)
        code = where(abs(load(differences, x)) >= least, 1, 0)
        for point in range(1, 8):
            code = code + where(abs(load(differences, point * stride + x)) >= least, 1 << point, 0)
        store(out, x, code)


@helper
def code_spiral(image: Array, first: int, corners: Array, weights: Array, out: Array) -> None:
    """Write one arm's sign codes for one row. Sample p weighs the 2 × 2 pixels at the flat offset `corners[p]`."""
    pitch = image.shape[1]
    for x in range(0, len(out), LANES):
        centre = load(image, first + x)
        least = centre - abs(centre) * TIE
        code = where(centre > 0, 0, 0)
        for point in range(8):
            corner = first + x + corners[point]
            value = weights[point, 0] * load(image, corner) + weights[point, 1] * load(image, corner + 1)
            value = value + weights[point, 2] * load(image, corner + pitch)
            value = value + weights[point, 3] * load(image, corner + pitch + 1)
            code = code + where(value >= least, 1 << point, 0)
        store(out, x, code)
