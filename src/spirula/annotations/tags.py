"""What one file says of a class, before it is compared with the other files."""

import re
from typing import NamedTuple, Self

from spirula.annotations.legend import Color
from spirula.images.names import tidy

_IGNORED_NAMES = re.compile(r"_*(ignored?|un(marked|labell?ed|annotated)|no ?data)_*", re.IGNORECASE)


class Tag(NamedTuple):
    """A class as one file identifies it: by a name, a value, a colour, or several of those."""

    name: str | None = None
    value: int | None = None
    color: Color | None = None
    lossy: bool = False  # whether compression may have shifted the value or colour a little
    dulled: bool = False  # whether compression may have shifted the colour far towards grey, as in narrow strokes
    canvas: bool = False  # whether the colour looks like that of the unmarked part, to judge from its file alone

    @property
    def is_ignored(self) -> bool:
        """Whether its pixels belong to no class, not even to the background."""
        return self.name is not None and _IGNORED_NAMES.fullmatch(self.name) is not None

    def with_value(self, code: object) -> Self:
        """Return the tag with `code` as its value, if the tag has a name and `code` is a whole number above 0."""
        value = tag_of(code).value
        return self._replace(value=value) if self.name and value else self


UNNAMED = Tag()
IGNORED = Tag("ignore")


def tag_of(label: object, color: Color | None = None) -> Tag:
    """Return the tag of a shape's label. A whole number is a value, even if it was typed as text.

    >>> tag_of("2").value, tag_of(2.0).value, tag_of(" oak ").name, tag_of("") == UNNAMED
    (2, 2, 'oak', True)
    """
    name = "" if label is None else tidy(str(label))
    if not name:
        return UNNAMED
    value = whole_number(name)
    return Tag(name, color=color) if value is None else Tag(value=value)


def whole_number(text: str) -> int | None:
    """Return the number in a text such as "2", "+2" or "2.0", or None if it is not a whole number from 0 up."""
    found = re.fullmatch(r"\+?(\d{1,18})([.,]0{1,2})?", text)
    return None if found is None else int(found[1])


def parse_color(text: str) -> Color | None:
    """Return the colour in a text of the form #rrggbb, or None.

    >>> parse_color("#FF8000"), parse_color("red")
    ((255, 128, 0), None)
    """
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text) is None:
        return None
    red, green, blue = bytes.fromhex(text[1:])
    return red, green, blue
