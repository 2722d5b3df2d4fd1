"""The pretrained network DINOv2, as the extra ``neural``.

It finds what *is* alike, where `photo` finds what looks alike.

As in its own preprocessing, the shorter side is brought to 256 pixels and the central 224 × 224 are kept. The vector
is the class token at unit length. `model` is a folder, or the name of one of the authors' models on Hugging Face, which
is downloaded on first use. Only safetensors weights are read, so neither can run code. With a mask, its bounding box
is described, with the mean colour in the place of the uncovered pixels.

Oquab and others, "DINOv2: learning robust visual features without supervision", 2023.
"""

import os
import re
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.errors import OptionError, missing_extra
from spirula.images.eight_bit import isolated, rgb_bytes
from spirula.images.regions import cut_out

_SIZES = {"small": 384, "base": 768, "large": 1024, "giant": 1536}
_HUB_NAME = re.compile(f"facebook/dinov2-({'|'.join(_SIZES)})")
_SIDE, _KEPT = 224, 224 / 256
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255
_busy = threading.Lock()  # PyTorch has threads of its own; ours only read files meanwhile


@dataclass(frozen=True)
class Dinov2(Descriptor):
    name = "dinov2"
    levels = "bytes"
    reads_outside_mask = False
    sees_layout = True
    model: str = "facebook/dinov2-small"

    def __post_init__(self) -> None:
        if not _HUB_NAME.fullmatch(self.model):
            if not os.path.isdir(self.model):
                raise OptionError(f"dinov2: {self.model} is neither a folder nor a name like facebook/dinov2-small")
            object.__setattr__(self, "model", os.path.abspath(self.model))

    @property
    def size(self) -> int:
        named = _HUB_NAME.fullmatch(self.model)
        return _SIZES[named[1]] if named else int(_network(self.model).config.hidden_size)

    def compute(self, image: Array, mask: Array | None) -> Array:
        picture = Image.fromarray(rgb_bytes(isolated(*cut_out(image, mask))))
        (width, height), side = picture.size, _KEPT * min(picture.size)
        box = (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2
        return np.asarray(
            (np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC, box)) - _MEAN) / _DEVIATION
        )

    def finish(self, computed: list[Array]) -> list[Array]:
        if not computed:
            return []
        with _busy:
            network = _network(self.model)
            import torch

            with torch.inference_mode():
                tokens = network(pixel_values=torch.from_numpy(np.stack(computed)).permute(0, 3, 1, 2)).pooler_output
        return list(torch.nn.functional.normalize(tokens).numpy()[:, np.newaxis])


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
