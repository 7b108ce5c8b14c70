"""Recognises an earlier export, so that repeating it may replace it. These tests are stricter than the readers'."""

import re
from collections.abc import Sequence
from typing import IO

import numpy as np

from w2v.errors import import_extra
from w2v.formats import word2vec_binary

SAMPLE_BYTES = 1 << 18  # Over one row of 10,000 values.
_HEADER = re.compile(rb"\d+ (\d+)\r?\n")
# Never an integer, which distinguishes vectors from a numeric event log.
_FLOAT = rb"-?\d+(?:\.\d+(?:e[-+]\d+)?|e[-+]\d+)"


def _has_uniform_rows(sample: bytes, row_pattern: bytes, dim: int | None = None) -> bool:
    """Return whether every complete line of `sample` matches `row_pattern`, with the same number of fields."""
    lines = [line.rstrip(b" \r") for line in sample.split(b"\n")[:-1]]
    separator_counts = {line.count(b" ") + line.count(b"\t") for line in lines}
    is_uniform = len(separator_counts) == 1 and dim in (None, *separator_counts)
    return is_uniform and all(map(re.compile(row_pattern).fullmatch, lines))


def is_text_export(stream: IO[bytes]) -> bool:
    """Return whether `stream` has word2vec's text format."""
    header = _HEADER.fullmatch(stream.readline(64))
    return bool(header and _has_uniform_rows(stream.read(SAMPLE_BYTES), rb"\S*(?: %s)+" % _FLOAT, int(header[1])))


def is_glove_export(stream: IO[bytes]) -> bool:
    """Return whether `stream` has GloVe's format."""
    return _has_uniform_rows(stream.read(SAMPLE_BYTES), rb"\S*(?: %s)+" % _FLOAT)


def is_binary_export(stream: IO[bytes]) -> bool:
    """Return whether `stream` has word2vec's binary format."""
    return word2vec_binary.matches_header(stream.read(SAMPLE_BYTES))


def is_parquet_export(stream: IO[bytes]) -> bool:
    """Return whether `stream` is Parquet with the columns of an export."""
    return list(read_parquet_columns(stream)) == ["word", "count", "vector"]


def read_parquet_columns(stream: IO[bytes]) -> Sequence[str]:
    """Return the column names of `stream`. Raises `ValueError` if it is not Parquet."""
    return import_extra("pyarrow.parquet", "arrow").read_schema(stream).names


def count_npy_rows(stream: IO[bytes]) -> int:
    """Return the row count of `stream`, or 0 unless it is a float32 matrix. Raises `ValueError` unless it is .npy."""
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    return shape[0] if len(shape) == 2 and dtype == np.float32 else 0


def count_projector_rows(stream: IO[bytes]) -> int:
    """Return the row count of `stream`, or 0 unless it has only tab-separated floats."""
    sample = stream.read(SAMPLE_BYTES)
    if not _has_uniform_rows(sample, rb"%s(?:\t%s)*" % (_FLOAT, _FLOAT)):
        return 0
    return sample.count(b"\n") + sum(block.count(b"\n") for block in iter(lambda: stream.read(SAMPLE_BYTES), b""))


def is_vocabulary_export(stream: IO[bytes], has_counts: bool, row_count: int | None) -> bool:
    """Return whether `stream` has one word per line, followed by descending counts if `has_counts`.

    Users keep such lists too, so there must be exactly `row_count` lines, unless that is None.
    """
    line_pattern = re.compile(rb"\S* (\d+)\n" if has_counts else rb"[^\t\r]*()\n")
    counts = []
    for line in iter(lambda: stream.readline(SAMPLE_BYTES), b""):
        if not (match := line_pattern.fullmatch(line)):
            return False
        counts.append(int(match[1] or 0))
    return row_count in (None, len(counts)) and counts == sorted(counts, reverse=True)
