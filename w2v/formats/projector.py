"""The format of TensorFlow's Embedding Projector. The words go to a separate metadata file."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO

from w2v.errors import W2VError
from w2v.files.input import InputFile, detect_encoding
from w2v.formats.registry import ReadOptions
from w2v.formats.row_blocks import RowBlock, assemble_embeddings
from w2v.formats.selection import Selection
from w2v.formats.word2vec_text import parse_blocks, read_numbered_lines
from w2v.formats.word_lists import make_row_count_error, read_word_list
from w2v.model.embeddings import Embeddings

SAMPLE_LINE_COUNT = 10
_STARTS_WITH_FLOAT = re.compile(r"-?\d+(\.\d+(e[-+]?\d+)?|e[-+]?\d+)(\t|$)", re.IGNORECASE)


def matches_header(leading_bytes: bytes) -> bool:
    """Return whether the lines of `leading_bytes` start with a float and a tab, and so have no word or integer id."""
    encoding, mark_length = detect_encoding(leading_bytes, "utf-8")
    lines = list(filter(str.strip, leading_bytes[mark_length:].decode(encoding, "replace").splitlines()))
    return bool(lines) and all(map(_STARTS_WITH_FLOAT.match, lines[:SAMPLE_LINE_COUNT]))


def read_embeddings(file: InputFile, options: ReadOptions) -> Embeddings:
    """Read the matrix `file` and its metadata file. Raises `W2VError` if either is invalid, or they do not match."""
    words, _ = read_word_list(file, "projector", options)
    lines = read_numbered_lines(file, options.encoding)
    first_line = next(lines)
    labelled_lines = ((number, f"_\t{line}") for number, line in islice(chain([first_line], lines), options.limit))

    def read_blocks() -> Iterator[RowBlock]:
        row_count = 0
        for _, block in parse_blocks(file, labelled_lines, len(first_line[1].split())):
            if (row_count := row_count + len(block)) > len(words):
                break
            yield words[row_count - len(block) : row_count], block
        if row_count != len(words):
            raise make_row_count_error(file, "projector", len(words))

    return assemble_embeddings(file, read_blocks(), None, options)


def write_vectors(file: IO[bytes], selection: Selection) -> None:
    """Write `selection` to `file` as lines of tab-separated values. Raises `W2VError` for an empty word."""
    from w2v.formats.float_formatter import format_rows  # It builds lookup tables that readers do not need.

    if "" in selection.words:
        raise W2VError("the Projector cannot label the model's empty word: use --format parquet")

    def encode_span(span: slice) -> bytes:
        return b"".join([row[1:] + b"\n" for row in format_rows(selection.compute_block(span))]).replace(b" ", b"\t")

    selection.write_blocks(file, encode_span)
