"""Find duplicate images. Fingerprints propose pairs of files, and a comparison of their pixels verifies each pair.

`finder` is the entry point. Throughout the package, the *whole* of a pair is the image that may contain the other, and
the *part* is the one that may be a crop of it. A *turn* is one of the eight orientations that quarter turns and
mirroring give. A *box* is the part's left, top, right and bottom in the whole, as fractions of the whole's sides.
Images that look nearly the same, whether or not they are copies, are *near-duplicates*.
"""
