"""How far a default model can be trusted: with rare classes, foreign images, a worse camera and new specimens.

    python benchmarks/trust.py DATA [NAME...]

DATA holds kth_tips, kth_tips2b, uiuc, eurosat and wang, each with a folder for each class. A NAME is one of the
functions that take `data`, and all of them run by default.
"""

import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from edits import jpeg
from PIL import Image

import spirula
from spirula.images.labels import gather

SEEDS = 10


@cache
def load(folder):
    """The images as arrays, their labels, and their names."""
    found = gather(folder)
    images = np.empty(len(found), object)
    images[:] = [spirula.read_image(path) for path in found.images]
    return images, np.array(found.labels), [Path(path).name for path in found.images]


def draw(labels, sizes, random):
    """Random indices of `sizes[name]` images of each class, and the indices of the other images of those classes."""
    learnt = np.concatenate([random.permutation(np.flatnonzero(labels == name))[:n] for name, n in sizes.items()])
    return learnt, random.permutation(np.setdiff1d(np.flatnonzero(np.isin(labels, list(sizes))), learnt))


def trained(folder, size, seed, left_out=0):
    """A model, then the other images of its classes with their labels, then the images of the classes left out."""
    (images, labels, _), random = load(folder), np.random.default_rng(seed)
    known = random.permutation(np.unique(labels))[left_out:]
    learnt, rest = draw(labels, dict.fromkeys(known, size), random)
    model = spirula.train(list(images[learnt]), labels[learnt])
    return model, images[rest[:500]], labels[rest[:500]], images[~np.isin(labels, known)]


def rates(model, images, labels=None):
    """The per cent that are right, and that are unknown."""
    found = model.predict(list(images))
    return 100 * np.mean(np.array([each.label for each in found]) == labels), 100 * np.mean([e.unknown for e in found])


def rare(data):
    """Each class in turn has few training images, while the others have many."""
    for name, few, many in (("kth_tips", 5, 40), ("eurosat", 3, 60)):
        (images, labels, _), figures = load(data / name), []
        for seed, chosen in enumerate(classes := np.unique(labels)):
            learnt, rest = draw(labels, dict.fromkeys(classes, many) | {chosen: few}, np.random.default_rng(seed))
            equal = np.concatenate([learnt[labels[learnt] == each][:few] for each in classes])
            own, others = rest[labels[rest] == chosen][:100], rest[labels[rest] != chosen][:300]
            lopsided, balanced = (spirula.train(list(images[each]), labels[each]) for each in (learnt, equal))
            tests = (lopsided, own), (balanced, own), (lopsided, others)
            figures.append(np.ravel([rates(model, images[each], labels[each]) for model, each in tests]))
        print(
            "{}, a class of {} among classes of {}: {:.1f}% right, {:.1f}% unknown; if all had so few {:.1f}%, {:.1f}%;"
            " the other classes {:.1f}%, {:.1f}%".format(name, few, many, *np.mean(figures, axis=0))
        )


def photographs(data):
    """A model of textures should mark everyday photographs as unknown."""
    for name in ("kth_tips", "uiuc"):
        figures = []
        for seed in range(SEEDS // 2):
            model, images, labels, _ = trained(data / name, 5, seed)
            figures.append([rates(model, load(data / "wang")[0][seed::3])[1], rates(model, images, labels)[1]])
        print("{}, 5 a class: {:.1f}% of Wang unknown, {:.1f}% of its own".format(name, *np.mean(figures, axis=0)))


def unseen_classes(data):
    """Classes that were left out of training should be marked unknown."""
    for name, left_out in (("kth_tips", 2), ("uiuc", 5)):
        figures = []
        for seed in range(SEEDS):
            model, images, labels, others = trained(data / name, 20, seed, left_out)
            figures.append([rates(model, others)[1], rates(model, images, labels)[1]])
        caught, alarms = np.mean(figures, axis=0)
        print(f"{name}, {left_out} classes left out: {caught:.1f}% of them unknown, {alarms:.1f}% of the others")


def recompressed(image, random):
    return np.asarray(jpeg(Image.fromarray(image), 70))


def cropped(image, random):
    top, left = random.integers(np.maximum(np.array(image.shape[:2]) - 79, 1))
    return image[top : top + 80, left : left + 80]


CHANGES = {
    "none": lambda image, random: image,
    "JPEG 70": recompressed,
    "blur 1": lambda image, random: cv2.GaussianBlur(image, (0, 0), 1),
    "noise 4": lambda image, random: np.rint(image + random.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8),
    "half size": lambda image, random: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "double size": lambda image, random: cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC),
    "80-pixel crop": cropped,
}
CHANGES |= {
    f"{first}, then {second}": lambda image, random, a=first, b=second: CHANGES[b](CHANGES[a](image, random), random)
    for first, second in (("blur 1", "noise 4"), ("half size", "JPEG 70"))
}


