"""Row addresses and the prefetch queue.

Most rows come from main memory, and a burst of prefetches stalls the CPU. Rows are therefore queued a few blocks before
their use, and the inner loops of the arithmetic prefetch them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.row_operations import I64, emit_load, emit_store, prefetch_line, prefetch_row
from w2v.backends.cpu.kernels.simd import Float32Array, define_intrinsic, hide_index, load_vector, store_vector
from w2v.backends.cpu.kernels.tiles import TILE_OUTPUT_COUNT, RowEntries
from w2v.jit.compiler import inline_function

HEAD, TAIL = 0, 1
ENTRY_LENGTH = 2  # Elements of a `PrefetchQueue` per row entry.
PARAMETER_BYTES = 8  # Of a row's score offset and learning rate scale.
PARAMETER_LOOKAHEAD = 48  # In rows.

type PrefetchQueue = NDArray[np.int64]
"""One array: the read index at `HEAD`, the write index at `TAIL`, and then row entries."""


class RowAddressMap(NamedTuple):
    """Maps storage index i to `base + i * row_bytes`. The base is `private_address` for i < `hot_row_count`."""

    shared_address: int
    row_bytes: int
    private_address: int = 0
    hot_row_count: int = 0


class RowList(NamedTuple):
    """Matrix rows in order of use."""

    rows: NDArray[np.int32]
    storage_indices: NDArray[np.int32]
    """Each row's index in the `RowAddressMap`."""
    entries: RowEntries
    """A buffer for the range of rows that is in use, and a tile of padding."""


@define_intrinsic(types.void, None, types.int64, types.int64, None, types.int64, accessed_bytes=PARAMETER_BYTES)
def _store_entry(builder: Any, entries: Any, index: Any, address: Any, row_parameters: Any, row: Any) -> None:
    """Set `entries[index]` to `address` and `row_parameters[row]`."""
    entry = builder.gep(entries, [index])
    emit_store(builder, entry, I64(0), address)
    emit_store(builder, entry, I64(8), emit_load(builder, row_parameters, builder.mul(row, I64(PARAMETER_BYTES)), I64))


@inline_function
def resolve_row_addresses(
    row_list: RowList, start: int, stop: int, row_parameters: Float32Array, address_map: RowAddressMap
) -> None:
    """Fill `row_list.entries` for `row_list.rows[start:stop]`.

    `row_parameters` holds the score offset and the learning rate scale of each matrix row.
    """
    rows, storage_indices, entries = row_list
    shared_address, row_bytes, private_address, hot_row_count = address_map
    last_index = np.uint64(len(rows) - 1)
    for index in range(np.uint64(start), np.uint64(min(stop, len(rows)))):
        prefetch_line(row_parameters, PARAMETER_BYTES * rows[min(index + np.uint64(PARAMETER_LOOKAHEAD), last_index)])
        storage_index = storage_indices[hide_index(index)]
        base = private_address if storage_index < hot_row_count else shared_address
        _store_entry(entries, index - np.uint64(start), base + row_bytes * storage_index, row_parameters, rows[index])


@inline_function
def enqueue_rows(queue: PrefetchQueue, entries: RowEntries, start: int, stop: int) -> None:
    """Append `entries[start:stop]` to `queue`, which must have capacity for them and a tile. It copies whole tiles."""
    tail = queue[TAIL]
    for offset in range(0, stop - start, TILE_OUTPUT_COUNT):
        store_vector(queue, tail + ENTRY_LENGTH * offset, load_vector(entries, start + offset))
    queue[TAIL] = tail + ENTRY_LENGTH * (stop - start)


def emit_queue_reader(builder: Any, queue: Any) -> Callable[[Any], Any]:
    """Return a function that emits a load of the address at an index from the head of `queue`, or of the last one."""
    head, tail = (builder.load(builder.gep(queue, [I64(field)])) for field in (HEAD, TAIL))
    last = builder.sub(tail, I64(ENTRY_LENGTH))

    def get_address(index: Any) -> Any:
        index = builder.add(head, builder.mul(index, I64(ENTRY_LENGTH)))
        return builder.load(builder.gep(queue, [builder.select(builder.icmp_signed("<", index, last), index, last)]))

    return get_address


@inline_function
def get_queue_length(queue: PrefetchQueue) -> int:
    """Return the number of rows in `queue`, which is negative if more were dequeued than it held."""
    return int((queue[TAIL] - queue[HEAD]) // ENTRY_LENGTH)


@inline_function
def dequeue_rows(queue: PrefetchQueue, count: int) -> None:
    """Remove the first `count` rows of `queue`, after a loop has prefetched them."""
    queue[HEAD] += ENTRY_LENGTH * count


@inline_function
def flush_queue(queue: PrefetchQueue, row_bytes: int) -> None:
    """Prefetch the rows that remain in `queue`, and reset it."""
    for index in range(queue[HEAD], queue[TAIL], ENTRY_LENGTH):
        prefetch_row(queue[np.uint64(index)], row_bytes)
    queue[HEAD] = queue[TAIL] = TAIL + 1
