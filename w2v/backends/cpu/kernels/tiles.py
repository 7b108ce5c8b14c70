"""The lane layout of a tile: a block's four inputs against a few of its outputs.

A cell is one (output, input) pair. Lane `o * BLOCK_SIZE + i` holds the cell of output o and input i.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.row_operations import I64, emit_load
from w2v.backends.cpu.kernels.simd import (
    LANE_COUNT,
    define_intrinsic,
    emit_max,
    emit_splat,
    shuffle_lanes,
    vector_type,
)

BLOCK_SIZE = 4  # Inputs per gradient step.
TILE_OUTPUT_COUNT = LANE_COUNT // BLOCK_SIZE  # A tile's accumulators then take half of the CPU's registers.

ROW_ENTRY_DTYPE = np.dtype([("address", "i8"), ("score_offset", "f4"), ("learning_rate_scale", "f4")])
"""A row to train. An entry has the size of one output's cells, so a tile's entries fill one vector."""

OUTPUT_BYTES = ROW_ENTRY_DTYPE.itemsize
SCORE_FIELD, SCALE_FIELD = 2, 3  # The indices of an entry's last two fields, if it is read as four floats.

type RowEntries = NDArray[np.void]

type CellMask = tuple[tuple[bool | None, ...], ...]
"""By output and input: True, or None for a cell that never has weight. As a type, it is known to the compiler."""

FULL_TILE_MASK = ((True,) * BLOCK_SIZE,) * TILE_OUTPUT_COUNT


def emit_cell_broadcast(builder: Any, cells: Any, output_offset: Any, input_index: int) -> Any:
    """Emit a broadcast of the cell of `input_index` and of the output at byte `output_offset` of `cells`."""
    cell_offset = builder.add(output_offset, I64(4 * input_index))
    return emit_splat(builder, emit_load(builder, cells, cell_offset, ir.FloatType()))


def _load_floats(builder: Any, array: Any, index: Any, count: int = 4) -> Any:
    value_type = ir.VectorType(ir.FloatType(), count)
    return builder.load(builder.bitcast(builder.gep(array, [index]), value_type.as_pointer()), align=4)


@define_intrinsic(vector_type, None, types.int64, accessed_bytes=16)
def broadcast_by_input(builder: Any, array: Any, index: Any) -> Any:
    """Return a tile with `array[index + i]` in every cell of input i."""
    values = _load_floats(builder, array, index)
    return shuffle_lanes(builder, values, values, [lane % BLOCK_SIZE for lane in range(LANE_COUNT)])


@define_intrinsic(vector_type, None, types.int64, accessed_bytes=16)
def broadcast_by_output(builder: Any, array: Any, index: Any) -> Any:
    """Return a tile with `array[index + o]` in every cell of output o."""
    values = _load_floats(builder, array, index)
    return shuffle_lanes(builder, values, values, [lane // BLOCK_SIZE for lane in range(LANE_COUNT)])


@define_intrinsic(types.void, None, types.int64, None, types.int64, accessed_bytes=16)
def add_by_input(builder: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> None:
    """Add `source[source_index + i]` to `target[target_index + i]` for each input i."""
    sums = builder.fadd(_load_floats(builder, target, target_index), _load_floats(builder, source, source_index))
    builder.store(sums, builder.bitcast(builder.gep(target, [target_index]), sums.type.as_pointer()), align=4)


def _define_output_reduction(emit_operation: Any) -> Any:
    def emit_code(builder: Any, x: Any) -> Any:
        for level in range(TILE_OUTPUT_COUNT.bit_length() - 1):
            lanes = [lane ^ BLOCK_SIZE << level for lane in range(LANE_COUNT)]
            x = emit_operation(builder, x, shuffle_lanes(builder, x, x, lanes))
        return x

    return define_intrinsic(vector_type, vector_type)(emit_code)


# Each reduces a tile over its outputs, and returns the result for input i in every cell of input i.
sum_over_outputs = _define_output_reduction(ir.IRBuilder.fadd)
max_over_outputs = _define_output_reduction(emit_max)


@define_intrinsic(types.UniTuple(types.int64, BLOCK_SIZE), None, types.int64, accessed_bytes=BLOCK_SIZE * OUTPUT_BYTES)
def load_input_addresses(builder: Any, entries: Any, start: Any) -> list[Any]:
    """Return the addresses of a block's inputs, which are the `entries` from `start`."""
    first_entry = builder.gep(entries, [start])
    return [emit_load(builder, first_entry, I64(index * OUTPUT_BYTES), I64) for index in range(BLOCK_SIZE)]


def emit_score_offsets(builder: Any, entries: Any, tile_offset: Any) -> Any:
    """Emit a tile with each output's score offset, from the `entries` at byte `tile_offset`."""
    fields = emit_load(builder, entries, tile_offset)
    return shuffle_lanes(builder, fields, fields, [lane // 4 * 4 + SCORE_FIELD for lane in range(LANE_COUNT)])


def _define_scale_loader(entry_count: int, get_entry_index: Callable[[int], int]) -> Any:
    def emit_code(builder: Any, entries: Any, start: Any) -> Any:
        fields = _load_floats(builder, entries, start, 4 * entry_count)
        lanes = [4 * get_entry_index(lane) + SCALE_FIELD for lane in range(LANE_COUNT)]
        return shuffle_lanes(builder, fields, fields, lanes)

    return define_intrinsic(vector_type, None, types.int64, accessed_bytes=entry_count * OUTPUT_BYTES)(emit_code)


# Each takes `(entries, start)`, and returns a tile with the learning rate scales of the entries.
load_input_scales = _define_scale_loader(BLOCK_SIZE, lambda lane: lane % BLOCK_SIZE)
load_output_scales = _define_scale_loader(TILE_OUTPUT_COUNT, lambda lane: lane // BLOCK_SIZE)
