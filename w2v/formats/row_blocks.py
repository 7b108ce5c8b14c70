"""Shared by the readers: the `ROWS DIM` header, the validation of words, and the assembly of row blocks."""

import codecs
import logging
import re
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

import numpy as np

from w2v.errors import W2VError
from w2v.files.input import InputFile
from w2v.formats.registry import ReadOptions
from w2v.model.arrays import Float32Array, Int64Array
from w2v.model.embeddings import Embeddings
from w2v.model.vocabulary import Vocabulary
from w2v.settings import MAX_VOCABULARY_SIZE
from w2v.system import require_memory

type RowBlock = tuple[list[str], Float32Array]

MAX_DIM = 100_000
BLOCK_VALUE_COUNT = 1 << 18
HEADER_PATTERN = r"[ \t]*([0-9]{1,30})[ \t]+([0-9]{1,30})[ \t\r]*"
HEADER_LINE = re.compile(HEADER_PATTERN.encode() + b"\n")
MIN_TRUNCATED_WORD_BYTES = 48  # The C tools cut words at about 50, 60 or 100 bytes.
MIN_VALID_WORD_RATIO = 10  # In another encoding, few non-ASCII words are valid UTF-8 by accident.
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")

logger = logging.getLogger("w2v")


def parse_header(file: InputFile, header: re.Match[str] | re.Match[bytes], limit: int | None) -> tuple[int, int]:
    """Return the row count and dimension from the `header` of `file`.

    Raises `W2VError` if either is out of range, or if the first `limit` rows would not fit in memory.
    """
    row_count, dim = int(header[1]), int(header[2])
    if row_count > MAX_VOCABULARY_SIZE or not 0 < dim <= MAX_DIM:
        raise W2VError(
            f"{file} has a corrupt header: it declares {row_count:,} rows of {dim:,} values, "
            f"and the limits are {MAX_VOCABULARY_SIZE:,} and {MAX_DIM:,}"
        )
    size_bytes = 4 * dim * min(row_count, limit or row_count)
    require_memory(size_bytes, f"the {row_count:,} rows of {file}", "read fewer with --limit")
    return row_count, dim


def assemble_embeddings(
    file: InputFile,
    blocks: Iterable[RowBlock],
    declared_row_count: int | None,
    options: ReadOptions,
    counts: Sequence[int] | None = None,
) -> Embeddings:
    """Concatenate the `blocks` of `file`, with any `counts`, and keep the rows that `select_words` returns.

    Raises `W2VError` for a non-finite value, or if the number of rows is zero or differs from `declared_row_count`.
    """
    # A bytearray grows without a second copy, and by the rows actually read, whatever the header declares.
    words: list[str] = []
    buffer = bytearray()
    for block_words, block in blocks:
        if options.limit:
            block_words, block = block_words[: options.limit - len(words)], block[: options.limit - len(words)]
        if declared_row_count is not None and len(words) + len(block_words) > declared_row_count:
            raise W2VError(f"{file} has more rows than the {declared_row_count:,} in its header: correct the header")
        if not (is_finite := np.isfinite(block).all(1)).all():
            index = int(is_finite.argmin())
            raise W2VError(
                f"{file}: row {len(words) + index + 1:,}, for {block_words[index][:80]!r}, has a non-finite value"
            )
        words += block_words
        buffer += block.data
        if len(words) == options.limit:
            break
    if declared_row_count is not None and len(words) < declared_row_count and len(words) != options.limit:
        raise W2VError(
            f"{file} is truncated at row {len(words) + 1:,} of the {declared_row_count:,} in its header: copy it again"
        )
    if not words:
        raise W2VError(f"{file} contains no vectors")

    vectors = np.frombuffer(buffer, np.float32).reshape(len(words), -1)
    words, rows = select_words(file, words, options)
    vocabulary = Vocabulary.from_words(words, None if counts is None else np.asarray(counts)[rows])
    return Embeddings(vocabulary, vectors if len(rows) == len(vectors) else vectors[rows])


def decode_words(file: InputFile, raw_words: Iterable[bytes], encoding: str) -> list[str]:
    """Decode the `raw_words` of `file`, with surrogates for invalid bytes. Raises `W2VError` for a bad `encoding`."""
    try:
        return [raw_word.decode(encoding, "surrogateescape") for raw_word in raw_words]
    except UnicodeError, LookupError:
        raise W2VError(f"--encoding must be the text encoding of the words in {file}, not {encoding!r}") from None


def select_words(file: InputFile, words: list[str], options: ReadOptions) -> tuple[list[str], Int64Array]:
    """Return the distinct valid `words` of `file`, unescaped if `options` say so, and the first row of each.

    Raises `W2VError` if the words that have surrogates show that `file` is not in `options.encoding`.
    """
    rows = np.arange(len(words))
    if _UNDECODED_BYTE.search("".join(words)):
        rows = np.delete(rows, _find_damaged_rows(file, words, options.encoding))
        words = [words[row] for row in rows.tolist()]
    if options.unescape:
        words = [unquote(word) for word in words]
    if duplicate_count := len(words) - len(set(words)):
        logger.warning(f"{file}: {duplicate_count:,} rows repeat a word; its first row is used.")
        first_rows: dict[str, int] = {}
        for row, word in zip(rows.tolist(), words, strict=True):
            first_rows.setdefault(word, row)
        words, rows = list(first_rows), np.array(list(first_rows.values()))
    return words, rows


def _find_damaged_rows(file: InputFile, words: list[str], encoding: str) -> list[int]:
    """Invalid words are damaged, not in another encoding, if all were truncated or they are a small minority."""
    rows = [row for row, word in enumerate(words) if _UNDECODED_BYTE.search(word)]
    foreign_rows = [row for row in rows if not _is_truncated(words[row])]
    valid_count = sum(not word.isascii() for word in words) - len(rows)
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    if not is_utf8 or valid_count < MIN_VALID_WORD_RATIO * len(foreign_rows) or len(rows) == len(words):
        raise W2VError(
            f"{file}: the word in row {(foreign_rows or rows)[0] + 1:,} is not valid {encoding}: "
            "give the file's encoding with --encoding, such as cp1252"
        )
    others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
    logger.warning(f"{file}: skipped row {rows[0] + 1:,}{others}, whose word is truncated or is not valid UTF-8.")
    return rows


def _is_truncated(word: str) -> bool:
    raw_word, decoder = word.encode(errors="surrogateescape"), codecs.getincrementaldecoder("utf-8")("replace")
    return len(raw_word) >= MIN_TRUNCATED_WORD_BYTES and "\ufffd" not in decoder.decode(raw_word)
