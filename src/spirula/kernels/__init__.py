"""Compiled loops over plain C-ordered arrays. Callers validate; kernels only compute."""
