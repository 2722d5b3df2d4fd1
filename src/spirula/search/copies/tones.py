"""Match the brightness of two pictures, and make both grey if one is, in the ways that an image editor would."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.eight_bit import grey_bytes
from spirula.search.copies.overlay import Cut
from spirula.search.copies.pictures import block_means

FLICKER = 0.05  # a gain that differs from 1 by less than this is not taken for a deliberate edit
_MOST_GAIN = 1.38
_FEW_SHADES = 12  # a picture with so few levels is plain or holds labels, so another brightness makes another picture
_WHITE_GROUND = 0.1  # a picture has a white background if this fraction of it is white
_GAMMA = 2.2
_LUMINANCE = (0.2126, 0.7152, 0.0722)


def renderings(
    pictures: tuple[Array, Array], cuts: tuple[Cut, Cut], may_be_retoned: bool
) -> Iterator[tuple[Array, Array, float]]:
    """Yield both pictures on one grid and at one brightness, and the gain from the first to the second.

    There is a rendering for each order in which the edits may have been made.
    """
    plain = [cut(picture) for cut, picture in zip(cuts, pictures, strict=True)]
    convert = _best_grey_conversion(*sorted(plain, key=np.ndim)) if plain[0].ndim != plain[1].ndim else None

    def in_common_colors(picture: Array) -> Array:
        return convert(picture) if convert and picture.ndim == 3 else picture

    shown = [in_common_colors(each) for each in plain]
    darker = 1 if sum(cv2.mean(shown[1])) < sum(cv2.mean(shown[0])) else 0
    dark, bright = shown[darker], shown[1 - darker]
    # Clipping does not commute with resizing or with making grey, so either may have come first.
    orders = [lambda gain: cv2.convertScaleAbs(dark, alpha=gain)]
    if cuts[darker].resamples or pictures[darker].ndim > dark.ndim:
        orders.append(lambda gain: in_common_colors(cuts[darker](cv2.convertScaleAbs(pictures[darker], alpha=gain))))
    has_shades = np.count_nonzero(np.bincount(grey_bytes(dark)[::2, ::2].ravel())) > _FEW_SHADES
    for render in orders:
        gain, brightened = _fit_gain(render, dark, bright) if may_be_retoned and has_shades else (1, dark)
        if gain < 1 + FLICKER:
            yield dark, bright, 1
        if gain == 1:
            return
        if gain <= _MOST_GAIN and _is_whole_brightened(dark, bright, gain):
            # The gain has also enlarged the dark one's errors, so both go back to its scale.
            one, other = (cv2.convertScaleAbs(each, alpha=1 / gain) for each in (brightened, bright))
            yield one, other, 1 / gain if darker else gain


def _fit_gain(render: Callable[[float], Array], dark: Array, bright: Array) -> tuple[float, Array]:
    """Return the gain that best matches the dark picture to the bright one, and what `render` makes with it."""
    target, means = block_means(bright), block_means(dark)
    slopes = means * (target < 250) / np.maximum(means, 32)  # a clipped block says little about the gain
    gain = 1.0
    brightened, shown = dark, means
    for _ in range(5):
        step = float(np.vdot(slopes, target - shown) / (np.vdot(slopes, means) + 1e-6))
        if abs(step) < 0.002 or gain > _MOST_GAIN:
            break
        gain += step
        brightened = render(gain)
        shown = block_means(brightened)
    return gain, brightened


def _is_whole_brightened(dark: Array, bright: Array, gain: float) -> bool:
    """Whether the gain was applied to the whole picture, and not just to an object on a white background.

    A lighter shade of a product looks much like a brightened copy. But only in a copy do the object's soft edges, where
    it blends into the background, also turn white.
    """
    before, after = (each[..., 1] if each.ndim == 3 else each for each in (dark, bright))
    if gain < 1.03 or np.count_nonzero(before >= 250) < _WHITE_GROUND * before.size:
        return True
    is_light = (before >= 200) & (before < 235)
    if np.count_nonzero(is_light) < 20:
        return False
    return bool(
        after[is_light].mean() > (before[is_light].mean() + np.minimum(gain * before[is_light], 255).mean()) / 2
    )


def _weighted(weights: tuple[float, ...], rgb: Array) -> Array:
    return cv2.transform(rgb, np.array([weights]))


def _luminance(rgb: Array) -> Array:
    light = cv2.LUT(rgb, np.linspace(0, 1, 256, dtype=np.float32) ** _GAMMA)
    return cv2.convertScaleAbs(cv2.pow(_weighted(_LUMINANCE, light), 1 / _GAMMA), alpha=255)


def _lightness(rgb: Array) -> Array:
    red, green, blue = cv2.split(rgb)
    return cv2.addWeighted(cv2.max(cv2.max(red, green), blue), 0.5, cv2.min(cv2.min(red, green), blue), 0.5, 0)


_GREY_CONVERSIONS: list[Callable[[Array], Array]] = [grey_bytes, _luminance, _lightness]
_GREY_CONVERSIONS += [partial(_weighted, weights) for weights in (_LUMINANCE, (1 / 3,) * 3)]


def _best_grey_conversion(grey: Array, rgb: Array) -> Callable[[Array], Array]:
    """Return the usual conversion to grey that best maps `rgb` to `grey`, whatever the gain."""
    step = max(max(grey.shape) // 256, 1)
    target, sample = block_means(grey[::step, ::step]), np.ascontiguousarray(rgb[::step, ::step])

    def error(convert: Callable[[Array], Array]) -> float:
        made = block_means(convert(sample))
        return float(np.linalg.norm(target - made * np.vdot(made, target) / (np.vdot(made, made) + 1e-9)))

    return min(_GREY_CONVERSIONS, key=error)
