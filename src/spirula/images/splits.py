"""Recognise a data set that is already split into folders such as ``train/``, ``val/`` and ``test/``."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias, cast

Split: TypeAlias = Literal["train", "val", "test"]
Folders: TypeAlias = tuple[str, ...]  # those between a data set's own and an image

_NAME = re.compile(
    r"(?:[^\W_]+[ _-])?(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)|(?P<val>val(?:id(?:ation)?)?|dev|eval))"
    r"(?:[ _-]?(?:set|split|data|images|imgs|\d+))?",
    re.IGNORECASE,
)


def split_of(name: str) -> Split | None:
    """
    >>> [split_of(name) for name in ("Train", "seg_test", "validation_set", "trainers")]
    ['train', 'test', 'val', None]
    """
    found = _NAME.fullmatch(name.strip())
    return cast(Split, found.lastgroup) if found else None


def find_splits(images: Mapping[str, Folders]) -> dict[Split, dict[str, Folders]] | None:
    """Each split's images, with their folders less the split's own; or None if the set is not split.

    The splits may hold the classes, or each class may hold its splits. A class may well be named "train".
    """
    if _is_split(images.values()):
        depth = 0
    elif _is_split_within_classes(images.values()):
        depth = 1
    else:
        return None
    splits: dict[Split, dict[str, Folders]] = {}
    for path, folders in images.items():
        if split := split_of(folders[depth]):
            splits.setdefault(split, {})[path] = folders[:depth] + folders[depth + 1 :]
    return splits


def _is_split(images: Iterable[Folders]) -> bool:
    inner: dict[str, set[str]] = {}
    for folders in images:
        inner.setdefault(folders[0], set()).update(folders[1:2])
    kinds = {name: split_of(name) for name in inner}
    if all(kinds.values()):
        return any(inner.values()) or ("train" in kinds.values() and len(set(kinds.values())) > 1)
    # Beside other folders, such as masks, there must be two kinds of split, of which one has classes.
    return len(set(kinds.values()) - {None}) > 1 and any(kinds[name] == "train" and inner[name] for name in inner)


def _is_split_within_classes(images: Iterable[Folders]) -> bool:
    kinds = {split_of(folders[1]) if len(folders) > 1 else None for folders in images}
    return None not in kinds and "train" in kinds and len(kinds) > 1
