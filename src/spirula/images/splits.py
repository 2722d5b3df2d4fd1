"""Recognise a data set that is already split into folders such as ``train/``, ``val/`` and ``test/``."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, cast

type Split = Literal["train", "val", "test"]
type Folders = tuple[str, ...]  # those between a data set's own and an image

_NAME = re.compile(
    r"(?P<prefix>[^\W_]+[ _-])?"
    r"(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?|h[eo]ld[ _-]?out)|(?P<val>val(?:id(?:ation)?)?|dev|eval))"
    r"(?:[ _-]?(?:set|split|data|images|imgs|\d+))?",
    re.IGNORECASE,
)


def name_splits(names: Iterable[str]) -> dict[str, Split]:
    """The names that are those of splits. A prefix, as in ``seg_train``, counts only if another kind shares it.

    >>> name_splits(["Train", "validation_set", "trainers", "crash_test"]), name_splits(["seg_train", "seg_test"])
    ({'Train': 'train', 'validation_set': 'val'}, {'seg_train': 'train', 'seg_test': 'test'})
    """
    found = {name: match for name in names if (match := _NAME.fullmatch(name.strip()))}
    return {
        name: cast(Split, match.lastgroup)
        for name, match in found.items()
        if not match["prefix"]
        or len({each.lastgroup for each in found.values() if each["prefix"] == match["prefix"]}) > 1
    }


def find_splits(images: Mapping[str, Folders]) -> dict[Split, dict[str, Folders]] | None:
    """Each split's images, with their folders less the split's own; or None if the set is not split.

    The splits may hold the classes, or each class may hold its splits. A class may well be named "train".
    """
    if not images:
        return None
    if _is_split(images.values()):
        depth = 0
    elif len({folders[0] for folders in images.values()}) == 1:  # one folder, such as images/, may hold the whole set
        inner = find_splits({path: folders[1:] for path, folders in images.items() if folders[1:]})
        if inner is None or any(inner.get("train", {}).values()):
            return inner
        depth = 1  # the splits hold no classes, so that folder is the one class
    elif _is_split_within_classes(images.values()):
        depth = 1
    else:
        return None
    splits: dict[Split, dict[str, Folders]] = {}
    kinds = name_splits({name for folders in images.values() for name in folders[depth : depth + 1]})
    for path, folders in images.items():
        if len(folders) > depth and (split := kinds.get(folders[depth])):
            splits.setdefault(split, {})[path] = folders[:depth] + folders[depth + 1 :]
        elif depth:  # it lies in a class, and has not been set aside
            splits.setdefault("train", {})[path] = folders
    return splits


def _is_split(images: Iterable[Folders]) -> bool:
    inner: dict[str, set[str]] = {}
    for folders in images:
        inner.setdefault(folders[0], set()).update(folders[1:2])
    named = name_splits(inner)
    is_divided = _is_divided(named)
    if len(named) == len(inner):
        return is_divided or any(inner.values())
    # Beside other folders, such as one of masks, the training split must plainly hold classes.
    return is_divided and any(kind == "train" and inner[name] for name, kind in named.items())


def _is_split_within_classes(images: Iterable[Folders]) -> bool:
    return _is_divided(name_splits({name for folders in images for name in folders[1:2]}))


def _is_divided(named: Mapping[str, Split]) -> bool:
    return "train" in named.values() and len(set(named.values())) > 1
