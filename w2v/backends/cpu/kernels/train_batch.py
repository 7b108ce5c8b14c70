"""The loop over a `TokenBatch`, one block of four tokens at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.context_bags import ContextBags, gather_contexts, scatter_contexts
from w2v.backends.cpu.kernels.pair_weights import compute_pair_weights, trim_window
from w2v.backends.cpu.kernels.prefetch import (
    PrefetchQueue,
    RowAddressMap,
    RowList,
    enqueue_rows,
    flush_queue,
    resolve_row_addresses,
)
from w2v.backends.cpu.kernels.row_operations import prefetch_line
from w2v.backends.cpu.kernels.simd import (
    LANE_COUNT,
    Float32Array,
    get_nonzero_mask,
    load_vector,
    reduce_sum,
    splat,
    store_vector,
)
from w2v.backends.cpu.kernels.subsampling import TokenBatch
from w2v.backends.cpu.kernels.subword_bags import SubwordBags, gather_subwords, scatter_subwords
from w2v.backends.cpu.kernels.tiles import (
    BLOCK_SIZE,
    TILE_OUTPUT_COUNT,
    RowEntries,
    broadcast_by_input,
    load_input_addresses,
    load_input_scales,
)
from w2v.backends.cpu.kernels.train_block import Block, train_block, update_noise_mean
from w2v.backends.cpu.kernels.tree_paths import TreePaths, collect_inner_nodes
from w2v.jit.compiler import inline_function, non_allocating_kernel
from w2v.training.block_config import Window

LOSS_SAMPLE_INTERVAL = 7  # In blocks. It is prime, to avoid aliasing with the window variants and noise sets.
NOISE_PADDING = 4  # Entries after the last noise set, for a tile that extends past it.
MAX_NODES_PER_STEP = 24
NOISE_MEAN_SET_COUNT = 256  # The horizon of the running means, in noise sets.
CHUNK_BLOCK_COUNT = 256  # Blocks whose addresses are resolved together: few enough for their entries to stay in cache.


class BatchRows(NamedTuple):
    """The rows that a job trains."""

    inputs: RowList
    targets: RowList
    noise: RowList
    """Sets of equal size, each shared by several blocks."""
    row_parameters: Float32Array
    """The score offset and the learning rate scale of each matrix row."""
    address_map: RowAddressMap


class NoiseConfig(NamedTuple):
    """The noise outputs of a step."""

    noise_count: int
    noise_weights: Float32Array
    """Each cell's noise weight per unit of its input's positive weight."""
    max_control_coefficient: float
    """The bound on the mean noise gradient once it balances the positive gradient, or 0 if noise is not sampled."""


@inline_function
def _set_outputs(block: Block, output_start: int, entries: RowEntries, entry_start: int, count: int) -> None:
    """Copy `count` of `entries` to `block.outputs`. It copies whole tiles, so both arrays need padding."""
    for offset in range(0, count, TILE_OUTPUT_COUNT):
        store_vector(block.outputs, output_start + offset, load_vector(entries, entry_start + offset))


@inline_function
def _get_row_start(starts: NDArray[np.int64] | None, token_index: int) -> int:
    """Return the index of a token's first row in a `RowList`. Without `starts`, each token has one row."""
    return token_index if starts is None else starts[np.uint64(token_index)]


@inline_function
def _enqueue_token_rows(
    queue: PrefetchQueue, row_list: RowList, starts: NDArray[np.int64] | None, base: int, start: int, stop: int
) -> None:
    """Queue the rows of the tokens from `start` to `stop`. `row_list.entries[0]` is entry `base` of the list."""
    enqueue_rows(queue, row_list.entries, _get_row_start(starts, start) - base, _get_row_start(starts, stop) - base)


