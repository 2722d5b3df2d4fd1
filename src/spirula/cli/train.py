"""`spirula train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import spirula
from spirula import defaults
from spirula.cli import console, files, options, outputs
from spirula.cli.training_reports import changes, print_inspector_report, print_marks_report, print_report
from spirula.errors import OptionError

_IMAGES = (
    "A folder with a sub-folder for each class, or a CSV file with the columns path and label. "
    "With --annotations, one image or a folder of them. With --inspector, a folder of good images."
)


def train(
    folder: Annotated[Path, Argument(metavar="IMAGES", help=_IMAGES)],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model to write.")],
    annotations: Annotated[
        Path | None,
        Option(
            "--annotations",
            "-a",
            metavar="PATH",
            help="Learn to map from marks: a label image, GeoJSON, LabelMe or COCO file, or a folder of them.",
        ),
    ] = None,
    names: Annotated[
        Path | None, Option(metavar="FILE", help="A table that names the values or colours of label images.")
    ] = None,
    inspector: Annotated[
        bool, Option("--inspector", help="Learn a good surface, for spirula inspect. -d may then be dinov2.")
    ] = False,
    bad: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Flawed images, which help to set an inspector's threshold. May be repeated."),
    ] = None,
    mask: options.InspectionMask = None,
    add_to: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Start from this model, and add these images or marks, or correct it."),
    ] = None,
    descriptor: options.OptionalDescriptor = None,
    classifier: Annotated[
        str | None, Option("--classifier", "-c", metavar="NAME", help="lrc (the default), nn, mean, svm or lda.")
    ] = None,
    false_alarms: options.FalseAlarms = None,
    bands: options.Bands = None,
    skip_unreadable: options.SkipUnreadable = False,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Learn textures from examples or from marks, or a good surface.

    A sub-folder within a class holds the images of one specimen, which are never used to check each other.

    Examples:
      spirula train samples/ -o wood.model
      spirula train labels.csv -o wood.model -d s4lbp -c lrc:alpha=0
      spirula train corrections/ --add-to wood.model -o wood.model
      spirula train section.tif --annotations strokes.png -o steel.model
      spirula train good/ --inspector -o cloth.model
    """
    from spirula.images.folders import SUFFIXES

    if output.suffix.lower() in SUFFIXES:
        raise OptionError(f"{output} is named like an image: give the model a name such as wood.model")
    target = outputs.Output(output, outputs.MODEL, (), force, folder, annotations, names, mask, *bad or [])
    run_options = options.run_options(jobs, device, scheduler)
    first = None if add_to is None else spirula.load_model(add_to)
    if inspector or isinstance(first, spirula.Inspector):
        unusable = {"--annotations": annotations, "--names": names, "-c": classifier}
        if given := [name for name, value in unusable.items() if value is not None]:
            cause = "an inspector" if first is None or inspector else f"{add_to} is an inspector, which"
            raise OptionError(f"{cause} learns from good images alone: leave out {' and '.join(given)}")
        if not isinstance(first, spirula.Inspector | None):
            raise OptionError(f"{add_to} labels classes, and is no inspector: leave out --inspector or --add-to")
        if first is not None and descriptor:
            raise OptionError("--add-to keeps the inspector's descriptor: leave out -d, or train anew")
        settings: dict[str, Any] = {"bands": bands, "skip_unreadable": skip_unreadable, **run_options}
        settings |= {} if false_alarms is None else {"false_alarms": false_alarms}
        settings |= _surface_images(folder, bad or [], mask)
        learnt = spirula.train_inspector(descriptor=descriptor, **settings) if first is None else first.add(**settings)
        return _save_inspector(learnt, target, as_json)
    if bad or mask:
        raise OptionError(f"{'--bad' if bad else '--mask'} is for an inspector: add --inspector, or leave it out")
    if annotations is not None:
        unused = {"-d": descriptor, "-c": classifier, "--false-alarms": false_alarms, "--skip": skip_unreadable or None}
        if given := [name for name, value in unused.items() if value is not None]:
            raise OptionError(f"--annotations finds its own method: leave out {' and '.join(given)}")
        if isinstance(first, spirula.Model):
            raise OptionError(f"{add_to} learnt from whole images, and takes no annotations: train a new model on them")
        learn = spirula.train if first is None else first.add
        return _save_marks(
            learn(folder, annotations=annotations, names=names, bands=bands, **run_options), target, as_json
        )
    if names is not None:
        raise OptionError("--names is for the classes of --annotations: give those too, or leave it out")
    if isinstance(first, spirula.PixelModel):
        raise OptionError(f"{add_to} learnt from marks: give the new ones with --annotations")
    if first is None:
        rate = defaults.FALSE_ALARMS if false_alarms is None else false_alarms
        methods = descriptor or defaults.CLASSIFYING, classifier
        model = spirula.train(
            folder, None, *methods, bands=bands, false_alarms=rate, skip_unreadable=skip_unreadable, **run_options
        )
    elif descriptor or classifier:
        raise OptionError("--add-to keeps the model's descriptor and classifier: leave out -d and -c, or train anew")
    else:
        model = first.add(
            folder, bands=bands, false_alarms=false_alarms, skip_unreadable=skip_unreadable, **run_options
        )
    with target.writing():
        model.save(output)
    if as_json:
        return console.print_json({"model": output, **model.summary(), "suspects": model.report.as_dict()["suspects"]})
    _announce(model, output)
    if first is not None:
        console.line(changes(first.report, model.report))
    return print_report(model.report)


def _surface_images(folder: Path, bad: list[Path], mask: Path | None) -> dict[str, Any]:
    from spirula.images.sources import list_images

    if mask is None or not mask.is_dir():
        return {"images": folder, "masks": mask, "bad": bad or None}
    images, masks = zip(*files.with_masks(list_images(folder), mask), strict=True)
    return {"images": list(images), "masks": list(masks), "bad": bad or None}


def _save_inspector(inspector: spirula.Inspector, target: outputs.Output, as_json: bool) -> None:
    with target.writing() as path:
        inspector.save(path)
    if as_json:
        return console.print_json({"model": path, **inspector.summary(), "suspects": inspector.report.suspects})
    images = console.counted(inspector.report.images, "good image")
    console.line(f"Learnt a surface from {images}, and saved the inspector as {path}.")
    return print_inspector_report(inspector)


def _save_marks(model: spirula.PixelModel, target: outputs.Output, as_json: bool) -> None:
    with target.writing() as path:
        model.save(path)
    if as_json:
        return console.print_json({"model": path, **model.summary()})
    _announce(model, path)
    return print_marks_report(model)


def _announce(model: spirula.Model | spirula.PixelModel, path: Path) -> None:
    classes, images = console.counted(len(model.classes), "class"), console.counted(model.report.images, "image")
    console.line(f"Learnt {classes} from {images}, and saved the model as {path}.")
