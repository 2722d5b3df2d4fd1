"""A trained model: it labels images and maps their regions."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from spirula import defaults
from spirula.aliases import Array, FilePath, ImageSource, Label, Progress
from spirula.batch import Running, describe_each, raising
from spirula.classifiers.base import Scores
from spirula.classify import storage
from spirula.classify.heads import batch_length, route
from spirula.classify.judge import Judge, heads_of
from spirula.classify.mapping import map_image
from spirula.classify.report import Report
from spirula.classify.texture_map import TextureMap
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.errors import SpirulaError
from spirula.images.sources import Images, is_path, list_images, list_masks, load_image, naming


@dataclass(frozen=True)
class Prediction:
    label: Label  # the likeliest class, even for an unknown image
    confidence: float  # the chance that the label is right, if the image is of a known class
    unknown: bool  # whether it belongs to none of the classes
    scores: dict[Label, float]  # every class's probability, highest first
    path: Path | None = None


class Model:
    """Made by `train` or `load_model`. Threads may share one."""

    def __init__(
        self, descriptor: Descriptor, classifier: str, classes: list[Label], judges: list[Judge], report: Report
    ) -> None:
        self.descriptor = descriptor
        self.classifier = classifier
        self.classes = classes
        self.report = report
        self._judges = judges

    def __repr__(self) -> str:
        return f"<Model of {len(self.classes)} classes: {self.descriptor.spec}, {self.classifier}>"

    @property
    def weights(self) -> dict[str, float]:
        """What training made of the descriptor's parts, such as colour. 0 means that a part is ignored."""
        return dict(self._judges[0].head.weights)

    def predict(
        self, images: Images, masks: Iterable[Any] | None = None, **running: Unpack[Running]
    ) -> list[Prediction]:
        """A prediction for each image, in order. Images are paths, folders or arrays."""
        sources = list_images(images)
        return list(raising(self.predict_each(sources, list_masks(masks, images, len(sources)), **running)))

    def predict_each(
        self, images: Sequence[ImageSource], masks: Sequence[Any] | None = None, **running: Unpack[Running]
    ) -> Iterator[Prediction | SpirulaError]:
        """`predict` as a stream, with the error in the place of each image that fails."""
        size = self._judges[0].head.size
        outcomes = enumerate(describe_each(images, self.descriptor, masks, size=size, **running))
        while batch := dict(itertools.islice(outcomes, batch_length(size))):
            results: dict[int, Any] = dict(batch)
            good = [number for number, views in batch.items() if not isinstance(views, SpirulaError)]
            for place, prediction in self._judge([batch[n] for n in good], [images[n] for n in good]):
                results[good[place]] = prediction
            yield from results.values()

    def map(
        self,
        image: ImageSource,
        window: int = defaults.WINDOW,
        *,
        jobs: int | None = None,
        progress: Progress | None = None,
    ) -> TextureMap:
        """Label every pixel from the square windows that cover it. `window` should be smaller than the regions."""
        with naming(image):
            pixels = load_image(image)
            labels = map_image(pixels, self.descriptor, self._judges, window, jobs, progress)
        return TextureMap(pixels, labels, self.classes)

    def save(self, path: FilePath) -> None:
        """Write the model. If that fails, an older file of the same name stays whole."""
        storage.write(path, self._header(), self.descriptor, self._judges)

    def summary(self) -> dict[str, Any]:
        """What `spirula info` shows, as plain values."""
        return storage.summarise_header("the model", self._header())

    def _header(self) -> dict[str, Any]:
        return storage.make_header(self.descriptor, self.classifier, self.classes, self._judges, self.report)

    def _judge(self, views: list[Any], images: list[ImageSource]) -> Iterator[tuple[int, Prediction]]:
        for choice, places in route(heads_of(self._judges), views):
            judge = self._judges[choice]
            scores: Scores = judge.head.score([views[place] for place in places])
            unknown = judge.whole.strangeness(scores) > judge.whole.threshold
            rankings: Array = np.argsort(scores.costs, axis=1, kind="stable")
            for place, ranking, chances, strange in zip(
                places.tolist(), rankings.tolist(), judge.whole.probabilities(scores).tolist(), unknown, strict=True
            ):
                ranked, image = {self.classes[number]: chances[number] for number in ranking}, images[place]
                path = Path(image) if is_path(image) else None
                yield place, Prediction(self.classes[ranking[0]], chances[ranking[0]], bool(strange), ranked, path)


def load_model(path: FilePath, descriptor: DescriptorLike | None = None) -> Model:
    """Open a saved model. No code in the file is ever run, so a model made with a function needs that again."""
    return Model(*storage.read(path, descriptor))
