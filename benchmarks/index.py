"""The index at scale. FOLDER holds photographs, and SCRATCH keeps about 20 GB of work between runs.

python benchmarks/index.py FOLDER SCRATCH [SECTION...]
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
from functools import cache
from pathlib import Path

import faiss
import numpy as np

import spirula
from spirula.images.folders import find_images
from spirula.search import shortlist, vectors

FOLDER, SCRATCH = map(Path, sys.argv[1:3])
MILLION, BATCH = 1_000_000, 2000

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


def million():
    """one query among a million photo vectors, on one core"""
    with spirula.Index(SCRATCH / "million.index") as index:
        fill(index)
        np.save(SCRATCH / "queries.npy", queries := described(MILLION, 200))
        flat = faiss.IndexFlatL2(index.descriptor.size)
        flat.codes.resize(MILLION * flat.code_size)  # so that it never grows by copying
        flat.codes.resize(0)
        for block in vectors.blocks(index._store):
            flat.add(block.matrix)
        found = [[int(hit.path.name) for hit in index.search_vector(query, rerank=False)] for query in queries]
        row(
            "share of the exact top 20",
            float(np.mean([np.isin(*pair) for pair in zip(found, flat.search(queries, 20)[1], strict=True)])),
        )
        exact, plain, reranked = seconds(
            lambda: flat.search(queries[:1], 20),
            lambda: [index.search_vector(query, rerank=False) for query in queries],
            lambda: [index.search_vector(query) for query in queries],
        )
        row("FAISS's exact search, ms", 1000 * exact)
        for name, total in (("ours", plain), ("ours, re-ranked", reranked)):
            row(f"{name}, ms", 1000 * total / len(queries), f"{exact * len(queries) / total:.0f}×")
    row("peak MB of a process that searches", process(SEARCHES, index.path, SCRATCH / "queries.npy")[1])


def files(count):
    folder = SCRATCH / f"files-{count}"
    return folder if folder.exists() else write_files(folder, count, (128, 96), count // 500)


def building():
    """ms an image on every core, and an update with nothing changed"""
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


def whole_process():
    """seconds of spirula search on FOLDER, and of importing sklearn.svm"""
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
    """100 kills at random moments"""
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
    run(million, building, whole_process, kills)
