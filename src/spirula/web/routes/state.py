"""What the server offers, and how far its work has come."""

from contextlib import suppress
from functools import lru_cache

from fastapi import APIRouter, Response

from spirula import __version__
from spirula.classify.model import Model
from spirula.errors import SpirulaError
from spirula.inspection import Inspector
from spirula.kernels.compiler import is_compiling
from spirula.maps import PixelModel
from spirula.web.answers import json_answer
from spirula.web.inputs import TheSite
from spirula.web.site import Site
from spirula.workbench.bench import Workbench

router = APIRouter()

_NAMED_FAULTS = 100


@router.get("/info")
def info(site: TheSite) -> Response:
    workbench, model = site.served_workbench, site.served_model
    return json_answer(
        {
            "version": __version__,
            "demo": site.is_demo,
            "index": _index(site),
            "model": None if model is None else _summary(model),
            "workbench": None if workbench is None else _workbench(workbench),
            "compiling": is_compiling(),
            "survey": site.surveys.progress,
        }
    )


@router.post("/rescan")
def rescan(site: TheSite) -> Response:
    """Look for images that have been added to the folder, changed or removed."""
    site.workbench.indexing.request()
    return info(site)


@lru_cache(1)
def _summary(model: Model | PixelModel | Inspector) -> dict[str, object]:
    return model.summary()


def _index(site: Site) -> dict[str, object] | None:
    if (collection := site.served_collection) is None:
        return None
    edition = collection.edition
    try:
        index = collection.index
        return {"images": len(index), "descriptor": index.descriptor.spec, "details": index.details, "edition": edition}
    except SpirulaError as problem:  # the rest of the page works without it
        return {"images": 0, "edition": edition, "error": str(problem)}


def _workbench(workbench: Workbench) -> dict[str, object]:
    labelling, painting, inspecting = workbench.labelling, workbench.painting, workbench.inspecting
    if workbench.is_ready:
        # Reading the files notices edits by other programs. A fault in one is reported by its own routes.
        for read in (labelling.labels, painting.strokes, inspecting.good):
            with suppress(SpirulaError, OSError):
                read()
    return {
        "folder": str(workbench.workspace.images),
        "workspace": str(workbench.workspace.path),
        "ready": workbench.is_ready,
        "skipped": {"count": len(workbench.skipped), "first": workbench.skipped[:_NAMED_FAULTS]},
        "revisions": {"labels": labelling.revision, "paint": painting.revision, "inspection": inspecting.revision},
        "jobs": {
            "indexing": workbench.indexing.status(),
            "describing": labelling.describing.status(),
            "training": labelling.training.status(),
            "painting": painting.saving.status(),
            "inspecting": inspecting.job.status(),
        },
    }
