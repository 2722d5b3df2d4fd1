"""Co-occurrence properties in a window around every pixel."""
