"""Search by examples, and find a piece."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from spirula.images.raster import open_image
from spirula.web.answers import json_answer, named
from spirula.web.inputs import TheSubject
from spirula.web.routes.browsing import folder_path

router = APIRouter()

_Count = Annotated[int, Query(ge=1, le=1000)]
_Paths = Annotated[list[str], Query(default_factory=list, max_length=50)]


@router.post("/search")
def search(
    subject: TheSubject,
    like: _Paths,
    avoid: _Paths,
    k: _Count = 20,
    metric: str | None = None,
    rerank: bool | None = None,
    folder: str | None = None,
) -> Response:
    collection = subject.site.collection
    examples = [open_image(collection.open_path(path)) for path in like]
    if subject.is_given or not examples:
        examples.insert(0, subject.raster())
    avoided = [collection.open_path(path) for path in avoid]
    index, within = collection.index, folder_path(subject.site, folder)
    hits = index.search(examples, k, metric, rerank, avoid=avoided or None, folder=within)
    records = [{"id": index.id_of(hit.path)} | named(hit.path) | {"distance": hit.distance} for hit in hits]
    return json_answer({"hits": records})


@router.post("/find")
def find(subject: TheSubject, k: _Count = 20, folder: str | None = None) -> Response:
    index, records = subject.site.collection.index, []
    for path, box, score in index.find(subject.raster(), k, folder=folder_path(subject.site, folder)):
        height, width = open_image(path).level_shapes[0]
        place = {"box": list(map(int, box)), "width": width, "height": height, "score": float(score)}
        records.append({"id": index.id_of(path)} | named(path) | place)
    return json_answer({"hits": records})
