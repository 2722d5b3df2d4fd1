"""The workbench's good images, and the review of all the others."""

from typing import Literal

from fastapi import APIRouter, Response

from spirula.errors import OptionError
from spirula.images.display import thumbnail
from spirula.images.raster import open_image
from spirula.reports.heat import overlay
from spirula.web.answers import jpeg_answer, json_answer, named, some_problems, table_answer
from spirula.web.guards import MAX_UPLOAD
from spirula.web.inputs import TAKES_A_TURN, Body, Side, ThePaging, TheSite
from spirula.web.site import Site
from spirula.workbench.inspecting import HIGHEST_THRESHOLD, Inspecting

router = APIRouter(max_body_size=MAX_UPLOAD)


class Marks(Body):
    paths: list[str]
    good: bool = True


class Threshold(Body):
    threshold: float


@router.get("/inspection")
def summary(site: TheSite) -> Response:
    inspecting = _started(site)
    facts: dict[str, object] = {"images": len(site.workbench.catalogue), "good": len(inspecting.good()), "review": None}
    if (review := inspecting.review) is not None:
        report, scores = review.inspector.report, [score.value for score in inspecting.scores().values()]
        facts["review"] = {
            "good": report.images,
            "threshold": report.threshold,
            "highest_threshold": HIGHEST_THRESHOLD,
            "false_alarms": report.false_alarms,
            "defective": sum(score > report.threshold for score in scores),
            "scores": scores,
            "suspects": [named(path) for path in review.suspects],
            "problems": some_problems(review.problems),
        }
    return json_answer(facts)


@router.get("/inspection/images")
def images(site: TheSite, paging: ThePaging, show: Literal["others", "good"] = "others") -> Response:
    """The others come worst first, and those that have no score yet come last."""
    inspecting = _started(site)
    good, scores = inspecting.good(), inspecting.scores()
    if show == "good":
        paths = list(good)
    else:
        paths = [*scores, *(path for path in site.workbench.catalogue.paths if path not in good and path not in scores)]
    problems = {} if inspecting.review is None else inspecting.review.problems
    records = [
        named(path) | {"score": scores[path].value if path in scores else None, "problem": problems.get(path)}
        for path in paging.of(paths)
    ]
    return json_answer({"total": len(paths), "images": records})


@router.post("/inspection/good")
def mark(site: TheSite, body: Marks) -> Response:
    _started(site).mark([site.listed_image(path) for path in body.paths], body.good)
    return summary(site)


@router.post("/inspection/threshold")
def set_threshold(site: TheSite, body: Threshold) -> Response:
    _started(site).set_threshold(body.threshold)
    return summary(site)


@router.get("/inspection/heat", dependencies=TAKES_A_TURN)
def heat(site: TheSite, path: str, size: Side = 320) -> Response:
    file = site.listed_image(path, must_exist=True)
    found = _started(site).inspection(file)
    return jpeg_answer(thumbnail(overlay(open_image(file, found.page), found, size), size))


@router.get("/inspection/export")
def export(site: TheSite) -> Response:
    inspecting = _started(site)
    inspecting.job.wait()
    if (review := inspecting.review) is None:
        raise OptionError("nothing has been inspected yet: mark some good images")
    threshold = review.inspector.report.threshold
    scores, good = inspecting.scores(), inspecting.good()
    rows: list[tuple[object, ...]] = [
        (str(path), score.value > threshold, score.value, threshold, review.problems.get(path, ""))
        for path, score in scores.items()
    ]
    # An image without a row could be taken for one without a flaw.
    unscored = (path for path in site.workbench.catalogue.paths if path not in scores and path not in good)
    rows += [(str(path), "", "", "", review.problems.get(path, "not inspected")) for path in unscored]
    return table_answer("inspection.csv", ["path", "defective", "score", "threshold", "problem"], rows)


def _started(site: Site) -> Inspecting:
    inspecting = site.ready_workbench.inspecting
    inspecting.job.request_once()
    return inspecting
