"""Parses a column of times or weights: integers by a kernel as they are read, and other values by DuckDB afterwards."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tables.value_parsers import NANOSECONDS_SQL, ParserGroups, ValueParser
from w2v.corpus.tokens.string_array import StringArray
from w2v.errors import W2VError
from w2v.files.scratch import SpillFile
from w2v.jit.byte_intrinsics import load_int64
from w2v.jit.compiler import inline_function, kernel
from w2v.model.arrays import Int64Array, UInt8Array
from w2v.model.vocabulary import WORD_TERMINATOR
from w2v.system import get_descriptor_path

if TYPE_CHECKING:
    from w2v.corpus.tables.database import Connection

MINUS = ord("-")
MAX_INTEGER_PREFIX = np.uint64(2**64 // 10**8)  # Below this, eight more digits still fit in 64 bits.
MAX_VALUE_BYTES = 1000
PROBE_ROW_COUNT = 1000
_TO_ONE_LINE = bytes.maketrans(bytes(range(32)) + WORD_TERMINATOR, b" " * 32 + b"\n")

AMBIGUOUS_DATE = "and the column's order of day and month is ambiguous: pass --date-order dmy or --date-order mdy"
AMBIGUOUS_NUMBER = "where the separator could be a decimal mark or a thousands separator: write numbers as in 1234.5"


class Numbers(NamedTuple):
    """Floats, with small `remainders` that order the exact values where the floats are equal."""

    values: NDArray[np.float64]
    remainders: NDArray[np.int16]


@inline_function
def _parse_digits(buffer: UInt8Array, offset: int, count: int) -> tuple[int, bool]:
    """Return the value of `count` digits, from 1 to 8, and whether all are digits. They are processed in one word."""
    digits = (load_int64(buffer, offset) ^ 0x3030303030303030) << 8 * (8 - count)
    is_valid = (digits | digits + 0x0606060606060606) & ~0x0F0F0F0F0F0F0F0F == 0
    digits = (10 * digits + (digits >> 8)) & 0x00FF00FF00FF00FF
    digits = (100 * digits + (digits >> 16)) & 0x0000FFFF0000FFFF
    return (10_000 * digits + (digits >> 32)) & 0xFFFFFFFF, is_valid


@kernel
def _parse_integers(
    buffer: UInt8Array, spans: Int64Array, values: NDArray[np.float64], remainders: NDArray[np.int16]
) -> None:
    for index in range(len(spans)):
        offset, end = spans[index, 0], spans[index, 1]
        sign = -1 if buffer[np.uint64(offset)] == MINUS else 1
        offset += sign < 0
        magnitude, is_valid, count = np.uint64(0), offset < end, (end - offset - 1 & 7) + 1
        while is_valid and offset < end:
            digits, is_valid = _parse_digits(buffer, offset, count)
            is_valid &= magnitude < MAX_INTEGER_PREFIX
            magnitude, offset, count = magnitude * np.uint64(10**8) + np.uint64(digits), offset + count, 8
        rounded = np.float64(magnitude if is_valid else np.uint64(0))
        values[index] = sign * rounded if is_valid else np.nan
        remainders[index] = sign * np.int64(magnitude - np.uint64(rounded)) if is_valid else 0


def parse_integers(texts: StringArray) -> Numbers:
    """Return the value of each of `texts` that is a 64-bit integer, and NaN for the others."""
    numbers = Numbers(np.empty(len(texts)), np.empty(len(texts), np.int16))
    _parse_integers(texts.buffer, texts.spans, *numbers)
    return numbers


class DeferredValues(NamedTuple):
    """The `texts` of one batch that DuckDB must parse, with their locations as in `RowBatch`."""

    texts: StringArray
    location_prefix: str
    row_numbers: Int64Array


class DeferredColumn:
    """Collects batches of the column `name`. Their values together determine its format."""

    def __init__(self, name: str, scratch_directory: str | None) -> None:
        self.name = name
        self._texts_file, self._numbers_file = SpillFile(scratch_directory), SpillFile(scratch_directory)
        self._batch_starts, self._location_prefixes = [0], list[str]()

    def append(self, values: DeferredValues) -> None:
        """Store the next batch of `values`. Raises W2VError if one is empty, or too long to be a number or a date."""
        lengths = values.texts.lengths
        if (is_invalid := (lengths == 0) | (lengths > MAX_VALUE_BYTES)).any():
            index = is_invalid.argmax()
            cause = "too long: select another column" if lengths[index] else "empty: add a value, or remove the row"
            raise W2VError(f"{values.location_prefix}{values.row_numbers[index]}: {self.name!r} is {cause}")
        self._texts_file.append(np.frombuffer(values.texts.to_bytes().translate(_TO_ONE_LINE), np.uint8))
        self._numbers_file.append(values.row_numbers)
        self._batch_starts.append(self._batch_starts[-1] + len(values.texts))
        self._location_prefixes.append(values.location_prefix)

    def parse_values(self, connection: Connection, parser_groups: ParserGroups, invalid_cause: str) -> ValueParser:
        """Parse all values into the table `parsed`, and return the first parser that accepts them.

        Raises W2VError if they are ambiguous, or with `invalid_cause` for the furthest row that any parser reached.
        """
        self._connection = connection
        connection.execute(
            "CREATE OR REPLACE TABLE raw AS FROM read_csv($path, auto_detect=false, header=false, "
            r"columns={'text': 'VARCHAR'}, delim='\t', quote='', escape='', new_line='\n')",
            {"path": get_descriptor_path(self._texts_file.truncate())},
        )
        self._texts_file.close()
        furthest_row = 0
        for parsers in parser_groups:
            for index, parser in enumerate(parsers):
                if (row := self._run_parser(parser)) is not None:
                    furthest_row = max(furthest_row, row)
                    continue
                for alternative in parsers[index + 1 :]:
                    alternative_sql = alternative.build_sql("text")
                    if self._find_first_row(f"{alternative_sql} IS NULL") is None:
                        self.check_values(
                            f"value = {alternative_sql}", AMBIGUOUS_DATE if parser.is_date else AMBIGUOUS_NUMBER
                        )
                return parser
        raise self._make_row_error(furthest_row, invalid_cause)

    def _run_parser(self, parser: ValueParser) -> int | None:
        """Return the first row that `parser` rejects."""
        value_sql = parser.build_sql("text")
        if (row := self._find_first_row(f"{value_sql} IS NULL", limit=PROBE_ROW_COUNT)) is not None:
            return row
        remainder_sql = NANOSECONDS_SQL.replace("VALUE", "text") if parser.is_date else "0"
        self._connection.execute(
            f"CREATE OR REPLACE TABLE parsed AS SELECT {value_sql} AS value, ({remainder_sql})::SMALLINT AS remainder "
            "FROM raw"
        )
        return self._find_first_row("value IS NULL", "parsed")

    def check_values(self, condition_sql: str, cause: str) -> None:
        """Raise W2VError with `cause` for the first parsed `value` that fails `condition_sql`."""
        relation = "(SELECT raw.rowid AS rowid, text, value FROM raw POSITIONAL JOIN parsed)"
        if (row := self._find_first_row(f"NOT ({condition_sql})", relation)) is not None:
            raise self._make_row_error(row, cause)

    def _find_first_row(self, condition_sql: str, relation: str = "raw", limit: int = 2**62) -> int | None:
        """Return the first row of `relation`, below `limit`, that meets `condition_sql`."""
        relation = f"(SELECT rowid AS row_index, * FROM {relation} WHERE rowid < {limit})"
        rows = self._connection.execute(f"SELECT row_index FROM {relation} WHERE {condition_sql} LIMIT 1").fetchall()
        return rows[0][0] if rows else None

    def iter_parsed_batches(self) -> Iterator[Numbers]:
        """Yield the parsed values of each appended batch."""
        for start, stop in zip(self._batch_starts, self._batch_starts[1:], strict=False):
            sql = f"FROM parsed WHERE rowid >= {start} AND rowid < {stop}"
            columns: dict[str, Any] = self._connection.execute(sql).fetchnumpy()
            yield Numbers(columns["value"], columns["remainder"])

    def _make_row_error(self, row: int, cause: str) -> W2VError:
        ((text,),) = self._connection.execute(f"SELECT text FROM raw WHERE rowid = {row}").fetchall()
        prefix = self._location_prefixes[bisect_right(self._batch_starts, row) - 1]
        (number,) = self._numbers_file.read(8 * row, 1, np.int64)
        return W2VError(f"{prefix}{number}: {self.name!r} is {text[:60]!r}, {cause}")
