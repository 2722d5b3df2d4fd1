"""Compare inspections with the truth, one image at a time, and sum up the figures."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from spirula.aliases import Array, Box, ImageSource
from spirula.errors import ImageError
from spirula.evaluate.heat_counts import HeatCounts, area_under
from spirula.evaluate.inspection_layout import GOOD, Case, Category
from spirula.images.masks import read_mask
from spirula.images.names import some_of
from spirula.images.sources import image_name, page_count, path_and_page

FIGURES = ("image_auroc", "pixel_auroc", "aupro", "located", "false_alarms", "detected")


class Inspected(Protocol):
    """The part of an `Inspection` that is scored. The benchmarks give other methods' results the same form."""

    @property
    def score(self) -> float: ...
    @property
    def defective(self) -> bool: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def read_heat(self, box: Box) -> Array: ...


class Verdict(NamedTuple):
    """One test image, with the kind that its folder names, and the inspector's score and decision."""

    image: ImageSource
    kind: str
    score: float
    defective: bool


@dataclass(frozen=True, eq=False)
class CategoryScores:
    """The figures of one category. Each is from 0 to 1, or None if there are no images to measure it on.

    Attributes
    ----------
    name : str
        The name of the category's folder.
    images : list of Verdict
        Each test image's `image`, `kind`, `score` and `defective`.
    image_auroc, pixel_auroc, aupro, located, false_alarms, detected : float or None
        As in `InspectionResult`.
    per_kind : dict
        For each kind, the number of ``images`` and the share of them that is called ``defective``.
    notes : list of str
        What could not be measured, and why.
    """

    name: str
    images: list[Verdict] = field(repr=False)
    pixel_auroc: float | None
    aupro: float | None
    located: float | None
    notes: list[str]

    @property
    def image_auroc(self) -> float | None:
        """The chance that a flawed image scores above a good one."""
        ranks = np.unique([each.score for each in self.images], return_inverse=True)[1]
        is_good = np.array([each.kind == GOOD for each in self.images])
        return area_under(np.bincount(ranks, is_good), np.bincount(ranks, ~is_good))

    @property
    def false_alarms(self) -> float | None:
        """The share of good images that are called defective."""
        return _mean([each.defective for each in self.images if each.kind == GOOD])

    @property
    def detected(self) -> float | None:
        """The share of flawed images that are called defective."""
        return _mean([each.defective for each in self.images if each.kind != GOOD])

    @property
    def per_kind(self) -> dict[str, dict[str, float]]:
        """The number of images of each kind, and the share of them that is called defective."""
        called = Counter(each.kind for each in self.images if each.defective)
        counts = Counter(each.kind for each in self.images)
        return {kind: {"images": count, "defective": called[kind] / count} for kind, count in counts.items()}

    def as_dict(self) -> dict[str, object]:
        """Return the attributes as plain values for JSON."""
        figures = {name: getattr(self, name) for name in FIGURES}
        images = [each._asdict() | {"image": image_name(each.image)} for each in self.images]
        return {"name": self.name, **figures, "per_kind": self.per_kind, "notes": self.notes, "images": images}


@dataclass(frozen=True, eq=False)
class InspectionResult:
    """The result of `evaluate_inspection`.

    Each figure is from 0 to 1, and is the mean over the categories that have it. It is None if none has.

    Attributes
    ----------
    categories : list of CategoryScores
        The figures of each category.
    image_auroc : float or None
        The chance that a flawed image scores above a good one.
    pixel_auroc : float or None
        The same for the heat of marked and unmarked pixels.
    aupro : float or None
        The mean share of each flaw's pixels that is found, averaged over false positive rates from 0 to 30%.
    located : float or None
        The share of flawed images whose hottest pixel is within 16 pixels of the mask.
    false_alarms, detected : float or None
        The shares of good images and of flawed images that are called defective.
    """

    categories: list[CategoryScores] = field(repr=False)
    image_auroc: float | None
    pixel_auroc: float | None
    aupro: float | None
    located: float | None
    false_alarms: float | None
    detected: float | None

    def as_dict(self) -> dict[str, object]:
        """Return the attributes as plain values for JSON."""
        figures = {name: getattr(self, name) for name in FIGURES}
        return figures | {"categories": [each.as_dict() for each in self.categories]}


def pooled(categories: list[CategoryScores]) -> InspectionResult:
    """Average each figure over the categories."""
    return InspectionResult(categories, *(_mean([getattr(each, name) for each in categories]) for name in FIGURES))


def score_category(category: Category, results: Iterable[Inspected]) -> CategoryScores:
    """Score the `results`, one for each of the category's cases. They are read one at a time, and not kept."""
    counts = HeatCounts()
    verdicts, unmasked = [], []
    has_masks = any(case.mask for case in category.cases)
    for case, found in zip(category.cases, results, strict=True):
        verdicts.append(Verdict(case.image, case.kind, float(found.score), bool(found.defective)))
        mask = _mask(case, found.shape[:2])
        if mask is None and case.kind != GOOD:
            unmasked.append(image_name(case.image))
        elif has_masks:
            counts.add(found.read_heat, found.shape, mask)
    notes = _notes({case.kind for case in category.cases}, unmasked, has_masks)
    return CategoryScores(category.name, verdicts, counts.auroc, counts.aupro, counts.located, notes)


def _mask(case: Case, shape: tuple[int, ...]) -> Array | None:
    """Read the case's mask, or return None if it is missing or empty."""
    if case.mask is None:
        return None
    mask = read_mask(case.mask, path_and_page(case.image)[1] if page_count(case.mask) > 1 else None)
    if mask.shape != shape:
        raise ImageError(f"the mask {case.mask} has the shape {mask.shape}: it must match its image's {shape}")
    return mask if mask.any() else None


def _notes(kinds: set[str], unmasked: list[str], has_masks: bool) -> list[str]:
    notes = []
    if GOOD not in kinds:
        notes.append("There are no images in test/good, so image AUROC and false alarms cannot be measured.")
    if kinds == {GOOD}:
        notes.append("There are no flawed test images, so only false alarms are measured.")
    elif not has_masks:
        notes.append("There are no masks such as ground_truth/KIND/NAME_mask.png, so only whole images are scored.")
    elif unmasked:
        notes.append(
            f"{len(unmasked):,} flawed image(s) have no mask or an empty one, "
            f"and count only as whole images: {some_of(unmasked)}."
        )
    return notes


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
