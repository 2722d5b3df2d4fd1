"""Find similar images: the index and its ranking."""
