"""What the API answers, from an open index and a loaded model."""

import base64
import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import HTTPException

from spirula import __version__
from spirula.classify.model import Model
from spirula.errors import OptionError
from spirula.images.display import thumbnail
from spirula.images.raster import Raster, open_image
from spirula.maps import PixelModel
from spirula.search.copies.groups import Copy
from spirula.search.index import Index

_MOST_WINDOWS = 250_000  # in a map whose window the caller chooses


@dataclass(frozen=True)
class Subject:
    """An uploaded or an indexed image, or a region of one."""

    upload: bytes
    id: int | None
    box: str | None
    page: int | None = None


class Service:
    def __init__(self, index: Index | None, model: Model | PixelModel | None, demo: bool) -> None:
        self._index, self._model, self._demo = index, model, demo
        self._comparing = threading.Lock()

    @property
    def index(self) -> Index:
        if self._index is None:
            raise HTTPException(404, "no index is open: start the server with --index FILE")
        return self._index

    @property
    def model(self) -> Model | PixelModel:
        if self._model is None:
            raise HTTPException(404, "no model is open: start the server with --model FILE")
        return self._model

    def info(self) -> dict[str, Any]:
        index = None if self._index is None else {"images": len(self.index), "descriptor": self.index.descriptor.spec}
        return {"version": __version__, "demo": self._demo, "index": index, "model": self._model_summary}

    def images(self, offset: int, limit: int) -> dict[str, Any]:
        return {"total": len(self.index), "images": self._entries(self.index.paths(offset, limit))}

    def duplicates(self) -> dict[str, Any]:
        with self._comparing:
            found = self.index.copies()
        return {"groups": [list(map(self._copy, group)) for group in found]}

    def picture(self, subject: Subject, side: int) -> bytes:
        return thumbnail(self._raster(subject), side)

    def search(self, subject: Subject, k: int, metric: str | None, rerank: bool | None) -> dict[str, Any]:
        hits = self.index.search(self._raster(subject), k, metric, rerank)
        entries = self._entries([hit.path for hit in hits])
        return {"hits": [entry | {"distance": hit.distance} for entry, hit in zip(entries, hits, strict=True)]}

    def classify(self, subject: Subject) -> dict[str, Any]:
        [found] = self.model.predict(self._one_page(subject), jobs=1)
        scores = [{"label": label, "probability": chance} for label, chance in found.scores.items()]
        verdict = {"label": found.label, "confidence": found.confidence, "unknown": found.unknown}
        return verdict | {"reason": found.reason, "explanation": found.explanation, "scores": scores}

    def map(self, subject: Subject, window: int | None) -> dict[str, Any]:
        raster = self._one_page(subject)
        cover = 4 * raster.height * raster.width  # each pixel lies in four windows
        if window and window < (least := (cover / _MOST_WINDOWS) ** 0.5):
            raise OptionError(f"that is too many windows: use one of {least + 1:.0f} pixels or more, or `spirula map`")
        found = self.model.map(raster, window)
        areas = [*found.shares.items(), (None, found.unknown_share)]
        shares: list[dict[str, Any]] = [
            {"label": label, "share": share, "color": f"#{color.tobytes().hex()}"}
            for (label, share), color in zip(areas, found.colors, strict=True)
            if share
        ]
        overlay = base64.b64encode(thumbnail(np.asarray(found.overlay(legend=False)), 1600)).decode()
        shares.sort(key=lambda each: -each["share"])
        window = window or (self.model.window if isinstance(self.model, Model) else None)
        return {"window": window, "shares": shares, "overlay": f"data:image/jpeg;base64,{overlay}"}

    @cached_property
    def _model_summary(self) -> dict[str, Any] | None:
        return None if self._model is None else self._model.summary()

    def _entries(self, paths: list[Path]) -> list[dict[str, Any]]:
        return [{"id": self.index.id_of(path), "name": path.name, "path": str(path)} for path in paths]

    def _copy(self, copy: Copy) -> dict[str, Any]:
        sizes = {"width": copy.width, "height": copy.height, "bytes": copy.bytes}
        return self._entries([copy.path])[0] | sizes | {"differences": copy.differences, "summary": copy.summary}

    def _raster(self, subject: Subject) -> Raster:
        source = subject.upload if subject.id is None else self.index.path_of(subject.id)
        if source is None:
            raise HTTPException(404, f"the index has no image {subject.id}")
        raster = open_image(source, subject.page)
        return raster if subject.box is None else _crop(raster, subject.box)

    def _one_page(self, subject: Subject) -> Raster:
        raster = self._raster(subject)
        if raster.is_stack:
            remedy = "drag a box on the page that is shown, pass page= to the API, or use the command line"
            raise OptionError(f"the image is a stack of {raster.pages} pages; {remedy}")
        return raster


def _crop(raster: Raster, box: str) -> Raster:
    try:
        left, top, right, bottom = map(float, box.split(","))
    except ValueError:
        left = top = right = bottom = 0
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise OptionError("box is left,top,right,bottom, as rising shares of the image from 0 to 1")
    height, width = raster.level_shapes[0]
    corners = round(left * width), round(top * height), round(right * width), round(bottom * height)
    return open_image(raster.read(corners, masked=True), white=raster.declared_white)
