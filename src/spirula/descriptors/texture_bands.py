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
_SPECTRUM_NORM = 0.3  # the L2 norm of the part; that of the patterns is about 1
_PATTERN_VALUES = len(codes.RINGS) * (200 + bins.ENERGY_BINS)


def names(bands: int) -> list[str]:
    """Return the name of the part for each band, or for each group of bands."""
    groups = np.array_split(np.arange(1, bands + 1), min(bands, _MOST_GROUPS))
    return [f"band {group[0]}" if len(group) == 1 else f"bands {group[0]}-{group[-1]}" for group in groups]


def part_sizes(bands: int, scales: int) -> dict[str, int]:
    if bands < 2:
        return {}
    return {"spectrum": len(names(bands)) * SPECTRUM_BINS} | dict.fromkeys(names(bands), scales * _PATTERN_VALUES)


def planes(image: Array) -> list[Array]:
    """Return a grey image for each band, or for each group of bands."""
    return [mean_of_bands(group) for group in np.array_split(image, min(image.shape[2], _MOST_GROUPS), axis=2)]


def patterns(rings: Array) -> Array:
    """Normalise a band's histograms, whose last two axes are the planes of codes and the bins, into its part."""
    leading = rings.shape[:-2]
    total = np.maximum(rings[..., :1, :].sum(axis=-1, keepdims=True), 1)
    joint = rings[..., bins.ENERGIES : bins.PAIRS, : bins.CONTRAST_BINS * bins.ENERGY_BINS]
    energies = joint.reshape(*leading, len(codes.RINGS), -1, bins.ENERGY_BINS).sum(axis=-2)
    counts = np.concatenate([rings[..., : bins.SIGNS, :200], energies], axis=-1, dtype=np.float32)
    return np.asarray(np.sqrt(counts / total.astype(np.float32)).reshape(*leading, -1) * np.float32(0.5))


def count_spectrum(bands: list[Array], mask: Array | None, cells: Cells, area: float) -> Array:
    """Count each band's level relative to the mean of all. The result has the shape (*cells.shape, bands, bins)."""
    shape = bands[0].shape
    rows = texture_color.chroma_rows(shape[0], area)
    if mask is not None and not mask[rows].any():  # the sampled rows have missed a small mask
        rows = np.arange(shape[0])
    covered = None if mask is None else mask[rows]
    levels = np.stack([band[rows] for band in bands], dtype=np.float32)
    mean = levels.mean(axis=0)
    floor = texture_color.DARK * np.abs(mean if covered is None else mean[covered]).mean() + 1e-20
    ratios = (levels - mean) / (np.abs(levels) + np.abs(mean) + floor)
    binned = ((ratios + 0.8) * (SPECTRUM_BINS / 1.6)).clip(0, SPECTRUM_BINS - 1).astype(np.uint8)
    counts = cells.zeros(len(bands))
    count_codes(binned, covered, 0, *cells.edges(shape, rows, 0, shape[1]), counts)
    return counts[..., :SPECTRUM_BINS].transpose(1, 2, 0, 3)


def spectrum(counts: Array) -> Array:
    """Normalise the result of `count_spectrum` into the part "spectrum"."""
    shares = counts.astype(np.float32) / np.maximum(counts.sum(axis=(-2, -1), keepdims=True), 1).astype(np.float32)
    smooth = shares @ codes.smoothing(SPECTRUM_BINS)
    return np.asarray(np.sqrt(smooth).reshape(*counts.shape[:-2], -1) * np.float32(_SPECTRUM_NORM))
