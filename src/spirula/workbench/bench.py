"""The workbench as a whole: it indexes its folder, and hands the list of images to the three tasks."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

from spirula.aliases import Progress
from spirula.descriptors.base import Descriptor
from spirula.errors import SpirulaError, StoreError
from spirula.search.index import Index
from spirula.workbench.background import Job
from spirula.workbench.catalogue import Catalogue, Changes
from spirula.workbench.inspecting import Inspecting
from spirula.workbench.labelling import Labelling
from spirula.workbench.painting import Painting
from spirula.workbench.workspace import Workspace

log = logging.getLogger(__name__)

_PATIENCE = 5  # seconds to wait for each job when closing


class Workbench:
    """`descriptor` is for the model of labels. `details` applies if the index is new. `progress` follows indexing."""

    def __init__(
        self, workspace: Workspace, descriptor: Descriptor, details: bool = True, progress: Progress | None = None
    ) -> None:
        self.workspace = workspace
        self.labelling = Labelling(workspace, descriptor)
        self.painting = Painting(workspace)
        self.inspecting = Inspecting(workspace)
        self.indexing = Job(self._index)
        self.catalogue = Catalogue({})
        self.is_ready = False  # whether the images have been listed
        self.skipped: list[str] = []  # the files that could not be read, each with the cause
        self._details, self._progress = details, progress
        self._open_index().close()
        if workspace.former_images != workspace.images:
            self._follow_moved_folder()

    def __enter__(self) -> Self:
        self.indexing.request()
        return self

    def __exit__(self, *problem: object) -> None:
        """Finish saving the models first, so that the commands which read them do not miss the last changes."""
        try:
            for job, is_saved in self._savers() if self.is_ready else ():
                if job.is_busy and not is_saved():
                    log.warning("a model is still learning, and will be saved; press Ctrl+C again to stop without that")
                    job.wait(until=is_saved)
        finally:
            for job in self.jobs:
                job.close()
        for job in self.jobs:
            job.wait(timeout=_PATIENCE)

    @property
    def jobs(self) -> list[Job]:
        labelling = self.labelling
        return [self.indexing, labelling.describing, labelling.training, self.painting.saving, self.inspecting.job]

    def _savers(self) -> list[tuple[Job, Callable[[], bool]]]:
        """Each job that saves a model, with the test of whether that model is up to date."""
        return [
            (self.labelling.training, partial(_is_saved, self.labelling)),
            (self.painting.saving, partial(_is_saved, self.painting)),
            (self.inspecting.job, partial(_is_saved, self.inspecting)),
        ]

    def _open_index(self) -> Index:
        file = self.workspace.index_file
        return Index(file, details=None if file.exists() else self._details)

    def _follow_moved_folder(self) -> None:
        old, new = self.workspace.former_images, self.workspace.images
        for table in (self.labelling.file, self.inspecting.file):
            moved = [path for path in table.rows() if path.is_relative_to(old) and not _is_moved(path, old, new)]
            table.follow(Changes({path: new / path.relative_to(old) for path in moved}, set(), {}))
        self.workspace.record_images()

    def _index(self) -> None:
        images = self.workspace.images
        if not images.is_dir():
            raise SpirulaError(f"{images} has gone; if you have moved it, start the server again on its new place")
        with self._open_index() as index:
            try:
                self.skipped = index.update(images, progress=self._report).skipped
            except StoreError:
                raise
            except SpirulaError:  # as for a link to an unplugged drive; the update has done all the rest
                self._use(index)
                raise
            for folder in index.folders:
                if not folder.is_relative_to(images) and not images.is_relative_to(folder):
                    index.forget(folder)  # the place from which the images have moved
            self._use(index)

    def _use(self, index: Index) -> None:
        """Let the labels and strokes follow their pictures, and give the tasks the new list of images."""
        images = self.workspace.images
        catalogue = Catalogue({path: digest for path, digest in index.digests().items() if path.is_relative_to(images)})
        if self.is_ready and catalogue.digests == self.catalogue.digests:
            return
        changes = catalogue.changes_since(Catalogue(self.workspace.seen_images()))
        if any(changes):
            tables = self.labelling.file, self.inspecting.file
            # Both are read first. If one cannot be, nothing moves, and the same changes are found again next time.
            for table in tables:
                table.rows()
            for table in tables:
                table.follow(changes)
        self.labelling.use(catalogue)
        self.inspecting.use(catalogue)
        self.painting.use(catalogue, changes)
        self.workspace.record_seen_images(catalogue.digests)
        for job, is_saved in self._savers():
            if not is_saved():
                job.request_once()
        self.catalogue, self.is_ready = catalogue, True

    def _report(self, activity: str, done: int, total: int) -> None:
        self.indexing.report(activity, done, total)
        if self._progress is not None:
            self._progress(activity, done, total)


def _is_saved(task: Labelling | Painting | Inspecting) -> bool:
    try:
        return task.is_saved()
    except SpirulaError:  # its files cannot be read, so there is nothing to learn
        return True


def _is_moved(path: Path, old: Path, new: Path) -> bool:
    """Whether a path was rewritten before the server was last killed. That needs asking only if `new` is in `old`."""
    return new.is_relative_to(old) and path.is_relative_to(new) and path.exists()
