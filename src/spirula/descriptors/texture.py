"""`texture`, the default for classifying: local patterns that tolerate rotation, scale and lighting.

The grey image is taken at the scales 2^(−k/2). Each scale is a view: six where the image allows, more for a large one,
and k = −1 for a small one. At each, four rings of 8 samples, with radii 1, 2, 4 and 6, are read after blurs of 0, 0.8,
1.5 and 2.2. A view holds the square roots of these frequencies:

- each ring's joint ``riu2`` sign, magnitude and centre codes (Guo, Zhang and Zhang, IEEE TIP 19(6), 2010), with
  thresholds from a 31×31 neighbourhood and not from the whole image;
- the joint sign codes of neighbouring rings;
- the codes of eight spiral arms (b = 0.6) in one histogram, which makes the spiral tolerate rotation;
- each ring's energy over the local mean energy.

It also holds the Fourier power of each uniform sign pattern's eight rotations, which says how directional the texture
is, but not in which direction. Three parts follow, whose weights training chooses: ``contrast`` (energy over local
brightness), ``brightness`` and ``color`` (red and blue against green; all zeros for a grey picture).

Revision 2 appends ``structure``, which always counts, and ``color texture``: see `texture_moments`.

An image of other than one or three bands pools the codes of all its bands, and takes ``color`` from three means of
them. ``bands=N``, which training sets for such images, appends parts that keep them apart: see `texture_bands`.

In a large image, only a sample of the rows is coded. A mask's bounding box is cut out, and the pixels that it leaves
uncovered are never read. ``keep_scale`` gives one view, of the scales 1 and 1/2 side by side.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from typing import NamedTuple, Self

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors import texture_bands, texture_color, texture_names
from spirula.descriptors import texture_codes as codes
from spirula.descriptors import texture_moments as moments
from spirula.descriptors.base import Descriptor, ViewSelector
from spirula.descriptors.cells import QUARTERS, WHOLE, Cells, in_cells
from spirula.descriptors.windows import Window
from spirula.errors import ImageError
from spirula.images.bands import GREY_OR_RGB, band_count, spell_count
from spirula.images.formats.page import MAX_BANDS
from spirula.images.regions import cut_out, float_grey
from spirula.kernels import texture as bins

SMALLEST_SIDE = 16
# The view k = 0, 1, … exists only if its shorter side has this many pixels. The last entry holds for all further k.
_LEAST_SIDES = (0, 16, 16, 16, 16, 32, 160)
# A map has many windows, so to save time each is sampled as sparsely as an image of this many times its area.
_WINDOW_SPARSITY = 3
_ENLARGED_AREA = 1 << 17  # an image of up to this many pixels has few scales below it, so it is also enlarged once
_WIDEST = 65_535
_SIZES = {
    "patterns": 4 * 200 + 3 * 100 + 256 + 4 * bins.ENERGY_BINS + 4 * 7 * 4,
    "contrast": 4 * bins.CONTRAST_BINS,
    "brightness": bins.BRIGHTNESS_BINS,
    "color": bins.CHROMA_SIDE**2,
}
_PART_NORM = 0.1  # the L2 norm of the contrast, brightness and colour parts; that of the patterns is about 1


class RawCounts(NamedTuple):
    """The raw histograms and sums of some regions, before `Texture.join` normalises them into views.

    They can be added, so the tally of a region is the sum of the tallies of its cells. The leading axes of every array
    run over the regions. In `rings`, `spirals`, `sums` and `bands`, the next axis runs over the scales.
    """

    rings: Array  # the histograms of the codes on the four rings
    spirals: Array  # the histogram of the spiral codes
    sums: Array  # for the part "structure"
    bands: Array | None = None  # `rings` for each band separately
    spectrum: Array | None = None  # for the part "spectrum"
    chroma: Array | None = None  # for the part "color"
    colors: Array | None = None  # for the part "color texture"

    def each(self, change: Callable[[Array], Array]) -> RawCounts:
        """Apply `change` to each array that is present."""
        return RawCounts._make(None if array is None else change(array) for array in self)

    def finest(self) -> RawCounts:
        """Keep only the first scale."""
        axis = self.sums.ndim - 2
        return self._replace(
            rings=self.rings.take([0], axis),
            spirals=self.spirals.take([0], axis),
            sums=self.sums.take([0], axis),
            bands=None if self.bands is None else self.bands.take([0], axis),
        )


@dataclass(frozen=True)
class Texture(Descriptor):
    name = "texture"
    takes_bands = True
    runs_on_gpu = True
    newest_revision = 2
    keep_scale: bool = False
    bands: int = 0

    def __post_init__(self) -> None:
        self.require("bands", 0, MAX_BANDS)

    @property
    def size(self) -> int:
        return int(list(self._layout.values())[-1].stop)

    @property
    def feature_names(self) -> list[str]:
        return texture_names.feature_names(self._layout, self.keep_scale, self.bands)

    @cached_property
    def parts(self) -> dict[str, slice]:
        return {name: span for name, span in self._layout.items() if name not in ("patterns", "structure")}

    @cached_property
    def _layout(self) -> dict[str, slice]:
        """The slice of the vector that each part takes, including the two whose weights are not tuned."""
        scales = 2 if self.keep_scale else 1
        sizes = _SIZES | {"patterns": _SIZES["patterns"] * scales} | texture_bands.part_sizes(self.bands, scales)
        if self.has_moments:
            sizes |= {"structure": moments.STRUCTURE_SIZE * scales, "color texture": moments.COLOR_TEXTURE_SIZE}
        ends = itertools.pairwise(itertools.accumulate(sizes.values(), initial=0))
        return {name: slice(*span) for name, span in zip(sizes, ends, strict=True)}

    @property
    def optional_parts(self) -> tuple[str, ...]:
        return ("color", "color texture") if self.has_moments else ("color",)

    @property
    def has_own_windows(self) -> bool:
        return True

    @property
    def keeps_scale(self) -> bool:
        return self.keep_scale

    @property
    def has_moments(self) -> bool:
        return self.revision > 1

    @property
    def has_quarters(self) -> bool:
        return self.has_moments

    @property
    def bands_needed(self) -> int:
        return self.bands

    def for_bands(self, count: int) -> Self:
        return self if self.bands or count < 2 else replace(self, bands=count)

    def compute(self, image: Array, mask: Array | None) -> Array:
        return self._describe(image, mask, WHOLE)

    def some_views(self, image: Array, mask: Array | None, choose: ViewSelector) -> Array:
        return self._describe(image, mask, WHOLE, iter if self.keep_scale else choose)

    def compute_quartered(self, image: Array, mask: Array | None) -> Array:
        return self._describe(image, mask, QUARTERS)

    def unevenness(self, quarters: Array) -> Array:
        # These parts were chosen to tell Wang's photographs from the textures of KTH-TIPS, KTH-TIPS2-b and UIUC.
        # Colour and brightness are left out.
        variances = quarters.var(axis=-2)
        patterns, contrast, structure = (
            variances[..., self._layout[name]] for name in ("patterns", "contrast", "structure")
        )
        blocks = patterns, contrast, structure, structure[..., moments.SPREADS]
        return np.asarray(np.mean([np.log(block.sum(axis=-1) + 1e-7) for block in blocks], axis=0) / 2)

    def window_views(self, image: Array, windows: Sequence[Window], side: int, groups: Array) -> Array:
        """Describe the windows at the finest scale alone. They have too few pixels for the others to be worth it."""
        self.require_size(image, SMALLEST_SIDE, SMALLEST_SIDE)
        steps = self._steps(side) if self.keep_scale else [0]
        tallies = [
            self._count(*each.cut_from(image, 2 * SMALLEST_SIDE), steps, WHOLE, _WINDOW_SPARSITY * each.area)
            for each in windows
        ]
        stacked = RawCounts._make(
            None if each[0] is None else np.concatenate(each) for each in zip(*tallies, strict=True)
        )
        weights = groups.astype(np.float32)
        return self.join(stacked.each(lambda cells: np.tensordot(weights, cells[:, 0].astype(np.float32), 1)))

    def region(self, image: Array, mask: Array | None) -> tuple[Array, Array | None, int]:
        """Return the part of an image to code, the mask for that part, and the number of pixels that count."""
        image, mask = cut_out(image, mask)
        self.require_size(image, SMALLEST_SIDE, SMALLEST_SIDE)
        if is_too_wide(image.shape):
            image = np.rot90(image).copy()
            mask = None if mask is None else np.rot90(mask).copy()

        area = image.shape[0] * image.shape[1] if mask is None else int(np.count_nonzero(mask))
        return image, mask, area

    def _describe(self, image: Array, mask: Array | None, cells: Cells, choose: ViewSelector = iter) -> Array:
        image, mask, area = self.region(image, mask)
        return self.join_cells(self._count(image, mask, self.steps(image.shape), cells, area, choose))

    def _count(
        self, image: Array, mask: Array | None, steps: list[int], cells: Cells, area: int, choose: ViewSelector = iter
    ) -> RawCounts:
        """Count the codes in each of `cells`, at the scales that `choose` selects from `steps`.

        `area` decides how sparsely the pixels are sampled.
        """
        if self.bands and band_count(image) != self.bands:
            raise ImageError(f"it has {spell_count(band_count(image))}, and {self.spec} needs {self.bands}")

        def count(plane: Array) -> codes.Counts:
            levels = [
                codes.count_level(grey, covered, self.cells_at(level, cells), area * scale**2, self.has_moments)
                for level, (scale, grey, covered) in enumerate(choose(self.levels_of(plane, mask, steps)))
            ]
            kinds = ([in_cells(each, cells) for each in kind] for kind in zip(*levels, strict=True))
            return codes.Counts(*(np.stack(each, axis=2) for each in kinds))

        is_picture = band_count(image) in GREY_OR_RGB
        planes = texture_bands.planes(image) if self.bands > 1 or not is_picture else []
        by_band = [count(plane) for plane in planes]
        if is_picture:
            tally = RawCounts(*count(image))
        else:
            tally = RawCounts(*(reduce(np.add, each) for each in zip(*by_band, strict=True)))
        if image.ndim == 3:
            colors = texture_color.sum_colors(image, mask, cells, area) if self.has_moments else None
            tally = tally._replace(chroma=texture_color.count_chroma(image, mask, cells, area), colors=colors)
        if self.bands > 1:
            spectrum = texture_bands.count_spectrum(planes, mask, cells, area)
            tally = tally._replace(bands=np.stack([each.rings for each in by_band], axis=3), spectrum=spectrum)
        return tally

    def _side_by_side(self, patterns: Array) -> Array:
        """With `keep_scale`, join the two scales along the second-last axis into one view of the same norm."""
        return patterns.reshape(*patterns.shape[:-2], 1, -1) * np.float32(0.5**0.5) if self.keep_scale else patterns

    def steps(self, shape: tuple[int, ...]) -> list[int]:
        """Return the values of k for an image of this shape. View k has the scale 2^(−k/2)."""
        steps = self._steps(min(shape[:2]))
        if shape[0] * shape[1] <= _ENLARGED_AREA and not self.keep_scale:
            return [-1, *steps]
        return steps

    def _steps(self, shorter_side: int) -> list[int]:
        if self.keep_scale:
            return [0, 2]
        steps: list[int] = []
        while True:
            step = len(steps)
            if round(shorter_side * 2 ** (-step / 2)) < _LEAST_SIDES[min(step, len(_LEAST_SIDES) - 1)]:
                return steps
            steps.append(step)

    def levels_of(
        self, image: Array, mask: Array | None, steps: list[int]
    ) -> Iterator[tuple[float, Array, Array | None]]:
        """Yield the pyramid: for each step, its scale, the resized grey image, and the mask of the pixels to count.

        A reduced scale is skipped if the mask leaves it fewer than 64 pixels, except with `keep_scale`.
        """
        levels: dict[int, tuple[Array, Array | None]] = {
            0: (float_grey(image, mask), None if mask is None else mask.view(np.uint8) * np.uint8(255))
        }
        for step in steps:
            scale = 2 ** (-step / 2)
            if step:
                # Halving the level two steps back is quick, and aliases less than two reductions by √2.
                shape = round(image.shape[1] * scale), round(image.shape[0] * scale)
                grey, covered = levels.pop(step - 2) if step > 1 else levels[0]
                grey = cv2.resize(grey, shape, interpolation=cv2.INTER_LINEAR if step > 0 else cv2.INTER_CUBIC)
                levels[step] = grey, None if covered is None else cv2.resize(covered, shape)
            grey, covered = levels[step]
            inner = None if covered is None else _interior(covered)
            if step <= 0 or inner is None or self.keep_scale or np.count_nonzero(inner) >= 64:
                yield scale, grey, inner

    def cells_at(self, level: int, cells: Cells) -> Cells:
        """Return the cells in which to count a level. Quarters are compared only at the finest, so others need none."""
        return WHOLE if cells is QUARTERS and level and not self.keep_scale else cells

    def join_cells(self, tally: RawCounts) -> Array:
        """Return the views of a whole image, followed by one for each quarter if it was counted in `QUARTERS`.

        The two axes of the cells may be followed by one for a batch of images. That axis comes first in the result.
        """
        cells = tally.each(lambda array: array.reshape(array.shape[0] * array.shape[1], *array.shape[2:]))
        whole = self.join(cells.each(lambda array: array.sum(axis=0, dtype=array.dtype)))
        if len(cells.rings) == 1:
            return whole
        quarters = cells if self.keep_scale else cells.finest()
        # A quarter becomes all zeros if the mask leaves it no more than an eighth of the counted pixels.
        pixels = quarters.rings[..., 0, 0, :].sum(axis=-1, keepdims=True)
        views = self.join(quarters)[..., 0, :] * (pixels > pixels.sum(axis=0) / 8)
        return np.concatenate([whole, np.moveaxis(views, 0, -2)], axis=-2)

    def join(self, tally: RawCounts) -> Array:
        """Normalise the tally of each region into its views, with shape (*regions, views, size)."""
        patterns, contrast, brightness = _frequencies(tally.rings, tally.spirals)
        first = slice(1 if self.keep_scale else None)
        parts = {"contrast": contrast[..., first, :], "brightness": brightness[..., first, :]}
        patterns = self._side_by_side(patterns)
        parts["patterns"] = patterns
        if self.has_moments:
            parts["structure"] = self._side_by_side(moments.structure(tally.sums))
        if tally.chroma is not None:
            color = _color(tally.chroma)[..., np.newaxis, :]
            parts["color"] = color
            if tally.colors is not None:
                is_colored = color.any(axis=-1, keepdims=True)
                parts["color texture"] = moments.color_texture(tally.colors)[..., np.newaxis, :] * is_colored
        if tally.bands is not None and tally.spectrum is not None:
            parts["spectrum"] = texture_bands.spectrum(tally.spectrum)[..., np.newaxis, :]
            by_band = map(self._side_by_side, np.moveaxis(texture_bands.patterns(tally.bands), -2, 0))
            parts |= zip(texture_bands.names(self.bands), by_band, strict=True)
        views = np.zeros((*patterns.shape[:-1], self.size), np.float32)
        for name, values in parts.items():
            views[..., self._layout[name]] = values
        return views


def is_too_wide(shape: tuple[int, ...]) -> bool:
    """Whether the image must be rotated by 90° first, because the work is done in strips of whole rows."""
    return shape[1] > max(_WIDEST, shape[0])


def _interior(covered: Array) -> Array:
    """Erode a mask by the border that a crop would leave uncoded, so that both give nearly the same vector.

    `covered` runs from 0 to 255. A mask that would lose three quarters of its pixels is eroded less, or not at all.
    """
    solid = (covered > 250).view(np.uint8)
    for reach in (codes.inset(covered.shape), 2):
        inner = cv2.erode(solid, np.ones((2 * reach + 1,) * 2, np.uint8), borderValue=[0])
        if 4 * np.count_nonzero(inner) > np.count_nonzero(solid):
            return inner.view(bool)
    return covered > 0


def _frequencies(rings: Array, spirals: Array) -> tuple[Array, Array, Array]:
    """Normalise the histograms of codes into the parts "patterns", "contrast" and "brightness"."""
    leading = rings.shape[:-2]
    shares = rings.astype(np.float32)
    shares /= np.maximum(shares[..., :1, :].sum(axis=-1, keepdims=True), 1)
    arms = spirals.astype(np.float32)
    arms /= np.maximum(2 * arms.sum(axis=-1, keepdims=True), 1)
    completed, signs, energies, pairs, levels = np.split(
        shares, [bins.SIGNS, bins.ENERGIES, bins.PAIRS, bins.BRIGHTNESS], -2
    )
    joint = energies[..., : bins.CONTRAST_BINS * bins.ENERGY_BINS].reshape(*leading, 4, -1, bins.ENERGY_BINS)
    histograms = [completed[..., :200], pairs[..., :100], arms, joint.sum(axis=-2)]
    rotations = np.sqrt(signs.take(_rotated_runs(), axis=-1))
    power = (rotations.reshape(-1, 8) @ _fourier_basis()) ** 2
    patterns = [np.sqrt(each).reshape(*leading, -1) for each in histograms]
    patterns.append((power[:, :4] + power[:, 4:]).reshape(*leading, -1))
    contrast = np.sqrt(joint.sum(axis=-1)).reshape(*leading, -1) * np.float32(_PART_NORM / 2)
    brightness = np.sqrt(levels[..., 0, : bins.BRIGHTNESS_BINS] @ codes.smoothing(bins.BRIGHTNESS_BINS))
    return np.concatenate(patterns, axis=-1) * np.float32(0.3), contrast, brightness * np.float32(_PART_NORM)


def _color(chroma: Array) -> Array:
    """Normalise a chroma histogram into the part "color", which is all zeros if 99% of the pixels are exactly grey."""
    side = bins.CHROMA_SIDE
    shares = chroma.astype(np.float32) / np.maximum(chroma.sum(axis=-1, keepdims=True), 1).astype(np.float32)
    grey = shares[..., bins.GREY_BIN]
    grid = shares[..., : side**2].reshape(*shares.shape[:-1], side, side).copy()
    grid[..., side // 2, side // 2] += grey
    smooth = (codes.smoothing(side).T @ grid @ codes.smoothing(side)).reshape(*shares.shape[:-1], -1)
    color: Array = np.sqrt(smooth) * np.float32(_PART_NORM) * (grey < 0.99)[..., np.newaxis]
    return color


@cache
def _rotated_runs() -> Array:
    """Return the uniform codes with 1 to 7 ones, each in its eight rotations, with shape (7, 8)."""
    runs = (1 << np.arange(1, 8))[:, np.newaxis] - 1 << np.arange(8)
    return np.asarray((runs | runs >> 8) & 255)


@cache
def _fourier_basis() -> Array:
    """Return the cosines and then the sines of harmonics 1 to 4 over eight rotations, with shape (8, 8)."""
    angles = np.outer(np.arange(8), np.arange(1, 5)) * np.pi / 4
    return np.asarray(np.hstack([np.cos(angles), np.sin(angles)]) / 8**0.5, np.float32)
