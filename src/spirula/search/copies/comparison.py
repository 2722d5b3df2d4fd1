"""Whether two files hold the same picture: whether edits alone turn one into the other.

One must show all that the other does. It is turned, cut, resized, brightened and made grey as the other was, and then
the two must agree everywhere.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.search.copies import overlay, residuals, tones
from spirula.search.copies.fingerprints import turned
from spirula.search.copies.pictures import Picture, values_digest

LEAST_SPAN, _USUAL_SPAN = 0.74, 0.88  # of each side of its whole, that a copy shows
_NEAR_FRAME, _SAME_FRAME = 0.04, 0.003  # as shares of a side
_MOST_ZOOM = 9  # a smaller thumbnail shows too little to tell pictures apart
_UNKNOWN_STEPS, _RESAMPLING_STEPS = 18, 2  # in JPEG's units, of which quality 50 has 16
_FEW_LEVELS = 16


class Edits(NamedTuple):
    """What turns the first picture into the second."""

    turn: int = 0
    share: float = 1  # of the first's area that the second shows
    gain: float = 1
    is_exact: bool = True  # whether nothing else has changed a pixel

    def reversed(self) -> Edits:
        return Edits(self.turn if self.turn >= 4 else -self.turn % 4, 1 / self.share, 1 / self.gain, self.is_exact)


class View(NamedTuple):
    """A picture, as it is compared with one other."""

    pixels: Array  # of 8 bits
    values: Array  # the file's own, if both files are deep
    picture: Picture


def compare(first: Picture, second: Picture, turn: int, box: Array) -> Edits | None:
    """None unless they are copies. `box` is roughly where the second lies in the first, once it has had its `turn`."""
    if first.pixels is None or second.pixels is None:
        is_alike = first.raster.shape == second.raster.shape and first.raster.pages == second.raster.pages
        return Edits() if is_alike and values_digest(first.raster) == values_digest(second.raster) else None
    one, other = _views((first, second), [first.pixels, second.pixels])
    other = View(np.ascontiguousarray(turned(other.pixels, turn)), turned(other.values, turn), second)
    if np.array_equal(one.values, other.values):
        return Edits(turn)
    # Most copies show the whole frame, and need no search for their place.
    offset = np.abs(box - overlay.FRAME).max()
    if offset < _NEAR_FRAME and (found := _explain(one, other, overlay.FRAME)):
        return found._replace(turn=turn)
    if offset < _SAME_FRAME and _have_one_shape(one.pixels, other.pixels):
        return None
    box = overlay.refine(one.pixels, other.pixels, box)
    if not np.isfinite(box).all() or (box[2:] <= box[:2]).any():
        return None
    if overlay.is_inside(box, one.pixels.shape, other.pixels.shape):
        return (found := _explain(one, other, box)) and found._replace(turn=turn)
    if overlay.is_inside(box := overlay.inverse(box), one.pixels.shape, other.pixels.shape):
        return (found := _explain(other, one, box)) and found.reversed()._replace(turn=turn)
    return None


def _have_one_shape(one: Array, other: Array) -> bool:
    """Whether their proportions are the same, to a pixel of the smaller."""
    (height, width), (other_height, other_width) = sorted([one.shape[:2], other.shape[:2]])
    return bool(abs(width - height * other_width / other_height) < 1)


def _views(pictures: tuple[Picture, Picture], pixels: list[Array]) -> list[View]:
    """The pixels are changed where 8 bits on white would hide a difference that both files can hold."""
    (first, second), values = pictures, pixels
    if are_deep := first.traits.is_deep and second.traits.is_deep:
        values = [np.nan_to_num(each.raster.pixels().values) for each in pictures]
    # Measurements and labels may use only a sliver of their range, so both are stretched alike.
    if are_deep or (_are_lossless(first, second) and max(np.ptp(each) for each in pixels) < _FEW_LEVELS):
        known = [own if each.valid is None else own[each.valid] for own, each in zip(values, pictures, strict=True)]
        low, high = min(float(each.min()) for each in known), max(float(each.max()) for each in known)
        pixels = [
            cv2.convertScaleAbs(np.float32(each).clip(low, high) - low, alpha=255 / (high - low or 1))
            for each in values
        ]
    if first.valid is not None and second.valid is not None:
        # A white shape on a clear ground would vanish on white.
        pixels = [each.copy() for each in pixels]
        pixels[0][~first.valid] = pixels[1][~second.valid] = 0 if pixels[0][first.valid].mean() > 200 else 255
        values = values if are_deep else pixels
    return list(map(View, pixels, values, pictures, strict=True))


def _are_lossless(one: Picture, other: Picture) -> bool:
    """Whether nothing but an edit can have made their values differ."""
    is_alike = one.space == other.space and one.traits.is_deep == other.traits.is_deep
    return (
        is_alike
        and one.traits.step == other.traits.step == 1
        and not (one.raster.stored.lossy or other.raster.stored.lossy)
    )


def _explain(whole: View, part: View, box: Array) -> Edits | None:
    spans = np.minimum(box[2:] - box[:2], 1)
    zoom = spans * whole.pixels.shape[1::-1] / part.pixels.shape[1::-1]
    if spans.min() < LEAST_SPAN or np.maximum(zoom, 1 / zoom).max() > _MOST_ZOOM:
        return None
    cuts, share = overlay.cuts(whole.pixels, part.pixels, box), float(spans.prod())
    is_resampled, has_grey = any(cut.resamples for cut in cuts), whole.pixels.ndim != part.pixels.ndim
    if not is_resampled and np.array_equal(cuts[0](whole.values), cuts[1](part.values)):
        return Edits(0, share)
    pictures = whole.picture, part.picture
    is_converted = pictures[0].space != pictures[1].space and not has_grey
    steps = _UNKNOWN_STEPS if is_converted else math.hypot(*(each.traits.step for each in pictures))
    must_differ_in_tone = _are_lossless(*pictures) and not (is_resampled or has_grey)
    may_be_retoned = not all(each.traits.is_deep for each in pictures)
    leeway = None
    if is_converted or has_grey:
        coloured = cuts[0](whole.pixels) if whole.pixels.ndim == 3 else cuts[1](part.pixels)
        has_palette = is_converted and any(each.raster.stored.model == "palette" for each in pictures)
        leeway = residuals.conversion_leeway(coloured, has_palette)
    # A part that is much tighter than its whole may be a closer shot, and gets no benefit of the doubt.
    is_usual = spans.min() > _USUAL_SPAN
    for one, other, gain in tones.renderings((whole.pixels, part.pixels), cuts, may_be_retoned):
        is_retoned = abs(gain - 1) > tones.FLICKER
        if (must_differ_in_tone and not is_retoned) or residuals.has_tint(one, other, steps * max(gain, 1 / gain)):
            continue
        # These edits wipe out the traces of an earlier JPEG, but not its errors.
        is_edited = is_resampled or share < 1 or is_retoned
        noise = max(steps, _UNKNOWN_STEPS) if is_usual and is_edited else steps + _RESAMPLING_STEPS * is_resampled
        if residuals.agree(one, other, leeway) and not (leeway is None and residuals.has_own_noise(one, other, noise)):
            return Edits(0, share, gain, False)
    return None
