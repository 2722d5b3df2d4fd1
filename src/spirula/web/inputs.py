"""What the routes take from a request: the site, an image, a JSON body, a page of a list, a turn on a processor."""

from collections.abc import AsyncIterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Query, Request
from pydantic import BaseModel

from spirula.errors import OptionError
from spirula.images.raster import Raster, open_image
from spirula.web.guards import is_large_upload, read_upload
from spirula.web.site import Site

Id = Annotated[int | None, Query(ge=1, lt=1 << 62)]
Side = Annotated[int, Query(ge=16, le=2048)]


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


TheSite = Annotated[Site, Depends(_site)]


async def _turn(request: Request) -> AsyncIterator[None]:
    async with request.app.state.processors:
        yield


# For a route that decodes an image. Only a few run at once, so that memory does not grow with the clients.
TAKES_A_TURN = [Depends(_turn, scope="function")]


@dataclass(frozen=True)
class Subject:
    """An uploaded or an indexed image, or a region of one."""

    site: Site
    upload: bytes = b""
    id: int | None = None
    path: str | None = None
    box: str | None = None
    page: int | None = None

    @property
    def is_given(self) -> bool:
        return bool(self.upload) or self.id is not None or self.path is not None

    def file(self) -> Path | None:
        if self.path is not None:
            return self.site.collection.open_path(self.path)
        return None if self.id is None else self.site.collection.path_of(self.id)

    def raster(self) -> Raster:
        if not self.is_given:
            raise OptionError("there is no image: send one as the body, or give the path of an indexed one")
        raster = open_image(self.file() or self.upload, self.page)
        return raster if self.box is None else _crop(raster, self.box)

    def one_page(self) -> Raster:
        if (raster := self.raster()).is_stack:
            remedy = "drag a box on the page that is shown, pass page= to the API, or use the command line"
            raise OptionError(f"the image is a stack of {raster.pages} pages; {remedy}")
        return raster


async def _subject(
    request: Request,
    site: TheSite,
    id: Id = None,
    path: str | None = None,
    box: str | None = None,
    page: int | None = None,
) -> AsyncIterator[Subject]:
    """A large upload waits for its turn before it is read, and keeps that turn until it has been answered."""
    async with request.app.state.large_uploads if is_large_upload(request) else nullcontext():
        upload = await read_upload(request)
        async with request.app.state.processors:
            yield Subject(site, upload, id, path, box, page)


TheSubject = Annotated[Subject, Depends(_subject, scope="function")]


def _crop(raster: Raster, box: str) -> Raster:
    try:
        left, top, right, bottom = map(float, box.split(","))
    except ValueError:
        left = top = right = bottom = 0
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise OptionError("box is left,top,right,bottom, as rising shares of the image from 0 to 1")
    height, width = raster.level_shapes[0]
    corners = round(left * width), round(top * height), round(right * width), round(bottom * height)
    if corners[0] == corners[2] or corners[1] == corners[3]:
        raise OptionError("the box is under a pixel wide; draw a larger one")
    return open_image(raster.read(corners, masked=True), white=raster.declared_white)


class Body(BaseModel, extra="forbid", allow_inf_nan=False):
    """A JSON body. A misspelt field is an error, and not silently left out."""


@dataclass(frozen=True)
class Paging:
    offset: Annotated[int, Query(ge=0, lt=1 << 62)] = 0
    limit: Annotated[int, Query(ge=1, le=1_000_000)] = 60

    def of[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.offset : self.offset + self.limit]


ThePaging = Annotated[Paging, Depends()]
