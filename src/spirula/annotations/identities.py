"""Give one value to the tags that mean one class in different label images.

Each private step takes the tags of the whole set, and returns a dict from those that it changes to their replacements.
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
    """Return what each tag of the files means, with a value for every bare colour. Canvas colours are left out.

    `names` are the rows of the user's legend, and `known` the classes of a model.
    """
    meanings = {tag: tag for tags in files for tag in tags}

    def apply(changes: dict[Tag, Tag]) -> None:
        meanings.update({tag: changes[meaning] for tag, meaning in meanings.items() if meaning in changes})

    def unnamed() -> list[Tag]:
        return [tag for tag in dict.fromkeys(meanings.values()) if tag.name is None and tag != UNNAMED]

    apply(_undo_compression(unnamed(), [*names, *known]))
    # A colour that looks like the canvas in one file is a class after all if it is paint anywhere else.
    paints = {tag.color for tag in (*unnamed(), *names, *known) if not tag.canvas}
    apply({tag: tag._replace(canvas=False) for tag in unnamed() if tag.color in paints})
    meanings = {tag: meaning for tag, meaning in meanings.items() if not meaning.canvas}
    apply(_drop_clashing_indexes(unnamed(), names, known))
    apply(_greys_as_colors(unnamed(), [*names, *known]))
    apply(_colors_as_values(unnamed(), names, known))
    if not names and len(known) <= 2 and all(len(tags) <= 1 for tags in files):
        apply(_merge_whites(unnamed()))
    return meanings


def free_values(taken: Collection[object]) -> Iterator[int]:
    return (value for value in itertools.count(1) if value not in taken)


def _shown_color(tag: Tag) -> Color | None:
    """Return the colour in which a tag appears: its own, or the grey of its value."""
    if tag.color is not None or tag.value is None:
        return tag.color
    return tag.value, tag.value, tag.value


def _undo_compression(tags: list[Tag], given: list[Tag]) -> dict[Tag, Tag]:
    """Snap the colours of lossy files to nearby ones that are already known, since JPEG shifts them in each file."""
    exact = [_shown_color(tag) for tag in (*given, *tags) if not tag.lossy]
    references = [(255, 255, 255), *filter(None, exact)]
    changes = {}
    # The dulled colours come last, and the most vivid of them first, since that is the truest form of its colour.
    for tag in sorted(tags, key=lambda tag: -np.ptp(tag.color or 0) if tag.dulled else -256):
        if tag.lossy and (color := _shown_color(tag)):
            distances = {reference: float(np.abs(np.subtract(color, reference)).max()) for reference in references}
            if min(distances.values()) >= NEAR and tag.color and tag.dulled:
                distances = {reference: dulled_gap(np.array(color), np.array(reference)) for reference in references}
            nearest = min(distances, key=distances.__getitem__)
            if distances[nearest] < NEAR:
                color = nearest
            references.append(color)
            changes[tag] = Tag(color=color, canvas=tag.canvas) if tag.color else Tag(value=color[0])
    return changes


def _drop_clashing_indexes(tags: list[Tag], names: list[Tag], known: list[Tag]) -> dict[Tag, Tag]:
    """Identify tags by colour alone if the files' palettes disagree.

    A program that gives each file a palette of its own keeps the colours, but not the indexes.
    """
    indexed = [tag for tag in tags if tag.color and tag.value]
    used = {tag.value for tag in indexed} | {tag.color for tag in indexed}
    pairs = {(tag.value, tag.color) for tag in (*indexed, *known) if tag.color and {tag.value, tag.color} & used}
    if len(pairs) == len({value for value, _ in pairs}) == len({color for _, color in pairs}):
        return {}
    if any(row.value and not row.color for row in names):
        raise SpirulaError("the label images' palettes differ, so a value means no one class; name them by colour")
    return {tag: Tag(color=tag.color) for tag in indexed}


def _greys_as_colors(tags: list[Tag], given: list[Tag]) -> dict[Tag, Tag]:
    """Turn a grey value into a colour if other files have that colour.

    A file whose only paint is white or grey is read as grey values, and would otherwise not match them.
    """
    colors, values = {tag.color for tag in (*tags, *given)}, {tag.value for tag in given}
    return {
        tag: Tag(color=_shown_color(tag))
        for tag in tags
        if not tag.color and tag.value not in values and _shown_color(tag) in colors
    }


def _colors_as_values(tags: list[Tag], names: list[Tag], known: list[Tag]) -> dict[Tag, Tag]:
    """Give each colour the value that it has elsewhere. The others are numbered in the order of red, green and blue."""
    values = {tag.color: tag.value for tag in (*tags, *known, *names) if tag.color and tag.value is not None}
    free = free_values({tag.value for tag in (*tags, *known)} | set(values.values()))
    for color in sorted({tag.color for tag in tags if tag.color and tag.color not in values}):
        values[color] = next(free)
    return {tag: tag._replace(value=values[tag.color]) for tag in tags if tag.color and tag.value is None}


def _merge_whites(tags: list[Tag]) -> dict[Tag, Tag]:
    """Make the white of black and white masks one class, however many bits each mask was saved with."""
    if len(tags) < 2 or any(tag.value not in WHITES for tag in tags):
        return {}
    return dict.fromkeys(tags, Tag(value=255))
