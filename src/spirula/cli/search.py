"""`spirula index`, `search`, `duplicates` and `forget`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import spirula
from spirula import defaults
from spirula.cli import console, options, outputs

DEFAULT_INDEX = Path(defaults.INDEX_FILE)


def index(
    folders: Annotated[
        list[Path] | None, Argument(metavar="[FOLDER]...", help="Leave out to update every folder in the index.")
    ] = None,
    index_file: options.IndexFile = DEFAULT_INDEX,
    descriptor: Annotated[
        str | None, Option("--descriptor", "-d", metavar="NAME", help="For a new index. The default is photo.")
    ] = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Add folders to an index, or catch up with their changes.

    It is safe to stop at any time: the next run goes on from there.

    Examples:
      spirula index photos/
      spirula index scans/ --index scans.index -d texture
    """
    from spirula.images.folders import require_images

    if not index_file.exists():  # a slip of the keyboard should leave no file behind
        for folder in folders or []:
            require_images(folder)
    with spirula.Index(index_file, descriptor, create=bool(folders)) as opened:
        update = opened.update(*folders or [], **options.running(jobs, device, scheduler))
        total = len(opened)
    if as_json:
        console.print_json({"index": index_file, "images": total, **vars(update)})
        return
    counts = vars(update) | {"skipped": len(update.skipped)}
    changes = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    console.line(f"{index_file} holds {console.counted(total, 'image')} ({changes or 'no change'}).")


def search(
    image: Annotated[Path, Argument(metavar="IMAGE", help="The image to look for.")],
    index_file: options.IndexFile = DEFAULT_INDEX,
    k: options.Count = 20,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="l1, l2, canberra or chi2. The default is the descriptor's own.")
    ] = None,
    rerank: options.Rerank = None,
    html: options.HtmlReport = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Find the indexed images that look most like one.

    Examples:
      spirula search query.jpg
      spirula search query.jpg --index scans.index -k 50 --html results.html
    """
    page = outputs.optional(html, "report", (".html",), force, image, index_file)
    with spirula.Index(index_file, create=False) as opened:
        hits = opened.search(image, k, metric, rerank)
    if page:
        from spirula.reports.searches import write_contact_sheet

        with page.writing() as path:
            write_contact_sheet(path, image, hits)
    if as_json:
        console.print_json([hit._asdict() for hit in hits])
    else:
        rows = ((rank, f"{hit.distance:.4f}", _short(hit.path)) for rank, hit in enumerate(hits, 1))
        console.table(["rank", "distance", "image"], rows)


def duplicates(
    index_file: options.IndexFile = DEFAULT_INDEX, as_json: options.Json = False, jobs: options.Jobs = None
) -> None:
    """List the groups of near-identical images in an index.

    These are copies of one picture: identical, resized, recompressed or slightly cropped. Nothing is deleted.

    Examples:
      spirula duplicates
      spirula duplicates --index scans.index --json
    """
    with spirula.Index(index_file, create=False) as opened:
        groups = opened.duplicates(jobs, console.progress)
    if as_json:
        console.print_json(groups)
    elif groups:
        console.table(["group", "image"], ((n, _short(path)) for n, group in enumerate(groups, 1) for path in group))
    else:
        console.line("No duplicates.")


def forget(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="An indexed folder, which need not exist any more.")],
    index_file: options.IndexFile = DEFAULT_INDEX,
    as_json: options.Json = False,
) -> None:
    """Drop a folder from an index. No image is touched.

    Examples:
      spirula forget old-drive/photos
    """
    with spirula.Index(index_file, create=False) as opened:
        removed = opened.forget(folder)
    if as_json:
        console.print_json({"removed": removed})
    else:
        console.line(f"Dropped {console.counted(removed, 'image')} from {index_file}.")


def _short(path: Path) -> str:
    return os.fspath(path).removeprefix(os.path.join(os.getcwd(), ""))
