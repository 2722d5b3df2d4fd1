"""What a model keeps of its lessons, so that it can learn more without the first images.

Each value takes one byte, a large class keeps only some views of each image, and the names of groups are digests.
"""

import hashlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.algebra import used_columns
from spirula.classify.lessons import Kind, Lesson, shuffled_ranks, thinned, views_to_keep
from spirula.descriptors.base import mean_view
from spirula.images.names import tidy
from spirula.metrics import nearest

_ROWS, _ROWS_A_CLASS = 3000, 270  # of originals' views, that are kept in any case
_QUARTERED = 120  # originals that keep their quarters
_FINGERPRINT = 16
_SAME = 1e-3  # of a fingerprint's length: room for another processor's rounding


@dataclass(frozen=True)
class Memory:
    lessons: list[Lesson]
    fingerprints: Array  # of each source
    named_groups: dict[int, int]  # each group's number, by the digest of its name

    @classmethod
    def empty(cls) -> Self:
        return cls([], np.empty((0, _FINGERPRINT)), {})

    def without(self, fingerprints: Array) -> Self:
        """Without the lessons of the images that have these fingerprints, which are being given again."""
        if not len(self.fingerprints):
            return self
        distances = nearest(self.fingerprints, fingerprints, 1)[0][:, 0]
        again = distances <= _SAME * np.linalg.norm(self.fingerprints, axis=1)
        return replace(self, lessons=[each for each in self.lessons if not again[each.source]])

    def pack(self) -> dict[str, Array]:
        lessons = self._thinned()
        blocks = [block for each in lessons for block in (each.views, each.quarters) if block is not None]
        columns = used_columns(blocks)
        low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
        for block in blocks:
            np.minimum(low, block.min(axis=0)[columns], out=low)
            np.maximum(high, block.max(axis=0)[columns], out=high)
        # The levels are whole multiples of a step, so that 0, which marks a part as unknown, stays exact.
        steps = np.where(high > low, (high - low) / 254, np.abs(high))
        offsets = np.rint(low / steps)
        rows = np.vstack([(np.rint(block.take(columns, 1) / steps) - offsets).astype(np.uint8) for block in blocks])
        table = [
            (len(each.views), each.quarters is not None, each.label, each.group, each.source, each.kind, each.is_whole)
            for each in lessons
        ]
        return {
            "rows": rows,
            "columns": columns,
            "steps": steps,
            "offsets": offsets,
            "table": np.array(table, np.int64),
            "sides": np.array([each.side for each in lessons]),
            "fingerprints": self.fingerprints,
            "named_groups": np.array(list(self.named_groups.items()), np.int64).reshape(-1, 2),
        }

    @classmethod
    def unpack(cls, packed: Mapping[str, Array], size: int) -> Self:
        rows, lessons, done = packed["rows"], [], 0
        for (count, is_quartered, label, group, source, kind, is_whole), side in zip(
            packed["table"].tolist(), packed["sides"].tolist(), strict=True
        ):
            levels = rows[done : (done := done + count + 4 * is_quartered)]
            block = np.zeros((len(levels), size), np.float32)
            block[:, packed["columns"]] = (levels + packed["offsets"]) * packed["steps"]
            quarters = block[count:] if is_quartered else None
            lessons.append(Lesson(block[:count], label, group, source, side, Kind(kind), quarters, bool(is_whole)))
        return cls(lessons, packed["fingerprints"], dict(packed["named_groups"].tolist()))

    @staticmethod
    def check(packed: Mapping[str, Array], size: int, class_count: int) -> None:
        """Raise some error unless the arrays fit together."""
        counts, quartered, labels, groups, sources, kinds, _ = packed["table"].T
        limits = (
            (labels, class_count),
            (sources, len(packed["fingerprints"])),
            (kinds, len(Kind)),
            (packed["columns"], size),
        )
        is_whole = (
            packed["rows"].shape == ((counts + 4 * quartered).sum(), *packed["columns"].shape) and counts.min() > 0
        )
        if not is_whole or any(((values < 0) | (values >= end)).any() for values, end in (*limits, (groups, 1 << 26))):
            raise ValueError("the lessons do not fit the model")
        Memory.unpack({**packed, "table": packed["table"][:1], "sides": packed["sides"][:1]}, size)

    def _thinned(self) -> list[Lesson]:
        originals = [each for each in self.lessons if each.kind == Kind.ORIGINAL]
        # The lessons that are still whole come first in their class, and so stay whole.
        classes = np.array([each.label for each in originals])
        ranks = shuffled_ranks(classes, later=np.array([not each.is_whole for each in originals]))
        views, count = max(len(each.views) for each in originals), classes.max() + 1
        kept = views_to_keep(classes, ranks, views, max(_ROWS / count, _ROWS_A_CLASS))
        return [
            *(
                thinned(each if rank < _QUARTERED / count else replace(each, quarters=None), keep)
                for each, rank, keep in zip(originals, ranks, kept, strict=True)
            ),
            *(each for each in self.lessons if each.kind != Kind.ORIGINAL),
        ]


def fingerprint(views: Array) -> Array:
    """A few sums of an image's values, by which it is known if it is given again."""
    return np.asarray(_waves(views.shape[1]) @ mean_view(views), np.float64)


@lru_cache(1)
def _waves(size: int) -> Array:
    """Stored fingerprints depend on these: never change them."""
    return np.asarray(np.cos(np.outer(np.sqrt(np.arange(_FINGERPRINT) + 1.5), np.arange(1, size + 1))), np.float32)


def digest(group: Hashable) -> int:
    return int.from_bytes(hashlib.sha256(tidy(str(group)).encode(errors="backslashreplace")).digest()[:7])
