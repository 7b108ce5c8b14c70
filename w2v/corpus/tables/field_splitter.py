"""The compiled parser of delimited text."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from w2v.corpus.tables.quoting import has_uniform_width, make_quote_error
from w2v.corpus.tokens.string_array import PADDING_BYTES, StringArray, copy_with_padding
from w2v.files.delimited import MAX_ROW_SIZE
from w2v.jit.byte_intrinsics import BLOCK_BYTES, count_set_bits, count_trailing_zeros, match_byte_range
from w2v.jit.compiler import inline_function, kernel
from w2v.model.arrays import Int64Array, UInt8Array

LINE_FEED, SPACE, QUOTE = b'\n "'


class SplitRows(NamedTuple):
    """Whole rows. A blank line is a row with one blank field."""

    fields: StringArray
    row_ends: Int64Array
    """The index after each row's last field."""
    line_numbers: Int64Array
    """The line on which each row starts."""


@inline_function
def _match_separators(text: UInt8Array, offset: int, delimiter_byte: int) -> int:
    delimiter_mask = match_byte_range(text, offset, delimiter_byte, delimiter_byte)
    return delimiter_mask | match_byte_range(text, offset, LINE_FEED, LINE_FEED)


@inline_function
def _is_separator(text: UInt8Array, offset: int, delimiter: UInt8Array) -> bool:
    length = 0
    while length < len(delimiter) and text[offset + length] == delimiter[length]:
        length += 1
    return length == len(delimiter) or text[offset] == LINE_FEED


@kernel
def _count_separators(text: UInt8Array, delimiter_byte: int) -> int:
    count = 0
    for offset in range(0, len(text) - PADDING_BYTES, BLOCK_BYTES):
        count += count_set_bits(_match_separators(text, offset, delimiter_byte))
    return count


@kernel
def _split_rows(
    text: UInt8Array,
    delimiter: UInt8Array,
    parse_quotes: bool,
    skip_initial_space: bool,
    line: int,
    spans: Int64Array,
    row_ends: Int64Array,
    line_numbers: Int64Array,
) -> tuple[int, int, int, bool]:
    """Fill the last three arrays from `text`, which starts at `line`. Quoted values are unescaped in place.

    Returns the row count, the offset and line of the first row not parsed, and whether that row has a stray quote.
    """
    size, delimiter_byte, is_single_byte = len(text) - PADDING_BYTES, delimiter[0], len(delimiter) == 1
    offset = row_offset = row_count = field_count = 0
    block_offset, mask, row_line = -BLOCK_BYTES, 0, line  # `mask` has the block's unused separators.
    while offset < size:
        start = end = offset
        is_quoted = False
        if text[np.uint64(offset)] <= QUOTE:
            while text[offset] == SPACE:
                offset += 1
            start = offset if skip_initial_space else start
            is_quoted = parse_quotes and text[offset] == QUOTE
            if is_quoted:
                start = end = offset = offset + 1
                while text[offset] != QUOTE or text[offset + 1] == QUOTE:
                    if offset >= size:
                        return row_count, row_offset, row_line, False
                    byte = text[end] = text[offset]
                    line += byte == LINE_FEED
                    offset, end = offset + 1 + (byte == QUOTE), end + 1
                offset += 1
                while not _is_separator(text, offset, delimiter):
                    if text[offset] != SPACE:
                        return row_count, row_offset, row_line, True
                    offset += 1
            else:
                offset = start
            block_offset, mask = offset - BLOCK_BYTES, 0
        field_offset = offset
        while True:
            while not mask:
                block_offset += BLOCK_BYTES
                mask = _match_separators(text, block_offset, delimiter_byte)
            offset = block_offset + count_trailing_zeros(mask)
            mask &= mask - 1
            if is_single_byte or (offset >= field_offset and _is_separator(text, offset, delimiter)):
                break
        spans[np.uint64(field_count), 0] = start
        spans[np.uint64(field_count), 1] = end if is_quoted else offset
        field_count += 1
        if text[np.uint64(offset)] == LINE_FEED:
            row_ends[np.uint64(row_count)], line_numbers[np.uint64(row_count)] = field_count, row_line
            row_count += 1
            row_offset = offset = offset + 1
            row_line = line = line + 1
        else:
            offset += len(delimiter)
    return row_count, row_offset, row_line, False


def split_rows(
    chunks: Iterable[tuple[bytes, bool]],
    delimiter: str,
    file_name: str,
    *,
    skip_initial_space: bool = False,
    first_line: int = 1,
    width: int = 0,
) -> Iterator[SplitRows]:
    """Yield the rows of `chunks`, as `resolve_quoting` gives them. A quoted value may span chunks.

    Raises W2VError for a stray quote. Given the table's `width`, that includes a pair which encloses whole rows.
    """
    delimiter_bytes, remainder = np.frombuffer(delimiter.encode(), np.uint8), b""
    for chunk, parse_quotes in chunks:
        chunk = remainder + chunk
        text = copy_with_padding(chunk)
        capacity = _count_separators(text, delimiter_bytes[0])
        spans, (row_ends, line_numbers) = np.empty((capacity, 2), np.int64), np.empty((2, capacity), np.int64)
        row_count, offset, next_line, has_stray_quote = _split_rows(
            text, delimiter_bytes, parse_quotes, skip_initial_space, first_line, spans, row_ends, line_numbers
        )
        row_ends, line_numbers, remainder = row_ends[:row_count], line_numbers[:row_count], chunk[offset:]
        # With two columns, the lines of a quoted text too often have one delimiter each.
        if width > 2 and next_line - first_line > row_count and has_uniform_width(chunk, delimiter, width):
            line = line_numbers[np.argmax(np.diff(line_numbers, append=next_line) > 1)]
            raise make_quote_error(f"{file_name}, line {line}")
        if row_count:
            yield SplitRows(StringArray(text, spans[: row_ends[-1]]), row_ends, line_numbers)
        first_line = next_line
        if has_stray_quote or len(remainder) > MAX_ROW_SIZE:
            break
    if remainder:
        raise make_quote_error(f"{file_name}, line {first_line}")
