"""From one image to its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from spirula.aliases import Bands, ImageSource
from spirula.dense.scan import Workers
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.images.sources import named, path_and_page
from spirula.inspection.defects import find_defects, with_kinds
from spirula.inspection.learning import Eye
from spirula.inspection.reading import SurfaceReader
from spirula.inspection.results import COLD, Inspection
from spirula.inspection.scanning import Page
from spirula.inspection.tail import Tail
from spirula.inspection.tiles import Sample

_COLORED = 0.02  # the usual spread of a pixel's bands in a colour image, as a share of their mean
_BLANK, _BLANK_SCORE = 1 / 8, 100  # the first is a share of the contrast of the dullest good image


class Needs(NamedTuple):
    """What every good image has, however much they vary."""

    color: bool
    contrast: float

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Self:
        contrasts: dict[int, float] = {}
        for tile, image, _ in samples:
            contrasts[image] = max(contrasts.get(image, 0), tile.contrast())
        some = (each.tile.values[:, ::8, ::8] for each in samples)
        has_color = all(np.ptp(values, axis=0).mean() > _COLORED * values.mean() for values in some)
        return cls(has_color, _BLANK * min(contrasts.values()))


@dataclass(frozen=True)
class Judge:
    """All that a thread or a worker needs to inspect an image."""

    reader: SurfaceReader
    eye: Eye
    tail: Tail
    needs: Needs
    threshold: float
    is_stack: bool  # whether the images are the layers of one array
    kinds: Any
    bands: Bands
    white: float | None
    workers: Workers

    def __call__(self, task: tuple[int, tuple[ImageSource, Any]]) -> Inspection | SpirulaError:
        number, (image, mask) = task
        try:
            page = Page.open(self.reader, image, mask, self.bands, self.white)
            if page.raster.bands == 1 and self.needs.color:
                raise ImageError("it is grey, and the inspector learnt from colour; give it a colour image")
            (heat, contrast), shape = page.scan(self.eye, self.workers), page.raster.level_shapes[0]
            heat = self.tail.scored(heat, COLD)
            # A dead lamp or a torn web leaves nothing that could stand out from its surroundings.
            if contrast * self.reader.dimming(page.raster) < self.needs.contrast:
                np.maximum(heat, _BLANK_SCORE, out=heat, where=heat > COLD)
            defects = find_defects(heat, self.threshold, shape)
            if self.kinds is not None:
                defects = with_kinds(defects, page.raster, self.kinds)
        except OptionError:
            raise
        except SpirulaError as problem:
            return named(problem, image, number)
        path, own_page = path_and_page(image)
        where = None if path is None else Path(path), number if self.is_stack else own_page
        return Inspection(float(heat.max()), self.threshold, defects, shape, *where, heat)
