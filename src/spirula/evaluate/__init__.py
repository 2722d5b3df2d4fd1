"""Measure descriptors, classifiers and metrics on labelled images."""
