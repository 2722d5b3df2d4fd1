"""Maps of textures: a first guess at the regions, from windows or from marks, whose borders are then refined."""