@non_allocating_kernel
def train_batch(
    batch: TokenBatch,
    margin: int,
    rows: BatchRows,
    window: Window,
    noise_config: NoiseConfig,
    subwords: SubwordBags | None,
    contexts: ContextBags | None,
    paths: TreePaths | None,
    block: Block,
    variant_counter: int,
    start_learning_rate: float,
    end_learning_rate: float,
) -> tuple[float, float]:
    """Train on `batch`, except `margin` tokens at each end. Return the loss and the pair weight of sampled blocks.

    `contexts` is given for CBOW, and `paths` for hierarchical softmax. `variant_counter` is a random number
    that selects the first variant of `window`. The learning rate is interpolated linearly over the batch.
    """
    block_count = (len(batch.word_ids) - 2 * margin) // BLOCK_SIZE
    variant_count, part_count = window.start_offsets.shape
    span, noise_count, row_bytes = window.span, noise_config.noise_count, block.row_bytes
    (inputs, targets, noise, row_parameters, address_map), queue = rows, block.prefetch_queue
    noise_per_block, noise_set_size = (len(noise.rows) - NOISE_PADDING) / block_count, part_count * noise_count
    sets_per_block = noise_per_block / max(1, noise_set_size)
    samples_noise = noise_config.max_control_coefficient > 0
    can_trim = samples_noise and not len(block.cell_mask)
    loss_sum = weight_sum = mean_sqrt_gradient = control_coefficient = 0.0
    input_base = target_base = noise_base = 0
    averaged_noise_start, averaged_set_count, variant_index = -1, 0, variant_counter % variant_count
    bag_variant_count = 1 if contexts is None else len(contexts.window.start_offsets)
    bag_variant_index = variant_counter % bag_variant_count
    bag_starts, path_starts = None if subwords is None else subwords.starts, None if paths is None else paths.starts
    flush_queue(queue, row_bytes)
    for block_index in range(block_count):
        block_start, compute_loss = margin + block_index * BLOCK_SIZE, block_index % LOSS_SAMPLE_INTERVAL == 0
        learning_rate = np.float32(
            start_learning_rate + (end_learning_rate - start_learning_rate) / block_count * block_index
        )
        bag_variant_index = bag_variant_index + 1 if bag_variant_index + 1 < bag_variant_count else 0
        variant_index = variant_index + 1 if variant_index + 1 < variant_count else 0
        noise_start = int(block_index * sets_per_block) * noise_set_size

        # Resolve the next chunk's addresses. Each base is the list index of the chunk's first entry.
        if block_index % CHUNK_BLOCK_COUNT == 0:
            start = block_start - margin
            stop = min(block_start + CHUNK_BLOCK_COUNT * BLOCK_SIZE + margin, len(batch.word_ids))
            input_base, target_base = _get_row_start(bag_starts, start), _get_row_start(path_starts, start)
            noise_base = noise_start
            resolve_row_addresses(inputs, input_base, _get_row_start(bag_starts, stop), row_parameters, address_map)
            resolve_row_addresses(targets, target_base, _get_row_start(path_starts, stop), row_parameters, address_map)
            resolve_row_addresses(noise, noise_base, noise_base + len(noise.entries), row_parameters, address_map)

        # Queue the rows of the next noise set, and of the tokens that are `margin` ahead.
        start, stop = block_start + margin - BLOCK_SIZE, block_start + margin
        next_noise_index = (block_index + 1) * noise_per_block + noise_set_size - noise_base
        noise_stop = min(int(next_noise_index + noise_per_block), len(noise.entries) - TILE_OUTPUT_COUNT)
        enqueue_rows(queue, noise.entries, min(int(next_noise_index), noise_stop), noise_stop)
        _enqueue_token_rows(queue, inputs, bag_starts, input_base, start, stop)
        _enqueue_token_rows(queue, targets, path_starts, target_base, start, stop)
        prefetch_line(batch.line_ids, 4 * stop)
        prefetch_line(batch.center_weights, 4 * stop)
        prefetch_line(batch.context_weights, 4 * stop)

        center_weights = broadcast_by_input(batch.center_weights, block_start)
        first_token = block_start + (0 if contexts is None else contexts.window.start_offsets[bag_variant_index, 0])
        tokens, first_entry = inputs.entries, first_token - input_base
        if subwords is not None:
            gather_subwords(subwords, inputs.entries, input_base, first_token, row_bytes, queue)
            tokens, first_entry = subwords.means, 0
        if contexts is None:
            input_addresses = load_input_addresses(tokens, first_entry)
            input_scales = load_input_scales(tokens, first_entry)
        else:
            non_empty_mask = gather_contexts(
                contexts, tokens, first_entry, batch.line_ids, block_start, bag_variant_index, row_bytes
            )
            input_addresses, input_scales, center_weights = contexts.means, splat(1), center_weights * non_empty_mask

        for part_index in range(part_count):
            window_start = block_start + window.start_offsets[variant_index, part_index]
            pair_weights = block.positive_weights if paths is None else paths.pair_weights
            input_weight_sums = compute_pair_weights(
                window,
                variant_index,
                part_index,
                batch.line_ids,
                batch.context_weights,
                block_start,
                center_weights,
                pair_weights,
            )
            if not get_nonzero_mask(input_weight_sums):
                continue
            first_target, target_count = 0, span
            if paths is None:
                if can_trim and batch.line_ids[window_start] != batch.line_ids[window_start + span - 1]:
                    first_target, target_count = trim_window(pair_weights, span, noise_count)
                output_count = outputs_per_step = target_count + noise_count
                _set_outputs(block, 0, targets.entries, window_start + first_target - target_base, target_count)
                first_noise = noise_start - noise_base + part_index * noise_count
                _set_outputs(block, target_count, noise.entries, first_noise, noise_count)
                for cell in range(0, output_count * BLOCK_SIZE, LANE_COUNT):
                    noise_weights = load_vector(noise_config.noise_weights, (span - target_count) * BLOCK_SIZE + cell)
                    store_vector(block.noise_weights, cell, noise_weights * input_weight_sums)
            else:
                output_count = collect_inner_nodes(paths, targets.entries, target_base, window_start, span, block)
                outputs_per_step = MAX_NODES_PER_STEP
            output_start = 0
            while output_start < output_count:
                loss_sum += train_block(
                    block,
                    input_addresses,
                    input_scales,
                    output_start,
                    min(output_start + outputs_per_step, output_count),
                    learning_rate,
                    control_coefficient,
                    compute_loss,
                )
                output_start += outputs_per_step
            if samples_noise and noise_start != averaged_noise_start:
                averaged_noise_start = noise_start
                averaged_set_count = min(averaged_set_count + 1, NOISE_MEAN_SET_COUNT)
                sqrt_gradient = update_noise_mean(block, target_count, output_count, 1 / averaged_set_count)
                mean_sqrt_gradient += (sqrt_gradient - mean_sqrt_gradient) / averaged_set_count
                control_coefficient = -min(
                    mean_sqrt_gradient * mean_sqrt_gradient, noise_config.max_control_coefficient
                )
            if compute_loss:
                weight_sum += reduce_sum(input_weight_sums) / TILE_OUTPUT_COUNT

        if contexts is not None:
            scatter_contexts(contexts, row_bytes)
        if subwords is not None:
            scatter_subwords(subwords, inputs.entries, input_base, first_token, row_bytes, queue)
        flush_queue(queue, row_bytes)
    return loss_sum, weight_sum
