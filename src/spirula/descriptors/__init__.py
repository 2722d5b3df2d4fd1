"""The mathematics: one method a file, defined in its docstring."""
