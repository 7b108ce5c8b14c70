"""One gradient step on a block: four input rows against a list of output rows.

Every loss and architecture uses this step. They differ in the rows, in the cells' weights and score offsets, and in
the function from scores to gradients.
"""

from typing import NamedTuple

import numpy as np

from w2v.backends.cpu.kernels.gradients import (
    LOGISTIC,
    SAMPLED_SOFTMAX,
    compute_logistic_gradients,
    compute_softmax_gradients,
)
from w2v.backends.cpu.kernels.prefetch import PrefetchQueue, dequeue_rows, get_queue_length
from w2v.backends.cpu.kernels.products import compute_scores, pack_input_steps, pack_output_steps, update_rows
from w2v.backends.cpu.kernels.simd import (
    LANE_COUNT,
    Float32Array,
    Vector,
    load_vector,
    mark_unlikely,
    reduce_sum,
    simd_abs,
    simd_sqrt,
    splat,
    store_vector,
)
from w2v.backends.cpu.kernels.tiles import (
    BLOCK_SIZE,
    FULL_TILE_MASK,
    TILE_OUTPUT_COUNT,
    CellMask,
    RowEntries,
    load_output_scales,
    sum_over_outputs,
)
from w2v.jit.compiler import inline_function

MAX_STEP_SIZE = 2.0  # Scores are stale within a block, so small vocabularies diverge without gradient clipping.

type InputAddresses = tuple[int, int, int, int]


class Block(NamedTuple):
    """One thread's buffers for a gradient step. The weight and score arrays have a cell per output and input."""

    outputs: RowEntries
    positive_weights: Float32Array
    noise_weights: Float32Array
    scores: Float32Array
    """Holds the negative gradients after a step."""
    input_steps: Float32Array
    output_steps: Float32Array
    control_steps: Float32Array
    """One tile."""
    prefetch_queue: PrefetchQueue
    noise_mean: Float32Array
    """The running mean of the noise rows."""
    padding_outputs: RowEntries
    """A tile whose entries all address one scratch row."""
    row_bytes: int
    gradient_code: int
    max_step_size: float = MAX_STEP_SIZE
    """The limit on the learning rate × the L1 norm of the gradients."""
    cell_mask: CellMask = ()
    """The cells of the first outputs, in whole tiles, if most of them never have weight. A step skips those."""


@inline_function
def train_block(
    block: Block,
    inputs: InputAddresses,
    input_scales: Vector,
    start: int,
    stop: int,
    learning_rate: np.float32,
    control_coefficient: float,
    compute_loss: bool,
) -> float:
    """Train `inputs` against `block.outputs[start:stop]`, which is whole tiles. Return the loss if `compute_loss`.

    `input_scales` multiplies each input's `learning_rate`. `control_coefficient` estimates a noise cell's negative
    gradient per unit of weight; its value changes the variance of the step but not the mean.
    """
    scores, row_bytes, queue, mask = block.scores, block.row_bytes, block.prefetch_queue, block.cell_mask
    tile_starts = range(start * BLOCK_SIZE, stop * BLOCK_SIZE, LANE_COUNT)
    if len(mask):
        compute_scores(scores, block.outputs, start, mask, inputs, row_bytes, queue)
        dequeue_rows(queue, len(mask) // TILE_OUTPUT_COUNT)
    for output_index in range(start + len(mask), stop, TILE_OUTPUT_COUNT):
        compute_scores(scores, block.outputs, output_index, FULL_TILE_MASK, inputs, row_bytes, queue)
        # Every second tile repeats a prefetch if the updates can take the rest: memory is then busy throughout.
        dequeue_rows(queue, (output_index // TILE_OUTPUT_COUNT & 1) | (get_queue_length(queue) > (stop - start) >> 1))

    if block.gradient_code == LOGISTIC:
        loss = compute_logistic_gradients(
            scores, block.positive_weights, block.noise_weights, tile_starts, compute_loss
        )
    else:
        is_sampled = block.gradient_code == SAMPLED_SOFTMAX
        loss = compute_softmax_gradients(
            scores, block.positive_weights, block.noise_weights, tile_starts, is_sampled, compute_loss
        )
    gradients = scores

    gradient_norm = splat(0)
    for cell in tile_starts:
        gradient_norm += simd_abs(load_vector(gradients, cell))
    if learning_rate * reduce_sum(gradient_norm) > np.float32(block.max_step_size):
        mark_unlikely()
        learning_rate = np.float32(block.max_step_size) / reduce_sum(gradient_norm)
    step_scale = splat(learning_rate)

    # Most of the noise gradient of an input does not depend on which words were drawn. That part is applied along the
    # mean noise row instead. This control variate keeps the expected gradient, and makes 6 noise words as good as 10.
    control_sum, input_scales = splat(0), step_scale * input_scales
    for output_index in range(start, stop, TILE_OUTPUT_COUNT):
        cell = output_index * BLOCK_SIZE
        gradient = load_vector(gradients, cell)
        control = load_vector(block.noise_weights, cell) * splat(control_coefficient)
        control_sum += control
        store_vector(block.input_steps, cell, pack_input_steps((gradient - control) * input_scales))
        output_scales = step_scale * load_output_scales(block.outputs, output_index)
        store_vector(block.output_steps, cell, pack_output_steps(gradient * output_scales))
    store_vector(block.control_steps, 0, pack_input_steps(sum_over_outputs(control_sum) * input_scales))
    steps = block.input_steps, block.output_steps, block.control_steps
    update_rows(inputs, block.outputs, (start, stop, mask), steps, block.noise_mean, row_bytes, queue)
    dequeue_rows(queue, (stop - start) >> 1)
    return float(reduce_sum(loss))


@inline_function
def update_noise_mean(block: Block, start: int, stop: int, update_weight: float) -> float:
    """After a step, move `block.noise_mean` by the fraction `update_weight` towards `block.outputs[start:stop]`.

    Returns the weighted mean of sqrt(|gradient| / weight) over the noise cells, whose square gives the control
    coefficient. It stays small if most noise is easy to classify. In that case the mean of the gradients themselves
    would perturb the inputs in directions where no gradient restores them.
    """
    decay, gain = splat(1 - update_weight), splat(update_weight / (stop - start))
    for column in range(0, block.row_bytes // 4, LANE_COUNT):
        row_sum = splat(0)
        for output_index in range(start, stop):
            row_sum += load_vector(block.outputs[np.uint64(output_index)].address, column)
        store_vector(block.noise_mean, column, decay * load_vector(block.noise_mean, column) + gain * row_sum)
    sqrt_sum = weight_sum = splat(0)
    for cell in range(0, stop * BLOCK_SIZE, LANE_COUNT):
        sqrt_sum += simd_sqrt(simd_abs(load_vector(block.scores, cell) * load_vector(block.noise_weights, cell)))
        weight_sum += load_vector(block.noise_weights, cell)
    return reduce_sum(sqrt_sum) / reduce_sum(weight_sum)
