"""Verify the GPU code on a GPU, then time it beside one CPU core.

pip install -e ".[gpu,test]" && python benchmarks/gpu.py
"""

from measuring import picture, process, row, run, seconds

# isort: split
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from numba import config, cuda

import spirula


def compare(spec, images, **options):
    """Print the speed on one core, on all cores, and on the GPU with the images first on the host and then there.

    The CPU is timed on only some of the images. A list of images is timed only from the host.
    """
    describe = partial(spirula.describe, descriptor=spec)
    few, more = images[:8], images[:128]
    core, cores = seconds(partial(describe, few, jobs=1), partial(describe, more), budget=0.3)
    inputs = [images] if isinstance(images, list) else [images, cuda.to_device(images)]
    gpu = seconds(*(partial(describe, each, device="cuda", **options) for each in inputs), budget=1)
    what = [f"{len(images)} × {images[0].shape} {images[0].dtype}", *(f"{k}={v}" for k, v in options.items())]
    each_image = np.array([core / len(few), cores / len(more), *np.divide(gpu, len(images))])
    pixels = np.mean([image.shape[0] * image.shape[1] for image in images])
    row(spec, ", ".join(what), *(pixels / each_image / 1e9), each_image[0] / each_image[-1])


def tests():
    """Check the GPU's results against the CPU's."""
    subprocess.run([sys.executable, "-m", "pytest", Path(__file__).parents[1] / "tests/test_gpu.py"], check=True)


def stacks():
    """Gigapixels a second on one core, on all, on the GPU with and without the upload; and its speed-up on one core."""
    large, small = np.stack([picture(2048, 2048)] * 256), np.stack([picture(480, 640)] * 1024)
    for spec, images in (("lbp", large), ("s4lbp", large), ("lbp", small), ("texture", small)):
        compare(spec, images)
    compare("texture", small, jobs=1)
    compare("texture", small / np.float32(255))
    compare("texture", np.stack([picture(480, 640, color=True)] * 1024))


def singles():
    """The same, for images on the host that cannot be stacked."""
    for spec in ("lbp", "texture"):
        compare(spec, [picture(480, 640)])
        compare(spec, [picture(height, 640) for height in range(430, 530)])


def first_call():
    """The seconds of a process that describes one image: compiling, from the disk's cache, and on the CPU."""
    for spec in ("lbp", "texture"):
        code = f"import numpy, spirula; spirula.describe([numpy.eye(480, dtype='u1')], {spec!r}, device={{!r}})"
        with tempfile.TemporaryDirectory() as cache:
            on_gpu = [process(code.format("cuda"), NUMBA_CACHE_DIR=cache)[0] for _ in range(2)]
        row(spec, *on_gpu, min(process(code.format("cpu"))[0] for _ in range(2)))


def nearest():
    """256 queries among 200,000 vectors of 1,024 values: ms on the GPU, and its speed-up on one core (timed on 10%)."""
    database = np.random.default_rng(0).random((200_000, 1024), np.float32)
    on_device = cuda.to_device(database)
    for metric in ("l1", "l2", "canberra", "chi2"):
        search = partial(spirula.nearest, database[:256], metric=metric, jobs=1)
        gpu, core = seconds(partial(search, on_device, device="cuda"), partial(search, database[:20_000]))
        row(metric, gpu * 1e3, 10 * core / gpu)


if __name__ == "__main__":
    if config.ENABLE_CUDASIM or not cuda.is_available():
        sys.exit("this needs a CUDA GPU")
    print(cuda.get_current_device().name)
    run(tests, stacks, singles, first_call, nearest)
