"""Everything that one server offers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fastapi import HTTPException

from spirula.classify.model import Model
from spirula.inspection import Inspector
from spirula.maps import PixelModel
from spirula.model_kinds import as_inspector, as_labeller
from spirula.recent import Recent
from spirula.web.collection import Collection, spellings
from spirula.web.surveys import Surveys
from spirula.workbench.bench import Workbench

type ModelChoice = Literal["labels", "strokes"]  # one of the workbench's models

_THUMBNAIL_BYTES = 1 << 26


@dataclass
class Site:
    served_collection: Collection | None = None
    served_model: Model | PixelModel | Inspector | None = None
    served_workbench: Workbench | None = None
    is_demo: bool = False
    thumbnails: Recent[bytes] = field(default_factory=lambda: Recent(_THUMBNAIL_BYTES, len))
    surveys: Surveys = field(default_factory=Surveys)

    @property
    def collection(self) -> Collection:
        if self.served_collection is None:
            raise HTTPException(404, "no index is open: start the server with a FOLDER, or with --index FILE")
        return self.served_collection

    @property
    def workbench(self) -> Workbench:
        if self.served_workbench is None:
            raise HTTPException(404, "no workbench is open: start the server as `spirula serve FOLDER`")
        return self.served_workbench

    @property
    def ready_workbench(self) -> Workbench:
        if not (workbench := self.workbench).is_ready:
            raise HTTPException(503, workbench.indexing.error or "the folder is being indexed; try again soon")
        return workbench

    def listed_image(self, given: str, must_exist: bool = False) -> Path:
        """The workbench's image at this path, which may start at the served folder. No other file is ever opened."""
        workbench = self.ready_workbench
        candidates = (workbench.workspace.images / spelling for spelling in spellings(given))
        if (path := next((each for each in candidates if each in workbench.catalogue), None)) is None:
            raise HTTPException(404, f"{given} is not among the folder's images; if it is new, rescan the folder")
        if must_exist and not path.exists():
            raise HTTPException(404, f"{path} has been moved or deleted; put it back, or rescan the folder")
        return path

    def labeller(self, choice: ModelChoice | None = None) -> Model | PixelModel:
        """The model to classify or map with: by default the one given at the start, or else that of the labels."""
        if choice is None and self.served_workbench is None:
            return as_labeller(self._given_model(), None)
        if choice is None and isinstance(self.served_model, Model | PixelModel):
            return self.served_model
        if choice == "strokes":
            if (painted := self.ready_workbench.painting.model()) is None:
                raise HTTPException(404, "there is no model of strokes yet: paint at least two classes")
            return painted
        labelling = self.ready_workbench.labelling
        labelling.training.request_once()
        labelling.training.wait(until=lambda: labelling.model is not None)
        if labelling.model is None:
            raise HTTPException(404, labelling.training.error or "there is no model yet: label at least two classes")
        return labelling.model

    def inspector(self) -> Inspector:
        """The inspector given at the start, or else that of the good images."""
        if self.served_workbench is None or isinstance(self.served_model, Inspector):
            return as_inspector(self._given_model(), None)
        inspecting = self.ready_workbench.inspecting
        inspecting.job.request_once()
        inspecting.job.wait(until=lambda: inspecting.inspector is not None)
        if inspecting.inspector is None:
            raise HTTPException(404, inspecting.job.error or "there is no inspector yet: mark some good images")
        return inspecting.inspector

    def _given_model(self) -> Model | PixelModel | Inspector:
        if self.served_model is None:
            raise HTTPException(404, "no model is open: start the server with --model FILE")
        return self.served_model
