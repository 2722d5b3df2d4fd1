"""Process a raster of any size tile by tile. Maps, GLCM maps and inspection all build on this."""
