"""Functions that take the arguments of scikit-image or mahotas, and give the same results."""
