"""A trained model's data and file format. Nothing here imports numba."""
