"""The names of classes and groups. Those that look the same are the same, whatever they are made of."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"))


def tidy(name: str) -> str:
    """With composed accents, plain single spaces, and no character that cannot be seen."""
    return unicodedata.normalize("NFC", " ".join(name.translate(_INVISIBLE).split())) or name.strip()


def unify(names: Iterable[Any], known: Iterable[Any] = ()) -> list[Any]:
    """Each name in the spelling that it first has among `known` and `names`. What is not text stays as it is."""
    spellings: dict[str, str] = {}
    for name in known:
        if isinstance(name, str):
            spellings.setdefault(tidy(name), name)
    return [spellings.setdefault(tidy(name), name) if isinstance(name, str) else name for name in names]


def near_twins(names: Iterable[Any]) -> list[list[str]]:
    """Sets of names that differ only as slips of typing do: in case, in a last full stop, or in what parts the words.

    >>> near_twins(["Oak", "ash", "oak.", "grade A+", "grade A-", "red_elm", "red elm"])
    [['Oak', 'oak.'], ['red elm', 'red_elm']]
    """
    alike = defaultdict(set)
    for name in names:
        if isinstance(name, str):
            alike[
                re.sub(
                    r"(?<=[^\W\d_])[ _-]+(?=[^\W\d_])",
                    "",
                    unicodedata.normalize("NFKC", name).casefold().strip(" .,;:"),
                )
            ].add(name)
    return sorted(sorted(twins) for twins in alike.values() if len(twins) > 1)


def spell_twins(twins: list[list[str]]) -> str:
    return "; ".join(", ".join(map(repr, each)) for each in twins)
