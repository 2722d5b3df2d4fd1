"""A model that is trained on marks drawn on images, and labels every pixel of others."""

import logging
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NoReturn, Self, Unpack, cast

import numpy as np

from spirula.aliases import Array, Bands, Box, FilePath, ImageSource
from spirula.annotations import Legend, gather_annotated
from spirula.annotations.inputs import Annotations, ClassNames
from spirula.batch import RunOptions
from spirula.dense.pages import PageReader
from spirula.dense.scan import Workers
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.images.raster import Raster
from spirula.images.sources import Images
from spirula.maps.mapper import Mapper, MapRequest
from spirula.maps.marks import storage
from spirula.maps.marks.cache import SampleCache
from spirula.maps.marks.choosing import choose_method
from spirula.maps.marks.collecting import collect
from spirula.maps.marks.report import MarksReport
from spirula.maps.marks.samples import TrainingSamples
from spirula.maps.marks.storage import ModelState
from spirula.maps.pieces import Piece
from spirula.model_file import FORMAT_VERSION, damaged, write_archive
from spirula.threads import limiting_libraries

log = logging.getLogger(__name__)

_COLORED = 4 / 255  # A pixel has colour if its bands differ by more than this.
_LEAST_COLORED_SHARE = 0.1  # An image has colour if more than this share of its marked pixels do.


class PixelModel(Mapper):
    """A model that labels pixels, as `train` returns it when it is given annotations.

    `load_model` reads a saved one. A model never changes, so threads may share it.

    Attributes
    ----------
    classes : list
        The classes, in the order that a map's `labels` refers to.
    legend : Legend
        The classes, with the value that each has in a label image and the colour that the user gave it.
    method : str
        The method that was chosen for the marks.
    report : MarksReport
        An estimate of the accuracy.

    Examples
    --------
    The examples of this class run in the folder that ``spirula demo --keep playground`` makes.

    >>> model = spirula.train("mosaic.png", annotations="strokes")  # doctest: +SKIP
    >>> model.classes  # doctest: +SKIP
    ['brick', 'grass', 'gravel']
    >>> model.map("mosaic.png").labels.shape  # doctest: +SKIP
    (256, 768)
    """

    kind = "pixel model"

    def __init__(self, state: ModelState) -> None:
        self.legend = state.legend
        self.classes = state.legend.classes
        self._state = state

    def __repr__(self) -> str:
        return f"<PixelModel of {len(self.classes)} classes: {self.method}>"

    @classmethod
    def restore(cls, path: FilePath, header: Mapping[str, object], arrays: dict[str, Array]) -> Self:
        """Rebuild a model from the header and arrays of the file at `path`. Users call `load_model` instead."""
        try:
            model = cls(storage.unpack(header, arrays))
            model.report = MarksReport.from_dict(cast("dict[str, object]", header["report"]))
        except Exception as problem:
            raise damaged(path) from problem
        return model

    @property
    def method(self) -> str:
        """The method that was chosen for the marks, in words.

        >>> model.method  # doctest: +SKIP
        'textures'
        """
        return str(self._state.method)

    @cached_property
    def report(self) -> MarksReport:
        """An estimate of the accuracy, from marks that were held out.

        That takes several more fits, so it is computed when it is first asked for.

        >>> [each.strokes for each in model.report.by_class]  # doctest: +SKIP
        [2, 2, 2]
        """
        state = self._state
        with limiting_libraries(1):
            return MarksReport.of(state.training, state.method, state.reader.channels, self.classes)

    def add(
        self,
        images: Images,
        annotations: Annotations,
        *,
        names: ClassNames = None,
        bands: Bands = None,
        **run_options: Unpack[RunOptions],
    ) -> PixelModel:
        """Train a new model on this one's samples together with more marks. The earlier images are not needed.

        The marks may be of new classes. A pixel that was marked before takes its new class, so a stroke over an old one
        is a correction.

        Parameters
        ----------
        images : array, file or Raster, or a list or folder of them
            The images that the marks were drawn on, which may be old or new.
        annotations : array, file, parsed JSON, or a list or folder of them
            The marks, as for `train`: label images, GeoJSON, LabelMe or COCO.
        names : dict or file, optional
            The name of each value or colour in the label images.
        bands : list of int, optional
            The bands to read from these images, counted from 1. By default, those that the model was trained on.
        jobs, client, progress
            As for `describe`.

        Returns
        -------
        A new `PixelModel`. This one is unchanged.

        Examples
        --------
        >>> marks = np.zeros((256, 768), np.uint8)
        >>> marks[20:24, 300:460] = 1
        >>> model.add("mosaic.png", marks, names={1: "moss"}).classes  # doctest: +SKIP
        ['brick', 'grass', 'gravel', 'moss']
        """
        return learn_marks(images, annotations, names, bands, self._state, **run_options)

    def has_seen(self, image: ImageSource) -> bool:
        """Tell whether the model was trained on an image.

        Parameters
        ----------
        image : array, file or Raster
            One image or page. A lossless copy is recognised under any name, but a crop or a lossy copy is not.

        Returns
        -------
        True if the model holds samples from it.

        Examples
        --------
        >>> model.has_seen("mosaic.png")  # doctest: +SKIP
        True
        """
        reader = self._state.reader
        return reader.fingerprint(reader.open(image)) in self._state.training.pixels.pages

    def predict(self, *arguments: object, **options: object) -> NoReturn:
        """Raise an error that points to `map`. Only a model that was trained on whole images can label them."""
        raise OptionError("the model learnt from annotations, so it labels pixels and not whole images: use `map`")

    predict_each = predict

    def save(self, path: FilePath) -> None:
        """Write the model to a file for `load_model`. If that fails, an older file of the same name stays intact.

        Parameters
        ----------
        path : str or Path
            The file to write.

        Examples
        --------
        >>> model.save("marks.model")  # doctest: +SKIP
        """
        header, arrays = storage.pack(self._state)
        common = {"format": FORMAT_VERSION, "kind": self.kind, "report": self.report.as_dict()}
        write_archive(path, common | header, arrays)

    def summary(self) -> dict[str, object]:
        """Describe the model, as `spirula info` does.

        Returns
        -------
        A dict of plain values that can be written as JSON: the kind, method, classes and bands, and the `report`.

        Examples
        --------
        >>> model.summary()["kind"]  # doctest: +SKIP
        'pixel model'
        """
        facts = {"kind": self.kind, "format": FORMAT_VERSION, "method": self.method, "classes": self.classes}
        return facts | {"values": self.legend.values, "bands": self._state.reader.intake.needs} | self.report.as_dict()

    def _open(self, image: ImageSource, bands: Bands, white: float | None) -> Raster:
        raster = self._state.reader.open(image, bands, white)
        if raster.bands == 1 and self._needs_color:
            raise ImageError("it is grey, and the model learnt from colour; give it a colour image")
        return raster

    def _pieces(self, raster: Raster, boxes: list[Box], request: MapRequest) -> Iterator[Piece]:
        if request.window is not None:
            raise OptionError("a model that learnt from annotations has no window; leave that out")
        workers = Workers(request.jobs, request.client, request.progress)
        value_range = self._state.reader.range_of(raster)
        return self._state.labeller.pieces(raster, boxes, value_range, request.probabilities, workers)

    @cached_property
    def _needs_color(self) -> bool:
        """Whether every training image had colour, so that a grey image cannot be mapped."""
        pixels = self._state.training.pixels
        is_colored = np.ptp(pixels.features[:, : self._state.reader.channels.value_count], axis=1) > _COLORED
        return all(is_colored[pixels.pages == page].mean() > _LEAST_COLORED_SHARE for page in np.unique(pixels.pages))


