"""A SIMD vector of float32 as a numba type, as wide as the CPU's registers, with arithmetic operators.

LLVM's auto-vectorizer does not keep a tile of a matrix product in registers. Code written with these vectors does.
"""

import math
import operator
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

CPU_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
# NEON has twice as many registers as AVX2, at half the width, so 8 lanes suit both.
LANE_COUNT = 16 if "+avx512f" in CPU_FEATURES else 8

I32 = ir.IntType(32)
FLOAT_VECTOR, INT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT), ir.VectorType(I32, LANE_COUNT)

type Float32Array = NDArray[np.float32]
type Vector = Any
"""The annotation for a value of `vector_type` in compiled code."""


class _VectorType(types.Type):
    pass


vector_type = _VectorType(f"float32x{LANE_COUNT}")
register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, FLOAT_VECTOR))


def define_intrinsic(
    return_type: Any, *parameter_types: Any, accessed_bytes: int = 0
) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that makes `emit_code(builder, *values)` callable from compiled code.

    None in `parameter_types` accepts any type. An array is passed as its data pointer, and a tuple as a list. Under
    NUMBA_BOUNDSCHECK, each array must hold `accessed_bytes` from the index in the following argument.
    """

    def make_intrinsic(emit_code: Callable[..., Any]) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = list(zip(signature.args, values, strict=True))
            for (numba_type, value), (_, index) in pairwise(arguments):
                if config.BOUNDSCHECK and accessed_bytes and isinstance(numba_type, types.Array):
                    array = context.make_array(numba_type)(context, builder, value)
                    _check_bounds(context, builder, array, index, accessed_bytes)
            result = emit_code(builder, *(_unpack_argument(context, builder, *argument) for argument in arguments))
            return context.make_tuple(builder, return_type, result) if isinstance(result, list) else result

        def resolve_types(*argument_types: Any) -> Any:
            pairs = zip(parameter_types, argument_types, strict=True)
            return return_type(*(declared or actual for declared, actual in pairs)), generate_code

        # Numba takes the argument count from the signature of the typing function.
        typing_functions = [
            lambda _: resolve_types(),
            lambda _, a: resolve_types(a),
            lambda _, a, b: resolve_types(a, b),
            lambda _, a, b, c: resolve_types(a, b, c),
            lambda _, a, b, c, d: resolve_types(a, b, c, d),
            lambda _, a, b, c, d, e: resolve_types(a, b, c, d, e),
            lambda _, a, b, c, d, e, f: resolve_types(a, b, c, d, e, f),
            lambda _, a, b, c, d, e, f, g: resolve_types(a, b, c, d, e, f, g),
        ]
        return intrinsic(typing_functions[len(parameter_types)])

    return make_intrinsic


def _check_bounds(context: Any, builder: Any, array: Any, index: Any, accessed_bytes: int) -> None:
    start, array_bytes = (builder.mul(count, array.itemsize) for count in (index, array.nitems))
    for offset in start, builder.add(start, index.type(accessed_bytes - 1)):
        cgutils.do_boundscheck(context, builder, offset, array_bytes)


def _unpack_argument(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    if isinstance(numba_type, types.Array):
        return context.make_array(numba_type)(context, builder, value).data
    if isinstance(numba_type, types.NoneType):
        return None
    if isinstance(numba_type, types.BaseTuple):
        items = zip(numba_type, cgutils.unpack_tuple(builder, value), strict=True)
        return [_unpack_argument(context, builder, *item) for item in items]
    return value


def make_constant(value: float) -> Any:
    """Return an LLVM constant with `value` in every lane."""
    return ir.Constant(FLOAT_VECTOR, [float(value)] * LANE_COUNT)


def _make_int_constant(value: int) -> Any:
    return ir.Constant(INT_VECTOR, [value] * LANE_COUNT)


def shuffle_lanes(builder: Any, x: Any, y: Any, lanes: Sequence[int]) -> Any:
    """Emit a shuffle that selects `lanes` from the concatenation of `x` and `y`."""
    return builder.shuffle_vector(x, y, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def call_llvm_intrinsic(builder: Any, name: str, return_type: Any, *values: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name` on `values`."""
    function_type = ir.FunctionType(return_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def hide_from_optimizer(builder: Any, value: Any, register_class: str = "r") -> Any:
    """Emit an optimization barrier: empty inline assembly that returns `value` in a register of `register_class`."""
    function_type = ir.FunctionType(value.type, [value.type])
    result = builder.asm(function_type, "", f"={register_class},0", [value], side_effect=False)
    for attribute in ("readnone", "nounwind", "convergent"):
        result.attributes.add(attribute)
    return result


def _emit_math(builder: Any, name: str, *values: Any) -> Any:
    return call_llvm_intrinsic(builder, f"llvm.{name}.v{LANE_COUNT}f32", FLOAT_VECTOR, *values)


def emit_multiply_add(builder: Any, x: Any, y: Any, z: Any) -> Any:
    """Emit `x * y + z`, fused if the CPU supports it."""
    return _emit_math(builder, "fmuladd", x, y, z)


def emit_max(builder: Any, x: Any, y: Any) -> Any:
    """Emit the lane-wise maximum of `x` and `y`. NaN in `x` propagates, so that divergence is detected."""
    return builder.select(builder.fcmp_ordered("<", x, y), y, x)


def _emit_polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """Emit Horner's rule. `coefficients` starts with the highest degree."""
    value = make_constant(coefficients[0])
    for coefficient in coefficients[1:]:
        value = emit_multiply_add(builder, value, x, make_constant(coefficient))
    return value


def _define_operator(function: Any, emit_code: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda x, y: vector_type if x == y == vector_type else None)
    lower_builtin(function, vector_type, vector_type)(lambda _, builder, __, values: emit_code(builder, *values))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.iadd, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)

