"""The accuracy and the speed of inspection, with default settings, beside PatchCore and the nearest DINOv2 patch.

    python benchmarks/inspection.py DATA [SECTION...]

DATA holds aitex, dagm and magnetic_tile, in the layout of MVTec AD. AITEX's figures are the means of its four fabrics.
The sections `dinov2`, `patchcore`, `dino_patches` and `rivals_speed` need the extra `neural`.
"""

from measuring import process, row, run, seconds  # isort: skip

import itertools
import sys
import tempfile
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from skimage.feature import local_binary_pattern

import spirula
from spirula.evaluate.inspection_layout import find_categories
from spirula.evaluate.inspection_scores import FIGURES, pooled, score_category

DATA = Path(sys.argv[1])
SETS = ("aitex", "dagm", "magnetic_tile")
FABRIC = DATA / "aitex" / "fabric01"
STRIP_WIDTH, STRIP_LENGTH = 4096, 100_000


def read(folder):
    return [spirula.read_image(path) for path in sorted(folder.iterdir())]


def figures(result, count=None):
    return [f"{getattr(result, name):.3f}" for name in FIGURES[:count]]


def accuracy():
    """Image AUROC, pixel AUROC, AUPRO, and the shares of flaws located, of false alarms, and of flaws detected."""
    for name in SETS:
        row(name, *figures(spirula.evaluate_inspection(DATA / name, jobs=1)))


def dinov2():
    """The figures of `accuracy`, with descriptor="dinov2"."""
    for name in SETS:
        row(name, *figures(spirula.evaluate_inspection(DATA / name, descriptor="dinov2", jobs=1)))


def rival_rows(rival, *settings):
    """Print a row for each way to score a rival's distances. The network runs only once for all of them."""
    from inspection_peers import RIMS, RULES, Found

    for name in SETS:
        scores = {way: [] for way in itertools.product(RIMS, RULES)}
        for category in find_categories(DATA / name):
            rival.learn(read(category.good_images()))
            found = [rival.inspect(spirula.read_image(case.image)) for case in category.cases]
            for way, own in scores.items():
                own.append(score_category(category, (Found(each.distances, each.shape, *way) for each in found)))
        for (rim, rule), own in scores.items():
            row(name, *settings, f"rim {rim}", rule, *figures(pooled(own), 4))


def patchcore():
    """PatchCore on ResNet-18: image AUROC, pixel AUROC, AUPRO and the share located, for each of its settings."""
    from inspection_peers import PatchCore

    rival_rows(PatchCore(256), "256 × 256")
    rival_rows(PatchCore(), "own size")


def dino_patches():
    """The nearest DINOv2-small patch: the figures of `patchcore`."""
    from inspection_peers import DinoPatches

    rival_rows(DinoPatches())


def speed():
    """On one core and 256 × 256: ms for a verdict, with its heat map too, and for scikit-image's LBP; s to learn 20."""
    good, tests = read(FABRIC / "train" / "good"), read(FABRIC / "test" / "good")[:1] + read(FABRIC / "test" / "defect")
    inspector = spirula.train_inspector(good, jobs=1)
    for name, image in (("good", tests[0]), ("flawed", max(tests, key=lambda each: inspector.inspect(each)[0].score))):
        inspect = partial(inspector.inspect, [image], jobs=1)
        calls = inspect, lambda inspect=inspect: inspect()[0].heat, partial(local_binary_pattern, image, 8, 1)
        row(name, *(1000 * each for each in seconds(*calls, budget=4)))
    row("learning", *seconds(partial(spirula.train_inspector, good, jobs=1)))


def rivals_speed():
    """On one core and 256 × 256: ms for one image with its heat map, and s to learn 20."""
    from inspection_peers import DinoPatches, PatchCore

    good, image = read(FABRIC / "train" / "good"), read(FABRIC / "test" / "good")[0]
    methods = {
        name: (partial(spirula.train_inspector, descriptor=descriptor, jobs=1), our_heat)
        for name, descriptor in (("default", None), ("dinov2", "dinov2"))
    }
    for name, rival in (("PatchCore", PatchCore()), ("DINOv2 patches", DinoPatches())):
        methods[name] = rival.learn, type(rival).inspect
    times = seconds(*(partial(inspect, learn(good), image) for learn, inspect in methods.values()), budget=8)
    for (name, (learn, _)), taken in zip(methods.items(), times, strict=True):
        row(name, 1000 * taken, *seconds(partial(learn, good)))


def our_heat(inspector, image):
    return inspector.inspect([image], jobs=1)[0].heat


def write_strip(folder):
    """A model, and a TIFF in strips, as a line-scan camera gives. Its fabric is mirrored, to hide the seams."""
    good = read(FABRIC / "train" / "good")
    side = len(good[0])
    bands = [np.pad(each, ((0, side), (0, STRIP_WIDTH - side)), "symmetric") for each in good]
    spirula.train_inspector([band[:, : 2 * side] for band in bands]).save(folder / "model")
    count, rest = divmod(STRIP_LENGTH, 2 * side)
    strips = [imagecodecs.zlib_encode(bands[0])] * count + [imagecodecs.zlib_encode(bands[0][:rest])]
    layout = {"shape": (STRIP_LENGTH, STRIP_WIDTH), "dtype": np.uint8, "rowsperstrip": 2 * side, "compression": "zlib"}
    tifffile.imwrite(folder / "strip.tif", iter(strips), **layout)
    return folder / "model", folder / "strip.tif"


def strip():
    """`spirula inspect -j 1` on 4,096 × 100,000 pixels, as a whole process: seconds, and the peak megabytes."""
    with tempfile.TemporaryDirectory() as scratch:
        inputs = write_strip(folder := Path(scratch))
        for name, outputs in (
            ("the verdict", []),
            ("and a page", ["--html", folder / "page.html"]),
            ("and the heat as TIFF", ["--heat", folder / "heat.tif"]),
        ):
            row(name, *process("spirula", "inspect", *inputs, *outputs, "-j", 1, XDG_STATE_HOME=scratch))


if __name__ == "__main__":
    run(accuracy, dinov2, patchcore, dino_patches, speed, rivals_speed, strip)
