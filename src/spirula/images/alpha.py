"""Transparency, and how to tell it from a band that is only tagged as alpha."""

import numpy as np

from spirula.aliases import Array
from spirula.images.arrays import white_level

_SAMPLED_ROWS = 64


def opaque_level(alpha: Array) -> float:
    """Bytes are often kept in a wider type, and their alpha then stays at 255."""
    return 255.0 if 1 < alpha.max(initial=0, where=np.isfinite(alpha)) <= 255 else white_level(alpha.dtype)


def holds_a_picture(samples: Array, band: int, doubtful: bool) -> bool:
    """Whether `band` of (H, W, samples) is a measurement, such as infrared.

    Real alpha is mostly opaque wherever it is not clear. Where the tag is `doubtful`, anything else is a picture.
    Where it was meant, the band must also be rough over wide areas, as a fade, a shadow or a thin line is not.
    """
    rows = samples[:: len(samples) // _SAMPLED_ROWS + 1]
    alpha = rows[..., band]
    shown = (alpha != 0) & np.isfinite(alpha)
    partial = shown & (alpha != opaque_level(alpha))
    if not partial.any():
        return doubtful and not samples[..., band].any()  # an empty band would otherwise hide the whole picture
    if 2 * np.count_nonzero(partial) <= np.count_nonzero(shown):
        return False
    if doubtful:
        return True
    wide = np.logical_and.reduce([np.roll(partial, shift, axis=1) for shift in range(-3, 4)])
    if 2 * np.count_nonzero(wide) <= np.count_nonzero(shown) or alpha.shape[1] < 16:
        return False
    bends = np.abs(np.diff(rows.astype(np.float32), 2, axis=1))[wide[:, 1:-1]]
    rough = (bends > 1.5 * opaque_level(alpha) / 255).mean(axis=0) > 0.1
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
