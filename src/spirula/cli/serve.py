"""`spirula serve`."""

import re
import secrets
import signal
import socket
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import spirula
from spirula import defaults, receipts
from spirula.cli import console
from spirula.cli.search import DEFAULT_INDEX
from spirula.errors import OptionError, SpirulaError, missing_extra

if TYPE_CHECKING:
    from spirula.workbench.bench import Workbench

_TOKEN = re.compile(r"[\w-]{16,}", re.ASCII)


def serve(
    folder: Annotated[
        Path | None,
        Argument(metavar="[FOLDER]", help="Images to label, paint, inspect and search.", show_default=False),
    ] = None,
    workspace: Annotated[
        Path | None,
        Option("--workspace", "-w", metavar="FOLDER", help="Where labels, strokes and models go: NAME-spirula, here."),
    ] = None,
    descriptor: Annotated[
        str | None, Option("--descriptor", "-d", metavar="SPEC", help="For the model of labels: texture, by default.")
    ] = None,
    details: Annotated[bool, Option(help="Whether a new index of FOLDER can find pieces, which takes longer.")] = True,
    index_file: Annotated[
        Path | None,
        Option("--index", "-i", metavar="FILE", help=f"An index to search, in place of FOLDER: {DEFAULT_INDEX}."),
    ] = None,
    model_file: Annotated[
        Path | None, Option("--model", "-m", metavar="FILE", help="A model to classify, map or inspect with.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8765,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any other than loopback requires a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="SPIRULA_TOKEN", metavar="TEXT", help="Require this token, and not a random one.")
    ] = None,
) -> None:
    """Label, paint, inspect and search images in a web page.

    The images are never changed. With no folder, index or model, it opens on the demo's images.

    Examples:
      spirula serve photos/
      spirula serve /mnt/slides --workspace tumour-study
      spirula serve --index photos.index --model wood.model
    """
    try:
        import uvicorn

        from spirula.web.app import create_app
        from spirula.web.collection import Collection
        from spirula.web.guards import is_loopback
        from spirula.web.site import Site
    except ModuleNotFoundError:
        raise missing_extra("spirula serve", "web") from None
    if token is not None and not _TOKEN.fullmatch(token):
        raise OptionError("a token is at least 16 letters, digits, - or _: give a longer one, or none")
    if folder is not None and index_file is not None:
        raise OptionError("FOLDER gets an index of its own: give either that or --index")
    if folder is None and (workspace or descriptor or not details):
        raise OptionError("--workspace, --descriptor and --no-details are for a FOLDER of images: give one")
    # Being stopped then runs the same clean-up as Ctrl+C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        address, port = listener.getsockname()[:2]
        token = token or (None if is_loopback(address) else secrets.token_urlsafe(24))
        site = Site(served_model=None if model_file is None else spirula.load_model(model_file))
        if folder is not None:
            site.served_workbench = _workbench(stack, folder, workspace, descriptor, details)
            index_file = site.workbench.workspace.index_file
        elif index_file is None and DEFAULT_INDEX.exists():
            index_file = DEFAULT_INDEX
        elif index_file is None and model_file is None:
            index_file, site.served_model = _demo(stack)
            site.is_demo = True
        if index_file is not None:
            site.served_collection = stack.enter_context(closing(Collection(index_file)))
        name = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
        console.line(f"http://{name}:{port}/" + (f"?token={token}" if token else ""))
        console.say("Open that address. Ctrl+C stops the server.")
        config = uvicorn.Config(create_app(site, token), log_level="warning", timeout_graceful_shutdown=3)
        if site.served_workbench is not None:
            console.say(f"Your work is saved in {site.workbench.workspace.path}")
            stack.enter_context(site.workbench)
        uvicorn.Server(config).run([listener])


def _workbench(
    stack: ExitStack, folder: Path, location: Path | None, descriptor: str | None, details: bool
) -> Workbench:
    from spirula.workbench.bench import Workbench
    from spirula.workbench.workspace import Workspace, default_location

    chosen = spirula.descriptor(descriptor or defaults.CLASSIFYING)
    workspace = stack.enter_context(closing(Workspace(location or default_location(folder), folder)))
    stack.enter_context(receipts.kept_in(workspace.path / ".receipts"))
    return Workbench(workspace, chosen, details, console.progress)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as problem:
        raise SpirulaError(
            f"cannot listen on {host}:{port} ({problem.strerror}); choose another --port or --host"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _demo(stack: ExitStack) -> tuple[Path, spirula.Model]:
    """An index and a model of the demo's images, in a folder that is removed at the end."""
    from spirula.demo import write_samples

    write_samples(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
    (folder / "mosaic.png").rename(folder / "new" / "all-three.png")
    with spirula.Index(folder / DEFAULT_INDEX, details=True) as index:
        index.update(folder / "new", folder / "photos")
    return index.path, spirula.train(folder / "samples")
