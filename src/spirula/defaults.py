"""The defaults that the library and the command line share."""

CLASSIFYING = "s4lbp"
SEARCHING = "dbc-haar-hog"
INDEX_FILE = "spirula.index"
