"""What the methods that learn have in common."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.descriptors.base import Descriptor
from spirula.descriptors.preparation import prepare
from spirula.errors import OptionError, SpirulaError, TooSmallError
from spirula.threads import in_order, thread_count


@dataclass(frozen=True)
class Learner(Descriptor):
    """A subclass's `fit` returns ``self.with_state(...)``, and its `compute` reads ``self.learnt(...)``."""

    learns = True

    arrays: Mapping[str, Array] = field(default_factory=dict, repr=False, compare=False, kw_only=True)
    digest: bytes = field(default=b"", repr=False, kw_only=True)  # of `arrays`, so that two fits compare unequal

    @property
    def state(self) -> dict[str, Array]:
        return dict(self.arrays)

    def with_state(self, state: Mapping[str, Array]) -> Self:
        arrays, digest = {name: np.asarray(state[name], order="C") for name in sorted(state)}, hashlib.sha256()
        for array in arrays.values():
            digest.update(array.data)
        return replace(self, arrays=arrays, digest=digest.digest() if arrays else b"")

    def learnt(self, name: str) -> Array:
        if name not in self.arrays:
            raise OptionError(f"{self.name} learns from images: use the descriptor that its fit(images) returns")
        return self.arrays[name]

    def collect(
        self, images: Sequence[ImageSource], extract: Callable[[Array], Array], rows: int | None = None
    ) -> Array:
        """The rows that `extract` finds in the images: all, or a seeded sample of about `rows`, shared evenly."""

        def sample(number: int) -> Array | None:
            try:
                found = extract(prepare(self, images[number]).image)
            except TooSmallError:  # it is reported when it is described
                return None
            share = len(found) if rows is None else min(-(-rows // len(images)), len(found))
            return np.asarray(found[np.sort(np.random.default_rng(number).choice(len(found), share, replace=False))])

        samples = [each for each in in_order(sample, range(len(images)), thread_count(None)) if each is not None]
        if not sum(map(len, samples)):
            raise self.nothing_to_learn()
        return np.concatenate(samples)

    def nothing_to_learn(self) -> SpirulaError:
        return SpirulaError(f"{self.name} cannot learn from these images: give more, larger or less plain ones")
