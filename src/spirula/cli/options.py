"""The arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from spirula import defaults
from spirula.cli import console

if TYPE_CHECKING:
    from spirula.batch import RunOptions

ImagePaths = Annotated[list[Path], Argument(metavar="PATH...", help="Image files, or folders of them.")]
Labelled = Annotated[
    Path,
    Argument(
        metavar="FOLDER",
        help="A folder with a sub-folder for each class, or a CSV file with the columns path and label.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file made by spirula train.")]
IndexFile = Annotated[Path, Option("--index", "-i", metavar="FILE", help="The index.")]
Within = Annotated[Path | None, Option("--folder", metavar="FOLDER", help="Only the indexed images in this folder.")]

_DESCRIPTOR = "Such as texture, photo or s4lbp:points=16,mapping=u2. spirula info --methods lists them."
Descriptor = Annotated[str, Option("--descriptor", "-d", metavar="NAME", help=_DESCRIPTOR)]
OptionalDescriptor = Annotated[
    str | None, Option("--descriptor", "-d", metavar="NAME", help=_DESCRIPTOR, show_default=defaults.CLASSIFYING)
]
Descriptors = Annotated[
    list[str] | None, Option("--descriptor", "-d", metavar="NAME", help=f"{_DESCRIPTOR} May be repeated.")
]
Count = Annotated[int, Option("-k", min=1, metavar="N", help="The number of results.")]
Rerank = Annotated[
    bool | None, Option("--rerank/--no-rerank", help="Re-rank the nearest images. On for photo, and with details.")
]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", "--skip", help="Leave out files that cannot be read, and go on.")
]
FalseAlarms = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        help="The share of known images that may be marked unknown, or of good ones called defective.",
        show_default=f"the model's own, at first {defaults.FALSE_ALARMS}",
    ),
]
InspectionAlarms = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        help="The share of good images that may be called defective.",
        show_default=f"the inspector's own, at first {defaults.FALSE_ALARMS}",
    ),
]
InspectionMask = Annotated[
    Path | None,
    Option(metavar="PATH", help="Inspect only what this image marks. A folder has one for each image."),
]
Bands = Annotated[str | None, Option(metavar="N,N,…", help="Use only these bands, counted from 1, as in 4,3,2 or 1-6.")]
White = Annotated[float | None, Option(metavar="VALUE", help="The value of full brightness, such as 1023 for 10 bits.")]
Page = Annotated[int | None, Option(min=0, metavar="N", help="The page of a stack, counted from 0.")]
Window = Annotated[
    int | None,
    Option(
        metavar="PIXELS",
        help="The side of a window: smaller for small regions, larger for coarse textures.",
        show_default="the model finds its own",
    ),
]

HtmlReport = Annotated[Path | None, Option("--html", metavar="FILE", help="Also write a page with pictures.")]
Force = Annotated[bool, Option("--force", help="Replace an existing file, whatever it holds.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, metavar="N", help="Threads. One for each processor.")]
Device = Annotated[str, Option(metavar="cpu|cuda", help="Where to compute.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Describe the images on this Dask cluster.")]


def run_options(jobs: int | None, device: str, scheduler: str | None) -> RunOptions:
    """Return the keywords that tell the library where to work, with the terminal's progress bars."""
    return {"jobs": jobs, "device": device, "client": scheduler, "progress": console.progress}
