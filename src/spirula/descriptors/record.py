"""What a model or an index stores of its descriptor, and the checks made when it is opened."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from spirula.aliases import Array, FilePath
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike, descriptor
from spirula.descriptors.function import Function
from spirula.descriptors.probe import probe_vector
from spirula.errors import OptionError, StoreError


@dataclass(frozen=True)
class DescriptorRecord:
    spec: str
    probe: Array
    state: dict[str, Array]

    @classmethod
    def of(cls, used: Descriptor) -> Self:
        return cls(used.spec, probe_vector(used), used.state)

    @classmethod
    def from_arrays(cls, spec: str, arrays: Mapping[str, Array]) -> Self:
        return cls(spec, arrays["probe"], section(arrays, "descriptor"))

    @property
    def arrays(self) -> dict[str, Array]:
        return {"probe": self.probe} | {f"descriptor/{name}": array for name, array in self.state.items()}

    def restore(self, path: FilePath, given: DescriptorLike | None) -> Descriptor:
        """The stored descriptor. A function is never stored: it must be `given` again."""
        # A function is known by what it computes, if the probe can tell, and so may be renamed.
        found = require_same(path, self.spec, given, any_function=bool(self.probe.size)).with_state(self.state)
        probe = probe_vector(found)
        if probe.shape != self.probe.shape or np.abs(probe - self.probe).sum() > found.drift * np.abs(probe).sum():
            raise StoreError(
                f"{path} was made when {self.spec} gave other values: use that same descriptor, or make a new file"
            )
        return found


def require_same(path: FilePath, spec: str, given: DescriptorLike | None, any_function: bool = False) -> Descriptor:
    """The descriptor that a file names, which must be the `given` one if there is any."""
    is_function = spec.startswith(f"{Function.name}:")
    if given is None and is_function:
        raise StoreError(f"{path} was made with your own {spec}: open it from Python with descriptor=")
    try:
        found = descriptor(spec if given is None else given)
    except OptionError as problem:
        if given is not None:
            raise
        raise StoreError(
            f"{path} was made with {spec}, which this release lacks: upgrade, or pass yours as descriptor="
        ) from problem
    if found.spec != spec and not (any_function and is_function and isinstance(found, Function)):
        raise StoreError(
            f"{path} was made with {spec}, not {found.spec}: leave the descriptor out, or use another file"
        )
    return found


def section(arrays: Mapping[str, Array], name: str) -> dict[str, Array]:
    """The arrays that are filed as ``name/…``."""
    return {key.removeprefix(f"{name}/"): array for key, array in arrays.items() if key.startswith(f"{name}/")}
