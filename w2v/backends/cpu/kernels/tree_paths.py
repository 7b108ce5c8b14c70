"""Hierarchical softmax: a word is a path in a Huffman tree, and each inner node on it is a logistic classifier."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.simd import (
    LANE_COUNT,
    Float32Array,
    hide_index,
    load_vector,
    select_odd,
    splat,
    store_vector,
)
from w2v.backends.cpu.kernels.tiles import (
    BLOCK_SIZE,
    TILE_OUTPUT_COUNT,
    RowEntries,
    add_by_input,
    broadcast_by_input,
    broadcast_by_output,
)
from w2v.backends.cpu.kernels.train_block import Block
from w2v.jit.compiler import inline_function, kernel
from w2v.training.block_config import ROW_COUNT_MULTIPLE, pad_row_count

SHARED_LEVEL_COUNT = 4  # Below these levels two paths rarely share a node, which is then just an output twice.


class TreePaths(NamedTuple):
    """The paths of a batch's tokens, and the buffers that turn them into a block's outputs."""

    starts: NDArray[np.int64]
    """For each token, the index of its first inner node in the job's list of target rows."""
    path_codes: NDArray[np.int32]
    """For each target row, 2 × the inner node + the branch taken."""
    pair_weights: Float32Array
    output_indices: NDArray[np.int64]
    """For each node of the shared levels, numbered as in a binary heap, its index among the block's outputs."""


@kernel
def write_paths(tree: NDArray[np.int32], starts: NDArray[np.int64], path_codes: NDArray[np.int32]) -> None:
    """Write the path of each word w in `tree`, root first, to `path_codes[starts[w] : starts[w + 1]]`."""
    leaf_count = (len(tree) + 1) // 2
    for word_id in range(leaf_count):
        node = word_id
        for index in range(starts[word_id + 1] - 1, starts[word_id] - 1, -1):
            path_code = path_codes[np.uint64(index)] = tree[np.uint64(node)]
            node = leaf_count + (path_code >> 1)


def get_max_node_count(span: int, max_depth: int) -> int:
    """Return the output capacity that `collect_inner_nodes` needs for `span` paths of up to `max_depth` nodes."""
    return pad_row_count(span * max(max_depth, SHARED_LEVEL_COUNT)) + ROW_COUNT_MULTIPLE


@inline_function
def collect_inner_nodes(
    paths: TreePaths, targets: RowEntries, target_base: int, window_start: int, span: int, block: Block
) -> int:
    """Set `block.outputs` to the inner nodes on the paths of `span` tokens from `window_start`.

    Branch 1 counts as a positive pair and branch 0 as noise. `targets[0]` is entry `target_base` of the job's list.
    Returns the output count, padded to whole tiles.
    """
    output_count, seen_nodes, zero = 0, 0, splat(0)
    for cell in range(0, span * SHARED_LEVEL_COUNT * BLOCK_SIZE, LANE_COUNT):
        store_vector(block.positive_weights, cell, zero)
        store_vector(block.noise_weights, cell, zero)
    for offset in range(span):  # The tests on nodes and branches are unpredictable, so they are selects.
        start, stop, heap_index = paths.starts[window_start + offset], paths.starts[window_start + offset + 1], 1
        for index in range(start, min(start + SHARED_LEVEL_COUNT, stop)):
            branch, is_new = paths.path_codes[hide_index(index)] & 1, ~seen_nodes >> heap_index & 1
            output_index = paths.output_indices[np.uint64(heap_index)]
            output_index += (output_count - output_index) & -is_new
            paths.output_indices[np.uint64(heap_index)] = output_index
            block.outputs[np.uint64(output_index)] = targets[np.uint64(index - target_base)]
            weights = block.positive_weights if branch else block.noise_weights
            add_by_input(weights, output_index * BLOCK_SIZE, paths.pair_weights, offset * BLOCK_SIZE)
            output_count, seen_nodes = output_count + is_new, seen_nodes | 1 << heap_index
            heap_index = 2 * heap_index + branch
    for offset in range(span):  # This copies whole tiles, whose excess the next path overwrites.
        start, stop = paths.starts[window_start + offset] + SHARED_LEVEL_COUNT, paths.starts[window_start + offset + 1]
        pair_weights = broadcast_by_input(paths.pair_weights, offset * BLOCK_SIZE)
        for index in range(start, stop, TILE_OUTPUT_COUNT):
            output_index = output_count + index - start
            store_vector(block.outputs, output_index, load_vector(targets, index - target_base))
            positive_weights = select_odd(broadcast_by_output(paths.path_codes, index), pair_weights)
            store_vector(block.positive_weights, output_index * BLOCK_SIZE, positive_weights)
            store_vector(block.noise_weights, output_index * BLOCK_SIZE, pair_weights - positive_weights)
        output_count += max(0, stop - start)
    store_vector(block.outputs, output_count, load_vector(block.padding_outputs, 0))
    store_vector(block.positive_weights, output_count * BLOCK_SIZE, zero)
    store_vector(block.noise_weights, output_count * BLOCK_SIZE, zero)
    return -(-output_count // TILE_OUTPUT_COUNT) * TILE_OUTPUT_COUNT
