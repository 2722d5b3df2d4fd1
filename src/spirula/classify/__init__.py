"""Train texture classifiers, and label images with them.

`state.fit_model` is the whole of training:

1. `collecting` describes the images. `variants` adds augmented copies of them, and crops for calibration. Each of
   these becomes a `Sample`.
2. `learning` fits a classifier to the samples, and scores them by cross-validation.
3. `thresholds` turns those scores into a `Calibration`, which gives probabilities and tells unknown images.
4. `training_set` packs the samples into the model, so that `Model.add` can train again without the images.

An image is described by its *views*: one or more feature vectors, such as one for each scale. Its *side* is that of a
square with as many pixels.
"""
