"""The local points of an index with details: finding, storing and matching them."""
