"""The index: the vectors of folders of images, in one SQLite file."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np

from spirula import defaults
from spirula.aliases import Array, FilePath, ImageSource, Metric, Progress
from spirula.batch import RunOptions
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.descriptors.record import DescriptorRecord
from spirula.errors import OptionError, SpirulaError, StoreError
from spirula.fitting import fitted
from spirula.images.arrays import is_path
from spirula.images.raster import as_raster
from spirula.images.sources import Images, is_single, naming
from spirula.metrics import check_count
from spirula.search import entries, ranking, renewal, reranking, roots, shortlist, vectors
from spirula.search.copies import records
from spirula.search.copies.groups import Copy
from spirula.search.copies.survey import Survey
from spirula.search.describing import describe_query, list_examples, query_points
from spirula.search.details import finding, postings
from spirula.search.details.finding import Find
from spirula.search.details.pieces import Piece
from spirula.search.grouping import Groups, find_groups
from spirula.search.ranking import Hit, Query
from spirula.search.snapshot import Snapshot
from spirula.search.store import Store
from spirula.search.updating import Update, Updater
from spirula.threads import limiting_libraries


class Index:
    """Opens the index at `path`, or creates it. Threads may share one, and processes may each open the same file.

    A new index takes `descriptor`. An old one keeps its own, and refuses any other; a function must be given again.
    `details` is fixed in the same way: with it, the index also keeps local points, for `find` and a keener search.
    """

    def __init__(
        self,
        path: FilePath,
        descriptor: DescriptorLike | None = None,
        *,
        details: bool | None = None,
        create: bool = True,
    ) -> None:
        self.path = Path(path)
        self._given = descriptor
        first = find_descriptor(defaults.SEARCHING if descriptor is None else descriptor) if create else None
        self._store = Store(path, None if first is None else partial(DescriptorRecord.of, first), bool(details))
        self._snapshot: Snapshot | None = None
        try:
            self._descriptor = self._store.record().restore(self.path, descriptor)
            if details is not None and bool(details) != self.details:
                made = "with" if self.details else "without"
                raise StoreError(f"{path} was made {made} details, which cannot change: index under a new name")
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
        if self._descriptor.needs_fit:  # an update, perhaps by another process, may have fitted it since
            self._descriptor = self._store.record().restore(self.path, self._given)
        return self._descriptor

    @property
    def details(self) -> bool:
        return self._store.has_details

    @property
    def folders(self) -> list[Path]:
        return sorted(map(Path, roots.locate(self._store).values()))

    def update(self, *folders: Any, **run_options: Unpack[RunOptions]) -> Update:
        """Add `folders`, or catch up with their changes; with none, those of every folder in the index.

        Files that cannot be read are skipped, logged and listed in the result. A folder, or a link to one, that is
        missing or shows no images keeps its entries, and raises an error once the others are done. Damaged vectors
        are made again.
        """
        listed = [os.fspath(each) for given in folders for each in ([given] if is_path(given) else given)]
        if not folders and not (listed := list(map(os.fspath, self.folders))):
            raise OptionError(f"{self.path} has no folders yet: name the folder to index")
        self._store.upgrade()
        records.prepare(self._store)
        listed += renewal.drop_damaged(self._store)
        updater = Updater(self._store)
        problems = updater.problems
        # Outer folders first: they take over the inner ones.
        for folder in sorted({roots.resolve(self._store, folder): folder for folder in listed}.items()):
            try:
                updater.survey(folder[1])
            except SpirulaError as problem:
                problems.append(problem)
        if updater.pending and self.descriptor.needs_fit:
            paths = sorted(file.path for file in updater.pending.values())
            self._store.settle(DescriptorRecord.of(fitted(self.descriptor, paths)))
        # Each thread has an image of its own, and the libraries' threads would only compete. A network needs them.
        with limiting_libraries(run_options.get("jobs") if self.descriptor.is_slow else 1):
            updater.describe(self.descriptor, run_options)
        updater.drop_missing()
        self._refresh(run_options.get("progress"))
        renewal.note_as_sound(self._store)
        if problems:
            raise problems[0] if len(problems) == 1 else SpirulaError("\n".join(map(str, problems)))
        return updater.report

    def forget(self, folder: FilePath) -> int:
        """Drop the entries of a folder, which need not exist, and return their number. No image is touched."""
        with self._store.transaction(write=True) as database:
            before = len(self)
            for scope in roots.scopes_of(self._store, folder):
                condition, parameters = scope.condition
                database.execute(f"DELETE FROM images WHERE {condition}", parameters)
                if not scope.prefix:
                    database.execute("DELETE FROM folders WHERE id = ?", [scope.folder])
            vectors.drop_unused(self._store)
            dropped = before - len(self)
        self._refresh(None)
        return dropped

    def search(
        self,
        image: Images,
        k: int = 20,
        metric: Metric | None = None,
        rerank: bool | None = None,
        *,
        mask: Any = None,
        avoid: Images | None = None,
        folder: FilePath | None = None,
    ) -> list[Hit]:
        """The `k` images most like `image`, or like the region that `mask` covers, best first.

        `image` may be a list of examples. Images more like one in `avoid` sink. `folder` limits the hits to itself.

        `metric` and `rerank` default to the descriptor's, and details count unless `rerank` is false. A hit's distance
        is always the metric's value, from the nearest example, so after re-ranking the distances need not rise. Equal
        distances are ordered by path.
        """
        self._require_entries()
        examples, avoided = list_examples(image), [] if avoid is None else list_examples(avoid)
        if not len(examples) or (mask is not None and not (len(examples) == 1 and is_single(mask))):
            raise OptionError("a search takes one or more images, and a mask only with one")
        points = [query_points(each, mask) for each in examples] if self.details and rerank is not False else []
        query = Query(self._described(examples, mask), self._described(avoided, None) if len(avoided) else None, points)
        return self._answer(query, k, metric, rerank, folder)

    def search_vector(
        self,
        vector: Array,
        k: int = 20,
        metric: Metric | None = None,
        rerank: bool | None = None,
        *,
        folder: FilePath | None = None,
    ) -> list[Hit]:
        """`search`, for an image that has been described already. Details do not count."""
        return self._answer(Query(np.asarray(vector, np.float32).reshape(1, -1), None, []), k, metric, rerank, folder)

    def find(
        self, piece: ImageSource, k: int = 20, *, folder: FilePath | None = None, jobs: int | None = None
    ) -> list[Find]:
        """Up to `k` images that hold `piece`, at any turn and from half to twice its size, each with its box."""
        k = check_count(k)
        if not self.details:
            raise StoreError(
                f"{self.path} has no details, which finding a piece needs: "
                "make a new index with `spirula index FOLDER --details`, or details=True"
            )
        self._require_entries()
        with naming(piece):
            sought = Piece(as_raster(piece))
        with self._store.transaction():
            snapshot = self._current()
            candidates = finding.propose(snapshot, sought, k, snapshot.select(folder))
        return finding.confirm(snapshot, sought, candidates, k, jobs)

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
        """Groups of files that hold the same picture, each with the best to keep first."""
        return [[each.path for each in group] for group in self.copies(jobs, progress)]

    def copies(self, jobs: int | None = None, progress: Progress | None = None) -> list[list[Copy]]:
        """`duplicates`, with each file's size and how it differs from the first."""
        with limiting_libraries(jobs):
            return Survey(self._store, jobs, progress).copies()

    def similar(self, jobs: int | None = None, progress: Progress | None = None) -> list[list[Path]]:
        """Groups of pictures that are nearly the same but no copies, as the frames of a burst are."""
        with limiting_libraries(jobs):
            return Survey(self._store, jobs, progress).similar()

    def groups(self, count: int | None = None, *, folder: FilePath | None = None) -> Groups:
        """All the images in `count` groups of like ones, or in as many as suit them. The most typical come first."""
        with self._store.transaction():
            self._require_entries()
            snapshot = self._current()
            selection = snapshot.select(folder)
        return find_groups(snapshot, selection, self.descriptor.metric, count)

    def _described(self, images: Sequence[ImageSource], mask: Any) -> Array:
        found = []
        for image in images:
            with naming(image):
                found.append(describe_query(image, self.descriptor, mask))
        return np.array(found, np.float32)

    def _answer(
        self, query: Query, k: int, metric: Metric | None, rerank: bool | None, folder: FilePath | None
    ) -> list[Hit]:
        k = check_count(k)
        metric, rerank = reranking.with_defaults(self.descriptor, metric, rerank)
        # The matrices are small, and BLAS's threads would take longer to meet than to work.
        with self._store.transaction(), limiting_libraries(1):
            self._require_entries()
            snapshot = self._current()
            if (size := query.examples.shape[1]) != snapshot.size:
                raise SpirulaError(
                    f"the query has {size} values and the index holds {snapshot.size}: "
                    "describe it with the index's own descriptor, as in describe(images, index.descriptor)"
                )
            return ranking.rank(snapshot, query, k, metric, rerank, snapshot.select(folder))

    def _refresh(self, progress: Progress | None) -> None:
        shortlist.refresh(self._store, progress)
        if self.details:
            postings.refresh(self._store, progress)

    def _require_entries(self) -> None:
        if not self._store.value("SELECT 1 FROM images LIMIT 1"):
            raise SpirulaError(f"{self.path} holds no images: add a folder with `spirula index FOLDER` or `update`")

    def _current(self) -> Snapshot:
        if self._snapshot is None or self._snapshot.edition != self._store.edition():
            self._snapshot = None  # frees the old one's memory first
            self._snapshot = Snapshot(self._store)
        return self._snapshot
