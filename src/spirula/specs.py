"""The ``name:option=value,…`` strings that name descriptors and classifiers."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, get_args, get_origin

from spirula.errors import OptionError, unknown_choice

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {int: "a whole number", float: "a finite number", bool: "true or false"}


@dataclasses.dataclass(frozen=True)
class Configurable:
    """A frozen dataclass whose fields are its options. Fields left out of its `repr` are not options."""

    name: ClassVar[str]

    @property
    def options(self) -> dict[str, Any]:
        """A dict from each option's name to its value."""
        return {name: getattr(self, name) for name in option_types(type(self))}

    @property
    def spec(self) -> str:
        """The name with every option spelt out."""
        return spell(self.name, self.options)

    def require(self, option: str, lowest: float, highest: float = math.inf) -> None:
        """Raise an error unless the option is None or lies from `lowest` to `highest`."""
        value = getattr(self, option)
        if value is not None and not lowest <= value <= highest:
            limits = f"at least {lowest:g}" if highest == math.inf else f"from {lowest:g} to {highest:g}"
            raise OptionError(f"{self.name}: {option} must be {limits}, not {value:g}")

    def __getstate__(self) -> dict[str, Any]:
        # Cached properties may hold compiled code, which another process rebuilds.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def option_types(kind: type[Configurable]) -> dict[str, Any]:
    return {field.name: field.type for field in dataclasses.fields(kind) if field.repr}


def spell(name: str, options: Mapping[str, object]) -> str:
    """Return the string for a name and its options.

    >>> spell("lbp", {"radius": 2.0, "points": 8})
    'lbp:radius=2,points=8'
    """
    listed = ",".join(f"{option}={_spell(value)}" for option, value in options.items())
    return f"{name}:{listed}" if listed else name


def parse[Chosen: Configurable](spec: str, kinds: Mapping[str, type[Chosen]], noun: str, **overrides: object) -> Chosen:
    """Build the object that `spec` describes. `kinds` maps names to classes, and errors call the object a `noun`."""
    kind, options = split(spec, kinds, noun)
    return build(kind, options | overrides)


def split[Chosen: Configurable](
    spec: str, kinds: Mapping[str, type[Chosen]], noun: str
) -> tuple[type[Chosen], dict[str, object]]:
    """Return the class among `kinds` that `spec` names, and the text of each option that `spec` gives."""
    if not isinstance(spec, str):
        raise OptionError(f"a {noun} is named by a string, such as {next(iter(kinds))!r}, not by {spec!r}")
    name, _, tail = spec.partition(":")
    name = name.strip().lower()
    if name not in kinds:
        raise unknown_choice(noun, name, kinds)
    options: dict[str, object] = {}
    for item in filter(str.strip, tail.split(",")):
        option, equals, text = (part.strip() for part in item.partition("="))
        option = option.lower()
        if not equals:
            raise OptionError(f"{name}: {item.strip()!r} has no value: write options as {name}:option=value")
        if option in options:
            raise OptionError(f"{name}: {option} is given twice: keep one")
        options[option] = text
    return kinds[name], options


def build[Chosen: Configurable](kind: type[Chosen], options: Mapping[str, object], **fields: object) -> Chosen:
    """Return an instance of `kind`. `options` are values or their text, and are checked; `fields` are not."""
    types = option_types(kind)
    for option in options:
        if option not in types:
            raise unknown_choice(f"{kind.name} option", option, types)
    values = {option: _convert(kind.name, option, value, types[option]) for option, value in options.items()}
    return kind(**values, **fields)


def _convert(name: str, option: str, given: object, kind: Any) -> object:
    """Return an option's value as the type `kind`. A value goes through its text, so both are checked alike."""
    text = _spell(given)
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
    except KeyError, ValueError:
        pass
    raise OptionError(f"{name}: {option} must be {_EXPECTED[kind]}, not {text!r}")


def _spell(value: object) -> str:
    if value is None:
        return "auto"
    if isinstance(value, bool | float):
        return str(value).lower().removesuffix(".0")
    return str(value)
