"""The local points (keypoints) of an index with details: detecting, storing and matching them."""
