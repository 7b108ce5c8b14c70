"""Delimiter detection for CSV-like files."""

import csv
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

DELIMITERS = ("\t", ",", ";", "|", "::")  # In order of preference.
MAX_ROW_SIZE = 1 << 24
UNIT_SEPARATOR = "\x1f"  # Stands in for a delimiter of several characters, which `csv` does not accept.

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_SIZE))

type Rows = list[list[str]]


def normalize_column_name(name: str) -> str:
    """Return `name` in the form in which column names are compared."""
    return name.strip().casefold()


def split_fields(line: str, delimiter: str) -> list[str]:
    """Return the CSV fields of `line`, or an empty list if it is malformed."""
    if len(delimiter) > 1:
        fields = split_fields(line.replace(delimiter, UNIT_SEPARATOR), UNIT_SEPARATOR)
        return [field.replace(UNIT_SEPARATOR, delimiter) for field in fields]
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return []


def detect_delimiter(
    lines: Sequence[str],
    score_rows: Callable[[Rows], int | tuple[int, ...]],
    delimiters: Iterable[str] = DELIMITERS,
    split_line: Callable[[str, str], list[str]] = split_fields,
) -> tuple[str, Rows]:
    """Return the delimiter whose rows maximize `score_rows`, and those rows.

    `split_line` turns each of `lines` into a row. Ties go to the earliest of `delimiters`.
    """
    candidates = ((delimiter, [split_line(line, delimiter) for line in lines]) for delimiter in delimiters)
    return max(candidates, key=lambda candidate: score_rows(candidate[1]))
