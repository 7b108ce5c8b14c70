"""Multi-byte loads, stores and bit operations that numba lacks. They honor NUMBA_BOUNDSCHECK as indexing does."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK_BYTES = 64
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
BYTE_VECTOR = ir.VectorType(I8, BLOCK_BYTES)


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any, value_type: Any, length: int) -> Any:
    """Return a `value_type` pointer to `length` elements. The first two `arguments` are the array and the index."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck:
        for offset in (0, length - 1):
            cgutils.do_boundscheck(context, builder, builder.add(arguments[1], I64(offset)), array.nitems)
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), value_type.as_pointer())


@intrinsic
def load_int64(typing_context: Any, buffer: Any, offset: Any) -> Any:
    """Return `buffer[offset : offset + 8]` as a little-endian integer."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments, I64, 8), typ=I64, align=1)

    return types.int64(buffer, types.int64), generate_code


@intrinsic
def store_int64(typing_context: Any, buffer: Any, offset: Any, value: Any) -> Any:
    """Write `value` to `buffer[offset : offset + 8]`, little-endian."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, signature, arguments, I64, 8), align=1)

    return types.void(buffer, types.int64, types.int64), generate_code


@intrinsic
def load_padded_bytes(typing_context: Any, buffer: Any, offset: Any, length: Any) -> Any:
    """Return `buffer[offset : offset + 16]` as two integers, with 0xFF for each byte past `length` (at least 0)."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        masks = ir.ArrayType(I8, 32)(bytearray([0] * 16 + [255] * 16))
        padding = context.insert_unique_const(builder.module, ".padding", masks)
        length = builder.select(builder.icmp_unsigned("<", arguments[2], I64(16)), arguments[2], I64(16))
        mask = builder.bitcast(builder.gep(padding, [I64(0), builder.sub(I64(16), length)]), I64.as_pointer())
        data = _get_pointer(context, builder, signature, arguments, I64, 16)
        halves = [
            builder.or_(*(builder.load(builder.gep(source, [I64(half)]), align=1) for source in (data, mask)))
            for half in (0, 1)
        ]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.int64, 2)(buffer, types.int64, types.int64), generate_code


@intrinsic
def multiply_xor_halves(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the XOR of the halves of the 128-bit product `left * right`. Each bit depends on all input bits."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        i128 = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, i128) for argument in arguments))
        return builder.trunc(builder.xor(product, builder.lshr(product, i128(64))), I64)

    return types.int64(types.int64, types.int64), generate_code


@intrinsic
def match_byte_range(typing_context: Any, buffer: Any, offset: Any, low: Any, high: Any) -> Any:
    """Return a mask of `BLOCK_BYTES` bits, in which bit i is set if `low <= buffer[offset + i] <= high`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def broadcast_byte(byte: Any) -> Any:
            first = builder.insert_element(BYTE_VECTOR(None), byte, I32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(I32, BLOCK_BYTES)(None))

        pointer = _get_pointer(context, builder, signature, arguments, BYTE_VECTOR, BLOCK_BYTES)
        block = builder.load(pointer, typ=BYTE_VECTOR, align=1)
        low, high = map(broadcast_byte, arguments[2:])
        return builder.bitcast(builder.icmp_unsigned("<=", builder.sub(block, low), builder.sub(high, low)), I64)

    return types.int64(buffer, types.int64, types.uint8, types.uint8), generate_code


@intrinsic
def count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit in `bits`, or 64 if there is none."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), generate_code


@intrinsic
def count_set_bits(typing_context: Any, bits: Any) -> Any:
    """Return the population count of `bits`."""
    return types.int64(types.int64), lambda context, builder, _, arguments: builder.ctpop(arguments[0])


@intrinsic
def prefetch_element(typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch `array.flat[index]` for reading."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, signature, arguments, I8, 1)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [pointer, I32(0), I32(3), I32(1)])

    return types.void(array, types.int64), generate_code
