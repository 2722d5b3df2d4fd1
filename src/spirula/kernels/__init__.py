"""Loops that Numba compiles, over plain C-ordered arrays.

A kernel checks nothing, so its caller must. It writes only to the parameters whose names start with ``out``.
`compiler` has the decorators.
"""
