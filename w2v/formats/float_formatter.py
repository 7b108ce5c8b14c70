"""Formats float32 values as the shortest decimals that round-trip, many times faster than `str`.

Each value fills a 16-byte cell from four table lookups: a space, the sign and the integer digit, then three groups of
four fractional digits. Unused bytes are zero and are removed at the end. numpy formats values outside this range.
"""

from itertools import pairwise

import numpy as np

from w2v.model.arrays import Float32Array, Int64Array

_MIN_MAGNITUDE, _MAX_MAGNITUDE = 2.0**-13, 10.0
_PREFIXES = np.array([b" %s%d." % (sign, digit) for sign in (b"", b"-") for digit in range(10)], "S4").view(np.uint32)
_PADDED_GROUPS = [b"%04d" % group for group in range(10_000)]
# The second half has no trailing zeros, for a group that only zeros follow. The first group keeps one digit, as in 1.0.
_DIGIT_GROUPS = np.array(_PADDED_GROUPS + [group.rstrip(b"0") for group in _PADDED_GROUPS], "S4").view(np.uint32)
_FIRST_DIGIT_GROUPS = np.where(_DIGIT_GROUPS == 0, np.uint32(ord("0")), _DIGIT_GROUPS)
# By exponent bits: the largest power of ten whose reciprocal is not below the spacing of float32 values.
_COARSE_SCALES = 10.0 ** np.floor((150 - np.arange(256)) * np.log10(2))


def format_rows(vectors: Float32Array) -> list[bytes]:
    """Return each row of `vectors` as decimals, with a space before every value."""
    values = vectors.ravel()
    magnitudes = np.abs(values)
    is_out_of_range = ~((magnitudes < _MAX_MAGNITUDE) & ((magnitudes >= _MIN_MAGNITUDE) | (magnitudes == 0)))
    magnitudes[is_out_of_range] = 0

    fixed_point = _round_to_fixed_point(magnitudes)
    high_digits = fixed_point // 10**8
    high_digits, low_digits = high_digits.astype(np.int32), (fixed_point - high_digits * 10**8).astype(np.int32)
    integer_digit, second_group = high_digits // 10**4, low_digits // 10**4
    first_group, third_group = high_digits - integer_digit * 10**4, low_digits - second_group * 10**4

    cells = np.empty((len(values), 4), np.uint32)
    cells[:, 0] = _PREFIXES.take(integer_digit + 10 * np.signbit(values))
    cells[:, 1] = _FIRST_DIGIT_GROUPS.take(first_group + 10**4 * (low_digits == 0))
    cells[:, 2] = _DIGIT_GROUPS.take(second_group + 10**4 * (third_group == 0))
    cells[:, 3] = _DIGIT_GROUPS.take(third_group + 10**4)
    cells.view("S16")[is_out_of_range, 0] = b" " + values[is_out_of_range].astype("S15")

    padded_text = cells.view(np.uint8).reshape(len(vectors), -1)
    is_used = padded_text != 0
    row_ends = np.cumsum(np.bitwise_count(is_used.view(np.uint64)).sum(1)).tolist()
    text = padded_text[is_used].tobytes()  # Unlike `bytes.translate`, this releases the GIL.
    return [text[start:end] for start, end in pairwise([0, *row_ends])]


def _round_to_fixed_point(magnitudes: Float32Array) -> Int64Array:
    """Return the shortest round-trip decimals, in units of 1e-12.

    The coarse grid has at most one decimal that round-trips, and a grid ten times finer always has one.
    """
    scales = _COARSE_SCALES.take(magnitudes.view(np.uint32) >> 23)
    scaled = magnitudes * scales
    coarse = np.rint(scaled)
    coarse_round_trips = (coarse / scales).astype(np.float32) == magnitudes
    return (np.where(coarse_round_trips, coarse * 10, np.rint(scaled * 10)) * (1e11 / scales)).astype(np.int64)
