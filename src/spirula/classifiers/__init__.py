"""Linear regression classification (LRC) and other classifiers, over plain matrices. Nothing here reads an image.

An image arrives as its *views*: a matrix with one or more feature vectors as rows, such as one for each scale.
"""
