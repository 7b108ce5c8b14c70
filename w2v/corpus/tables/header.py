"""Finds the header of a delimited table, or that it has none."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from w2v.errors import W2VError
from w2v.files.delimited import DELIMITERS, Rows, detect_delimiter, normalize_column_name
from w2v.settings import Settings

MAX_HEADER_LINE = 100

logger = logging.getLogger("w2v")


class Header(NamedTuple):
    """The columns of a delimited file, and its dialect."""

    line_count: int
    """The number of lines before the data."""
    delimiter: str
    column_names: list[str]
    """Numbers from 1, if the file has no header row."""
    skip_initial_space: bool
    """Whether a space follows each delimiter, and is therefore not part of a value."""


def detect_header(lines: Sequence[str], expected_names: Sequence[str], settings: Settings, file_name: str) -> Header:
    """Return the header among the first `lines` of a file, given the names or numbers of the columns to read.

    It is the first line with the most `expected_names`, or else with the most frequent field count. If all are numbers,
    that line may be data. Raises W2VError if the values do not show which, and `settings.no_header` is not set.
    """
    expected = {normalize_column_name(name) for name in expected_names if not name.isdecimal()}

    def score_headers(rows: Rows) -> Iterator[tuple[int, ...]]:
        width_counts = Counter(map(len, rows))
        for index, row in enumerate(rows):
            names = list(map(normalize_column_name, row))
            match_count, nonempty_count = len(expected.intersection(names)), sum(map(bool, names))
            if nonempty_count > 1:
                yield match_count, width_counts[len(row)], 2, -index, len(row)
            else:
                yield match_count, 0, nonempty_count, -index, 0

    delimiters = [settings.delimiter] if settings.delimiter else DELIMITERS
    delimiter, rows = detect_delimiter(lines, lambda rows: max(score_headers(rows)), delimiters)
    scores = list(score_headers(rows))
    index = scores.index(max(scores))
    names = [name.strip() for name in rows[index]]
    skip_initial_space = delimiter == " " or 0 < len(names) - 1 <= lines[index].count(delimiter + " ")
    is_data = settings.no_header and not scores[index][0]  # A model stores the flag, and a later log may have names.
    if not is_data and not expected:
        body = [[value.strip() for value in row] for row in rows[index + 1 :] if len(row) == len(names)]
        is_data = _is_data_row(names, body, expected_names, settings.time, f"{file_name}, line {index + 1}")
    if not is_data:
        return Header(index + 1, delimiter, names, skip_initial_space)
    directive_count = int(lines[0] == f"sep={delimiter}")  # Excel's delimiter directive.
    return Header(directive_count, delimiter, _number_columns(len(names), 1), skip_initial_space)


def _number_columns(count: int, start: int) -> list[str]:
    return list(map(str, range(start, start + count)))


def _is_data_row(row: list[str], body: Rows, numbers: Sequence[str], time_number: str | None, location: str) -> bool:
    """Compare `row` with the `body` below it, in the columns that `numbers` select."""
    names = row if row[0] else row[1:]  # pandas leaves the index column unnamed.
    if set(numbers) <= set(row) and names in (_number_columns(len(names), 0), _number_columns(len(names), 1)):
        logger.warning(f"{location} numbers the columns, so it is read as the header. If it is data, pass --no-header.")
        return False
    if not all(1 <= int(number) <= len(row) for number in numbers):
        return not set(numbers) <= set(row)
    columns = [[other[index] for other in body if other[index]] for index in range(len(row))]
    if time_number:
        time, other_times = row[int(time_number) - 1], columns[int(time_number) - 1]
        if not re.search(r"\d", time) or time[0].isdigit() or _get_shape(time) in map(_get_shape, other_times):
            return bool(re.search(r"\d", time) or not time)
    selected = [(row[int(number) - 1], columns[int(number) - 1]) for number in numbers]
    resembles_data = any(value in column or value.isdecimal() for value, column in selected)
    resembles_header = any(
        value and column and not re.search(r"\d", value) and all(re.search(r"\d", other) for other in column)
        for value, column in zip(row, columns, strict=True)
    )
    if resembles_data == resembles_header:
        raise W2VError(
            f"{location} could be the header or data: pass --no-header if it is data, or else select columns by name"
        )
    return resembles_data


def _get_shape(value: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", value))
