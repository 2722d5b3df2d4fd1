"""Read the marks that people draw on images: label images, GeoJSON, LabelMe and COCO."""
