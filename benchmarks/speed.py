"""Time every descriptor, classifier and metric, beside each peer. One core, unless a section says otherwise.

    python benchmarks/speed.py [SECTION...]

The images are real photographs, tiled to 640 × 480 grey pixels unless a row says otherwise, or to 384 × 256 in colour
for `photo` and `dbc-haar-hog`. A row that compares gives the work, our milliseconds, the peer, its milliseconds and
the ratio.
"""

from measuring import peak_megabytes, picture, process, row, run, seconds, variants, write_files

# isort: split
import hashlib
import tempfile
import time
import timeit
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import mahotas
import numpy as np
import peers
import tifffile
from PIL import Image
from skimage import feature, filters
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline

import spirula
from spirula.descriptors.catalogue import NAMES
from spirula.estimators import LRC, Describer

warnings.filterwarnings("ignore", "Applying `local_binary_pattern`")
GREY, COLOR, SMALL, LARGE = picture(480, 640), picture(256, 384, True), picture(332, 32)[300:], picture(3000, 4000)
FORMS = {
    "8-bit": GREY,
    "16-bit": GREY.astype(np.uint16) * 257,
    "float32": GREY / np.float32(255),
    "float64": GREY / 255,
}
FORMS |= {"32 × 32": SMALL, "12 megapixels": LARGE}


def compare(work, ours, peer, theirs, budget=1):
    ours()
    mine, other = seconds(ours, theirs, budget=budget)
    row(work, 1000 * mine, peer, 1000 * other, f"{other / mine:.3g}×")


def of(spec, image, mask=None):
    return partial(spirula.descriptor(spec), image, mask)


def headline():
    """The main descriptors.

    OpenCV's HOG has the same cells and blocks as ours, but it also weights and interpolates its votes.
    """
    histogram, codes = partial(peers.lbp_histogram, GREY), partial(feature.local_binary_pattern, P=8, R=1)
    compare("`lbp` histogram", of("lbp", GREY), "scikit-image LBP and `bincount`", histogram)
    compare("`lbp` histogram", of("lbp", GREY), "mahotas", partial(mahotas.features.lbp, GREY, 1, 8))
    compare("`s4lbp`", of("s4lbp", GREY), "scikit-image LBP and `bincount`", histogram)
    compare("`hog()`", partial(spirula.hog, GREY), "scikit-image", partial(feature.hog, GREY))
    compare("`hog()`", partial(spirula.hog, GREY), "OpenCV", partial(peers.opencv_hog(GREY.shape), GREY))
    compare(
        "`dbc-haar-hog`",
        of("dbc-haar-hog", COLOR),
        "NumPy, PyWavelets, scikit-image",
        partial(peers.dbc_haar_hog, COLOR),
    )
    compare("`texture`", of("texture", GREY), "one scikit-image LBP", partial(codes, GREY))
    compare("`photo`", of("photo", COLOR), "one scikit-image LBP, one channel", partial(codes, COLOR[..., 1].copy()))
    if find_spec("transformers"):
        compare("`texture`", of("texture", GREY), "`dinov2`", of("dinov2", GREY))


def drop_ins():
    """`local_binary_pattern` and `hog`, for several data types, sizes and arguments."""
    cases = [(name, (8, 1, "default")) for name in FORMS]
    cases += [(name, (8 * radius, radius, "uniform")) for name in ("8-bit", "16-bit", "float64") for radius in (2, 3)]
    cases += [("8-bit", each) for each in ((8, 1, "uniform"), (8, 2.7, "nri_uniform"), (12, 1.5, "ror"), (8, 1, "var"))]
    for name, arguments in cases:
        ours, theirs = (partial(module.local_binary_pattern, FORMS[name], *arguments) for module in (spirula, feature))
        compare(f"`local_binary_pattern{arguments}`, {name}", ours, "scikit-image", theirs)
    for name, image in (*list(FORMS.items())[1:], ("colour", COLOR)):
        ours, theirs = (
            partial(each.hog, image, channel_axis=-1 if image.ndim == 3 else None) for each in (spirula, feature)
        )
        compare(f"`hog()`, {name}", ours, "scikit-image", theirs)
    for name in ("32 × 32", "12 megapixels"):
        compare(
            f"`hog()`, {name}",
            partial(spirula.hog, FORMS[name]),
            "OpenCV",
            partial(peers.opencv_hog(FORMS[name].shape), FORMS[name]),
        )