def learn_marks(
    images: Any,
    annotations: Any,
    names: Any,
    bands: Bands,
    known: ModelState | None = None,
    cache: SampleCache | None = None,
    **run_options: Unpack[RunOptions],
) -> PixelModel:
    """Train a `PixelModel` on the marks. `known` is the state of an earlier model, whose samples are kept too.

    A `cache` saves time when a new model is trained again and again on nearly the same marks.
    """
    workers = Workers.on_processor(run_options, "marks are learnt")
    annotated = gather_annotated(images, annotations, names=names, known=None if known is None else known.legend)
    legend = annotated.legend
    # The matrices are too small to gain from more threads, and one thread rounds the same way on every machine.
    with limiting_libraries(1):
        if known is None:
            reader = PageReader.for_images([marks.image for marks in annotated.pages], bands)
            training = collect(annotated, reader, None, workers, cache)
        else:
            reader = known.reader
            training = collect(annotated, reader.choosing(bands), _renumbered(known, legend), workers)
        _check_classes(training, legend)
        method = choose_method(training, reader.channels, len(legend.classes), open_set=legend.background is None)
        labeller = method.fit(method.samples(training), reader.channels, len(legend.classes))
    return PixelModel(ModelState(legend, reader, training, method, labeller))


def _renumbered(known: ModelState, legend: Legend) -> TrainingSamples:
    """Return an earlier model's samples, with their labels as indices into the classes of `legend`."""
    indices = np.array([legend.classes.index(label) for label in known.legend.classes], np.int16)
    return TrainingSamples(*(each._replace(labels=indices[each.labels]) for each in known.training))


def _check_classes(training: TrainingSamples, legend: Legend) -> None:
    present = np.unique(training.pixels.labels).tolist()
    if len(present) < 2:
        raise SpirulaError(f"every marked pixel with data is {legend.classes[present[0]]}; mark at least two classes")
    if missing := [str(label) for number, label in enumerate(legend.classes) if number not in present]:
        log.warning("no pixel with data is marked as %s, so no map will show that", ", ".join(missing))
