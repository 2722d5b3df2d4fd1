"""The defaults that the library and the command line share."""

CLASSIFYING = "texture"
SEARCHING = "photo"
FALSE_ALARMS = 0.05
WINDOW = 96
INDEX_FILE = "spirula.index"
