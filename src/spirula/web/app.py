"""The application: the API's routes behind the guard, and the page's files. `docs/web.md` describes them."""

from pathlib import Path
from typing import Any

from anyio import Semaphore
from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from spirula import __version__
from spirula.errors import SpirulaError
from spirula.threads import thread_count
from spirula.web.answers import error_answer
from spirula.web.guards import Guard
from spirula.web.routes import browsing, inspecting, labelling, models, painting, searching, state
from spirula.web.site import Site

_MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}


class _PageFiles(StaticFiles):
    """Windows' registry may call a script plain text, which a browser then refuses to run."""

    def file_response(self, full_path: Any, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(full_path, *arguments, **options)
        response.headers["content-type"] = _MEDIA_TYPES[Path(full_path).suffix]
        return response


def create_app(site: Site, token: str | None = None) -> FastAPI:
    # The pages that FastAPI offers for its schema load scripts from other hosts.
    app = FastAPI(title="Spirula", version=__version__, docs_url=None, redoc_url=None, openapi_url="/api/openapi.json")
    processors = max(thread_count(None), 2)
    app.state.site = site
    app.state.processors, app.state.large_uploads = Semaphore(processors), Semaphore(processors + 1)
    for routes in (state, browsing, searching, models, labelling, painting, inspecting):
        app.include_router(routes.router, prefix="/api")
    for kind in (SpirulaError, OSError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, error_answer)
    app.middleware("http")(Guard(token))
    app.mount("/", _PageFiles(directory=Path(__file__).with_name("static"), html=True))
    # This builds the routes' validators now. Built later, beside other threads, they may print needless warnings.
    app.openapi()
    return app
