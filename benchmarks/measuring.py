"""What the benchmarks share. Import it first: it keeps every library to one thread."""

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
    """Real photographs, tiled to any size."""
    sources = [photo[:300, :450] for photo in PHOTOS if photo.ndim == 2 + color]
    row = np.hstack(sources)
    return np.ascontiguousarray(
        np.tile(row, (height // 300 + 1, width // row.shape[1] + 1, 1)[: row.ndim])[:height, :width]
    )


def seconds(*calls, budget=0.6):
    """The best time of each call. They take turns, so that all meet the same noise."""
    best, started, rounds = np.full(len(calls), np.inf), time.perf_counter(), 0
    while rounds < 2 + (best.sum() < 1) or time.perf_counter() - started < budget:
        for number, call in enumerate(calls):
            for _ in range(1 if best[number] > 0.003 else 5):
                before = time.perf_counter()
                call()
                best[number] = min(best[number], time.perf_counter() - before)
        rounds += 1
    return best.tolist()


def peak_megabytes(call):
    """Of NumPy's and Python's allocations."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def process(*arguments, **environment):
    """The seconds and the peak megabytes of a Python process, with its usual threads."""
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
    code, *rest = ("import spirula.cli; spirula.cli.main()", *arguments[1:]) if arguments[0] == "spirula" else arguments
    started = time.perf_counter()
    command = [sys.executable, "-c", report + code, *map(str, rest)]
    done = subprocess.run(command, env=USUAL_ENVIRONMENT | environment, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, int(done.stdout.rpartition("VmHWM:")[2].split()[0]) / 1e3


def variants(count, side, seed=0, sources=PHOTOS):
    """Seeded crops of real photographs, turned, scaled and lit anew."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        source = sources[random.integers(len(sources))]
        height, width = (np.array(source.shape[:2]) * random.uniform(0.3, 1, 2)).astype(int)
        top, left = random.integers(np.array(source.shape[:2]) - (height, width) + 1)
        crop = cv2.resize(source[top : top + height, left : left + width], side)
        yield cv2.convertScaleAbs(crop[:, :: random.choice([1, -1])], alpha=random.uniform(0.7, 1.2))


def write_files(folder, count, side, classes=10):
    for number, image in enumerate(variants(count, side)):
        (folder / str(number % classes)).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / str(number % classes) / f"{number}.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, 85])
    return folder


def row(*cells):
    print(
        "|",
        " | ".join(
            f"{cell:.3g}"
            if isinstance(cell, float) and cell < 999.5
            else f"{cell:,.0f}"
            if isinstance(cell, float)
            else str(cell)
            for cell in cells
        ),
        "|",
        flush=True,
    )


def run(*sections):
    """The sections that the command line names, or all."""
    for section in sections:
        if section.__name__ in sys.argv[1:] or not set(sys.argv[1:]) & {each.__name__ for each in sections}:
            print(f"\n{section.__name__}: {section.__doc__}")
            section()