simd_max = define_intrinsic(vector_type, vector_type, vector_type)(emit_max)

hide_index = define_intrinsic(types.uint64, types.uint64)(hide_from_optimizer)
"""Return the index behind an optimization barrier, so that LLVM neither unrolls nor vectorizes a short loop."""


def _get_vector_pointer(builder: Any, array: Any, index: Any) -> Any:
    if isinstance(array.type, ir.IntType):
        array = builder.inttoptr(array, ir.FloatType().as_pointer())
    # Loops over vectors have few iterations. Hiding the index prevents unrolling, which costs compile and run time.
    return builder.bitcast(builder.gep(array, [hide_from_optimizer(builder, index)]), FLOAT_VECTOR.as_pointer())


@define_intrinsic(vector_type, None, types.int64, accessed_bytes=4 * LANE_COUNT)
def load_vector(builder: Any, array: Any, index: Any) -> Any:
    """Return the vector at element `index` of `array`, which has any dtype or is the address of float32 values."""
    return builder.load(_get_vector_pointer(builder, array, index), align=4)


@define_intrinsic(types.void, None, types.int64, vector_type, accessed_bytes=4 * LANE_COUNT)
def store_vector(builder: Any, array: Any, index: Any, x: Any) -> None:
    """Write `x` at element `index` of `array`, as `load_vector` addresses it."""
    builder.store(x, _get_vector_pointer(builder, array, index), align=4)


