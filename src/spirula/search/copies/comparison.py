"""Whether two files hold the same picture: whether edits alone turn one into the other.

One must show all that the other does. It is turned, cut, resized, brightened and made grey as the other was, and then
the two must agree everywhere.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.eight_bit import grey_bytes
from spirula.search.copies import overlay, residuals
from spirula.search.copies.fingerprints import turned
from spirula.search.copies.pictures import Picture, block_means, values_digest

LEAST_SPAN = 0.74  # of each side of its whole, that a copy shows
_USUAL_SPAN = 0.88
_FRAME = np.array([0.0, 0.0, 1.0, 1.0])
_NEAR_FRAME, _SAME_PLACE = 0.04, 0.05  # as a share of a side; in pixels
_MOST_GAIN, _FLICKER = 1.45, 0.05
_UNKNOWN_STEPS, _RESAMPLING_STEPS = 18, 2  # in JPEG's units, of which quality 50 has 16
_MOST_ZOOM = 9  # a smaller thumbnail shows too little to tell pictures apart
_PLAIN = 1.5  # levels of deviation, below which brightness is all that a picture has
_GREY_WEIGHTS = np.array([[0.299, 0.587, 0.114], [0.2126, 0.7152, 0.0722], [1 / 3, 1 / 3, 1 / 3]])
_GREY_LEEWAY = 0.2  # of the saturation, by which other ways of making grey differ from those
_CONVERSION_LEEWAY = 0.04  # the same, for 8 bits in another colour space


class Edits(NamedTuple):
    """What turns the first picture into the second."""

    turn: int = 0
    share: float = 1  # of the first's area that the second shows
    gain: float = 1
    is_exact: bool = True  # whether nothing else has changed a pixel

    def reversed(self) -> Edits:
        return Edits(self.turn if self.turn >= 4 else -self.turn % 4, 1 / self.share, 1 / self.gain, self.is_exact)


def compare(first: Picture, second: Picture, turn: int, box: Array) -> Edits | None:
    """None unless they are copies. `box` is roughly where the second lies in the first, once it has had its `turn`."""
    if first.pixels is None or second.pixels is None:
        is_alike = first.raster.shape == second.raster.shape and first.raster.pages == second.raster.pages
        return Edits() if is_alike and values_digest(first.raster) == values_digest(second.raster) else None
    one, other = _comparable(first, second)
    other = np.ascontiguousarray(turned(other, turn))
    if one.shape == other.shape and np.array_equal(one, other):
        return Edits(turn)
    is_converted = first.space != second.space and one.ndim == other.ndim
    steps = _UNKNOWN_STEPS if is_converted else np.hypot(first.traits.step, second.traits.step)
    explain = partial(_explain, turn=turn, steps=steps, is_converted=is_converted)
    # Most copies show the whole frame, and need no search for their place.
    is_near_frame = np.abs(box - _FRAME).max() < _NEAR_FRAME
    if is_near_frame and (found := explain(one, other, _FRAME)):
        return found
    box = overlay.refine(one, other, box)
    if not np.isfinite(box).all() or (box[2:] <= box[:2]).any():
        return None
    if is_near_frame and np.abs(box - _FRAME).max() * max(one.shape) < _SAME_PLACE:
        return None
    if overlay.is_inside(box, one.shape, other.shape):
        return explain(one, other, box)
    if overlay.is_inside(box := overlay.inverse(box), one.shape, other.shape):
        return (found := explain(other, one, box)) and found.reversed()._replace(turn=turn)
    return None


def _comparable(first: Picture, second: Picture) -> tuple[Array, Array]:
    """Their 8-bit pixels, changed where those would hide a difference that both files can hold."""
    assert first.pixels is not None
    assert second.pixels is not None
    pictures = [first.pixels, second.pixels]
    if first.traits.is_deep and first.raster.dtype == second.raster.dtype:
        # Deep data may use only a sliver of its range, so both are stretched alike.
        values = [np.nan_to_num(each.raster.pixels().values.astype(np.float32)) for each in (first, second)]
        known = [v if each.valid is None else v[each.valid] for v, each in zip(values, (first, second), strict=True)]
        low, high = min(each.min() for each in known), max(each.max() for each in known)
        pictures = [
            np.rint((each.clip(low, high) - low) * (255 / (high - low or 1))).astype(np.uint8) for each in values
        ]
    if first.valid is not None and second.valid is not None:
        # A white shape on a clear ground would vanish on white.
        pictures = [each.copy() for each in pictures]
        pictures[0][~first.valid] = pictures[1][~second.valid] = 0 if pictures[0][first.valid].mean() > 200 else 255
    return pictures[0], pictures[1]


def _explain(whole: Array, part: Array, box: Array, turn: int, steps: float, is_converted: bool) -> Edits | None:
    spans = np.minimum(box[2:] - box[:2], 1)
    zoom = spans * whole.shape[1::-1] / part.shape[1::-1]
    if spans.min() < LEAST_SPAN or np.maximum(zoom, 1 / zoom).max() > _MOST_ZOOM:
        return None
    cuts = overlay.cuts(whole.shape, part.shape, box)
    is_resampled = any(cut.resamples for cut in cuts)
    # A part that is much tighter or finer than its whole may be a closer shot, and gets no benefit of the doubt.
    is_usual = spans.min() > _USUAL_SPAN and (spans.min() > 0.99 or zoom.min() > 0.99)
    for one, other, gain, leeway in _renderings((whole, part), cuts, is_converted):
        if residuals.excess(one, other, leeway) < 1:
            # These edits wipe out the traces of an earlier JPEG, but not its errors.
            is_edited = is_resampled or spans.min() < 1 or abs(gain - 1) > _FLICKER
            allowed = max(steps, _UNKNOWN_STEPS) if is_usual and is_edited else steps + _RESAMPLING_STEPS * is_resampled
            if whole.ndim == part.ndim and residuals.has_own_noise(one, other, allowed * max(gain, 1 / gain)):
                continue
            return Edits(turn, float(spans.prod()), gain, not is_resampled and cv2.norm(one, other, cv2.NORM_INF) <= 1)
    return None


def _renderings(
    pictures: tuple[Array, Array], cuts: tuple[overlay.Cut, overlay.Cut], is_converted: bool
) -> Iterator[tuple[Array, Array, float, Array | None]]:
    """Both on one grid and in one tone, in each way that the edits may have gone; the gain; and any leeway."""
    plain = [cut(picture) for cut, picture in zip(cuts, pictures, strict=True)]
    has_grey = pictures[0].ndim != pictures[1].ndim
    weights = _grey_weights(*sorted(plain, key=np.ndim)) if has_grey else None

    def finished(picture: Array) -> Array:
        return cv2.transform(picture, weights) if weights is not None and picture.ndim == 3 else picture

    shown = [finished(each) for each in plain]
    dark = int(shown[1].mean() < shown[0].mean())
    # Clipping does not commute with resizing or with making grey, so either may have come first.
    orders = [lambda gain: _brightened(shown[dark], gain)]
    if cuts[dark].resamples or pictures[dark].ndim > shown[dark].ndim:
        orders.append(lambda gain: finished(cuts[dark](_brightened(pictures[dark], gain))))
    for leeway in _leeways(max(plain, key=np.ndim), has_grey, is_converted):
        for render in orders:
            gain, brightened = _fit_gain(render, shown[dark], shown[1 - dark])
            if gain <= _MOST_GAIN:
                yield brightened, shown[1 - dark], 1 / gain if dark else gain, leeway
            if gain == 1:
                break


def _leeways(picture: Array, has_grey: bool, is_converted: bool) -> Iterator[Array | None]:
    """First none; then, after a change to grey or to another colour space, some that grows with the saturation."""
    yield None
    if picture.ndim == 3 and (has_grey or is_converted):
        saturation = np.ptp(picture, axis=2).astype(np.float32)
        yield _GREY_LEEWAY * saturation if has_grey else 1 + _CONVERSION_LEEWAY * saturation


def _fit_gain(render: Callable[[float], Array], dark: Array, bright: Array) -> tuple[float, Array]:
    """The gain under which the dark picture is most like the bright one, and the picture that `render` makes of it."""
    target, means = block_means(bright), block_means(dark)
    gain, brightened = 1.0, dark
    for _ in range(5 if means.size and block_means(grey_bytes(dark)).std() > _PLAIN else 0):
        slopes = means * (target < 250) / np.maximum(means, 32)  # a clipped block says little about the gain
        step = float(np.vdot(slopes, target - block_means(brightened)) / (np.vdot(slopes, means) + 1e-6))
        if abs(step) < 0.002 or gain > _MOST_GAIN:
            break
        gain += step
        brightened = render(gain)
    return gain, brightened


def _brightened(picture: Array, gain: float) -> Array:
    return cv2.convertScaleAbs(picture, alpha=gain)


def _grey_weights(grey: Array, rgb: Array) -> Array:
    """Of the usual recipes for grey, the one that fits best under any gain."""
    target, recipes = block_means(grey).ravel(), block_means(rgb).reshape(-1, 3) @ _GREY_WEIGHTS.T
    fits = target @ recipes / (np.linalg.norm(recipes, axis=0) + 1e-9)
    return np.asarray(_GREY_WEIGHTS[[fits.argmax()]])
