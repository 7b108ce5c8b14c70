"""CSV and other delimited files."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from w2v.corpus.tables.header import Header
from w2v.corpus.tables.input_table import InputTable
from w2v.corpus.tables.quoting import make_quote_error, resolve_quoting
from w2v.errors import W2VError
from w2v.files.delimited import UNIT_SEPARATOR

if TYPE_CHECKING:
    from w2v.corpus.tables.row_batch import RowBatch


@dataclass
class DelimitedTable(InputTable):
    """The line-aligned `chunks` that follow `header`. Blank rows and empty surplus fields are ignored."""

    header: Header
    chunks: Iterator[bytes]
    scratch_directory: str | None

    def _get_missing_column_hint(self) -> str:
        if len(self.column_names) == 1:
            return "; to split them differently, pass --delimiter"
        if self.header.line_count and any(name[:1].isdigit() for name in self.column_names):
            return "; if that line is data, pass --no-header and select columns by number, from 1"
        return ""

    def _resolve_quoting(self) -> Iterator[tuple[bytes, bool]]:
        return resolve_quoting(self.chunks, self.header.delimiter, len(self.column_names), self.scratch_directory)

    def _iter_stored_batches(self, indices: Sequence[int]) -> Iterator[RowBatch]:
        from w2v.corpus.tables.field_splitter import split_rows
        from w2v.corpus.tables.row_batch import RowBatch

        header, width = self.header, len(self.column_names)
        for fields, row_ends, line_numbers in split_rows(
            self._resolve_quoting(),
            header.delimiter,
            self.display_name,
            skip_initial_space=header.skip_initial_space,
            first_line=header.line_count + 1,
            width=width,
        ):
            row_starts = np.append(0, row_ends[:-1])
            widths = row_ends - row_starts
            if len(irregular_rows := np.flatnonzero(widths != width)):
                # Only these fields must be blank: all of a short row's, and the surplus of a long row's.
                starts = row_starts + np.where(widths < width, 0, width)
                nonempty_counts = np.append(0, np.cumsum(fields.lengths > 0))
                for row in irregular_rows[(nonempty_counts[row_ends] > nonempty_counts[starts])[irregular_rows]]:
                    if fields[starts[row] : row_ends[row]].to_bytes(b"\n").strip():
                        raise self._make_width_error(line_numbers[row], widths[row])
                row_starts, line_numbers = row_starts[widths >= width], line_numbers[widths >= width]
            yield RowBatch(fields, row_starts, [*indices], f"{self.display_name}, line ", line_numbers)

    def iter_rows(self, indices: Sequence[int]) -> Iterator[Sequence[str]]:
        delimiter, width = self.header.delimiter, len(self.column_names)
        chunks = list(self._resolve_quoting())
        texts = (chunk.decode().replace(delimiter, UNIT_SEPARATOR) for chunk, _ in chunks)
        reader = csv.reader(
            chain.from_iterable(map(io.StringIO, texts)),
            delimiter=UNIT_SEPARATOR,
            quoting=csv.QUOTE_MINIMAL if all(parse_quotes for _, parse_quotes in chunks) else csv.QUOTE_NONE,
            skipinitialspace=self.header.skip_initial_space,
            strict=True,
        )
        line = self.header.line_count + 1
        try:
            for row in reader:
                if len(row) != width and "".join(row[width:] or row).strip():
                    raise self._make_width_error(line, len(row))
                if len(row) >= width:
                    yield [row[index].replace(UNIT_SEPARATOR, delimiter) for index in indices]
                line = self.header.line_count + reader.line_num + 1
        except csv.Error as error:
            raise make_quote_error(f"{self.display_name}, line {line}") from error

    def _make_width_error(self, line: int, field_count: int) -> W2VError:
        width = len(self.column_names)
        return W2VError(
            f"{self.display_name}, line {line} has {'more' if field_count > width else 'fewer'} fields than the "
            f"table's {width}: fix the row, or quote values that contain the delimiter"
        )
