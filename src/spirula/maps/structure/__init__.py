"""Maps of fine structure: a small network labels each pixel from a pyramid of features."""
