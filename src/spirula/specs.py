"""The ``name:option=value,…`` strings that name descriptors and classifiers."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from spirula.errors import OptionError, unknown_choice

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {int: "a whole number", float: "a finite number", bool: "true or false"}


@dataclasses.dataclass(frozen=True)
class Configurable:
    """A frozen dataclass whose fields are its options. Fields left out of its `repr` are not options."""

    name: ClassVar[str]

    @property
    def spec(self) -> str:
        """The name with every option spelt out, so that a new default never changes a stored file."""
        options = ",".join(f"{name}={_spell(getattr(self, name))}" for name in option_types(type(self)))
        return f"{self.name}:{options}" if options else self.name

    def require(self, option: str, lowest: float, highest: float = math.inf) -> None:
        value = getattr(self, option)
        if value is not None and not lowest <= value <= highest:
            limits = f"at least {lowest:g}" if highest == math.inf else f"from {lowest:g} to {highest:g}"
            raise OptionError(f"{self.name}: {option} must be {limits}, not {value:g}")

    def __getstate__(self) -> dict[str, Any]:
        # Cached properties may hold compiled code, which another process rebuilds.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


Chosen = TypeVar("Chosen", bound=Configurable)


def option_types(kind: type[Configurable]) -> dict[str, Any]:
    return {field.name: field.type for field in dataclasses.fields(kind) if field.repr}


def parse(spec: str, kinds: Mapping[str, type[Chosen]], noun: str, **overrides: object) -> Chosen:
    """Build the one of `kinds` that `spec` names."""
    if not isinstance(spec, str):
        raise OptionError(f"a {noun} is named by a string, such as {next(iter(kinds))!r}, not by {spec!r}")
    name, _, tail = spec.partition(":")
    name = name.strip().lower()
    if name not in kinds:
        raise unknown_choice(noun, name, kinds)
    texts: dict[str, str] = {}
    for item in filter(str.strip, tail.split(",")):
        option, equals, text = (part.strip() for part in item.partition("="))
        option = option.lower()
        if not equals:
            raise OptionError(f"{name}: {item.strip()!r} has no value: write options as {name}:option=value")
        if option in texts:
            raise OptionError(f"{name}: {option} is given twice: keep one")
        texts[option] = text
    texts |= {option: str(value) for option, value in overrides.items()}
    types = option_types(kinds[name])
    for option in texts:
        if option not in types:
            raise unknown_choice(f"{name} option", option, types)
    return kinds[name](**{option: _convert(name, option, text, types[option]) for option, text in texts.items()})


def _convert(name: str, option: str, text: str, kind: Any) -> object:
    if kind is str:  # it may be a path
        return text
    text = text.lower()
    if get_origin(kind) is Literal:
        if text not in get_args(kind):
            raise unknown_choice(option, text, get_args(kind))
        return text
    if kind == float | None:
        return None if text == "auto" else _convert(name, option, text, float)
    try:
        value = _TRUTH[text] if kind is bool else kind(text)
        if kind is not float or math.isfinite(value):
            return value
    except (KeyError, ValueError):
        pass
    raise OptionError(f"{name}: {option} must be {_EXPECTED[kind]}, not {text!r}")


def _spell(value: object) -> str:
    if value is None:
        return "auto"
    return str(value).lower().removesuffix(".0") if isinstance(value, bool | float) else str(value)
