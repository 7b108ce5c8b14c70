"""The training arithmetic: numba functions over plain arrays."""
