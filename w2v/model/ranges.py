"""Index arithmetic for ragged arrays, which are stored as flat values and ranges of them."""

import numpy as np

from w2v.model.arrays import Int64Array


def concatenate_ranges(starts: Int64Array, lengths: Int64Array) -> Int64Array:
    """Return the indices of `range(start, start + length)` for each of `starts` and `lengths`, in one array."""
    return np.arange(lengths.sum()) + np.repeat(starts + lengths - np.cumsum(lengths), lengths)
