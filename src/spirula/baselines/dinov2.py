"""The pretrained network DINOv2, as the extra ``neural``.

It finds what *is* alike, where `photo` finds what looks alike.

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
_SIDE, _KEPT = 224, 224 / 256
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255
_MEAN_WEIGHTS, _SPREAD_WEIGHTS = (0.26, 0.26, 0.26, 0.2), (0.5, 0.5, 0.5)  # by depth; the last spread adds nothing
_PATCH_WEIGHT = 5.0  # in classifying. A search for like things does better with the class token ahead.
_WINDOW_PATCHES = 8  # along a window's side
_PASS_WINDOWS = 4  # along a side of what goes through the network at once, whose time grows faster than the area
_busy = threading.Lock()  # PyTorch has threads of its own; ours only read files meanwhile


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
        return self._width * (1 + self._has_patches * len(_MEAN_WEIGHTS + _SPREAD_WEIGHTS))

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
        return tuple(self.parts)[:1]

    @property
    def has_own_windows(self) -> bool:
        return self._has_patches

    @property
    def window_pixels(self) -> int:
        return _WINDOW_PATCHES * PATCH * self._has_patches

    @property
    def _has_patches(self) -> bool:
        return self.revision > 1

    @property
    def _width(self) -> int:
        named = _HUB_NAME.fullmatch(self.model)
        return _SIZES[named[1]] if named else int(_network(self.model).config.hidden_size)

    def compute(self, image: Array, mask: Array | None) -> Array:
        """The network's input, with a fourth plane for the mask."""
        image, mask = cut_out(image, mask)
        (height, width), side = image.shape[:2], _KEPT * min(image.shape[:2])
        box = (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2
        covered = np.ones((_SIDE, _SIDE), np.float32)
        if mask is not None:
            plane = Image.fromarray(mask.astype(np.float32))
            covered = np.asarray(plane.resize((_SIDE, _SIDE), Image.Resampling.BOX, box))
        return np.dstack([_input(isolated(image, mask), (_SIDE, _SIDE), box), covered])

    def finish(self, computed: list[Array]) -> list[Array]:
        if not computed:
            return []
        inputs = np.stack(computed)
        scenes, patches = self._run(inputs[..., :3])
        if not self._has_patches:
            return list(scenes[:, np.newaxis])
        # The small constant gives every patch a share where the crop has missed the mask.
        weights = inputs[..., 3].reshape(len(inputs), -1, PATCH, _SIDE // PATCH, PATCH).mean(axis=(2, 4)) ** 2 + 1e-6
        weights /= weights.sum(axis=(1, 2), keepdims=True)
        means, squares = (np.einsum("nyx,nyxdv->ndv", weights, each) for each in (patches, patches**2))
        return list(np.concatenate([scenes, _pooled(means, squares)], axis=-1)[:, np.newaxis])

    def patches(self, image: Array, zoom: float = 1.0) -> Array:
        """The tokens of an 8-bit image, in one pass, with the shape (patch rows, patch columns, 4 depths, values).

        The image is enlarged by about `zoom`, to a whole number of patches, which thus divide it evenly.
        """
        height, width = (max(round(side * zoom / PATCH), 1) * PATCH for side in image.shape[:2])
        return np.asarray(self._run(_input(image, (width, height))[np.newaxis])[1][0])

    def window_views(self, image: Array, windows: Sequence[Window], side: int, groups: Array) -> Array:
        if not self._has_patches:
            return super().window_views(image, windows, side, groups)
        owners = np.full(image.shape[:2], -1, np.int32)
        for number, window in enumerate(windows):
            owners[window.box][window.mask] = number
        image, owners = image[box := bounds_of(owners >= 0)], owners[box]
        sums = np.zeros((2, len(windows), len(_MEAN_WEIGHTS), self._width))
        edges = (cell_edges(length, -(-length // (_PASS_WINDOWS * side))) for length in image.shape[:2])
        for rows, columns in itertools.product(*map(itertools.pairwise, edges)):
            piece = slice(*rows), slice(*columns)
            if len(present := np.setdiff1d(owners[piece], -1)):
                patches = self.patches(image[piece], self.window_pixels / side)
                planes = (Image.fromarray((owners[piece] == number).astype(np.float32)) for number in present)
                weights = np.array([plane.resize(patches.shape[1::-1], Image.Resampling.BOX) for plane in planes])
                weights *= owners[piece].size / weights[0].size
                sums[:, present] += np.tensordot(weights, patches), np.tensordot(weights, patches**2)
        shares = groups / (groups @ [each.area for each in windows])[:, np.newaxis]
        means, squares = (np.tensordot(shares, each, 1).astype(np.float32) for each in sums)
        return np.pad(_pooled(means, squares), ((0, 0), (self._width, 0)))[:, np.newaxis]

    def _run(self, inputs: Array) -> tuple[Array, Array]:
        """The class tokens at unit length, and the grids of patch tokens."""
        with _busy:
            network = _network(self.model)
            import torch

            with torch.inference_mode():
                found = network(pixel_values=torch.from_numpy(inputs).permute(0, 3, 1, 2), output_hidden_states=True)
                layers = [
                    found.hidden_states[-(-depth * network.config.num_hidden_layers // 4)] for depth in range(1, 5)
                ]
                patches = network.layernorm(torch.stack(layers, dim=2)[:, 1:]).numpy()
        shape = len(inputs), inputs.shape[1] // PATCH, inputs.shape[2] // PATCH, *patches.shape[2:]
        return _unit(found.pooler_output.numpy()), patches.reshape(shape)


def _input(image: Array, size: tuple[int, int], box: tuple[float, float, float, float] | None = None) -> Array:
    picture = Image.fromarray(rgb_bytes(np.ascontiguousarray(image))).resize(size, Image.Resampling.BICUBIC, box)
    return np.asarray((np.asarray(picture) - _MEAN) / _DEVIATION)


def _pooled(means: Array, squares: Array) -> Array:
    """From the means of tokens and of their squares, whose last axes are the depths and the values."""
    spreads = np.sqrt((squares - means**2).clip(0))[..., : len(_SPREAD_WEIGHTS), :]
    weights = np.array(_MEAN_WEIGHTS + _SPREAD_WEIGHTS, np.float32)[:, np.newaxis]
    return np.asarray(_unit(np.concatenate([means, spreads], axis=-2)) * weights).reshape(*means.shape[:-2], -1)


def _unit(vectors: Array) -> Array:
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
    if report["missing_keys"]:  # they would be random
        raise OptionError(f"dinov2: {model} holds another kind of model; give the folder of a DINOv2")
    return network.float().eval()  # a checkpoint may hold half-precision weights
