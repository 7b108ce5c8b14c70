"""Converts lists and arrays of Python values to a `StringArray`, with no Python loop over strings or integers."""

from array import array
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens.string_array import PADDING_BYTES, StringArray
from w2v.jit.compiler import kernel
from w2v.model.arrays import Int64Array, UInt8Array
from w2v.model.vocabulary import WORD_TERMINATOR

MAX_INTEGER_BYTES = 20  # The length of both -2**63 and 2**64 - 1.
DIGIT_ZERO, MINUS = b"0-"


@kernel
def _format_integers(values: Int64Array, is_signed: bool, buffer: UInt8Array, spans: Int64Array) -> None:
    for index in range(len(values)):
        is_negative = is_signed and values[index] < 0
        magnitude = np.uint64(-values[index] if is_negative else values[index])
        start = end = (index + 1) * MAX_INTEGER_BYTES
        while magnitude or start == end:
            start -= 1
            buffer[start] = np.uint64(DIGIT_ZERO) + magnitude % np.uint64(10)
            magnitude //= np.uint64(10)
        if is_negative:
            start -= 1
            buffer[start] = MINUS
        spans[index, 0], spans[index, 1] = start, end


def format_integers(values: NDArray[np.integer]) -> StringArray:
    """Return each of the one-dimensional `values` in decimal."""
    buffer = np.empty(len(values) * MAX_INTEGER_BYTES + PADDING_BYTES, np.uint8)
    strings = StringArray(buffer, np.empty((len(values), 2), np.int64))
    _format_integers(values.astype(np.int64), values.dtype.kind == "i", strings.buffer, strings.spans)
    return strings


def encode_values(values: list[Any]) -> StringArray:
    """Return `values` as text. A missing one (None, NaN or pandas's NA) is empty, and a whole float is an integer.

    Raises UnicodeError for a lone surrogate, or for bytes that are not UTF-8.
    """
    with suppress(TypeError, OverflowError):
        if not isinstance(next(iter(values), None), bool):
            return format_integers(np.frombuffer(array("q", values), np.int64))
    with suppress(TypeError):
        strings = StringArray.from_terminated_bytes("\n".join(values).encode() + b"\n", b"\n")
        if len(strings) == len(values):  # Otherwise a value has a line feed.
            return strings
    return StringArray.from_terminated_bytes(
        b"".join(_format_value(value).encode() + WORD_TERMINATOR for value in values)
    )


def _format_value(value: object) -> str:
    if isinstance(value, float | np.floating):  # pandas turns integer ids into floats if one is missing.
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    return value.decode() if isinstance(value, bytes) else str(value)
