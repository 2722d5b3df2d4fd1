"""`spirula train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import spirula
from spirula import defaults
from spirula.cli import console, files, options, outputs
from spirula.cli.training_reports import changes, print_inspector_report, print_marks_report, print_report
from spirula.errors import OptionError
from spirula.wording import counted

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
    base = None if add_to is None else spirula.load_model(add_to)
    common: dict[str, Any] = {"bands": bands, **run_options}

    if inspector or isinstance(base, spirula.Inspector):
        unusable = _given({"--annotations": annotations, "--names": names, "-c": classifier})
        if unusable:
            subject = "an inspector" if inspector else f"{add_to} is an inspector, which"
            raise OptionError(f"{subject} learns from good images alone: leave out {unusable}")
        if not isinstance(base, spirula.Inspector | None):
            raise OptionError(f"{add_to} labels classes, and is no inspector: leave out --inspector or --add-to")
        if base is not None and descriptor:
            raise OptionError("--add-to keeps the inspector's descriptor: leave out -d, or train anew")
        settings = common | _good_images(folder, mask)
        settings.update(bad=bad or None, skip_unreadable=skip_unreadable)
        if false_alarms is not None:
            settings["false_alarms"] = false_alarms
        trained = spirula.train_inspector(descriptor=descriptor, **settings) if base is None else base.add(**settings)
        _save_inspector(trained, target, as_json)
        return
    if bad or mask:
        raise OptionError(f"{'--bad' if bad else '--mask'} is for an inspector: add --inspector, or leave it out")

    if annotations is not None:
        unusable = _given(
            {"-d": descriptor, "-c": classifier, "--false-alarms": false_alarms, "--skip": skip_unreadable}
        )
        if unusable:
            raise OptionError(f"--annotations finds its own method: leave out {unusable}")
        if isinstance(base, spirula.Model):
            raise OptionError(f"{add_to} learnt from whole images, and takes no annotations: train a new model on them")
        fit = spirula.train if base is None else base.add
        _save_pixel_model(fit(folder, annotations=annotations, names=names, **common), target, as_json)
        return
    if names is not None:
        raise OptionError("--names is for the classes of --annotations: give those too, or leave it out")

    if isinstance(base, spirula.PixelModel):
        raise OptionError(f"{add_to} learnt from marks: give the new ones with --annotations")
    if base is None:
        model = spirula.train(
            folder,
            descriptor=descriptor or defaults.CLASSIFYING,
            classifier=classifier,
            false_alarms=defaults.FALSE_ALARMS if false_alarms is None else false_alarms,
            skip_unreadable=skip_unreadable,
            **common,
        )
    elif descriptor or classifier:
        raise OptionError("--add-to keeps the model's descriptor and classifier: leave out -d and -c, or train anew")
    else:
        model = base.add(folder, false_alarms=false_alarms, skip_unreadable=skip_unreadable, **common)
    _save_model(model, base, target, as_json)


def _given(values: dict[str, object]) -> str:
    """Name the options that the user gave, for a message.

    >>> _given({"-d": None, "--false-alarms": 0.0, "--skip": False, "-c": "nn"})
    '--false-alarms and -c'
    """
    return " and ".join(name for name, value in values.items() if value is not None and value is not False)


def _good_images(folder: Path, mask: Path | None) -> dict[str, Any]:
    """Return an inspector's arguments `images` and `masks`. A folder of masks is paired with the images by name."""
    from spirula.images.sources import list_images

    if mask is None or not mask.is_dir():
        return {"images": folder, "masks": mask}
    paths = [str(path) for path in list_images(folder)]
    images, masks = zip(*files.with_masks(paths, mask), strict=True)
    return {"images": list(images), "masks": list(masks)}


def _save_model(model: spirula.Model, base: spirula.Model | None, target: outputs.Output, as_json: bool) -> None:
    with target.writing() as path:
        model.save(path)
    if as_json:
        console.print_json({"model": path, **model.summary(), "suspects": model.report.as_dict()["suspects"]})
        return
    _announce(model, path)
    if base is not None:
        console.line(changes(base.report, model.report))
    print_report(model.report)


def _save_inspector(inspector: spirula.Inspector, target: outputs.Output, as_json: bool) -> None:
    with target.writing() as path:
        inspector.save(path)
    if as_json:
        console.print_json({"model": path, **inspector.summary(), "suspects": inspector.report.suspects})
        return
    images = counted(inspector.report.images, "good image")
    console.line(f"Learnt a surface from {images}, and saved the inspector as {path}.")
    print_inspector_report(inspector)


def _save_pixel_model(model: spirula.PixelModel, target: outputs.Output, as_json: bool) -> None:
    with target.writing() as path:
        model.save(path)
    if as_json:
        console.print_json({"model": path, **model.summary()})
        return
    _announce(model, path)
    print_marks_report(model)


def _announce(model: spirula.Model | spirula.PixelModel, path: Path) -> None:
    classes, images = counted(len(model.classes), "class"), counted(model.report.images, "image")
    console.line(f"Learnt {classes} from {images}, and saved the model as {path}.")
