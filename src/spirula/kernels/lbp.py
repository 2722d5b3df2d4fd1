"""The LBP engine: write and compile the loop that codes an image under one topology.

With the offsets and weights spelt out as constants, LLVM vectorises the loop along the image. The image is read
as one long row, so narrow images fill the vectors too; the codes that straddle two rows are never used.
``loop_source`` shows what is compiled, and `taps` explains the comparisons.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels import arithmetic
from spirula.kernels.compiler import Kernel, generated_kernel
from spirula.kernels.differences import TIE, sample_differences
from spirula.kernels.taps import Offset, Pixel, Sample, Tap, bilinear_weights, sample_at

Arms = tuple[tuple[Offset, ...], ...]

MAX_POINTS = 64
_TYPES = ("uint8", "uint16", "uint32", "uint64", "int16", "int32", "int64", "float32", "float64")
NAMESPACE = {name: getattr(np, name) for name in _TYPES} | {
    name: getattr(arithmetic, name) for name in ("add", "subtract", "multiply", "not_negative")
}
_DIFFERENCE_TYPE = {"uint8": "int16", "uint16": "int32", "uint32": "int64"}
# The rounding that a float pixel may carry, relative to its value. Float64 has room for a chain of operations.
_ROUNDING = {"float32": 2.0**-23, "float64": 2.0**-44}


class Coder:
    """Codes images under `arms`, leaving out a margin (top, bottom, left, right) that holds every sample."""

    def __init__(self, arms: Arms, margin: tuple[int, int, int, int]) -> None:
        self.arms = arms
        self.points = len(arms[0])
        self.margin = margin
        self.code_type = np.min_scalar_type((1 << self.points) - 1)
        self._kernels: dict[np.dtype[Any], Kernel] = {}

    def __call__(self, image: Array) -> Array:
        """Return codes of shape (arms, coded rows, image width). The end of each row, a margin wide, is filler."""
        top, bottom, left, right = self.margin
        height, width = image.shape
        rows = height - top - bottom
        codes = np.empty((len(self.arms), rows * width), self.code_type)
        loop = self._kernels.get(image.dtype) or self._kernels.setdefault(image.dtype, self._write(image.dtype))
        loop(image.reshape(-1), width, rows * width - left - right, codes)
        return codes.reshape(-1, rows, width)

    def differences(self, image: Array, rows: Array, tie: float = TIE) -> Array:
        """Return each sample minus its centre, on some `rows` of a float image, as (rows, arms × points, width)."""
        found = np.empty((len(rows), len(self.arms) * self.points, image.shape[1] - sum(self.margin[2:])), image.dtype)
        sample_differences(*self.sampling(image, rows), tie, found)
        return found

    def sampling(self, image: Array, rows: Array) -> tuple[Array, Array, Array, Array]:
        """Return the flat image, centres, taps and weights that `sample_differences` takes."""
        (pixels, weights), width = self.taps, image.shape[1]
        return (
            image.reshape(-1),
            rows * width + self.margin[2],
            pixels[0] * width + pixels[1],
            weights.astype(image.dtype),
        )

    @cached_property
    def taps(self) -> tuple[Array, Array]:
        """The rows and columns of the four pixels of each sample, (2, samples, 4), and their weights."""
        offsets = [offset for arm in self.arms for offset in arm]
        pixels, weights = np.zeros((len(offsets), 4, 2), np.int64), np.zeros((len(offsets), 4))
        for point, taps in enumerate(map(bilinear_weights, offsets)):
            pixels[point, : len(taps)], weights[point, : len(taps)] = list(taps), list(taps.values())
        return np.ascontiguousarray(pixels.transpose(2, 0, 1)), weights

    def _write(self, pixel_type: np.dtype[Any]) -> Kernel:
        return generated_kernel(self.loop_source(pixel_type.name), "lbp_codes", NAMESPACE)

    def loop_source(self, pixel_type: str) -> str:
        """Return the Python source of the loop for images of this dtype."""
        lines, code = ["def lbp_codes(image, width, count, out):"], self.code_type.name
        lines += [f"    row{row} = image[{row} * width:]" for row in self.rows_read]
        for arm in range(len(self.arms)):
            lines += [f"    codes = out[{arm}]", "    codes[count:] = 0"]
            for number, (reads, values) in enumerate(self.comparisons(pixel_type, arm)):
                byte = _sum(f"multiply(uint8(not_negative({value})), {1 << bit})" for bit, value in enumerate(values))
                share = f"multiply({code}(byte), {code}({1 << 8 * number}))"
                statements = [*reads, f"byte = {byte}", f"codes[x] = {f'add(codes[x], {share})' if number else share}"]
                lines += ["    for x in range(count):", *(f"        {line}" for line in statements)]
        return "\n".join(lines)

    @property
    def rows_read(self) -> list[int]:
        """The rows that one pixel's code reads, counted from the top of the margin."""
        rows = {row for arm in self.arms for offset in arm for row, _ in sample_at(offset).pixels}
        return sorted(self.margin[0] + row for row in rows | {0})

    def comparisons(self, pixel_type: str, arm: int) -> Iterator[tuple[list[str], list[str]]]:
        """Yield source code for each byte of an arm's code: statements that read pixels, and an expression per bit.

        The statements read ``row0[x]`` and so on. A bit is set where its expression is `not_negative`. The CPU's loop
        and the GPU's kernel are both built from these.
        """
        samples = [sample_at(offset) for offset in self.arms[arm]]
        for first in range(0, self.points, 8):  # more than a byte at a time runs out of registers
            byte = _ByteWriter(pixel_type, (self.margin[0], self.margin[2]), samples[first : first + 8])
            yield list(byte.reads()), byte.values()


