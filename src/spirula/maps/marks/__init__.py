"""Learn to map from marks: sample them, let them choose the method, and keep the model."""
