"""Loops along rows, as LLVM code: the helpers that emit them, and the loops that copy and prefetch a row.

Rows are passed by address and their length in bytes, so these loops hold only integers and vectors. A column is one
vector of a row.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from w2v.backends.cpu.kernels.simd import (
    FLOAT_VECTOR,
    I32,
    LANE_COUNT,
    call_llvm_intrinsic,
    define_intrinsic,
    hide_from_optimizer,
)

CACHE_LINE_BYTES = 64
COLUMN_BYTES = 4 * LANE_COUNT
I64 = ir.IntType(64)


@contextmanager
def emit_loop(builder: Any, start: Any, stop: Any, stride: int) -> Iterator[Any]:
    """Emit a loop over `range(start, stop, stride)`, which must not be empty, and yield its index.

    The index is hidden from the optimizer, which would otherwise unroll the loop, or keep an index per row and spill.
    """
    entry_block, body_block, exit_block = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body_block)
    builder.position_at_end(body_block)
    index = builder.phi(I64)
    yield index
    next_index = hide_from_optimizer(builder, builder.add(index, I64(stride)))
    index.add_incoming(start, entry_block)
    index.add_incoming(next_index, builder.block)
    builder.cbranch(builder.icmp_signed("<", next_index, stop), body_block, exit_block)
    builder.position_at_end(exit_block)


def emit_column_loops(builder: Any, row_bytes: Any, column_counts: Sequence[int]) -> Iterator[list[Any]]:
    """Emit loops that together cover a row, one for each of the descending `column_counts`, which end with 1.

    For each loop, yields the byte offsets of an iteration's columns. The caller then emits the loop's body.
    """
    start = I64(0)
    for column_count in column_counts:
        stride = column_count * COLUMN_BYTES
        remainder = builder.urem(builder.sub(row_bytes, start), I64(stride))
        if column_count > 2:  # A pass over one column is bound by latency, so two narrower passes replace it.
            is_single = builder.icmp_signed("==", remainder, I64(COLUMN_BYTES))
            remainder = builder.select(is_single, I64(stride + COLUMN_BYTES), remainder)
        stop = builder.sub(row_bytes, remainder)
        stop = builder.select(builder.icmp_signed("<", stop, start), start, stop)
        with builder.if_then(builder.icmp_signed("<", start, stop)), emit_loop(builder, start, stop, stride) as offset:
            yield [builder.add(offset, I64(column * COLUMN_BYTES)) for column in range(column_count)]
        start = stop


class Accumulator:
    """A vector variable of the emitted code, which LLVM keeps in a register. It starts at `value`."""

    def __init__(self, builder: Any, value: Any) -> None:
        self._builder, self._pointer = builder, cgutils.alloca_once(builder, FLOAT_VECTOR)
        self.value = value

    @property
    def value(self) -> Any:
        """Reading it emits a load, and assigning it a store."""
        return self._builder.load(self._pointer)

    @value.setter
    def value(self, value: Any) -> None:
        self._builder.store(value, self._pointer)


def emit_load(builder: Any, address: Any, offset: Any, value_type: Any = FLOAT_VECTOR) -> Any:
    """Emit a load of `value_type` from `offset` bytes after `address`, which is an integer or a pointer."""
    return builder.load(_get_pointer(builder, address, offset, value_type), align=4)


def emit_store(builder: Any, address: Any, offset: Any, value: Any) -> None:
    """Emit a store of `value` to the location that `emit_load` reads."""
    builder.store(value, _get_pointer(builder, address, offset, value.type), align=4)


def emit_prefetch(builder: Any, address: Any, offset: Any) -> None:
    """Emit a prefetch, for writing, of the location that `emit_load` reads."""
    pointer = _get_pointer(builder, address, offset, ir.IntType(8))
    # The flags select a write, the highest locality and the data cache.
    call_llvm_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(1), I32(3), I32(1))


def emit_column_prefetches(builder: Any, address: Any, offsets: list[Any]) -> None:
    """Emit a prefetch for each cache line of the adjacent columns at `offsets` of the row at `address`."""
    for offset in offsets[:: CACHE_LINE_BYTES // COLUMN_BYTES]:
        emit_prefetch(builder, address, offset)


def _get_pointer(builder: Any, address: Any, offset: Any, value_type: Any) -> Any:
    """Add `offset` as an index. In an integer sum, LLVM may take `offset` for the pointer, and 0 is then null."""
    convert = builder.inttoptr if address.type == I64 else builder.bitcast
    return builder.bitcast(builder.gep(convert(address, ir.IntType(8).as_pointer()), [offset]), value_type.as_pointer())


@define_intrinsic(types.void, None, None, types.int64)
def copy_rows(builder: Any, targets: list[Any], sources: list[Any], row_bytes: Any) -> None:
    """Copy each row of `sources` to the corresponding row of `targets`."""
    with emit_loop(builder, I64(0), row_bytes, COLUMN_BYTES) as offset:
        for target, source in zip(targets, sources, strict=True):
            emit_store(builder, target, offset, emit_load(builder, source, offset))


prefetch_line = define_intrinsic(types.void, None, types.int64)(emit_prefetch)
"""`(address, offset)`: prefetch one cache line of an array or a row."""


@define_intrinsic(types.void, types.int64, types.int64)
def prefetch_row(builder: Any, address: Any, row_bytes: Any) -> None:
    """Prefetch `row_bytes` from `address` for writing."""
    with emit_loop(builder, I64(0), row_bytes, CACHE_LINE_BYTES) as offset:
        emit_prefetch(builder, address, offset)
