"""Keep other sites and other machines out, and refuse uploads that are too large."""

import asyncio
import io
import ipaddress
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

MAX_UPLOAD = 64 << 20
_SMALL_UPLOAD = 1 << 20
_SILENCE = 30  # seconds, after which a stalled upload gives up its turn
_PUBLIC_FILES = "/base.css", "/logo.svg"  # which the page that asks for the token needs
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",  # the same address may stand for another picture, or script, at the next start
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    """Without a token, only requests that name this machine are answered. With one, only those that carry it."""

    def __init__(self, token: str | None) -> None:
        self._token = token

    async def __call__(self, request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._refusal(request) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        name, colon, port = host.rpartition(":")
        name, port = (name, port) if colon and port.isdecimal() else (host, "")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return _error(request, 403, "requests from other sites are refused")
        if self._token is None:  # another name that leads here is another site's
            is_local = is_loopback(name.strip("[]"))
            return None if is_local else _error(request, 403, "this server answers only to localhost")
        cookie = f"spirula-{port}"
        if request.url.path == "/" and self._is_token(request.query_params.get("token")):
            welcome = RedirectResponse("/")  # takes the token out of the address bar
            welcome.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return welcome
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(bearer) or self._is_token(request.cookies.get(cookie)):
            return None
        if request.url.path in _PUBLIC_FILES:
            return None
        return _error(request, 401, "the token is missing or wrong: open the address that `spirula serve` printed")

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest(ascii(given), ascii(self._token))


def is_large_upload(request: Request) -> bool:
    return "transfer-encoding" in request.headers or _SMALL_UPLOAD < _declared_length(request) <= MAX_UPLOAD


async def read_upload(request: Request) -> bytes:
    too_large = HTTPException(413, f"the upload is past the limit of {MAX_UPLOAD >> 20} MB: send a smaller one")
    if _declared_length(request) > MAX_UPLOAD:
        raise too_large
    body, chunks = io.BytesIO(), request.stream()
    try:
        while (chunk := await asyncio.wait_for(anext(chunks, None), _SILENCE)) is not None:
            if body.tell() + body.write(chunk) > MAX_UPLOAD:
                raise too_large
    except TimeoutError:
        raise HTTPException(408, f"the upload stalled for {_SILENCE} seconds: send it again") from None
    return body.getvalue()


def _declared_length(request: Request) -> int:
    return int(request.headers.get("content-length", 0))


def _error(request: Request, status: int, message: str) -> Response:
    """A person who has opened the address in a browser gets a page, and a program gets JSON."""
    if "text/html" in request.headers.get("accept", ""):
        page = "no-token.html" if status == 401 else "refused.html"
        return HTMLResponse((Path(__file__).with_name("static") / page).read_bytes(), status)
    return JSONResponse({"error": message}, status)
