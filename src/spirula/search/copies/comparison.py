"""Decide whether two files are copies, which means that ordinary edits turn one into the other.

One picture must show everything that the other does. It is turned, cropped, resized, brightened and made grey to match
the other, and then the two must agree everywhere.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.search.copies import overlay, residuals, tones
from spirula.search.copies.fingerprints import oriented
from spirula.search.copies.pictures import Picture, values_digest

LEAST_SPAN = 0.74  # a copy shows at least this fraction of each side of its whole
_USUAL_SPAN = 0.88  # a crop that shows less is compared more strictly
_NEAR_FRAME, _SAME_FRAME = 0.04, 0.003  # distances of a box from the whole frame, as fractions of a side
_MOST_ZOOM = 9  # a picture that was shrunk by more shows too little to be told from others
# The errors that are allowed for a picture of unknown history, and for resampling. The unit is JPEG's quantisation
# step, which is 16 at quality 50.
_UNKNOWN_STEPS, _RESAMPLING_STEPS = 18, 2
_FEW_LEVELS = 16  # lossless pictures that span fewer grey levels are stretched before they are compared


class Edits(NamedTuple):
    """The edits that turn the first picture of a pair into the second. They are stored as JSON, in this order."""

    turn: int = 0
    share: float = 1  # the fraction of the first's area that the second shows
    gain: float = 1  # the factor of brightness
    is_exact: bool = True  # whether the pixels are equal, once the turn and the crop are undone

    def reversed(self) -> Edits:
        turn = self.turn if self.turn >= 4 else -self.turn % 4  # a mirroring is its own inverse
        return Edits(turn, 1 / self.share, 1 / self.gain, self.is_exact)


class View(NamedTuple):
    """A picture that has been prepared for comparison with one particular other."""

    pixels: Array  # 8 bits a sample
    values: Array  # the file's own values if both files have more than 8 bits, and otherwise 8-bit pixels
    picture: Picture


def compare(first: Picture, second: Picture, turn: int, box: Array) -> Edits | None:
    """Return the edits from the first picture to the second, or None if they are not copies.

    `box` is roughly where the second lies in the first, after its `turn`.
    """
    if first.pixels is None or second.pixels is None:
        is_alike = first.raster.shape == second.raster.shape and first.raster.pages == second.raster.pages
        return Edits() if is_alike and values_digest(first.raster) == values_digest(second.raster) else None
    one, other = _views((first, second), [first.pixels, second.pixels])
    other = View(np.ascontiguousarray(oriented(other.pixels, turn)), oriented(other.values, turn), second)
    if np.array_equal(one.values, other.values):
        return Edits(turn)
    # Most copies show the whole frame, so that is tried before the slow refinement of the box.
    offset = np.abs(box - overlay.FRAME).max()
    if offset < _NEAR_FRAME and (found := _find_edits(one, other, overlay.FRAME)):
        return found._replace(turn=turn)
    if offset < _SAME_FRAME and _have_same_proportions(one.pixels, other.pixels):
        return None
    box = overlay.refine(one.pixels, other.pixels, box)
    if not np.isfinite(box).all() or (box[2:] <= box[:2]).any():
        return None
    if overlay.is_inside(box, one.pixels.shape, other.pixels.shape):
        found = _find_edits(one, other, box)
        return None if found is None else found._replace(turn=turn)
    box = overlay.inverse(box)  # the second picture may be the one that contains the other
    if overlay.is_inside(box, one.pixels.shape, other.pixels.shape):
        found = _find_edits(other, one, box)
        return None if found is None else found.reversed()._replace(turn=turn)
    return None


def _have_same_proportions(one: Array, other: Array) -> bool:
    """Whether their aspect ratios are equal, to within a pixel of the smaller picture."""
    (height, width), (other_height, other_width) = sorted([one.shape[:2], other.shape[:2]])
    return bool(abs(width - height * other_width / other_height) < 1)


def _views(pictures: tuple[Picture, Picture], pixels: list[Array]) -> list[View]:
    """Prepare two pictures for comparison.

    `pixels` are 8-bit, with transparency shown on white. They are adjusted where that form would hide a real
    difference.
    """
    first, second = pictures
    values = pixels
    are_deep = first.traits.is_deep and second.traits.is_deep
    if are_deep:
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
        # A white shape on a transparent background would vanish on white, so it is put on black.
        pixels = [each.copy() for each in pixels]
        pixels[0][~first.valid] = pixels[1][~second.valid] = 0 if pixels[0][first.valid].mean() > 200 else 255
        values = values if are_deep else pixels
    return list(map(View, pixels, values, pictures, strict=True))


def _are_lossless(one: Picture, other: Picture) -> bool:
    """Whether both were stored alike and without loss, so that only an edit can explain a difference."""
    is_alike = one.space == other.space and one.traits.is_deep == other.traits.is_deep
    return (
        is_alike
        and one.traits.step == other.traits.step == 1
        and not (one.raster.stored.lossy or other.raster.stored.lossy)
    )


def _find_edits(whole: View, part: View, box: Array) -> Edits | None:
    """Return the edits that make the part from `box` of the whole, or None if no such edits explain it."""
    spans = np.minimum(box[2:] - box[:2], 1)
    zoom = spans * whole.pixels.shape[1::-1] / part.pixels.shape[1::-1]
    if spans.min() < LEAST_SPAN or np.maximum(zoom, 1 / zoom).max() > _MOST_ZOOM:
        return None
    cuts = overlay.cuts(whole.pixels, part.pixels, box)
    share = float(spans.prod())
    is_resampled = any(cut.resamples for cut in cuts)
    has_grey = whole.pixels.ndim != part.pixels.ndim  # one is grey and the other is in colour
    if not is_resampled and np.array_equal(cuts[0](whole.values), cuts[1](part.values)):
        return Edits(0, share)
    pictures = whole.picture, part.picture
    is_converted = pictures[0].space != pictures[1].space and not has_grey
    steps = _UNKNOWN_STEPS if is_converted else math.hypot(*(each.traits.step for each in pictures))
    must_differ_in_tone = _are_lossless(*pictures) and not (is_resampled or has_grey)
    may_be_retoned = not all(each.traits.is_deep for each in pictures)
    tolerance = None
    if is_converted or has_grey:
        coloured = cuts[0](whole.pixels) if whole.pixels.ndim == 3 else cuts[1](part.pixels)
        has_palette = is_converted and any(each.raster.stored.model == "palette" for each in pictures)
        tolerance = residuals.conversion_tolerance(coloured, has_palette)
    # A part that shows much less than its whole may be a separate, closer shot, so less noise is allowed for it.
    is_usual = spans.min() > _USUAL_SPAN
    for one, other, gain in tones.renderings((whole.pixels, part.pixels), cuts, may_be_retoned):
        is_retoned = abs(gain - 1) > tones.FLICKER
        if (must_differ_in_tone and not is_retoned) or residuals.has_tint(one, other, steps * max(gain, 1 / gain)):
            continue
        # These edits erase the signs of an earlier JPEG compression but keep its errors, so its step is unknown.
        is_edited = is_resampled or share < 1 or is_retoned
        if is_usual and is_edited:
            noise = max(steps, _UNKNOWN_STEPS)
        else:
            noise = steps + _RESAMPLING_STEPS if is_resampled else steps
        if not residuals.agree(one, other, tolerance):
            continue
        if tolerance is not None or not residuals.has_own_noise(one, other, noise):
            return Edits(0, share, gain, is_exact=False)
    return None
