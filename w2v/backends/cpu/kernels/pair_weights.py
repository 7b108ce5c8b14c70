"""Masks and weights the pairs of a block."""

from w2v.backends.cpu.kernels.simd import (
    LANE_COUNT,
    Float32Array,
    Vector,
    get_bit_range,
    get_nonzero_mask,
    load_vector,
    select_equal,
    splat,
    store_vector,
)
from w2v.backends.cpu.kernels.tiles import (
    BLOCK_SIZE,
    TILE_OUTPUT_COUNT,
    broadcast_by_input,
    broadcast_by_output,
    sum_over_outputs,
)
from w2v.jit.compiler import inline_function
from w2v.training.block_config import ROW_COUNT_MULTIPLE, Window


@inline_function
def compute_pair_weights(
    window: Window,
    variant_index: int,
    part_index: int,
    line_ids: Float32Array,
    context_weights: Float32Array | None,
    block_start: int,
    center_weights: Vector,
    pair_weights: Float32Array,
) -> Vector:
    """Fill `pair_weights` for the block whose first token is at `block_start`, and return the sum for each input.

    A pair's weight is distance weight × center weight × context weight if both tokens are on one line, and 0 otherwise.
    """
    window_start = block_start + window.start_offsets[variant_index, part_index]
    part_count, row_count = window.distance_weights.shape[1], window.distance_weights.shape[2]
    first_cell = (variant_index * part_count + part_index) * row_count * BLOCK_SIZE
    center_line_ids, weight_sums = broadcast_by_input(line_ids, block_start), splat(0)
    for cell in range(0, row_count * BLOCK_SIZE, LANE_COUNT):
        token_index = window_start + cell // LANE_COUNT * TILE_OUTPUT_COUNT
        distance_weights = load_vector(window.distance_weights, first_cell + cell)
        weights = distance_weights * center_weights
        if context_weights is not None:
            weights = weights * broadcast_by_output(context_weights, token_index)
        weights = select_equal(broadcast_by_output(line_ids, token_index), center_line_ids, weights)
        store_vector(pair_weights, cell, weights)
        weight_sums += weights
    return sum_over_outputs(weight_sums)


@inline_function
def trim_window(pair_weights: Float32Array, span: int, noise_count: int) -> tuple[int, int]:
    """Drop the context tokens without a pair from both ends of `pair_weights`, and move the other weights to the front.

    Returns the index of the first remaining token, and their number, which with `noise_count` fills whole tiles. `span`
    must be at most 16, and some weight must not be 0.
    """
    cell_mask = 0
    for cell in range(0, span * BLOCK_SIZE, LANE_COUNT):
        cell_mask |= get_nonzero_mask(load_vector(pair_weights, cell)) << cell
    first_cell, last_cell = get_bit_range(cell_mask)
    start = first_cell // BLOCK_SIZE
    output_count = last_cell // BLOCK_SIZE + 1 - start + noise_count
    output_count += -output_count % ROW_COUNT_MULTIPLE
    token_count = output_count - noise_count
    start = min(start, span - token_count)
    for cell in range(0, output_count * BLOCK_SIZE, LANE_COUNT):
        store_vector(pair_weights, cell, load_vector(pair_weights, start * BLOCK_SIZE + cell))
    return start, token_count
