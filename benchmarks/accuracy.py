"""Accuracy on public data sets, with default settings.

    python benchmarks/accuracy.py DATA [NAME...]

DATA holds uiuc, kth_tips, kth_tips2b, eurosat, fmd, wang and caltech101, each with a folder for each class.
A NAME is one of the functions below. All but `network`, which needs the extra `neural`, run by default.
"""

import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from edits import jpeg
from PIL import Image

import spirula
from spirula.evaluate.classification import ClassificationExperiment
from spirula.images.labels import gather


def show(name, result):
    print(f"{name}: {100 * result.accuracy:.2f} ± {100 * result.deviation:.2f}", flush=True)


def papers(data):
    """The two papers' own methods, on their own data."""
    for name in ("lbp", "s1lbp", "s2lbp", "s4lbp"):
        show(f"UIUC, 20 images, {name}", spirula.evaluate_classification(data / "uiuc", None, name, "lrc:alpha=0"))
    print(f"Wang, dbc-haar-hog: {spirula.evaluate_retrieval(data / 'wang', None, 'dbc-haar-hog').precision:.3f}")


def textures(data, descriptor="texture", splits=10, most=5400):
    """Classification over seeded splits. A set of more than `most` images is thinned evenly first."""
    for name, sizes in (("uiuc", (20, 5)), ("kth_tips", (40, 5)), ("eurosat", (20,)), ("fmd", (50,))):
        found = gather(data / name)
        experiment = ClassificationExperiment(
            found.take(range(0, len(found), math.ceil(len(found) / most))), descriptor
        )
        for size in sizes:
            show(f"{name}, {size} images, {descriptor}", experiment.run([None], size, splits)[0])


def specimens(data):
    """Classification of a new physical specimen. The third letter of a file's name tells which specimen it shows."""
    found = gather(data / "kth_tips2b")
    samples = [Path(path).name[2] for path in found.images]
    result = spirula.evaluate_classification(found.images, found.labels, groups=samples)
    show("kth_tips2b, three samples against the fourth", result)


def network(data):
    """Classification and retrieval with `dinov2`."""
    textures(data, "dinov2", splits=5, most=1080)
    print(f"Wang, dinov2: {spirula.evaluate_retrieval(data / 'wang', None, 'dinov2').precision:.3f}")


def split(found, size, random):
    """A model, and the images that it has not learnt."""
    labels, known = np.array(found.labels), random.permutation(found.classes)
    learnt = np.concatenate([random.permutation(np.flatnonzero(labels == name))[:size] for name in known])
    return spirula.train(found.take(learnt)), found.take(np.setdiff1d(np.arange(len(found)), learnt))


def confidence(data):
    """Calibration: how often the predictions with a confidence of about 0.9 are right."""
    for name in ("uiuc", "kth_tips"):
        found, outcomes = gather(data / name), []
        for seed in range(5):
            model, rest = split(found, 5, np.random.default_rng(seed))
            predictions = model.predict(rest.images)
            outcomes += [(p.confidence, p.label == label) for p, label in zip(predictions, rest.labels, strict=True)]
        near = np.array([outcome for outcome in outcomes if 0.85 <= outcome[0] <= 0.95])
        print(f"{name}, 5 images: of {len(near)} predictions at 0.85 to 0.95, {near[:, 1].mean():.1%} are right")


def photos(data):
    """Retrieval with `photo`."""
    found = gather(data / "caltech101")
    labels = np.array(found.labels)
    first = found.take(np.concatenate([np.flatnonzero(labels == name)[:30] for name in found.classes]))
    for name, images in (("wang", data / "wang"), ("caltech101", first), ("kth_tips", data / "kth_tips")):
        print(f"{name}, precision@20: {spirula.evaluate_retrieval(images).precision:.3f}", flush=True)


EDITS = {
    "half size": lambda picture: picture.resize((picture.width // 2, picture.height // 2)),
    "JPEG quality 40": lambda picture: jpeg(picture, 40),
    "5% off each side": lambda picture: picture.crop(np.outer([0.05, 0.95], picture.size).ravel().tolist()),
    "10% off two sides": lambda picture: picture.crop(np.outer([0.1, 1], picture.size).ravel().tolist()),
}


def copies(data):
    """How often a search with an edited copy finds its original first."""
    for name in ("wang", "caltech101", "uiuc"):
        with tempfile.TemporaryDirectory() as scratch, spirula.Index(Path(scratch, "index")) as index:
            index.update(data / name)
            paths = np.random.default_rng(0).permutation(gather((data / name).resolve()).images)[:300]
            for edit, apply in EDITS.items():
                firsts = [index.search(apply(Image.open(path)), k=1)[0].path for path in paths]
                found = np.mean(
                    [first.read_bytes() == Path(path).read_bytes() for first, path in zip(firsts, paths, strict=True)]
                )
                print(f"{name}, {edit}: the original comes first for {found:.1%}", flush=True)


if __name__ == "__main__":
    measures = {each.__name__: each for each in (papers, textures, specimens, confidence, photos, copies, network)}
    for chosen in sys.argv[2:] or list(measures)[:-1]:
        measures[chosen](Path(sys.argv[1]))
