"""What training and predicting cost beside describing, on one core.

    python benchmarks/training.py DATA [NAME...]

DATA holds kth_tips2b, with a folder for each class.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from measuring import process, row, run, seconds, variants

import spirula
from spirula.images.labels import gather


def costs():
    """Seconds with default settings, for random files of KTH-TIPS2-b, which are 200 × 200 and in colour.

    The classes of the 180 images are unbalanced. A model that uses colour has a second classifier for grey images,
    which adds about 9 MB to its file.
    """
    found = gather(Path(sys.argv[1], "kth_tips2b"))
    order = np.random.default_rng(0).permutation(len(found))
    few, many, asked = found.take(order[:180]), found.take(order[:1800]), found.take(order[-600:]).images
    models = []
    small, large, described = seconds(
        lambda: spirula.train(few, jobs=1),
        lambda: models.append(spirula.train(many, jobs=1)),
        lambda: spirula.describe(many.images, jobs=1),
    )
    row("`train`, 1,800 images", large, "describing them", described, f"{large / described:.2f}×")
    row("`train`, 1,800 images", large, "180 images", small, f"{large / small:.2f}×")
    times = seconds(lambda: models[0].predict(asked, jobs=1), lambda: spirula.describe(asked, jobs=1), budget=20)
    row("`predict`, 600 images", times[0], "describing them", times[1], f"{times[0] / times[1]:.2f}×")
    with tempfile.TemporaryDirectory() as scratch:
        models[0].save(path := Path(scratch, "model"))
        row("That model's file", f"{path.stat().st_size / 1e6:.1f} MB")


def large_sets():
    """`spirula train` on images of 64 × 64, as a whole process on every core."""
    sources = [spirula.read_image(path) for path in gather(Path(sys.argv[1], "kth_tips2b")).images[::4]]
    for count, classes in ((20_000, 10), (6000, 1000)):
        with tempfile.TemporaryDirectory() as scratch:
            for label in range(classes):
                Path(scratch, "images", str(label)).mkdir(parents=True)
                own = sources[label * len(sources) // classes : (label + 1) * len(sources) // classes]
                for number, image in enumerate(variants(count // classes, (64, 64), label, own)):
                    cv2.imwrite(str(Path(scratch, "images", str(label), f"{number}.png")), image)
            taken, peak = process("spirula", "train", Path(scratch, "images"), "-o", model := Path(scratch, "model"))
            sizes = f"{peak:,.0f} MB at most", f"a file of {model.stat().st_size / 1e6:.0f} MB"
            row(f"{count:,} images in {classes:,} classes", f"{taken:.0f} s", *sizes)


if __name__ == "__main__":
    run(costs, large_sets)
