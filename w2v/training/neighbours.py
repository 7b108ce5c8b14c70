"""Counts each item's co-occurrences, in time and memory that are bounded for any log."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.id_stream import ID_MASK, LINE_START, IdStream
from w2v.jit.compiler import inline_function, kernel
from w2v.model.arrays import Float32Array, Int32Array, Int64Array
from w2v.model.ranker import Ranker
from w2v.settings import Settings
from w2v.system.threads import map_in_threads

SEQUENCE_WINDOW = 15  # A pair's weight is 1 / distance.
BASKET_WINDOW = 63  # Every pair has the same weight.
MIN_COLUMN_COUNT, MAX_COLUMN_COUNT = 16, 200
MAX_TABLE_SIZE = 16_000_000  # Rows × columns, unless that leaves fewer than `MIN_COLUMN_COUNT` columns.
MAX_OCCURRENCES_PER_ITEM, MAX_OCCURRENCES = 5000, 8_000_000  # Above these, an item's occurrences are sampled evenly.
PARTITION_COUNT = 16  # Rows are dealt to partitions in turn, since the first rows have the most occurrences.


def count_neighbours(ranker: Ranker, stream: IdStream, settings: Settings) -> Ranker:
    """Return `ranker` with the pairs of `stream` added to its table, which keeps each item's highest cosines.

    The result does not depend on the thread count of `settings`.
    """
    item_count = len(ranker.item_counts)
    column_count = min(item_count, int(np.clip(MAX_TABLE_SIZE // item_count, MIN_COLUMN_COUNT, MAX_COLUMN_COUNT)))
    result = replace(
        ranker,
        neighbour_rows=np.zeros((item_count, column_count), np.int32),
        neighbour_weights=np.zeros((item_count, 2, column_count), np.float32),
        pair_totals=ranker.pair_totals.copy(),
    )
    starts, offsets = _sample_occurrences(stream, item_count)
    event_weights = _make_read_only(np.empty(0, np.float32) if stream.weights is None else stream.weights)
    ids, frequencies = _make_read_only(stream.ids), ranker.frequencies
    initial_table = ranker.neighbour_rows, ranker.neighbour_weights
    tables = *initial_table, result.neighbour_rows, result.neighbour_weights, result.pair_totals

    def count_partition(first_row: int) -> None:
        is_ordered = settings.input_traits.is_ordered
        _count_rows(first_row, ids, event_weights, starts, offsets, is_ordered, frequencies, *tables)
        stream.release_pages()

    list(map_in_threads(count_partition, range(PARTITION_COUNT), settings.thread_count))
    return result


def _make_read_only[T: np.generic](array: NDArray[T]) -> NDArray[T]:
    """Numba would otherwise compile a kernel once for mapped arrays and again for writable ones."""
    view = array.view()
    view.flags.writeable = False
    return view


def _sample_occurrences(stream: IdStream, item_count: int) -> tuple[Int64Array, Int64Array]:
    """Return `starts` and `offsets`, where `offsets[starts[row] : starts[row + 1]]` locate that item in `stream`."""
    counts = np.zeros(item_count, np.int64)
    for chunk in stream.iter_chunks():
        np.add.at(counts, stream.ids[chunk] & ID_MASK, 1)
    max_per_item = MAX_OCCURRENCES_PER_ITEM
    while max_per_item > 1 and np.minimum(counts, max_per_item).sum() > MAX_OCCURRENCES:
        max_per_item = max_per_item * 3 // 4
    starts = np.append(0, np.cumsum(np.minimum(counts, max_per_item)))
    # By item: its count, the accumulated sampling quota, and the next index in `offsets`. One cache line per event.
    states, offsets = np.column_stack([counts, np.zeros_like(counts), starts[:-1]]), np.empty(starts[-1], np.int64)
    for chunk in stream.iter_chunks():
        _append_offsets(_make_read_only(stream.ids[chunk]), chunk.start, max_per_item, states, offsets)
    return starts, offsets


@kernel
def _append_offsets(
    ids: NDArray[np.uint32], start_offset: int, max_per_item: int, states: Int64Array, offsets: Int64Array
) -> None:
    for index in range(len(ids)):
        row = ids[index] & ID_MASK
        states[row, 1] += min(states[row, 0], max_per_item)
        if states[row, 1] >= states[row, 0]:
            states[row, 1] -= states[row, 0]
            offsets[states[row, 2]] = start_offset + index
            states[row, 2] += 1


@kernel
def _count_rows(
    first_row: int,
    ids: NDArray[np.uint32],
    event_weights: Float32Array,
    starts: Int64Array,
    offsets: Int64Array,
    is_ordered: bool,
    frequencies: Float32Array,
    initial_rows: Int32Array,
    initial_weights: Float32Array,
    neighbour_rows: Int32Array,
    neighbour_weights: Float32Array,
    pair_totals: Float32Array,
) -> None:
    """Fill one partition of the table from the initial table and the occurrences. In a basket, every pair "follows"."""
    item_count, column_count = neighbour_rows.shape
    sums, seen_rows = np.zeros((item_count, 2), np.float32), np.empty(item_count, np.int32)
    keys, window = np.empty(column_count), SEQUENCE_WINDOW if is_ordered else BASKET_WINDOW
    for row in range(first_row, item_count, PARTITION_COUNT):
        seen_count, total = 0, float(pair_totals[row])
        for column in range(initial_rows.shape[1]):
            for side in range(2):
                weight = initial_weights[row, side, column]
                seen_count = _add_pair(sums, seen_rows, seen_count, initial_rows[row, column], side, weight)
        for occurrence in range(starts[row], starts[row + 1]):
            offset = offsets[occurrence]
            for side in range(2):
                for distance in range(1, window + 1):
                    other = offset - distance if side else offset + distance
                    if other < 0 or other >= len(ids) or ids[other + side] >= LINE_START:
                        break
                    weight = np.float32(1 / distance if is_ordered else 1)
                    if len(event_weights):
                        weight *= event_weights[offset] * event_weights[other]
                    total += weight
                    neighbour = ids[other] & ID_MASK
                    seen_count = _add_pair(sums, seen_rows, seen_count, neighbour, side * is_ordered, weight)
        pair_totals[row], min_column = total, 0
        keys.fill(0)
        for index in range(seen_count):
            neighbour = seen_rows[index]
            key = (sums[neighbour, 0] + sums[neighbour, 1]) / np.sqrt(frequencies[neighbour])
            if key > keys[min_column]:
                keys[min_column], neighbour_rows[row, min_column] = key, neighbour
                for side in range(2):
                    neighbour_weights[row, side, min_column] = sums[neighbour, side]
                if index + 1 < column_count:
                    min_column += 1
                else:
                    for column in range(column_count):
                        if keys[column] < keys[min_column]:
                            min_column = column
            sums[neighbour, 0] = sums[neighbour, 1] = 0


@inline_function
def _add_pair(sums: Float32Array, seen_rows: Int32Array, seen_count: int, row: int, side: int, weight: Any) -> int:
    """Add `weight` to `sums[row, side]`, append `row` to `seen_rows` if it is new, and return their new count."""
    if weight > 0 and sums[row, 0] == 0 and sums[row, 1] == 0:
        seen_rows[seen_count] = row
        seen_count += 1
    sums[row, side] += weight
    return seen_count
