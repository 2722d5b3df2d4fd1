"""From labelled images to a model."""

from collections.abc import Iterable
from typing import Unpack, overload

from spirula import defaults
from spirula.aliases import Bands, Group, Label, Mask
from spirula.batch import RunOptions
from spirula.classifiers.catalogue import find_classifier
from spirula.classify.collecting import Collected
from spirula.classify.model import Model
from spirula.classify.state import fit_model
from spirula.classify.training_set import TrainingSet
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.errors import OptionError, check_rate
from spirula.fitting import adapted, fitted
from spirula.images.labels import gather
from spirula.images.sources import Images
from spirula.maps import PixelModel, learn_marks
from spirula.threads import limiting_libraries


@overload
def train(
    images: Images, *, annotations: object, names: object = None, bands: Bands = None, **run_options: Unpack[RunOptions]
) -> PixelModel: ...


@overload
def train(
    images: Images,
    labels: Iterable[Label] | None = None,
    descriptor: DescriptorLike = ...,
    classifier: str | None = None,
    groups: Iterable[Group] | None = None,
    masks: Mask | Iterable[Mask] = None,
    *,
    bands: Bands = None,
    false_alarms: float = ...,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> Model: ...


def train(
    images: Images,
    labels: Iterable[Label] | None = None,
    descriptor: DescriptorLike = defaults.CLASSIFYING,
    classifier: str | None = None,
    groups: Iterable[Group] | None = None,
    masks: Mask | Iterable[Mask] = None,
    *,
    annotations: object = None,
    names: object = None,
    bands: Bands = None,
    false_alarms: float = defaults.FALSE_ALARMS,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> Model | PixelModel:
    """Train a model that classifies images or, from annotations, one that labels pixels.

    Parameters
    ----------
    images : folder, CSV file, or list of images
        Without `labels` or `annotations`, a folder with a sub-folder for each class, or a table of paths and labels.
        Otherwise paths, arrays, Pillow images or rasters.
    labels : list of str, int, float or bool, optional
        The class of each image.
    descriptor : str, Descriptor or function
        A name with options, such as ``"lbp:radius=2"``, or a function from an image to a vector.
    classifier : str, optional
        ``lrc``, ``nn``, ``mean``, ``svm`` or ``lda``, with any options. The default is ``lrc``, or ``nn`` if the
        descriptor's distance is a function of its own.
    groups : list, optional
        A value for each image, which the images of one specimen share. Cross-validation never splits a group. The
        pages of a stack are a group without being named.
    masks : list of arrays or files, optional
        The region to learn in each image, or None for all of it. An image may be listed once for each class that it
        shows.
    annotations : file, folder, array, dict or list of them, optional
        Marks on the images: a label image, GeoJSON or LabelMe file for each image, a folder of those, or one COCO file.
        They go with `names`, `bands` and `run_options`, and with no other option.
    names : dict or file, optional
        The classes that the values or colours of label images stand for, as in ``{1: "ferrite", "#ff0000": "pore"}``.
    bands : list of int or str, optional
        The bands to use, counted from 1, as ``[4, 3, 2]`` or ``"4,3,2"``.
    false_alarms : float
        About the greatest share of new images of the known classes that will be marked unknown.
    skip_unreadable : bool
        Whether an image that cannot be read is skipped with a warning. Otherwise it is an error.
    **run_options
        `jobs`, `device`, `client` and `progress`, as for `describe`.

    Returns
    -------
    A `Model` or, with `annotations`, a `PixelModel`. Its `report` says how well it should do.

    Examples
    --------
    >>> model = train("samples")  # doctest: +SKIP
    >>> model.classes  # doctest: +SKIP
    ['brick', 'grass', 'gravel']
    >>> pixel_model = train("mosaic.png", annotations="strokes")  # doctest: +SKIP
    """
    if annotations is not None:
        is_given = {
            "labels": labels is not None,
            "classifier": classifier is not None,
            "groups": groups is not None,
            "masks": masks is not None,
            "descriptor": descriptor != defaults.CLASSIFYING,
            "skip_unreadable": skip_unreadable,
            "false_alarms": false_alarms != defaults.FALSE_ALARMS,
        }
        unused = [name for name in is_given if is_given[name]]
        if unused:
            raise OptionError(f"a model that learns from annotations takes no {' or '.join(unused)}; leave that out")
        return learn_marks(images, annotations, names, bands, **run_options)
    if names is not None:
        raise OptionError("names are for the classes of annotations; give those too, or leave the names out")
    rate = check_rate(false_alarms)
    chosen = find_descriptor(descriptor)
    method = find_classifier(classifier, chosen.metric)
    labelled = gather(images, labels, groups, masks, "train")
    with limiting_libraries(run_options.get("jobs")):
        chosen = fitted(adapted(chosen, labelled.images, bands), labelled.images, labelled.labels)
        nothing_known = Collected(TrainingSet.empty(), [], {})
        return Model(fit_model(labelled, chosen, method, rate, skip_unreadable, nothing_known, **run_options))
