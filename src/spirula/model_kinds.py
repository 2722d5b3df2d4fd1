"""Refuse a model of the wrong kind for a job, and say what to do instead.

`given` is what the user passed for the model. If that is a path, the message names it.
"""

from spirula.classify.model import Model
from spirula.errors import OptionError
from spirula.images.arrays import is_path
from spirula.inspection import Inspector


def as_labeller[Labeller](model: Labeller | Inspector, given: object) -> Labeller:
    """Return the model if it can label images or pixels, which any but an inspector can."""
    if isinstance(model, Inspector):
        remedy = "use it with `spirula inspect` or `spirula evaluate inspect`"
        raise _refusal(given, f"is an inspector, which finds flaws and knows no classes: {remedy}")
    return model


def as_inspector(model: object, given: object) -> Inspector:
    """Return the model if it is an inspector."""
    if not isinstance(model, Inspector):
        raise _refusal(given, "is no inspector: make one with `spirula train GOOD --inspector -o FILE`")
    return model


def as_namer(model: object, given: object) -> Model:
    """Return the model if it classifies whole images, as a model that names the kinds of defects must."""
    if not isinstance(model, Model):
        raise _refusal(given, "cannot name kinds: give a model that learnt from a folder of pictures for each kind")
    return model


def _refusal(given: object, words: str) -> OptionError:
    return OptionError(f"{given if is_path(given) else 'the model'} {words}")
