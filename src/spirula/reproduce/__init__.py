"""The two papers' experiments, on their own data sets or on any other."""
