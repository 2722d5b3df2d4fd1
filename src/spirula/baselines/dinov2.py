"""The pretrained network DINOv2, as the extra ``neural``.

It finds images of the same kind of thing, where `photo` finds images that look alike.

As in its own preprocessing, the shorter side is brought to 256 pixels and the central 224 × 224 are kept. The vector
starts with the class token at unit length. Revision 2 appends the mean and the spread of the patch tokens after each
quarter of the layers, which tell materials and terrain apart better than the class token does.

With a mask, its bounding box is described, with the mean colour in the place of the uncovered pixels, and the patches
are pooled under it. A map's tile goes through the network in a few large pieces, and its patches are pooled under each
window. A window has no class token, so that part is 0.

`model` is a folder, or the name of one of the authors' models on Hugging Face, which is downloaded on first use. Only
safetensors weights are read, so neither can run code.

Oquab and others, "DINOv2: learning robust visual features without supervision", 2023.
"""

import itertools
import math
import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.naming import numbered, product
from spirula.descriptors.windows import Window
from spirula.errors import OptionError, missing_extra
from spirula.images.eight_bit import isolated, rgb_bytes
from spirula.images.regions import bounds_of, cut_out

PATCH = 14

_SIZES = {"small": 384, "base": 768, "large": 1024, "giant": 1536}
_HUB_NAME = re.compile(f"facebook/dinov2-({'|'.join(_SIZES)})")
_SIDE = 224  # of the network's input, in pixels
_KEPT = 224 / 256  # the fraction of the shorter side that the central crop keeps
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255
# The weights of the patch tokens' means and standard deviations, by depth. The last depth's deviation adds nothing.
_MEAN_WEIGHTS = (0.26, 0.26, 0.26, 0.2)
_SPREAD_WEIGHTS = (0.5, 0.5, 0.5)
# Classifiers multiply the patch part by this. A search does not, since it does better when the class token dominates.
_PATCH_WEIGHT = 5.0
_WINDOW_PATCHES = 8  # a map's window is resized to this many patches a side
# One pass through the network covers at most this many windows a side, because its time grows faster than its area.
_PASS_WINDOWS = 4
# PyTorch uses every core for one pass, so Spirula's threads take turns at the network, and read files meanwhile.
_network_lock = threading.Lock()


