"""The workbench's strokes, and the tiles of an image and of its map."""

import io
from pathlib import Path
from typing import Annotated

import cv2
from fastapi import APIRouter, Query, Response
from PIL import Image
from pydantic import Field

from spirula.annotations.tags import parse_color
from spirula.maps.colors import class_colors
from spirula.web.answers import jpeg_answer, json_answer, named
from spirula.web.guards import MAX_UPLOAD
from spirula.web.inputs import TAKES_A_TURN, Body, TheSite
from spirula.web.site import Site
from spirula.workbench.painting import Painting
from spirula.workbench.pictures import TILE

router = APIRouter(max_body_size=MAX_UPLOAD)

_SPARE_COLORS = 20
_Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]
_Number = Annotated[int, Query(ge=0, lt=1 << 24)]
_Level = Annotated[int, Query(ge=0, le=24)]


class OnImage(Body):
    path: str


class Stroke(OnImage):
    points: Annotated[list[tuple[_Coordinate, _Coordinate]], Field(min_length=1, max_length=20_000)]
    radius: Annotated[float, Field(ge=1, le=1e5)]
    label: str | None  # null for the eraser
    color: Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")] | None = None


class Renaming(Body):
    label: str
    to: str


@router.get("/paint")
def summary(site: TheSite) -> Response:
    painting = site.ready_workbench.painting
    painting.saving.request_once()
    return json_answer(_summary(painting))


@router.get("/paint/image")
def image(site: TheSite, path: str) -> Response:
    return _image(site, site.listed_image(path, must_exist=True))


@router.post("/paint/stroke")
def stroke(site: TheSite, body: Stroke) -> Response:
    path, color = site.listed_image(body.path, must_exist=True), parse_color(body.color or "")
    site.workbench.painting.paint(path, body.points, body.radius, body.label, color)
    return _image(site, path)


@router.post("/paint/undo")
def undo(site: TheSite, body: OnImage) -> Response:
    site.workbench.painting.undo(path := site.listed_image(body.path, must_exist=True))
    return _image(site, path)


@router.post("/paint/redo")
def redo(site: TheSite, body: OnImage) -> Response:
    site.workbench.painting.redo(path := site.listed_image(body.path, must_exist=True))
    return _image(site, path)


@router.post("/paint/rename")
def rename(site: TheSite, body: Renaming) -> Response:
    site.ready_workbench.painting.rename_class(body.label, body.to)
    return summary(site)


@router.get("/paint/tile", dependencies=TAKES_A_TURN)
def tile(site: TheSite, path: str, column: _Number = 0, row: _Number = 0, level: _Level = 0) -> Response:
    picture = site.workbench.painting.pictures.open(site.listed_image(path, must_exist=True))
    shown = picture.tile(column, row, level)[..., ::-1]
    return jpeg_answer(cv2.imencode(".jpg", shown, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes())


@router.get("/paint/map")
def map_tile(site: TheSite, path: str, column: _Number = 0, row: _Number = 0, level: _Level = 0) -> Response:
    rows, palette = site.workbench.painting.map_tile(site.listed_image(path, must_exist=True), column, row, 1 << level)
    picture = Image.fromarray(rows)
    picture.putpalette(palette.tobytes(), "RGBA")
    picture.save(content := io.BytesIO(), "PNG", compress_level=1)
    return Response(content.getvalue(), media_type="image/png")


def _summary(painting: Painting) -> dict[str, object]:
    classes, saved = painting.classes(), painting.saved
    colors = class_colors([*classes.values(), *[None] * _SPARE_COLORS])[:-1]
    texts = [f"#{color.tobytes().hex()}" for color in colors]
    model = None
    if saved is not None:
        # An estimate that could not check every class says little about the map.
        is_fair = len(saved.report.per_class) == len(saved.classes)
        model = {"method": saved.method, "accuracy": saved.report.accuracy if is_fair else None}
    return {
        "classes": [{"label": label, "color": color} for label, color in zip(classes, texts, strict=False)],
        "spare_colors": texts[len(classes) :],
        "painted": [named(path) for path in painting.strokes()],
        "model": model,
        "revision": painting.revision,
    }


def _image(site: Site, path: Path) -> Response:
    painting = site.workbench.painting
    picture = painting.pictures.open(path)
    raster = picture.raster
    with painting.lock:  # so that the strokes are those of the revision
        undo_steps, redo_steps = painting.steps(path)
        strokes = {"strokes": painting.files.read(path).to_geojson(), "undo": undo_steps, "redo": redo_steps}
        strokes |= _summary(painting)
    sizes = {"width": raster.width, "height": raster.height, "pages": raster.pages}
    return json_answer(named(path) | sizes | {"tile": TILE, "map_tile": painting.tile_side(picture)} | strokes)
