"""Transparency, and how to tell it from a band that is only tagged as alpha."""

import numpy as np

from spirula.aliases import Array
from spirula.images.arrays import white_level

_SAMPLED_ROWS = 64


def opaque_level(alpha: Array) -> float:
    """Bytes are often kept in a wider type, and their alpha then stays at 255."""
    if alpha.dtype == np.uint8 or 1 < alpha.max(initial=0, where=np.isfinite(alpha)) <= 255:
        return 255.0
    return white_level(alpha.dtype)


def holds_a_picture(samples: Array, band: int, doubtful: bool) -> bool:
    """Whether `band` of (H, W, samples) is a measurement, such as infrared.

    Real alpha is mostly opaque wherever it is not clear, and smooth where it is neither, as a fade or a shadow is.
    Where the tag is `doubtful`, either sign of a picture is enough. Where it was meant, both are needed.
    """
    alpha = samples[..., band]
    opaque = opaque_level(alpha)
    if alpha.min() == opaque:
        return False
    partial = (alpha != 0) & (alpha != opaque) & np.isfinite(alpha)
    if not len(places := np.flatnonzero(partial.any(axis=1))):
        return doubtful and not alpha.any()  # an empty band would otherwise hide the whole picture
    share = np.count_nonzero(partial) / np.count_nonzero(alpha)
    if doubtful and share > 0.5:
        return True
    places = places[:: len(places) // _SAMPLED_ROWS + 1]
    rows, partial = samples[places], partial[places]
    # The soft edge of a stroke is rough too, but it is narrow.
    wide = np.logical_and.reduce([np.roll(partial, shift, axis=1) for shift in range(-3, 4)])
    if share * np.count_nonzero(wide) / np.count_nonzero(partial) <= (0.03 if doubtful else 0.5) or alpha.shape[1] < 16:
        return False
    bends = np.abs(np.diff(rows.astype(np.float32), 2, axis=1))[wide[:, 1:-1]]
    rough = np.count_nonzero(bends > 1.5 * opaque / 255, axis=0) > len(bends) / (3 if doubtful else 10)
    return bool(rough[band] and np.count_nonzero(rough) > 1)


def over_white(colors: Array, alpha: Array, premultiplied: bool = False) -> Array:
    """Blend as a viewer does. `alpha` has the shape (H, W), and `colors` one more axis."""
    opaque = opaque_level(alpha)
    if alpha.min() >= opaque:
        return colors
    white = opaque if colors.max() <= opaque else white_level(colors.dtype)
    opacity = alpha[..., np.newaxis] / np.result_type(colors.dtype, np.float32).type(opaque)
    mixed = (colors if premultiplied else colors * opacity) + (1 - opacity) * white
    return np.asarray(mixed if colors.dtype.kind == "f" else np.rint(mixed).clip(0, white), colors.dtype)
