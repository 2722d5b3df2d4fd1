"""Give one value to the tags that mean one class in different label images.

Each step takes the tags of the whole set, and returns those that it changes.
"""

import itertools
from collections.abc import Collection, Iterator

import numpy as np

from spirula.annotations.legend import Color
from spirula.annotations.tags import UNNAMED, Tag
from spirula.errors import SpirulaError
from spirula.images.fringes import NEAR, dulled_gap

WHITES = (1, 255, 65535)  # in a mask of 1, 8 and 16 bits


def identify(files: list[list[Tag]], names: list[Tag], known: list[Tag]) -> dict[Tag, Tag]:
    """Each tag of the files, with a value in place of a bare colour. The colour of a canvas is left out.

    `names` are the rows of the user's legend, and `known` the classes of a model.
    """
    meanings = {tag: tag for tags in files for tag in tags}

    def apply(changes: dict[Tag, Tag]) -> None:
        meanings.update({tag: changes[meaning] for tag, meaning in meanings.items() if meaning in changes})

    def unnamed() -> list[Tag]:
        return [tag for tag in dict.fromkeys(meanings.values()) if tag.name is None and tag != UNNAMED]

    apply(_without_compression(unnamed(), [*names, *known]))
    paints = {tag.color for tag in (*unnamed(), *names, *known) if not tag.canvas}
    apply({tag: tag._replace(canvas=False) for tag in unnamed() if tag.color in paints})
    meanings = {tag: meaning for tag, meaning in meanings.items() if not meaning.canvas}
    apply(_without_clashing_indexes(unnamed(), names, known))
    apply(_greys_as_colors(unnamed(), [*names, *known]))
    apply(_colors_as_values(unnamed(), names, known))
    if not names and len(known) <= 2 and all(len(tags) <= 1 for tags in files):
        apply(_one_white(unnamed()))
    return meanings


def free_values(taken: Collection[object]) -> Iterator[int]:
    return (value for value in itertools.count(1) if value not in taken)


def _look(tag: Tag) -> Color | None:
    return tag.color or (None if tag.value is None else (tag.value, tag.value, tag.value))


def _without_compression(tags: list[Tag], given: list[Tag]) -> dict[Tag, Tag]:
    """JPEG shifts a colour differently in each file, so it is moved to one nearby that is known already."""
    anchors = [(255, 255, 255), *(look for tag in (*given, *tags) if not tag.lossy and (look := _look(tag)))]
    changes = {}
    # The most vivid form of a colour is the truest, so it comes first.
    for tag in sorted(tags, key=lambda tag: -np.ptp(tag.color or 0) if tag.dulled else -256):
        if tag.lossy and (look := _look(tag)):
            gaps = {anchor: float(np.abs(np.subtract(look, anchor)).max()) for anchor in anchors}
            if min(gaps.values()) >= NEAR and tag.color and tag.dulled:
                gaps = {anchor: dulled_gap(np.array(look), np.array(anchor)) for anchor in anchors}
            nearest = min(gaps, key=gaps.__getitem__)
            anchors.append(look := nearest if gaps[nearest] < NEAR else look)
            changes[tag] = Tag(color=look, canvas=tag.canvas) if tag.color else Tag(value=look[0])
    return changes


def _without_clashing_indexes(tags: list[Tag], names: list[Tag], known: list[Tag]) -> dict[Tag, Tag]:
    """A program that packs each file into a palette of its own keeps the colours, and not the indexes."""
    indexed = [tag for tag in tags if tag.color and tag.value]
    used = {tag.value for tag in indexed} | {tag.color for tag in indexed}
    pairs = {(tag.value, tag.color) for tag in (*indexed, *known) if tag.color and {tag.value, tag.color} & used}
    if len(pairs) == len({value for value, _ in pairs}) == len({color for _, color in pairs}):
        return {}
    if any(row.value and not row.color for row in names):
        raise SpirulaError("the label images' palettes differ, so a value means no one class; name them by colour")
    return {tag: Tag(color=tag.color) for tag in indexed}


def _greys_as_colors(tags: list[Tag], given: list[Tag]) -> dict[Tag, Tag]:
    """A file whose only paint is white or grey is read as grey values, though the others have that as a colour."""
    colors, values = {tag.color for tag in (*tags, *given)}, {tag.value for tag in given}
    return {
        tag: Tag(color=_look(tag)) for tag in tags if not tag.color and tag.value not in values and _look(tag) in colors
    }


def _colors_as_values(tags: list[Tag], names: list[Tag], known: list[Tag]) -> dict[Tag, Tag]:
    """A colour takes the value that it has elsewhere. The others are numbered in the order of red, green and blue."""
    values = {tag.color: tag.value for tag in (*tags, *known, *names) if tag.color and tag.value is not None}
    free = free_values({tag.value for tag in (*tags, *known)} | set(values.values()))
    for color in sorted({tag.color for tag in tags if tag.color and tag.color not in values}):
        values[color] = next(free)
    return {tag: tag._replace(value=values[tag.color]) for tag in tags if tag.color and tag.value is None}


def _one_white(tags: list[Tag]) -> dict[Tag, Tag]:
    """Black and white masks are of one class, however many bits each was saved with."""
    if len(tags) < 2 or any(tag.value not in WHITES for tag in tags):
        return {}
    return dict.fromkeys(tags, Tag(value=255))
