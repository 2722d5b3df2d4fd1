"""Maps of textures. A model guesses the regions roughly, from marks or from windows, and their borders are then
refined.

The work is done on two grids. A *cell* is a square of 4 × 4 pixels, and a *node* is a blurred square of 2 × 2 cells.
The first guess labels the nodes, and the refinement labels the cells.
"""
