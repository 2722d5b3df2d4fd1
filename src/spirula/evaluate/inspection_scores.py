"""Compare inspections with the truth, one image at a time, and sum up the figures."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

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
    """As much of an `Inspection` as is scored, so that another method's results can be scored alike."""

    @property
    def score(self) -> float: ...
    @property
    def defective(self) -> bool: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def read_heat(self, box: Box) -> Array: ...


class Verdict(NamedTuple):
    image: ImageSource
    kind: str
    score: float
    defective: bool


@dataclass(frozen=True, eq=False)
class CategoryScores:
    """The figures of one surface, each from 0 to 1, or None if there are no images to measure it on."""

    name: str
    images: list[Verdict] = field(repr=False)
    pixel_auroc: float | None
    aupro: float | None
    located: float | None  # the share of flawed images whose hottest pixel is within 16 pixels of the mask
    notes: list[str]

    @property
    def image_auroc(self) -> float | None:
        places = np.unique([each.score for each in self.images], return_inverse=True)[1]
        is_good = np.array([each.kind == GOOD for each in self.images])
        return area_under(np.bincount(places, is_good), np.bincount(places, ~is_good))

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

    def as_dict(self) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in FIGURES}
        images = [each._asdict() | {"image": image_name(each.image)} for each in self.images]
        return {"name": self.name, **figures, "per_kind": self.per_kind, "notes": self.notes, "images": images}


@dataclass(frozen=True, eq=False)
class InspectionResult:
    """Each figure is the mean over those of the `categories` that have it."""

    categories: list[CategoryScores] = field(repr=False)
    image_auroc: float | None
    pixel_auroc: float | None
    aupro: float | None
    located: float | None
    false_alarms: float | None
    detected: float | None

    def as_dict(self) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in FIGURES}
        return figures | {"categories": [each.as_dict() for each in self.categories]}


def pooled(categories: list[CategoryScores]) -> InspectionResult:
    return InspectionResult(categories, *(_mean([getattr(each, name) for each in categories]) for name in FIGURES))


def score_category(category: Category, results: Iterable[Inspected]) -> CategoryScores:
    """`results` has one for each case, and none of them is kept."""
    counts, verdicts, unmasked = HeatCounts(), [], []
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
    """None if nothing says where the flaw is."""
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
