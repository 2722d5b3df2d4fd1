"""Duplicates: fingerprints propose pairs of files, and their pixels decide."""
