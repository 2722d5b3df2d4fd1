"""Read the marks that people draw on images: label images, GeoJSON, LabelMe and COCO."""

from spirula.annotations.gathering import gather_annotated, region_of
from spirula.annotations.legend import Legend
from spirula.annotations.marks import Annotated, Marks

__all__ = ["Annotated", "Legend", "Marks", "gather_annotated", "region_of"]
