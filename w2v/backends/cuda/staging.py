"""Copies a job's segments from the id stream to one host buffer, for transfer to the GPU."""

import numpy as np
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.splitmix import SPLITMIX_INCREMENT, mix_splitmix64
from w2v.corpus.id_stream import LINE_START
from w2v.jit.compiler import kernel
from w2v.model.arrays import Float32Array, Int64Array

CONTEXT_ONLY = 1 << 30  # Set in the id of a token that belongs to a neighbouring segment, and so is not a center.


@kernel
def gather_segments(
    ids: NDArray[np.uint32],
    weights: Float32Array,
    segments: Int64Array,
    margin: int,
    staged_ids: NDArray[np.uint32],
    staged_weights: Float32Array,
) -> int:
    """Concatenate the (start, stop) `segments` of `ids` and `weights`, and return the number of tokens written.

    Each segment starts a new line, and has up to `margin` tokens of context on each side. `weights` may be empty.
    """
    token_count = 0
    for start, stop in segments:
        first, last = start, stop
        while first > max(0, start - margin) and ids[first] < LINE_START:
            first -= 1
        while last < min(len(ids), stop + margin) and ids[last] < LINE_START:
            last += 1
        source, destination = ids[first:last], staged_ids[token_count:]
        for index in range(len(source)):
            destination[index] = source[index]
        for index in range(start - first):
            destination[index] |= CONTEXT_ONLY
        for index in range(stop - first, last - first):
            destination[index] |= CONTEXT_ONLY
        destination[0] |= LINE_START
        for index, weight in enumerate(weights[first:last]):
            staged_weights[token_count + index] = weight
        token_count += last - first
    return token_count


@kernel
def shuffle_baskets(ids: NDArray[np.uint32], weights: Float32Array, random_state: np.uint64) -> None:
    """Shuffle each line of `ids` and `weights` in place, so that a window weights all pairs of a basket equally."""
    start = 0
    for index in range(len(ids)):
        if ids[index] >= LINE_START:
            start = index
            continue
        random_state += SPLITMIX_INCREMENT
        random_bits = mix_splitmix64(random_state) >> np.uint64(32)
        other = start + np.int64(random_bits * np.uint64(index - start + 1) >> np.uint64(32))
        flag = ids[other] & LINE_START  # The flag stays at the start of the line.
        ids[index], ids[other] = ids[other] ^ flag, ids[index] | flag
        if len(weights):
            weights[index], weights[other] = weights[other], weights[index]
