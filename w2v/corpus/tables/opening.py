"""Selects the reader of a table by its content. DuckDB loads slowly, so delimited files do not import it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from pathlib import PurePath
from typing import TYPE_CHECKING
from urllib.parse import unquote

from w2v.corpus.tables.delimited_table import DelimitedTable
from w2v.corpus.tables.header import MAX_HEADER_LINE, detect_header
from w2v.corpus.tables.input_table import InputTable, TableInput
from w2v.errors import W2VError
from w2v.files.input import InputFile, copy_to_temporary_file
from w2v.files.line_chunks import read_line_chunks
from w2v.files.signatures import is_parquet_file
from w2v.settings import Settings

if TYPE_CHECKING:
    from w2v.corpus.tables.database import Connection

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class TableOpener(ExitStack):
    """A context in which tables are read with `settings`. They share one database, which is opened on first use."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    @cached_property
    def connection(self) -> Connection:
        """The database."""
        from w2v.corpus.tables.database import open_database

        return self.enter_context(open_database(self.settings))

    @contextmanager
    def open_table(self, source: TableInput, expected_names: Sequence[str]) -> Iterator[InputTable]:
        """Yield `source` as a table whose header should have `expected_names`. Raises W2VError if it is malformed."""
        with ExitStack() as stack:
            if isinstance(source, InputFile) and not source.path and source.name.lower().endswith(".parquet"):
                source = stack.enter_context(copy_to_temporary_file(source))  # The reader starts at the footer.
            table = self._create_table(source, expected_names, stack)
            if isinstance(source, InputFile):
                table.partition_values = _parse_partitions(source)
            yield table

    def _create_table(self, source: TableInput, expected_names: Sequence[str], stack: ExitStack) -> InputTable:
        settings, json_chunks = self.settings, None
        if isinstance(source, InputFile) and not (source.path and is_parquet_file(source.path)):
            chunks = read_line_chunks(source, settings.encoding, settings.encoding_errors, allow_json=True)
            first_chunk = next(chunks, b"")
            if not first_chunk.strip():
                raise W2VError(f"{source} is empty")
            if not re.match(rb'\s*(\[\s*)?\{\s*["}]', first_chunk):
                lines = [line.decode() for line in first_chunk.split(b"\n", MAX_HEADER_LINE)[:-1]]
                header = detect_header(lines, expected_names, settings, source.display_name)
                chunks = filter(None, chain([first_chunk.split(b"\n", header.line_count)[-1]], chunks))
                if header.line_count and len(header.column_names) > 1 and settings.word_rules > 1:
                    chunks = _blank_repeated_headers(chunks, lines[header.line_count - 1])
                return DelimitedTable(source.display_name, header.column_names, header, chunks, settings.scratch)
            json_chunks = chain([first_chunk], chunks)
        from w2v.corpus.tables.sql_table import open_sql_table

        return stack.enter_context(open_sql_table(self.connection, source, expected_names, settings, json_chunks))


def _blank_repeated_headers(chunks: Iterator[bytes], header_line: str) -> Iterator[bytes]:
    """Blank the copies of `header_line` that `cat *.csv` leaves in `chunks`, so that line numbers stay valid."""
    if not re.search(r"[^\W\d]", header_line):  # A data row may equal a header that numbers the columns.
        yield from chunks
        return
    line = header_line.encode() + b"\n"
    pattern = re.compile(rb"^(?:\xef\xbb\xbf)?" + re.escape(line), re.MULTILINE)
    yield from (pattern.sub(b"\n", chunk) if line in chunk else chunk for chunk in chunks)


def _parse_partitions(file: InputFile) -> dict[str, str]:
    """Return the columns that Hive's layout stores in directory names, such as `day=2024-01-31`."""
    pairs = (name.split("=", 1) for name in PurePath(file.display_name).parent.parts if "=" in name)
    return {unquote(key): "" if value == HIVE_NULL else unquote(value) for key, value in pairs}
