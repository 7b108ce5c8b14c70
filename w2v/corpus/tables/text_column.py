"""Reads the column of a table that --column selects."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from w2v.corpus.tables.input_table import TableInput
from w2v.corpus.tables.opening import TableOpener
from w2v.corpus.tokens.string_array import StringArray
from w2v.errors import W2VError
from w2v.settings import Settings


class ColumnBatch(NamedTuple):
    """Consecutive values of a column."""

    values: StringArray
    """One for each row or, if `has_lists`, each list's elements followed by an empty string."""
    has_lists: bool


def iter_column_batches(sources: Iterable[TableInput], column: str, settings: Settings) -> Iterator[ColumnBatch]:
    """Yield `column` of each of `sources`, in order. A list may span batches.

    Raises W2VError if a table is malformed, or if the column has lists in some tables and not in others.
    """
    has_lists = None
    with TableOpener(settings) as opener:
        for source in sources:
            with opener.open_table(source, [column]) as table:
                index = table.get_column_index(column)
                if has_lists not in (None, table.is_list_column(index)):
                    kinds = (
                        "text, and earlier tables have lists" if has_lists else "lists, and earlier tables have text"
                    )
                    raise W2VError(f"column {column!r} of {table.display_name} has {kinds}: use one type in all")
                has_lists = table.is_list_column(index)
                for batch in table.iter_batches([index]):
                    (values,), _ = batch.extract_columns()
                    yield ColumnBatch(values, has_lists)
