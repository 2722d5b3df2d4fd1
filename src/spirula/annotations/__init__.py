"""Read the marks that people draw on images: label images, GeoJSON, LabelMe and COCO.

Each file is read into a *layer* for each page: a `Painting` of pixels, or a `Drawing` of shapes. A layer knows its
classes only as *tags*, which hold the name, value or colour that the file gives. The tags of all the files are then
resolved into one `Legend`, and each layer becomes `Marks`, which give the index of each pixel's class.
"""

from spirula.annotations.gathering import gather_annotated, region_of
from spirula.annotations.legend import Legend
from spirula.annotations.marks import Annotated, Marks

__all__ = ["Annotated", "Legend", "Marks", "gather_annotated", "region_of"]
