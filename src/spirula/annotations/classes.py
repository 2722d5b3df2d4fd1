"""Decide the classes of a set of annotations: their labels, values and colours, and whether one is the background."""

import logging
from typing import NamedTuple

from spirula.aliases import Label
from spirula.annotations.identities import WHITES, free_values, identify
from spirula.annotations.legend import Color, Legend
from spirula.annotations.marks import UNMARKED, ClassIndices
from spirula.annotations.tags import UNNAMED, Tag
from spirula.errors import SpirulaError
from spirula.images.labels import sorted_classes
from spirula.images.names import format_similar_names, similar_names, tidy

log = logging.getLogger(__name__)

MOST_CLASSES = 255
_BACKGROUND_NAMES = ("background", "_background_", "0")
_NO_CLASS_NAMES = ("unknown", "unclassified", "none")  # A legend may give these to 0 without making it a class.


class Classes(NamedTuple):
    legend: Legend
    indices: ClassIndices
    unmarked_index: int  # the class index of the pixels on which nothing is drawn: the background's, or UNMARKED


def resolve_classes(
    files: list[list[Tag]], names: list[Tag], known: Legend | None, only_strokes: bool, complete: bool
) -> Classes:
    """Return the classes of a set of annotations, and the class of each tag.

    `files` has the tags of each layer, `names` the rows of the user's legend, and `known` the classes of a model that
    is being extended or tested. `only_strokes` says that all the marks are lines or points. `complete` is as for
    `gather_annotated`.
    """
    known = known or Legend([], [], [])
    known_tags = [Tag(value=value, color=color) for value, color in zip(known.values, known.colors, strict=True)]
    zero = next((row for row in names if row.value == 0 or (row.value is None and row.color == (0, 0, 0))), None)
    meanings = {tag: _with_legend_row(meaning, names) for tag, meaning in identify(files, names, known_tags).items()}
    ignored = [tag for tag, meaning in meanings.items() if meaning.is_ignored]
    meanings = {tag: meaning for tag, meaning in meanings.items() if not meaning.is_ignored}
    if UNNAMED in meanings and len(meanings) > 1:
        log.warning("left out the shapes that have no class; give them one if they are to count")
        del meanings[UNNAMED]
    is_mask = len(set(meanings.values())) == 1
    labels = {tag: _label(meaning, known, is_mask) for tag, meaning in meanings.items()}
    marked = set(labels.values())
    if len(marked) > MOST_CLASSES:
        raise SpirulaError(
            f"the annotations have {len(marked):,} classes, past the limit of {MOST_CLASSES}; "
            "give all the objects of a class one value, colour or name"
        )

    values: dict[Label, int] = dict(zip(known.classes, known.values, strict=True))
    colors: dict[Label, Color | None] = dict(zip(known.classes, known.colors, strict=True))
    background = _background(marked, zero, known, only_strokes, complete)
    if background is not None:
        values.setdefault(background, 0)
    for tag, meaning in meanings.items():
        if meaning.value and meaning.value not in values.values():
            values.setdefault(labels[tag], meaning.value)
        colors[labels[tag]] = colors.get(labels[tag]) or meaning.color
    # The classes that have no value yet take the lowest free ones.
    free = free_values(set(values.values()))
    values |= {label: next(free) for label in sorted_classes(marked - values.keys())}
    classes = sorted_classes(values)
    if twins := similar_names(classes):
        log.warning(
            "some classes have nearly the same name (%s); if they are one, spell them alike",
            format_similar_names(twins),
        )
    return Classes(
        Legend(classes, [values[label] for label in classes], [colors.get(label) for label in classes]),
        {tag: classes.index(label) for tag, label in labels.items()} | dict.fromkeys(ignored, UNMARKED),
        UNMARKED if background is None else classes.index(background),
    )


def _with_legend_row(tag: Tag, names: list[Tag]) -> Tag:
    """Return the tag with the name, value and colour of its row in the user's legend, if it has one."""
    if tag.name is not None:
        rows = [row for row in names if row.name == tag.name]
    else:
        rows = [row for row in names if tag.color and row.color == tag.color]
        rows += [row for row in names if tag.value is not None and row.value == tag.value]
    if not rows:
        return tag
    return Tag(rows[0].name, rows[0].value or tag.value, tag.color or rows[0].color)


def _label(tag: Tag, known: Legend, is_mask: bool) -> Label:
    """Return the known class that a tag stands for, or else a new one. `is_mask` says that there is no other tag."""
    own = tag.name or (1 if tag.value is None else tag.value)
    by_name = {tidy(str(label)): label for label in known.classes}
    by_value = dict(zip(known.values, known.classes, strict=True))
    if known.background is not None:
        if str(own).lower() in _BACKGROUND_NAMES and str(own) not in by_name:
            return by_value[0]
        # A model of one class and its background takes any unnamed mask as marking that class.
        if len(known.classes) == 2 and is_mask and tag.name is None:
            foreground = 1 - known.background
            is_only_paint = tag.color is not None and known.colors[foreground] is None
            if tag == UNNAMED or is_only_paint or (tag.color is None and tag.value in WHITES):
                return known.classes[foreground]
    if tag == UNNAMED and known.classes:
        raise SpirulaError(f"the shapes have no class; name each as one of {', '.join(by_name)}, or as a new one")
    if str(own) in by_name:
        return by_name[str(own)]
    # A name may be given to a class that the model knows by its value alone.
    if tag.value in by_value and (tag.name is None or by_value[tag.value] == tag.value):
        return by_value[tag.value]
    return own


def _background(
    marked: set[Label], zero: Tag | None, known: Legend, only_strokes: bool, complete: bool
) -> Label | None:
    """Return the class of the unmarked pixels, or None. `zero` is the row of the user's legend for the value 0."""
    if zero is not None and (zero.is_ignored or str(zero.name).lower() in _NO_CLASS_NAMES):
        return None
    if known.background is not None:
        background = known.classes[known.background]
        if zero is not None or (complete and background not in marked):
            return background
        # Strokes, marks of the background and marks of new classes are corrections, which say nothing of the rest.
        if only_strokes or len(known.classes) > 2 or not marked <= set(known.classes) - {background}:
            return None
        if marked:
            log.warning(
                "only one class is marked, so all the rest is learnt as background; "
                "if the marks are only corrections, mark some background too"
            )
        return background
    if zero is not None:
        return _label(zero._replace(value=None), known, is_mask=False)
    if known.classes or len(marked) != 1:
        return None
    # A single class has a background, whose label is of the same type as its own, and differs from it.
    (only,) = marked
    if only == "background":
        return "other"
    return "background" if isinstance(only, str) or only == 0 else 0
