"""Train texture classifiers, and label images with them."""
