"""The methods by which marks can be learnt. They differ in how far around a pixel they look.

A method holds only options. Its `fit` returns a *labeller*, which holds what was learnt and makes the maps.
"""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import Channels
from spirula.maps.marks.features import node_columns
from spirula.maps.marks.samples import FARTHEST, Samples, TrainingSamples
from spirula.maps.structure import pyramid
from spirula.maps.structure.labeller import StructureLabeller
from spirula.maps.texture.labeller import TextureLabeller

type Labeller = StructureLabeller | TextureLabeller

# With at most this many levels, a pixel is classified by its absolute values, because the model sees too little of the
# surroundings to compare it with them.
NEAR_LEVELS = 3

# These were chosen on NASA's micrographs.
_SMOOTHING = 0.4  # the blur of the probabilities, as a share of the thinnest class's median distance to a border
_MOST_SMOOTHING = 6  # pixels
_CLEAR_DEPTH = 8  # pixels. A node that is nearer than this to a border shows both of its sides.


class Structure(NamedTuple):
    """A small neural network on the features of an image pyramid."""

    levels: int  # the number of the pyramid's levels that are used
    values_only: bool = False  # whether only the blurred bands are used, without edges, blobs and lines

    def __str__(self) -> str:
        if self.levels == 1:
            return "each pixel's own values"
        return "brightness and colour, within a few pixels" if self.levels <= NEAR_LEVELS else "fine structure"

    def samples(self, training: TrainingSamples) -> Samples:
        return training.pixels

    def columns(self, channels: Channels) -> Array:
        """Return a mask of the features that this method uses."""
        sizes = pyramid.level_sizes(channels)
        used = np.arange(sum(sizes)) < sum(sizes[: self.levels])
        return used & pyramid.is_value(channels) if self.values_only else used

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
            is_relative=self.levels > NEAR_LEVELS,
        )

    def inputs(self, samples: Samples) -> Array:
        """Return the features in the form that the labeller's `predict` takes."""
        return samples.features


class Textures(NamedTuple):
    """Linear discriminant analysis on features of texture."""

    step: int  # the factor by which an image is shrunk
    directed: bool = True  # whether a texture's direction helps to tell its class
    split: bool = False  # whether each class is split into clusters, for textures that have several looks
    open_set: bool = False  # whether a region may be unknown

    def __str__(self) -> str:
        return "textures" if self.step == 1 else f"textures, at 1/{self.step} of the size"

    def samples(self, training: TrainingSamples) -> Samples:
        return training.nodes

    def fit(self, samples: Samples, channels: Channels, classes: int) -> TextureLabeller:
        # Samples near a border are left out, unless that would leave their class less than a quarter of its rows.
        is_clear = samples.depths >= min(_CLEAR_DEPTH * self.step, FARTHEST)
        is_thin = np.bincount(samples.labels, is_clear) < np.bincount(samples.labels) / 4
        rows = is_clear | is_thin[samples.labels]
        features = node_columns(samples.features, self.step, pooled=False)[rows]
        labels = samples.labels[rows]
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
        """Return the features in the form that the labeller's `predict` takes."""
        return node_columns(samples.features, self.step, pooled=True)


type Method = Structure | Textures
