"""Writes rankings as one table in long format: CSV, TSV or Parquet."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import IO, Any

from w2v.files import PathLike
from w2v.files.output import open_output, strip_compression_suffix
from w2v.files.overwriting import OutputKind, OverwritePolicy
from w2v.formats.escaping import escape_formulas
from w2v.formats.parquet import write_parquet
from w2v.formats.recognition import read_parquet_columns
from w2v.queries.lookup import Scored
from w2v.queries.recommendation import get_basis

ROW_BATCH_SIZE = 1 << 16
PARQUET_SUFFIXES = (".parquet", ".pq")
_HEADER = re.compile(r"(given|group)([,\t])rank\2item\2probability(\2label)?(\2basis)?\s*")


def get_output_kind(path: PathLike) -> OutputKind:
    """Return the kind of file that `write_rankings` writes to `path`, which its column names identify."""
    description = "a table of recommendations"
    if strip_compression_suffix(path).suffix.lower() in PARQUET_SUFFIXES:
        return OutputKind(description, lambda stream: _HEADER.fullmatch(",".join(read_parquet_columns(stream))))
    return OutputKind(description, lambda stream: _HEADER.fullmatch(stream.readline(100).decode("utf-8-sig")))


def write_rankings(
    path: PathLike,
    rankings: Iterable[tuple[str, Sequence[Scored]]],
    key_column: str,
    labels: Mapping[str, str],
    policy: OverwritePolicy,
) -> None:
    """Write `rankings` to `path`, whose suffix selects the format.

    The columns are `key_column`, rank, item and probability; then label unless `labels` is empty, and basis if
    `key_column` is "group". Raises `W2VError` if the write fails, or if `policy` protects `path`.
    """
    column_types = {key_column: "string", "rank": "int32", "item": "string", "probability": "float32"}
    column_types |= {"label": "string"} if labels else {}
    column_types |= {"basis": "string"} if key_column == "group" else {}
    rows = (
        (key, rank, item, probability, *[labels.get(item, "")] * bool(labels), get_basis(ranking))[: len(column_types)]
        for key, ranking in rankings
        for rank, (item, probability) in enumerate(ranking, 1)
    )
    batches = batched(rows, ROW_BATCH_SIZE, strict=False)
    suffix = strip_compression_suffix(path).suffix.lower()
    with open_output(path, get_output_kind(path), policy) as file:
        if suffix in PARQUET_SUFFIXES:
            write_parquet(file, column_types, (list(zip(*batch, strict=True)) for batch in batches))
        else:
            _write_csv(file, column_types, batches, "\t" if suffix == ".tsv" else ",")


def _write_csv(
    file: IO[bytes], column_names: Iterable[str], batches: Iterable[Iterable[tuple[Any, ...]]], delimiter: str
) -> None:
    file.write(f"{delimiter.join(column_names)}\r\n".encode())
    for batch in batches:
        buffer = io.StringIO()
        rows = (
            [escape_formulas(cell, is_tsv=delimiter == "\t") if type(cell) is str else f"{cell:.7g}" for cell in row]
            for row in batch
        )
        csv.writer(buffer, delimiter=delimiter).writerows(rows)
        file.write(buffer.getvalue().encode())
