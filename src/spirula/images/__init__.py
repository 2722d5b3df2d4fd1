"""From files and folders to arrays."""
