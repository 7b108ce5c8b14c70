"""Just-in-time compilation with numba: decorators, the on-disk cache and intrinsics."""
