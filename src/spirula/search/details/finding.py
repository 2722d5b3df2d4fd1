"""Find the images that contain a piece.

The inverted index proposes images, matching their points proposes a location in each, and the pixels there decide.
"""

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
from spirula.search.details.pieces import Location, Piece
from spirula.search.snapshot import Selection, Snapshot
from spirula.threads import in_order, thread_count

log = logging.getLogger(__name__)

_PROPOSED = 60  # points are matched in this many images, plus twice the number wanted
_SLACK = 0.2  # the fraction by which distances between matched points may differ
_LEAST_WEIGHT = 0.8  # an image whose points match with less weight is not verified
_STRONG_WEIGHT = 3  # chance seldom reaches this weight
# The search ends after this many images have failed verification: sooner among weak matches than among strong ones.
_WEAK_TRIES, _STRONG_TRIES = 5, 30


class Find(NamedTuple):
    """One result of `Index.find`: an image that contains the piece, and where.

    Attributes
    ----------
    path : pathlib.Path
        The absolute path of the image.
    box : tuple of int
        The left, top, right and bottom, in the image's pixels, of the upright box around the piece.
    score : float
        The correlation between the piece and the image there, after band-pass filtering. It is from 0.7 to 1.

    Examples
    --------
    >>> hit = Find(Path("wall.jpg"), (140, 90, 268, 218), 0.98)
    >>> left, top, right, bottom = hit.box
    >>> right - left
    128
    """

    path: Path
    box: Box
    score: float


class Candidate(NamedTuple):
    paths: list[str]
    match: Consensus


def propose(snapshot: Snapshot, piece: Piece, k: int, selection: Selection | None) -> list[Candidate]:
    """Return the images whose points match the piece's, the best match first. Call it in a transaction."""
    ids = snapshot.sharing_points(piece.points, _PROPOSED + 2 * k, selection)
    matches = {n: consensus(piece.points, each, _SLACK) for n, each in storage.by_id(snapshot.store, ids).items()}
    likely = sorted((n for n in matches if matches[n].weight >= _LEAST_WEIGHT), key=lambda n: -matches[n].weight)
    paths = snapshot.paths(np.array(likely, np.int64), selection)
    return [Candidate(own, matches[number]) for number, own in zip(likely, paths, strict=True) if own]


def confirm(snapshot: Snapshot, piece: Piece, candidates: list[Candidate], k: int, jobs: int | None) -> list[Find]:
    """Verify the candidates on their pixels, and return the `k` best of those that pass."""

    def check(candidate: Candidate) -> Location | SpirulaError | None:
        path = next(filter(os.path.exists, candidate.paths), candidate.paths[0])
        try:
            return piece.locate(open_image(path), candidate.match)
        except SpirulaError as problem:
            return problem

    found: list[Find] = []
    failures = 0
    for candidate, outcome in zip(candidates, in_order(check, candidates, thread_count(jobs)), strict=True):
        is_strong = candidate.match.weight >= _STRONG_WEIGHT
        if isinstance(outcome, Location):
            found += [Find(Path(path), *outcome) for path in candidate.paths if os.path.exists(path)]
        else:
            failures += 1
        if isinstance(outcome, SpirulaError):
            roots.require_present(snapshot.store, candidate.paths)
            if is_strong:
                log.warning("an image that may hold the piece was not checked: %s", outcome)
        # A few more than those wanted are checked, because the most points need not give the best score.
        if len(found) >= k + _WEAK_TRIES or failures >= (_STRONG_TRIES + k if is_strong else _WEAK_TRIES):
            break
    return sorted(found, key=lambda each: (-each.score, each.path))[:k]
