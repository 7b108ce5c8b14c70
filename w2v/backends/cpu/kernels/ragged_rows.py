"""Expands tokens into their rows: a word's n-grams, or the inner nodes on its path."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.simd import LANE_COUNT, load_vector, store_vector
from w2v.jit.compiler import kernel

COPY_LENGTH = 2 * LANE_COUNT  # Most lists take one copy of this length, so the loop's exit is predictable.


class RaggedRows(NamedTuple):
    """A list per word: word w has `values[starts[w] : starts[w + 1]]`. `values` ends with padding."""

    starts: NDArray[np.int64]
    values: NDArray[np.int32]

    @classmethod
    def from_arrays(cls, starts: NDArray[np.int64], values: NDArray[np.int32]) -> Self:
        """Return the lists with `starts` and a padded copy of `values`."""
        return cls(starts, np.pad(values, (0, COPY_LENGTH)))

    def concatenate_lists(self, word_ids: NDArray[np.int32]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Return `(starts, values)`, where `values[starts[i] : starts[i + 1]]` is the list of `word_ids[i]`.

        `values` continues with padding, which repeats its first element.
        """
        starts = np.empty(len(word_ids) + 1, np.int64)
        _accumulate_lengths(self.starts, word_ids, starts)
        values = np.empty(starts[-1] + COPY_LENGTH, np.int32)
        _copy_lists(self.starts, self.values, word_ids, starts, values)
        values[starts[-1] :] = values[0]
        return starts, values


@kernel
def _accumulate_lengths(list_starts: NDArray[np.int64], word_ids: NDArray[np.int32], starts: NDArray[np.int64]) -> None:
    total = starts[0] = 0
    for index in range(len(word_ids)):
        word_id = np.uint64(word_ids[index])
        total += list_starts[word_id + np.uint64(1)] - list_starts[word_id]
        starts[index + 1] = total


@kernel
def _copy_lists(
    list_starts: NDArray[np.int64],
    lists: NDArray[np.int32],
    word_ids: NDArray[np.int32],
    starts: NDArray[np.int64],
    values: NDArray[np.int32],
) -> None:
    """Copy whole vectors. The next list overwrites the excess."""
    for index in range(len(word_ids)):
        shift = list_starts[np.uint64(word_ids[index])] - starts[index]
        for start in range(starts[index], starts[index + 1], COPY_LENGTH):
            for target in (start, start + LANE_COUNT):
                store_vector(values, target, load_vector(lists, target + shift))
