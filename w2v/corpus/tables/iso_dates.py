"""A compiled parser of the most frequent ISO 8601 formats, which is several times as fast as DuckDB's general one."""

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens.string_array import StringArray
from w2v.jit.compiler import inline_function, kernel
from w2v.model.arrays import Int64Array, UInt8Array

DIGIT_ZERO, SPACE, TIME_MARK, UTC_MARK = b"0 TZ"
TEMPLATE = np.frombuffer(b"0000-00-00 00:00:00.000000", np.uint8)
DATE_LENGTH, MINUTES_LENGTH, SECONDS_LENGTH = 10, 16, 19
FIRST_YEAR, END_YEAR = 1000, 3000
# The days from 1970 to each month's start.
MONTH_STARTS = np.arange(f"{FIRST_YEAR}-01", f"{END_YEAR}-02", dtype="M8[M]").astype("M8[D]").view(np.int64)


@inline_function
def _read_field(digits: UInt8Array, start: int, stop: int) -> int:
    value = 0
    for index in range(start, stop):
        value = 10 * value + int(digits[index])
    return value


@kernel
def _parse_dates(buffer: UInt8Array, spans: Int64Array, month_starts: Int64Array, values: NDArray[np.float64]) -> None:
    digits = np.zeros(len(TEMPLATE), np.uint8)
    for row in range(len(spans)):
        start, length = spans[row, 0], spans[row, 1] - spans[row, 0]
        length -= length > SECONDS_LENGTH and buffer[start + length - 1] == UTC_MARK
        has_fraction = SECONDS_LENGTH + 1 < length <= len(TEMPLATE)
        if not (has_fraction or length in (DATE_LENGTH, MINUTES_LENGTH, SECONDS_LENGTH)):
            continue
        is_valid = True
        for index in range(len(TEMPLATE)):
            byte = buffer[np.uint64(start + index)] if index < length else TEMPLATE[index]
            digits[index] = byte - TEMPLATE[index]
            is_time_mark = (TEMPLATE[index] == SPACE) & (byte == TIME_MARK)
            is_valid &= (digits[index] <= 9 * (TEMPLATE[index] == DIGIT_ZERO)) | is_time_mark
        year, month, day = _read_field(digits, 0, 4), _read_field(digits, 5, 7), _read_field(digits, 8, 10)
        hour, minute, second = _read_field(digits, 11, 13), _read_field(digits, 14, 16), _read_field(digits, 17, 19)
        if is_valid and FIRST_YEAR <= year < END_YEAR and 1 <= month <= 12 and hour < 24 and max(minute, second) < 60:
            month_index = 12 * (year - FIRST_YEAR) + month - 1
            if 1 <= day <= month_starts[month_index + 1] - month_starts[month_index]:
                seconds = (((month_starts[month_index] + day - 1) * 24 + hour) * 60 + minute) * 60 + second
                values[row] = seconds * 10**6 + _read_field(digits, 20, 26)


def parse_iso_dates(texts: StringArray) -> NDArray[np.float64]:
    """Return the seconds since 1970 of each of `texts`, or NaN unless it is like `2024-01-31T18:30:00.123456Z`.

    The time, or its seconds, fraction or Z, may be absent, and the T may be a space.
    """
    microseconds = np.full(len(texts), np.nan)
    _parse_dates(texts.buffer, texts.spans, MONTH_STARTS, microseconds)
    return microseconds / 1e6  # A kernel may multiply by the reciprocal, which rounds differently from DuckDB.
