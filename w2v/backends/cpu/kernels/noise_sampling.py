"""Draws noise words from an alias table."""

import numpy as np
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.simd import hide_index
from w2v.backends.cpu.kernels.splitmix import SPLITMIX_INCREMENT, mix_splitmix64
from w2v.jit.compiler import kernel
from w2v.training.alias_table import UINT32_MAX


@kernel
def sample_noise(
    alias_table: NDArray[np.uint32], first_index: np.uint64, is_independent: bool, word_ids: NDArray[np.int32]
) -> None:
    """Fill `word_ids` with the draws from `alias_table` that start at `first_index` of one endless sequence.

    Unless `is_independent`, the sequence steps by the golden ratio, which spaces each word's draws evenly in time.
    """
    slot_count, shift = np.uint64(len(alias_table)), np.uint64(32)
    for index in range(len(word_ids)):
        fraction = (first_index + hide_index(index)) * SPLITMIX_INCREMENT  # In units of 2^-64.
        if is_independent:
            fraction = mix_splitmix64(fraction)
        position = (fraction >> shift) * slot_count + ((fraction & np.uint64(UINT32_MAX)) * slot_count >> shift)
        slot = position >> shift
        alias = np.uint64(alias_table[slot, 1])
        # The barrier keeps this select from becoming an unpredictable branch.
        keeps_slot = hide_index(np.uint64(position & np.uint64(UINT32_MAX) < alias_table[slot, 0]))
        word_ids[index] = alias + (slot - alias) * keeps_slot
