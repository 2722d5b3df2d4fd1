"""Find the images that hold a piece. The lists propose images, their points a place, and their pixels decide."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spirula.aliases import Box
from spirula.errors import SpirulaError
from spirula.images.raster import open_image
from spirula.search import roots
from spirula.search.details import storage
from spirula.search.details.matching import Consensus, consensus
from spirula.search.details.pieces import Piece, Sighting
from spirula.search.snapshot import Selection, Snapshot
from spirula.threads import in_order, thread_count

log = logging.getLogger(__name__)

_PROPOSED = 60  # images whose points are matched, beyond twice those wanted
_SLACK = 0.2
_LEAST_WEIGHT = 0.8
_STRONG_WEIGHT = 3  # chance seldom reaches this
_WEAK_TRIES, _STRONG_TRIES = 5, 30  # images that may fail the check of their pixels before the search ends


class Find(NamedTuple):
    path: Path
    box: Box  # in the image's own pixels
    score: float  # the correlation of the piece's details with those in the box


class Candidate(NamedTuple):
    paths: list[str]
    match: Consensus


def propose(snapshot: Snapshot, piece: Piece, k: int, selection: Selection | None) -> list[Candidate]:
    """The likeliest first. Call it in a transaction."""
    ids = snapshot.sharing_points(piece.points, _PROPOSED + 2 * k, selection)
    matches = {n: consensus(piece.points, each, _SLACK) for n, each in storage.by_id(snapshot.store, ids).items()}
    likely = sorted((n for n in matches if matches[n].weight >= _LEAST_WEIGHT), key=lambda n: -matches[n].weight)
    paths = snapshot.paths(np.array(likely, np.int64), selection)
    return [Candidate(own, matches[number]) for number, own in zip(likely, paths, strict=True) if own]


def confirm(snapshot: Snapshot, piece: Piece, candidates: list[Candidate], k: int, jobs: int | None) -> list[Find]:
    """Those whose pixels hold the piece, the best first."""

    def check(candidate: Candidate) -> Sighting | SpirulaError | None:
        try:
            return piece.locate(
                open_image(next(filter(os.path.exists, candidate.paths), candidate.paths[0])), candidate.match
            )
        except SpirulaError as problem:
            return problem

    found: list[Find] = []
    failures = 0
    for candidate, outcome in zip(candidates, in_order(check, candidates, thread_count(jobs)), strict=True):
        is_strong = candidate.match.weight >= _STRONG_WEIGHT
        if isinstance(outcome, Sighting):
            found += [Find(Path(path), *outcome) for path in candidate.paths if os.path.exists(path)]
        else:
            failures += 1
        if isinstance(outcome, SpirulaError):
            roots.require_present(snapshot.store, candidate.paths)
        if isinstance(outcome, SpirulaError) and is_strong:
            log.warning("an image that may hold the piece was not checked: %s", outcome)
        # A few more than those wanted are checked, as the most points need not mean the best likeness.
        if len(found) >= k + _WEAK_TRIES or failures >= (_STRONG_TRIES + k if is_strong else _WEAK_TRIES):
            break
    return sorted(found, key=lambda each: (-each.score, each.path))[:k]
