"""Learn a surface from good images, and find the flaws in others. Other packages import only what is named here.

An image is cut into tiles, and a tile into *cells* of 4 × 4 pixels.

1. Many *detectors* (`surface`, or `network`) each measure how unusual every cell is.
2. `scales` standardises each detector by its peaks in good images, and blends them into one anomaly map, the *heat*.
3. `peak_distribution` models the highest heat of held-out good images. It turns heat into scores, and a rate of false
   alarms into a threshold.
4. `defects` finds the connected patches of cells that pass the threshold.
"""

from spirula.inspection.defects import Defect
from spirula.inspection.inspector import Inspector, train_inspector
from spirula.inspection.report import InspectorReport
from spirula.inspection.results import Inspection

__all__ = ["Defect", "Inspection", "Inspector", "InspectorReport", "train_inspector"]