def camera(data):
    """Test images are degraded or resized, as another camera might leave them."""
    for name in ("kth_tips", "uiuc", "eurosat"):
        figures = []
        for seed in range(SEEDS // 2):
            (model, images, labels, _), random = trained(data / name, 20, seed), np.random.default_rng(seed)
            changed = ([change(image, random) for image in images[:300]] for change in CHANGES.values())
            figures.append([rates(model, each, labels[:300]) for each in changed])
        for change, (right, unknown) in zip(CHANGES, np.mean(figures, axis=0), strict=True):
            print(f"{name}, 20 a class, {change}: {right:.1f}% right, {unknown:.1f}% unknown")


def mixtures(data):
    """An image that is half one class and half another should not get a confident label."""
    for name in ("kth_tips", "uiuc"):
        model, images, labels, _ = trained(data / name, 20, 0)
        halves = [
            np.hstack([left[:, : left.shape[1] // 2], right[:, left.shape[1] // 2 :]])
            for left, right, is_mixed in zip(images, images[1:], labels[:-1] != labels[1:], strict=False)
            if is_mixed and left.shape == right.shape
        ]
        found = model.predict(halves)
        sure, named = np.mean([(each.confidence > 0.9, each.reason == "mixture") for each in found], axis=0)
        print(f"{name}, halves of two classes: {sure:.1%} above 0.9, {named:.1%} called a mixture")


def specimens(data):
    """With no groups named, the accuracy that training expects beside the accuracy on a new specimen."""
    (images, labels, names), figures = load(data / "kth_tips2b"), []
    for sample in "abcd":
        tested = np.array([name[2] == sample for name in names])
        model = spirula.train(list(images[~tested]), labels[~tested])
        figures.append([100 * model.report.accuracy, *rates(model, images[tested], labels[tested])])
    print("kth_tips2b, no groups named: expects {:.1f}%; gets {:.1f}%, {:.1f}% unknown".format(*np.mean(figures, 0)))


def adding(data):
    """A model that grew by `add`, beside one that was trained on the same images at once."""
    for name, size in (("kth_tips", 6), ("eurosat", 100)):
        (images, labels, _), figures = load(data / name), []
        for seed in range(SEEDS // 2):
            learnt, rest = draw(labels, dict.fromkeys(np.unique(labels), size), np.random.default_rng(seed))
            first = learnt[: 7 * size : 2]
            later, rest = np.setdiff1d(learnt, first), rest[:1000]
            grown = spirula.train(list(images[first]), labels[first]).add(list(images[later]), labels[later])
            models = grown, spirula.train(list(images[learnt]), labels[learnt])
            figures.append(np.ravel([rates(model, images[rest], labels[rest]) for model in models]))
        print(
            "{}, {} a class: added to {:.1f}% right, {:.1f}% unknown; trained anew {:.1f}%, {:.1f}%".format(
                name, size, *np.mean(figures, axis=0)
            )
        )


if __name__ == "__main__":
    functions = rare, photographs, unseen_classes, camera, mixtures, specimens, adding
    measures = {each.__name__: each for each in functions}
    for chosen in sys.argv[2:] or measures:
        measures[chosen](Path(sys.argv[1]))
