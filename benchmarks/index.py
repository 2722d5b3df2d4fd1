"""The index at scale. FOLDER holds photographs, and SCRATCH keeps about 25 GB of work between runs.

    python benchmarks/index.py FOLDER SCRATCH [SECTION...]

The figures in docs/performance.md are for Caltech-101 as FOLDER.
"""

from measuring import process, row, run, seconds, variants, write_files

# isort: split
import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import cv2
import faiss
import numpy as np
from edits import piece_of, save_copy, three_edits
from PIL import Image

import spirula
from spirula.images.eight_bit import grey_bytes, rgb_bytes
from spirula.images.folders import find_images
from spirula.search import shortlist, vectors
from spirula.search.details.points import Points

FOLDER, SCRATCH = map(Path, sys.argv[1:3])
MILLION, BATCH = 1_000_000, 2000
FAISS_LAYOUTS = ("PCA256,IVF2048,SQ8", "PCAR256,IVF2048,PQ128x4fs")

SEARCHES = """
import sys, numpy, spirula
with spirula.Index(sys.argv[1]) as index:
    for query in numpy.load(sys.argv[2]):
        index.search_vector(query)
"""


@cache
def photographs():
    return [spirula.read_image(path) for path in find_images(FOLDER)]


def described(seed, count=BATCH):
    return spirula.describe(variants(count, (256, 196), seed, photographs()), "photo", jobs=1)


