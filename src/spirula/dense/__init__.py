"""A raster, tile by tile, to a grid of features or scores."""
