"""The reader of --format text: files, a table column, strings or token lists."""

import logging
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np

from w2v.corpus.source import FileSource, IterableSource, Source, TableSource
from w2v.corpus.tokens.chunking import TextChunks
from w2v.corpus.tokens.counted_text import CountedText
from w2v.corpus.tokens.file_ranges import FileRange, PlainFile
from w2v.corpus.tokens.patterns import match_blocks
from w2v.corpus.tokens.python_lists import encode_values
from w2v.errors import W2VError
from w2v.files.content_types import BINARY, HEADER_BYTES, TABLE, TABLE_FILE_NAME, TEXT, ContentType, detect_content_type
from w2v.files.input import InputFile, read_decoded_chunks, read_utf8_chunks
from w2v.files.json_arrays import read_json_array
from w2v.model.vocabulary import WORD_TERMINATOR
from w2v.settings import Settings
from w2v.tokenization import compile_pattern

MAX_RANGE_BYTES = 1 << 20  # Threads take the GIL a few times for each range.
MEMORY_PER_RANGE_BYTE = 64  # If all tokens of a range are distinct, a hash table grows by up to this much.
TOKEN_BATCH_SIZE = 1 << 14

_SURROGATE = re.compile("[\ud800-\udfff]")
_ROWS_TO_LINES = bytes.maketrans(b"\r\n" + WORD_TERMINATOR, b"  \n")
_FILE_NAME = re.compile(r".{1,4096}\.\w{1,8}")
_JSON_FILE_NAME = re.compile(r".*\.json(\.(gz|bz2|xz|zst))?", re.IGNORECASE)
_CONTENT_HINTS = {
    "table": "select its text with --column, or use --format events or baskets",
    "markup": "extract its text first",
    "output": "remove it from the corpus",
    "archive": "pass the path of the archive",
    "binary": "extract its text first",
}

logger = logging.getLogger("w2v")


def read_text(source: Source, settings: Settings) -> CountedText:
    """Tokenize and count `source`. Raises W2VError if it cannot be read as text."""
    return CountedText(read_chunks(source, settings), settings)


