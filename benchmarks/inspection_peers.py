"""Small versions of two published inspectors. Each scores a patch by its distance from a bank of good patches.

Roth and others, "Towards total recall in industrial anomaly detection", 2022 (PatchCore).
Damm and others, "AnomalyDINO: boosting patch-based few-shot anomaly detection with DINOv2", 2025.
"""

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional
from transformers import Dinov2Model

torch.set_num_threads(1)
torch.set_grad_enabled(False)

BANK = 2048
MEAN, DEVIATION = 255 * np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
# Each paper scores an image by one of these, and the benchmark tries both on both.
RULES = {
    "worst patch": np.max,
    "worst 1%": lambda distances: np.sort(distances, axis=None)[-max(distances.size // 100, 1) :].mean(),
}
# A network's padding makes the outermost patches odd. PatchCore's own crop leaves out two rows of them.
RIMS = (0, 1, 2)


class Found:
    """A rival's result for one image, with the attributes of an `Inspection` that the evaluation reads.

    The patches within `rim` of the border take the distances of their inner neighbours.
    """

    defective = False  # Neither paper sets a threshold from good images alone.

    def __init__(self, distances, shape, rim=0, rule="worst patch"):
        inner = distances[rim : -rim or None, rim : -rim or None]
        self.distances, self.shape, self.score = distances, shape, RULES[rule](inner)
        self.heat = cv2.GaussianBlur(cv2.resize(np.pad(inner, rim, "edge"), shape[::-1]), (0, 0), 4)

    def read_heat(self, box):
        return self.heat[box[1] : box[3], box[0] : box[2]]


class NearestPatch:
    def learn(self, images):
        """The bank is a greedy coreset, chosen in a random projection as PatchCore's is."""
        patches = torch.cat([self.patches(image).flatten(0, 1) for image in images])
        projected = patches @ torch.randn(patches.shape[1], 128, generator=torch.Generator().manual_seed(0))
        lengths, nearest, chosen = projected.square().sum(1), torch.full((len(patches),), torch.inf), [0]
        while len(chosen) < min(BANK, len(patches)):
            nearest = nearest.minimum(lengths + lengths[chosen[-1]] - 2 * (projected @ projected[chosen[-1]]))
            chosen.append(int(nearest.argmax()))
        self.bank = patches[chosen]
        return self

    def inspect(self, image):
        patches = self.patches(image)
        distances = torch.cdist(patches.flatten(0, 1), self.bank).amin(1).reshape(patches.shape[:2]).numpy()
        return Found(distances, image.shape[:2])


def network_input(image, size):
    rgb = image if image.ndim == 3 else np.dstack([image] * 3)
    pixels = torch.from_numpy((rgb - MEAN) / DEVIATION).permute(2, 0, 1)[None]
    return functional.interpolate(pixels, size, mode="bicubic", antialias=True)


class PatchCore(NearestPatch):
    """The second and third stages of ResNet-18, on a square of `side` pixels or else at the image's own size."""

    def __init__(self, side=None):
        self.side, self.weights = side, load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def patches(self, image):
        x = network_input(image, (self.side, self.side) if self.side else image.shape[:2])
        x = functional.max_pool2d(self.layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        stages = []
        for stage, stride in ((1, 1), (2, 2), (3, 2)):
            x = self.block(self.block(x, f"layer{stage}.0", stride), f"layer{stage}.1", 1)
            stages.append(x)
        second, third = (functional.avg_pool2d(each, 3, 1, 1, count_include_pad=False) for each in stages[1:])
        third = functional.interpolate(third, second.shape[2:], mode="bilinear")
        # Without unit length, the strongest responses of these weights drown the rest.
        return functional.normalize(torch.cat([second, third], 1))[0].permute(1, 2, 0)

    def block(self, x, name, stride):
        inner = self.layer(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        shortcut = x if stride == 1 else self.layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return (self.layer(inner, f"{name}.conv2", f"{name}.bn2", 1) + shortcut).relu()

    def layer(self, x, convolution, norm, stride):
        kernel = self.weights[f"{convolution}.weight"]
        statistics = (self.weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2), *statistics)


class DinoPatches(NearestPatch):
    """The last tokens of DINOv2-small at unit length, with the image's shorter side brought to 448 pixels."""

    def __init__(self):
        self.network = Dinov2Model.from_pretrained("facebook/dinov2-small", use_safetensors=True).eval()

    def patches(self, image):
        rows, columns = (round(32 * side / min(image.shape[:2])) for side in image.shape[:2])
        tokens = self.network(pixel_values=network_input(image, (14 * rows, 14 * columns))).last_hidden_state
        return functional.normalize(tokens[0, 1:], dim=1).reshape(rows, columns, -1)
