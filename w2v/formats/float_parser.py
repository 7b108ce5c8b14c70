"""A compiled parser for common decimal notation. It offsets the cost of importing numba only on large files."""

import math
from collections.abc import Sequence

import numpy as np

from w2v.jit.compiler import kernel
from w2v.model.arrays import Float32Array, UInt8Array

SPACE, LINE_FEED, MINUS, POINT, ZERO, NINE, LETTER_E = b" \n-.09e"
# Integers and powers of ten up to these limits are exact in float64, so one division rounds as `float` does.
MAX_MANTISSA = 2**53
POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])


def parse_floats(rows: Sequence[str], dim: int) -> Float32Array | None:
    """Parse `dim` space-separated values from each of `rows`. Return None for any other syntax, valid or not."""
    values = np.empty((len(rows), dim), np.float32)
    return (
        values
        if _parse_lines(np.frombuffer("\n".join([*rows, ""]).encode(errors="replace"), np.uint8), values)
        else None
    )


@kernel
def _parse_lines(text: UInt8Array, values: Float32Array) -> bool:
    """Fill each row of `values` from a line of `text`. Every scan stops at a line feed, and `text` ends with one."""
    offset = 0
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            is_negative = text[offset] == MINUS
            start = offset = offset + is_negative
            mantissa, point_offset = 0, -1
            while mantissa < MAX_MANTISSA and (
                ZERO <= text[offset] <= NINE or (text[offset] == POINT and point_offset < 0)
            ):
                if text[offset] == POINT:
                    point_offset = offset
                else:
                    mantissa = 10 * mantissa + text[offset] - ZERO
                offset += 1
            if mantissa >= MAX_MANTISSA or offset - start == (point_offset >= 0):
                return False
            decimal_places = offset - point_offset - 1 if point_offset >= 0 else 0
            if text[offset] == LETTER_E and text[offset + 1] == MINUS:
                start = offset = offset + 2
                exponent = 0
                while exponent < 100 and ZERO <= text[offset] <= NINE:
                    exponent = 10 * exponent + text[offset] - ZERO
                    offset += 1
                decimal_places += exponent if offset > start else len(POWERS_OF_TEN)
            expected_separator = SPACE if column + 1 < values.shape[1] else LINE_FEED
            if decimal_places >= len(POWERS_OF_TEN) or text[offset] != expected_separator:
                return False
            values[row, column] = math.copysign(mantissa / POWERS_OF_TEN[decimal_places], 0.5 - is_negative)
            offset += 1
    return True