def fill(index):
    """A million vectors of real crops go straight into the file, which spares writing a million images."""
    store = index._store
    store.rows("INSERT OR IGNORE INTO folders VALUES (1, x'2e', x'2e', '')")
    seeds = range(len(index) // BATCH, MILLION // BATCH)
    with ProcessPoolExecutor() as pool:
        for seed, matrix in zip(seeds, pool.map(described, seeds), strict=True):
            with store.transaction(write=True):
                for number, vector in enumerate(matrix, seed * BATCH):
                    vectors.add(store, name := str(number).encode(), vector)
                    store.rows("INSERT INTO images VALUES (1, ?, '', last_insert_rowid())", name)
    shortlist.refresh(store)


def tuned_faiss(layout, flat, queries, recall, wanted):
    """The quickest setting that finds the `wanted` share. Like ours, it then computes exact distances."""
    matrix = faiss.rev_swig_ptr(flat.get_xb(), flat.ntotal * flat.d).reshape(-1, flat.d)
    faiss.omp_set_num_threads(os.cpu_count())
    (rough := faiss.index_factory(flat.d, layout)).train(matrix[:: MILLION // 100_000].copy())
    for first in range(0, MILLION, 50_000):
        rough.add(matrix[first : first + 50_000])
    faiss.omp_set_num_threads(1)
    refined = faiss.IndexRefine(rough, flat)

    def search(lists, factor):
        faiss.extract_index_ivf(rough).nprobe, refined.k_factor = lists, factor
        return [refined.search(query[np.newaxis], 20)[1][0] for query in queries]

    found = []
    for factor in (2, 3, 5, 10, 20, 40):
        for lists in (16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256, 384):
            if (share := recall(search(lists, factor))) >= wanted:
                found.append((*seconds(partial(search, lists, factor)), lists, factor, share))
                break
    _, lists, factor, share = min(found)
    row(layout, f"nprobe={lists}", f"k_factor={factor}", "share of the exact top 20", share)
    return partial(search, lists, factor)


def million():
    """One query at a time among a million `photo` vectors of crops, on one core.

    Each FAISS index gets the quickest setting that reaches our recall on the same 200 queries.
    """
    with spirula.Index(SCRATCH / "million.index") as index:
        fill(index)
        np.save(SCRATCH / "queries.npy", queries := described(MILLION, 200))
        flat = faiss.IndexFlatL2(index.descriptor.size)
        flat.codes.resize(MILLION * flat.code_size)  # so that it never grows by copying
        flat.codes.resize(0)
        for block in vectors.blocks(index._store):
            flat.add(block.matrix)
        truth = flat.search(queries, 20)[1]

        def recall(found):
            return float(np.mean([np.isin(*pair) for pair in zip(found, truth, strict=True)]))

        def ours(**options):
            return [[int(hit.path.name) for hit in index.search_vector(query, **options)] for query in queries]

        row("share of the exact top 20", wanted := recall(ours(rerank=False)))
        rivals = [tuned_faiss(layout, flat, queries, recall, wanted) for layout in FAISS_LAYOUTS]
        exact, *totals = seconds(
            lambda: flat.search(queries[:1], 20), lambda: ours(rerank=False), ours, *rivals, budget=20
        )
        row("FAISS's exact search, ms", 1000 * exact)
        for name, total in zip(("ours", "ours, re-ranked", *FAISS_LAYOUTS), totals, strict=True):
            row(f"{name}, ms", 1000 * total / len(queries), f"{exact * len(queries) / total:.0f}× the exact search")
    row("peak MB of a process that searches", process(SEARCHES, index.path, SCRATCH / "queries.npy")[1])


def files(count):
    folder = SCRATCH / f"files-{count}"
    return folder if folder.exists() else write_files(folder, count, (128, 96), count // 500)


def building():
    """Indexing files of 128 × 96 on every core, in ms an image. Then an update with nothing changed, beside `stat`."""
    for count in (10_000, 100_000):
        (path := SCRATCH / f"{count}.index").unlink(missing_ok=True)
        folder = files(count)
        with spirula.Index(path) as index:
            started = time.perf_counter()
            index.update(folder)
            row(f"{count:,} files", 1000 * (time.perf_counter() - started) / count)

    def walk():
        return [os.stat(os.path.join(top, name)).st_size for top, _, names in os.walk(folder) for name in names]

    with spirula.Index(path) as index:
        update, bare = seconds(lambda: index.update(folder), walk)
    row("unchanged, s", update, "a bare walk", bare, f"{update / bare:.2f}×")


def write_collages(seed):
    """A thousand pictures, each of four crops so that no two are alike, and copies of ten of them."""
    (folder := SCRATCH / "collages" / str(seed)).mkdir(parents=True, exist_ok=True)
    crops, random = variants(4000, (400, 300), seed, photographs()), np.random.default_rng(seed)
    for number in range(1000):
        (x, y), quarters = random.integers((100, 75), (300, 225)), [rgb_bytes(next(crops)) for _ in range(4)]
        picture = quarters[0]
        picture[:y, x:], picture[y:, :x], picture[y:, x:] = (
            quarters[1][-y:, x:],
            quarters[2][y:, -x:],
            quarters[3][y:, x:],
        )
        Image.fromarray(picture).save(path := folder / f"{number}.jpg", quality=85)
        if number % 100 == 0:
            save_copy(three_edits(Image.fromarray(spirula.read_image(path)), random), folder / f"{number}-copy", random)


def collages():
    """The folder of 100,000 collages and 1,000 copies, each with three edits. It is written on first use."""
    if not (SCRATCH / "collages/99/999.jpg").exists():
        with ProcessPoolExecutor() as pool:
            list(pool.map(write_collages, range(100)))
    return SCRATCH / "collages"


def duplicates():
    """Seconds and peak MB for 100,000 collages of 400 × 300 and 1,000 edited copies, on every core."""
    (path := SCRATCH / "collages.index").unlink(missing_ok=True)
    row("index", *process("spirula", "index", collages(), "--index", path))
    for call in ("duplicates", "duplicates again"):
        row(call, *process("spirula", "duplicates", "--index", path))
    row("groups", *process("spirula", "groups", "--index", path))
    with spirula.Index(path) as index:
        sources = [{(each.parent, each.stem.removesuffix("-copy")) for each in group} for group in index.duplicates()]
    row("right groups", sum(len(each) == 1 for each in sources), "others", sum(len(each) > 1 for each in sources))


def finding():
    """`find` of 200 pieces among those collages, in an index with details."""
    random, times, found = np.random.default_rng(0), [], 0
    with spirula.Index(SCRATCH / "details.index", details=True) as index:
        index.update(collages())
        paths = random.choice(index.paths(), 200)
        for path in paths:
            piece, started = piece_of(spirula.read_image(path), random)[0], time.perf_counter()
            found += path in [hit.path for hit in index.find(piece)]
            times.append(1000 * (time.perf_counter() - started))
        row("% found", found / 2, "ms: median, 95th percentile", *np.percentile(times, [50, 95]).tolist())
        row("a search, ms", 50 * seconds(lambda: [index.search(path) for path in paths[:20]])[0])
        row("kB an image, all told", index.path.stat().st_size / len(index) / 1000)
    Image.fromarray(piece).save(SCRATCH / "piece.png")
    row("spirula find: s, MB", *process("spirula", "find", SCRATCH / "piece.png", "--index", index.path))


def details():
    """The keypoints of an image of FOLDER, on one core: our ms, the ms of OpenCV's SIFT for as many, and our kB."""
    greys = [grey_bytes(each) for each in photographs()[:200]]
    found = [Points.of(each, each.shape) for each in greys]
    sift = cv2.SIFT.create(int(np.median([len(each.codes) for each in found])))
    ours, theirs = seconds(
        lambda: [Points.of(each, each.shape).pack() for each in greys],
        lambda: [sift.detectAndCompute(each, None) for each in greys],
    )
    row(
        1000 * ours / len(greys),
        1000 * theirs / len(greys),
        float(np.mean([len(each.pack()) for each in found])) / 1000,
    )


def whole_process():
    """Seconds for `spirula search` on FOLDER as a whole process, for importing sklearn.svm, and their ratio."""
    process("spirula", "index", FOLDER, "--index", path := SCRATCH / "photos.index")
    search = ("spirula", "search", find_images(FOLDER)[0], "--index", path)
    ours, theirs = seconds(lambda: process(*search), lambda: process("import sklearn.svm"), budget=12)
    row(ours, theirs, f"{ours / theirs:.2f}×")


UPDATE = """
import sys, spirula
with spirula.Index(sys.argv[1]) as index:
    print(len(index), flush=True)
    index.update(sys.argv[2], progress=lambda *step: print(len(index), flush=True))
"""


def kills():
    """Kill an update at 100 random moments, and count the indexes that are damaged or have lost finished work."""
    path, random, damaged, lost = SCRATCH / "killed.index", np.random.default_rng(0), 0, 0
    for kill in range(100):
        if kill % 20 == 0:
            for old in SCRATCH.glob("killed.index*"):
                old.unlink()
        with subprocess.Popen([sys.executable, "-c", UPDATE, path, files(10_000)], stdout=subprocess.PIPE) as update:
            time.sleep(random.uniform(0.2, 1.5))
            update.kill()
            finished = max(map(int, update.stdout.read().split()), default=0)
        with spirula.Index(path) as index, closing(sqlite3.connect(path)) as database:
            damaged += database.execute("PRAGMA integrity_check").fetchone() != ("ok",)
            lost += len(index) < finished
    row("damaged", damaged, "with finished work lost", lost)


if __name__ == "__main__":
    SCRATCH.mkdir(exist_ok=True)
    run(million, building, duplicates, finding, details, whole_process, kills)
