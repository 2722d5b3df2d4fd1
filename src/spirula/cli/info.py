"""`spirula info`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from spirula.cli import console, options
from spirula.cli.search import DEFAULT_INDEX
from spirula.errors import MissingFileError, StoreError
from spirula.wording import percent


def info(
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="A model or an index.")] = None,
    index_file: Annotated[Path | None, Option("--index", "-i", hidden=True)] = None,
    methods: Annotated[bool, Option("--methods", help="List the descriptors and classifiers instead.")] = False,
    as_json: options.Json = False,
) -> None:
    """Describe a model or an index, or list the methods.

    Examples:
      spirula info wood.model
      spirula info --methods
    """
    if methods:
        _list_methods(as_json)
        return
    summary = _summary(file or index_file or DEFAULT_INDEX)
    if as_json:
        console.print_json(summary)
        return
    rows = [
        (name.replace("_", " ") if number == 0 else "", text)
        for name, value in summary.items()
        for number, text in enumerate(_lines(name, value))
    ]
    console.table(rows[0], rows[1:])


def _summary(path: Path) -> dict[str, Any]:
    """Summarise a model or an index without loading it, since loading may need a user's own descriptor function."""
    if not path.is_file():
        raise MissingFileError(f"{path}: no such file; give the path of a model or an index")
    with path.open("rb") as file:
        start = file.read(6)
    if start == b"SQLite":
        from spirula.search.summary import summarise

        return summarise(path)
    if not start.startswith(b"PK"):
        raise StoreError(f"{path}: it is neither a model nor an index; give a file made by `spirula train` or `index`")
    from spirula.loading import summarise_model

    return summarise_model(path)


def _lines(name: str, value: Any) -> list[str]:
    """Format one entry of a summary as lines of text."""
    if name == "folders":
        return [f"{each['path']} ({each['images']:,}{'' if each['present'] else ', missing'})" for each in value]
    if name == "confusions":
        return [f"{each['label']} → {each['predicted']} ({each['images']})" for each in value[:10]]
    if name == "by_class":
        return [f"{each['label']} {percent(each['accuracy'])}" for each in value if each["accuracy"] is not None]
    if isinstance(value, dict):
        return [f"{key} {weight:g}" for key, weight in value.items()]
    if isinstance(value, list):
        return list(map(str, value))
    if value is None:
        return []
    if name in ("accuracy", "mean_accuracy", "false_alarms"):
        return [percent(value)]
    return [f"{value:.2f}" if name == "threshold" else str(value)]


def _list_methods(as_json: bool) -> None:
    from spirula.classifiers.catalogue import CLASSIFIERS
    from spirula.descriptors.catalogue import NAMES, descriptor

    described = [descriptor(name) for name in NAMES if name != "custom-lbp"]
    classifiers = [kind().spec for kind in CLASSIFIERS.values()]
    if as_json:
        console.print_json({"descriptors": {each.spec: each.size for each in described}, "classifiers": classifiers})
        return
    console.table(["values", "descriptor, with its default options"], ((each.size, each.spec) for each in described))
    console.line()
    console.table(["classifier"], ([spec] for spec in classifiers))
