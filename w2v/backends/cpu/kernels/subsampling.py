"""Builds a job's `TokenBatch`: segments of the id stream, subsampled and concatenated.

The highest bit of an id marks the first token of a line.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.simd import Float32Array
from w2v.backends.cpu.kernels.splitmix import SPLITMIX_INCREMENT, mix_splitmix64
from w2v.jit.compiler import inline_function, kernel

MAX_CONTEXT_SCAN = 256  # Ids scanned per context token. Without a limit, extreme subsampling scans the whole corpus.


class TokenBatch(NamedTuple):
    """Arrays with one element per token. The padding at both ends has line id 0 and center weight 0."""

    word_ids: NDArray[np.int32]
    line_ids: Float32Array
    """Tokens form a pair only if these are equal. They are floats because pairs are masked in float vectors."""
    center_weights: Float32Array
    """The weight of the pairs centered on the token: 0 for context from an adjacent segment."""
    context_weights: Float32Array
    """The weight of the pairs that predict the token."""


@inline_function
def _subsample_token(
    ids: NDArray[np.uint32],
    weights: Float32Array,
    index: int,
    keep_thresholds: NDArray[np.uint32],
    random_state: np.uint64,
    batch: TokenBatch,
    batch_index: int,
) -> bool:
    """Write the token `ids[index]` to `batch` at `batch_index`, and return whether subsampling keeps it."""
    word_id = np.uint32(ids[np.uint64(index)] & 0x7FFFFFFF)
    batch.word_ids[np.uint64(batch_index)] = word_id
    if len(weights):
        batch.center_weights[batch_index] = batch.context_weights[batch_index] = weights[index]
    random_bits = np.uint32(mix_splitmix64(random_state + np.uint64(index) * SPLITMIX_INCREMENT))
    return bool(random_bits <= keep_thresholds[min(np.uint64(word_id), np.uint64(len(keep_thresholds) - 1))])


@kernel
def subsample_segments(
    ids: NDArray[np.uint32],
    weights: Float32Array,
    segments: NDArray[np.int64],
    keep_thresholds: NDArray[np.uint32],
    random_states: NDArray[np.uint64],
    window_size: int,
    batch: TokenBatch,
    batch_index: int,
) -> int:
    """Write the kept tokens of each (start, stop) in `segments` to `batch` from `batch_index`. Return the end index.

    A segment includes up to `window_size` context tokens on each side, so its first and last tokens lose no pairs.
    Whether a token is kept depends only on its segment's random state and its index in `ids`. `weights` has one
    element per id, or is empty. The last of `keep_thresholds` also applies to all later words.
    """
    last_line_id, max_scan = np.float32(0), window_size * MAX_CONTEXT_SCAN
    for segment_index in range(len(segments)):
        start, stop, state = segments[segment_index, 0], segments[segment_index, 1], random_states[segment_index]
        scan_start, scan_stop, left_count, right_count = start, stop, 0, 0
        while left_count < window_size and start - scan_start < max_scan and scan_start and not ids[scan_start] >> 31:
            scan_start -= 1
            left_count += _subsample_token(ids, weights, scan_start, keep_thresholds, state, batch, batch_index)
        while (
            right_count < window_size
            and scan_stop - stop < max_scan
            and scan_stop < len(ids)
            and not ids[scan_stop] >> 31
        ):
            right_count += _subsample_token(ids, weights, scan_stop, keep_thresholds, state, batch, batch_index)
            scan_stop += 1
        batch_start, line_id = batch_index, np.int64(last_line_id) + 1
        for index in range(scan_start, scan_stop):
            line_id += ids[np.uint64(index)] >> 31
            batch.line_ids[np.uint64(batch_index)] = line_id
            batch_index += _subsample_token(ids, weights, index, keep_thresholds, state, batch, batch_index)
        last_line_id = np.float32(line_id)
        for offset in range(left_count):
            batch.center_weights[batch_start + offset] = 0
        for offset in range(right_count):
            batch.center_weights[batch_index - 1 - offset] = 0
    return batch_index


@kernel
def drop_single_tokens(batch: TokenBatch) -> int:
    """Move the tokens that are not alone on their line to the front of `batch`, and return their number."""
    word_ids, line_ids, center_weights, context_weights = batch
    kept_count, previous_line_id = np.uint64(0), np.float32(0)
    for index in range(len(word_ids)):
        line_id, next_line_id = line_ids[index], line_ids[index + 1] if index + 1 < len(line_ids) else 0
        word_ids[kept_count], line_ids[kept_count] = word_ids[index], line_id
        center_weights[kept_count], context_weights[kept_count] = center_weights[index], context_weights[index]
        kept_count += np.uint64((line_id == previous_line_id) | (line_id == next_line_id))
        previous_line_id = line_id
    return int(kept_count)


@kernel
def shuffle_lines(batch: TokenBatch, random_state: np.uint64) -> None:
    """Shuffle the tokens within each line of `batch`, so that a uniform window samples a basket's pairs equally."""
    word_ids, line_ids, center_weights, context_weights = batch
    line_start = 0
    for index in range(1, len(word_ids)):
        if line_ids[index] != line_ids[line_start]:
            line_start = index
        random_state += SPLITMIX_INCREMENT
        random_bits = mix_splitmix64(random_state) >> np.uint64(32)
        other = line_start + np.int64(random_bits * np.uint64(index - line_start + 1) >> np.uint64(32))
        word_ids[index], word_ids[other] = word_ids[other], word_ids[index]
        center_weights[index], center_weights[other] = center_weights[other], center_weights[index]
        context_weights[index], context_weights[other] = context_weights[other], context_weights[index]