@lru_cache(maxsize=256)
def coder(arms: Arms, margin: tuple[int, int, int, int]) -> Coder:
    """Return the shared `Coder` of a topology, so that its loops are compiled once."""
    return Coder(arms, margin)


class _ByteWriter:
    """Writes the comparisons for up to eight bits of one pixel's code."""

    def __init__(self, pixel_type: str, centre: Pixel, samples: list[Sample]) -> None:
        self.pixel_type = pixel_type
        self.difference_type = _DIFFERENCE_TYPE.get(pixel_type, pixel_type)
        self.centre = centre
        self.samples = samples
        pixels = dict.fromkeys(pixel for sample in samples for pixel in sample.pixels)
        self.names = {pixel: f"d{number}" for number, pixel in enumerate(pixels)}

    def reads(self) -> Iterator[str]:
        yield f"centre = {self._read((0, 0))}"
        for pixel, name in self.names.items():
            yield f"{name} = subtract({self._read(pixel)}, centre)"

    def values(self) -> list[str]:
        value = self._float_value if self.pixel_type in _ROUNDING else self._integer_value
        return [value(sample) if sample.taps else "0" for sample in self.samples]

    def _read(self, pixel: Pixel) -> str:
        return f"{self.difference_type}(row{self.centre[0] + pixel[0]}[x + {self.centre[1] + pixel[1]}])"

    def _differences(self, tap: Tap) -> str:
        return _sum(self.names[pixel] for pixel in tap.pixels)

    def _spread(self, sample: Sample) -> str:
        return _sum(f"abs({self.names[pixel]})" for pixel in sample.pixels)

    def _weighted_sum(self, sample: Sample, kind: str) -> str:
        return _sum(f"multiply({kind}({self._differences(tap)}), {tap.weight})" for tap in sample.taps)

    def _integer_value(self, sample: Sample) -> str:
        if len(sample.taps) == 1:
            return self._differences(sample.taps[0])
        if self.pixel_type == "uint8" and (short := self._short_value(sample)):
            return short
        largest = (sample.total_weight + 4) * int(np.iinfo(self.pixel_type).max)
        value = self._weighted_sum(sample, np.min_scalar_type(-largest).name)
        return f"add({value}, {self._spread(sample)})" if sample.rounded else value

    def _short_value(self, sample: Sample) -> str | None:
        """Return a 16-bit expression of the same sign, if there is one: a·u + b·v ≥ 0 just when u + ⌊v·b/a⌋ ≥ 0."""
        if len(sample.taps) != 2 or sample.rounded:
            return None
        scaled, plain = sorted(sample.taps, key=lambda tap: len(tap.pixels))
        if scaled.weight > 32 * plain.weight:
            return None
        values = np.arange(-255 * len(scaled.pixels), 255 * len(scaled.pixels) + 1)
        below = (scaled.weight << 16) // plain.weight
        for multiplier in (below, below + 1):
            if np.array_equal(values * multiplier >> 16, values * scaled.weight // plain.weight):
                whole = (multiplier + (1 << 15)) >> 16
                v = self._differences(scaled)
                fraction = f"int16(multiply(int32({v}), {multiplier - (whole << 16)}) >> 16)"
                return _sum([self._differences(plain), f"multiply({v}, {whole})", fraction])
        return None

    def _float_value(self, sample: Sample) -> str:
        """Return the test for integers, plus a tolerance for the rounding that float pixels carry."""
        rounding = _ROUNDING[self.pixel_type] * sample.total_weight
        terms = [self._weighted_sum(sample, self.pixel_type), f"multiply(abs(centre), {rounding!r})"]
        if len(sample.pixels) > 1:
            terms.append(f"multiply({self._spread(sample)}, {rounding + sample.rounded!r})")
        return _sum(terms)


def _sum(terms: Iterable[str]) -> str:
    return reduce(lambda total, term: f"add({total}, {term})", terms)
