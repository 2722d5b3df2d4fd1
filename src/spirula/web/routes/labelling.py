"""The workbench's labels, and the proposals for the images that have none."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from spirula.errors import OptionError
from spirula.web.answers import json_answer, named, some_problems, table_answer
from spirula.web.guards import MAX_UPLOAD
from spirula.web.inputs import Body, ThePaging, TheSite
from spirula.web.routes.browsing import GroupCount
from spirula.web.site import Site
from spirula.workbench.labelling import Labelling, Proposal

router = APIRouter(max_body_size=MAX_UPLOAD)

type _List = Literal["group", "doubtful", "proposed", "labelled", "unlabelled", "suspect"]

_SAMPLES = 4  # images that stand for a group


class Labels(Body):
    labels: dict[str, str | None]  # by path; null takes a label away


@router.get("/labels")
def summary(site: TheSite) -> Response:
    labelling = _started(site)
    counts, model = labelling.counts(), labelling.model
    proposed = Counter(proposal.label for proposal in labelling.proposals().values())
    accuracies = {} if model is None else model.report.per_class
    classes = [
        {"label": label, "images": count, "proposed": proposed[label], "accuracy": accuracies.get(label)}
        for label, count in counts.items()
    ]
    report = None
    if model is not None:
        report = {"images": model.report.images, "accuracy": model.report.accuracy, "notes": model.report.notes}
    return json_answer(
        {
            "images": len(site.workbench.catalogue),
            "labelled": sum(counts.values()),
            "suspects": len(labelling.suspects()),
            "problems": some_problems(labelling.problems),
            "classes": classes,
            "model": report,
            "draft": labelling.is_draft,
        }
    )


@router.post("/labels")
def assign(site: TheSite, body: Labels) -> Response:
    labels = {site.listed_image(path): label for path, label in body.labels.items()}
    before = _started(site).assign(labels)
    left_out = [str(path) for path in labels if path not in before]
    return json_answer({"before": {str(path): label for path, label in before.items()}, "left_out": left_out})


@router.get("/labels/groups")
def groups(site: TheSite, count: GroupCount = None) -> Response:
    labels = _started(site).labels()
    records = [
        {
            "images": len(group),
            "unlabelled": sum(path not in labels for path in group),
            "samples": [named(path) for path in group[:_SAMPLES]],
        }
        for group in site.surveys.groups(site.collection, count)
    ]
    return json_answer({"groups": records})


@router.get("/labels/images")
def images(
    site: TheSite,
    paging: ThePaging,
    show: _List = "doubtful",
    label: str | None = None,
    group: Annotated[int, Query(ge=0)] = 0,
    count: GroupCount = None,
) -> Response:
    labelling = _started(site)
    labels, proposals, suspects = labelling.labels(), labelling.proposals(), labelling.suspects()
    match show:
        case "group":
            if group >= len(found := site.surveys.groups(site.collection, count)):
                raise OptionError(f"there are only {len(found)} groups now; choose one of those")
            paths = found[group]
        case "doubtful":
            paths = list(proposals)
        case "proposed":
            paths = [path for path in reversed(list(proposals)) if label in (None, proposals[path].label)]
        case "labelled":
            paths = [path for path in reversed(list(labels)) if label in (None, labels[path])]
        case "unlabelled":
            paths = [path for path in site.workbench.catalogue.paths if path not in labels]
        case "suspect":
            paths = list(suspects)
    records = [
        _record(path, labels, proposals.get(path) or suspects.get(path)) | {"problem": labelling.problems.get(path)}
        for path in paging.of(paths)
    ]
    return json_answer({"total": len(paths), "images": records})


@router.get("/labels/export")
def export(site: TheSite) -> Response:
    """Every image with its label or, if it has none, with the saved model's prediction."""
    labelling = _started(site)
    labelling.training.wait(until=lambda: not labelling.is_draft)
    labels, proposals = labelling.labels(), labelling.proposals()
    rows: list[tuple[object, ...]] = []
    for path in site.workbench.catalogue.paths:
        problem, proposal = labelling.problems.get(path, ""), proposals.get(path)
        if path in labels:
            rows.append((str(path), labels[path], "user", "", False, problem))
        elif proposal is not None and proposal.confidence is not None:
            rows.append((str(path), proposal.label, "model", round(proposal.confidence, 4), proposal.unknown, ""))
        else:
            rows.append((str(path), "", "", "", "", problem or "there is no model yet"))
    header = ["path", "label", "source", "confidence", "unknown", "problem"]
    return table_answer("labels-and-predictions.csv", header, rows)


def _started(site: Site) -> Labelling:
    labelling = site.ready_workbench.labelling
    labelling.start()
    return labelling


def _record(path: Path, labels: Mapping[Path, str], proposal: Proposal | None) -> dict[str, object]:
    return named(path) | {"label": labels.get(path), "proposal": None if proposal is None else proposal._asdict()}
