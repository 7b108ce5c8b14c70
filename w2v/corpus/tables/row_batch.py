"""Consecutive rows of a table, from which worker threads extract columns."""

from typing import NamedTuple

import numpy as np

from w2v.corpus.tokens.string_array import StringArray, copy_with_padding
from w2v.jit.compiler import kernel
from w2v.model.arrays import Int64Array


@kernel
def _gather_spans(spans: Int64Array, row_starts: Int64Array, column: int, column_spans: Int64Array) -> int:
    empty_count = 0
    for row in range(len(row_starts)):
        index = np.uint64(row_starts[row] + column)
        column_spans[row, 0], column_spans[row, 1] = spans[index, 0], spans[index, 1]
        empty_count += spans[index, 0] == spans[index, 1]
    return empty_count


class RowBatch(NamedTuple):
    """Rows whose first fields are at `row_starts` in `fields`."""

    fields: StringArray
    row_starts: Int64Array
    selection: list[int | str]
    """For each requested column, its index within a row, or its constant value."""
    location_prefix: str
    """Locates a row in messages, when followed by its entry in `row_numbers`."""
    row_numbers: Int64Array

    def extract_columns(self) -> tuple[list[StringArray], bool]:
        """Return the requested columns, and whether any of their values is empty."""
        columns, has_empty_value = [], False
        for column in self.selection:
            spans = np.empty((len(self.row_starts), 2), np.int64)
            if isinstance(column, int):
                has_empty_value |= _gather_spans(self.fields.spans, self.row_starts, column, spans) > 0
                columns.append(StringArray(self.fields.buffer, spans))
            else:
                has_empty_value |= not column
                spans[:] = 0, len(column.encode())
                columns.append(StringArray(copy_with_padding(column.encode()), spans))
        return columns, has_empty_value
