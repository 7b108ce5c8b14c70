"""CBOW: an input is the weighted mean of a bag of context tokens.

`train_block` updates the means. As in word2vec, each token of a bag then receives its mean's full update.
"""

from typing import Any, NamedTuple

from numba import types

from w2v.backends.cpu.kernels.pair_weights import compute_pair_weights
from w2v.backends.cpu.kernels.products import PASS_COLUMN_COUNTS, emit_row_update
from w2v.backends.cpu.kernels.row_operations import (
    I64,
    Accumulator,
    emit_column_loops,
    emit_load,
    emit_loop,
    emit_store,
)
from w2v.backends.cpu.kernels.simd import (
    Float32Array,
    Vector,
    define_intrinsic,
    emit_multiply_add,
    load_vector,
    make_constant,
    select_equal,
    simd_max,
    splat,
    store_vector,
)
from w2v.backends.cpu.kernels.tiles import (
    BLOCK_SIZE,
    OUTPUT_BYTES,
    TILE_OUTPUT_COUNT,
    RowEntries,
    emit_cell_broadcast,
    load_output_scales,
)
from w2v.backends.cpu.kernels.train_block import InputAddresses
from w2v.jit.compiler import inline_function
from w2v.training.block_config import Window


class ContextBags(NamedTuple):
    """The bags of a batch's tokens. The fields from `tokens` on are buffers for one block."""

    window: Window
    """The tokens that belong to each of a block's bags."""
    row_counts: Float32Array | None
    """With subwords, the number of each token's rows: a bag is the mean of all its tokens' rows."""
    tokens: RowEntries
    update_weights: Float32Array
    """The weight of each token of the window in each bag, times the token's learning rate scale."""
    mean_weights: Float32Array
    """Each token's fraction of each bag."""
    means: InputAddresses
    saved_means: InputAddresses
    """Scratch rows for the means before the step."""


@define_intrinsic(types.void, None, None, None, None, types.int64, types.int64)
def _sum_tokens(
    builder: Any, means: list[Any], copies: list[Any], weights: Any, tokens: Any, token_count: Any, row_bytes: Any
) -> None:
    """Set `means[i]` and `copies[i]` to Σ_t weights[t, i] tokens[t]."""
    for offsets in emit_column_loops(builder, row_bytes, PASS_COLUMN_COUNTS):
        bag_sums = [[Accumulator(builder, make_constant(0)) for _ in offsets] for _ in means]
        with emit_loop(builder, I64(0), builder.mul(token_count, I64(OUTPUT_BYTES)), OUTPUT_BYTES) as token_offset:
            row = emit_load(builder, tokens, token_offset, I64)
            values = [emit_load(builder, row, offset) for offset in offsets]
            for i, totals in enumerate(bag_sums):
                weight = emit_cell_broadcast(builder, weights, token_offset, i)
                for total, value in zip(totals, values, strict=True):
                    total.value = emit_multiply_add(builder, weight, value, total.value)
        for row, totals in zip(means + copies, 2 * bag_sums, strict=True):
            for offset, total in zip(offsets, totals, strict=True):
                emit_store(builder, row, offset, total.value)


@define_intrinsic(types.void, None, None, None, None, types.int64, types.int64)
def _update_tokens(
    builder: Any, means: list[Any], copies: list[Any], weights: Any, tokens: Any, token_count: Any, row_bytes: Any
) -> None:
    """Add Σ_i weights[t, i] (means[i] - copies[i]) to `tokens[t]`."""
    for offsets in emit_column_loops(builder, row_bytes, PASS_COLUMN_COUNTS):
        bag_updates = [
            [builder.fsub(emit_load(builder, mean, offset), emit_load(builder, copy, offset)) for offset in offsets]
            for mean, copy in zip(means, copies, strict=True)
        ]
        with emit_loop(builder, I64(0), builder.mul(token_count, I64(OUTPUT_BYTES)), OUTPUT_BYTES) as token_offset:
            emit_row_update(builder, tokens, weights, token_offset, offsets, bag_updates)


@inline_function
def gather_contexts(
    bags: ContextBags,
    tokens: RowEntries,
    first_token: int,
    line_ids: Float32Array,
    block_start: int,
    variant_index: int,
    row_bytes: int,
) -> Vector:
    """Compute `bags.means` for the block at `block_start`, whose window starts at `tokens[first_token]`.

    Returns a tile with 1 in the cells of each non-empty bag.
    """
    window, zero, one = bags.window, splat(0), splat(1)
    weight_sums = compute_pair_weights(
        window, variant_index, 0, line_ids, bags.row_counts, block_start, one, bags.mean_weights
    )
    compute_pair_weights(window, variant_index, 0, line_ids, None, block_start, one, bags.update_weights)
    scale = one / simd_max(weight_sums, splat(1e-9))
    for index in range(0, window.span, TILE_OUTPUT_COUNT):
        cell, token_scales = index * BLOCK_SIZE, load_output_scales(tokens, first_token + index)
        store_vector(bags.tokens, index, load_vector(tokens, first_token + index))
        store_vector(bags.mean_weights, cell, load_vector(bags.mean_weights, cell) * scale)
        store_vector(bags.update_weights, cell, load_vector(bags.update_weights, cell) * token_scales)
    _sum_tokens(bags.means, bags.saved_means, bags.mean_weights, bags.tokens, window.span, row_bytes)
    return one - select_equal(weight_sums, zero, one)


@inline_function
def scatter_contexts(bags: ContextBags, row_bytes: int) -> None:
    """Add the update of `bags.means` to the tokens that `gather_contexts` averaged."""
    _update_tokens(bags.means, bags.saved_means, bags.update_weights, bags.tokens, bags.window.span, row_bytes)
