"""The time and memory of mapping huge images, and how much of the time goes on storing and writing the results.

    python benchmarks/huge_map.py [NAME...]

The images are grey, tiled TIFF files. Times are processor time, on one thread.
`memory` takes about a quarter of an hour, and 3 GB in the temporary folder.
"""

import resource
import tempfile
import time
from pathlib import Path
from unittest import mock

import cv2
import imagecodecs
import numpy as np
import tifffile
from measuring import process, row, run

import spirula
import spirula.demo
from spirula.maps.store import PieceStore

PERIOD, TILE = 2048, 512


def textures():
    """Photographs of three textures in wavy patches, and their labels."""
    noise = np.random.default_rng(0).random((3, 10, 10))
    truth = np.argmax([cv2.resize(each, (PERIOD, PERIOD), interpolation=cv2.INTER_CUBIC) for each in noise], axis=0)
    folder = Path(spirula.demo.__file__).parent / "photos"
    photos = [np.tile(spirula.read_image(folder / f"{name}.jpg"), (4, 4)) for name in spirula.demo.TEXTURES]
    return np.choose(truth, photos), np.uint8(truth + 1)


def folders():
    """The same image, for a model of the demo's folders."""
    return textures()[0], None


def particles():
    """A noisy micrograph with about a thousand particles a megapixel, and its labels."""
    random, truth = np.random.default_rng(0), np.ones((PERIOD, PERIOD), np.uint8)
    for _ in range(truth.size // 900):
        cv2.circle(truth, random.integers(PERIOD, size=2).tolist(), int(random.integers(2, 7)), 2, -1)
    image = cv2.GaussianBlur(np.float32([0, 120, 165])[truth], (0, 0), 0.7) + random.normal(0, 14, truth.shape)
    return image.clip(0, 255).astype(np.uint8), truth


def prepare(scene, side, folder):
    """Write a model of the scene, and a tiled TIFF without overviews that repeats it."""
    image, truth = scene()
    if truth is None:
        spirula.demo.write_samples(folder)
        spirula.train(folder / "samples").save(folder / "model")
    else:
        spirula.train(image[:1024, :1024], annotations=truth[:1024, :1024], jobs=1).save(folder / "model")
    starts, count = range(0, PERIOD, TILE), -(-side // TILE)
    packed = [[imagecodecs.zlib_encode(image[y : y + TILE, x : x + TILE].copy()) for x in starts] for y in starts]
    tiles = (packed[y % len(starts)][x % len(starts)] for y in range(count) for x in range(count))
    layout = {"shape": (side, side), "dtype": np.uint8, "tile": (TILE, TILE), "compression": "zlib"}
    tifffile.imwrite(folder / "image.tif", tiles, bigtiff=True, **layout)
    return folder / "model", folder / "image.tif"


def steps(model, image, folder):
    """The map, and the processor's seconds for each step."""
    taken, add = dict.fromkeys(["labelling", "storing", "labels", "regions", "overlay"], 0.0), PieceStore.add

    def timed(step, call, *arguments, **options):
        before = time.process_time()
        result = call(*arguments, **options)
        taken[step] += time.process_time() - before
        return result

    with mock.patch.object(PieceStore, "add", lambda *arguments: timed("storing", add, *arguments)):
        found = timed("labelling", model.map, image, jobs=1)
    taken["labelling"] -= taken["storing"]
    timed("labels", found.save_labels, folder / "labels.tif")
    timed("regions", found.save_regions, folder / "regions.geojson")
    timed("overlay", lambda: found.overlay().save(folder / "map.jpg"))
    return found, taken


def shares():
    """Seconds for labelling, storing, the label TIFF, GeoJSON and the overlay, and the share of the last four."""
    for scene in (textures, particles):
        for side in (2000, 10_000):
            with tempfile.TemporaryDirectory() as scratch:
                path, image = prepare(scene, side, Path(scratch))
                model = spirula.load_model(path)
                steps(model, scene()[0][:256, :256], Path(scratch))  # Imports and compiling are not counted.
                found, taken = steps(model, image, Path(scratch))
                share = 1 - taken["labelling"] / sum(taken.values())
                size = f"{side**2 / 1e6:.0f} MP", f"{len(found.regions):,} regions"
                row(scene.__name__, *size, *taken.values(), f"{share:.0%}")


def memory():
    """`spirula map -j 1` with the labels, GeoJSON and the overlay, on 2 gigapixels, as a whole process."""
    for scene in (textures, particles, folders):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            inputs, regions = prepare(scene, 44_800, folder), folder / "regions.geojson"
            outputs = "--labels", folder / "labels.tif", "--regions", regions, "-o", folder / "map.jpg"
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            _, peak = process("spirula", "map", *inputs, *outputs, "-j", 1, XDG_STATE_HOME=scratch)
            taken = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            with regions.open("rb") as lines:
                count = sum(1 for _ in lines) - 2
            row(scene.__name__, f"{count:,} regions", f"{taken:.0f} s of the processor", f"{peak:,.0f} MB at most")


if __name__ == "__main__":
    run(shares, memory)
