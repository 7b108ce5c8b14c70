"""An array of byte strings, stored as spans of one buffer so that none needs a Python object."""

from collections.abc import Buffer, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from w2v.jit.byte_intrinsics import (
    BLOCK_BYTES,
    count_trailing_zeros,
    load_int64,
    match_byte_range,
    prefetch_element,
    store_int64,
)
from w2v.jit.compiler import kernel
from w2v.model.arrays import Int64Array, UInt8Array
from w2v.model.vocabulary import WORD_TERMINATOR

PREFETCH_DISTANCE = 16  # Strings between a prefetch and the use of its data.
PADDING_BYTES = 2 * BLOCK_BYTES  # Kernels read whole blocks, so this many bytes must follow the last string.


def copy_with_padding(data: Buffer) -> UInt8Array:
    """Return a writable copy of `data`, followed by PADDING_BYTES spaces."""
    return np.frombuffer(bytearray().join([data, b" " * PADDING_BYTES]), np.uint8)


@kernel
def _find_spans(buffer: UInt8Array, terminator: int, spans: Int64Array) -> None:
    index = start = 0
    for block_offset in range(0, len(buffer) - PADDING_BYTES, BLOCK_BYTES):
        terminator_mask = match_byte_range(buffer, block_offset, terminator, terminator)
        while terminator_mask:
            end = block_offset + count_trailing_zeros(terminator_mask)
            terminator_mask &= terminator_mask - 1
            spans[index, 0] = start
            spans[index, 1] = end
            index, start = index + 1, end + 1


@kernel
def _pack_strings(
    buffer: UInt8Array, spans: Int64Array, terminator: int, packed_buffer: UInt8Array, packed_spans: Int64Array
) -> None:
    write_offset = 0
    for index in range(len(spans)):
        if index + PREFETCH_DISTANCE < len(spans):
            prefetch_element(buffer, spans[index + PREFETCH_DISTANCE, 0])
        start = spans[index, 0]
        length = spans[index, 1] - start
        store_int64(packed_buffer, write_offset, load_int64(buffer, start))
        offset = 8
        while offset < length or offset == 8:  # Always copying 16 bytes avoids a misprediction for most strings.
            store_int64(packed_buffer, write_offset + offset, load_int64(buffer, start + offset))
            offset += 8
        packed_spans[index, 0] = write_offset
        write_offset += length
        packed_spans[index, 1] = write_offset
        packed_buffer[write_offset] = terminator
        write_offset += 1


@dataclass(frozen=True, slots=True)
class StringArray:
    """String `i` is `buffer[spans[i, 0]:spans[i, 1]]`. No string contains WORD_TERMINATOR."""

    buffer: UInt8Array
    spans: Int64Array

    @classmethod
    def from_terminated_bytes(cls, data: Buffer, terminator: bytes = WORD_TERMINATOR) -> Self:
        """Copy `data`, in which the byte `terminator` follows each string. It must not be a space."""
        buffer = copy_with_padding(data)
        spans = np.empty((np.count_nonzero(buffer == terminator[0]), 2), np.int64)
        _find_spans(buffer, terminator[0], spans)
        return cls(buffer, spans)

    @classmethod
    def concatenate(cls, arrays: Sequence[StringArray]) -> Self:
        """Copy the strings of one or more `arrays` into a new array."""
        offsets = np.cumsum([0, *(len(array.buffer) for array in arrays)])
        spans = [array.spans + offset for array, offset in zip(arrays, offsets, strict=False)]
        return cls(np.concatenate([array.buffer for array in arrays]), np.concatenate(spans))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, selection: slice | NDArray[Any]) -> StringArray:
        """Select strings by slice, indices or mask. The result shares the buffer."""
        if isinstance(selection, slice):
            return StringArray(self.buffer, self.spans[selection])
        spans = self.spans.compress(selection, 0) if selection.dtype == bool else self.spans.take(selection, 0)
        return StringArray(self.buffer, spans)

    @property
    def lengths(self) -> Int64Array:
        """Each string's length in bytes."""
        return self.spans[:, 1] - self.spans[:, 0]

    @property
    def unpadded_buffer(self) -> UInt8Array:
        """A view of the buffer without its padding."""
        return self.buffer[:-PADDING_BYTES]

    def pack(self, terminator: bytes = WORD_TERMINATOR) -> StringArray:
        """Return a copy whose buffer holds only these strings, in order, with `terminator` after each."""
        size = int(self.lengths.sum()) + len(self)
        packed = StringArray(np.empty(size + PADDING_BYTES, np.uint8), np.empty_like(self.spans))
        _pack_strings(self.buffer, self.spans, terminator[0], packed.buffer, packed.spans)
        return packed

    def to_bytes(self, terminator: bytes = WORD_TERMINATOR) -> bytes:
        """Return the strings with `terminator` after each."""
        return self.pack(terminator).unpadded_buffer.tobytes()

    def to_lines(self, line_ends: Int64Array, is_dropped: NDArray[np.bool_]) -> bytes:
        """Like `to_bytes`, but omit the strings marked `is_dropped`, and add an empty one at each of `line_ends`."""
        dropped_indices = np.flatnonzero(is_dropped)
        indices = np.insert(np.flatnonzero(~is_dropped), line_ends - np.searchsorted(dropped_indices, line_ends), -1)
        return StringArray(self.buffer, np.concatenate([self.spans, [[0, 0]]]))[indices].to_bytes()  # -1 is empty.

    def argsort_by_count(self, counts: Int64Array) -> Int64Array:
        """Return the indices that sort the strings by descending `counts`, with ties in byte order."""
        uint64_windows = np.ndarray(len(self.buffer) - 7, ">u8", self.buffer, strides=1)
        lengths = self.lengths
        order = np.arange(len(self))
        tied_ranks, group_ids, depth = (
            np.arange(len(self)),
            np.searchsorted(np.unique(-counts, sorted=True), -counts),
            0,
        )
        while len(tied_ranks):  # Each iteration sorts the strings that are still tied by their next seven bytes.
            indices = order[tied_ranks]
            remaining_lengths = (lengths[indices] - depth).clip(max=8).astype(np.uint64)
            unused_bits = 64 - 8 * remaining_lengths.clip(max=7)
            keys = (uint64_windows[self.spans[indices, 0] + depth] >> unused_bits << unused_bits) | remaining_lengths
            permutation = np.argsort(keys)
            # A stable sort by group. Sorting (group, rank) values is several times as fast as a stable argsort.
            permutation = permutation[np.sort(group_ids[permutation] << 32 | np.arange(len(keys))) & 0xFFFFFFFF]
            order[tied_ranks], keys, group_ids = indices[permutation], keys[permutation], group_ids[permutation]
            equals_next = (keys[1:] == keys[:-1]) & (group_ids[1:] == group_ids[:-1]) & (keys[1:] & 8 > 0)
            is_tied = np.r_[equals_next, False] | np.r_[False, equals_next]
            tied_ranks, group_ids = tied_ranks[is_tied], np.r_[0, np.cumsum(~equals_next)][is_tied]
            depth += 7
        return order
