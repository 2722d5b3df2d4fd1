"""Seeded mosaics of held-out texture images, with each pixel's class."""

import numpy as np

import spirula
from spirula.images.labels import gather

SIDE = 340


def train_and_rest(folder, size, seed):
    """A model of `size` images a class, and each class's other images."""
    found, random = gather(folder), np.random.default_rng(seed)
    labels = np.array(found.labels)
    shuffled = [random.permutation(np.flatnonzero(labels == name)) for name in found.classes]
    model = spirula.train(found.take(np.concatenate([each[:size] for each in shuffled])))
    return model, [[found.images[number] for number in each[size:]] for each in shuffled]


def wavy(rest, random, side=SIDE, disc=120):
    """Four quarters with wavy borders, and a disc in the middle."""
    y, x = np.indices((side, side)) - side / 2
    phases = random.uniform(0, 2 * np.pi, 2)
    regions = 2 * (y > 15 * np.sin(x / 25 + phases[0])) + (x > 15 * np.sin(y / 25 + phases[1]))
    regions[np.hypot(x, y) < disc / 2] = 4
    return _fill(regions, random.choice(len(rest), 5, replace=False), rest, random)


def discs(rest, random, side=600, diameter=100):
    """Four discs of one class, which cover about a tenth of another."""
    y, x = np.indices((side, side))
    centres = (np.array(list(np.ndindex(2, 2))) + random.uniform(0.3, 0.7, (4, 2))) * side / 2
    regions = sum(n * (np.hypot(y - row, x - column) < diameter / 2) for n, (row, column) in enumerate(centres, 1))
    return _fill(regions, random.choice(len(rest), 2, replace=False)[[0, 1, 1, 1, 1]], rest, random)


def squares(rest, random, side=200):
    """Three by three, of any classes."""
    y, x = np.indices((3 * side, 3 * side)) // side
    return _fill(3 * y + x, random.integers(len(rest), size=9), rest, random)


def _fill(regions, classes, rest, random):
    """Each region shows one image, which is mirrored where it is too small."""
    image = np.zeros(regions.shape, np.uint8)
    for number, own in enumerate(classes):
        rows, columns = np.nonzero(regions == number)
        photo = np.atleast_3d(spirula.read_image(rest[own][random.integers(len(rest[own]))]))[..., 0]
        positions = rows - rows.min(), columns - columns.min()
        missing = [(0, max(each.max() + 1 - length, 0)) for each, length in zip(positions, photo.shape, strict=True)]
        image[rows, columns] = np.pad(photo, missing, "symmetric")[positions]
    return image, classes[regions]
