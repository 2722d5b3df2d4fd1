"""Label whole images. A model learns as the labels arrive, and proposes labels for the rest.

Training takes seconds, so a draft classifier makes the proposals until the model has caught up. The model's own
predictions then take their place.
"""

import threading
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from spirula import defaults
from spirula.classify.model import Model
from spirula.classify.prediction import Prediction
from spirula.classify.training import train
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.images.raster import PageOf
from spirula.workbench.background import Job, background_threads
from spirula.workbench.catalogue import Catalogue
from spirula.workbench.class_names import class_name
from spirula.workbench.draft import DraftClassifier
from spirula.workbench.label_file import LabelFile, Row
from spirula.workbench.workspace import Workspace

_PAUSE = 1.0  # seconds between a label and the start of training


class Proposal(NamedTuple):
    label: str
    confidence: float | None = None  # the draft classifier gives none
    unknown: bool = False


class Labelling:
    def __init__(self, workspace: Workspace, descriptor: Descriptor) -> None:
        self.file = LabelFile(workspace.labels_file, workspace)
        self.model: Model | None = None
        self.problems: dict[Path, str] = {}  # why the model can neither learn from an image nor label it
        self.revision = 0  # rises whenever the labels, the proposals or the model change
        self.describing, self.training = Job(self._describe), Job(self._train, _PAUSE)
        self._workspace, self._model_file, self._descriptor = workspace, workspace.labels_model, descriptor
        self._draft = DraftClassifier(find_descriptor(defaults.CLASSIFYING) if descriptor.needs_fit else descriptor)
        self._lock = threading.RLock()
        self._catalogue = Catalogue({})
        self._rows: Mapping[Path, Row] | None = None
        self._labels: dict[Path, str] = {}
        self._predicted: dict[Path, Proposal] | None = None  # by the model, if it has learnt the present labels
        self._drafted: dict[Path, Proposal] | None = None

    @property
    def is_draft(self) -> bool:
        return self._predicted is None

    def use(self, catalogue: Catalogue) -> None:
        """Work on these images from now on."""
        with self._lock:
            self._catalogue, self._rows = catalogue, None
        self.describing.repeat()
        self.training.repeat()

    def is_saved(self) -> bool:
        """Whether the saved model has learnt the present labels."""
        return self._workspace.has_learnt(self._model_file, self._inputs())

    def start(self) -> None:
        """Begin to learn. That waits for this call, so that a user who came to search does not pay for it."""
        self.describing.request_once()
        self.training.request_once()

    def labels(self) -> Mapping[Path, str]:
        """The labels of the images that are there."""
        with self._lock:
            if (rows := self.file.rows()) is not self._rows:
                if self._rows is not None:
                    self.training.request()
                self._rows, self._predicted, self._drafted = rows, None, None
                self._labels = {path: row.label for path, row in rows.items() if path in self._catalogue}
                self.revision += 1
            return self._labels

    def counts(self) -> dict[str, int]:
        """The number of labelled images in each class, in the order in which the classes were first used."""
        return dict(Counter(self.labels().values()))

    def assign(self, labels: Mapping[Path, str | None]) -> dict[Path, str | None]:
        """Save these labels, where None takes one away, and return the earlier ones. Identical files share a label."""
        with self._lock:
            self.labels()
            known = {row.label for row in self.file.rows().values()}
            names: dict[str | None, str | None] = {None: None}
            for typed in dict.fromkeys(label for label in labels.values() if label is not None):
                names[typed] = name = class_name(typed, known)
                known.add(name)
            twins = self._catalogue.with_identical
            before = self.file.assign({twin: names[label] for path, label in labels.items() for twin in twins([path])})
            self.labels()
            return before

    def proposals(self) -> Mapping[Path, Proposal]:
        """A proposal for each image without a label, the most doubtful first. There are none before two classes."""
        with self._lock:
            labels = self.labels()
            if self._predicted is not None:
                return self._predicted
            if self._drafted is None:
                drafted = self._draft.propose(self._catalogue, labels)
                self._drafted = {path: Proposal(label) for path, label in drafted.items()}
            return self._drafted

    def suspects(self) -> dict[Path, Proposal]:
        """The labelled images that the model, having learnt from the others, is sure are of another class."""
        labels, model = self.labels(), self.model
        found = [] if model is None else model.report.suspects
        return {
            Path(each.image): Proposal(str(each.predicted), each.confidence)
            for each in found
            if labels.get(Path(each.image)) == each.label
        }

    def _describe(self) -> None:
        described = self._draft.vectors

        def report(activity: str, done: int, total: int) -> None:
            nonlocal described
            self.describing.report(activity, done, total)
            if self._draft.vectors is not described:
                described = self._draft.vectors
                self._forget_draft()

        self._draft.describe(self._catalogue, report)
        self._forget_draft()

    def _forget_draft(self) -> None:
        with self._lock:
            self._drafted = None
            self.revision += 1

    def _inputs(self) -> list[object]:
        return [(path, row, self._descriptor.spec) for path, row in self.file.rows().items() if path in self._catalogue]

    def _train(self) -> None:
        with self._lock:
            labels, rows, catalogue, inputs = self.labels(), self.file.rows(), self._catalogue, self._inputs()
        model = None
        if len(set(labels.values())) > 1:
            model = train(
                list(labels),
                list(labels.values()),
                self._descriptor,
                groups=[rows[path].group for path in labels],
                skip_unreadable=True,
                jobs=background_threads(),
                progress=self.training.report,
            )
            model.save(self._model_file)
        elif len({row.label for row in rows.values()}) < 2:  # and not merely because some images are away
            self._model_file.unlink(missing_ok=True)
        self._workspace.record_training(self._model_file, inputs)
        with self._lock:
            self.model = model
            self.revision += 1
        if model is None:
            return
        predicted, problems = self._predict(model, catalogue.paths)
        with self._lock:
            if self.labels() is labels and not self.training.is_outdated:
                unlabelled = (item for item in predicted.items() if item[0] not in labels)
                self._predicted = dict(sorted(unlabelled, key=lambda item: item[1].confidence or 0))
                self.problems = problems
                self.revision += 1

    def _predict(self, model: Model, paths: list[Path]) -> tuple[dict[Path, Proposal], dict[Path, str]]:
        """The proposals, and the faults. This stops early if newer labels are waiting to be learnt."""
        predicted: dict[Path, Proposal] = {}
        problems: dict[Path, str] = {}
        outcomes = model.predict_each([PageOf(path, 0) for path in paths], jobs=background_threads())
        for done, (path, outcome) in enumerate(zip(paths, outcomes, strict=True), 1):
            self.training.report("Proposing", done, len(paths))
            if self.training.is_outdated:
                break
            if isinstance(outcome, Prediction):
                predicted[path] = Proposal(str(outcome.label), outcome.confidence, outcome.unknown)
            else:
                problems[path] = str(outcome)
        return predicted, problems
