"""The forms in which the API answers: JSON, pictures, tables and errors."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from spirula.errors import MissingFileError, StoreError
from spirula.spreadsheets import csv_bytes

_NAMED_PROBLEMS = 20


def json_answer(value: object, status: int = 200) -> Response:
    # The text is ASCII, whose escapes can also hold a file name that is not valid UTF-8.
    return Response(json.dumps(value), status, media_type="application/json")


def jpeg_answer(content: bytes) -> Response:
    return Response(content, media_type="image/jpeg")


def jpeg_url(content: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"


def table_answer(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Response:
    """A CSV file for the browser to download. Its first column holds paths."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(csv_bytes(header, rows, starts_with_paths=True), media_type="text/csv", headers=headers)


def named(path: Path) -> dict[str, object]:
    """The start of every record about an image."""
    return {"name": path.name, "path": str(path)}


def some_problems(problems: Mapping[Path, str]) -> dict[str, object]:
    """How many images cannot be used, and the causes for the first few."""
    return {"count": len(problems), "first": list(problems.values())[:_NAMED_PROBLEMS]}


def error_answer(request: Request, problem: Exception) -> Response:
    if isinstance(problem, HTTPException):
        return json_answer({"error": problem.detail}, problem.status_code)
    if isinstance(problem, RequestValidationError):
        causes = (f"{_field(each['loc'])}: {each['msg']}" for each in problem.errors()[:3])
        return json_answer({"error": "; ".join(causes)}, 400)
    if isinstance(problem, MissingFileError):
        return json_answer({"error": str(problem)}, 404)
    if isinstance(problem, OSError):  # as when the disk is full
        place = f"{problem.filename}: " if problem.filename else ""
        return json_answer({"error": f"{place}{problem.strerror or problem}"}, 500)
    return json_answer({"error": str(problem)}, 500 if isinstance(problem, StoreError) else 400)


def _field(location: Sequence[str | int]) -> str:
    return next((part for part in reversed(location) if isinstance(part, str)), "the body")
