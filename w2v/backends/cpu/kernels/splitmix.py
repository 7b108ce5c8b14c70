"""The SplitMix64 random number generator: a hash of a counter. The caller holds the 64-bit state."""

import numpy as np

from w2v.jit.compiler import inline_function

SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio.


@inline_function
def mix_splitmix64(state: np.uint64) -> np.uint64:
    """Return the 64 random bits for `state`."""
    z = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)