def classic():
    """GLCM, Haralick and Gabor features.

    The matrices are symmetric, of 256 levels. `glcm_map` has a window of 15 and 32 levels, and scikit-image's time for
    it is scaled up from every 300th window. OpenCV filters in separable passes where it can.
    """
    for name, image in (("", GREY), (", 32 × 32", SMALL), (", 12 megapixels", LARGE)):
        ours, theirs = (partial(peers.six_properties, module, image) for module in (spirula, feature))
        compare(f"Four matrices and six properties{name}", ours, "scikit-image", theirs)
        compare(
            f"`haralick`{name}", partial(spirula.haralick, image), "mahotas", partial(mahotas.features.haralick, image)
        )
    oblique = {"theta": 0.5, "sigma_x": 3, "sigma_y": 7}
    for name, kind, options in (
        ("", "float64", {}),
        (", float32", "float32", {}),
        (", oblique oval", "float64", oblique),
    ):
        ours, theirs = (partial(module.gabor, FORMS[kind], 0.1, **options) for module in (spirula, filters))
        compare(f"`gabor`, frequency 0.1{name}", ours, "scikit-image", theirs)
        compare(f"`gabor`, frequency 0.1{name}", ours, "OpenCV", peers.opencv_gabor(FORMS[kind], 0.1, **options))
    # The peer would take minutes, so it is timed on every 300th window.
    levels, spacing = GREY // 8, 300
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(levels, 7), (15, 15)).reshape(-1, 15, 15)[::spacing]
    for names in (peers.PROPERTIES, ["contrast"]):
        (ours := partial(spirula.glcm_map, levels, 15, 32, names, jobs=1))()
        mine, some = seconds(
            ours, lambda names=names: [peers.six_properties(feature, each, 32, names) for each in windows]
        )
        row(
            f"`glcm_map`, {len(names)} of them",
            1e3 * mine,
            "scikit-image",
            1e3 * some * spacing,
            f"{some * spacing / mine:.0f}×",
        )


def descriptors():
    """Every descriptor: ms for 32 × 32, for 640 × 480 as 8-bit, 16-bit, float, colour and masked, and for 50 MP.

    The last column is the memory in MB that the 50 megapixels take beyond the image's own.
    """
    huge, disc = picture(6000, 8400), np.hypot(*(np.indices(GREY.shape) - 240)) < 200
    cases = [(SMALL,), (GREY,), (FORMS["16-bit"],), (FORMS["float32"],), (picture(480, 640, True),), (GREY, disc)]
    unusual = ("lbp:grid=8", "lbp:radius=3.3,points=12,mapping=u2", "s4lbp:points=16,mapping=u2")
    for spec in (*(name for name in NAMES if name not in ("custom-lbp", "dinov2")), *unusual):
        descriptor = spirula.descriptor(spec).fit(list(variants(8, (160, 120))))
        with spirula.threads.allowing(1):
            times = [1000 * seconds(partial(descriptor, *case), budget=0.1)[0] for case in cases]
            row(
                f"`{spec}`",
                *times,
                1000 * seconds(partial(descriptor, huge))[0],
                round(peak_megabytes(partial(descriptor, huge))),
            )


