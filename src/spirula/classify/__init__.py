"""Train texture classifiers, and label images and their regions."""
