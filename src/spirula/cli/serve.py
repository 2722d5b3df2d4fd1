"""`spirula serve`."""

import re
import secrets
import signal
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

import spirula
from spirula.cli import console
from spirula.cli.search import DEFAULT_INDEX
from spirula.errors import OptionError, SpirulaError, missing_extra

_TOKEN = re.compile(r"[\w-]{16,}", re.ASCII)


def serve(
    index_file: Annotated[
        Path | None,
        Option("--index", "-i", metavar="FILE", help=f"The index to search: {DEFAULT_INDEX}, if it exists."),
    ] = None,
    model_file: Annotated[
        Path | None, Option("--model", "-m", metavar="FILE", help="The model to classify with.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8765,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any other than loopback requires a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="SPIRULA_TOKEN", metavar="TEXT", help="Require this token, and not a random one.")
    ] = None,
) -> None:
    """Search and classify in a web page on this machine.

    With no index and no model, it opens on the demo's images.

    Examples:
      spirula serve
      spirula serve --index photos.index --model wood.model
    """
    try:
        import uvicorn

        from spirula.model_kinds import as_labeller
        from spirula.web.app import create_app
        from spirula.web.guards import is_loopback
    except ModuleNotFoundError:
        raise missing_extra("spirula serve", "web") from None
    if token is not None and not _TOKEN.fullmatch(token):
        raise OptionError("a token is at least 16 letters, digits, - or _: give a longer one, or none")
    index_file = index_file or (DEFAULT_INDEX if DEFAULT_INDEX.exists() else None)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        address, port = listener.getsockname()[:2]
        token = token or (None if is_loopback(address) else secrets.token_urlsafe(24))
        model = None if model_file is None else as_labeller(spirula.load_model(model_file), model_file)
        index = None if index_file is None else stack.enter_context(spirula.Index(index_file, create=False))
        if demo := index is None and model is None:
            index, model = _demo(stack)
        name = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
        console.line(f"http://{name}:{port}/" + (f"?token={token}" if token else ""))
        console.say("Open that address. Ctrl+C stops the server.")
        config = uvicorn.Config(create_app(index, model, token, demo), log_level="warning", timeout_graceful_shutdown=3)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as problem:
        raise SpirulaError(
            f"cannot listen on {host}:{port} ({problem.strerror}); choose another --port or --host"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _demo(stack: ExitStack) -> tuple[spirula.Index, spirula.Model]:
    from spirula.demo import write_samples

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the folder is removed then too
    write_samples(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
    (folder / "mosaic.png").rename(folder / "new" / "all-three.png")
    index = stack.enter_context(spirula.Index(folder / DEFAULT_INDEX))
    index.update(folder / "new", folder / "photos")
    return index, spirula.train(folder / "samples")
