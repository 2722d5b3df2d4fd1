"""The names of classes and groups. Those that look the same are the same, whatever they are made of."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from spirula.aliases import Label
from spirula.images.folders import is_skipped

# Where sorting puts the images that a person should look at. Training leaves them out.
UNKNOWN_FOLDER, DOUBTFUL_FOLDER = "unknown (to review)", "doubtful (to review)"

_LONGEST_FOLDER = 60  # characters, each of which may take four bytes
# What some system forbids, hides or drops: marks, a full stop or space at either end, and Windows' names of devices.
_UNSAFE = re.compile(r'[\x00-\x1f\ud800-\udfff<>:"/\\|?*]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.I)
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


def some_of(names: Sequence[str], most: int = 3) -> str:
    """
    >>> some_of("abcde")
    'a, b, c and 2 more'
    """
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def folder_names(labels: Iterable[Label]) -> dict[Label, str]:
    """For each label, a name that any system takes for one plain folder, and that no other label's could be taken for.

    >>> list(folder_names(["oak", "Oak", "../a:b", "CON", "#recycle", 7]).values())
    ['oak', 'Oak (2)', '%2E.%2Fa%3Ab', '%43ON', '%23recycle', '7']
    """
    names, taken = {}, {UNKNOWN_FOLDER, DOUBTFUL_FOLDER}
    for label in labels:
        escaped = _UNSAFE.sub(lambda found: _escaped(found[0]), str(label)[:_LONGEST_FOLDER]) or "%"
        if is_skipped(escaped):  # training would take it for a system's folder
            escaped = _escaped(escaped[0]) + escaped[1:].replace(".", _escaped("."))
        names[label] = name = next(each for each in numbered(escaped) if tidy(each).casefold() not in taken)
        taken.add(tidy(name).casefold())
    return names


def _escaped(character: str) -> str:
    return f"%{ord(character):02X}"


def numbered(stem: str, suffix: str = "") -> Iterator[str]:
    """The name, and then those to try where it is taken."""
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in itertools.count(2))
