"""The base class of descriptors that must be fitted to training images."""

import hashlib
import math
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
    """A descriptor that learns some arrays, such as filters or a vocabulary, from training images.

    A subclass's `fit` gathers samples with `collect`, and returns ``self.with_state({name: array})``. Its `compute`
    gets each array back with ``self.learnt(name)``. Models and indexes store the arrays.
    """

    learns = True

    arrays: Mapping[str, Array] = field(default_factory=dict, repr=False, compare=False, kw_only=True)
    # a hash of `arrays`, so that different fits are unequal
    digest: bytes = field(default=b"", repr=False, kw_only=True)

    @property
    def state(self) -> dict[str, Array]:
        return dict(self.arrays)

    def with_state(self, state: Mapping[str, Array]) -> Self:
        arrays = {name: np.asarray(state[name], order="C") for name in sorted(state)}
        digest = hashlib.sha256()
        for array in arrays.values():
            digest.update(array.data)
        return replace(self, arrays=arrays, digest=digest.digest() if arrays else b"")

    def learnt(self, name: str) -> Array:
        """Return one of the fitted arrays, or raise `OptionError` if the descriptor has not been fitted."""
        if name not in self.arrays:
            raise OptionError(f"{self.name} learns from images: use the descriptor that its fit(images) returns")
        return self.arrays[name]

    def collect(
        self, images: Sequence[ImageSource], extract: Callable[[Array], Array], rows: int | None = None
    ) -> Array:
        """Prepare each image, call `extract` on it, and stack the rows that it returns.

        With `rows`, only a seeded sample of about that many is kept, with an equal number from each image.
        """

        def sample(number: int) -> Array | None:
            try:
                found = extract(prepare(self, images[number]).image)
            except TooSmallError:  # skip it here; the error is reported when the image is described
                return None
            count = len(found) if rows is None else min(math.ceil(rows / len(images)), len(found))
            kept = np.random.default_rng(number).choice(len(found), count, replace=False)
            return np.asarray(found[np.sort(kept)])

        samples = [each for each in in_order(sample, range(len(images)), thread_count(None)) if each is not None]
        if not sum(map(len, samples)):
            raise self.nothing_to_learn()
        return np.concatenate(samples)

    def nothing_to_learn(self) -> SpirulaError:
        return SpirulaError(f"{self.name} cannot learn from these images: give more, larger or less plain ones")
