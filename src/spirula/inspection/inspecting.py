"""Inspect one image: compute its heat, turn that into scores, and find its defects."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Bands, ImageSource, Mask
from spirula.dense.scan import Workers
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.images.sources import named, path_and_page
from spirula.inspection.defects import KindClassifier, find_defects, with_kinds
from spirula.inspection.heat import HeatModel
from spirula.inspection.peak_distribution import PeakDistribution
from spirula.inspection.reading import SurfaceReader
from spirula.inspection.results import UNINSPECTED, Inspection
from spirula.inspection.scanning import Page
from spirula.inspection.tiles import Sample

_COLORED = 0.02  # a tile is in colour if the range of a pixel's bands averages over this share of their mean
_BLANK = 1 / 8  # an image is blank if it has under this share of the contrast of the dullest good image
_BLANK_SCORE = 100


class Requirements(NamedTuple):
    """What every good image has, however much they vary, and so what is required of an inspected image."""

    color: bool
    contrast: float  # the least

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Self:
        contrasts: dict[int, float] = {}
        for tile, image, _ in samples:
            contrasts[image] = max(contrasts.get(image, 0), tile.contrast())
        some = (each.tile.values[:, ::8, ::8] for each in samples)
        has_color = all(np.ptp(values, axis=0).mean() > _COLORED * values.mean() for values in some)
        return cls(has_color, _BLANK * min(contrasts.values()))


@dataclass(frozen=True)
class ImageInspector:
    """Inspects one image at each call. It holds everything that a thread or a cluster's worker needs for that."""

    reader: SurfaceReader
    heat_model: HeatModel
    distribution: PeakDistribution
    requirements: Requirements
    threshold: float
    is_stack: bool  # whether the images are the layers of one array
    kinds: KindClassifier | None
    bands: Bands
    white: float | None
    workers: Workers

    def __call__(self, task: tuple[int, tuple[ImageSource, Mask]]) -> Inspection | SpirulaError:
        """Return the result, or an error that names the image. `task` is (index, (image, mask))."""
        number, (image, mask) = task
        try:
            page = Page.open(self.reader, image, mask, self.bands, self.white)
            if page.raster.bands == 1 and self.requirements.color:
                raise ImageError("it is grey, and the inspector learnt from colour; give it a colour image")
            shape = page.raster.level_shapes[0]
            heat, contrast = page.scan(self.heat_model, self.workers)
            heat = self.distribution.scored(heat, UNINSPECTED)
            # A dead lamp or a torn web gives a blank frame, in which nothing stands out for the detectors to see.
            if contrast * self.reader.dimming(page.raster) < self.requirements.contrast:
                np.maximum(heat, _BLANK_SCORE, out=heat, where=heat > UNINSPECTED)
            defects = find_defects(heat, self.threshold, shape)
            if self.kinds is not None:
                defects = with_kinds(defects, page.raster, self.kinds)
        except OptionError:
            raise
        except SpirulaError as problem:
            return named(problem, image, number)
        path, own_page = path_and_page(image)
        file = None if path is None else Path(path)
        page_number = number if self.is_stack else own_page
        return Inspection(float(heat.max()), self.threshold, defects, shape, file, page_number, heat)