@dataclass(frozen=True)
class Dinov2(Descriptor):
    name = "dinov2"
    pixel_form = "bytes"
    reads_outside_mask = False
    sees_layout = True
    is_slow = True
    newest_revision = 2
    model: str = "facebook/dinov2-small"

    def __post_init__(self) -> None:
        if not _HUB_NAME.fullmatch(self.model):
            if not os.path.isdir(self.model):
                raise OptionError(f"dinov2: {self.model} is neither a folder nor a name like facebook/dinov2-small")
            object.__setattr__(self, "model", os.path.abspath(self.model))

    @property
    def size(self) -> int:
        if not self._has_patches:
            return self._width
        return self._width * (1 + len(_MEAN_WEIGHTS) + len(_SPREAD_WEIGHTS))

    @property
    def feature_names(self) -> list[str]:
        values = numbered("dim", self._width)
        means = numbered("mean_depth", len(_MEAN_WEIGHTS), first=1)
        spreads = numbered("spread_depth", len(_SPREAD_WEIGHTS), first=1)
        return product("scene", values) + (product("patches", means + spreads, values) if self._has_patches else [])

    @property
    def parts(self) -> dict[str, slice]:
        return {"scene": slice(0, self._width), "patches": slice(self._width, self.size)} if self._has_patches else {}

    @property
    def fixed_weights(self) -> dict[str, float]:
        return {"scene": 1.0, "patches": _PATCH_WEIGHT} if self._has_patches else {}

    @property
    def optional_parts(self) -> tuple[str, ...]:
        return ("scene",) if self._has_patches else ()

    @property
    def has_own_windows(self) -> bool:
        return self._has_patches

    @property
    def window_pixels(self) -> int:
        return _WINDOW_PATCHES * PATCH if self._has_patches else 0

    @property
    def _has_patches(self) -> bool:
        return self.revision > 1

    @property
    def _width(self) -> int:
        """The length of one token."""
        named = _HUB_NAME.fullmatch(self.model)
        return _SIZES[named[1]] if named else int(_network(self.model).config.hidden_size)

    def compute(self, image: Array, mask: Array | None) -> Array:
        """Return the network's input, with the mask as a fourth channel. `finish` turns a batch of these into views."""
        image, mask = cut_out(image, mask)
        height, width = image.shape[:2]
        side = _KEPT * min(height, width)
        box = (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2
        covered = np.ones((_SIDE, _SIDE), np.float32)
        if mask is not None:
            plane = Image.fromarray(mask.astype(np.float32))
            covered = np.asarray(plane.resize((_SIDE, _SIDE), Image.Resampling.BOX, box))
        return np.dstack([_network_input(isolated(image, mask), (_SIDE, _SIDE), box), covered])

    def finish(self, computed: list[Array]) -> list[Array]:
        if not computed:
            return []
        inputs = np.stack(computed)
        scenes, patches = self._run(inputs[..., :3])
        if not self._has_patches:
            return list(scenes[:, np.newaxis])
        # Without the small constant, all weights would be 0 if the central crop missed the mask.
        weights = inputs[..., 3].reshape(len(inputs), -1, PATCH, _SIDE // PATCH, PATCH).mean(axis=(2, 4)) ** 2 + 1e-6
        weights /= weights.sum(axis=(1, 2), keepdims=True)
        means, squares = (np.einsum("nyx,nyxdv->ndv", weights, each) for each in (patches, patches**2))
        return list(np.concatenate([scenes, _pooled(means, squares)], axis=-1)[:, np.newaxis])

    def patches(self, image: Array, zoom: float = 1.0) -> Array:
        """Compute the grid of patch tokens of an image, in one pass through the network.

        Parameters
        ----------
        image : uint8 array of shape (H, W) or (H, W, 3)
            The whole image is used, without a crop.
        zoom : float
            The image is enlarged by about this factor, rounded so that a whole number of 14-pixel patches covers it.

        Returns
        -------
        Array of shape (patch rows, patch columns, 4, token length), with the tokens after each quarter of the layers.

        Examples
        --------
        >>> Dinov2().patches(np.zeros((28, 42), np.uint8)).shape  # doctest: +SKIP
        (2, 3, 4, 384)
        """
        height, width = (max(round(side * zoom / PATCH), 1) * PATCH for side in image.shape[:2])
        return np.asarray(self._run(_network_input(image, (width, height))[np.newaxis])[1][0])

    def window_views(self, image: Array, windows: Sequence[Window], side: int, groups: Array) -> Array:
        if not self._has_patches:
            return super().window_views(image, windows, side, groups)
        window_at = np.full(image.shape[:2], -1, np.int32)
        for number, window in enumerate(windows):
            window_at[window.box][window.mask] = number
        box = bounds_of(window_at >= 0)
        image, window_at = image[box], window_at[box]
        # For each window, the sums of its tokens and of their squares, weighted by the pixels that each patch covers.
        sums = np.zeros((2, len(windows), len(_MEAN_WEIGHTS), self._width))
        edges = (cell_edges(length, math.ceil(length / (_PASS_WINDOWS * side))) for length in image.shape[:2])
        for rows, columns in itertools.product(*map(itertools.pairwise, edges)):
            piece = slice(*rows), slice(*columns)
            present = np.setdiff1d(window_at[piece], -1)
            if len(present):
                patches = self.patches(image[piece], self.window_pixels / side)
                planes = (Image.fromarray((window_at[piece] == number).astype(np.float32)) for number in present)
                weights = np.array([plane.resize(patches.shape[1::-1], Image.Resampling.BOX) for plane in planes])
                weights *= window_at[piece].size / weights[0].size
                sums[:, present] += np.tensordot(weights, patches), np.tensordot(weights, patches**2)
        shares = groups / (groups @ [each.area for each in windows])[:, np.newaxis]
        means, squares = (np.tensordot(shares, each, 1).astype(np.float32) for each in sums)
        return np.pad(_pooled(means, squares), ((0, 0), (self._width, 0)))[:, np.newaxis]

    def _run(self, inputs: Array) -> tuple[Array, Array]:
        """Run the network on a batch. Return the class tokens at unit length, and the grids of patch tokens."""
        with _network_lock:
            network = _network(self.model)
            import torch

            with torch.inference_mode():
                output = network(pixel_values=torch.from_numpy(inputs).permute(0, 3, 1, 2), output_hidden_states=True)
                count = network.config.num_hidden_layers
                layers = [output.hidden_states[math.ceil(depth * count / 4)] for depth in range(1, 5)]
                patches = network.layernorm(torch.stack(layers, dim=2)[:, 1:]).numpy()
        shape = len(inputs), inputs.shape[1] // PATCH, inputs.shape[2] // PATCH, *patches.shape[2:]
        return _unit_length(output.pooler_output.numpy()), patches.reshape(shape)


def _network_input(image: Array, size: tuple[int, int], box: tuple[float, float, float, float] | None = None) -> Array:
    picture = Image.fromarray(rgb_bytes(np.ascontiguousarray(image))).resize(size, Image.Resampling.BICUBIC, box)
    return np.asarray((np.asarray(picture) - _MEAN) / _DEVIATION)


def _pooled(means: Array, squares: Array) -> Array:
    """Return the part "patches", from the means of the tokens and of their squares, each of shape (..., 4, length)."""
    spreads = np.sqrt((squares - means**2).clip(0))[..., : len(_SPREAD_WEIGHTS), :]
    weights = np.array(_MEAN_WEIGHTS + _SPREAD_WEIGHTS, np.float32)[:, np.newaxis]
    return np.asarray(_unit_length(np.concatenate([means, spreads], axis=-2)) * weights).reshape(*means.shape[:-2], -1)


def _unit_length(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12)))


@cache
def _network(model: str) -> Any:
    try:
        import torch  # noqa: F401
        from transformers import Dinov2Model
    except ImportError:
        raise missing_extra("dinov2", "neural") from None
    try:
        network, report = Dinov2Model.from_pretrained(model, use_safetensors=True, output_loading_info=True)
    except Exception as problem:
        cause = str(problem).partition("\n")[0]
        raise OptionError(f"dinov2: cannot load {model} ({cause}); go online, or give dinov2:model=FOLDER") from problem
    if report["missing_keys"]:  # missing weights would be filled with random numbers
        raise OptionError(f"dinov2: {model} holds another kind of model; give the folder of a DINOv2")
    return network.float().eval()  # a checkpoint may hold half-precision weights