def metrics():
    """`nearest` finds 20 of 20,000 float32 vectors of 1,024 values, for each of some queries.

    FAISS is timed with and without BLAS, and the quicker counts. NumPy is given the database's norms, and neither sorts
    its results nor guards against rounding. SciPy and scikit-learn only compute the distances. For a single query,
    all of them wait for memory.
    """
    database = np.random.default_rng(0).dirichlet(np.ones(1024), 20_000).astype(np.float32)
    cases = [("chi2", 100), ("l1", 100), ("canberra", 100), ("l1", 1), *(("l2", n) for n in (1, 10, 130, 1000))]
    for metric, count in cases:
        queries = 0.6 * database[:count] + 0.4 * database[-count:]
        ours = partial(spirula.nearest, queries, database, 20, metric, 1)
        rivals = peers.searches(queries, database, 20, metric)
        ours()
        mine, *others = seconds(ours, *(search for _, search in rivals), budget=2)
        for name in dict(rivals):
            best = min(time for (each, _), time in zip(rivals, others, strict=True) if each == name)
            row(f"`nearest`, {metric}, {count:,} at once", 1000 * mine, name, 1000 * best, f"{best / mine:.3g}×")


def classifiers():
    """Every classifier: ms to describe with `s4lbp`, train on 500 images of 64 × 64 in 25 classes, and label 500."""
    images, labels = list(variants(1000, (64, 64))), np.arange(500) % 25

    def ours(spec):
        return spirula.train(images[:500], labels, "s4lbp", spec, jobs=1).predict(images[500:], jobs=1)

    def pipeline(estimator):
        return make_pipeline(Describer("s4lbp", jobs=1), estimator).fit(images[:500], labels).predict(images[500:])

    for spec in ("lrc", "lrc:alpha=0", "nn", "mean", "svm", "lda"):
        row(f"`train` and `predict`, `{spec}`, with calibration", 1000 * seconds(partial(ours, spec))[0])
    for estimator in (LRC(), LRC(alpha=0), KNeighborsClassifier(1), NearestCentroid()):
        with warnings.catch_warnings(action="ignore"):
            row(f"`Describer` and `{estimator}`", 1000 * seconds(partial(pipeline, estimator))[0])


def gain(work, call, budget=15):
    """The median gain of a second thread over paired runs, since the best times of a busy machine mislead here."""
    call(2)
    pairs, started = [], time.perf_counter()
    while len(pairs) < 5 or time.perf_counter() - started < budget:
        pairs.append([timeit.timeit(partial(call, jobs), number=1) for jobs in (1, 2)])
    one, two = np.transpose(pairs)
    row(work, 1000 * np.median(one), 1000 * np.median(two), f"{np.median(one / two):.2f}×")


def threads():
    """The work, its ms on one thread and on two, and the gain. These are medians of paired runs.

    Hashing shares nothing between threads, so it shows how much the second core had to give during the run. The JPEG
    files are enlargements, which are unusually quick to decode.
    """
    cv2.setNumThreads(2)  # as users have it; `jobs=1` limits it again
    blocks = [bytes(10**7)] * 20
    gain("Hashing", lambda jobs: list(spirula.threads.in_order(hashlib.sha3_256, blocks, jobs)))
    with tempfile.TemporaryDirectory() as scratch:
        paths = sorted(write_files(Path(scratch), 400, (640, 480)).glob("*/*"))
        for spec in ("s4lbp", "texture", "photo"):
            gain(f"`{spec}`, 400 JPEG files", partial(spirula.describe, paths, spec))
        compare(
            "`s4lbp`, those files",
            partial(spirula.describe, paths, "s4lbp", 1),
            "decoding them with Pillow",
            lambda: [np.asarray(Image.open(path)).shape for path in paths],
        )
    for spec in ("s4lbp", "texture", "photo"):
        gain(f"`{spec}`, 50 megapixels of colour", partial(spirula.describe, [picture(6000, 8400, True)], spec))
    cv2.setNumThreads(1)


def cluster():
    """Two Dask workers beside one, each with a single thread."""
    from distributed import Client

    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "set_as_default": False,
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        Client(n_workers=1, **options) as one,
        Client(n_workers=2, **options) as two,
    ):
        describe = partial(spirula.describe, write_files(Path(scratch), 1000, (640, 480)), "texture")
        compare(
            "`texture`, 1,000 files, two workers",
            partial(describe, client=two),
            "one worker",
            partial(describe, client=one),
        )


