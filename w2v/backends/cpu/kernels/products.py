"""The matrix products of a gradient step: the scores, and the updates of the inputs and the outputs.

Where the CPU is faster with bfloat16, factors are converted in registers. Rows and sums are always float32.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import batched, compress
from typing import Any

from llvmlite import ir
from numba import types

from w2v.backends.cpu.kernels.prefetch import emit_queue_reader
from w2v.backends.cpu.kernels.row_operations import (
    COLUMN_BYTES,
    I64,
    Accumulator,
    emit_column_loops,
    emit_column_prefetches,
    emit_load,
    emit_loop,
    emit_store,
)
from w2v.backends.cpu.kernels.simd import (
    CPU_FEATURES,
    FLOAT_VECTOR,
    LANE_COUNT,
    call_llvm_intrinsic,
    define_intrinsic,
    emit_multiply_add,
    hide_from_optimizer,
    make_constant,
    shuffle_lanes,
    vector_type,
)
from w2v.backends.cpu.kernels.tiles import (
    BLOCK_SIZE,
    FULL_TILE_MASK,
    OUTPUT_BYTES,
    emit_cell_broadcast,
    emit_score_offsets,
)

# AMD's cores, identified by SSE4a, compute two bfloat16 products in the time of one float32 product.
USES_BFLOAT16 = {"+avx512bf16", "+avx512f", "+sse4a"} <= set(CPU_FEATURES)
PRODUCTS_PER_LANE = 2 if USES_BFLOAT16 else 1
# Columns per pass over a list of rows: as many as the registers hold, and then fewer for the remainder.
PASS_COLUMN_COUNTS = (4, 3, 2, 1) if LANE_COUNT == 16 else (3, 2, 1)


class _BFloatType(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloatType)

    def __hash__(self) -> int:
        return hash(_BFloatType)


_BFLOAT_VECTOR = ir.VectorType(_BFloatType(), 2 * LANE_COUNT)


def _interleave_high_halves(builder: Any, x: Any, y: Any) -> Any:
    """Emit a vector whose lanes each hold the lanes of `x` and `y`, truncated to bfloat16."""
    x, y = (builder.bitcast(vector, ir.VectorType(ir.IntType(16), 2 * LANE_COUNT)) for vector in (x, y))
    high_halves = [(half | 1) + 2 * LANE_COUNT * (half & 1) for half in range(2 * LANE_COUNT)]
    return hide_from_optimizer(builder, builder.bitcast(shuffle_lanes(builder, x, y, high_halves), FLOAT_VECTOR), "v")


def _pack_factors(builder: Any, vectors: list[Any]) -> list[Any]:
    """Return `vectors` as operands of `_accumulate_product`, each of which holds `PRODUCTS_PER_LANE` of them."""
    if not USES_BFLOAT16:
        return vectors
    return [_interleave_high_halves(builder, x, y) for x, y in zip(vectors[::2], vectors[1::2], strict=True)]


def _accumulate_product(builder: Any, x: Any, y: Any, accumulator: Any, is_packed: bool = USES_BFLOAT16) -> Any:
    """Emit `accumulator + x * y`. If `is_packed`, each lane of `x` and `y` holds two bfloat16 factors."""
    if not is_packed:
        return emit_multiply_add(builder, x, y, accumulator)
    x, y = (builder.bitcast(factor, _BFLOAT_VECTOR) for factor in (x, y))
    return call_llvm_intrinsic(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOAT_VECTOR, accumulator, x, y)


def _emit_horizontal_sums(builder: Any, vectors: list[Any]) -> Any:
    """Emit a vector whose lane i is the sum of `vectors[i]`. Each level reduces two vectors to one.

    The first interleaves them, and the others take a blend and one shuffle. Adding adjacent lanes instead would select
    x86's horizontal add, which is microcoded.
    """
    for level in range(LANE_COUNT.bit_length() - 1):
        if level == 0:
            lanes = [lane // 4 * 4 + lane % 4 // 2 + LANE_COUNT * (lane & 1) for lane in range(LANE_COUNT)]
        else:
            lanes = [lane + LANE_COUNT * (lane >> level & 1) for lane in range(LANE_COUNT)]
        partners = [lane ^ 1 << max(1, level) for lane in lanes]
        vectors = [
            builder.fadd(shuffle_lanes(builder, x, y, lanes), shuffle_lanes(builder, x, y, partners))
            for x, y in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors[0]


def _load_dot_factor(builder: Any, row: Any, offsets: Sequence[Any]) -> Any:
    """Emit a load of one column of `row`, or of two that are rounded to bfloat16: truncation would bias the scores."""
    columns = [emit_load(builder, row, offset) for offset in offsets]
    if len(columns) == 1:
        return columns[0]
    return call_llvm_intrinsic(builder, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", _BFLOAT_VECTOR, *columns)


@define_intrinsic(types.void, None, None, types.int64, None, None, types.int64, None)
def compute_scores(
    builder: Any, scores: Any, outputs: Any, start: Any, mask: list[Any], inputs: list[Any], row_bytes: Any, queue: Any
) -> None:
    """Write the `scores` of `inputs` and the entries of `outputs` from `start`: dot products plus score offsets.

    `mask` is a `CellMask` of whole tiles, whose empty cells get only the offset. Prefetches a row of `queue` per tile.
    """
    start = builder.mul(start, I64(OUTPUT_BYTES))
    rows = [emit_load(builder, outputs, builder.add(start, I64(o * OUTPUT_BYTES)), I64) for o in range(len(mask))]
    sums = [Accumulator(builder, make_constant(0)) for _ in range(len(mask) * BLOCK_SIZE)]
    get_queued_address = emit_queue_reader(builder, queue)
    prefetch_addresses = [get_queued_address(I64(index)) for index in range(len(sums) // LANE_COUNT)]
    for offsets in emit_column_loops(builder, row_bytes, (2, 1)):
        for address in prefetch_addresses:
            emit_column_prefetches(builder, address, offsets)
        for group in batched(offsets, PRODUCTS_PER_LANE, strict=False):
            input_factors = [_load_dot_factor(builder, row, group) for row in inputs]
            for row, row_mask, row_sums in zip(rows, mask, batched(sums, BLOCK_SIZE, strict=True), strict=True):
                output_factor = _load_dot_factor(builder, row, group)
                for factor, total in compress(zip(input_factors, row_sums, strict=True), row_mask):
                    total.value = _accumulate_product(builder, output_factor, factor, total.value, len(group) == 2)
    for index, tile_sums in enumerate(batched(sums, LANE_COUNT, strict=True)):
        tile_offset = builder.add(start, I64(index * COLUMN_BYTES))
        products = _emit_horizontal_sums(builder, [total.value for total in tile_sums])
        emit_store(
            builder, scores, tile_offset, builder.fadd(products, emit_score_offsets(builder, outputs, tile_offset))
        )


def _define_step_packing(partner_distance: int) -> Any:
    def emit_code(builder: Any, steps: Any) -> Any:
        partners = shuffle_lanes(builder, steps, steps, [lane ^ partner_distance for lane in range(LANE_COUNT)])
        return _pack_factors(builder, [steps, partners])[0]

    return define_intrinsic(vector_type, vector_type)(emit_code)


# Each converts a tile of step sizes for `update_rows`. With bfloat16, a cell also holds the next term of its row's sum.
pack_input_steps, pack_output_steps = _define_step_packing(BLOCK_SIZE), _define_step_packing(1)


@define_intrinsic(types.void, None, None, None, None, None, types.int64, None)
def update_rows(
    builder: Any,
    inputs: list[Any],
    outputs: Any,
    cells: list[Any],
    steps: list[Any],
    base_row: Any,
    row_bytes: Any,
    queue: Any,
) -> None:
    """Update `inputs`, and an even number of the entries of `outputs`.

    `cells` is (start, stop, mask): the range of the outputs, and the `CellMask` of the first of them, whose empty cells
    must have a step of 0. With `steps` = (input_steps, output_steps, base_steps), which are packed:

    outputs[o] += Σ_i output_steps[o, i] inputs[i]
    inputs[i]  += Σ_o input_steps[o, i] outputs[o] + base_steps[i] base_row

    Both use the rows from before the step: if a repeated output passed its first update on to the inputs, a small
    vocabulary would diverge. Prefetches one row of `queue` for every two outputs.
    """
    (input_steps, output_steps, base_steps), zero = steps, make_constant(0)
    start, stop = (builder.mul(index, I64(OUTPUT_BYTES)) for index in cells[:2])
    get_queued_address = emit_queue_reader(builder, queue)

    def load_factors(rows: list[Any], offset: Any) -> list[Any]:
        return _pack_factors(builder, [emit_load(builder, row, offset) for row in rows])

    for offsets in emit_column_loops(builder, row_bytes, PASS_COLUMN_COUNTS):
        # The inputs' updates stay in registers while the outputs stream past them.
        base_factors = [_pack_factors(builder, [emit_load(builder, base_row, offset), zero])[0] for offset in offsets]
        input_updates = [
            [Accumulator(builder, _accumulate_product(builder, step, factor, zero)) for factor in base_factors]
            for step in (emit_cell_broadcast(builder, base_steps, I64(0), i) for i in range(BLOCK_SIZE))
        ]
        for entry_offsets, mask in _emit_output_loop(builder, start, stop, cells[2], PRODUCTS_PER_LANE):
            rows = [emit_load(builder, outputs, entry_offset, I64) for entry_offset in entry_offsets]
            output_factors = [load_factors(rows, offset)[0] for offset in offsets]
            for i, updates in compress(enumerate(input_updates), map(any, zip(*mask, strict=True))):
                step = emit_cell_broadcast(builder, input_steps, entry_offsets[0], i)
                for update, factor in zip(updates, output_factors, strict=True):
                    update.value = _accumulate_product(builder, step, factor, update.value)

        # The old inputs then take their place. Rows are updated one at a time, because a row may occur twice.
        input_factors = []
        for offset, column_updates in zip(offsets, zip(*input_updates, strict=True), strict=True):
            input_factors.append(load_factors(inputs, offset))
            for row, update in zip(inputs, column_updates, strict=True):
                emit_store(builder, row, offset, builder.fadd(emit_load(builder, row, offset), update.value))
        factors = list(zip(*input_factors, strict=True))
        for entry_offsets, mask in _emit_output_loop(builder, start, stop, cells[2], 2):
            pair_index = builder.udiv(builder.sub(entry_offsets[0], start), I64(2 * OUTPUT_BYTES))
            emit_column_prefetches(builder, get_queued_address(pair_index), offsets)
            for entry_offset, row_mask in zip(entry_offsets, mask, strict=True):
                emit_row_update(builder, outputs, output_steps, entry_offset, offsets, factors, row_mask)


def _emit_output_loop(
    builder: Any, start: Any, stop: Any, mask: list[Any], group_size: int
) -> Iterator[tuple[list[Any], Sequence[Any]]]:
    """Emit a loop over groups of the outputs from byte `start` to `stop`, unrolled for those that `mask` covers.

    For each copy of the loop's body, yields the byte offsets and the mask of a group. The caller then emits the body.
    """

    def get_offsets(first: Any) -> list[Any]:
        return [builder.add(first, I64(o * OUTPUT_BYTES)) for o in range(group_size)]

    for group_mask in batched(mask, group_size, strict=True):
        yield get_offsets(start), group_mask
        start = builder.add(start, I64(group_size * OUTPUT_BYTES))
    guard = builder.if_then(builder.icmp_signed("<", start, stop)) if mask else nullcontext()
    with guard, emit_loop(builder, start, stop, group_size * OUTPUT_BYTES) as offset:
        yield get_offsets(offset), FULL_TILE_MASK[:group_size]


def emit_row_update(
    builder: Any,
    entries: Any,
    steps: Any,
    entry_offset: Any,
    offsets: list[Any],
    factors: list[Any],
    row_mask: Sequence[Any] = FULL_TILE_MASK[0],
) -> None:
    """Emit `row += Σ_i steps[row, i] factors[i]` for the columns at `offsets` of the row at byte `entry_offset`.

    `factors` has the columns of each input, or of each two inputs if they and `steps` are packed. Terms that are empty
    in `row_mask` are omitted.
    """
    row, group_size = emit_load(builder, entries, entry_offset, I64), BLOCK_SIZE // len(factors)
    values = [emit_load(builder, row, offset) for offset in offsets]
    # In this order the steps need only one register.
    for index, columns in compress(enumerate(factors), map(any, batched(row_mask, group_size, strict=True))):
        step = emit_cell_broadcast(builder, steps, entry_offset, index * group_size)
        values = [
            _accumulate_product(builder, step, x, y, group_size == 2) for x, y in zip(columns, values, strict=True)
        ]
    for offset, value in zip(offsets, values, strict=True):
        emit_store(builder, row, offset, value)
