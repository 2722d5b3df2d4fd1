"""What a model or an index stores of its descriptor, and the checks made when it is opened."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spirula.aliases import Array, FilePath
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike, descriptor
from spirula.descriptors.function import Function
from spirula.descriptors.probe import probe_vector
from spirula.errors import OptionError, StoreError

_DRIFT = 0.01  # of the probe vector's L1 norm: room for another processor's rounding


@dataclass(frozen=True)
class DescriptorRecord:
    spec: str
    probe: Array
    state: dict[str, Array]

    @classmethod
    def of(cls, used: Descriptor) -> Self:
        return cls(used.spec, probe_vector(used), used.state)

    def restore(self, path: FilePath, given: DescriptorLike | None) -> Descriptor:
        """The stored descriptor. A function is never stored: it must be `given` again."""
        is_function = self.spec.startswith(f"{Function.name}:")
        if given is None and is_function:
            raise StoreError(f"{path} was made with your own {self.spec}: open it from Python with descriptor=")
        try:
            found = descriptor(self.spec if given is None else given)
        except OptionError as problem:
            if given is not None:
                raise
            raise StoreError(
                f"{path} was made with {self.spec}, which this release lacks: upgrade, or pass yours as descriptor="
            ) from problem
        # A function is known by what it computes, if the probe can tell, and so may be renamed.
        if found.spec != self.spec and not (is_function and isinstance(found, Function) and self.probe.size):
            raise StoreError(
                f"{path} was made with {self.spec}, not {found.spec}: leave the descriptor out, or use another file"
            )
        found = found.with_state(self.state)
        probe = probe_vector(found)
        if probe.shape != self.probe.shape or np.abs(probe - self.probe).sum() > _DRIFT * np.abs(probe).sum():
            raise StoreError(
                f"{path} was made when {self.spec} gave other values: use that same descriptor, or make a new file"
            )
        return found
