"""Ask a model about one image: its class, its map, or its flaws."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Response

from spirula.classify.model import Model
from spirula.errors import OptionError
from spirula.images.display import thumbnail
from spirula.inspection import Inspection
from spirula.reports.heat import overlay
from spirula.web.answers import jpeg_url, json_answer
from spirula.web.inputs import TheSubject
from spirula.web.site import ModelChoice

router = APIRouter()

_MOST_WINDOWS = 250_000  # in a map whose window the caller chooses
_OVERLAY_SIDE = 1600


@router.post("/classify")
def classify(subject: TheSubject) -> Response:
    [found] = subject.site.labeller().predict(subject.one_page(), jobs=1)
    scores = [{"label": label, "probability": chance} for label, chance in found.scores.items()]
    verdict = {"label": found.label, "confidence": found.confidence, "unknown": found.unknown}
    return json_answer(verdict | {"reason": found.reason, "explanation": found.explanation, "scores": scores})


@router.post("/map")
def map_(
    subject: TheSubject, window: Annotated[int | None, Query(ge=16)] = None, model: ModelChoice | None = None
) -> Response:
    raster, labeller = subject.one_page(), subject.site.labeller(model)
    cover = 4 * raster.height * raster.width  # each pixel lies in four windows
    if window and window < (least := (cover / _MOST_WINDOWS) ** 0.5):
        raise OptionError(f"that is too many windows: use one of {least + 1:.0f} pixels or more, or `spirula map`")
    found = labeller.map(raster, window)
    areas = sorted(
        zip([*found.classes, None], [*found.shares.values(), found.unknown_share], found.colors, strict=True),
        key=lambda area: -area[1],
    )
    shares = [
        {"label": name, "share": share, "color": f"#{rgb.tobytes().hex()}"} for name, share, rgb in areas if share
    ]
    picture = jpeg_url(thumbnail(np.asarray(found.overlay(legend=False)), _OVERLAY_SIDE))
    window = window or (labeller.window if isinstance(labeller, Model) else None)
    return json_answer({"window": window, "shares": shares, "overlay": picture})


@router.post("/inspect")
def inspect(subject: TheSubject, false_alarms: float | None = None) -> Response:
    raster = subject.one_page()
    [found] = subject.site.inspector().inspect(raster, false_alarms=false_alarms)
    picture = jpeg_url(thumbnail(overlay(raster, found, _OVERLAY_SIDE), _OVERLAY_SIDE))
    return json_answer(_verdict(found) | {"overlay": picture})


def _verdict(found: Inspection) -> dict[str, object]:
    defects = [{"box": each.box, "area": each.area, "score": each.score} for each in found.defects]
    return {"defective": found.defective, "score": found.score, "threshold": found.threshold, "defects": defects}
