"""How well the index searches, finds pieces, lists duplicates and makes groups.

    python benchmarks/searching.py DATA SCRATCH [SECTION...]

DATA holds the sets that docs/accuracy.md names. SCRATCH keeps the indexes between runs.
"""

from measuring import row, run

# isort: split
import shutil
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
from edits import EDITS, piece_of, save_copy, three_edits
from PIL import Image
from sklearn.metrics import normalized_mutual_info_score

import spirula

DATA, SCRATCH = map(Path, sys.argv[1:3])


def opened(name, details=False):
    stem = f"{name}-details" if details else name
    index = spirula.Index(SCRATCH / f"{stem}.index", details=details)
    index.update(DATA / name)
    return index


def retrieval():
    """Mean average precision of the first 100 hits, without the query: in plain order, re-ranked, and with details."""
    for name in ("holidays", "wang", "kth_tips", "uiuc", "fmd"):
        with opened(name) as index, opened(name, details=True) as detailed:
            paths = index.paths()
            queries = [path for path in paths if path.stem.endswith("00")] if name == "holidays" else paths[::3]
            sizes, cells = Counter(path.parent for path in paths), []
            for searched, rerank in ((index, False), (index, None), (detailed, None)):
                averages, firsts = [], []
                for query in queries:
                    hits = [hit.path for hit in searched.search(query, 101, rerank=rerank) if hit.path != query]
                    ranks = np.flatnonzero([hit.parent == query.parent for hit in hits[:100]]) + 1
                    averages.append((np.arange(1, len(ranks) + 1) / ranks).sum() / (sizes[query.parent] - 1))
                    firsts.append(((ranks < 20).sum() + 1) / 20)
                cells.append(f"{np.mean(averages):.3f} (precision at 20: {np.mean(firsts):.3f})")
            row(name, *cells)


def is_in_place(hit, path, centre):
    return hit.path == path and np.abs(np.reshape(hit.box, (2, 2)).mean(axis=0) - centre).max() < 8


def pieces_found(index, random, count=300):
    """The share of pieces whose first hit is the right image and position, and the share refused as featureless."""
    first = plain = 0
    for path in random.choice(index.paths(), count):
        piece, centre = piece_of(spirula.read_image(path), random)
        try:
            first += any(is_in_place(hit, path, centre) for hit in index.find(piece)[:1])
        except spirula.SpirulaError:
            plain += 1
    return first / count, plain / count


def pieces():
    """% of 300 pieces that are found, % refused as featureless, and % of 300 from another set that get any hit."""
    for name, other in (
        ("wang", "holidays"),
        ("holidays", "wang"),
        ("kth_tips", "uiuc"),
        ("uiuc", "kth_tips"),
        ("fmd", "wang"),
    ):
        random, strays = np.random.default_rng(1), 0
        with opened(name, details=True) as index, opened(other) as elsewhere:
            for path in random.choice(elsewhere.paths(), 300):
                with suppress(spirula.SpirulaError):
                    strays += bool(index.find(piece_of(spirula.read_image(path), random)[0]))
            row(name, *(100 * each for each in pieces_found(index, random)), strays / 3)


def plant(paths, folder, random, each=40):
    """For each kind of edit, the originals and their copies."""
    planted = {}
    for kind, edit in {**EDITS, "three edits": three_edits}.items():
        planted[kind] = []
        for number, path in enumerate(random.choice(paths, each, replace=False)):
            original = Image.fromarray(spirula.read_image(path))
            planted[kind].append((path, save_copy(edit(original, random), folder / f"{kind} {number}", random)))
    return planted


def duplicates():
    """% of planted copies in their original's group, % of groups led by an original, and groups of two originals."""
    row("", *EDITS, "three edits", "original first", "other groups")
    for name in ("kth_tips", "wang", "holidays", "uiuc", "fmd"):
        shutil.rmtree(folder := SCRATCH / f"planted-{name}", ignore_errors=True)
        folder.mkdir()
        with spirula.Index(folder / "index") as index:
            index.update(DATA / name)
            planted = plant(index.paths(), folder, np.random.default_rng(1))
            index.update(folder)
            groups = index.duplicates()
        keeper = {path: group[0] for group in groups for path in group}
        found = [[keeper.get(copy, 0) == keeper.get(path) for path, copy in pairs] for pairs in planted.values()]
        source = {copy: path for pairs in planted.values() for path, copy in pairs}
        mixed = [group for group in groups if len({source.get(path, path) for path in group}) > 1]
        firsts = 100 * float(np.mean([group[0] not in source for group in groups]))
        row(name, *(100 * np.mean(found, axis=1)).tolist(), firsts, len(mixed))
        for group in mixed:
            print("   ", *(path.name for path in group))


def agreement(found):
    """The normalised mutual information between the groups and the folders that their images lie in."""
    classes = [path.parent.name for group in found for path in group]
    numbers = [number for number, group in enumerate(found) for _ in group]
    return normalized_mutual_info_score(classes, numbers)


def groups():
    """Normalised mutual information given the number of classes. Then the number chosen, its NMI, and the outliers."""
    for name in ("wang", "kth_tips", "uiuc", "fmd"):
        with opened(name) as index:
            told, chosen = index.groups(len({path.parent for path in index.paths()})), index.groups()
        row(name, agreement(told), len(chosen), agreement(chosen), len(chosen.odd))


if __name__ == "__main__":
    SCRATCH.mkdir(exist_ok=True)
    run(retrieval, pieces, duplicates, groups)
