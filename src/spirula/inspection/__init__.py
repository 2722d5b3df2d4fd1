"""Learn a good surface, and find the flaws in others. Other packages use only what is named here."""

from spirula.inspection.inspector import Inspector, train_inspector
from spirula.inspection.report import InspectorReport
from spirula.inspection.results import Defect, Inspection

__all__ = ["Defect", "Inspection", "Inspector", "InspectorReport", "train_inspector"]
