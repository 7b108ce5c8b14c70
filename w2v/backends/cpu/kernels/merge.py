"""Copies matrix rows to private buffers, and merges their updates back.

Both merges split an update into its components parallel and orthogonal to the common axis, and scale each separately.
"""

import numpy as np
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.row_operations import copy_rows, prefetch_row
from w2v.backends.cpu.kernels.simd import LANE_COUNT, Float32Array, load_vector, reduce_sum, splat, store_vector
from w2v.jit.byte_intrinsics import count_trailing_zeros
from w2v.jit.compiler import inline_function, kernel

MAX_OVERSHOOT = np.float32(1.7)  # A step of up to twice the distance to a minimum still converges.
PREFETCH_DISTANCE = 8  # In rows.
REPLICA_PREFETCH_DISTANCE = 2  # In rows of one replica.


@kernel
def compute_common_axis(
    values: Float32Array, input_indices: NDArray[np.int32], output_indices: NDArray[np.int32]
) -> Float32Array:
    """Return the unit vector from the mean of `values[output_indices]` to the mean of `values[input_indices]`.

    Negative sampling encodes word frequency along this axis, so all workers' updates are correlated there. The
    component is a small fraction of an update's norm: unless it is scaled separately, it overshoots undetected.
    """
    axis = np.zeros(values.shape[1], np.float32)
    for indices, sign in ((input_indices, 1), (output_indices, -1)):
        weight = splat(sign / len(indices))
        for index in indices:
            address = np.int64(values.ctypes.data) + values.strides[0] * index
            for column in range(0, len(axis), LANE_COUNT):
                store_vector(axis, column, load_vector(axis, column) + weight * load_vector(address, column))
    sum_of_squares = np.float32(0)
    for value in axis:
        sum_of_squares += value * value
    for column in range(len(axis) if sum_of_squares > 0 else 0):
        axis[column] /= np.sqrt(sum_of_squares)
    return axis


@kernel
def mark_rows(rows: NDArray[np.int32], bitset: NDArray[np.int64]) -> int:
    """Set the bit of each of `rows` in `bitset`, and return the number of bits that were clear."""
    marked_count = 0
    for row in rows:
        word_index, bit_index = np.uint32(row) >> 6, row & 63
        marked_count += int(~bitset[word_index] >> bit_index & 1)
        bitset[word_index] |= np.int64(1) << bit_index
    return marked_count


@kernel
def pop_marked_rows(bitset: NDArray[np.int64], rows: NDArray[np.int32]) -> None:
    """Write the indices of the set bits of `bitset` to `rows`, ascending, and clear them."""
    row_count = 0
    for word_index in range(len(bitset)):
        bits, bitset[word_index] = bitset[word_index], 0
        while bits:
            rows[row_count] = 64 * word_index + count_trailing_zeros(bits)
            row_count += 1
            bits &= bits - 1


@kernel
def index_rows(rows: NDArray[np.int32], row_indices: NDArray[np.int32]) -> None:
    """Set `row_indices[rows[i]]` to i."""
    for index in range(len(rows)):
        row_indices[np.uint32(rows[index])] = index


@kernel
def gather_rows(matrix: Float32Array, rows: NDArray[np.int32], output: Float32Array) -> None:
    """Copy `matrix[rows]` to `output`."""
    source, target, row_bytes = np.int64(matrix.ctypes.data), np.int64(output.ctypes.data), matrix.strides[0]
    for index in range(len(rows)):
        prefetch_row(source + row_bytes * rows[min(index + PREFETCH_DISTANCE, len(rows) - 1)], row_bytes)
        copy_rows((target + row_bytes * index,), (source + row_bytes * rows[index],), row_bytes)


@inline_function
def _compute_merge_scale(sum_of_squares: np.float32, square_of_sum: np.float32) -> np.float32:
    return min(np.float32(1), MAX_OVERSHOOT * sum_of_squares / square_of_sum) if square_of_sum > 0 else np.float32(1)


@inline_function
def _merge_copies(
    row_address: int, copy_addresses: NDArray[np.int64], copy_count: int, axis: Float32Array, update_sum: Float32Array
) -> None:
    """Merge the first `copy_count` rows of `copy_addresses` into the row at `row_address`.

    With d = copy - row, for the components of d parallel and orthogonal to `axis`:

    row += min(1, MAX_OVERSHOOT Σ‖d‖² / ‖Σd‖²) Σd

    Uncorrelated updates are summed, and equal updates give `MAX_OVERSHOOT` times their mean.
    """
    sum_of_squares = square_of_sum = splat(0)  # Σ‖d‖² and ‖Σd‖²
    parallel_sum = parallel_sum_of_squares = np.float32(0)  # Σ(d·axis) and Σ(d·axis)²
    for index in range(copy_count):
        projection, copy_address = splat(0), copy_addresses[index]
        for column in range(0, len(axis), LANE_COUNT):
            update = load_vector(copy_address, column) - load_vector(row_address, column)
            store_vector(update_sum, column, load_vector(update_sum, column) + update if index else update)
            sum_of_squares += update * update
            projection += update * load_vector(axis, column)
        parallel_sum += reduce_sum(projection)
        parallel_sum_of_squares += reduce_sum(projection) * reduce_sum(projection)
    for column in range(0, len(axis), LANE_COUNT):
        square_of_sum += load_vector(update_sum, column) * load_vector(update_sum, column)
    orthogonal_scale = _compute_merge_scale(
        max(reduce_sum(sum_of_squares) - parallel_sum_of_squares, np.float32(0)),
        reduce_sum(square_of_sum) - parallel_sum * parallel_sum,
    )
    parallel_scale = _compute_merge_scale(parallel_sum_of_squares, parallel_sum * parallel_sum)
    # row += orthogonal_scale Σd + (parallel_scale - orthogonal_scale) Σ(d·axis) axis
    correction = splat((parallel_scale - orthogonal_scale) * parallel_sum)
    for column in range(0, len(axis), LANE_COUNT):
        merged = load_vector(row_address, column) + splat(orthogonal_scale) * load_vector(update_sum, column)
        store_vector(row_address, column, merged + correction * load_vector(axis, column))


