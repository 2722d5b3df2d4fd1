"""Normalise the names of classes and groups, so that two names which look the same are the same."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from spirula.aliases import Label
from spirula.images.folders import is_skipped

# When predictions are sorted into folders, these two get the images that a person should review. Training skips them.
UNKNOWN_FOLDER, DOUBTFUL_FOLDER = "unknown (to review)", "doubtful (to review)"

_LONGEST_FOLDER = 60  # characters, each of which may take four bytes
# What some file system forbids, hides or drops: certain characters, a full stop or space at either end, and the names
# that Windows reserves for devices.
_UNSAFE = re.compile(r'[\x00-\x1f\ud800-\udfff<>:"/\\|?*]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.I)
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"))
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[ _-]+(?=[^\W\d_])")  # spaces, underscores or dashes between two letters


def tidy(name: str) -> str:
    """Return the name with composed accents (NFC), single spaces, and no invisible characters."""
    return unicodedata.normalize("NFC", " ".join(name.translate(_INVISIBLE).split())) or name.strip()


def unify(names: Iterable[Any], known: Iterable[Any] = ()) -> list[Any]:
    """Give names that are equal after `tidy` one spelling: the first in `known`, or else the first in `names`.

    Values that are not strings are left as they are.
    """
    spellings: dict[str, str] = {}
    for name in known:
        if isinstance(name, str):
            spellings.setdefault(tidy(name), name)
    return [spellings.setdefault(tidy(name), name) if isinstance(name, str) else name for name in names]


def similar_names(names: Iterable[Any]) -> list[list[str]]:
    """Find sets of names that may be typos of each other, differing only in case, separators or end punctuation.

    >>> similar_names(["Oak", "ash", "oak.", "grade A+", "grade A-", "red_elm", "red elm"])
    [['Oak', 'oak.'], ['red elm', 'red_elm']]
    """
    alike = defaultdict(set)
    for name in names:
        if isinstance(name, str):
            folded = unicodedata.normalize("NFKC", name).casefold().strip(" .,;:")
            alike[_BETWEEN_WORDS.sub("", folded)].add(name)
    return sorted(sorted(twins) for twins in alike.values() if len(twins) > 1)


def format_similar_names(twins: list[list[str]]) -> str:
    return "; ".join(", ".join(map(repr, each)) for each in twins)


def some_of(names: Sequence[str], most: int = 3) -> str:
    """List the first few names for a message, and count the rest.

    >>> some_of("abcde")
    'a, b, c and 2 more'
    """
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def folder_names(labels: Iterable[Label]) -> dict[Label, str]:
    """Return a folder name for each label that is safe on any system, and unique even where case is ignored.

    >>> list(folder_names(["oak", "Oak", "../a:b", "CON", "#recycle", 7]).values())
    ['oak', 'Oak (2)', '%2E.%2Fa%3Ab', '%43ON', '%23recycle', '7']
    """
    names = {}
    taken = {UNKNOWN_FOLDER, DOUBTFUL_FOLDER}
    for label in labels:
        escaped = _UNSAFE.sub(lambda found: _escaped(found[0]), str(label)[:_LONGEST_FOLDER]) or "%"
        if is_skipped(escaped):  # training would skip it as a system folder
            escaped = _escaped(escaped[0]) + escaped[1:].replace(".", _escaped("."))
        name = next(each for each in numbered(escaped) if tidy(each).casefold() not in taken)
        names[label] = name
        taken.add(tidy(name).casefold())
    return names


def _escaped(character: str) -> str:
    return f"%{ord(character):02X}"


def numbered(stem: str, suffix: str = "") -> Iterator[str]:
    """Yield a file name, and then the alternatives to try if it is taken: ``a.png``, ``a (2).png``, ``a (3).png``…"""
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in itertools.count(2))
