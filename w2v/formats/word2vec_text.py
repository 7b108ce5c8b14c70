"""Text vectors, one word and its values per line: word2vec and fastText .vec with a header, and GloVe without."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain, islice
from statistics import mode
from typing import IO

import numpy as np

from w2v.errors import W2VError
from w2v.files.input import InputFile, read_lines
from w2v.formats.loading import make_unknown_format_error
from w2v.formats.registry import ReadOptions
from w2v.formats.row_blocks import (
    BLOCK_VALUE_COUNT,
    HEADER_LINE,
    HEADER_PATTERN,
    MAX_DIM,
    RowBlock,
    assemble_embeddings,
    parse_header,
)
from w2v.formats.selection import Selection
from w2v.model.arrays import Float32Array
from w2v.model.embeddings import Embeddings

type NumberedLine = tuple[int, str]

SAMPLE_LINE_COUNT = 100
MAX_UNCOMPILED_BLOCKS = 40  # Only a larger file offsets the cost of importing numba.
WHITESPACE = " \t\r\n"
_NUMBER = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_DECIMAL_SUFFIX = re.compile(r" [-+]?[0-9]*\.[0-9]+(e[-+]?[0-9]+)?$")


def matches_header(leading_bytes: bytes) -> bool:
    """Return False only if `leading_bytes` looks binary, and its first line is neither a header nor a row."""
    if b"\0\0" not in leading_bytes or HEADER_LINE.match(leading_bytes):
        return True
    return count_trailing_numbers(leading_bytes.splitlines()[0].decode("latin-1")) > 0


def read_embeddings(file: InputFile, options: ReadOptions) -> Embeddings:
    """Read `file`, with or without a header. Raises `W2VError` if it is malformed or not in `options.encoding`."""
    lines = read_numbered_lines(file, options.encoding)
    sample = list(islice(lines, SAMPLE_LINE_COUNT))
    if not sample:
        raise W2VError(f"{file} contains no vectors")
    if len(sample) > 1 and _is_column_header(sample[0][1], sample[1][1]):
        del sample[0]
    if header := re.fullmatch(HEADER_PATTERN, sample[0][1]):
        row_count, dim = parse_header(file, header, options.limit)
        del sample[0]
    else:
        row_count, dim = None, mode(count_trailing_numbers(line) for _, line in sample)
        if not 0 < dim <= MAX_DIM:
            raise make_unknown_format_error(file)
    blocks = parse_blocks(file, islice(chain(sample, lines), options.limit), dim)
    return assemble_embeddings(file, blocks, row_count, options)


def _is_column_header(line: str, next_line: str) -> bool:
    """Return whether `line` numbers the columns from 0 or 1, as pandas does, above the decimals of `next_line`."""
    names = _partition_line(line)[1].split()
    numbers = list(map(str, range(len(names) + 1)))
    has_decimals = all("." in value or "e" in value for value in next_line.split()[-len(names) :])
    return len(names) > 1 and names in (numbers[:-1], numbers[1:]) and has_decimals


def read_numbered_lines(file: InputFile, encoding: str) -> Iterator[NumberedLine]:
    """Yield the non-blank lines of `file`, right-stripped. Bytes invalid in `encoding` become surrogates."""
    stripped_lines = (line.rstrip(WHITESPACE) for line in read_lines(file, encoding, "surrogateescape"))
    return ((line_number, line) for line_number, line in enumerate(stripped_lines, 1) if line)


def parse_blocks(file: InputFile, lines: Iterable[NumberedLine], dim: int) -> Iterator[RowBlock]:
    """Yield the word and `dim` values of each of the `lines` of `file`. Raises `W2VError` for a malformed line."""
    batches = batched(lines, BLOCK_VALUE_COUNT // (dim + 8), strict=False)
    return (_parse_block(file, batch, dim, index >= MAX_UNCOMPILED_BLOCKS) for index, batch in enumerate(batches))


def write_vectors(file: IO[bytes], selection: Selection) -> None:
    """Write the header and the rows of `selection` to `file`."""
    file.write(b"%d %d\n" % selection.shape)
    write_rows(file, selection)


def write_rows(file: IO[bytes], selection: Selection) -> None:
    """Write the rows of `selection` to `file` without a header, which is GloVe's format."""
    from w2v.formats.float_formatter import format_rows  # It builds lookup tables that readers do not need.

    words = selection.escaped_words

    def encode_span(span: slice) -> bytes:
        rows = zip(words[span], format_rows(selection.compute_block(span)), strict=True)
        return b"".join([b"%s%s\n" % (word.encode(), values) for word, values in rows])

    selection.write_blocks(file, encode_span)


def count_trailing_numbers(line: str) -> int:
    """Return the number of consecutive numeric fields at the end of `line`, excluding its word."""
    word, values = _partition_line(line)
    values = line.replace("\t", " ") if _DECIMAL_SUFFIX.search(word[-100:]) else f"_ {values}"
    fields = [field for field in values.rsplit(" ", 2 * MAX_DIM)[:0:-1] if field]
    return next((count for count, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _partition_line(line: str) -> tuple[str, str]:
    """Split at the first tab, or else at the first space, and separate the values by spaces."""
    word, _, values = line.partition("\t" if "\t" in line else " ")
    return word, values.replace("\t", " ")


def _parse_block(file: InputFile, lines: Sequence[NumberedLine], dim: int, use_compiled_parser: bool) -> RowBlock:
    words, rows = zip(*[_partition_line(line) for _, line in lines], strict=True)
    if use_compiled_parser:
        from w2v.formats.float_parser import parse_floats

        if (vectors := parse_floats(rows, dim)) is not None:
            return list(words), vectors
    if all(rows):
        with suppress(ValueError):
            if (vectors := _parse_with_numpy(rows)).shape == (len(rows), dim):
                return list(words), vectors
    words, rows = zip(*(_split_line(file, line_number, line, dim) for line_number, line in lines), strict=True)
    return list(words), _parse_with_numpy(rows)


def _parse_with_numpy(rows: Sequence[str]) -> Float32Array:
    return np.loadtxt(rows, np.float32, comments=None, delimiter=" ", ndmin=2)


def _split_line(file: InputFile, line_number: int, line: str, dim: int) -> tuple[str, str]:
    """Split `dim` values off the right. This slow path locates errors, and allows the spaces in some GloVe words."""
    spaced_line = line.replace("\t", " ")
    word, *fields = spaced_line.rsplit(" ", dim)
    if "" in fields or word.endswith(" "):
        word, *fields = re.sub("  +", " ", spaced_line).rsplit(" ", dim)
    # A number before the values is part of a name such as "route 66" only if a tab or its spelling sets it apart.
    surplus = word.split()[-surplus_count:] if (surplus_count := count_trailing_numbers(word)) else []
    is_name = all(map(str.isdigit, surplus)) and not any(field.lstrip("+-").isdigit() for field in fields)
    is_ragged = len(fields) < dim or (surplus and not is_name and not line.startswith(word + "\t"))
    if is_ragged or count_trailing_numbers(line) < dim or not all(map(_NUMBER.fullmatch, fields)):
        raise W2VError(
            f"{file}, line {line_number:,}: expected a word and {dim:,} numbers separated by spaces or tabs, "
            f"but found {count_trailing_numbers(line):,} numbers at the end of {line[:40]!r}…"
        )
    return word, " ".join(fields)
