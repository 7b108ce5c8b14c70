"""word2vec's binary format: a `ROWS DIM` line, then rows of a word, a space, floats and an optional line feed."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from w2v.errors import W2VError
from w2v.files.input import InputFile
from w2v.formats.registry import ReadOptions
from w2v.formats.row_blocks import (
    BLOCK_VALUE_COUNT,
    HEADER_LINE,
    RowBlock,
    assemble_embeddings,
    decode_words,
    parse_header,
)
from w2v.formats.selection import Selection
from w2v.formats.word2vec_text import WHITESPACE, count_trailing_numbers
from w2v.model.embeddings import Embeddings

MAX_WORD_BYTES = 1 << 16
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def matches_header(leading_bytes: bytes) -> bool:
    """Return whether `leading_bytes` has a header, then rows that do not end in decimals and contain non-text bytes."""
    if not (header := HEADER_LINE.match(leading_bytes)):
        return False
    body, dim = leading_bytes[header.end() :], int(header[2])
    # Raw floats can resemble one or two decimals by accident, so three rows are tested if they are short.
    first_rows = [row.decode("latin-1").rstrip(WHITESPACE) for row in body.split(b"\n", 9)[:9] if row.strip()]
    if all(count_trailing_numbers(row) >= min(dim, 3) for row in first_rows[: 1 if dim >= 3 else 3]):
        return False
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return bool(_CONTROL_CHARACTER.search(body)) or "\ufffd" in decoder.decode(body)


def read_embeddings(file: InputFile, options: ReadOptions) -> Embeddings:
    """Read a `file` that passes `matches_header`. Raises `W2VError` if it is corrupt or not in `options.encoding`."""
    with file.open_binary() as stream:
        header = HEADER_LINE.match(stream.readline())
        assert header is not None
        row_count, dim = parse_header(file, header, options.limit)
        return assemble_embeddings(file, _read_blocks(file, stream, dim, options.encoding), row_count, options)


def write_vectors(file: IO[bytes], selection: Selection) -> None:
    """Write the header and the rows of `selection` to `file`."""
    words = selection.escaped_words

    def encode_span(span: slice) -> bytes:
        rows = zip(words[span], selection.compute_block(span), strict=True)
        return b"".join([b"%s %s\n" % (word.encode(), vector.tobytes()) for word, vector in rows])

    file.write(b"%d %d\n" % selection.shape)
    selection.write_blocks(file, encode_span)


def _read_blocks(file: InputFile, stream: IO[bytes], dim: int, encoding: str) -> Iterator[RowBlock]:
    vector_bytes, row_count, remainder = 4 * dim, 0, b""
    while len(remainder) <= MAX_WORD_BYTES + vector_bytes and (chunk := stream.read(4 * BLOCK_VALUE_COUNT)):
        data, offset, raw_words, raw_vectors = remainder + chunk, 0, [], []
        while 0 < (vector_start := data.find(b" ", offset) + 1) <= len(data) - vector_bytes:
            raw_words.append(data[offset : vector_start - 1].lstrip(b"\n"))
            offset = vector_start + vector_bytes
            raw_vectors.append(data[vector_start:offset])
        remainder = data[offset:]
        vectors = np.frombuffer(b"".join(raw_vectors), "<f4").reshape(-1, dim)
        yield decode_words(file, raw_words, encoding), vectors
        row_count += len(raw_words)
    if remainder.strip():
        raise W2VError(f"{file} is truncated or corrupt at row {row_count + 1:,}: copy it again")
