"""The routes. `docs/web.md` describes them."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter, Semaphore, to_thread
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from spirula import __version__
from spirula.classify.model import Model
from spirula.errors import MissingFileError, SpirulaError, StoreError
from spirula.maps import PixelModel
from spirula.search.index import Index
from spirula.threads import thread_count
from spirula.web.guards import Guard, is_large_upload, read_upload
from spirula.web.service import Service, Subject

_MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}
_Id = Annotated[int, Query(ge=1, lt=1 << 62)]
_Side = Annotated[int, Query(ge=16, le=2048)]


async def _subject(
    request: Request, id: _Id | None = None, box: str | None = None, page: int | None = None
) -> AsyncIterator[Subject]:
    """A large upload waits for its turn before it is read, and keeps that turn until it has been answered."""
    async with request.app.state.large_uploads if is_large_upload(request) else nullcontext():
        yield Subject(await read_upload(request), id, box, page)


class _PageFiles(StaticFiles):
    """Windows' registry may call a script plain text, which a browser then refuses to run."""

    def file_response(self, full_path: Any, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(full_path, *arguments, **options)
        response.headers["content-type"] = _MEDIA_TYPES[Path(full_path).suffix]
        return response


_Subject = Annotated[Subject, Depends(_subject)]


def create_app(
    index: Index | None, model: Model | PixelModel | None, token: str | None = None, demo: bool = False
) -> FastAPI:
    # The pages that FastAPI offers for its schema load scripts from other hosts.
    app = FastAPI(title="Spirula", version=__version__, docs_url=None, redoc_url=None, openapi_url="/api/openapi.json")
    service, processors = Service(index, model, demo), CapacityLimiter(max(thread_count(None), 2))
    app.state.large_uploads = Semaphore(int(processors.total_tokens) + 1)

    async def answer(work: Callable[..., Any], *arguments: Any, limited: bool = True) -> Response:
        """Few images are decoded at once, so that memory does not grow with the clients."""
        result = await to_thread.run_sync(work, *arguments, limiter=processors if limited else None)
        return Response(result, media_type="image/jpeg") if isinstance(result, bytes) else _json(result)

    @app.get("/api/info")
    async def info() -> Response:
        return await answer(service.info, limited=False)

    @app.get("/api/images")
    async def images(
        offset: Annotated[int, Query(ge=0, lt=1 << 62)] = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 60
    ) -> Response:
        return await answer(service.images, offset, limit, limited=False)

    @app.get("/api/image")
    async def image(id: _Id, size: _Side = 320) -> Response:
        return await answer(service.picture, Subject(b"", id, None), size)

    @app.get("/api/duplicates")
    async def duplicates() -> Response:
        return await answer(service.duplicates, limited=False)

    @app.post("/api/preview")
    async def preview(subject: _Subject, size: _Side = 1200) -> Response:
        return await answer(service.picture, subject, size)

    @app.post("/api/search")
    async def search(
        subject: _Subject,
        k: Annotated[int, Query(ge=1, le=1000)] = 20,
        metric: str | None = None,
        rerank: bool | None = None,
    ) -> Response:
        return await answer(service.search, subject, k, metric, rerank)

    @app.post("/api/classify")
    async def classify(subject: _Subject) -> Response:
        return await answer(service.classify, subject)

    @app.post("/api/map")
    async def map_(subject: _Subject, window: Annotated[int | None, Query(ge=16)] = None) -> Response:
        return await answer(service.map, subject, window)

    for kind in (SpirulaError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    app.middleware("http")(Guard(token))
    app.mount("/", _PageFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _explain(request: Request, problem: Exception) -> Response:
    if isinstance(problem, HTTPException):
        return _json({"error": problem.detail}, problem.status_code)
    if isinstance(problem, RequestValidationError):
        return _json({"error": "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in problem.errors())}, 400)
    status = 404 if isinstance(problem, MissingFileError) else 500 if isinstance(problem, StoreError) else 400
    return _json({"error": str(problem)}, status)


def _json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")  # in ASCII, which holds any file name
