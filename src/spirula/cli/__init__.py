"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NoReturn

import typer

from spirula import __version__
from spirula.cli import (
    collections,
    console,
    demo,
    describe,
    evaluate,
    glcm,
    info,
    inspection,
    maps,
    predict,
    reproduce,
    search,
    serve,
    show,
    train,
)
from spirula.errors import OptionError, SpirulaError

_STYLE: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None, "pretty_exceptions_enable": False}


def _group(summary: str, *commands: Callable[..., None]) -> typer.Typer:
    """Return a group of commands. Each takes its name from its function, and its help from its docstring."""
    group = typer.Typer(help=summary, context_settings={"help_option_names": ["-h", "--help"]}, **_STYLE)
    for command in commands:
        text, _, examples = (inspect.getdoc(command) or "").partition("Examples:")
        name = command.__name__.rstrip("_")
        epilog = f"\b\nExamples:{examples}"  # The \b tells Typer not to wrap these lines into a paragraph.
        group.command(name, help=text, short_help=text.splitlines()[0], epilog=epilog)(command)
    return group


app = _group(
    "Classify textures, find flaws and find similar images. To see it all at work: spirula demo",
    demo.demo,
    train.train,
    predict.predict,
    maps.map_,
    inspection.inspect_,
    search.index,
    search.search,
    search.find,
    collections.duplicates,
    collections.groups,
    search.forget,
    info.info,
    serve.serve,
    show.show,
    describe.describe,
    glcm.glcm,
)
app.add_typer(
    _group(
        "Measure accuracy or precision on labelled images.",
        evaluate.classify,
        evaluate.map_,
        evaluate.inspect_,
        evaluate.retrieve,
    ),
    name="evaluate",
    epilog="Example: spirula evaluate classify samples/",
)
app.add_typer(
    _group("Run a paper's experiments, and write a report.", reproduce.spiral, reproduce.dbc),
    name="reproduce",
    epilog="Example: spirula reproduce spiral uiuc/",
)


@app.callback(invoke_without_command=True, epilog="Example: spirula train samples/ -o wood.model")
def _start(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    if version:
        print(f"spirula {__version__}")
        raise typer.Exit(0)
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(2)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command, by default the one in `sys.argv`. Exit with 0 on success, 1 on failure and 2 on wrong usage."""
    if arguments is None:
        # Garbage collection of Numba's many objects takes a fifth of a short run. A caller that passes `arguments`
        # may have other work in this process, so its collector is left alone.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with console.session():
            status = app(arguments, prog_name="spirula", standalone_mode=False)
            sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe. Python's last flush would fail again without this redirection.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except KeyboardInterrupt, typer.Abort:
        status = 130
    except Exception as problem:
        message, status = _explain(problem)
        for line in message.split("\n"):
            console.say(f"error: {line}")
    sys.exit(status or 0)


def _explain(problem: Exception) -> tuple[str, int]:
    """Return the message and the exit status for an expected error. Any other is a bug, and keeps its traceback."""
    if isinstance(problem, SpirulaError):
        return str(problem), 2 if isinstance(problem, OptionError) else 1
    if isinstance(problem, OSError):
        if problem.filename:
            return f"{problem.filename}: {problem.strerror}", 1
        return problem.strerror or str(problem), 1
    if isinstance(problem, MemoryError):
        return "out of memory: use fewer --jobs, fewer images or a shorter descriptor", 1
    if hasattr(problem, "format_message"):  # a usage error, whose class Typer keeps private
        command = getattr(getattr(problem, "ctx", None), "command_path", "spirula")
        return f"{problem.format_message().rstrip('.')}; see {command} --help", 2
    raise problem
