"""`spirula index`, `search`, `find` and `forget`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import spirula
from spirula import defaults
from spirula.cli import console, files, options, outputs
from spirula.reports.wording import explain_order
from spirula.wording import counted

DEFAULT_INDEX = Path(defaults.INDEX_FILE)


def index(
    folders: Annotated[
        list[Path] | None, Argument(metavar="[FOLDER]...", help="Leave out to update every folder in the index.")
    ] = None,
    index_file: options.IndexFile = DEFAULT_INDEX,
    descriptor: Annotated[
        str | None, Option("--descriptor", "-d", metavar="NAME", help="For a new index. The default is photo.")
    ] = None,
    details: Annotated[
        bool, Option("--details", help="For a new index: also keep local points, for find and a keener search.")
    ] = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Add folders to an index, or catch up with their changes.

    It is safe to stop at any time: the next run goes on from there.

    Examples:
      spirula index photos/
      spirula index photos/ --details
      spirula index scans/ --index scans.index -d texture
    """
    from spirula.images.folders import require_images

    if not index_file.exists():  # A mistyped folder should not leave an empty index behind.
        for folder in folders or []:
            require_images(folder)
    with spirula.Index(index_file, descriptor, details=details or None, create=bool(folders)) as opened:
        update = opened.update(*folders or [], **options.run_options(jobs, device, scheduler))
        total = len(opened)
    if as_json:
        console.print_json({"index": index_file, "images": total, **vars(update)})
        return
    counts = vars(update) | {"skipped": len(update.skipped)}
    changes = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    console.line(f"{index_file} holds {counted(total, 'image')} ({changes or 'no change'}).")


def search(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="One or more examples of what to look for.")],
    index_file: options.IndexFile = DEFAULT_INDEX,
    k: options.Count = 20,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="l1, l2, canberra or chi2. The default is the descriptor's own.")
    ] = None,
    rerank: options.Rerank = None,
    avoid: Annotated[
        list[Path] | None, Option(metavar="IMAGE", help="An example of what is not wanted. May be repeated.")
    ] = None,
    folder: options.Within = None,
    html: options.HtmlReport = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Find the indexed images that look most like some examples.

    Examples:
      spirula search query.jpg
      spirula search query.jpg --index scans.index -k 50 --html results.html
      spirula search oak.jpg ash.jpg --avoid pine.jpg --folder photos/floors
    """
    from spirula.images.sources import list_images

    examples = [str(path) for path in list_images(images)]
    report = outputs.report(html, force, *images, index_file)
    with spirula.Index(index_file, create=False) as opened:
        hits = opened.search(examples, k, metric, rerank, avoid=avoid, folder=folder)
    note = explain_order([hit.distance for hit in hits], has_avoided=bool(avoid))
    if report:
        from spirula.reports.searches import write_contact_sheet

        with report.writing() as path:
            write_contact_sheet(path, examples, hits, note)
    if as_json:
        console.print_json([hit._asdict() for hit in hits])
    else:
        rows = ((rank, f"{hit.distance:.4f}", files.short(hit.path)) for rank, hit in enumerate(hits, 1))
        console.table(["rank", "distance", "image"], rows)
        if note:
            console.say(note)


def find(
    piece: Annotated[Path, Argument(metavar="PIECE", help="A crop, logo or swatch.")],
    index_file: options.IndexFile = DEFAULT_INDEX,
    k: options.Count = 20,
    folder: options.Within = None,
    html: options.HtmlReport = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Find the indexed images that hold a piece, and say where.

    The index must have been made with --details. The piece may be at any turn, and from half to twice its size.

    Examples:
      spirula find logo.png
      spirula find swatch.jpg --folder photos/rooms --html found.html
    """
    report = outputs.report(html, force, piece, index_file)
    with spirula.Index(index_file, create=False) as opened:
        hits = opened.find(piece, k, folder=folder, jobs=jobs)
    if report:
        from spirula.reports.searches import write_finds

        with report.writing() as path:
            write_finds(path, piece, hits)
    if as_json:
        console.print_json([hit._asdict() for hit in hits])
    elif hits:
        rows = ((f"{hit.score:.2f}", *hit.box, files.short(hit.path)) for hit in hits)
        console.table(["score", "left", "top", "right", "bottom", "image"], rows)
    else:
        console.line("No image holds that piece.")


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
        console.line(f"Dropped {counted(removed, 'image')} from {index_file}.")
