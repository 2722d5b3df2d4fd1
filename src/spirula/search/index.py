"""The index: the vectors of folders of images, in one SQLite file."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Self, Unpack

import numpy as np

from spirula import defaults
from spirula.aliases import Array, FilePath, ImageSource, Mask, Metric, Progress
from spirula.batch import RunOptions
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.descriptors.record import DescriptorRecord
from spirula.errors import OptionError, SpirulaError, StoreError
from spirula.fitting import fitted
from spirula.images.raster import as_raster
from spirula.images.sources import Images, is_single, naming
from spirula.metrics import check_count
from spirula.search import entries, integrity, ranking, reranking, roots, shortlist, vectors
from spirula.search.copies import records
from spirula.search.copies.finder import DuplicateFinder
from spirula.search.copies.groups import Copy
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
    """Open the search index at `path`, or create it.

    An index is one SQLite file that holds a vector for each image in some folders. Threads may share an `Index`, and
    several processes may open the same file. Close it when you are done, or use it in a ``with`` block.

    Parameters
    ----------
    path : str or path
        The index's file.
    descriptor : str, Descriptor or function, optional
        How images become vectors. A new index defaults to ``photo``. An existing index keeps its own descriptor and
        refuses any other. A function cannot be stored, so it must be given each time.
    details : bool, optional
        Whether the index also stores local points, which `find` needs and which help `search` to find other views of a
        scene. It is off by default, and cannot change once the index exists.
    create : bool
        Whether a missing index is created. Otherwise that is an error.

    Attributes
    ----------
    path : pathlib.Path
        The index's file. ``len(index)`` is the number of files that it holds.

    Examples
    --------
    The examples of this class run in the folder that ``spirula demo --keep playground`` makes.

    >>> index = Index("photos.index", details=True)  # doctest: +SKIP
    >>> update = index.update("photos")  # doctest: +SKIP
    >>> len(index.search("query.jpg", k=5))  # doctest: +SKIP
    5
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
        """Close the file, and free the vectors that are in memory. A ``with`` block does this at its end.

        Examples
        --------
        >>> Index("photos.index").close()  # doctest: +SKIP
        """
        self._snapshot = None
        self._store.close()

    @property
    def descriptor(self) -> Descriptor:
        """The `Descriptor` that made the index's vectors. One that learns is fitted by the first update.

        Examples
        --------
        >>> index.descriptor.name  # doctest: +SKIP
        'photo'
        """
        if self._descriptor.needs_fit:  # an update, perhaps by another process, may have fitted it since
            self._descriptor = self._store.record().restore(self.path, self._given)
        return self._descriptor

    @property
    def details(self) -> bool:
        """Whether the index stores local points, which `find` needs.

        Examples
        --------
        >>> index.details  # doctest: +SKIP
        True
        """
        return self._store.has_details

    @property
    def folders(self) -> list[Path]:
        """The absolute paths of the indexed folders, sorted. One that lies in another is not listed separately.

        Examples
        --------
        >>> [folder.name for folder in index.folders]  # doctest: +SKIP
        ['photos']
        """
        return sorted(map(Path, roots.locate(self._store).values()))

    def update(self, *folders: FilePath | Iterable[FilePath], **run_options: Unpack[RunOptions]) -> Update:
        """Add folders to the index, or catch up with the changes in them.

        Only new and changed files are decoded, and damaged vectors are computed again. Files that cannot be read are
        skipped, logged and listed in the result.

        Parameters
        ----------
        *folders : str or path, or lists of them
            The folders to index, with everything below them. With none, every folder in the index is updated.
        **run_options
            `jobs`, `device`, `client` and `progress`, as for `describe`.

        Returns
        -------
        Update
            The numbers of files `described`, `reused`, `unchanged` and `removed`, and the messages for those `skipped`.

        Raises
        ------
        SpirulaError
            If a folder, or a link to one, is missing or shows no images, as on an unplugged drive. Its entries are
            kept, and the other folders are updated first.

        Examples
        --------
        >>> index.update("photos").unchanged == len(index)  # doctest: +SKIP
        True
        """
        listed: list[str] = []
        for given in folders or self.folders:
            paths = [given] if isinstance(given, str | os.PathLike) else given
            listed += [os.fspath(path) for path in paths]
        if not folders and not listed:
            raise OptionError(f"{self.path} has no folders yet: name the folder to index")
        self._store.upgrade()
        records.prepare(self._store)
        listed += integrity.drop_damaged(self._store)
        updater = Updater(self._store)
        problems = updater.problems
        # Sorting puts a folder before those inside it, whose entries it takes over.
        by_real_path = {roots.resolve(self._store, folder): folder for folder in listed}
        for _, folder in sorted(by_real_path.items()):
            try:
                updater.scan(folder)
            except SpirulaError as problem:
                problems.append(problem)
        if updater.pending and self.descriptor.needs_fit:
            training_files = sorted(file.path for file in updater.pending.values())
            self._store.set_descriptor(DescriptorRecord.of(fitted(self.descriptor, training_files)))
        # Each of our threads works on its own image, so the threads of BLAS and OpenCV would only compete with them. A
        # neural network is the exception: it gets its speed from its library's threads.
        with limiting_libraries(run_options.get("jobs") if self.descriptor.is_slow else 1):
            updater.describe(self.descriptor, run_options)
        updater.drop_missing()
        self._refresh(run_options.get("progress"))
        integrity.note_as_intact(self._store)
        if problems:
            raise problems[0] if len(problems) == 1 else SpirulaError("\n".join(map(str, problems)))
        return updater.report

    def forget(self, folder: FilePath) -> int:
        """Remove a folder's entries from the index. No image file is touched.

        Parameters
        ----------
        folder : str or path
            An indexed folder, a folder inside one, or a folder that contains some. It need not exist any more.

        Returns
        -------
        int
            The number of entries removed.

        Examples
        --------
        >>> len(index) == index.forget("photos")  # doctest: +SKIP
        True
        """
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
        mask: Mask = None,
        avoid: Images | None = None,
        folder: FilePath | None = None,
    ) -> list[Hit]:
        """Find the indexed images that look most like an image.

        Parameters
        ----------
        image : image, list of images or folder
            The query. With several examples, each contributes hits, and an image that suits several comes early.
        k : int
            The greatest number of hits.
        metric : str or function, optional
            ``l1``, ``l2``, ``canberra``, ``chi2`` or a function of two vectors. The default is the descriptor's.
        rerank : bool, optional
            Whether the nearest images are reordered by diffusion and whitening. The default is the descriptor's. In an
            index with details, matching local points also move an image up, unless this is False.
        mask : array or file, optional
            The region of the query to search for. It can be given only with one example.
        avoid : image, list of images or folder, optional
            Negative examples. An image that is nearer to one of these than to any wanted example comes last.
        folder : str or path, optional
            Return only images below this folder.

        Returns
        -------
        list of Hit
            The best first. A hit's distance is the metric's value from the nearest example, so after re-ranking the
            distances need not rise. Equal distances are ordered by path.

        Examples
        --------
        >>> index.search("photos/brick-1.jpg", k=3)[0].path.name  # doctest: +SKIP
        'brick-1.jpg'
        """
        self._require_entries()
        examples = list_examples(image)
        avoided = [] if avoid is None else list_examples(avoid)
        is_mask_allowed = mask is None or (len(examples) == 1 and is_single(mask))
        if not len(examples) or not is_mask_allowed:
            raise OptionError("a search takes one or more images, and a mask only with one")
        uses_details = self.details and rerank is not False
        points = [query_points(each, mask) for each in examples] if uses_details else []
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
        """Search with the vector of an image that has been described already. Local points play no part.

        Parameters
        ----------
        vector : array of shape (n_features,)
            A row of ``describe(images, index.descriptor)``.
        k, metric, rerank, folder
            As for `search`.

        Returns
        -------
        list of Hit
            The best first.

        Examples
        --------
        >>> vector = spirula.describe("photos/brick-1.jpg", index.descriptor)[0]  # doctest: +SKIP
        >>> index.search_vector(vector, k=1)[0].path.name  # doctest: +SKIP
        'brick-1.jpg'
        """
        return self._answer(Query(np.asarray(vector, np.float32).reshape(1, -1), None, []), k, metric, rerank, folder)

    def find(
        self, piece: ImageSource, k: int = 20, *, folder: FilePath | None = None, jobs: int | None = None
    ) -> list[Find]:
        """Find the images that contain a crop, logo or swatch, and where they contain it.

        The index must have details. Each match is verified on the image's pixels, so the files must be readable.

        Parameters
        ----------
        piece : image
            What to look for. It is found at any rotation, and from half to twice its size. It must be at least 16
            pixels a side, and not plain.
        k : int
            The greatest number of images to return.
        folder : str or path, optional
            Return only images below this folder.
        jobs : int, optional
            The number of threads. The default is one for each core.

        Returns
        -------
        list of Find
            The best match in each image, with the highest score first. It is empty if no image contains the piece.

        Examples
        --------
        >>> piece = spirula.read_image("photos/brick-1.jpg")[20:120, 30:130]  # doctest: +SKIP
        >>> {hit.path.name: hit.box for hit in index.find(piece)}["brick-1.jpg"]  # doctest: +SKIP
        (30, 20, 130, 120)
        """
        k = check_count(k)
        if not self.details:
            raise StoreError(
                f"{self.path} has no details, which finding a piece needs: "
                "make a new index with `spirula index FOLDER --details`, or details=True"
            )
        self._require_entries()
        with naming(piece):
            prepared = Piece(as_raster(piece))
        with self._store.transaction():
            snapshot = self._current()
            candidates = finding.propose(snapshot, prepared, k, snapshot.select(folder))
        return finding.confirm(snapshot, prepared, candidates, k, jobs)

    def paths(self, offset: int = 0, limit: int | None = None) -> list[Path]:
        """List the indexed files, folder by folder, and sorted within each folder.

        Parameters
        ----------
        offset : int
            The number of files to skip.
        limit : int, optional
            The greatest number of files to return. The default is all.

        Returns
        -------
        list of pathlib.Path
            Absolute paths.

        Examples
        --------
        >>> index.paths(2, 3) == index.paths()[2:5]  # doctest: +SKIP
        True
        """
        return [path for path, _ in self.entries(offset, limit)]

    def entries(
        self, offset: int = 0, limit: int | None = None, *, folder: FilePath | None = None
    ) -> list[tuple[Path, int]]:
        """List the indexed files as `paths` does, each with its id.

        Parameters
        ----------
        offset, limit : int, optional
            As for `paths`.
        folder : str or path, optional
            Only the files below this folder are listed.

        Returns
        -------
        list of (pathlib.Path, int)
            Each absolute path, and the number that `id_of` gives for it.

        Examples
        --------
        >>> [path for path, number in index.entries()] == index.paths()  # doctest: +SKIP
        True
        """
        with self._store.transaction():
            return entries.page(self._current(), offset, -1 if limit is None else limit, folder)

    def digests(self) -> dict[Path, str]:
        """Return a hash of each file's bytes, as they were at the last update. Unlike an id, it holds in any index."""
        with self._store.transaction():
            return entries.digests(self._current())

    def count(self, folder: FilePath | None = None) -> int:
        """Count the indexed images.

        Parameters
        ----------
        folder : str or path, optional
            Only the images below this folder count.

        Returns
        -------
        int

        Examples
        --------
        >>> index.count() == len(index)  # doctest: +SKIP
        True
        """
        with self._store.transaction():
            return entries.count(self._current(), folder)

    def folder_counts(self) -> dict[Path, int]:
        """Count the images below each of `folders`, and below each sub-folder that has some.

        Returns
        -------
        dict of pathlib.Path to int
            Sorted by absolute path.

        Examples
        --------
        >>> sum(index.folder_counts()[folder] for folder in index.folders) == len(index)  # doctest: +SKIP
        True
        """
        with self._store.transaction():
            return entries.folder_counts(self._current())

    def id_of(self, path: FilePath) -> int | None:
        """Return the id of an indexed file's contents.

        Files with the same bytes share an id. Within one index, an id is never reused for other contents.

        Parameters
        ----------
        path : str or path
            An absolute path, as `paths` and `search` give it.

        Returns
        -------
        int or None
            None if the file is not in the index.

        Examples
        --------
        >>> index.id_of(index.paths()[0]) is None, index.id_of("missing.jpg") is None  # doctest: +SKIP
        (False, True)
        """
        with self._store.transaction():
            return entries.id_of(self._current(), Path(path))

    def path_of(self, number: int) -> Path | None:
        """Return the path of a file that has an id.

        Parameters
        ----------
        number : int
            An id from `id_of`.

        Returns
        -------
        pathlib.Path or None
            The first such file that still exists, or None if there is none.

        Examples
        --------
        >>> index.path_of(index.id_of(index.paths()[0])) == index.paths()[0]  # doctest: +SKIP
        True
        """
        with self._store.transaction():
            return entries.path_of(self._current(), number)

    def duplicates(self, jobs: int | None = None, progress: Progress | None = None) -> list[list[Path]]:
        """Find the files that hold the same picture, even if it was resized, recompressed or lightly edited.

        Results are stored in the index, so a later call compares only new images. No image file is changed.

        Parameters
        ----------
        jobs : int, optional
            The number of threads. The default is one for each core.
        progress : function, optional
            Called with the activity, the steps done and the steps in all.

        Returns
        -------
        list of lists of pathlib.Path
            Groups of two files or more, each with the best to keep first.

        Examples
        --------
        >>> removable = [path for best, *others in index.duplicates() for path in others]  # doctest: +SKIP
        """
        return [[each.path for each in group] for group in self.copies(jobs, progress)]

    def copies(self, jobs: int | None = None, progress: Progress | None = None) -> list[list[Copy]]:
        """Find the same groups as `duplicates`, with each file's size and how it differs from the best.

        Parameters
        ----------
        jobs, progress
            As for `duplicates`.

        Returns
        -------
        list of lists of Copy
            Groups of two files or more, each with the best to keep first.

        Examples
        --------
        >>> index.copies()[0][0].summary  # doctest: +SKIP
        'best to keep'
        """
        with limiting_libraries(jobs):
            return DuplicateFinder(self._store, jobs, progress).copies()

    def similar(self, jobs: int | None = None, progress: Progress | None = None) -> list[list[Path]]:
        """Find pictures that are nearly the same but are not copies, such as the frames of a burst.

        Parameters
        ----------
        jobs, progress
            As for `duplicates`.

        Returns
        -------
        list of lists of pathlib.Path
            Groups of two files or more. A group of copies is represented by its best file alone.

        Examples
        --------
        >>> bursts = [[path.name for path in group] for group in index.similar()]  # doctest: +SKIP
        """
        with limiting_libraries(jobs):
            return DuplicateFinder(self._store, jobs, progress).similar()

    def groups(self, count: int | None = None, *, folder: FilePath | None = None) -> Groups:
        """Cluster the images into groups that look alike.

        Parameters
        ----------
        count : int, optional
            The number of groups, up to 500. By default it is chosen from the data.
        folder : str or path, optional
            Cluster only the images below this folder.

        Returns
        -------
        Groups
            A list of lists of paths, with the largest group first and the most typical image first in each. Its
            attribute `odd` lists the outliers.

        Examples
        --------
        >>> len(index.groups(3))  # doctest: +SKIP
        3
        """
        with self._store.transaction():
            self._require_entries()
            snapshot = self._current()
            selection = snapshot.select(folder)
        return find_groups(snapshot, selection, self.descriptor.metric, count)

    def _described(self, images: Sequence[ImageSource], mask: Mask) -> Array:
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
        # The matrices are small, so BLAS's threads would spend longer synchronising than working.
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
        """Bring the structures that are derived from the vectors and points up to date."""
        shortlist.refresh(self._store, progress)
        if self.details:
            postings.refresh(self._store, progress)

    def _require_entries(self) -> None:
        if not self._store.value("SELECT 1 FROM images LIMIT 1"):
            raise SpirulaError(f"{self.path} holds no images: add a folder with `spirula index FOLDER` or `update`")

    def _current(self) -> Snapshot:
        """Return the snapshot of the index, which is made anew whenever any process has changed the file."""
        if self._snapshot is None or self._snapshot.change_token != self._store.change_token():
            self._snapshot = None  # frees the old one's memory first
            self._snapshot = Snapshot(self._store)
        return self._snapshot
