"""`spirula describe`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from spirula import defaults
from spirula.atomic import replacing
from spirula.cli import console, files, options

_SHOWN_VALUES = 6


def describe(
    paths: options.ImagePaths,
    descriptor: options.Descriptor = defaults.CLASSIFYING,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A .csv, or a .npz with paths and features.")
    ] = None,
    page: options.Page = None,
    bands: options.Bands = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Turn images into vectors.

    Examples:
      spirula describe samples/ -d s4lbp -o features.npz
      spirula describe bark.jpg -d lbp:mapping=riu2 --json
    """
    import numpy as np

    import spirula
    from spirula.batch import describe_each
    from spirula.descriptors.base import mean_view
    from spirula.errors import SpirulaError
    from spirula.fitting import fitted_for_one_call, with_bands
    from spirula.images.sources import one_each
    from spirula.memory import require_memory

    chosen = with_bands(spirula.descriptor(descriptor), bands)
    files.check_output(output, (".npz", ".csv"), *paths)
    listed, complete = files.image_paths(paths)
    require_memory(len(listed), chosen.size)
    images = one_each(listed, page).images
    chosen = fitted_for_one_call(chosen, images)
    outcomes = describe_each(images, chosen, **options.running(jobs, device, scheduler))
    rows = files.successes(
        listed, (each if isinstance(each, SpirulaError) else mean_view(each.views) for each in outcomes)
    )
    if output and rows:
        if output.suffix.lower() == ".csv":
            files.write_csv(
                output, ["path", *(f"f{n}" for n in range(chosen.size))], ([path, *row] for path, row in rows)
            )
        else:
            with replacing(output) as file:
                names, vectors = zip(*rows, strict=True)
                np.savez(file, paths=np.array(names), features=np.stack(vectors), descriptor=np.array(chosen.spec))
        console.say(f"Wrote {console.counted(len(rows), 'vector')} of {chosen.size:,} values to {output}")
    if as_json:
        console.print_json([{"path": path} | ({} if output else {"vector": row.tolist()}) for path, row in rows])
    elif rows and not output:
        more = " …" * (chosen.size > _SHOWN_VALUES)
        shown = ((path, " ".join(f"{value:.4f}" for value in row[:_SHOWN_VALUES]) + more) for path, row in rows)
        console.table(["image", f"{chosen.size:,} values (-o or --json gives them all)"], shown)
    raise Exit(0 if complete and len(rows) == len(listed) else 1)
