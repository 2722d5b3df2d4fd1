"""`spirula demo`."""

import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import spirula
from spirula.cli import console, inspection, maps, options, predict, search, train
from spirula.errors import OptionError


def demo(
    keep: Annotated[Path | None, Option(metavar="FOLDER", help="Work in this new folder, and leave it there.")] = None,
    as_json: options.Json = False,
) -> None:
    """Classify, inspect and search some photographs that come with Spirula.

    Examples:
      spirula demo
      spirula demo --keep playground
    """
    from spirula.demo import write_samples

    if keep and keep.exists():
        raise OptionError(f"{keep} exists already: name a new folder")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (keep or Path(scratch)).resolve()
        write_samples(folder)
        with chdir(folder):
            if as_json:
                console.print_json(_results())
            else:
                _tour()


def _tour() -> None:
    """Run a few commands in the working folder, and show each one as the user would type it."""
    model = Path("stone.model")
    _announce("Learn three textures from eight small samples of each", f"train samples -o {model}")
    train.train(Path("samples"), model)
    _announce("Label new images. The cup belongs to no class", f"predict {model} new")
    with suppress(Exit):
        predict.predict(model, [Path("new")])
    _announce("Map an image that is one third of each", f"map {model} mosaic.png -o map.png")
    maps.map_(model, [Path("mosaic.png")], Path("map.png"))
    inspector = Path("wall.model")
    _announce("Learn a surface from good pictures alone", f"train good --inspector -o {inspector}")
    train.train(Path("good"), inspector, inspector=True)
    _announce("Find the flaws in new pictures of it", f"inspect {inspector} batch --heat heat.png")
    with suppress(Exit):
        inspection.inspect_(inspector, [Path("batch")], heat=[Path("heat.png")])
    _announce("Index a folder of photographs", "index photos")
    search.index([Path("photos")])
    _announce("Search it with a small crop of the coffee cup", "search query.jpg -k 5")
    search.search([Path("query.jpg")], k=5)
    console.line("Now try your own images. To play with these ones: spirula demo --keep playground", gap=True)


def _announce(purpose: str, command: str) -> None:
    console.line(f"# {purpose}.", gap=True)
    console.line(f"$ spirula {command}", bold=True)


def _results() -> dict[str, Any]:
    """Return the tour's predictions, inspections and search results, for --json."""
    predictions = spirula.train("samples").predict("new")
    inspections = spirula.train_inspector("good").inspect("batch")
    with spirula.Index(search.DEFAULT_INDEX) as index:
        index.update("photos")
        hits = index.search("query.jpg", k=5)
    return {
        "predictions": [vars(each) for each in predictions],
        "inspections": [inspection.as_record(str(each.path), each) for each in inspections],
        "hits": [{"path": Path("photos", hit.path.name), "distance": hit.distance} for hit in hits],
    }
