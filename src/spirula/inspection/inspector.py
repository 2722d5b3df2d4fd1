"""A model of a good surface, which finds the flaws in other images of it."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self, Unpack, cast

from spirula import defaults
from spirula.aliases import Array, Bands, FilePath, Group, ImageSource, Mask
from spirula.batch import RunOptions, raising
from spirula.dense.scan import Workers
from spirula.errors import OptionError, SpirulaError, check_rate
from spirula.images.arrays import is_path
from spirula.images.label_table import is_table, read_table
from spirula.images.labels import groups_of_pages
from spirula.images.names import some_of
from spirula.images.sources import Images, Pages, absolute, is_cube, is_single, list_masks, list_pages
from spirula.inspection import storage
from spirula.inspection.defects import KindClassifier
from spirula.inspection.inspecting import ImageInspector, Requirements
from spirula.inspection.reading import SurfaceReader
from spirula.inspection.report import InspectorReport
from spirula.inspection.results import Inspection
from spirula.inspection.sampling import read_sources
from spirula.inspection.surface import SurfaceDetectors
from spirula.inspection.training import InspectorState, learn, with_bad
from spirula.model_file import FORMAT_VERSION, damaged, write_archive
from spirula.threads import in_order, limiting_libraries, thread_count


class Inspector:
    """A model of a good surface, which says whether an image of it is flawed, and where.

    `train_inspector` and `load_model` make one. It never changes, so threads may share it.

    Attributes
    ----------
    report : InspectorReport
        The threshold, the numbers of images, and warnings about them.
    false_alarms : float
        The share of good images that it was asked to call defective.

    Examples
    --------
    >>> inspector = spirula.train_inspector("good")  # doctest: +SKIP
    >>> inspector.false_alarms  # doctest: +SKIP
    0.05
    """

    kind = "inspector"

    def __init__(self, state: InspectorState, report: InspectorReport) -> None:
        self.report = report
        self.false_alarms = report.false_alarms
        self._state = state

    def __repr__(self) -> str:
        return f"<Inspector of {self.report.images} good images: {self._state.heat_model.detectors.name}>"

    @classmethod
    def restore(cls, path: FilePath, header: dict[str, Any], arrays: dict[str, Array]) -> Self:
        """Rebuild an inspector from the contents of its file. This is for `load_model`, which users call instead."""
        try:
            return cls(storage.unpack(header, arrays), InspectorReport(**header["report"], suspects=[]))
        except Exception as problem:
            raise damaged(path) from problem

    def inspect(
        self,
        images: Images,
        masks: Mask | Iterable[Mask] = None,
        *,
        false_alarms: float | None = None,
        kinds: KindClassifier | None = None,
        bands: Bands = None,
        white: float | None = None,
        **run_options: Unpack[RunOptions],
    ) -> list[Inspection]:
        """Look for flaws in images.

        Parameters
        ----------
        images : image, folder or list of them
            Paths, arrays, Pillow images or rasters, of at least 32 pixels each way. A folder stands for all the images
            below it.
        masks : array, file or list of them, optional
            The region to inspect: one for each image, or one for all.
        false_alarms : float, optional
            The share of good images to call defective, above 0. It replaces the inspector's own threshold.
        kinds : Model, optional
            A classifier that was trained on crops of each kind of flaw. It names an image's hundred worst defects.
        bands : list of int or str, optional
            Which of the images' bands, counted from 1, match those that the inspector was trained on.
        white : float, optional
            The value of full brightness. By default it is found from each image.
        **run_options
            `jobs`, `client` and `progress`, as for `describe`.

        Returns
        -------
        A list with an `Inspection` for each image, and for each page of a stack, in order.

        Examples
        --------
        >>> flawed = [each for each in inspector.inspect("batch") if each.defective]  # doctest: +SKIP
        >>> left, top, right, bottom = flawed[0].defects[0].box  # doctest: +SKIP
        """
        outcomes = self.inspect_each(
            images, masks, false_alarms=false_alarms, kinds=kinds, bands=bands, white=white, **run_options
        )
        return list(raising(outcomes))

    def inspect_each(
        self,
        images: Images,
        masks: Mask | Iterable[Mask] = None,
        *,
        false_alarms: float | None = None,
        kinds: KindClassifier | None = None,
        bands: Bands = None,
        white: float | None = None,
        **run_options: Unpack[RunOptions],
    ) -> Iterator[Inspection | SpirulaError]:
        """Inspect images as a stream, in which a bad image does not stop the others.

        Parameters
        ----------
        images, masks, false_alarms, kinds, bands, white, **run_options
            As for `inspect`.

        Yields
        ------
        An `Inspection` for each image or page, in order, or the `SpirulaError` that says why it failed.

        Examples
        --------
        >>> outcomes = inspector.inspect_each([np.zeros((64, 64, 3)), np.zeros((8, 8, 3))])  # doctest: +SKIP
        >>> [isinstance(each, spirula.SpirulaError) for each in outcomes]  # doctest: +SKIP
        [False, True]
        """
        state = self._state
        workers = _workers(run_options)
        pages = list_pages(images)
        if kinds is not None and not hasattr(kinds, "window"):  # only a `Model` has that
            raise OptionError("the kinds of defects are named by a model that learnt from folders of classes")
        threshold = self.report.threshold
        if false_alarms is not None:
            threshold = state.distribution.threshold(_check_rate(false_alarms))

        # With enough images, each thread or worker takes whole images. Otherwise they share each image's tiles.
        threads = thread_count(workers.jobs)
        is_many = len(pages.images) >= max(2, 0 if workers.client else threads)
        tile_progress = workers.progress if len(pages.images) == 1 else None
        inspect_one = ImageInspector(
            state.reader,
            state.heat_model,
            state.distribution,
            self._requirements,
            threshold,
            is_stack=is_cube(images),
            kinds=kinds,
            bands=bands,
            white=white,
            workers=Workers(1) if is_many else workers._replace(progress=tile_progress),
        )
        tasks = list(enumerate(zip(pages.images, _mask_of_each(masks, images, pages), strict=True)))
        if is_many and workers.client is not None:
            from spirula.cluster import on_cluster

            sent = [
                (number, (absolute(image), None if mask is None else absolute(mask))) for number, (image, mask) in tasks
            ]
            outcomes = on_cluster(workers.client, ImageInspector.__call__, inspect_one, lambda threads: sent)
        else:
            outcomes = in_order(inspect_one, tasks, threads if is_many else 1)
        return _reporting(outcomes, len(tasks), workers, 1 if is_many else workers.jobs)

    def add(
        self,
        images: Images = (),
        *,
        masks: Mask | Iterable[Mask] = None,
        groups: Iterable[Group] | None = None,
        bad: Images = (),
        false_alarms: float | None = None,
        bands: Bands = None,
        skip_unreadable: bool = False,
        **run_options: Unpack[RunOptions],
    ) -> Inspector:
        """Return a new inspector that is trained on these images too. It does not need the earlier ones.

        Without good images, the new inspector differs only in its threshold.

        Parameters
        ----------
        images, masks, groups, bad, skip_unreadable, **run_options
            As for `train_inspector`.
        false_alarms : float, optional
            The new inspector's rate. By default it is this one's.
        bands : list of int or str, optional
            Which of the images' bands, counted from 1, match those that the inspector was trained on.

        Returns
        -------
        An `Inspector`. This one is not changed.

        Examples
        --------
        >>> inspector.add(false_alarms=0.01).report.threshold > inspector.report.threshold  # doctest: +SKIP
        True
        """
        rate = self.false_alarms if false_alarms is None else _check_rate(false_alarms)
        old = self._state
        kind = old.heat_model.detectors.name
        return _train(images, masks, groups, bad, rate, kind, bands, skip_unreadable, _workers(run_options), old)

    def has_seen(self, image: ImageSource) -> bool:
        """Tell whether the inspector was trained on an image, as a good one or a bad one.

        Parameters
        ----------
        image : path, array, Pillow image or Raster
            One image or page. It is recognised by its pixels, so its name does not matter.

        Returns
        -------
        bool

        Examples
        --------
        >>> inspector.has_seen(next(Path("good").iterdir()))  # doctest: +SKIP
        True
        """
        state = self._state
        found = state.reader.fingerprint(state.reader.open(image))
        return found in state.images[:, 0].tolist() or any(each.image == found for each in state.bad)

    def save(self, path: FilePath) -> None:
        """Write the inspector to a file, which `load_model` opens. The file holds tiles of the training images.

        Parameters
        ----------
        path : str or path
            The file. If writing fails, an older file of this name stays whole.

        Examples
        --------
        >>> inspector.save("surface.model")  # doctest: +SKIP
        """
        header, arrays = storage.pack(self._state)
        write_archive(
            path, {"format": FORMAT_VERSION, "kind": self.kind, "report": self.report.as_stored()} | header, arrays
        )

    def summary(self) -> dict[str, object]:
        """Describe the inspector, as ``spirula info`` does.

        Returns
        -------
        A dict of plain values that JSON can hold: the kind of detectors, the bands, and the report.

        Examples
        --------
        >>> inspector.summary()["kind"]  # doctest: +SKIP
        'inspector'
        """
        facts = {"kind": self.kind, "format": FORMAT_VERSION, "descriptor": self._state.heat_model.detectors.name}
        return facts | {"bands": self._state.reader.intake.needs} | self.report.as_stored()

    @cached_property
    def _requirements(self) -> Requirements:
        return Requirements.of(self._state.samples)


def train_inspector(
    images: Images,
    *,
    masks: Mask | Iterable[Mask] = None,
    groups: Iterable[Group] | None = None,
    bad: Images = (),
    false_alarms: float = defaults.FALSE_ALARMS,
    descriptor: str | None = None,
    bands: Bands = None,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> Inspector:
    """Learn a surface from good images of it alone, in order to find flaws in others.

    Parameters
    ----------
    images : image, folder or list of them
        The good images, as paths, arrays, Pillow images or rasters, or a CSV file that gives them all one label.
        Twenty or more are best.
    masks : array, file or list of them, optional
        The region to learn: one for each image, or one for all. The `bad` images take only a mask that is for all.
    groups : list, optional
        A value for each image, which the images of one specimen share. Cross-validation never splits a group. The
        pages of a stack are a group without being named.
    bad : image, folder or list of them
        Flawed images. They are not learnt, but move the threshold so that it catches them.
    false_alarms : float
        About the share of new good images that will be called defective, unless `bad` images move the threshold. It
        must be above 0.
    descriptor : {"dinov2"}, optional
        By default, filters for textures find the flaws. ``"dinov2"`` uses that network, for parts of any kind.
    bands : list of int or str, optional
        The bands to use, counted from 1, as ``[4, 3, 2]`` or ``"4,3,2"``.
    skip_unreadable : bool
        Whether an image that cannot be read is skipped with a warning. Otherwise it is an error.
    **run_options
        `jobs` and `progress`, as for `describe`.

    Returns
    -------
    An `Inspector`. Its `report` names any good images that look flawed, which are left out.

    Examples
    --------
    >>> inspector = train_inspector("good", false_alarms=0.01)  # doctest: +SKIP
    >>> inspector.report.suspects  # doctest: +SKIP
    []
    """
    kind = SurfaceDetectors.name if descriptor is None else descriptor
    if not isinstance(kind, str) or kind not in storage.KINDS:
        raise OptionError(
            f"an inspector has detectors of its own, or uses dinov2, and not {descriptor}: leave that out"
        )
    return _train(
        images, masks, groups, bad, _check_rate(false_alarms), kind, bands, skip_unreadable, _workers(run_options), None
    )


def _train(
    images: Images,
    masks: Mask | Iterable[Mask],
    groups: Iterable[Group] | None,
    bad: Images,
    rate: float,
    kind: str,
    bands: Bands,
    skip_unreadable: bool,
    workers: Workers,
    old: InspectorState | None,
) -> Inspector:
    """Train an inspector with detectors of this `kind`: from nothing, or on top of an `old` one."""
    if is_path(images) and is_table(images):
        images, masks, groups = _from_table(images, masks, groups)
    pages, bad_pages = list_pages(images), list_pages(() if bad is None else bad)
    if old is None and not len(pages.images):
        raise SpirulaError("there are no images: give some good ones")
    # The matrices are too small to gain from more threads, and one thread rounds the same way on every machine.
    with limiting_libraries(1):
        if old is None:
            own_reader = reader = SurfaceReader.of(pages.images, bands)
        else:  # `bands` is only for the new images, so the inspector keeps its own reader
            own_reader = old.reader
            reader = own_reader.choosing(bands)
        state = old
        suspects: list[str] = []
        if len(pages.images):
            page_masks = _mask_of_each(masks, images, pages)
            given: list[tuple[ImageSource, Mask, Group]] = list(
                zip(pages.images, page_masks, groups_of_pages(groups, pages), strict=True)
            )
            sources = read_sources(reader, given, skip_unreadable, workers)
            state, suspects = learn(reader, storage.KINDS[kind], sources, old, workers)
        assert state is not None
        if len(bad_pages.images):
            given = [(image, _shared_mask(masks), None) for image in bad_pages.images]
            state = with_bad(state, reader, read_sources(reader, given, skip_unreadable, workers), workers)
        return Inspector(state._replace(reader=own_reader), InspectorReport.of(state, rate, suspects))


def _from_table(
    path: FilePath, masks: Mask | Iterable[Mask], groups: Iterable[Group] | None
) -> tuple[list[ImageSource], Mask | Iterable[Mask], Iterable[Group]]:
    """Return the images of a table of labels, and its masks and groups where the caller has given none."""
    rows = read_table(path)
    if len(labels := sorted({row.label for row in rows})) > 1:
        raise SpirulaError(f"{path} has several labels ({some_of(labels)}); list only the good images, under one label")
    if masks is None and any(row.mask for row in rows):
        masks = [row.mask for row in rows]
    return [row.image for row in rows], masks, [row.group for row in rows] if groups is None else groups


def _reporting[Outcome](
    outcomes: Iterator[Outcome], count: int, workers: Workers, jobs: int | None
) -> Iterator[Outcome]:
    """Yield the outcomes, reporting progress after each, and with the libraries' threads limited to `jobs`."""
    with limiting_libraries(jobs):
        for done, outcome in enumerate(outcomes, 1):
            if workers.progress and count > 1:
                workers.progress("Inspecting", done, count)
            yield outcome


def _check_rate(false_alarms: float) -> float:
    rate = check_rate(false_alarms)
    if rate == 0:
        raise OptionError("a rate of 0 false alarms would pass every flaw; give a small one, such as 0.001")
    return rate


def _workers(run_options: RunOptions) -> Workers:
    if unknown := run_options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return Workers.on_processor(run_options, "inspection runs")


def _mask_of_each(masks: Mask | Iterable[Mask], images: Images, pages: Pages) -> list[Mask]:
    """Return a mask or None for each page. One mask may serve all, since a fixed camera sees each part in one place."""
    shared = _shared_mask(masks)
    if shared is not None and getattr(shared, "ndim", 2) == 2:
        return [shared] * len(pages.images)
    return list(list_masks(masks, images, pages) or [None] * len(pages.images))


def _shared_mask(masks: Mask | Iterable[Mask]) -> Mask:
    """Return `masks` if it is one mask, or None if it is a list of them."""
    return cast("Mask", masks) if is_single(masks) else None
