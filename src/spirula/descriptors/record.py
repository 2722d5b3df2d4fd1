"""What a model or an index stores of its descriptor, and the checks made when it is opened.

Options are stored by name and compared by value. An option that a file does not mention takes its default, so the
default of a new option must give the old vectors.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from spirula import specs
from spirula.aliases import Array, FilePath
from spirula.descriptors import catalogue
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.function import Function
from spirula.descriptors.intake import InputSpec
from spirula.descriptors.probe import probe_vector
from spirula.errors import OptionError, StoreError


@dataclass(frozen=True)
class DescriptorRecord:
    """All that is needed to rebuild a descriptor, and to check that it still gives the same vectors."""

    spec: str  # for people to read
    name: str
    revision: int
    options: dict[str, Any]
    intake: InputSpec
    probe: Array | None = None  # the vector of the test image, or None in an index that is not fitted yet
    state: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, used: Descriptor) -> Self:
        probe = None if used.needs_fit else probe_vector(used)
        return cls(used.spec, used.name, used.revision, used.options, used.intake, probe, used.state)

    @classmethod
    def load(cls, fields: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Rebuild a record from its stored `fields` and `arrays`."""
        return cls(
            spec=str(fields["spec"]),
            name=str(fields["name"]),
            revision=int(fields["revision"]),
            options=dict(fields["options"]),
            intake=InputSpec.from_dict(fields["intake"]),
            probe=arrays["probe"] if arrays else None,
            state=section(arrays, "descriptor"),
        )

    @property
    def fields(self) -> dict[str, Any]:
        """The part of the record that is stored as JSON."""
        options = self.options if self.name in catalogue.KINDS else {}
        return {
            "spec": self.spec,
            "name": self.name,
            "revision": self.revision,
            "options": options,
            "intake": self.intake.as_dict(),
        }

    @property
    def arrays(self) -> dict[str, Array]:
        """The part of the record that is stored as arrays."""
        if self.probe is None:
            return {}
        return {"probe": self.probe} | {f"descriptor/{name}": array for name, array in self.state.items()}

    def restore(self, path: FilePath, given: DescriptorLike | None) -> Descriptor:
        """Return the stored descriptor, after checking that it still gives the stored vector for the test image.

        `given` is the user's ``descriptor=``, which must match the record. It is required for a user's own function or
        class, since code is never stored. `path` is only for messages.
        """
        found = replace(
            self._from_catalogue(path) if given is None else self._matching(path, given), intake=self.intake
        )
        if self.probe is None:
            return found
        if found.state and found != found.with_state(self.state):
            raise StoreError(f"{path} was made with another fit of {self.name}: leave the descriptor out")
        found = found.with_state(self.state)
        probe = probe_vector(found)
        if probe.shape != self.probe.shape or np.abs(probe - self.probe).sum() > found.drift * np.abs(probe).sum():
            raise StoreError(
                f"{path} was made when {self.spec} gave other values: use that same descriptor, or make a new file"
            )
        return found

    def _from_catalogue(self, path: FilePath) -> Descriptor:
        if self.name == Function.name:
            raise StoreError(f"{path} was made with your own {self.spec}: open it from Python with descriptor=")
        try:
            return catalogue.build(catalogue.KINDS[self.name], self.options, self.revision)
        except (KeyError, OptionError) as problem:
            raise StoreError(
                f"{path} was made with {self.spec}, which this release lacks: upgrade, or pass yours as descriptor="
            ) from problem

    def _matching(self, path: FilePath, given: DescriptorLike) -> Descriptor:
        if isinstance(given, str):
            kind, options = specs.split(given, catalogue.KINDS, "descriptor")
            found = catalogue.build(kind, options, min(self.revision, kind.newest_revision))
        else:
            found = catalogue.descriptor(given)
        found = found.for_bands(int(self.options.get("bands", 0)))  # training sets this option, and not the user
        if (found.name, found.revision) != (self.name, self.revision) or not self._has_options_of(found):
            raise StoreError(
                f"{path} was made with {self.spec}, not {found.spec}: leave the descriptor out, or use another file"
            )
        return found

    def _has_options_of(self, found: Descriptor) -> bool:
        if isinstance(found, Function):
            # `restore` checks a function by its vector for the test image, so the name matters only if it has none.
            return found.spec == self.spec or (self.probe is not None and bool(self.probe.size))
        if self.name not in catalogue.KINDS:  # the options of a user's own class may be of any type
            return found.spec == self.spec
        try:
            return specs.build(type(found), self.options).options == found.options
        except OptionError:
            return False


def fields_of_format_1(spec: str, band_counts: tuple[int, ...] = ()) -> dict[str, Any]:
    """Return the `fields` of a record for a file of format 1, which stored only the descriptor's `spec` string."""
    name, _, tail = spec.partition(":")
    options = dict(item.split("=", 1) for item in tail.split(",") if "=" in item)
    return {
        "spec": spec,
        "name": name,
        "revision": 1,
        "options": options,
        "intake": {"band_counts": band_counts, "by_type": True},
    }


def section(arrays: Mapping[str, Array], name: str) -> dict[str, Array]:
    """Return the arrays whose keys start with ``name/``, without that prefix."""
    return {key.removeprefix(f"{name}/"): array for key, array in arrays.items() if key.startswith(f"{name}/")}
