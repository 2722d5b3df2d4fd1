"""Every public function says what it takes, shows an example, and has real types."""

import inspect
import re
from annotationlib import Format
from pathlib import Path

import pytest

import spirula
from spirula import estimators

MANUAL = "".join(page.read_text("utf-8") for page in Path(__file__).parents[1].glob("docs/*.md"))
OTHER_MEANINGS = "pixels", "samples"  # The manual has these words, but not for the internal methods of `Raster`.


def public_functions():
    """The package's functions, and those methods of its classes that the manual names."""
    for owner in (*(getattr(spirula, name) for name in spirula.__all__), estimators.Describer, estimators.LRC):
        if inspect.isfunction(owner):
            yield pytest.param(owner, id=owner.__name__)
            continue
        for name, method in inspect.getmembers(owner, inspect.isfunction):
            is_named = re.search(rf"[`.]{name}[`(]", MANUAL) and name not in OTHER_MEANINGS
            if is_named and method.__module__.startswith("spirula") and not name.startswith("_"):
                yield pytest.param(method, id=f"{owner.__name__}.{name}")


@pytest.mark.parametrize("function", list(public_functions()))
def test_it_is_documented_and_typed(function):
    signature, text = inspect.signature(function, annotation_format=Format.STRING), inspect.getdoc(function) or ""
    assert not re.search(r"\bAny\b", str(signature))
    named = [each.name for each in signature.parameters.values() if each.name != "self" and "*" not in str(each)]
    assert [name for name in named if not re.search(rf"\b{name}\b", text)] == []
    assert ">>>" in text or not named