@define_intrinsic(types.void)
def mark_unlikely(builder: Any) -> None:
    """Keep the enclosing branch from becoming a select, so that the CPU predicts it and does not wait for its test."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


def emit_splat(builder: Any, scalar: Any) -> Any:
    """Emit a vector with `scalar` in every lane."""
    first = builder.insert_element(make_constant(0), scalar, I32(0))
    return shuffle_lanes(builder, first, first, [0] * LANE_COUNT)


splat = define_intrinsic(vector_type, types.float32)(emit_splat)


@define_intrinsic(vector_type, vector_type)
def simd_sqrt(builder: Any, x: Any) -> Any:
    """Return the square root of each lane of `x`."""
    return _emit_math(builder, "sqrt", x)


@define_intrinsic(vector_type, vector_type)
def simd_abs(builder: Any, x: Any) -> Any:
    """Return the absolute value of each lane of `x`."""
    return _emit_math(builder, "fabs", x)


@define_intrinsic(vector_type, vector_type, vector_type, vector_type)
def select_equal(builder: Any, x: Any, y: Any, value: Any) -> Any:
    """Return `value` in the lanes where `x` equals `y`, and 0 in the others."""
    return builder.select(builder.fcmp_ordered("==", x, y), value, make_constant(0))


@define_intrinsic(vector_type, vector_type, vector_type)
def select_odd(builder: Any, x: Any, value: Any) -> Any:
    """Return `value` in the lanes where `x`, loaded from an array of int32, is odd, and 0 in the others."""
    is_odd = builder.trunc(builder.bitcast(x, INT_VECTOR), ir.VectorType(ir.IntType(1), LANE_COUNT))
    return builder.select(is_odd, value, make_constant(0))


@define_intrinsic(types.int64, vector_type)
def get_nonzero_mask(builder: Any, x: Any) -> Any:
    """Return an integer whose bit i is set if lane i of `x` is not 0."""
    is_nonzero = builder.fcmp_unordered("!=", x, make_constant(0))
    return builder.zext(builder.bitcast(is_nonzero, ir.IntType(LANE_COUNT)), ir.IntType(64))


@define_intrinsic(types.UniTuple(types.int64, 2), types.int64)
def get_bit_range(builder: Any, mask: Any) -> list[Any]:
    """Return the indices of the lowest and the highest set bit of `mask`, which must not be 0."""
    is_zero_undefined = ir.IntType(1)(1)
    return [builder.cttz(mask, is_zero_undefined), builder.sub(mask.type(63), builder.ctlz(mask, is_zero_undefined))]


@define_intrinsic(types.float32, vector_type)
def reduce_sum(builder: Any, x: Any) -> Any:
    """Return the sum of the lanes of `x`."""
    for level in reversed(range(LANE_COUNT.bit_length() - 1)):
        x = builder.fadd(x, shuffle_lanes(builder, x, x, [lane ^ 1 << level for lane in range(LANE_COUNT)]))
    return builder.extract_element(x, I32(0))


@define_intrinsic(vector_type, vector_type)
def simd_exp(builder: Any, x: Any) -> Any:
    """Return exp(`x`), clamped to 2^±60, with a relative error of 1e-4.

    With t = x log2(e), exp(x) = 2^floor(t) 2^(t - floor(t)). The first factor is an exponent field, the second a cubic.
    """
    t = emit_max(builder, builder.fmul(x, make_constant(1 / math.log(2))), make_constant(-60))
    t = builder.select(builder.fcmp_ordered(">", t, make_constant(60)), make_constant(60), t)
    floor = _emit_math(builder, "floor", t)
    exponent = builder.shl(builder.fptosi(builder.fadd(floor, make_constant(127)), INT_VECTOR), _make_int_constant(23))
    mantissa = _emit_polynomial(builder, builder.fsub(t, floor), (0.0780245, 0.2260672, 0.6958335, 0.9999252))
    return builder.fmul(mantissa, builder.bitcast(exponent, FLOAT_VECTOR))


@define_intrinsic(vector_type, vector_type)
def simd_log(builder: Any, x: Any) -> Any:
    """Return log(`x`), with an absolute error of 2e-5.

    For x = m 2^e with m in [1, 2), log(x) = e log(2) + 2 atanh(s), where s = (m - 1) / (m + 1).
    """
    bits, one = builder.bitcast(x, INT_VECTOR), make_constant(1)
    biased_exponent = builder.sitofp(builder.ashr(bits, _make_int_constant(23)), FLOAT_VECTOR)
    exponent = builder.fsub(biased_exponent, make_constant(127))
    fraction = builder.and_(bits, _make_int_constant((1 << 23) - 1))
    m = builder.bitcast(builder.or_(fraction, builder.bitcast(one, INT_VECTOR)), FLOAT_VECTOR)
    s = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
    series = _emit_polynomial(builder, builder.fmul(s, s), (2 / 7, 2 / 5, 2 / 3, 2))
    return emit_multiply_add(builder, exponent, make_constant(math.log(2)), builder.fmul(s, series))
