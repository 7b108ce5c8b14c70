"""Queries, as functions of `Embeddings`. Nothing here imports numba."""
