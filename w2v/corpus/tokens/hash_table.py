"""An open-addressing hash table that interns tokens: each distinct token gets an id and a count.

Tokens are stored in 16-byte cells, padded with WORD_TERMINATOR, so most comparisons take two instructions. A long token
takes consecutive cells, and its id is the index of the first. Frequent tokens tend to be inserted early, so they share
cache lines.
"""

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens.string_array import PADDING_BYTES, PREFETCH_DISTANCE, StringArray
from w2v.jit.byte_intrinsics import load_padded_bytes, multiply_xor_halves, prefetch_element
from w2v.jit.compiler import kernel
from w2v.model.arrays import Int32Array, Int64Array, UInt8Array
from w2v.tokenization import MAX_TOKEN_BYTES

CELL_BYTES = 16
MISSING_ID = 0  # The id of a token that is not in the table, or is too long for it.
MAX_KEY_BYTES = 2**16 - 1  # Lengths are stored as uint16.
LOW_HASH_KEY, HIGH_HASH_KEY = 0x2545F4914F6CDD1D, 0x61C8864680B583EB  # Arbitrary odd constants.
UNIT_WEIGHTS = np.empty(0, np.int64)  # Empty weights mean that each occurrence counts once.

type UInt32Array = NDArray[np.uint32]
type TableArrays = tuple[UInt32Array, Int64Array, NDArray[np.uint16], Int64Array]
"""The slots, the halves of the cells, and each cell's token length and count."""


@kernel
def hash_tokens(buffer: UInt8Array, spans: Int64Array, hashes: UInt32Array) -> None:
    """Write the hash of each of the `spans` of `buffer` to `hashes`."""
    for index in range(len(spans)):
        offset, end = spans[index, 0], spans[index, 1]
        state = 0
        while True:
            low, high = load_padded_bytes(buffer, offset, end - offset)
            state = multiply_xor_halves(low ^ state ^ LOW_HASH_KEY, high ^ HIGH_HASH_KEY)
            offset += CELL_BYTES
            if offset >= end:
                break
        hashes[index] = state * LOW_HASH_KEY >> 32


@kernel
def intern_tokens(
    buffer: UInt8Array,
    spans: Int64Array,
    hashes: UInt32Array,
    weights: Int64Array,
    ids: UInt32Array,
    table: TableArrays,
    cell_count: int,
    max_token_bytes: int,
    should_add: bool,
) -> tuple[int, int]:
    """Write each token's id to `ids`, until the table is full. Returns the tokens done and the new `cell_count`."""
    slots, cell_halves, lengths, counts = table
    slot_mask = np.uint64(len(slots) - 1)
    token_count = len(spans)
    for index in range(token_count):
        if index + 2 * PREFETCH_DISTANCE < token_count:
            prefetch_element(slots, hashes[index + 2 * PREFETCH_DISTANCE] & slot_mask)
            prefetch_id = slots[hashes[index + PREFETCH_DISTANCE] & slot_mask]
            prefetch_element(cell_halves, 2 * prefetch_id)
            prefetch_element(counts, prefetch_id)
        start, end = spans[index, 0], spans[index, 1]
        slot = hashes[index] & slot_mask
        token_id = slots[slot]
        while token_id != MISSING_ID:
            offset, half_index = start, np.uint64(2 * token_id)
            while True:
                low, high = load_padded_bytes(buffer, offset, end - offset)
                difference = cell_halves[half_index] ^ low | cell_halves[half_index + np.uint64(1)] ^ high
                offset += CELL_BYTES
                if difference or offset > end:
                    break
                half_index += np.uint64(2)
            if not difference:
                break
            slot = (slot + np.uint64(1)) & slot_mask
            token_id = slots[slot]
        if should_add:
            if token_id == MISSING_ID and end - start <= max_token_bytes:
                new_cell_count = (end - start) // CELL_BYTES + 1
                if cell_count + new_cell_count > len(counts):
                    return index, cell_count
                for cell in range(cell_count, cell_count + new_cell_count):
                    offset = start + CELL_BYTES * (cell - cell_count)
                    cell_halves[2 * cell], cell_halves[2 * cell + 1] = load_padded_bytes(buffer, offset, end - offset)
                token_id = slots[slot] = np.uint32(cell_count)
                lengths[cell_count] = end - start
                cell_count += new_cell_count
            counts[token_id] += weights[index] if len(weights) else 1
        ids[index] = token_id
    return token_count, cell_count


