"""Mark good images. An inspector learns from them, and scores all the others."""

import math
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from scipy.optimize import brentq

from spirula import defaults
from spirula.errors import OptionError, SpirulaError
from spirula.images.raster import PageOf
from spirula.images.sources import list_pages
from spirula.inspection import Inspection, Inspector, train_inspector
from spirula.recent import Recent
from spirula.workbench.background import Job, background_threads
from spirula.workbench.catalogue import Catalogue
from spirula.workbench.label_file import LabelFile, Row
from spirula.workbench.workspace import Workspace

LOWEST_THRESHOLD, HIGHEST_THRESHOLD = 0.0, 500.0
_GOOD = "good"
_PAUSE = 0.5  # seconds between a mark and the start of training
_CACHED_BYTES = 1 << 28


class Score(NamedTuple):
    value: float
    page: int  # the worst one of a stack


class Review(NamedTuple):
    """The results of one inspector."""

    inspector: Inspector
    good: set[Path]  # which it has learnt from
    scores: dict[Path, Score]  # the worst first
    problems: dict[Path, str]  # why an image can be neither learnt from nor inspected
    suspects: list[Path]  # good images that look flawed, and were not learnt
    inspections: Recent[Inspection]  # by path, for drawing heat maps


class Inspecting:
    def __init__(self, workspace: Workspace) -> None:
        self.file = LabelFile(workspace.good_file, workspace)
        self.inspector: Inspector | None = None  # the saved one, which is ahead of the review's during scoring
        self.review: Review | None = None
        self.revision = 0  # rises whenever the good images, the scores or the threshold change
        self.job = Job(self._learn, _PAUSE)
        self._workspace = workspace
        self._lock = threading.RLock()
        self._catalogue = Catalogue({})
        self._rows: Mapping[Path, Row] | None = None
        self._good: dict[Path, Row] = {}

    def use(self, catalogue: Catalogue) -> None:
        """Work on these images from now on."""
        with self._lock:
            self._catalogue, self._rows = catalogue, None
        self.job.repeat()

    def is_saved(self) -> bool:
        """Whether the saved inspector has learnt the present good images."""
        return self._workspace.has_learnt(self._workspace.good_model, list(self.good().items()))

    def good(self) -> Mapping[Path, Row]:
        """The images that are marked as good, and are there."""
        with self._lock:
            if (rows := self.file.rows()) is not self._rows:
                if others := {row.label for row in rows.values()} - {_GOOD}:
                    raise SpirulaError(f"{self.file.path} lists good images alone; remove the rows of {min(others)}")
                if self._rows is not None:
                    self.job.request()
                self._rows, self._good = rows, {path: row for path, row in rows.items() if path in self._catalogue}
                self.revision += 1
            return self._good

    def scores(self) -> dict[Path, Score]:
        """The scores of the images that are not marked as good, the worst first."""
        good, review = self.good(), self.review
        scores = {} if review is None else review.scores
        # A score from the time when an image was itself among the good ones would flatter it.
        left_out = good.keys() | (set() if review is None else review.good)
        return {path: score for path, score in scores.items() if path not in left_out and path in self._catalogue}

    def mark(self, paths: Iterable[Path], is_good: bool) -> None:
        with self._lock:
            self.good()
            self.file.assign(dict.fromkeys(self._catalogue.with_identical(paths), _GOOD if is_good else None))
            self.good()

    def set_threshold(self, threshold: float) -> None:
        """An inspector stores a rate of false alarms, so this finds the rate that gives the threshold, and saves it."""
        if not LOWEST_THRESHOLD <= threshold <= HIGHEST_THRESHOLD:
            raise OptionError(f"a threshold lies from {LOWEST_THRESHOLD:g} to {HIGHEST_THRESHOLD:g}, not {threshold:g}")
        with self._lock:
            if self.review is None:
                raise OptionError("there is no inspector yet: mark some good images, and wait for their scores")
            rate = _rate_for(self.review.inspector, threshold)
            self._workspace.store(false_alarms=rate)
            self.review = self.review._replace(inspector=self._at_chosen_rate(self.review.inspector))
            if self.inspector is not None:
                self._save(self.inspector)
            self.revision += 1

    def inspection(self, path: Path) -> Inspection:
        """The result for one image, at the present threshold."""
        if (review := self.review) is None:
            raise OptionError("there is no inspector yet: mark some good images, and wait for their scores")
        if (found := review.inspections.get(path)) is None:
            page = review.scores[path].page if path in review.scores else 0
            [found] = review.inspector.inspect(PageOf(path, page), jobs=1)
            review.inspections.put(path, found)
        return found.with_threshold(review.inspector.report.threshold)

    def _learn(self) -> None:
        with self._lock:
            good, catalogue = self.good(), self._catalogue
        if not good:
            with self._lock:
                if not self.file.rows():  # and not merely because the images are away
                    self._workspace.good_model.unlink(missing_ok=True)
                self.review = self.inspector = None
                self.revision += 1
            self._workspace.record_training(self._workspace.good_model, [])
            return
        inspector = train_inspector(
            list(good),
            groups=[row.group for row in good.values()],
            skip_unreadable=True,
            jobs=background_threads(),
            progress=self.job.report,
        )
        self._save(inspector)
        self._workspace.record_training(self._workspace.good_model, list(good.items()))
        # The good images are inspected too, which tells those that training had to skip.
        if (review := self._score(inspector, set(good), catalogue.paths)) is not None:
            with self._lock:
                self.review = review._replace(inspector=self._at_chosen_rate(inspector))
                self.revision += 1

    def _score(self, inspector: Inspector, good: set[Path], paths: list[Path]) -> Review | None:
        """This gives up, and returns None, if newer marks are waiting to be learnt."""
        scores: dict[Path, Score] = {}
        problems: dict[Path, str] = {}
        pages = list_pages(paths)
        outcomes = inspector.inspect_each(pages.images, jobs=background_threads())
        for done, (owner, outcome) in enumerate(zip(pages.owners, outcomes, strict=True), 1):
            self.job.report("Inspecting", done, len(pages.images))
            if self.job.is_outdated:
                return None
            path = paths[owner]
            if isinstance(outcome, SpirulaError):
                problems.setdefault(path, str(outcome))
            else:
                score = Score(outcome.score, outcome.page or 0)
                scores[path] = max(score, scores.get(path, score))
        worst_first = dict(sorted(scores.items(), key=lambda item: -item[1].value))
        suspects = [Path(name) for name in inspector.report.suspects]
        return Review(inspector, good, worst_first, problems, suspects, Recent(_CACHED_BYTES, _heat_bytes))

    def _save(self, inspector: Inspector) -> None:
        with self._lock:
            self.inspector = self._at_chosen_rate(inspector)
            self.inspector.save(self._workspace.good_model)

    def _at_chosen_rate(self, inspector: Inspector) -> Inspector:
        return inspector.add(false_alarms=self._workspace.setting("false_alarms", defaults.FALSE_ALARMS))


def _rate_for(inspector: Inspector, threshold: float) -> float:
    def excess(log_rate: float) -> float:
        return inspector.add(false_alarms=math.exp(log_rate)).report.threshold - threshold

    strictest, loosest = -700, math.log(0.99)
    return math.exp(loosest if excess(loosest) >= 0 else brentq(excess, strictest, loosest))


def _heat_bytes(found: Inspection) -> int:
    return math.prod(found.shape) // 8
