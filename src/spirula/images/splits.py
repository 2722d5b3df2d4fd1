"""Recognise a data set that is already split into folders such as ``train/``, ``val/`` and ``test/``."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, cast

type Split = Literal["train", "val", "test"]
type Folders = tuple[str, ...]  # the folders between the root of a data set and one image

_NAME = re.compile(
    r"(?P<prefix>[^\W_]+[ _-])?"
    r"(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?|h[eo]ld[ _-]?out)|(?P<val>val(?:id(?:ation)?)?|dev|eval))"
    r"(?:[ _-]?(?:set|split|data|images|imgs|\d+))?",
    re.IGNORECASE,
)


def name_splits(names: Iterable[str]) -> dict[str, Split]:
    """Pick out the folder names that stand for splits, and say which split each one is.

    A name with a prefix, such as ``seg_train``, counts only if a split of another kind has the same prefix.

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
    """Sort images into their splits, or return None if the data set is not split.

    `images` maps each path to its folders. So does each split of the result, but without the split's own folder. The
    layout may be split/class or class/split, and a class may well be named "train".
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
        elif depth:  # an image that lies directly in a class, or in some other folder of it, is for training
            splits.setdefault("train", {})[path] = folders
    return splits


def _is_split(images: Iterable[Folders]) -> bool:
    """Whether the top folders are splits, and not classes."""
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
    """Whether there is a training split and at least one other."""
    return "train" in named.values() and len(set(named.values())) > 1
