"""Timing, test images and table rows for the benchmarks. Import it first, because it limits libraries to one thread.

A time is the best of several warm calls through the public interface. The test images are real photographs.
"""

import os

USUAL_ENVIRONMENT = dict(os.environ)
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import cv2
import numpy as np

import spirula.demo

cv2.setNumThreads(1)
PHOTOS = [spirula.read_image(path) for path in sorted(Path(spirula.demo.__file__).parent.glob("photos/*.jpg"))]


def picture(height, width, color=False):
    """The demo's grey photographs, or its colour ones, tiled to any size."""
    axes = 3 if color else 2
    strip = np.hstack([photo[:300, :450] for photo in PHOTOS if photo.ndim == axes])
    repeats = (height // 300 + 1, width // strip.shape[1] + 1, 1)[:axes]
    return np.ascontiguousarray(np.tile(strip, repeats)[:height, :width])


def seconds(*calls, budget=0.6):
    """The best time of each call, in seconds. The calls take turns, so that a busy machine slows them all alike.

    They run for at least `budget` seconds, and for at least three rounds, or two if a round takes a second or more.
    """
    best, started, rounds = np.full(len(calls), np.inf), time.perf_counter(), 0
    while rounds < (3 if best.sum() < 1 else 2) or time.perf_counter() - started < budget:
        for number, call in enumerate(calls):
            for _ in range(1 if best[number] > 0.003 else 5):
                before = time.perf_counter()
                call()
                best[number] = min(best[number], time.perf_counter() - before)
        rounds += 1
    return best.tolist()


def peak_megabytes(call):
    """The peak memory that NumPy and Python allocate during the call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def process(*arguments, **environment):
    """The seconds and the peak megabytes of a new Python process, whose threads are not limited.

    The first argument is "spirula", for the command line, or else Python code. The rest are passed on to it.
    """
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
    code, *rest = arguments
    if code == "spirula":
        code = "import spirula.cli; spirula.cli.main()"
    started = time.perf_counter()
    command = [sys.executable, "-c", report + code, *map(str, rest)]
    done = subprocess.run(command, env=USUAL_ENVIRONMENT | environment, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, int(done.stdout.rpartition("VmHWM:")[2].split()[0]) / 1e3


def variants(count, side, seed=0, sources=PHOTOS):
    """Seeded crops of real photographs, resized to `side` (width, height), and randomly mirrored and relit."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        source = sources[random.integers(len(sources))]
        height, width = (np.array(source.shape[:2]) * random.uniform(0.3, 1, 2)).astype(int)
        top, left = random.integers(np.array(source.shape[:2]) - (height, width) + 1)
        crop = cv2.resize(source[top : top + height, left : left + width], side)
        yield cv2.convertScaleAbs(crop[:, :: random.choice([1, -1])], alpha=random.uniform(0.7, 1.2))


def write_files(folder, count, side, classes=10):
    """Write `variants` as JPEG files, spread evenly over one sub-folder for each class."""
    for number, image in enumerate(variants(count, side)):
        (folder / str(number % classes)).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / str(number % classes) / f"{number}.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, 85])
    return folder


def row(*cells):
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(_cell_text, cells)), "|", flush=True)


def _cell_text(cell):
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:.3g}" if cell < 999.5 else f"{cell:,.0f}"


def run(*sections):
    """Run the sections that the command line names, or all of them. Each one's docstring is printed as its heading."""
    named = [section for section in sections if section.__name__ in sys.argv[1:]]
    for section in named or sections:
        print(f"\n{section.__name__}: {section.__doc__}")
        section()
