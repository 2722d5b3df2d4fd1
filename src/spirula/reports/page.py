"""Build one HTML file that needs nothing else. Every string is escaped unless it is already `Html`."""

import base64
import html
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import cv2

from spirula.aliases import Array, Box, FilePath, ImageSource
from spirula.atomic import replacing
from spirula.errors import SpirulaError
from spirula.images.display import for_display, thumbnail
from spirula.images.raster import as_raster
from spirula.images.sources import image_name

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_THUMBNAIL_SIDE = 240
# A browser breaks lines at spaces and hyphens. These also separate the words of file names and descriptors.
_SEPARATOR = re.compile(r"[_/\\]|[,:](?=[a-z])")


class Html(str):
    """Markup that is safe to put in a page without escaping."""


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """Return an element. Its text and attributes are escaped, and a long name in its text may wrap between its words.

    >>> tag("p", "a < b", tag("b", "red_oak"), class_="x")
    '<p class="x">a &lt; b<b>red_<wbr>oak</b></p>'
    """
    listed = "".join(f' {key.rstrip("_")}="{html.escape(str(value))}"' for key, value in attributes.items())
    if name in ("img", "meta"):
        return Html(f"<{name}{listed}>")
    inner = "".join(child if isinstance(child, Html) else _text(child) for child in children)
    return Html(f"<{name}{listed}>{inner}</{name}>")


def _text(value: object) -> str:
    return _SEPARATOR.sub(r"\g<0><wbr>", html.escape(str(value)))


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Html:
    """Return a table whose first column names the rows. It scrolls sideways if the window is too narrow."""
    head = tag("tr", *(tag("th", cell, scope="col") for cell in header))
    body = (tag("tr", row_header(first), *(tag("td", cell) for cell in cells)) for first, *cells in rows)
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="scroll")


def row_header(name: object) -> Html:
    # The style sheet limits the width of the span, since a table ignores such a limit on a cell.
    return tag("th", tag("span", name), scope="row")


def legend(entries: Iterable[tuple[object, str]]) -> Html:
    """Return a legend. Each entry is a name, and the CSS that colours its swatch."""
    return tag("ul", *(tag("li", tag("i", style=style), tag("span", name)) for name, style in entries), class_="legend")


def embedded(data: bytes, kind: str, description: str) -> Html:
    """Return an image element that holds the file `data` itself. `kind` is "png" or "jpeg"."""
    return tag("img", src=f"data:image/{kind};base64,{base64.b64encode(data).decode()}", alt=description)


def card(image: ImageSource, caption: str, class_: str = "", box: Box | None = None) -> Html:
    """Return a thumbnail above the image's name and a caption. `box`, if given, is outlined on it."""
    name = image_name(image)
    try:
        picture = embedded(thumbnail(image, _THUMBNAIL_SIDE) if box is None else _boxed(image, box), "jpeg", "")
    except SpirulaError:
        picture = tag("div", "cannot be read", class_="missing")
    return tag("figure", picture, tag("figcaption", tag("b", Path(name).name), caption), title=name, class_=class_)


def sheet(cards: Iterable[Html]) -> Html:
    """Return a grid of cards."""
    return tag("div", *cards, class_="sheet")


def panels(pictures: Mapping[str, Array], name: str) -> Html:
    """Return RGB pictures of the image `name` side by side. The keys of `pictures` are their captions."""
    figures = (
        tag("figure", embedded(_jpeg(picture), "jpeg", f"{caption} of {name}"), tag("figcaption", caption))
        for caption, picture in pictures.items()
    )
    return tag("div", *figures, class_="panels")


def _boxed(image: ImageSource, box: Box) -> bytes:
    raster = as_raster(image)
    picture = for_display(raster, 2 * _THUMBNAIL_SIDE).copy()
    left, top, right, bottom = (round(edge * picture.shape[1] / raster.width) for edge in box)
    for color, width in (((0, 0, 0), 4), ((255, 220, 0), 2)):
        cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), color, width)
    return _jpeg(picture)


def _jpeg(picture: Array) -> bytes:
    """Encode an RGB picture. Colour keeps its full resolution, since a marked error may be one pixel wide."""
    options = [cv2.IMWRITE_JPEG_QUALITY, 80, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", picture[..., ::-1], options)[1].tobytes()


def write_page(path: FilePath, title: str, *blocks: Html) -> None:
    """Write a page that holds `blocks` under the heading `title`."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        tag("title", Html(html.escape(title))),  # A title cannot hold the line breaks that `tag` offers.
        tag("style", Html(Path(__file__).with_name("page.css").read_text("utf-8"))),
    )
    page = tag("html", head, tag("body", tag("main", tag("h1", title), *blocks)), lang="en")
    with replacing(path) as file:
        file.write(f"<!doctype html>\n{page}\n".encode(errors="backslashreplace"))
