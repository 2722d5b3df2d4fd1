"""What one file says of a class, before it is compared with the other files."""

import re
from typing import Any, NamedTuple

from spirula.annotations.legend import Color
from spirula.images.names import tidy

_IGNORED_NAMES = re.compile(r"_*(ignored?|un(marked|labell?ed|annotated)|no ?data)_*", re.IGNORECASE)


class Tag(NamedTuple):
    name: str | None = None
    value: int | None = None
    color: Color | None = None
    lossy: bool = False  # whether compression may have shifted the value or colour a little
    dulled: bool = False  # whether it may have shifted the colour much towards grey, as it does in narrow strokes
    canvas: bool = False  # whether the colour looks like that of the unmarked part, to judge from its file alone

    @property
    def is_ignored(self) -> bool:
        """Whether its pixels belong to no class, not even to the background."""
        return self.name is not None and _IGNORED_NAMES.fullmatch(self.name) is not None


UNNAMED, IGNORED = Tag(), Tag("ignore")


def tag_of(label: Any, color: Color | None = None) -> Tag:
    """The tag of a shape. A whole number is a value, even if it was typed as text.

    >>> tag_of("2").value, tag_of(2.0).value, tag_of(" oak ").name, tag_of("") == UNNAMED
    (2, 2, 'oak', True)
    """
    if label is None or not (name := tidy(str(label))):
        return UNNAMED
    value = whole_number(name)
    return Tag(name, color=color) if value is None else Tag(value=value)


def whole_number(text: str) -> int | None:
    found = re.fullmatch(r"\+?(\d{1,18})([.,]0{1,2})?", text)
    return None if found is None else int(found[1])


def parse_color(text: str) -> Color | None:
    """
    >>> parse_color("#FF8000"), parse_color("red")
    ((255, 128, 0), None)
    """
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text) is None:
        return None
    red, green, blue = bytes.fromhex(text[1:])
    return red, green, blue
