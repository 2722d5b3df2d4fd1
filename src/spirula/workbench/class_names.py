"""Check the name that a user types for a class."""

import unicodedata
from collections.abc import Iterable

from spirula.errors import OptionError
from spirula.images.names import similar_names, tidy

_LONGEST = 100


def class_name(typed: str, known: Iterable[str]) -> str:
    """The name, tidied. One that differs from a `known` one only as a slip of typing does is refused, as in `train`."""
    name, known = tidy(typed), set(known)
    if not name or len(name) > _LONGEST or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise OptionError(f"a class needs a name of 1 to {_LONGEST} printable characters")
    if name not in known:
        for twins in similar_names([name, *known]):
            if name in twins:
                other = next(each for each in twins if each != name)
                raise OptionError(f"there is a class {other!r} already; use that, or a name that differs more")
    return name
