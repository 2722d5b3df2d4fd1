"""Functions that take scikit-image's arguments and give its results."""
