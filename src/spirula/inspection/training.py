"""From good images, and perhaps some bad ones, to all that an inspector knows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.dense.boxes import centred_on
from spirula.dense.scan import Workers
from spirula.errors import SpirulaError
from spirula.images.sources import image_name, naming
from spirula.inspection.learning import Detectors, Eye, Eyes, inner_cells
from spirula.inspection.reading import SurfaceReader
from spirula.inspection.sampling import FEWEST_GROUPS, Source, choose_samples
from spirula.inspection.scanning import Page
from spirula.inspection.suspects import far_hotter, marked
from spirula.inspection.tail import Peak, Tail
from spirula.inspection.tiles import CELL, Sample, cells
from spirula.threads import in_order, thread_count


class Learnt(NamedTuple):
    reader: SurfaceReader
    eye: Eye
    tail: Tail
    samples: list[Sample]
    bad: list[Sample]  # the hottest tile of each bad image
    images: Array  # the fingerprint and the group of each good one


class _Verdict(NamedTuple):
    """On a held-out image or, where that is no longer at hand, on one of its samples."""

    image: int
    peak: Peak


def learn(
    reader: SurfaceReader,
    kind: type[Detectors],
    sources: Sequence[Source],
    old: Learnt | None,
    workers: Workers,
) -> tuple[Learnt, list[str]]:
    """What is learnt, and the names of the good images that look so flawed that they were left out."""
    samples = choose_samples(reader, sources, old.samples if old else (), kind.sample_side)
    eyes, verdicts = _fit(reader, kind, samples, sources, workers)
    outliers = {verdicts[number].image for number in far_hotter([each.peak for each in verdicts])}
    # A mark in one tile of a large image may be a feature that the others have too, in tiles that were not drawn.
    outliers |= {samples[n].image for n in marked(eyes.peaks, eyes.whole.detectors.floors) if samples[n].tile.is_whole}
    clean = [each for each in samples if each.image not in outliers]
    if len({each.group for each in clean}) < FEWEST_GROUPS:
        outliers = set()
    elif len(clean) < len(samples):
        eyes, verdicts = _fit(
            reader, kind, clean, [each for each in sources if each.fingerprint not in outliers], workers
        )
    tail = Tail.fit([each.peak for each in verdicts if each.image not in outliers])
    groups = dict(old.images.tolist() if old else ()) | {each.fingerprint: each.group for each in sources}
    names = {each.fingerprint: image_name(each.image, number) for number, each in enumerate(sources)}
    learnt = Learnt(
        reader, eyes.whole, tail, samples, old.bad if old else [], np.array(list(groups.items()), np.uint64)
    )
    return learnt, sorted(names.get(image, "an earlier image") for image in outliers)


def with_bad(learnt: Learnt, reader: SurfaceReader, sources: Sequence[Source], workers: Workers) -> Learnt:
    """With the place of each bad image that its score comes from, so that it can be scored again after `add`."""
    bad = {each.image: each for each in learnt.bad}
    for source in sources:
        with naming(source.image):
            page = Page.open(reader, source.image, source.mask)
            heat, side = page.scan(learnt.eye, workers._replace(progress=None)).heat, learnt.eye.detectors.sample_side
        y, x = (CELL * int(each) for each in np.unravel_index(heat.argmax(), heat.shape))
        if tile := page.tile(centred_on((x, y, x, y), (side, side), source.shape)):
            bad[source.fingerprint] = Sample(tile.as_kept(), source.fingerprint, source.group)
    return learnt._replace(bad=list(bad.values()))


def scores_of_bad(learnt: Learnt) -> Array:
    peaks = [learnt.eye.heat(tile, inner_cells(tile)).max() for tile, _, _ in learnt.bad]
    areas = [tile.usable.mean() * math.prod(map(cells, tile.image_shape)) for tile, _, _ in learnt.bad]
    return learnt.tail.score(np.array(peaks, float), np.array(areas))


def _fit(
    reader: SurfaceReader, kind: type[Detectors], samples: list[Sample], sources: Sequence[Source], workers: Workers
) -> tuple[Eyes, list[_Verdict]]:
    if len(samples) < FEWEST_GROUPS:
        raise SpirulaError("there is too little good surface to learn from: give more images, or larger ones")
    numbers = {group: number for number, group in enumerate(dict.fromkeys(each.group for each in samples))}
    is_few, threads = len(numbers) < FEWEST_GROUPS, thread_count(workers.jobs)
    groups = list(range(len(samples))) if is_few else [numbers[each.group] for each in samples]
    report = workers.progress or (lambda *step: None)
    report("Learning", 0, 2)
    detectors = kind.fit(samples, groups)
    report("Learning", 1, 2)
    eyes = Eyes.fit(detectors, samples, groups, threads)
    report("Learning", 2, 2)
    whole = {each.image for each in samples if each.tile.is_whole}
    rest = [] if is_few else [each for each in sources if each.fingerprint not in whole]
    at_hand = {each.fingerprint for each in rest}

    def judge_sample(number: int) -> _Verdict:
        tile, image, _ = samples[number]
        return _Verdict(image, Peak.of(eyes.without(groups[number]).heat(tile, inner_cells(tile))))

    def judge_image(source: Source) -> _Verdict:
        with naming(source.image):
            eye = eyes.without(numbers.get(source.group, -1))
            return _Verdict(
                source.fingerprint, Peak.of(Page.open(reader, source.image, source.mask).scan(eye, Workers(1)).heat)
            )

    verdicts = list(in_order(judge_sample, [n for n, each in enumerate(samples) if each.image not in at_hand], threads))
    for done, verdict in enumerate(in_order(judge_image, rest, threads), 1):
        verdicts.append(verdict)
        report("Checking", done, len(rest))
    return eyes, verdicts
