"""Compute everything that an inspector holds, from good images and perhaps some bad ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.dense.boxes import centred_on
from spirula.dense.scan import Workers
from spirula.errors import SpirulaError
from spirula.images.sources import image_name, naming
from spirula.inspection.heat import Detectors, HeatModel, HeatModels, inner_cells
from spirula.inspection.peak_distribution import Peak, PeakDistribution
from spirula.inspection.reading import SurfaceReader
from spirula.inspection.sampling import FEWEST_GROUPS, Source, choose_samples
from spirula.inspection.scanning import Page
from spirula.inspection.suspects import hot_outliers, local_outliers
from spirula.inspection.tiles import CELL, Sample, cells
from spirula.threads import in_order, thread_count


class InspectorState(NamedTuple):
    reader: SurfaceReader
    heat_model: HeatModel
    distribution: PeakDistribution
    samples: list[Sample]
    bad: list[Sample]  # the hottest tile of each bad image
    images: Array  # a row for each good image: its fingerprint and its group


class _HeldOut(NamedTuple):
    """The peak of a held-out image, or of one training tile if that stands for its image."""

    image: int  # its fingerprint
    peak: Peak


def learn(
    reader: SurfaceReader,
    kind: type[Detectors],
    sources: Sequence[Source],
    old: InspectorState | None,
    workers: Workers,
) -> tuple[InspectorState, list[str]]:
    """Train on the sources and on the tiles of an `old` state. Return the new state, and the names of the suspects.

    A suspect is a good image that looks flawed. If there are any, the detectors are fitted again without them.
    """
    samples = choose_samples(reader, sources, old.samples if old else (), kind.sample_side)
    heat_models, held_out = _fit(reader, kind, samples, sources, workers)
    outliers = {held_out[number].image for number in hot_outliers([each.peak for each in held_out])}
    # Only tiles that are whole images count here. What stands out in one tile of a large image may be a normal feature,
    # which the other images have in tiles that were not chosen.
    outliers |= {
        samples[n].image
        for n in local_outliers(heat_models.peaks, heat_models.whole.detectors.floors)
        if samples[n].tile.is_whole
    }
    clean = [each for each in samples if each.image not in outliers]
    if len({each.group for each in clean}) < FEWEST_GROUPS:
        outliers = set()
    elif len(clean) < len(samples):
        heat_models, held_out = _fit(
            reader, kind, clean, [each for each in sources if each.fingerprint not in outliers], workers
        )
    distribution = PeakDistribution.fit([each.peak for each in held_out if each.image not in outliers])
    groups = dict(old.images.tolist() if old else ()) | {each.fingerprint: each.group for each in sources}
    names = {each.fingerprint: image_name(each.image, number) for number, each in enumerate(sources)}
    state = InspectorState(
        reader,
        heat_models.whole,
        distribution,
        samples,
        old.bad if old else [],
        np.array(list(groups.items()), np.uint64),
    )
    return state, sorted(names.get(image, "an earlier image") for image in outliers)


def with_bad(
    state: InspectorState, reader: SurfaceReader, sources: Sequence[Source], workers: Workers
) -> InspectorState:
    """Return the state with the hottest tile of each bad image, which can be scored again after `add`."""
    bad = {each.image: each for each in state.bad}
    for source in sources:
        with naming(source.image):
            page = Page.open(reader, source.image, source.mask)
            heat = page.scan(state.heat_model, workers._replace(progress=None)).heat
        side = state.heat_model.detectors.sample_side
        y, x = (CELL * int(each) for each in np.unravel_index(heat.argmax(), heat.shape))
        if tile := page.tile(centred_on((x, y, x, y), (side, side), source.shape)):
            bad[source.fingerprint] = Sample(tile.as_stored(), source.fingerprint, source.group)
    return state._replace(bad=list(bad.values()))


def scores_of_bad(state: InspectorState) -> Array:
    """Return the score of each bad image, from its stored tile and the area of the whole image."""
    peaks = [state.heat_model.heat(tile, inner_cells(tile)).max() for tile, _, _ in state.bad]
    areas = [tile.usable.mean() * math.prod(map(cells, tile.image_shape)) for tile, _, _ in state.bad]
    return state.distribution.score(np.array(peaks, float), np.array(areas))


def _fit(
    reader: SurfaceReader, kind: type[Detectors], samples: list[Sample], sources: Sequence[Source], workers: Workers
) -> tuple[HeatModels, list[_HeldOut]]:
    """Fit the heat models to the tiles, and return them with the cross-validated peaks of the good images."""
    if len(samples) < FEWEST_GROUPS:
        raise SpirulaError("there is too little good surface to learn from: give more images, or larger ones")
    numbers = {group: number for number, group in enumerate(dict.fromkeys(each.group for each in samples))}
    is_few = len(numbers) < FEWEST_GROUPS
    threads = thread_count(workers.jobs)
    groups = list(range(len(samples))) if is_few else [numbers[each.group] for each in samples]
    report = workers.progress or (lambda *step: None)
    report("Learning", 0, 2)
    detectors = kind.fit(samples, groups)
    report("Learning", 1, 2)
    heat_models = HeatModels.fit(detectors, samples, groups, threads)
    report("Learning", 2, 2)
    # An image that is larger than its tile is scanned in full. For the others, and for those of earlier training, which
    # are no longer available, the tiles are scored.
    whole = {each.image for each in samples if each.tile.is_whole}
    to_scan = [] if is_few else [each for each in sources if each.fingerprint not in whole]
    scanned = {each.fingerprint for each in to_scan}

    def score_sample(number: int) -> _HeldOut:
        tile, image, _ = samples[number]
        return _HeldOut(image, Peak.of(heat_models.without(groups[number]).heat(tile, inner_cells(tile))))

    def score_image(source: Source) -> _HeldOut:
        with naming(source.image):
            heat_model = heat_models.without(numbers.get(source.group, -1))
            scan = Page.open(reader, source.image, source.mask).scan(heat_model, Workers(1))
            return _HeldOut(source.fingerprint, Peak.of(scan.heat))

    held_out = list(in_order(score_sample, [n for n, each in enumerate(samples) if each.image not in scanned], threads))
    for done, result in enumerate(in_order(score_image, to_scan, threads), 1):
        held_out.append(result)
        report("Checking", done, len(to_scan))
    return heat_models, held_out
