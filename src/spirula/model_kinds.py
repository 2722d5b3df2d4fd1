"""Refuse a model of the wrong kind for a job, and say what to do instead. `given` is its path, if it has one."""

from typing import Any

from spirula.classify.model import Model
from spirula.errors import OptionError
from spirula.images.arrays import is_path
from spirula.inspection import Inspector


def as_labeller[Labeller](model: Labeller | Inspector, given: Any) -> Labeller:
    """For labelling images or pixels."""
    if isinstance(model, Inspector):
        remedy = "use it with `spirula inspect` or `spirula evaluate inspect`"
        raise _refusal(given, f"is an inspector, which finds flaws and knows no classes: {remedy}")
    return model


def as_inspector(model: object, given: Any) -> Inspector:
    if not isinstance(model, Inspector):
        raise _refusal(given, "is no inspector: make one with `spirula train GOOD --inspector -o FILE`")
    return model


def as_namer(model: object, given: Any) -> Model:
    """For naming the kinds of defects."""
    if not isinstance(model, Model):
        raise _refusal(given, "cannot name kinds: give a model that learnt from a folder of pictures for each kind")
    return model


def _refusal(given: Any, words: str) -> OptionError:
    return OptionError(f"{given if is_path(given) else 'the model'} {words}")
