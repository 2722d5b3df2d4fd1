"""The ways in which marks can be learnt. They differ in how far round a pixel they look."""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import Channels
from spirula.maps.marks.features import node_columns
from spirula.maps.marks.samples import FARTHEST, Marked, Samples
from spirula.maps.structure import pyramid
from spirula.maps.structure.labeller import StructureLabeller
from spirula.maps.texture.labeller import TextureLabeller

type Labeller = StructureLabeller | TextureLabeller

NEAR_LEVELS = 3  # up to which a pixel is judged by its absolute values, since it sees too little to compare them with

# These were chosen on NASA's micrographs.
_SMOOTHING, _MOST_SMOOTHING = 0.4, 6  # as a share of the thinnest class's depth, and in pixels
_CLEAR_DEPTH = 8  # pixels from a border, within which a node shows both sides


class Structure(NamedTuple):
    levels: int  # of the pyramid
    values_only: bool = False

    def __str__(self) -> str:
        if self.levels == 1:
            return "each pixel's own values"
        return "brightness and colour, within a few pixels" if self.levels <= NEAR_LEVELS else "fine structure"

    def samples(self, marked: Marked) -> Samples:
        return marked.pixels

    def columns(self, channels: Channels) -> Array:
        sizes = pyramid.level_sizes(channels)
        return (np.arange(sum(sizes)) < sum(sizes[: self.levels])) & (
            pyramid.is_value(channels) | (not self.values_only)
        )

    def fit(self, samples: Samples, channels: Channels, classes: int) -> StructureLabeller:
        smoothing = 0.0
        if samples.is_dense:
            thinnest = min(np.median(samples.depths[samples.labels == each]) for each in np.unique(samples.labels))
            smoothing = round(min(_SMOOTHING * float(thinnest), _MOST_SMOOTHING), 2)
        return StructureLabeller.fit(
            channels,
            samples.features,
            samples.labels,
            samples.importance(),
            self.columns(channels),
            classes,
            smoothing,
            self.levels > NEAR_LEVELS,
        )

    def inputs(self, samples: Samples) -> Array:
        """What the labeller's `predict` takes."""
        return samples.features


class Textures(NamedTuple):
    step: int  # by which an image is shrunk
    directed: bool = True
    split: bool = False
    open_set: bool = False

    def __str__(self) -> str:
        return "textures" + f", at 1/{self.step} of the size" * (self.step > 1)

    def samples(self, marked: Marked) -> Samples:
        return marked.nodes

    def fit(self, samples: Samples, channels: Channels, classes: int) -> TextureLabeller:
        is_clear = samples.depths >= min(_CLEAR_DEPTH * self.step, FARTHEST)
        is_thin = np.bincount(samples.labels, is_clear) < np.bincount(samples.labels) / 4
        rows = is_clear | is_thin[samples.labels]
        features, labels = node_columns(samples.features, self.step, pooled=False)[rows], samples.labels[rows]
        return TextureLabeller.fit(
            channels,
            self.step,
            features,
            labels,
            classes,
            directed=self.directed,
            split=self.split,
            open_set=self.open_set,
        )

    def inputs(self, samples: Samples) -> Array:
        return node_columns(samples.features, self.step, pooled=True)


type Method = Structure | Textures
