"""Chooses the words of a job whose subword means are cached, and the tokens that synchronize them with their bags.

Reading and writing bags is bound by memory. A step on a cached mean touches one row, and its bag gets the sum of
several updates a little later.
"""

import numpy as np
from numpy.typing import NDArray

from w2v.jit.compiler import kernel

MIN_CACHED_WORD_USES = 4  # Per job. The first and the last use synchronize anyway.
MAX_TOKENS_PER_USE = 20_000  # So that a long job has no more pending updates than a short one.
MAX_CACHED_WORD_ID = 1 << 16


@kernel
def assign_cache_slots(
    word_ids: NDArray[np.int32],
    sync_interval: int,
    empty_bag_id: int,
    slots: NDArray[np.int32],
    bag_ids: NDArray[np.int32],
) -> int:
    """Set the `slots` of the tokens whose word is frequent in `word_ids`, and return the number of slots.

    A word synchronizes on its first and last use, and every `sync_interval` uses. For its other tokens, `bag_ids` is
    set to `empty_bag_id`.
    """
    remaining_uses, word_slots = np.zeros((2, MAX_CACHED_WORD_ID + 1), np.int32)
    for word_id in word_ids:
        remaining_uses[min(word_id, MAX_CACHED_WORD_ID)] += word_id < MAX_CACHED_WORD_ID
    slot_count, min_uses = 0, max(MIN_CACHED_WORD_USES, len(word_ids) // MAX_TOKENS_PER_USE)
    for index, word_id in enumerate(word_ids):
        word_id = min(word_id, MAX_CACHED_WORD_ID)
        is_first = (word_slots[word_id] == 0) & (remaining_uses[word_id] >= min_uses)
        slot_count += is_first
        word_slots[word_id] += is_first * slot_count
        remaining_uses[word_id] -= 1
        slots[index] = word_slots[word_id] - 1
        skips_bag = (word_slots[word_id] > 0) & (remaining_uses[word_id] % sync_interval != 0) & (not is_first)
        bag_ids[index] += skips_bag * (empty_bag_id - bag_ids[index])
    return slot_count