def read_chunks(source: Source, settings: Settings) -> TextChunks:
    """Return the text of `source`, or of its `settings.column`, as lazily read chunks.

    Raises W2VError, possibly during iteration, if it cannot be read as text.
    """
    match source:
        case FileSource(tables) | TableSource(tables) if settings.column:
            return _read_column(tables, settings.column, settings)
        case FileSource(files) if all(_is_json_array(file, settings) for file in files):
            arrays = (read_json_array(file, settings.encoding, settings.encoding_errors) for file in files)
            return _chunk_items(chain.from_iterable(arrays), settings)
        case FileSource(files):
            if table_file := next((file for file in files if TABLE_FILE_NAME.fullmatch(file.name)), None):
                raise _make_content_error(table_file, TABLE)
            range_bytes = min(MAX_RANGE_BYTES, settings.memory // settings.thread_count // MEMORY_PER_RANGE_BYTE)
            blocks = chain.from_iterable(_read_file(file, settings, range_bytes) for file in files)
            return _chunk_blocks(blocks, settings)
        case TableSource():
            raise W2VError("the corpus is a table: select its text with --column, or use --format events")
        case IterableSource(items) if settings.column:
            return _chunk_items(_select_field(items, settings.column), settings)
        case IterableSource(items):
            return _chunk_items(items, settings)


def _chunk_blocks(blocks: Iterable[Any], settings: Settings) -> TextChunks:
    """Chunk `blocks` of UTF-8 text for the tokenizer of `settings`."""
    tokenizer = settings.effective_tokenizer
    if pattern := compile_pattern(tokenizer):
        return TextChunks.from_terminated_tokens(match_blocks(blocks, pattern, tokenizer))
    return TextChunks.from_utf8(blocks, tokenizer)


def _chunk_items(items: Iterable[Any], settings: Settings) -> TextChunks:
    """Chunk `items`, which are all strings or all token lists, apart from missing values."""
    numbered_items = ((number, item) for number, item in enumerate(items, 1) if not _is_missing(item))
    first_entry = next(numbered_items, None)
    entries = chain([first_entry] if first_entry else [], numbered_items)
    if first_entry and not isinstance(first_entry[1], str):
        return TextChunks.from_terminated_tokens(_encode_token_lists(entries), has_exact_tokens=True)
    if first_entry and _FILE_NAME.fullmatch(first_entry[1]) and os.path.isfile(first_entry[1]):  # noqa: PTH113
        logger.warning(f"Reading the name {first_entry[1]!r} as text: to read the files, pass a list of their paths.")
    return _chunk_blocks(_encode_strings(entries), settings)


def _is_json_array(file: InputFile, settings: Settings) -> bool:
    if not _JSON_FILE_NAME.fullmatch(file.name) or not file.origin.is_file():
        return False
    return next(read_decoded_chunks(file, settings.encoding, settings.encoding_errors), "").lstrip().startswith("[")


def _check_content(file: InputFile, settings: Settings, first_bytes: bytes) -> None:
    """Raise W2VError unless `file` is plain text. A pipe may have any format that is text, with a warning."""
    header = first_bytes[:HEADER_BYTES]
    content_type = detect_content_type("", header)
    if content_type is TEXT or (content_type is BINARY and _may_be_text(header, settings)):
        return
    if not file.is_pipe or content_type.category in ("archive", "binary"):
        raise _make_content_error(file, content_type)
    logger.warning(f"Reading {file} as plain text, although it is {content_type.description}.")


def _may_be_text(header: bytes, settings: Settings) -> bool:
    """Control characters make text look like binary data, and so do some encodings."""
    is_strict_utf8 = (settings.encoding, settings.encoding_errors) == ("utf-8", "strict")
    return not is_strict_utf8 or b"\0" not in header or "\ufffd" not in header.decode(errors="replace")[:-1]


def _make_content_error(file: InputFile, content_type: ContentType) -> W2VError:
    message = f"{file} is {content_type.description}: {_CONTENT_HINTS[content_type.category]}"
    is_text = content_type.category not in ("archive", "binary")
    return W2VError(message + "; to read it as plain text, pipe it to standard input" * is_text)


def _read_file(file: InputFile, settings: Settings, range_bytes: int) -> Iterator[bytes | FileRange]:
    """Yield the text of `file` as UTF-8 with a final line feed, or as ranges of `range_bytes` for threads to read."""
    tokenizer = settings.effective_tokenizer
    check_header = None if file.is_known_text else partial(_check_content, file, settings)
    with closing(read_utf8_chunks(file, settings.encoding, settings.encoding_errors, check_header)) as chunks:
        blocks = filter(None, chunks)
        block = next(blocks, b"")
        if block[:200].count(0) > 2:
            raise W2VError(
                f"{file} starts with NUL characters, so it is not {settings.encoding} text: "
                "specify its encoding with --encoding, such as utf-16-le"
            )
        is_large = file.path and file.path.stat().st_size > range_bytes
        if is_large and not compile_pattern(tokenizer) and file.is_plain_utf8(settings.encoding):
            yield from PlainFile(file, settings.encoding_errors).iter_ranges(range_bytes, tokenizer)
        elif block:
            for next_block in blocks:
                yield block
                block = next_block
            yield block if block.endswith(b"\n") else block + b"\n"


def _read_column(tables: Iterable[Any], column: str, settings: Settings) -> TextChunks:
    """Chunk each row's text as one line, or its token list."""
    from w2v.corpus.tables.text_column import iter_column_batches

    batches = iter_column_batches(tables, column, settings)
    first_batches = list(islice(batches, 1))
    blocks = (batch.values.to_bytes() for batch in chain(first_batches, batches))
    if any(batch.has_lists for batch in first_batches):
        return TextChunks.from_terminated_tokens(blocks, has_exact_tokens=True)
    return _chunk_blocks((block.translate(_ROWS_TO_LINES) for block in blocks), settings)


def _select_field(records: Iterable[Any], column: str) -> Iterator[Any]:
    """Yield the value of `column` in each of the mappings `records`, with text on one line."""
    for item_number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise W2VError("--column needs files, a table, or an iterable of dicts: omit it for other iterables")
        if column not in record:
            raise W2VError(f"item {item_number:,} of the corpus has no key {column!r}: its keys are {[*record]!r:.200}")
        yield _join_lines(record[column])


def _join_lines(value: Any) -> Any:
    return value.replace("\n", " ").replace("\r", " ") if isinstance(value, str) else value


def _is_missing(value: object) -> bool:
    """Return whether `value` is None, NaN, or the NA of pandas."""
    return value is None or (isinstance(value, float) and value != value) or type(value).__name__ == "NAType"


def _encode_strings(numbered_strings: Iterable[tuple[int, object]]) -> Iterator[bytes]:
    for item_number, text in numbered_strings:
        if not isinstance(text, str):
            raise _make_item_error(item_number, text)
        try:
            yield text.encode() if text.endswith("\n") else text.encode() + b"\n"
        except UnicodeEncodeError as error:
            excerpt = text[max(error.start - 30, 0) : error.end]
            raise W2VError(f"the corpus contains a lone surrogate in {excerpt!r}: remove it") from None


def _encode_token_lists(numbered_lists: Iterable[tuple[int, Any]]) -> Iterator[bytes]:
    """Yield each list's non-empty tokens, then an empty one, with WORD_TERMINATOR after each."""
    values: list[Any] = []
    line_ends: list[int] = []
    item_numbers: list[int] = []
    for item_number, tokens in numbered_lists:
        if type(tokens) is np.ndarray and tokens.ndim:
            tokens = tokens.tolist()
        elif type(tokens) is not list and (
            isinstance(tokens, str | bytes | Mapping) or not isinstance(tokens, Iterable)
        ):
            raise _make_item_error(item_number, tokens)
        values.extend(tokens)
        line_ends.append(len(values))
        item_numbers.append(item_number)
        if len(values) + len(line_ends) >= TOKEN_BATCH_SIZE:
            yield _encode_batch(values, line_ends, item_numbers)
            values, line_ends, item_numbers = [], [], []
    yield _encode_batch(values, line_ends, item_numbers)


def _encode_batch(values: list[Any], line_ends: list[int], item_numbers: list[int]) -> bytes:
    """Encode the concatenated token lists `values`, each of which has one of `line_ends` and of `item_numbers`."""
    try:
        if not all(map(_is_token_type, set(map(type, values)))) and not all(map(_is_token, values)):
            raise ValueError
        tokens = encode_values(values)
    except ValueError:  # Also a lone surrogate.
        line_index = bisect_right(line_ends, list(map(_is_token, values)).index(False))
        line = values[[0, *line_ends][line_index] : line_ends[line_index]]
        raise _make_item_error(item_numbers[line_index], line) from None
    return tokens.to_lines(np.array(line_ends, np.int64), tokens.lengths == 0)


def _is_token_type(value_type: type) -> bool:
    return issubclass(value_type, str | Integral) and value_type is not bool


def _is_token(value: object) -> bool:
    return not _SURROGATE.search(value) if isinstance(value, str) else _is_token_type(type(value)) or _is_missing(value)


def _make_item_error(item_number: int, item: object) -> W2VError:
    if isinstance(item, Mapping):
        hint = f"select its text with --column; its keys are {[*item]!r:.200}"
    elif isinstance(item, os.PathLike):
        hint = "to read files, pass a list of paths"
    else:
        hint = "pass only strings, or only lists of strings or integers"
    return W2VError(f"item {item_number:,} of the corpus is {item!r:.60}: {hint}")
