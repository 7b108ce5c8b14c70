"""JSON, Parquet and in-memory tables, converted to text by DuckDB.

DuckDB's auto-detection is off, because it drops rows and merges ids. User input never becomes SQL: columns are
addressed by index, values are bound as parameters, and files are passed by descriptor, so that no path is a glob.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import duckdb

from w2v.corpus.tables.database import Connection, summarize_error
from w2v.corpus.tables.input_table import InputTable, TableInput
from w2v.errors import W2VError
from w2v.files.delimited import MAX_ROW_SIZE
from w2v.files.input import InputFile
from w2v.files.line_chunks import LINE_CHUNK_BYTES
from w2v.files.scratch import create_scratch_file, translate_scratch_errors
from w2v.settings import Settings
from w2v.system import get_descriptor_path

if TYPE_CHECKING:
    from w2v.corpus.tables.row_batch import RowBatch

JSON_RELATION = f"read_json($path, columns=$columns, format=$format, records=true, maximum_object_size={MAX_ROW_SIZE})"
JSON_SAMPLE_BYTES = 1 << 16
FETCH_BATCH_SIZE = 2048
# An escaped backslash, a surrogate pair, or in group 1 an unpaired surrogate.
_JSON_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f]\w\w))", re.IGNORECASE)
# The SQL for VALUE as text, by its type, where a cast would not do.
# One missing value turns a pandas column of integer ids into floats.
_VERSION_1_TEMPLATES = dict.fromkeys(["float", "double"], r"nullif(regexp_replace(VALUE::VARCHAR, '\.0$', ''), 'nan')")
_TEXT_TEMPLATES = _VERSION_1_TEMPLATES | {
    "decimal": r"regexp_replace(VALUE::VARCHAR, '(\.\d*[1-9])0+$|\.0+$', '\1')",
    "blob": "coalesce(try(decode(VALUE)), VALUE::VARCHAR)",  # Bytes that are not UTF-8 are escaped as \xFF.
}
_NESTED_TYPES = ("list", "array", "struct", "map")


@dataclass
class SqlTable(InputTable):
    """A SQL `relation` with its bound `parameters`."""

    column_types: list[Any]
    connection: Connection
    relation: str
    parameters: dict[str, Any]
    settings: Settings

    def is_list_column(self, index: int) -> bool:
        return index < len(self.column_types) and self.column_types[index].id in ("list", "array")

    def _build_text_sql(self, index: int, *, unnest: bool = False) -> str:
        column, column_type = f"#{index + 1}", self.column_types[index]
        if unnest := unnest and self.is_list_column(index):
            column_type = column_type.children[0][1]
        if column_type.id in _NESTED_TYPES:
            raise W2VError(
                f"column {self.column_names[index]!r} of {self.display_name} has type {self.column_types[index]}: "
                "expected one scalar value per row"
            )
        templates = _TEXT_TEMPLATES if self.settings.word_rules > 1 else _VERSION_1_TEMPLATES
        template = templates.get(column_type.id, "VALUE::VARCHAR")
        if not unnest:
            return template.replace("VALUE", column)
        texts_sql = f"list_transform({column}, lambda element: {template.replace('VALUE', 'element')})"
        return f"unnest(list_append(list_filter({texts_sql}, lambda element: element <> ''), NULL))"

    def _iter_stored_batches(self, indices: Sequence[int]) -> Iterator[RowBatch]:
        """Go through a CSV file: DuckDB writes it on all threads, and would otherwise create an object per value."""
        import numpy as np

        from w2v.corpus.tables.field_splitter import split_rows
        from w2v.corpus.tables.row_batch import RowBatch

        width = len(indices)
        columns_sql = ", ".join(self._build_text_sql(index, unnest=width == 1) for index in indices)
        with translate_scratch_errors(self.settings.scratch):
            directory = TemporaryDirectory(prefix="w2v-", dir=self.settings.scratch)
        with directory:
            path = Path(directory.name, "columns.csv")
            with _translate_errors(self.display_name, directory.name):
                self.connection.execute(
                    f"COPY (SELECT {columns_sql} FROM {self.relation}) TO $output (FORMAT csv, HEADER false)",
                    self.parameters | {"output": str(path)},
                )
            with path.open("rb") as file:
                chunks = ((chunk + file.readline(), True) for chunk in iter(lambda: file.read(LINE_CHUNK_BYTES), b""))
                row_count = 0
                for fields, row_ends, _ in split_rows(chunks, ",", self.display_name):
                    row_numbers = np.arange(row_count + 1, (row_count := row_count + len(row_ends)) + 1)
                    yield RowBatch(fields, row_ends - width, [*range(width)], f"{self.display_name}, row ", row_numbers)

    def iter_rows(self, indices: Sequence[int]) -> Iterator[Sequence[str | None]]:
        sql = f"SELECT {', '.join(map(self._build_text_sql, indices))} FROM {self.relation}"
        with _translate_errors(self.display_name):
            result = self.connection.execute(sql, self.parameters)
            while rows := result.fetchmany(FETCH_BATCH_SIZE):
                yield from rows


@contextmanager
def _translate_errors(display_name: str, scratch_path: str = ".tmp") -> Iterator[None]:
    """Attribute DuckDB's errors to the table, except for exhausted memory or scratch space."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except (duckdb.Error, ImportError) as error:
        if isinstance(error, duckdb.IOException) and (".tmp" in str(error) or scratch_path in str(error)):
            raise
        raise W2VError(f"cannot read {display_name} as a table: {summarize_error(error)}") from error


