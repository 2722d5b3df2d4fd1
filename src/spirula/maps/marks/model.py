"""A model that has learnt from marks on images, and labels every pixel of others."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NoReturn, Self, Unpack

import numpy as np

from spirula.aliases import Array, Bands, Box, FilePath, ImageSource
from spirula.annotations import Legend, gather_annotated
from spirula.batch import RunOptions
from spirula.dense.pages import PageReader
from spirula.dense.scan import Workers
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.images.raster import Raster
from spirula.maps.mapper import Mapper, MapRequest
from spirula.maps.marks import storage
from spirula.maps.marks.choosing import choose_method
from spirula.maps.marks.collecting import collect
from spirula.maps.marks.report import MarksReport
from spirula.maps.marks.samples import Marked
from spirula.maps.marks.storage import Learnt
from spirula.maps.pieces import Piece
from spirula.model_file import FORMAT_VERSION, damaged, write_archive
from spirula.threads import limiting_libraries

log = logging.getLogger(__name__)

_COLORED, _SOME = 4 / 255, 0.1  # the spread of a pixel's bands, and the share of a colour image's marks that have it


class PixelModel(Mapper):
    """Made by `train` with annotations, or by `load_model`. Threads may share one."""

    kind = "pixel model"

    def __init__(self, learnt: Learnt) -> None:
        self.legend, self.classes = learnt.legend, learnt.legend.classes
        self._learnt = learnt

    def __repr__(self) -> str:
        return f"<PixelModel of {len(self.classes)} classes: {self.method}>"

    @classmethod
    def restore(cls, path: FilePath, header: dict[str, Any], arrays: dict[str, Array]) -> Self:
        """From the contents of its file, as `load_model` reads them."""
        try:
            model = cls(storage.unpack(header, arrays))
            model.report = MarksReport.from_dict(header["report"])
        except Exception as problem:
            raise damaged(path) from problem
        return model

    @property
    def method(self) -> str:
        """What the marks have made it look at, in words."""
        return str(self._learnt.method)

    @cached_property
    def report(self) -> MarksReport:
        """How well it should do. This learns several times over, so it is made when it is first asked for."""
        learnt = self._learnt
        with limiting_libraries(1):
            return MarksReport.of(learnt.marked, learnt.method, learnt.reader.channels, self.classes)

    def add(
        self,
        images: Any,
        annotations: Any,
        *,
        names: Any = None,
        bands: Bands = None,
        **run_options: Unpack[RunOptions],
    ) -> PixelModel:
        """A new model that has also learnt these marks, which are given as for `train`, and may be of new classes.

        A pixel that was marked before takes its new class, so a stroke over an old one is a correction.
        """
        return learn_marks(images, annotations, names, bands, self._learnt, **run_options)

    def has_seen(self, image: ImageSource) -> bool:
        """Whether it has learnt from this image or page, under any name."""
        reader = self._learnt.reader
        return reader.fingerprint(reader.open(image)) in self._learnt.marked.pixels.pages

    def predict(self, *arguments: Any, **options: Any) -> NoReturn:
        """Only a model that learnt from whole images can label them."""
        raise OptionError("the model learnt from annotations, so it labels pixels and not whole images: use `map`")

    predict_each = predict

    def save(self, path: FilePath) -> None:
        """Write the model. If that fails, an older file of the same name stays whole."""
        header, arrays = storage.pack(self._learnt)
        write_archive(
            path, {"format": FORMAT_VERSION, "kind": self.kind, "report": self.report.as_dict()} | header, arrays
        )

    def summary(self) -> dict[str, Any]:
        """What `spirula info` shows, as plain values."""
        facts = {"kind": self.kind, "format": FORMAT_VERSION, "method": self.method, "classes": self.classes}
        return facts | {"values": self.legend.values, "bands": self._learnt.reader.intake.needs} | self.report.as_dict()

    def _open(self, image: ImageSource, bands: Bands, white: float | None) -> Raster:
        raster = self._learnt.reader.open(image, bands, white)
        if raster.bands == 1 and self._needs_color:
            raise ImageError("it is grey, and the model learnt from colour; give it a colour image")
        return raster

    def _pieces(self, raster: Raster, boxes: list[Box], request: MapRequest) -> Iterator[Piece]:
        if request.window is not None:
            raise OptionError("a model that learnt from annotations has no window; leave that out")
        workers, value_range = (
            Workers(request.jobs, request.client, request.progress),
            self._learnt.reader.range_of(raster),
        )
        return self._learnt.labeller.pieces(raster, boxes, value_range, request.probabilities, workers)

    @cached_property
    def _needs_color(self) -> bool:
        """Whether none of the images that it learnt from looks grey."""
        pixels = self._learnt.marked.pixels
        is_colored = np.ptp(pixels.features[:, : self._learnt.reader.channels.value_count], axis=1) > _COLORED
        return all(is_colored[pixels.pages == page].mean() > _SOME for page in np.unique(pixels.pages))


def learn_marks(
    images: Any,
    annotations: Any,
    names: Any,
    bands: Bands,
    known: Learnt | None = None,
    **run_options: Unpack[RunOptions],
) -> PixelModel:
    """Learn the marks, together with what is `known`."""
    workers = Workers.on_processor(run_options, "marks are learnt")
    annotated = gather_annotated(images, annotations, names=names, known=None if known is None else known.legend)
    legend = annotated.legend
    # The matrices are too small to gain from more threads, and one thread rounds the same way on every machine.
    with limiting_libraries(1):
        if known is None:
            reader = PageReader.for_images([marks.image for marks in annotated.pages], bands)
            marked = collect(annotated, reader, None, workers)
        else:
            reader = known.reader
            marked = collect(annotated, reader.choosing(bands), _renumbered(known, legend), workers)
        _check_classes(marked, legend)
        method = choose_method(marked, reader.channels, len(legend.classes), open_set=legend.background is None)
        labeller = method.fit(method.samples(marked), reader.channels, len(legend.classes))
    return PixelModel(Learnt(legend, reader, marked, method, labeller))


def _renumbered(known: Learnt, legend: Legend) -> Marked:
    places = np.array([legend.classes.index(label) for label in known.legend.classes], np.int16)
    return Marked(*(each._replace(labels=places[each.labels]) for each in known.marked))


def _check_classes(marked: Marked, legend: Legend) -> None:
    present = np.unique(marked.pixels.labels).tolist()
    if len(present) < 2:
        raise SpirulaError(f"every marked pixel with data is {legend.classes[present[0]]}; mark at least two classes")
    if missing := [str(label) for number, label in enumerate(legend.classes) if number not in present]:
        log.warning("no pixel with data is marked as %s, so no map will show that", ", ".join(missing))
