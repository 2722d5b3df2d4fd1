"""Keep the samples of tiles between trainings, so that a new stroke costs only the tiles that it touches."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from spirula.maps.marks.features import TileMarks, TileSampler, TileSamples, with_quota
from spirula.recent import Recent

_CACHED_BYTES = 1 << 28


class _Entry(NamedTuple):
    quota: int
    samples: TileSamples | None


class SampleCache:
    """A model that is trained with it is exactly the one that would be trained without."""

    def __init__(self) -> None:
        self._recent: Recent[_Entry] = Recent(_CACHED_BYTES, _size)

    def samples(
        self,
        sampler: TileSampler,
        image: str,
        tiles: Sequence[TileMarks],
        compute: Callable[[Sequence[int]], Iterable[TileSamples | None]],
    ) -> list[TileSamples | None]:
        """Return what `sampler` gives for some tiles of `image`. `compute` does that for the positions it is given."""
        settings = repr(replace(sampler, quota=0))
        keys = [
            (image, settings, tile.box, hashlib.sha1(tile.labels, usedforsecurity=False).digest()) for tile in tiles
        ]
        entries = {number: self._recent.get(key) for number, key in enumerate(keys)}
        found = {number: entry for number, entry in entries.items() if entry and entry.quota >= sampler.quota}
        missing = [number for number in entries if number not in found]
        for number, samples in zip(missing, compute(missing), strict=True):
            found[number] = _Entry(sampler.quota, samples)
            self._recent.put(keys[number], found[number])
        in_order = (found[number].samples for number in entries)
        return [None if each is None else with_quota(each, sampler.quota) for each in in_order]


def _size(entry: _Entry) -> int:
    return 1000 if entry.samples is None else sum(each.features.nbytes for each in entry.samples.training)
