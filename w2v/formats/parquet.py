"""Parquet: the writer, for vectors and for recommendations, and the reader of vectors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from w2v.errors import W2VError, import_extra
from w2v.files.input import InputFile
from w2v.formats.mapping import MappedFile
from w2v.formats.registry import ReadOptions
from w2v.formats.row_blocks import RowBlock, assemble_embeddings
from w2v.formats.selection import Selection
from w2v.model.embeddings import Embeddings

type ColumnType = str | tuple[str, int]
"""The name of an Arrow type, or an element type and a length for a column of fixed-size lists."""

ROW_GROUP_VALUE_COUNT = 1 << 23
READ_BATCH_SIZE = 4096


def write_parquet(
    file: IO[bytes], column_types: Mapping[str, ColumnType], row_groups: Iterable[Sequence[Any]], **writer_options: Any
) -> None:
    """Write `row_groups` to `file`. Each holds the columns of `column_types`, with a matrix for a list column.

    `writer_options` go to `pyarrow.parquet.ParquetWriter`. Raises `W2VError` if pyarrow is not installed.
    """
    arrow, parquet = import_extra("pyarrow", "arrow"), import_extra("pyarrow.parquet", "arrow")
    schema = arrow.schema(
        (name, spec if isinstance(spec, str) else arrow.list_(arrow.type_for_alias(spec[0]), spec[1]))
        for name, spec in column_types.items()
    )
    with parquet.ParquetWriter(file, schema, **writer_options) as writer:
        for columns in row_groups:
            arrays = [
                column if isinstance(spec, str) else arrow.FixedSizeListArray.from_arrays(column.ravel(), spec[1])
                for column, spec in zip(columns, column_types.values(), strict=True)
            ]
            writer.write_table(arrow.table(arrays, schema=schema))


def write_vectors(file: IO[bytes], selection: Selection) -> None:
    """Write `selection` to `file` as the columns `word` (unescaped), `count` and `vector`."""
    row_groups = (
        (selection.words[span], selection.counts[span], selection.compute_block(span))
        for span in selection.iterate_spans(ROW_GROUP_VALUE_COUNT)
    )
    vector_type = "float32", selection.shape[1]
    write_parquet(file, {"word": "string", "count": "int64", "vector": vector_type}, row_groups, use_dictionary=False)


def read_embeddings(file: InputFile, options: ReadOptions) -> Embeddings:
    """Read the columns `word`, `vector` and any `count`. Raises `W2VError` if `file` lacks them or is invalid."""
    arrow, parquet = import_extra("pyarrow", "arrow"), import_extra("pyarrow.parquet", "arrow")
    counts: list[int] = []

    def read_blocks() -> Iterator[RowBlock]:
        table, dims = parquet.ParquetFile(arrow.BufferReader(MappedFile(file).buffer)), set()
        if not {"word", "vector"} <= set(names := table.schema_arrow.names):
            raise W2VError(f"{file} must have the columns word and vector to be a vector file, not {names!r:.200}")
        for batch in table.iter_batches(READ_BATCH_SIZE, columns=sorted({"word", "vector", "count"} & set(names))):
            words, vectors = batch["word"].cast("string"), batch["vector"].cast(arrow.large_list(arrow.float32()))
            dims.update(vectors.value_lengths().unique().to_pylist())
            if words.null_count or len(dims) != 1 or not all(dims):
                raise W2VError(f"{file} must have a word and a vector of the same length in every row")
            counts.extend(
                batch["count"].cast("uint64").fill_null(0).to_pylist() if "count" in names else [0] * len(words)
            )
            yield words.to_pylist(), vectors.flatten().to_numpy(zero_copy_only=False).reshape(len(words), -1)

    try:
        return assemble_embeddings(file, read_blocks(), None, options, counts)
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise W2VError(f"cannot read vectors from the Parquet file {file}: {' '.join(str(error).split())}") from error
