"""The accuracy and the speed of maps, with default settings, beside scikit-image's features and a random forest.

    python benchmarks/maps.py DATA [SECTION...]

DATA holds outex_mosaics, micrographs, kth_tips and uiuc. The peer is `multiscale_basic_features` with a forest of 50
trees, as in scikit-image's gallery. It computes the features of a marked image only once.
"""

from measuring import row, run, seconds  # isort: skip

import itertools
import sys
from pathlib import Path

import mosaics
import numpy as np
import peers

import spirula

DATA = Path(sys.argv[1])
# The widest blur, and the share of the marks that each tree sees. The first pair is that of scikit-image's gallery.
FORESTS = list(itertools.product((16, 32), (0.05, 0.5)))


def read(folder):
    return [spirula.read_image(path) for path in sorted(folder.iterdir())]


def outex():
    folder = DATA / "outex_mosaics"
    return read(folder / "images"), *(spirula.read_labels(folder / f"{name}.png") for name in ("strokes", "truth"))


def micrograph_set(name):
    return [
        read(DATA / "micrographs" / name / part / kind) for part in ("train", "test") for kind in ("images", "labels")
    ]


def values(model, image, jobs=None):
    return np.asarray(model.map(image, jobs=jobs).label_image())


def strokes():
    """% of pixels right in Outex mosaics, from one stroke a class.

    The columns are ours on all the mosaics, ours on every fifth, and the forest's on those for each of its settings.
    """
    images, marks, truth = outex()
    ours = [100 * np.mean(values(spirula.train(image, annotations=marks), image) == truth) for image in images]
    theirs = [
        100 * np.mean([peers.forest([image], [marks], *settings)(image) == truth for image in images[::5]])
        for settings in FORESTS
    ]
    row(f"{np.mean(ours):.2f}", f"{np.mean(ours[::5]):.2f}", *theirs)


def mean_iou(found, truths):
    found, truth = (np.concatenate([each.ravel() for each in maps]) for maps in (found, truths))
    return np.mean(
        [np.sum((found == n) & (truth == n)) / np.sum((found == n) | (truth == n)) for n in np.unique(truth)]
    )


def micrographs():
    """Mean IoU after training on four label images: ours, and then the forest's for each of its settings."""
    for name in ("super2", "ebc2"):
        images, labels, tests, truths = micrograph_set(name)
        model = spirula.train(images, annotations=labels)
        forests = (peers.forest(images, labels, sigma) for sigma in (8, 16, 32))
        theirs = (mean_iou(map(forest, tests), truths) for forest in forests)
        row(name, mean_iou((values(model, image) for image in tests), truths), *theirs)


def folders():
    """Models of 20 images a class: % of the pixels right and unknown, and the mean and median error in discs' area."""
    for name, seeds in (("kth_tips", range(10, 15)), ("uiuc", range(10, 12))):
        found = {make: [] for make in (mosaics.wavy, mosaics.squares, mosaics.discs)}
        for seed in seeds:
            (model, rest), random = mosaics.train_and_rest(DATA / name, 20, seed), np.random.default_rng(seed)
            for make, _ in itertools.product(found, range(20)):
                image, truth = make(rest, random)
                labels, inner = model.map(image).labels, truth[truth != truth[0, 0]]
                error = abs(np.sum(labels == inner[0]) / len(inner) - 1)
                found[make].append([np.mean(labels == truth), np.mean(labels == -1), error])
        for make, figures in found.items():
            right, unknown, errors = 100 * np.transpose(figures)
            cells = [right.mean(), unknown.mean()]
            if make is mosaics.discs:
                cells += [errors.mean(), np.median(errors)]
            row(name, make.__name__, *cells)


def compare(name, ours, theirs, megapixels=1.0):
    times = np.array(seconds(ours, theirs, budget=4)) / megapixels
    row(name, *times.tolist(), f"{times[1] / times[0]:.1f}×")


def speed():
    """On one core: our seconds, the forest's, and the ratio. Rows that only map give the seconds for each megapixel.

    A model of folders describes windows of each region, so it is slower where there are more regions.
    """
    images, marks, _ = outex()
    first = images[0]
    compare(
        "learn strokes and map 512 × 512",
        lambda: spirula.train(first, annotations=marks, jobs=1).map(first, jobs=1).labels,
        lambda: peers.forest([first], [marks])(first),
    )
    grains, labels, tests, _ = micrograph_set("super2")
    folder_model, rest = mosaics.train_and_rest(DATA / "kth_tips", 20, 10)
    patchwork = mosaics.squares(rest, np.random.default_rng(0), 341)[0]
    forest = peers.forest([first], [marks])
    for name, model, image, peer in (
        ("strokes on textures", spirula.train(first, annotations=marks), np.tile(first, (2, 2)), forest),
        (
            "fine structure",
            spirula.train(grains, annotations=labels),
            np.tile(tests[0], (2, 2)),
            peers.forest(grains, labels),
        ),
        ("folders, 9 regions", folder_model, patchwork, forest),
        (
            "folders, 45 regions",
            folder_model,
            np.block([[mosaics.wavy(rest, np.random.default_rng([i, j]))[0] for i in range(3)] for j in range(3)]),
            forest,
        ),
    ):
        for times in (1, 3):
            large = np.tile(image, (times, times))
            compare(
                f"{name}, {large.size / 1e6:.0f} MP",
                lambda model=model, large=large: model.map(large, jobs=1).labels,
                lambda peer=peer, large=large: peer(large),
                large.size / 1e6,
            )


if __name__ == "__main__":
    run(strokes, micrographs, folders, speed)