def rasters():
    """A tile of 512 × 512 from a gigapixel TIFF, beside tifffile reading and decoding that tile.

    A raster opens and checks its file at each read, which shows only where the tiles are uncompressed.
    """
    side, tile = 32_768, picture(512, 512, color=True)
    with tempfile.TemporaryDirectory() as folder:
        for coding in ("jpeg", "zlib", "zstd", None):
            path, pixels = Path(folder, f"{coding}.tif"), tile if coding else tile[..., 1].copy()
            tifffile.imwrite(path, pixels, tile=(512, 512), compression=coding)
            with tifffile.TiffFile(path) as file:
                page = file.pages.first
                file.filehandle.seek(page.dataoffsets[0])
                encoded = file.filehandle.read(page.databytecounts[0])
            shape, tiles = (side, side, *pixels.shape[2:]), (encoded for _ in range((side // 512) ** 2))
            tifffile.imwrite(path, tiles, shape=shape, dtype=np.uint8, tile=(512, 512), compression=coding)
            with tifffile.TiffFile(path) as file:
                read = partial(spirula.open_image(path).read, (5120, 10_240, 5632, 10_752))
                compare(f"`read`, {coding or 'uncompressed grey'}", read, "tifffile", partial(decode_tile, file, 1290))
            row("opening it, ms", 1e3 * seconds(partial(open_anew, path))[0])
            path.unlink()


def decode_tile(file, number):
    page = file.pages.first
    file.filehandle.seek(page.dataoffsets[number])
    encoded = file.filehandle.read(page.databytecounts[number])
    return page.decode(encoded, number, jpegtables=page.jpegtables)


def open_anew(path):
    path.touch()  # otherwise the file's parsed header would come from a cache
    return spirula.open_image(path)


def commands():
    """Seconds and peak MB of whole processes, on every core.

    The 10 and the 1,000 files are 640 × 480, and the 100,000 are 64 × 64. All are overlapping crops of six photographs,
    which is a hard case for `duplicates`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        model, folder = Path(scratch, "model"), Path(scratch)
        row("`--help`", *process("spirula", "--help"))
        row("`demo`, with compiling", *process("spirula", "demo", NUMBA_CACHE_DIR=scratch))
        row("`demo`", *process("spirula", "demo", NUMBA_CACHE_DIR=scratch))
        for count, side in ((10, (640, 480)), (1000, (640, 480)), (100_000, (64, 64))):
            files, index = write_files(folder / str(count), count, side, 5), folder / f"{count}.index"
            cases = {"describe -d s4lbp": (files, "-o", folder / "a.npz"), "index": (files, "--index", index)}
            cases["search"] = (files / "0/0.jpg", "--index", index)
            if count <= 1000:
                cases |= {"train": (files, "-o", model), "predict": (model, files), "map": (model, files / "0/0.jpg")}
                cases |= {
                    "duplicates": ("--index", index),
                    "evaluate retrieve": (files,),
                    "evaluate classify": (files,),
                }
            for command, arguments in cases.items():
                if count == 10:  # the first run of each may compile
                    process("spirula", *command.split(), *arguments)
                    if command in ("index", "duplicates"):
                        index.unlink()
                    if command == "duplicates":
                        process("spirula", "index", *cases["index"])
                row(f"`{command}`, {count:,} files", *process("spirula", *command.split(), *arguments))
        for name in ("texture", "photo"):
            cold = {"NUMBA_CACHE_DIR": str(folder / name)}
            row(f"first use of `{name}`", *process("spirula", "describe", folder / "10", "-d", name, **cold))


if __name__ == "__main__":
    run(headline, drop_ins, classic, descriptors, metrics, classifiers, threads, cluster, rasters, commands)
