"""Cuts text into chunks at token boundaries, so that threads can tokenize them independently."""

import codecs
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, Protocol, Self

import numpy as np

from w2v.corpus.id_stream import LINE_START
from w2v.corpus.tokens.file_ranges import FileRange
from w2v.corpus.tokens.hash_table import MISSING_ID, TokenHashTable, UInt32Array
from w2v.corpus.tokens.scanner import Scanner, normalize_token_array
from w2v.corpus.tokens.string_array import StringArray
from w2v.model.arrays import Int64Array
from w2v.tokenization import INFIX_MARKS, MAX_TOKEN_BYTES, is_separator

CHUNK_BYTES = 1 << 18  # A chunk, its spans and its ids should fit in one core's private cache.
SCRIPT_SAMPLE_BYTES = 1 << 14
SCRIPT_SAMPLE_INTERVAL = 128  # Chunks.
# Sequences longer than any usual word: in Han and kana, and in Thai, Lao, Myanmar and Khmer.
_UNSEGMENTED_TEXT = re.compile("[\u3040-\u30ff\u3400-\u9fff]{7,}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{20,}")

logger = logging.getLogger("w2v")


class Splitter(Protocol):
    """Tokenizes chunks, on any number of threads."""

    def split_chunk(self, chunk: Any) -> tuple[StringArray, Int64Array]:
        """Return the raw tokens of `chunk` and, for each line end, the index of the next token."""

    def count_chunk(self, chunk: Any, table: TokenHashTable) -> UInt32Array:
        """Add the raw tokens of `chunk` to `table`, and return their ids, with LINE_START set after each line end.

        The last element is a sentinel, MISSING_ID, which has LINE_START if no token follows the last line end.
        """


@dataclass(frozen=True)
class TextChunks:
    """A single-use iterable of chunks that no token spans, with the functions that tokenize them."""

    chunks: Iterator[bytes | FileRange]
    splitter: Splitter
    normalize_tokens: Callable[[StringArray], StringArray] | None = None
    """Converts raw tokens to final ones. None if they are the same."""
    has_exact_tokens: bool = False
    """Whether the input is token lists, to which no tokenizer applies."""

    @classmethod
    def from_utf8(cls, blocks: Iterable[bytes | FileRange], tokenizer: str) -> Self:
        """Chunk UTF-8 `blocks` of any size for `tokenizer`. A line feed must precede each range and end the bytes."""
        normalize_tokens = None if tokenizer == "space" else partial(normalize_token_array, tokenizer=tokenizer)
        return cls(_warn_if_unsegmented(_align_blocks(blocks, tokenizer)), Scanner(tokenizer), normalize_tokens)

    @classmethod
    def from_terminated_tokens(cls, blocks: Iterable[bytes], *, has_exact_tokens: bool = False) -> Self:
        """Chunk tokenized `blocks`, in which WORD_TERMINATOR follows each token and an empty token ends a line."""
        return cls(_concatenate_blocks(blocks, CHUNK_BYTES // 2), _TerminatedTokenSplitter(), None, has_exact_tokens)

    def __iter__(self) -> Iterator[bytes | FileRange]:
        return self.chunks


class _TerminatedTokenSplitter:
    def split_chunk(self, chunk: bytes) -> tuple[StringArray, Int64Array]:
        tokens = StringArray.from_terminated_bytes(chunk)
        is_line_end = tokens.lengths == 0
        line_ends = np.flatnonzero(is_line_end)
        return tokens[~is_line_end], line_ends - np.arange(len(line_ends))

    def count_chunk(self, chunk: bytes, table: TokenHashTable) -> UInt32Array:
        tokens, line_starts = self.split_chunk(chunk)
        ids = table.add(tokens, ids=np.full(len(tokens) + 1, MISSING_ID, np.uint32))
        ids[line_starts] |= LINE_START
        return ids


def _align_blocks(blocks: Iterable[Any], tokenizer: str) -> Iterator[bytes | FileRange]:
    for block_type, group in groupby(blocks, type):
        if block_type is FileRange:
            yield from group
        else:
            yield from _align_to_tokens(_resize_blocks(group), tokenizer)


def _concatenate_blocks(blocks: Iterable[bytes], min_size: int) -> Iterator[bytes]:
    """Join consecutive `blocks` so that each result but the last has at least `min_size` bytes."""
    pending: list[bytes] = []
    pending_size = 0
    for block in blocks:
        pending.append(block)
        pending_size += len(block)
        if pending_size >= min_size:
            yield b"".join(pending)
            pending, pending_size = [], 0
    if pending_size:
        yield b"".join(pending)


def _resize_blocks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Join short blocks and split long ones, to between one and two times CHUNK_BYTES."""
    for block in _concatenate_blocks(blocks, CHUNK_BYTES):
        step = -(-len(block) // max(len(block) // CHUNK_BYTES, 1))
        yield from (block[start : start + step] for start in range(0, len(block), step))


def _warn_if_unsegmented(blocks: Iterable[bytes | FileRange]) -> Iterator[bytes | FileRange]:
    has_warned = False
    for index, block in enumerate(blocks):
        if not has_warned and index % SCRIPT_SAMPLE_INTERVAL == 0:
            data = block if isinstance(block, bytes) else block.plain_file.read_bytes(block.start, SCRIPT_SAMPLE_BYTES)
            sample = data[:SCRIPT_SAMPLE_BYTES].decode(errors="ignore")
            if 4 * sum(map(len, _UNSEGMENTED_TEXT.findall(sample))) > len(sample):
                has_warned = True
                logger.warning(
                    "The corpus appears to be Chinese, Japanese, Thai or another script without spaces, so whole "
                    "clauses will count as words: pipe it through a word segmenter first."
                )
        yield block


def _align_to_tokens(blocks: Iterable[bytes], tokenizer: str) -> Iterator[bytes]:
    """Move each block's incomplete last token to the next block, and translate CRLF and CR to LF."""
    remainder, ends_with_return = b"", False
    for block in blocks:
        block, ends_with_return = block.removeprefix(b"\n" * ends_with_return), block.endswith(b"\r")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        boundary = max(block.rfind(b" ", -MAX_TOKEN_BYTES), block.rfind(b"\n", -MAX_TOKEN_BYTES)) + 1
        if boundary:
            chunk, remainder = remainder + memoryview(block)[:boundary], block[boundary:]
        else:
            chunk, remainder = _split_before_last_token(remainder + block, tokenizer)
        if chunk:
            yield chunk


def _split_before_last_token(data: bytes, tokenizer: str) -> tuple[bytes, bytes]:
    """Split `data` after its last separator. An overlong last token is truncated to a length that is still skipped."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    text = decoder.decode(data)
    head = text.rstrip("".join(character for character in set(text) if not is_separator(character, tokenizer)))
    incomplete_character, _ = decoder.getstate()
    tail = text[len(head) :]
    if not any(mark in tail for mark in INFIX_MARKS):  # With one, the tail may be several tokens.
        tail = tail[:-1][:MAX_TOKEN_BYTES] + tail[-1:]
    return head.encode(), tail.encode() + incomplete_character
