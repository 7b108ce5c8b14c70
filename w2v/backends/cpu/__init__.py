"""Training on the cores of one machine, with compiled SIMD kernels."""
