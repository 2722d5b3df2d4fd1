"""The state behind `spirula serve FOLDER`: labels, strokes and good images, and the models that learn from them."""
