"""From labelled images to a model."""

from collections.abc import Iterable
from typing import Any, Unpack, overload

from spirula import defaults
from spirula.aliases import Bands, Label
from spirula.batch import RunOptions
from spirula.classifiers.catalogue import find_classifier
from spirula.classify.collecting import Collection
from spirula.classify.knowledge import acquire
from spirula.classify.memory import Memory
from spirula.classify.model import Model
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.errors import OptionError, check_rate
from spirula.fitting import adapted, fitted
from spirula.images.labels import gather
from spirula.maps import PixelModel, learn_marks
from spirula.threads import limiting_libraries


@overload
def train(
    images: Any, *, annotations: Any, names: Any = None, bands: Bands = None, **run_options: Unpack[RunOptions]
) -> PixelModel: ...


@overload
def train(
    images: Any,
    labels: Iterable[Label] | None = None,
    descriptor: DescriptorLike = ...,
    classifier: str | None = None,
    groups: Iterable[Any] | None = None,
    masks: Iterable[Any] | None = None,
    *,
    bands: Bands = None,
    false_alarms: float = ...,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> Model: ...


def train(
    images: Any,
    labels: Iterable[Label] | None = None,
    descriptor: DescriptorLike = defaults.CLASSIFYING,
    classifier: str | None = None,
    groups: Iterable[Any] | None = None,
    masks: Iterable[Any] | None = None,
    *,
    annotations: Any = None,
    names: Any = None,
    bands: Bands = None,
    false_alarms: float = defaults.FALSE_ALARMS,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> Model | PixelModel:
    """Learn the classes of a folder of class folders, of a CSV file, or of paths or arrays with their `labels`.

    Images of one specimen share a value in `groups`, as the pages of a stack do by themselves. `masks` marks the region
    to learn in each image, which may be listed once for each class that it shows. `bands` chooses some bands, counted
    from 1. At most about `false_alarms` of new images of the known classes will be marked unknown. The model's `report`
    says how well it should do.

    With `annotations`, the result is a `PixelModel`, which learns to map from the marks on the images. There is one
    label image, GeoJSON or LabelMe file for each image, or a folder of them, or one COCO file. `names` names the
    values or colours of label images, as in {1: "ferrite", "#ff0000": "pore"}.
    """
    if annotations is not None:
        options = {"labels": labels, "classifier": classifier, "groups": groups, "masks": masks}
        unused = [name for name, value in options.items() if value is not None]
        unused += ["descriptor"] * (descriptor != defaults.CLASSIFYING) + ["skip_unreadable"] * skip_unreadable
        if unused := unused + ["false_alarms"] * (false_alarms != defaults.FALSE_ALARMS):
            raise OptionError(f"a model that learns from annotations takes no {' or '.join(unused)}; leave that out")
        return learn_marks(images, annotations, names, bands, **run_options)
    if names is not None:
        raise OptionError("names are for the classes of annotations; give those too, or leave the names out")
    rate, chosen = check_rate(false_alarms), find_descriptor(descriptor)
    rule, labelled = find_classifier(classifier, chosen.metric), gather(images, labels, groups, masks, "train")
    with limiting_libraries(run_options.get("jobs")):
        chosen = fitted(adapted(chosen, labelled.images, bands), labelled.images, labelled.labels)
        return Model(
            acquire(labelled, chosen, rule, rate, skip_unreadable, Collection(Memory.empty(), [], {}), **run_options)
        )
