"""The collection's images, folders, groups and duplicates."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Response

from spirula.errors import OptionError
from spirula.images.display import thumbnail
from spirula.search.copies.groups import Copy
from spirula.web.answers import jpeg_answer, json_answer, named, table_answer
from spirula.web.collection import spellings
from spirula.web.guards import MAX_UPLOAD
from spirula.web.inputs import TAKES_A_TURN, Body, Id, Side, Subject, ThePaging, TheSite, TheSubject
from spirula.web.site import Site
from spirula.workbench.workspace import stamp_of

router = APIRouter(max_body_size=MAX_UPLOAD)

GroupCount = Annotated[int | None, Query(ge=1)]


class Removals(Body):
    paths: list[str]


@router.get("/images")
def images(site: TheSite, paging: ThePaging, folder: str | None = None) -> Response:
    index, within = site.collection.index, folder_path(site, folder)
    entries = index.entries(paging.offset, paging.limit, folder=within)
    return json_answer({"total": index.count(within), "images": [{"id": n} | named(path) for path, n in entries]})


@router.get("/image", dependencies=TAKES_A_TURN)
def image(site: TheSite, id: Id = None, path: str | None = None, size: Side = 320) -> Response:
    if (file := Subject(site, id=id, path=path).file()) is None:
        raise OptionError("give the id or the path of an indexed image")
    key = file, stamp_of(file), size
    if (content := site.thumbnails.get(key)) is None:
        site.thumbnails.put(key, content := thumbnail(file, size))
    return jpeg_answer(content)


@router.post("/preview")
def preview(subject: TheSubject, size: Side = 1200) -> Response:
    return jpeg_answer(thumbnail(subject.raster(), size))


@router.get("/folders")
def folders(site: TheSite) -> Response:
    counts = site.surveys.folders(site.collection)
    return json_answer({"folders": [{"path": str(path), "images": count} for path, count in counts.items()]})


@router.get("/groups")
def groups(site: TheSite, count: GroupCount = None) -> Response:
    found = site.surveys.groups(site.collection, count)
    return json_answer({"groups": [list(map(str, group)) for group in found], "odd": list(map(str, found.odd))})


@router.get("/duplicates")
def duplicates(site: TheSite) -> Response:
    index = site.collection.index

    def record(copy: Copy) -> dict[str, object]:
        twin = None if copy.identical_to is None else str(copy.identical_to)
        details = {"id": index.id_of(copy.path), "summary": copy.summary, "identical_to": twin}
        return copy._asdict() | named(copy.path) | details

    return json_answer({"groups": [list(map(record, group)) for group in site.surveys.copies(site.collection)]})


@router.post("/duplicates/export")
def export_duplicates(site: TheSite, body: Removals) -> Response:
    """The files to remove, as a table. It is refused if it would leave no file of some picture."""
    wanted = {Path(spelling): given for given in body.paths for spelling in spellings(given)}
    rows: list[tuple[object, ...]] = []
    listed: set[str] = set()
    for group in site.surveys.copies(site.collection):
        removed = [copy for copy in group if copy.path in wanted]
        kept = [copy for copy in group if copy.path not in wanted]
        if not kept:
            raise OptionError(f"every copy of {group[0].path} is on the list; keep at least one")
        rows += [(str(copy.path), str(kept[0].path), copy.bytes) for copy in removed]
        listed.update(wanted[copy.path] for copy in removed)
    if strangers := sorted(set(body.paths) - listed):
        raise OptionError(f"{strangers[0]} is not a duplicate now; look at the duplicates again")
    return table_answer("duplicates-to-remove.csv", ["path", "copy_of", "bytes"], rows)


def folder_path(site: Site, folder: str | None) -> Path | None:
    """The indexed folder or sub-folder that a request names, by its whole path or by one from an indexed folder."""
    if not folder:
        return None
    known = site.surveys.folders(site.collection)
    candidates = (root / spelling for spelling in spellings(folder) for root in site.collection.index.folders)
    if (found := next((path for path in candidates if path in known), None)) is None:
        raise OptionError(f"the index has no image in {folder}; choose another folder")
    return found
