"""The accuracy of inspection, on good and flawed images in the layout of MVTec AD."""

import logging
from collections.abc import Iterator
from typing import Any

from spirula.aliases import Bands, DaskClient, FilePath, Progress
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
    client: DaskClient | None = None,
    progress: Progress | None = None,
) -> InspectionResult:
    """Measure inspection on a data set in the layout of MVTec AD.

    An inspector learns from ``train/good``, and inspects ``test/good`` and each ``test/KIND``. The masks of the flaws
    are ``ground_truth/KIND/NAME_mask.png``. A flawed image without a mask counts only in the figures of whole images.

    Parameters
    ----------
    folder : str or path
        One category in that layout, or a folder of several. Each category gets an inspector of its own.
    model : Inspector or path, optional
        An inspector to test instead of training one. Test images that it learnt from are left out.
    descriptor : str, optional
        As for `train_inspector`. It cannot be given with `model`.
    false_alarms : float, optional
        The share of good images that may be called defective. The default is the inspector's.
    bands : str or list of int, optional
        The bands to use, counted from 1.
    jobs, client, progress
        As for `describe`.

    Returns
    -------
    InspectionResult
        The means of `image_auroc`, `pixel_auroc`, `aupro`, `located`, `false_alarms` and `detected`, and the figures of
        each of the `categories`.

    Examples
    --------
    >>> result = evaluate_inspection("mvtec")  # doctest: +SKIP
    >>> aurocs = {category.name: category.image_auroc for category in result.categories}  # doctest: +SKIP
    """
    if model is not None and descriptor is not None:
        raise OptionError("a model has its own descriptor: leave out one of the two")
    categories = find_categories(folder)
    options: dict[str, Any] = {"bands": bands, "jobs": jobs, "client": client, "progress": progress}
    if false_alarms is not None:
        options["false_alarms"] = false_alarms
    if model is None:
        # This is a list, so that a missing folder is reported before any training.
        sources = [category.good_images() for category in categories]
        inspectors = (train_inspector(source, descriptor=descriptor, **options) for source in sources)
        pairs: Iterator[tuple[Category, Inspector]] = zip(categories, inspectors, strict=True)
    else:
        given = as_inspector(load_model(model) if is_path(model) else model, model)
        pairs = ((_unseen(category, given, bands), given) for category in categories)
    scores = []
    for category, inspector in pairs:
        # An image that fails stops the test, since figures without it would not be those of the data set.
        found = raising(inspector.inspect_each([case.image for case in category.cases], **options))
        scores.append(score_category(category, found))
    return pooled(scores)


def _unseen(category: Category, inspector: Inspector, bands: Bands) -> Category:
    """Return the category without the images that the inspector learnt from, on which it would do too well."""
    seen: list[Case] = []
    rest: list[Case] = []
    for case in category.cases:
        with naming(case.image):
            is_seen = inspector.has_seen(open_image(case.image, bands=bands))
        if is_seen:
            seen.append(case)
        else:
            rest.append(case)
    if not rest:
        raise SpirulaError(f"{category.folder}: the inspector learnt from every test image; test it on others")
    if seen:
        listed = some_of([image_name(case.image) for case in seen])
        log.warning("left out %d test image(s) that the inspector learnt from: %s", len(seen), listed)
    return category._replace(cases=rest)
