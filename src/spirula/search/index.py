"""The index: the vectors of folders of images, in one SQLite file."""

import os
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from spirula import defaults
from spirula.aliases import Array, FilePath, ImageSource, Metric, Progress
from spirula.batch import Running
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.descriptors.record import DescriptorRecord
from spirula.errors import OptionError, SpirulaError
from spirula.fitting import fitted
from spirula.images.arrays import is_path
from spirula.images.sources import naming
from spirula.metrics import check_count, check_metric
from spirula.search import entries, renewal, reranking, roots, shortlist, vectors
from spirula.search.duplicates import find_duplicates
from spirula.search.snapshot import Snapshot
from spirula.search.stacks import describe_query
from spirula.search.store import Store
from spirula.search.updating import Update, Updater
from spirula.threads import limiting_libraries


class Hit(NamedTuple):
    path: Path
    distance: float


class Index:
    """Opens the index at `path`, or creates it. Threads may share one, and processes may each open the same file.

    A new index takes `descriptor`. An old one keeps its own, and refuses any other; a function must be given again.
    """

    def __init__(self, path: FilePath, descriptor: DescriptorLike | None = None, *, create: bool = True) -> None:
        self.path = Path(path)
        self._given = descriptor
        first = find_descriptor(defaults.SEARCHING if descriptor is None else descriptor) if create else None
        self._store = Store(path, None if first is None else partial(DescriptorRecord.of, first))
        self._snapshot: Snapshot | None = None
        try:
            self._descriptor = self._store.record().restore(self.path, descriptor)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()

    def __len__(self) -> int:
        return int(self._store.value("SELECT count(*) FROM images"))

    def __repr__(self) -> str:
        return f"Index({os.fspath(self.path)!r})"

    def close(self) -> None:
        self._snapshot = None
        self._store.close()

    @property
    def descriptor(self) -> Descriptor:
        if self._descriptor.untaught:  # an update, perhaps by another process, may have fitted it since
            self._descriptor = self._store.record().restore(self.path, self._given)
        return self._descriptor

    @property
    def folders(self) -> list[Path]:
        return sorted(map(Path, roots.locate(self._store).values()))

    @property
    def edition(self) -> object:
        """A value that changes whenever any process changes the file."""
        return self._store.edition()

    def update(self, *folders: Any, **running: Unpack[Running]) -> Update:
        """Add `folders`, or catch up with their changes; with none, those of every folder in the index.

        Files that cannot be read are skipped, logged and listed in the result. A folder, or a link to one, that is
        missing or shows no images keeps its entries, and raises an error once the others are done. Damaged vectors
        are made again.
        """
        listed = [os.fspath(each) for given in folders for each in ([given] if is_path(given) else given)]
        if not folders and not (listed := list(map(os.fspath, self.folders))):
            raise OptionError(f"{self.path} has no folders yet: name the folder to index")
        self._store.upgrade()
        listed += renewal.drop_damaged(self._store)
        updater = Updater(self._store)
        problems = updater.problems
        # Outer folders first: they take over the inner ones.
        for folder in sorted({roots.resolve(self._store, folder): folder for folder in listed}.items()):
            try:
                updater.survey(folder[1])
            except SpirulaError as problem:
                problems.append(problem)
        if updater.pending and self.descriptor.untaught:
            paths = sorted(file.path for file in updater.pending.values())
            self._store.settle(DescriptorRecord.of(fitted(self.descriptor, paths)))
        updater.describe(self.descriptor, running)
        updater.drop_missing()
        shortlist.refresh(self._store, running.get("progress"))
        renewal.note_as_sound(self._store)
        if problems:
            raise problems[0] if len(problems) == 1 else SpirulaError("\n".join(map(str, problems)))
        return updater.report

    def forget(self, folder: FilePath) -> int:
        """Drop the entries of a folder, which need not exist, and return their number. No image is touched."""
        with self._store.transaction(write=True) as database:
            path = roots.resolve_link(self._store, folder)
            found = roots.find(self._store, path)
            scopes = [found] if found else [each._replace(prefix=b"") for each in roots.inside(self._store, path)]
            if not scopes:
                raise SpirulaError(f"{folder}: it is not in {self.path}; `spirula info` lists the folders that are")
            before = len(self)
            for scope in scopes:
                condition, parameters = scope.condition
                database.execute(f"DELETE FROM images WHERE {condition}", parameters)
                if not scope.prefix:
                    database.execute("DELETE FROM folders WHERE id = ?", [scope.folder])
            vectors.drop_unused(self._store)
            dropped = before - len(self)
        shortlist.refresh(self._store)
        return dropped

    def search(
        self,
        image: ImageSource,
        k: int = 20,
        metric: Metric | None = None,
        rerank: bool | None = None,
        *,
        mask: Any = None,
    ) -> list[Hit]:
        """The `k` images most like `image`, or like the region that `mask` covers, best first.

        `metric` and `rerank` default to the descriptor's. A hit's distance is always the metric's value, so after
        re-ranking the distances need not rise. Equal distances are ordered by path.
        """
        self._require_entries()
        with naming(image):
            vector = describe_query(image, self.descriptor, mask)
        return self.search_vector(vector, k, metric, rerank)

    def search_vector(
        self, vector: Array, k: int = 20, metric: Metric | None = None, rerank: bool | None = None
    ) -> list[Hit]:
        """`search`, for an image that has been described already."""
        k, metric = check_count(k), check_metric(self.descriptor.metric if metric is None else metric)
        rerank = self.descriptor.reranks if rerank is None else rerank
        with self._store.transaction():
            self._require_entries()
            snapshot = self._current()
            wanted = max(k, reranking.SHORTLIST) if rerank else k
            found, distances = snapshot.closest(np.asarray(vector, np.float32).ravel(), metric, wanted)
            paths = snapshot.paths(found.ids)
        ranked = sorted((distance, path, row) for row, distance in enumerate(distances.tolist()) for path in paths[row])
        if rerank:
            rows = np.array(list(dict.fromkeys(row for _, _, row in ranked)))
            places = np.empty(len(rows))
            query, nearest = np.float32(vector).reshape(1, -1), found.matrix[rows[: reranking.SHORTLIST]]
            places[rows] = reranking.places(query, nearest, distances[rows], metric)
            ranked.sort(key=lambda hit: places[hit[2]])
        return [Hit(Path(path), distance) for distance, path, _ in ranked[:k]]

    def paths(self, offset: int = 0, limit: int | None = None) -> list[Path]:
        """The indexed files, folder by folder."""
        with self._store.transaction():
            return entries.page(self._current(), offset, -1 if limit is None else limit)

    def id_of(self, path: FilePath) -> int | None:
        """A number that stands for the contents of one of `paths`, and never for any others."""
        with self._store.transaction():
            return entries.id_of(self._current(), Path(path))

    def path_of(self, number: int) -> Path | None:
        with self._store.transaction():
            return entries.path_of(self._current(), number)

    def duplicates(self, jobs: int | None = None, progress: Progress | None = None) -> list[list[Path]]:
        """Groups of copies of one picture: identical, resized, recompressed or slightly cropped."""
        with self._store.transaction():
            snapshot = self._current()
        with limiting_libraries(jobs):
            return [list(map(Path, group)) for group in find_duplicates(snapshot, jobs, progress)]

    def _require_entries(self) -> None:
        if not self._store.value("SELECT 1 FROM images LIMIT 1"):
            raise SpirulaError(f"{self.path} holds no images: add a folder with `spirula index FOLDER` or `update`")

    def _current(self) -> Snapshot:
        if self._snapshot is None or self._snapshot.edition != self._store.edition():
            self._snapshot = None  # frees the old one's memory first
            self._snapshot = Snapshot(self._store)
        return self._snapshot
