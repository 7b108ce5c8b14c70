"""Item titles from a table such as MovieLens's movies.csv."""

from w2v.corpus.source import is_table
from w2v.corpus.tables.input_table import TableInput
from w2v.corpus.tables.opening import TableOpener
from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.delimited import normalize_column_name
from w2v.files.input import InputFile
from w2v.settings import Settings

TITLE_SUFFIXES = ("title", "name", "label")


def read_labels(source: PathLike | TableInput, item_column: str | None, settings: Settings) -> dict[str, str]:
    """Return each item's title from the file or in-memory table `source`.

    Items are in `item_column`, or else in the first column. Titles are in a column whose name ends in one of
    `TITLE_SUFFIXES`, or else in the next. Raise `W2VError` if the table is malformed or has only one column.
    """
    if item_column and item_column.isdecimal():  # A column number of the log says nothing about this table.
        item_column = None
    expected_names = [item_column, *TITLE_SUFFIXES] if item_column else TITLE_SUFFIXES
    table_input = source if is_table(source) else InputFile.from_path(source)
    with TableOpener(settings) as opener, opener.open_table(table_input, expected_names) as table:
        names = list(map(normalize_column_name, table.column_names))
        if len(names) < 2:
            raise W2VError(f"{table.display_name} has one column: labels need an item column and a title column")
        titled = [index for suffix in TITLE_SUFFIXES for index, name in enumerate(names) if name.endswith(suffix)]
        if item_column and normalize_column_name(item_column) in names:
            item_index = table.get_column_index(item_column)
        else:
            item_index = 1 if titled[:1] == [0] else 0
        title_index = next(
            index for index in (*titled, item_index + 1, 0) if index != item_index and index < len(names)
        )
        labels = {}
        if set(names).isdisjoint(map(normalize_column_name, expected_names)):  # No header: the first line is data.
            labels[table.column_names[item_index]] = table.column_names[title_index]
        return labels | {item: title for item, title in table.iter_rows([item_index, title_index]) if item and title}
