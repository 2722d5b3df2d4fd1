"""Read images, masks and labels from files, folders and arrays."""
