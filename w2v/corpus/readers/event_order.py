"""Sorts events by a hash of their group, then by time, with ties in a pseudorandom order.

The order is part of the checkpoint format, since a checkpoint holds a digest of the corpus. The hash functions must
therefore never change. They equal those of DuckDB 2.0, which sorted the events in release 0.1.0.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.id_stream import LINE_START
from w2v.corpus.readers.counted_items import HELD_OUT_BIT, ITEM_MASK
from w2v.corpus.tokens.hash_table import UInt32Array
from w2v.corpus.tokens.string_array import StringArray
from w2v.jit.byte_intrinsics import load_int64
from w2v.jit.compiler import inline_function, kernel
from w2v.model.arrays import Float32Array, Int32Array, Int64Array, UInt8Array

BUCKET_BITS = 10
BUCKET_COUNT = 1 << BUCKET_BITS
EVENT = np.dtype([("group", "u8"), ("time", "f8"), ("item", "u4"), ("weight", "f4"), ("remainder", "i2")])
"""`group` is a hash, `item` a provisional id that may have HELD_OUT_BIT, and `remainder` as in `Numbers`."""

MULTIPLIER, LENGTH_MULTIPLIER, SEED = map(np.uint64, [0xD6E8FEB86659FD93, 0xC6A4A7935BD1E995, 0xE17A1465])
HALF_BITS = np.uint64(32)

type UInt64Array = NDArray[np.uint64]
type EventArray = NDArray[Any]


class SortedEvents(NamedTuple):
    """Events as in `CountedItems`."""

    ids: UInt32Array
    times: NDArray[np.float64]
    weights: Float32Array


@inline_function
def _mix_bits(value: Any) -> np.uint64:
    bits = np.uint64(value)
    bits = (bits ^ bits >> HALF_BITS) * MULTIPLIER
    bits = (bits ^ bits >> HALF_BITS) * MULTIPLIER
    return bits ^ bits >> HALF_BITS


@inline_function
def _hash_pair(first: Any, second: Any) -> np.uint64:
    bits = _mix_bits(first)
    return (bits ^ bits >> HALF_BITS) * MULTIPLIER ^ _mix_bits(second)


@kernel
def _hash_strings(buffer: UInt8Array, spans: Int64Array, hashes: UInt64Array) -> None:
    for index in range(len(spans)):
        start, end = spans[index, 0], spans[index, 1]
        state = SEED ^ np.uint64(end - start) * LENGTH_MULTIPLIER
        for offset in range(start, end, 8):
            unused_bits = np.uint64(8 * max(0, offset + 8 - end))
            state = (state ^ np.uint64(load_int64(buffer, offset)) << unused_bits >> unused_bits) * MULTIPLIER
        hashes[index] = _mix_bits(state)


def hash_groups(names: StringArray) -> UInt64Array:
    """Return the 64-bit hash of each of `names`."""
    hashes = np.empty(len(names), np.uint64)
    _hash_strings(names.buffer, names.spans, hashes)
    return hashes


@kernel
def _find_positions(hashes: UInt64Array, shift: int, starts: Int32Array, positions: Int32Array) -> None:
    """Counting-sort by the bits of `hashes` from `shift` up, modulo the number of buckets, a power of two.

    Fills `positions`, and the zeroed `starts` with each bucket's first position followed by the total.
    """
    mask = np.uint64(len(starts) - 2)
    for index in range(len(hashes)):
        bucket = hashes[index] >> np.uint64(shift) & mask
        positions[index] = starts[bucket + np.uint64(1)]
        starts[bucket + np.uint64(1)] += 1
    for bucket_index in range(1, len(starts)):
        starts[bucket_index] += starts[bucket_index - 1]
    for index in range(len(hashes)):
        positions[index] += starts[hashes[index] >> np.uint64(shift) & mask]


def _assign_buckets(hashes: UInt64Array, shift: int, bit_count: int) -> tuple[Int32Array, Int32Array]:
    starts, positions = np.zeros((1 << bit_count) + 1, np.int32), np.empty(len(hashes), np.int32)
    _find_positions(hashes, shift, starts, positions)
    return starts, positions


@kernel
def _fill_events(
    events: EventArray,
    positions: Int32Array,
    groups: UInt64Array,
    items: UInt32Array,
    times: NDArray[np.float64],
    remainders: NDArray[np.int16],
    weights: NDArray[np.float64],
) -> None:
    for index in range(len(events)):
        event = events[np.uint32(positions[index])]
        event["group"], event["item"], event["weight"] = groups[index], items[index], weights[index]
        event["time"], event["remainder"] = times[index], remainders[index]


def build_events(groups: UInt64Array, *columns: NDArray[Any]) -> tuple[EventArray, Int32Array, Int32Array]:
    """Return events ordered by the top BUCKET_BITS of `groups`, the start of each bucket, and each row's position.

    `columns` are the items, times, remainders and weights.
    """
    bucket_starts, positions = _assign_buckets(groups, 64 - BUCKET_BITS, BUCKET_BITS)
    events = np.empty(len(groups), EVENT)
    _fill_events(events, positions, groups, *columns)
    return events, bucket_starts, positions


@kernel
def _resolve_items(
    events: EventArray, item_rows: Int32Array, time_cutoff: float, group_cutoff: np.uint64, groups: UInt64Array
) -> None:
    for index in range(len(events)):
        event = events[index]
        is_held_out = (event["time"] > time_cutoff) | (event["group"] < group_cutoff)
        event["item"] = item_rows[event["item"] & ITEM_MASK] | event["item"] & HELD_OUT_BIT | is_held_out * HELD_OUT_BIT
        groups[index] = event["group"]


@inline_function
def _hash_tie(event: Any) -> np.uint64:
    time_bits = np.float64(event["time"]).view(np.uint64)
    return _mix_bits(_hash_pair(_hash_pair(event["group"], time_bits), event["item"])) >> HALF_BITS


@inline_function
def _is_earlier(first: Any, second: Any) -> bool:
    """Ties are broken by a hash, so that the input order does not leak into the model."""
    if first["group"] != second["group"]:
        return first["group"] < second["group"]
    if first["time"] != second["time"]:
        return first["time"] < second["time"]
    first_key = first["remainder"], _hash_tie(first), first["item"], first["weight"]
    return first_key < (second["remainder"], _hash_tie(second), second["item"], second["weight"])


@kernel
def _sort_buckets(events: EventArray, starts: Int32Array, positions: Int32Array, order: UInt32Array) -> None:
    """Merge-sort each bucket, which takes linear time if it is in order. `positions` is reused as the buffer."""
    for index in range(len(events)):
        order[positions[index]] = index
    for bucket in range(len(starts) - 1):
        bucket_start, bucket_end, width = starts[bucket], starts[bucket + 1], 1
        while width < bucket_end - bucket_start:
            for start in range(bucket_start, bucket_end - width, 2 * width):
                left, right, end = 0, start + width, min(start + 2 * width, bucket_end)
                if not _is_earlier(events[order[right]], events[order[right - 1]]):
                    continue
                for index in range(width):
                    positions[index] = order[start + index]
                while left < width:
                    takes_right = right < end and _is_earlier(events[order[right]], events[positions[left]])
                    order[left + right - width] = order[right] if takes_right else positions[left]
                    left, right = left + 1 - takes_right, right + takes_right
            width *= 2


@kernel
def _emit_events(
    events: EventArray,
    order: UInt32Array,
    max_gap: float,
    merge_repeats: bool,
    ids: UInt32Array,
    times: NDArray[np.float64],
    weights: Float32Array,
) -> int:
    count, weight_sum = 0, 0.0
    for index in range(len(order)):
        event, previous = events[order[index]], events[order[max(index - 1, 0)]]
        starts_line = index == 0 or event["group"] != previous["group"] or event["time"] - previous["time"] > max_gap
        if starts_line or not merge_repeats or event["item"] != previous["item"]:
            ids[count], times[count] = event["item"] | starts_line * LINE_START, event["time"]
            count, weight_sum = count + 1, 0.0
        weight_sum += event["weight"]
        weights[count - 1] = weight_sum
    return count


class EventRules(NamedTuple):
    """How events become lines."""

    item_rows: Int32Array
    """The final id of each provisional one."""
    time_cutoff: float
    """Later events are held out."""
    group_cutoff: int
    """Groups with a lower hash are held out."""
    max_gap: float
    """A longer interval starts a line."""
    uses_remainders: bool
    """False resumes a checkpoint of release 0.1.0, which compared times as floats."""
    merge_repeats: bool
    """Whether an item counts once in a line, with the sum of its weights."""


def sort_events(events: EventArray, rules: EventRules) -> SortedEvents:
    """Return the non-empty `events` as lines. They must include all events of their groups, and are modified."""
    count = len(events)
    groups, order = np.empty(count, np.uint64), np.empty(count, np.uint32)
    _resolve_items(events, rules.item_rows, rules.time_cutoff, np.uint64(rules.group_cutoff), groups)
    if not rules.uses_remainders:
        events["remainder"] = 0
    groups -= groups.min()
    bit_count = (count // 8).bit_length()
    shift = min(63, max(0, int(groups.max()).bit_length() - bit_count))
    _sort_buckets(events, *_assign_buckets(groups, shift, max(1, bit_count)), order)
    result = SortedEvents(np.empty(count, np.uint32), groups.view(np.float64), np.empty(count, np.float32))
    count = _emit_events(events, order, rules.max_gap, rules.merge_repeats, *result)
    return SortedEvents(result.ids[:count], result.times[:count], result.weights[:count])
