"""Train a model on marked pixels: sample them, choose a method by cross-validation, and store the result."""