@kernel
def merge_replica_rows(
    matrix: Float32Array,
    rows: NDArray[np.int32],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    base_addresses: NDArray[np.int64],
    axis: Float32Array,
) -> None:
    """Merge each replica r's copies of the ascending `rows[starts[r] : stops[r]]` into `matrix`.

    Its copy of `rows[i]` is at `base_addresses[r]` plus i rows.
    """
    replica_count, row_bytes, matrix_address = len(starts), matrix.strides[0], np.int64(matrix.ctypes.data)
    cursors, next_rows = np.empty(replica_count, np.int64), np.empty(replica_count, np.int64)
    replicas, copy_addresses = np.empty(replica_count, np.int64), np.empty(replica_count, np.int64)
    update_sum = np.empty(len(axis), np.float32)
    for replica in range(replica_count):
        cursors[replica] = starts[replica]
        next_rows[replica] = rows[starts[replica]] if starts[replica] < stops[replica] else len(matrix)
    while True:
        row, copy_count = len(matrix), 0
        for replica in range(replica_count):
            row = min(row, next_rows[replica])
        if row == len(matrix):
            return
        for replica in range(replica_count):  # Branchless, because the matches are unpredictable.
            replicas[np.uint64(copy_count)] = replica
            copy_count += next_rows[replica] == row
        for index in range(copy_count):
            replica = replicas[index]
            cursor = cursors[replica] = cursors[replica] + 1
            copy_addresses[index] = base_addresses[replica] + row_bytes * (cursor - 1)
            next_rows[replica] = rows[cursor] if cursor < stops[replica] else len(matrix)
            prefetch_row(copy_addresses[index] + row_bytes * REPLICA_PREFETCH_DISTANCE, row_bytes)
            prefetch_row(matrix_address + row_bytes * next_rows[replica], row_bytes)
        if copy_count == 1:
            copy_rows((matrix_address + row_bytes * row,), (copy_addresses[0],), row_bytes)
        else:
            _merge_copies(int(matrix_address + row_bytes * row), copy_addresses, copy_count, axis, update_sum)


@inline_function
def _compute_retained_fraction(overlap: np.float32, remote_square: np.float32) -> np.float32:
    zero, one = np.float32(0), np.float32(1)
    return one - min(max(overlap, zero) / remote_square, one) if remote_square > 0 else one


@kernel
def merge_hot_rows(
    matrix: Float32Array, rows: NDArray[np.int32], private: Float32Array, snapshot: Float32Array, axis: Float32Array
) -> None:
    """Add one thread's updates, `private - snapshot`, to `matrix[rows]`.

    Threads that see the same error in a frequent word's row make the same update, and the sum would overshoot. The
    part that other threads have already applied is therefore counted once. With the local update l = private - snapshot
    and the remote update r = row - snapshot, for their components parallel and orthogonal to `axis`:

    row = snapshot + l + (1 - clip(l·r / ‖r‖², 0, 1)) r
    """
    matrix_address, row_bytes = np.int64(matrix.ctypes.data), matrix.strides[0]
    for index in range(len(rows)):
        prefetch_row(matrix_address + row_bytes * rows[min(index + PREFETCH_DISTANCE, len(rows) - 1)], row_bytes)
        shared_row, private_row, snapshot_row = matrix[rows[index]], private[index], snapshot[index]
        overlap = remote_square = local_parallel = remote_parallel = np.float32(0)
        for column in range(private.shape[1]):
            local, remote = private_row[column] - snapshot_row[column], shared_row[column] - snapshot_row[column]
            overlap += remote * local
            remote_square += remote * remote
            local_parallel += local * axis[column]
            remote_parallel += remote * axis[column]
        parallel_overlap, parallel_square = local_parallel * remote_parallel, remote_parallel * remote_parallel
        orthogonal_scale = _compute_retained_fraction(overlap - parallel_overlap, remote_square - parallel_square)
        parallel_scale = _compute_retained_fraction(parallel_overlap, parallel_square)
        correction = (parallel_scale - orthogonal_scale) * remote_parallel
        for column in range(private.shape[1]):
            remote = shared_row[column] - snapshot_row[column]
            shared_row[column] = private_row[column] + orthogonal_scale * remote + correction * axis[column]
