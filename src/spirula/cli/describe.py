"""`spirula describe`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import spirula
from spirula import defaults
from spirula.aliases import Array
from spirula.atomic import replacing
from spirula.cli import console, files, options, outputs
from spirula.wording import counted

_SHOWN_VALUES = 6


def describe(
    paths: options.ImagePaths,
    descriptor: options.Descriptor = defaults.CLASSIFYING,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A .csv, or a .npz with paths, features and names.")
    ] = None,
    page: options.Page = None,
    bands: options.Bands = None,
    force: options.Force = False,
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
    from spirula.batch import describe_each
    from spirula.descriptors.base import mean_view
    from spirula.errors import SpirulaError
    from spirula.fitting import fitted_for_one_call, with_bands
    from spirula.images.sources import one_each
    from spirula.memory import require_memory

    chosen = with_bands(spirula.descriptor(descriptor), bands)
    target = outputs.optional(output, "file of vectors", (".npz", ".csv"), force, *paths)
    listed, complete = files.image_paths(paths)
    require_memory(len(listed), chosen.size)
    images = one_each(listed, page).images
    chosen = fitted_for_one_call(chosen, images)
    outcomes = describe_each(images, chosen, **options.run_options(jobs, device, scheduler))
    vectors = (each if isinstance(each, SpirulaError) else mean_view(each.views) for each in outcomes)
    rows = files.successes(listed, vectors)
    if target and rows:
        with target.writing() as path:
            _write(path, rows, chosen)
        console.say(f"Wrote {counted(len(rows), 'vector')} of {chosen.size:,} values to {output}")
    if as_json and output:
        console.print_json([{"path": path} for path, _ in rows])
    elif as_json:
        console.print_json([{"path": path, "vector": vector.tolist()} for path, vector in rows])
    elif rows and not output:
        more = " …" if chosen.size > _SHOWN_VALUES else ""
        shown = ((path, " ".join(f"{value:.4f}" for value in row[:_SHOWN_VALUES]) + more) for path, row in rows)
        console.table(["image", f"{chosen.size:,} values (-o or --json gives them all)"], shown)
    raise Exit(0 if complete and len(rows) == len(listed) else 1)


def _write(path: Path, rows: list[tuple[str, Array]], descriptor: spirula.Descriptor) -> None:
    import numpy as np

    if path.suffix.lower() == ".csv":
        header = ["path", *descriptor.feature_names]
        files.write_csv(path, header, ([name, *vector] for name, vector in rows))
        return
    paths, vectors = zip(*rows, strict=True)
    names, spec = np.array(descriptor.feature_names), np.array(descriptor.spec)
    with replacing(path) as file:
        np.savez(file, paths=np.array(paths), features=np.stack(vectors), names=names, descriptor=spec)
