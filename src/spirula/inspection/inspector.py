"""A model of a good surface, which finds the flaws in other images of it."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, Self, Unpack

from spirula import defaults
from spirula.aliases import Bands, FilePath, ImageSource
from spirula.batch import RunOptions, raising
from spirula.dense.scan import Workers
from spirula.errors import OptionError, SpirulaError, check_rate
from spirula.images.labels import groups_of_pages
from spirula.images.sources import (
    Images,
    Pages,
    absolute,
    is_cube,
    is_single,
    list_masks,
    list_pages,
)
from spirula.inspection import storage
from spirula.inspection.judging import Judge, Needs
from spirula.inspection.reading import SurfaceReader
from spirula.inspection.report import InspectorReport
from spirula.inspection.results import Inspection
from spirula.inspection.sampling import look_over
from spirula.inspection.surface import SurfaceDetectors
from spirula.inspection.training import Learnt, learn, with_bad
from spirula.model_file import FORMAT_VERSION, damaged, write_archive
from spirula.threads import in_order, limiting_libraries, thread_count


class Inspector:
    """Made by `train_inspector` or `load_model`. Threads may share one."""

    kind = "inspector"

    def __init__(self, learnt: Learnt, report: InspectorReport) -> None:
        self.report, self.false_alarms = report, report.false_alarms
        self._learnt = learnt

    def __repr__(self) -> str:
        return f"<Inspector of {self.report.images} good images: {self._learnt.eye.detectors.name}>"

    @classmethod
    def restore(cls, path: FilePath, header: dict[str, Any], arrays: dict[str, Any]) -> Self:
        """From the contents of its file, as `load_model` reads them."""
        try:
            return cls(storage.unpack(header, arrays), InspectorReport(**header["report"], suspects=[]))
        except Exception as problem:
            raise damaged(path) from problem

    def inspect(
        self,
        images: Images,
        masks: Any = None,
        *,
        false_alarms: float | None = None,
        kinds: Any = None,
        bands: Bands = None,
        white: float | None = None,
        **run_options: Unpack[RunOptions],
    ) -> list[Inspection]:
        """A result for each image, and for each page of a stack, in order. Images are paths, folders or arrays.

        `masks` limits the inspection: one for each image, or one for all. `false_alarms` replaces the inspector's own
        threshold. `kinds` is a model that classifies, and names each defect. `bands` and `white` are as for `predict`.
        """
        options: dict[str, Any] = {"false_alarms": false_alarms, "kinds": kinds, "bands": bands, "white": white}
        return list(raising(self.inspect_each(images, masks, **options, **run_options)))

    def inspect_each(
        self,
        images: Images,
        masks: Any = None,
        *,
        false_alarms: float | None = None,
        kinds: Any = None,
        bands: Bands = None,
        white: float | None = None,
        **run_options: Unpack[RunOptions],
    ) -> Iterator[Inspection | SpirulaError]:
        """`inspect` as a stream, with the error in the place of each image that fails."""
        learnt, workers, pages = self._learnt, _workers(run_options), list_pages(images)
        if kinds is not None and not hasattr(kinds, "window"):
            raise OptionError("the kinds of defects are named by a model that learnt from folders of classes")
        threshold = self.report.threshold if false_alarms is None else learnt.tail.threshold(_checked(false_alarms))
        # The threads share out the images if there are enough of those, and otherwise each image's tiles.
        threads = thread_count(workers.jobs)
        is_many = len(pages.images) >= max(2, 0 if workers.client else threads)
        progress = workers.progress if len(pages.images) == 1 else None
        options = is_cube(images), kinds, bands, white, Workers(1) if is_many else workers._replace(progress=progress)
        judge = Judge(learnt.reader, learnt.eye, learnt.tail, self._needs, threshold, *options)
        tasks = list(enumerate(zip(pages.images, _masks(masks, images, pages), strict=True)))
        if is_many and workers.client is not None:
            from spirula.cluster import on_cluster

            sent = [(number, (absolute(image), absolute(mask))) for number, (image, mask) in tasks]
            outcomes = on_cluster(workers.client, Judge.__call__, judge, lambda threads: sent)
        else:
            outcomes = in_order(judge, tasks, threads if is_many else 1)
        return _reporting(outcomes, len(tasks), workers, 1 if is_many else workers.jobs)

    def add(
        self,
        images: Images = (),
        *,
        masks: Any = None,
        groups: Iterable[Hashable] | None = None,
        bad: Images = (),
        false_alarms: float | None = None,
        bands: Bands = None,
        skip_unreadable: bool = False,
        **run_options: Unpack[RunOptions],
    ) -> Inspector:
        """A new inspector that has also learnt these images, which are given as for `train_inspector`.

        With none, it differs only in its threshold.
        """
        rate = self.false_alarms if false_alarms is None else _checked(false_alarms)
        old, kind = self._learnt, self._learnt.eye.detectors.name
        return _trained(images, masks, groups, bad, rate, kind, bands, skip_unreadable, _workers(run_options), old)

    def has_seen(self, image: ImageSource) -> bool:
        """Whether it was given this image or page, good or bad, under any name."""
        learnt = self._learnt
        found = learnt.reader.fingerprint(learnt.reader.open(image))
        return found in learnt.images[:, 0].tolist() or any(each.image == found for each in learnt.bad)

    def save(self, path: FilePath) -> None:
        """Write the inspector. If that fails, an older file of the same name stays whole."""
        header, arrays = storage.pack(self._learnt)
        write_archive(
            path, {"format": FORMAT_VERSION, "kind": self.kind, "report": self.report.as_stored()} | header, arrays
        )

    def summary(self) -> dict[str, Any]:
        """What `spirula info` shows, as plain values."""
        facts = {"kind": self.kind, "format": FORMAT_VERSION, "descriptor": self._learnt.eye.detectors.name}
        return facts | {"bands": self._learnt.reader.intake.needs} | self.report.as_stored()

    @cached_property
    def _needs(self) -> Needs:
        return Needs.of(self._learnt.samples)


def train_inspector(
    images: Images,
    *,
    masks: Any = None,
    groups: Iterable[Hashable] | None = None,
    bad: Images = (),
    false_alarms: float = defaults.FALSE_ALARMS,
    descriptor: str | None = None,
    bands: Bands = None,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> Inspector:
    """Learn a surface from good images of it: paths, folders or arrays.

    `masks` marks what to learn: one for each image, or one for all. Images of one specimen share a value in `groups`,
    as the pages of a stack do by themselves. About `false_alarms` of new good images will be called defective,
    unless some `bad` images move the threshold. `descriptor="dinov2"` uses a network, for parts of any kind.
    """
    kind = SurfaceDetectors.name if descriptor is None else descriptor
    if not isinstance(kind, str) or kind not in storage.KINDS:
        raise OptionError(
            f"an inspector has detectors of its own, or uses dinov2, and not {descriptor}: leave that out"
        )
    return _trained(
        images, masks, groups, bad, _checked(false_alarms), kind, bands, skip_unreadable, _workers(run_options), None
    )


def _trained(
    images: Images,
    masks: Any,
    groups: Iterable[Hashable] | None,
    bad: Images,
    rate: float,
    kind: str,
    bands: Bands,
    skip_unreadable: bool,
    workers: Workers,
    old: Learnt | None,
) -> Inspector:
    pages, bad_pages = list_pages(images), list_pages(() if bad is None else bad)
    if old is None and not len(pages.images):
        raise SpirulaError("there are no images: give some good ones")
    # The matrices are too small to gain from more threads, and one thread rounds the same way on every machine.
    with limiting_libraries(1):
        own = SurfaceReader.of(pages.images, bands) if old is None else old.reader
        reader, learnt, suspects = own if old is None else own.choosing(bands), old, list[str]()
        if len(pages.images):
            given = list(zip(pages.images, _masks(masks, images, pages), groups_of_pages(groups, pages), strict=True))
            learnt, suspects = learn(
                reader, storage.KINDS[kind], look_over(reader, given, skip_unreadable, workers), old, workers
            )
        assert learnt is not None
        if len(bad_pages.images):
            given = [(image, masks if is_single(masks) else None, None) for image in bad_pages.images]
            learnt = with_bad(learnt, reader, look_over(reader, given, skip_unreadable, workers), workers)
        return Inspector(learnt._replace(reader=own), InspectorReport.of(learnt, rate, suspects))


def _reporting[Outcome](
    outcomes: Iterator[Outcome], count: int, workers: Workers, jobs: int | None
) -> Iterator[Outcome]:
    with limiting_libraries(jobs):
        for done, outcome in enumerate(outcomes, 1):
            if workers.progress and count > 1:
                workers.progress("Inspecting", done, count)
            yield outcome


def _checked(false_alarms: float) -> float:
    if not (rate := check_rate(false_alarms)):
        raise OptionError("a rate of 0 false alarms would pass every flaw; give a small one, such as 0.001")
    return rate


def _workers(run_options: RunOptions) -> Workers:
    if unknown := run_options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return Workers.on_processor(run_options, "inspection runs")


def _masks(masks: Any, images: Images, pages: Pages) -> list[Any]:
    """A camera on a line sees the part in one place, so one mask may serve all."""
    if is_single(masks) and getattr(masks, "ndim", 2) == 2:
        return [masks] * len(pages.images)
    return list(list_masks(masks, images, pages) or [None] * len(pages.images))
