"""LRC and its rivals, over plain matrices. Nothing here knows of images."""
