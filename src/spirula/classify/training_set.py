"""The samples that a model keeps, so that it can be trained further without the first images.

To keep the file small, each value is quantised to one byte, and a large class keeps only some views of each image. No
name of an image is kept, and the names of groups are kept only as digests.
"""

import hashlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.algebra import used_columns
from spirula.classify.samples import Kind, Sample, shuffled_ranks, thinned, views_to_keep
from spirula.descriptors.base import mean_view
from spirula.images.names import tidy
from spirula.metrics import nearest

# The budget for the original images' views: this many in all, or this many in each class if that is more.
_VIEWS = 3000
_VIEWS_PER_CLASS = 270
_QUARTERED = 120  # images that keep the vectors of their quarters
_FINGERPRINT_LENGTH = 16
_SAME = 1e-3  # fingerprints within this share of their norm are equal, which allows for another processor's rounding


@dataclass(frozen=True)
class TrainingSet:
    samples: list[Sample]
    fingerprints: Array  # a row for each original image, by its `Sample.source`
    named_groups: dict[int, int]  # each group's number, by the digest of its name

    @classmethod
    def empty(cls) -> Self:
        return cls([], np.empty((0, _FINGERPRINT_LENGTH)), {})

    def without(self, fingerprints: Array) -> Self:
        """Return the set without the samples of the images that have these fingerprints."""
        if not len(self.fingerprints):
            return self
        distances = nearest(self.fingerprints, fingerprints, 1)[0][:, 0]
        again = distances <= _SAME * np.linalg.norm(self.fingerprints, axis=1)
        return replace(self, samples=[each for each in self.samples if not again[each.source]])

    def pack(self) -> dict[str, Array]:
        """Return the set as plain arrays for a model's file. The views of large classes are thinned first."""
        samples = self._thinned()
        blocks = [block for each in samples for block in (each.views, each.quarters) if block is not None]
        columns = used_columns(blocks)
        low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
        for block in blocks:
            np.minimum(low, block.min(axis=0)[columns], out=low)
            np.maximum(high, block.max(axis=0)[columns], out=high)
        # Each column is rounded to whole multiples of its step, so that 0, which marks a part as unknown, stays exact.
        steps = np.where(high > low, (high - low) / 254, np.abs(high))
        offsets = np.rint(low / steps)
        rows = np.vstack([(np.rint(block.take(columns, 1) / steps) - offsets).astype(np.uint8) for block in blocks])
        table = [
            (len(each.views), each.quarters is not None, each.label, each.group, each.source, each.kind, each.is_whole)
            for each in samples
        ]
        return {
            "rows": rows,
            "columns": columns,
            "steps": steps,
            "offsets": offsets,
            "table": np.array(table, np.int64),
            "sides": np.array([each.side for each in samples]),
            "fingerprints": self.fingerprints,
            "named_groups": np.array(list(self.named_groups.items()), np.int64).reshape(-1, 2),
        }

    @classmethod
    def unpack(cls, packed: Mapping[str, Array], size: int) -> Self:
        """Return the set that `pack` gave these arrays for. `size` is the length of a view."""
        samples = []
        start = 0
        for entry, side in zip(packed["table"].tolist(), packed["sides"].tolist(), strict=True):
            count, has_quarters, label, group, source, kind, is_whole = entry
            end = start + count + (4 if has_quarters else 0)
            levels = packed["rows"][start:end]
            block = np.zeros((len(levels), size), np.float32)
            block[:, packed["columns"]] = (levels + packed["offsets"]) * packed["steps"]
            quarters = block[count:] if has_quarters else None
            samples.append(Sample(block[:count], label, group, source, side, Kind(kind), quarters, bool(is_whole)))
            start = end
        return cls(samples, packed["fingerprints"], dict(packed["named_groups"].tolist()))

    @staticmethod
    def check(packed: Mapping[str, Array], size: int, class_count: int) -> None:
        """Raise an exception, of any type, unless the arrays from a file fit each other and the model."""
        counts, has_quarters, labels, groups, sources, kinds, _ = packed["table"].T
        row_count = np.where(has_quarters, counts + 4, counts).sum()
        if packed["rows"].shape != (row_count, *packed["columns"].shape) or counts.min() <= 0:
            raise ValueError("the samples do not match their table")
        for values, end in (
            (labels, class_count),
            (groups, 1 << 26),
            (sources, len(packed["fingerprints"])),
            (kinds, len(Kind)),
            (packed["columns"], size),
        ):
            if ((values < 0) | (values >= end)).any():
                raise ValueError("the samples do not fit the model")
        # Unpacking one sample shows whether the other arrays have the right shapes.
        TrainingSet.unpack({**packed, "table": packed["table"][:1], "sides": packed["sides"][:1]}, size)

    def _thinned(self) -> list[Sample]:
        """Return the samples, with the originals' views and quarters cut down to the budget for a file."""
        originals = [each for each in self.samples if each.kind == Kind.ORIGINAL]
        variants = [each for each in self.samples if each.kind != Kind.ORIGINAL]
        classes = np.array([each.label for each in originals])
        class_count = classes.max() + 1
        # The samples that still have all their views rank first in their class, so that they are the ones to keep them.
        ranks = shuffled_ranks(classes, later=np.array([not each.is_whole for each in originals]))
        views_per_image = max(len(each.views) for each in originals)
        counts = views_to_keep(classes, ranks, views_per_image, max(_VIEWS / class_count, _VIEWS_PER_CLASS))
        kept = [
            thinned(each if rank < _QUARTERED / class_count else replace(each, quarters=None), count)
            for each, rank, count in zip(originals, ranks, counts, strict=True)
        ]
        return kept + variants


def fingerprint(views: Array) -> Array:
    """Return a short, fixed projection of an image's mean view, by which the image is recognised if given again."""
    return np.asarray(_projection(views.shape[1]) @ mean_view(views), np.float64)


@lru_cache(1)
def _projection(size: int) -> Array:
    """Return the matrix that makes fingerprints. Stored fingerprints depend on it, so it must never change."""
    return np.asarray(
        np.cos(np.outer(np.sqrt(np.arange(_FINGERPRINT_LENGTH) + 1.5), np.arange(1, size + 1))), np.float32
    )


def digest(group: Hashable) -> int:
    """Return a 56-bit hash of a group's name."""
    return int.from_bytes(hashlib.sha256(tidy(str(group)).encode(errors="backslashreplace")).digest()[:7])
