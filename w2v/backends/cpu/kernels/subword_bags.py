"""Subwords: a token's input is the mean of a bag of rows, the word's own and its n-grams'.

A step updates the mean. As in fastText, each row of the bag then receives that update in full.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.prefetch import PrefetchQueue, dequeue_rows, emit_queue_reader
from w2v.backends.cpu.kernels.row_operations import (
    CACHE_LINE_BYTES,
    COLUMN_BYTES,
    I64,
    Accumulator,
    emit_column_loops,
    emit_load,
    emit_loop,
    emit_prefetch,
    emit_store,
    prefetch_row,
)
from w2v.backends.cpu.kernels.simd import (
    LANE_COUNT,
    define_intrinsic,
    emit_multiply_add,
    emit_splat,
    hide_index,
    make_constant,
)
from w2v.backends.cpu.kernels.tiles import SCALE_FIELD, RowEntries
from w2v.jit.compiler import inline_function

# Columns per pass over a bag. Each pass ends with a mispredicted branch, so one covers the default dimension of 100.
BAG_COLUMN_COUNTS = (-(-100 // LANE_COUNT), 4, 2, 1)
CACHE_LOOKAHEAD = 4  # In tokens.


class SubwordBags(NamedTuple):
    """The bags of a batch's tokens."""

    starts: NDArray[np.int64]
    """For each token, the index of its first row in the job's list of input rows."""
    slots: NDArray[np.int32]
    """For each token, the cache slot of its mean, or -1. A token that does not synchronize it has an empty bag."""
    rows: RowEntries
    """Scratch rows for `token_count` means, and then the cache slots. Each is followed by a copy at its last sync."""
    means: RowEntries
    """The means of the tokens that a block uses."""
    token_count: int
    """The length of `means` without its padding."""


@contextmanager
def _emit_bag_loop(builder: Any, bag: list[Any], offsets: list[Any], queue: Any) -> Iterator[tuple[Any, Any]]:
    """Emit a loop over `bag` = (entries, start, stop), and yield a row's address and learning rate scale.

    A bag has two such loops, so each prefetches the columns at `offsets` of half a row of `queue` per iteration.
    """
    entries, start, stop = bag
    get_queued_address = emit_queue_reader(builder, queue)
    line_count = -(-len(offsets) * COLUMN_BYTES // CACHE_LINE_BYTES)
    with emit_loop(builder, I64(0), builder.sub(stop, start), 1) as index:
        half_offset = builder.mul(builder.and_(index, I64(1)), I64(line_count // 2 * CACHE_LINE_BYTES))
        address = builder.add(get_queued_address(builder.lshr(index, I64(1))), builder.add(offsets[0], half_offset))
        for line in range(line_count - line_count // 2):
            emit_prefetch(builder, address, I64(line * CACHE_LINE_BYTES))
        entry = builder.gep(entries, [builder.add(start, index)])
        yield emit_load(builder, entry, I64(0), I64), emit_load(builder, entry, I64(4 * SCALE_FIELD), ir.FloatType())


@define_intrinsic(types.void, None, types.int64, types.float32, types.int64, None)
def _sum_bag(builder: Any, bag: list[Any], mean: Any, weight: Any, row_bytes: Any, queue: Any) -> None:
    """Set the row `mean` and the one after it to `weight` × the sum of the rows of `bag`."""
    for offsets in emit_column_loops(builder, row_bytes, BAG_COLUMN_COUNTS):
        sums = [Accumulator(builder, make_constant(0)) for _ in offsets]
        with _emit_bag_loop(builder, bag, offsets, queue) as (row, _):
            for offset, total in zip(offsets, sums, strict=True):
                total.value = builder.fadd(total.value, emit_load(builder, row, offset))
        for offset, total in zip(offsets, sums, strict=True):
            for row in (mean, builder.add(mean, row_bytes)):
                emit_store(builder, row, offset, builder.fmul(total.value, emit_splat(builder, weight)))


@define_intrinsic(types.void, None, types.int64, types.float32, types.int64, None)
def _update_bag(builder: Any, bag: list[Any], mean: Any, weight: Any, row_bytes: Any, queue: Any) -> None:
    """Add `weight` × (`mean` - its copy) to each row of `bag`, times the row's learning rate scale. Renew the copy."""
    copy = builder.add(mean, row_bytes)
    for offsets in emit_column_loops(builder, row_bytes, BAG_COLUMN_COUNTS):
        updates = []
        for offset in offsets:
            value = emit_load(builder, mean, offset)
            change = builder.fsub(value, emit_load(builder, copy, offset))
            updates.append(builder.fmul(change, emit_splat(builder, weight)))
            emit_store(builder, copy, offset, value)
        with _emit_bag_loop(builder, bag, offsets, queue) as (row, scale):
            for offset, update in zip(offsets, updates, strict=True):
                value = emit_multiply_add(builder, emit_splat(builder, scale), update, emit_load(builder, row, offset))
                emit_store(builder, row, offset, value)


@inline_function
def gather_subwords(
    bags: SubwordBags, inputs: RowEntries, input_base: int, first_token: int, row_bytes: int, queue: PrefetchQueue
) -> None:
    """Set `bags.means` for the tokens from `first_token`. `inputs[0]` is entry `input_base` of the job's list."""
    for index in range(bags.token_count):
        token = first_token + index
        start, stop, slot = bags.starts[token] - input_base, bags.starts[token + 1] - input_base, bags.slots[token]
        prefetch_row(bags.rows[bags.token_count + max(0, bags.slots[token + CACHE_LOOKAHEAD])].address, row_bytes)
        row_index = index if slot < 0 else bags.token_count + slot
        if start < stop:
            mean, size = bags.rows[row_index], np.float32(stop - start)
            if slot >= 0:  # Deliver the pending update. Until the next time, the mean must move as its bag would.
                _update_bag((inputs, start, stop), mean.address, _get_update_weight(mean), row_bytes, queue)
                scale_sum = np.float32(0)
                for entry_index in range(start, stop):
                    scale_sum += inputs[hide_index(entry_index)].learning_rate_scale
                mean.learning_rate_scale = scale_sum / size
            _sum_bag((inputs, start, stop), mean.address, 1 / size, row_bytes, queue)
            dequeue_rows(queue, (stop - start) >> 1)
        bags.means[index] = bags.rows[row_index]


@inline_function
def scatter_subwords(
    bags: SubwordBags, inputs: RowEntries, input_base: int, first_token: int, row_bytes: int, queue: PrefetchQueue
) -> None:
    """Add the update of `bags.means` to the rows that `gather_subwords` averaged for the same arguments."""
    for index in range(bags.token_count):
        start, stop = bags.starts[first_token + index] - input_base, bags.starts[first_token + index + 1] - input_base
        if start < stop:
            mean = bags.means[index]
            _update_bag((inputs, start, stop), mean.address, _get_update_weight(mean), row_bytes, queue)
            dequeue_rows(queue, (stop - start) >> 1)


@inline_function
def _get_update_weight(mean: Any) -> Any:
    """Return the inverse of the learning rate scale of the entry `mean`. If that is 0, so is its update."""
    return np.float32(1) / max(mean.learning_rate_scale, np.float32(1e-9))
