"""Keep the pieces of a map compressed."""

from typing import Literal, NamedTuple

import imagecodecs
import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import overlap, shape_of, slices, square_of, squares
from spirula.maps.pieces import UNKNOWN, Piece
from spirula.maps.previews import Preview
from spirula.maps.runs import find_runs
from spirula.maps.spool import Spool

# A pixel's code is the index of its class, UNKNOWN, or one of these. Being negative, they index the last rows of a
# table that has a row for each code.
NO_DATA = -2
SKIPPED = -3  # outside the mask or the box, or on empty glass
OTHER_CODES = 3  # the number of codes that are not classes

type Layer = Literal["codes", "confidence", "probabilities"]


class _Entry(NamedTuple):
    box: Box
    spans: dict[Layer, tuple[int, int]]  # the start and length of each layer in the spool


class PieceStore:
    """Holds at most one piece for each tile, compressed. Once it is filled, threads may share it."""

    def __init__(self, shape: tuple[int, int], classes: int, has_probabilities: bool) -> None:
        self.shape = shape
        self.classes = classes
        self.has_probabilities = has_probabilities
        self.counts = np.zeros(classes + OTHER_CODES, np.int64)  # the number of pixels with each code
        self.counts[SKIPPED] = shape[0] * shape[1]
        self._entries: dict[tuple[int, int], _Entry] = {}
        self._spool = Spool()

    @property
    def boxes(self) -> list[Box]:
        """The boxes of the pieces, in reading order."""
        return [self._entries[square].box for square in sorted(self._entries)]

    def add(self, piece: Piece, inside: Array | None = None) -> None:
        """Store a piece. If the mask `inside` is given, the pixels outside it count as skipped."""
        codes = piece.labels.astype(np.int16)
        for kept, code in ((piece.valid, NO_DATA), (inside, SKIPPED)):
            if kept is not None:
                np.putmask(codes, ~kept, code)
        layers: dict[Layer, Array] = {"codes": codes, "confidence": piece.confidence}
        if self.has_probabilities:
            assert piece.probabilities is not None
            layers["probabilities"] = piece.probabilities
        if codes.min() < UNKNOWN:
            is_mapped = codes >= UNKNOWN
            layers["confidence"] = piece.confidence * is_mapped
            if self.has_probabilities:
                layers["probabilities"] = layers["probabilities"] * is_mapped[..., np.newaxis]
        spans = {name: self._append(values) for name, values in layers.items()}
        self._entries[square_of(piece.box)] = _Entry(piece.box, spans)
        runs = find_runs(codes)
        np.add.at(self.counts, runs.values, runs.lengths)
        self.counts[SKIPPED] -= codes.size

    def blank(self, box: Box, layer: Layer) -> Array:
        """Return the array that stands for a box in which nothing was mapped."""
        if layer == "codes":
            return np.full(shape_of(box), SKIPPED, np.int16)
        return np.zeros((*shape_of(box), self.classes) if layer == "probabilities" else shape_of(box), np.uint8)

    def read(self, box: Box, layer: Layer = "codes") -> Array:
        """Return a new array with one layer of any box, even of a box that reaches past the image."""
        values = self.blank(box, layer)
        for square in squares(box):
            entry = self._entries.get(square_of(square))
            if entry is not None and (shared := overlap(entry.box, box)):
                unpacked = imagecodecs.zstd_decode(self._spool.read(*entry.spans[layer]))
                stored = np.frombuffer(unpacked, values.dtype).reshape(*shape_of(entry.box), *values.shape[2:])
                values[slices(shared, box)] = stored[slices(shared, entry.box)]
        return values

    def preview(self, shape: tuple[int, ...]) -> Array:
        """Return the codes of the whole image, reduced to `shape` by taking the nearest pixel."""
        preview = Preview(shape, self.shape, SKIPPED)
        for box in self.boxes:
            preview.add(box, self.read(box))
        return preview.codes

    def _append(self, values: Array) -> tuple[int, int]:
        packed = imagecodecs.zstd_encode(values.tobytes(), level=1)
        return self._spool.append(packed), len(packed)