@contextmanager
def open_sql_table(
    connection: Connection,
    source: TableInput,
    expected_names: Sequence[str],
    settings: Settings,
    json_chunks: Iterator[bytes] | None = None,
) -> Iterator[SqlTable]:
    """Yield an in-memory table, a Parquet file, or the file whose lines are in `json_chunks`.

    Raises W2VError if `source` is malformed.
    """
    display_name = source.display_name if isinstance(source, InputFile) else "the table"
    parameters: dict[str, Any] = {}
    with ExitStack() as stack:
        with _translate_errors(display_name):
            if json_chunks:
                first_chunk = next(json_chunks)
                scratch_file = stack.enter_context(create_scratch_file(settings.scratch))
                with translate_scratch_errors(settings.scratch):
                    chunks = chain([first_chunk], json_chunks)
                    scratch_file.writelines(_replace_surrogates(chunks, display_name, settings.encoding_errors))
                    scratch_file.seek(0)
                relation, parameters["path"] = JSON_RELATION, get_descriptor_path(scratch_file)
                parameters["columns"] = _detect_json_columns(first_chunk.decode(), expected_names)
                parameters["format"] = "array" if first_chunk.lstrip().startswith(b"[") else "newline_delimited"
            elif isinstance(source, InputFile):
                relation = "read_parquet($path, hive_partitioning=false)"  # On Windows, DuckDB sees the real path.
                parameters["path"] = get_descriptor_path(stack.enter_context(source.open_raw()))
            else:
                relation = "input_table"
                is_foreign = isinstance(source, duckdb.DuckDBPyRelation)  # It belongs to another connection.
                connection.register(relation, _ArrowStream(source) if is_foreign else source)
            result = connection.execute(f"SELECT * FROM {relation} LIMIT 0", parameters)
            names, types = [column[0] for column in result.description], [column[1] for column in result.description]
            result.fetchall()
        yield SqlTable(display_name, names, types, connection, relation, parameters, settings)


class _ArrowStream:
    """Exposes only the Arrow stream of `table`."""

    def __init__(self, table: Any) -> None:
        self.__arrow_c_stream__ = table.__arrow_c_stream__


def _replace_surrogates(chunks: Iterable[bytes], file_name: str, errors: str) -> Iterator[bytes]:
    """Replace unpaired surrogates, which truncated UTF-16 text has, or raise W2VError if `errors` is strict."""

    def replace_escape(match: re.Match[bytes]) -> bytes:
        if match[1] and errors == "strict":
            line = first_line + match.string.count(b"\n", 0, match.start())
            raise W2VError(
                f"{file_name}, line {line} has the unpaired surrogate {match[0].decode()}, which is half a character: "
                "pass --encoding-errors replace"
            )
        return rb"\ufffd" if match[1] else match[0]

    first_line = 1
    for chunk in chunks:
        yield _JSON_ESCAPE.sub(replace_escape, chunk) if rb"\ud" in chunk or rb"\uD" in chunk else chunk
        first_line += chunk.count(b"\n")


def _detect_json_columns(text: str, expected_names: Sequence[str]) -> dict[str, str]:
    """Return the type of each key of the first objects in `text`. DuckDB rejects keys that differ only in case."""
    keys: dict[str, str] = {}
    list_keys, offset, decoder = set[str](), 0, json.JSONDecoder()
    with suppress(ValueError, RecursionError):  # DuckDB reports the location of malformed JSON.
        while 0 <= (offset := text.find("{", offset)) < JSON_SAMPLE_BYTES:
            record, offset = decoder.raw_decode(text, offset)
            keys |= {key.lower(): key for key in record if key and (key in expected_names or key.lower() not in keys)}
            list_keys.update(key for key, value in record.items() if isinstance(value, list))
    return {key: "VARCHAR[]" if key in list_keys else "VARCHAR" for key in keys.values() or expected_names}
