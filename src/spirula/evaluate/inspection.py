"""The accuracy of inspection, on good and flawed images in the layout of MVTec AD."""

import logging
from collections.abc import Iterator
from typing import Any

from spirula.aliases import Bands, FilePath, Progress
from spirula.batch import raising
from spirula.errors import OptionError, SpirulaError
from spirula.evaluate.inspection_layout import Case, Category, find_categories
from spirula.evaluate.inspection_scores import InspectionResult, pooled, score_category
from spirula.images.arrays import is_path
from spirula.images.names import some_of
from spirula.images.raster import open_image
from spirula.images.sources import image_name, naming
from spirula.inspection import Inspector, train_inspector
from spirula.loading import load_model
from spirula.model_kinds import as_inspector

log = logging.getLogger(__name__)


def evaluate_inspection(
    folder: FilePath,
    *,
    model: Inspector | FilePath | None = None,
    descriptor: str | None = None,
    false_alarms: float | None = None,
    bands: Bands = None,
    jobs: int | None = None,
    client: Any = None,
    progress: Progress | None = None,
) -> InspectionResult:
    """Learn from ``train/good``, inspect ``test/good`` and each ``test/KIND``, and compare with the truth.

    The masks are ``ground_truth/KIND/NAME_mask.png``. An image without one counts only in the figures of whole images.
    A folder of several such categories gives the figures of each, and their means. A `model`, or its path, is tested
    in the place of a new inspector, on the images that it has not learnt from.
    """
    if model is not None and descriptor is not None:
        raise OptionError("a model has its own descriptor: leave out one of the two")
    categories = find_categories(folder)
    options: dict[str, Any] = {"bands": bands, "jobs": jobs, "client": client, "progress": progress}
    options |= {} if false_alarms is None else {"false_alarms": false_alarms}
    if model is None:
        sources = [category.good_images() for category in categories]  # A missing folder is found before the work.
        inspectors = (train_inspector(source, descriptor=descriptor, **options) for source in sources)
        turns: Iterator[tuple[Category, Inspector]] = zip(categories, inspectors, strict=True)
    else:
        given = as_inspector(load_model(model) if is_path(model) else model, model)
        turns = ((_unseen(category, given, bands), given) for category in categories)
    scores = []
    for category, inspector in turns:
        # An image that fails stops the test, since figures without it would not be those of the data set.
        found = raising(inspector.inspect_each([case.image for case in category.cases], **options))
        scores.append(score_category(category, found))
    return pooled(scores)


def _unseen(category: Category, inspector: Inspector, bands: Bands) -> Category:
    """Without the images that the inspector was given, on which it would do too well."""
    seen, rest = list[Case](), list[Case]()
    for case in category.cases:
        with naming(case.image):
            (seen if inspector.has_seen(open_image(case.image, bands=bands)) else rest).append(case)
    if not rest:
        raise SpirulaError(f"{category.folder}: the inspector learnt from every test image; test it on others")
    if seen:
        listed = some_of([image_name(case.image) for case in seen])
        log.warning("left out %d test image(s) that the inspector learnt from: %s", len(seen), listed)
    return category._replace(cases=rest)