def compute_hashes(tokens: StringArray) -> UInt32Array:
    """Return the 32-bit hash of each of `tokens`."""
    hashes = np.empty(len(tokens), np.uint32)
    hash_tokens(tokens.buffer, tokens.spans, hashes)
    return hashes


class TokenHashTable:
    """A growing table, initially of `capacity` cells. Tokens over `max_token_bytes` are counted under MISSING_ID."""

    def __init__(self, capacity: int = 1 << 12, max_token_bytes: int = MAX_TOKEN_BYTES) -> None:
        self._max_token_bytes = max_token_bytes
        self._allocate_arrays(capacity + 1)

    def _allocate_arrays(self, capacity: int) -> None:
        # A low load factor avoids mispredictions, if it fits the cache.
        slots_per_cell = 8 if capacity <= 1 << 16 else 2
        self._slots = np.zeros(slots_per_cell << (capacity - 1).bit_length(), np.uint32)
        self._cell_halves = np.empty(2 * capacity + PADDING_BYTES // 8, np.int64)
        self._lengths = np.zeros(capacity, np.uint16)
        self.counts = np.zeros(capacity, np.int64)
        self.arrays: TableArrays = (self._slots, self._cell_halves, self._lengths, self.counts)
        self.cell_count = MISSING_ID + 1

    def _intern_tokens(self, tokens: StringArray, weights: Int64Array, ids: UInt32Array, should_add: bool) -> None:
        hashes, start = compute_hashes(tokens), 0
        while True:
            token_arrays = (tokens.buffer, tokens.spans[start:], hashes[start:], weights[start:], ids[start:])
            done_count, self.cell_count = intern_tokens(
                *token_arrays, self.arrays, self.cell_count, self._max_token_bytes, should_add
            )
            start += done_count
            if start == len(tokens):
                return
            self.grow_arrays()

    def grow_arrays(self) -> None:
        """Increase the capacity. The tokens are reinserted in id order, which preserves their ids."""
        (ids, tokens), counts = self.get_entries(), self.counts
        self._allocate_arrays((4 if len(counts) < 1 << 17 else 2) << (len(counts).bit_length() - 1))
        self.add(tokens, counts[ids])
        self.counts[MISSING_ID] = counts[MISSING_ID]

    def clear(self) -> None:
        """Remove all tokens and keep the capacity."""
        self.cell_count = MISSING_ID + 1
        for array in (self._slots, self._lengths, self.counts):
            array.fill(0)

    def add(
        self, tokens: StringArray, weights: Int64Array = UNIT_WEIGHTS, ids: UInt32Array | None = None
    ) -> UInt32Array:
        """Add `weights`, or 1, to the counts of the non-empty `tokens`. Returns their ids, in `ids` if it is given."""
        ids = np.empty(len(tokens), np.uint32) if ids is None else ids
        self._intern_tokens(tokens, weights, ids, should_add=True)
        return ids

    def find_ids(self, tokens: StringArray) -> UInt32Array:
        """Return the id of each of `tokens`, or MISSING_ID. Several threads may call this concurrently."""
        ids = np.empty(len(tokens), np.uint32)
        self._intern_tokens(tokens, UNIT_WEIGHTS, ids, should_add=False)
        return ids

    def get_entries(self) -> tuple[Int64Array, StringArray]:
        """Return the ascending ids and their tokens, which share the table's memory."""
        ids = np.flatnonzero(self._lengths[: self.cell_count] > 0)
        spans = np.stack([CELL_BYTES * ids, CELL_BYTES * ids + self._lengths[ids]], 1)
        return ids, StringArray(self._cell_halves.view(np.uint8), spans)


class TokenIndex:
    """Maps each of `tokens` to its index. A repeated token maps to one of its indices."""

    def __init__(self, tokens: StringArray) -> None:
        self._table = TokenHashTable(int((tokens.lengths // CELL_BYTES + 1).sum()), MAX_KEY_BYTES)
        ids = self._table.add(tokens)
        self._indices = np.empty(self._table.cell_count, np.int32)
        self._indices[ids] = np.arange(len(tokens), dtype=np.int32)
        self._indices[MISSING_ID] = -1

    def find_indices(self, tokens: StringArray) -> Int32Array:
        """Return the index of each of `tokens`, or -1."""
        return self._indices[self._table.find_ids(tokens)]
