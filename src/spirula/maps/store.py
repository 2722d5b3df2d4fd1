"""Keep the pieces of a map compressed: in memory while they are small, and then in a temporary file."""

import tempfile
import threading
import weakref
from typing import Any, Literal, NamedTuple, TypeAlias

import imagecodecs
import numpy as np

from spirula.aliases import Array, Box
from spirula.maps.pieces import TILE, UNKNOWN, Piece, overlap, shape_of, slices, squares

# A pixel's code is its label, or one of these. As indexes they count from the end of a table with a row for each code.
NO_DATA = -2
SKIPPED = -3  # outside the mask or the box, or on empty glass
OTHER_CODES = 3  # with UNKNOWN

Layer: TypeAlias = Literal["codes", "confidence", "probabilities"]

_BYTES_IN_MEMORY = 32 << 20


class _Entry(NamedTuple):
    box: Box
    spans: dict[Layer, tuple[int, int]]  # the start and length of each layer in the file


class PieceStore:
    """At most one piece for each square of the grid. Once it is filled, threads may share it."""

    def __init__(self, shape: tuple[int, int], classes: int, has_probabilities: bool) -> None:
        self.shape, self.classes, self.has_probabilities = shape, classes, has_probabilities
        self.counts = np.zeros(classes + OTHER_CODES, np.int64)  # the pixels of each code
        self.counts[SKIPPED] = shape[0] * shape[1]
        self._entries: dict[tuple[int, int], _Entry] = {}
        self._open_file()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_file", "_lock")}
        return state | {"contents": self._bytes(0, -1)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._open_file()
        self._file.write(state.pop("contents"))
        vars(self).update(state)

    @property
    def boxes(self) -> list[Box]:
        """Those of the pieces, in reading order."""
        return [self._entries[square].box for square in sorted(self._entries)]

    def add(self, piece: Piece, inside: Array | None = None) -> None:
        """Keep a piece. Where `inside` is given, its other pixels count as skipped."""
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
        self._entries[_square_of(piece.box)] = _Entry(piece.box, spans)
        self.counts += self._count(codes)
        self.counts[SKIPPED] -= codes.size

    def read(self, box: Box, layer: Layer = "codes") -> Array:
        """A new array of any box of the image. Where nothing was mapped, codes are SKIPPED and the rest is 0."""
        depth = (self.classes,) if layer == "probabilities" else ()
        kind, blank = (np.int16, SKIPPED) if layer == "codes" else (np.uint8, 0)
        values = np.full((*shape_of(box), *depth), blank, kind)
        for square in squares(box):
            entry = self._entries.get(_square_of(square))
            if entry is not None and (shared := overlap(entry.box, box)):
                stored = np.frombuffer(imagecodecs.zstd_decode(self._bytes(*entry.spans[layer])), kind)
                values[slices(shared, box)] = stored.reshape(*shape_of(entry.box), *depth)[slices(shared, entry.box)]
        return values

    def touches(self, box: Box) -> bool:
        """Whether any piece lies in a square of the grid that `box` touches."""
        return any(_square_of(square) in self._entries for square in squares(box))

    def _count(self, codes: Array) -> Array:
        """Neighbours mostly agree, so runs are quicker to count than pixels."""
        flat = codes.ravel()
        starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
        lengths = np.diff(starts, append=flat.size)
        return np.bincount(flat[starts].astype(int) % len(self.counts), lengths, len(self.counts)).astype(np.int64)

    def _open_file(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY, prefix="spirula-")  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def _append(self, values: Array) -> tuple[int, int]:
        packed = imagecodecs.zstd_encode(values.tobytes(), level=1)
        try:
            start = self._file.seek(0, 2)
            self._file.write(packed)
            self._file.flush()
        except OSError as problem:
            cause = f"cannot keep the map in {tempfile.gettempdir()}: {problem.strerror}"
            raise OSError(problem.errno, f"{cause}; make room there, or set TMPDIR to another folder") from problem
        return start, len(packed)

    def _bytes(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)


def _square_of(box: Box) -> tuple[int, int]:
    return box[1] // TILE, box[0] // TILE
