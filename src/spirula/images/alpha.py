"""Transparency, and how to tell it from a band that is only tagged as alpha."""

import numpy as np

from spirula.aliases import Array
from spirula.images.arrays import white_level

_SAMPLED_ROWS = 64


def opaque_level(alpha: Array) -> float:
    """Return the alpha value that means fully opaque. It stays 255 if 8-bit data was saved in a wider type."""
    if alpha.dtype == np.uint8 or 1 < alpha.max(initial=0, where=np.isfinite(alpha)) <= 255:
        return 255.0
    return white_level(alpha.dtype)


def holds_a_picture(samples: Array, band: int, doubtful: bool) -> bool:
    """Whether a band that is tagged as alpha really holds a measurement, such as infrared.

    `samples` has the shape (H, W, samples), and `band` is the index of the tagged one. Real alpha is mostly either
    opaque or clear, and is smooth in between, as in a fade or a shadow. So there are two signs of a measurement: most
    values are in between, or those values are rough. If the tag is `doubtful`, because the writer may have set it by
    default, either sign is enough. Otherwise both are needed.
    """
    alpha = samples[..., band]
    opaque = opaque_level(alpha)
    if alpha.min() == opaque:
        return False
    partial = (alpha != 0) & (alpha != opaque) & np.isfinite(alpha)
    partial_rows = np.flatnonzero(partial.any(axis=1))
    if not len(partial_rows):
        return doubtful and not alpha.any()  # an empty band would otherwise hide the whole picture
    share = np.count_nonzero(partial) / np.count_nonzero(alpha)
    if doubtful and share > 0.5:
        return True
    partial_rows = partial_rows[:: len(partial_rows) // _SAMPLED_ROWS + 1]
    rows, partial = samples[partial_rows], partial[partial_rows]
    # The soft edge of a brush stroke is rough too, but it is narrow, so only runs of seven partial pixels count.
    wide = np.logical_and.reduce([np.roll(partial, shift, axis=1) for shift in range(-3, 4)])
    wide_share = share * np.count_nonzero(wide) / np.count_nonzero(partial)
    if wide_share <= (0.03 if doubtful else 0.5) or alpha.shape[1] < 16:
        return False
    curvature = np.abs(np.diff(rows.astype(np.float32), 2, axis=1))[wide[:, 1:-1]]
    rough = np.count_nonzero(curvature > 1.5 * opaque / 255, axis=0) > len(curvature) / (3 if doubtful else 10)
    return bool(rough[band] and np.count_nonzero(rough) > 1)


def over_white(colors: Array, alpha: Array, premultiplied: bool = False) -> Array:
    """Blend `colors`, of shape (H, W, channels), over a white background. `alpha` has the shape (H, W)."""
    opaque = opaque_level(alpha)
    if alpha.min() >= opaque:
        return colors
    white = opaque if colors.max() <= opaque else white_level(colors.dtype)
    opacity = alpha[..., np.newaxis] / np.result_type(colors.dtype, np.float32).type(opaque)
    mixed = (colors if premultiplied else colors * opacity) + (1 - opacity) * white
    return np.asarray(mixed if colors.dtype.kind == "f" else np.rint(mixed).clip(0, white), colors.dtype)
