"""The parts that ``texture:bands=N`` appends, whose weights training chooses.

- ``spectrum``: for each band, a histogram of its level against the mean of all bands. Exposure does not change it.
- ``band 1``, ``band 2``, …: that band's own sign and magnitude codes and energies, on each of the four rings.

Of more than 32 bands, neighbours are averaged into 32 groups, named as in ``bands 1-7``.
"""

import numpy as np

from spirula.aliases import Array
from spirula.descriptors import texture_codes as codes
from spirula.descriptors import texture_color
from spirula.descriptors.cells import Cells
from spirula.images.bands import mean_of_bands
from spirula.kernels import texture as bins
from spirula.kernels.counting import count_codes

_MOST_GROUPS = 32
SPECTRUM_BINS = 32
_SPECTRUM_NORM = 0.3  # beside about 1 for the patterns
_PATTERN_VALUES = len(codes.RINGS) * (200 + bins.ENERGY_BINS)


def names(bands: int) -> list[str]:
    groups = np.array_split(np.arange(1, bands + 1), min(bands, _MOST_GROUPS))
    return [f"band {group[0]}" if len(group) == 1 else f"bands {group[0]}-{group[-1]}" for group in groups]


def part_sizes(bands: int, scales: int) -> dict[str, int]:
    if bands < 2:
        return {}
    return {"spectrum": len(names(bands)) * SPECTRUM_BINS} | dict.fromkeys(names(bands), scales * _PATTERN_VALUES)


def planes(image: Array) -> list[Array]:
    """A grey image for each band, or each group of them."""
    return [mean_of_bands(group) for group in np.array_split(image, min(image.shape[2], _MOST_GROUPS), axis=2)]


def patterns(rings: Array) -> Array:
    """From one band's counts, whose last axes are the planes and the bins, to its part of each view."""
    lead, total = rings.shape[:-2], np.maximum(rings[..., :1, :].sum(axis=-1, keepdims=True), 1)
    joint = rings[..., bins.ENERGIES : bins.PAIRS, : bins.CONTRAST_BINS * bins.ENERGY_BINS]
    energies = joint.reshape(*lead, len(codes.RINGS), -1, bins.ENERGY_BINS).sum(axis=-2)
    counts = np.concatenate([rings[..., : bins.SIGNS, :200], energies], axis=-1, dtype=np.float32)
    return np.asarray(np.sqrt(counts / total.astype(np.float32)).reshape(*lead, -1) * np.float32(0.5))


def count_spectrum(bands: list[Array], mask: Array | None, cells: Cells, area: float) -> Array:
    """Counts of shape (cell rows, cell columns, bands, bins)."""
    shape, rows = bands[0].shape, texture_color.chroma_rows(len(bands[0]), area)
    rows = rows if mask is None or mask[rows].any() else np.arange(shape[0])
    covered = None if mask is None else mask[rows]
    levels = np.stack([band[rows] for band in bands], dtype=np.float32)
    mean = levels.mean(axis=0)
    floor = texture_color.DARK * np.abs(mean if covered is None else mean[covered]).mean() + 1e-20
    ratios = (levels - mean) / (np.abs(levels) + np.abs(mean) + floor)
    places = ((ratios + 0.8) * (SPECTRUM_BINS / 1.6)).clip(0, SPECTRUM_BINS - 1).astype(np.uint8)
    count_codes(places, covered, 0, *cells.edges(shape, rows, 0, shape[1]), counts := cells.zeros(len(bands)))
    return counts[..., :SPECTRUM_BINS].transpose(1, 2, 0, 3)


def spectrum(counts: Array) -> Array:
    shares = counts.astype(np.float32) / np.maximum(counts.sum(axis=(-2, -1), keepdims=True), 1).astype(np.float32)
    smooth = shares @ codes.smoothing(SPECTRUM_BINS)
    return np.asarray(np.sqrt(smooth).reshape(*counts.shape[:-2], -1) * np.float32(_SPECTRUM_NORM))
