"""Joins known phrases in tokenized text, and converts text to and from that form.

Tokenized text is a sequence of byte chunks in which WORD_TERMINATOR follows each token and an empty token ends a line.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from w2v.corpus.tokens.chunking import TextChunks
from w2v.corpus.tokens.counted_text import log_skipped_tokens
from w2v.corpus.tokens.file_ranges import FileRange
from w2v.corpus.tokens.hash_table import TokenIndex
from w2v.corpus.tokens.separators import LINE_FEED, SPACE, UNDERSCORE
from w2v.corpus.tokens.string_array import PADDING_BYTES, StringArray
from w2v.model.arrays import Int64Array, UInt8Array
from w2v.model.vocabulary import WORD_TERMINATOR
from w2v.system.threads import map_in_threads
from w2v.tokenization import MAX_TOKEN_BYTES

PHRASE_SEPARATOR = b"\xfe"  # Between the tokens of a lookup key. Like WORD_TERMINATOR, it never occurs in UTF-8.


def tokenize_chunks(chunks: TextChunks, thread_count: int) -> Iterator[bytes]:
    """Yield `chunks` as tokenized text, without overlong tokens, using `thread_count` threads."""

    def tokenize_chunk(chunk: bytes | FileRange) -> tuple[bytes, int]:
        tokens, line_starts = chunks.splitter.split_chunk(chunk)
        is_overlong = tokens.lengths > MAX_TOKEN_BYTES
        if chunks.normalize_tokens:
            tokens = chunks.normalize_tokens(tokens)
        return tokens.to_lines(line_starts, is_overlong | (tokens.lengths == 0)), int(is_overlong.sum())

    skipped_count = 0
    for chunk, overlong_count in map_in_threads(tokenize_chunk, chunks, thread_count):
        skipped_count += overlong_count
        yield chunk
    log_skipped_tokens(skipped_count)


class OverlappingChunk(NamedTuple):
    """A chunk of tokenized text, with the numbers of bytes that it shares with the previous and the next chunk."""

    data: bytes
    start_overlap: int
    end_overlap: int


class Connectors:
    """The `words`, such as "of", that may occur inside a phrase but not at its ends. Others are content tokens."""

    def __init__(self, words: Collection[str]) -> None:
        self._words = {word.encode() for word in words}
        self.token_index = TokenIndex(StringArray.from_terminated_bytes(WORD_TERMINATOR.join([*self._words, b""])))

    def find_content_tokens(self, tokens: StringArray) -> tuple[Int64Array, StringArray]:
        """Return the indices of the content tokens among `tokens`, line ends included, and those tokens."""
        if not self._words:
            return np.arange(len(tokens)), tokens
        indices = np.flatnonzero(self.token_index.find_indices(tokens) < 0)
        return indices, tokens[indices]

    def overlap_chunks(self, text: Iterable[bytes]) -> Iterator[OverlappingChunk]:
        """Prefix each chunk of `text` with the end of the previous one, so that every pair is within one chunk."""
        overlap = b""
        for chunk in text:
            data, start_overlap = overlap + chunk, len(overlap)
            overlap = self._find_overlap(data)
            yield OverlappingChunk(data, start_overlap, len(overlap))

    def _find_overlap(self, chunk: bytes) -> bytes:
        """Return the last content token and the connectors after it, if they could start a phrase."""
        end = len(chunk) - 1
        while end >= max(len(chunk) - MAX_TOKEN_BYTES, 0):
            start = chunk.rfind(WORD_TERMINATOR, 0, end) + 1
            if chunk[start:end] not in self._words:
                return chunk[start:] if start < end else b""
            end = start - 1
        return b""


def _replace_terminators(buffer: UInt8Array, replacement: int) -> UInt8Array:
    return buffer ^ (buffer == WORD_TERMINATOR[0]).view(np.uint8) * np.uint8(WORD_TERMINATOR[0] ^ replacement)


def make_pairs(content_tokens: StringArray, separator: int) -> StringArray:
    """Return the text from each of `content_tokens` through the next, with the byte `separator` between tokens."""
    spans = content_tokens.spans[1:].copy()
    spans[:, 0] = content_tokens.spans[:-1, 0]
    return StringArray(_replace_terminators(content_tokens.buffer, separator), spans)


def join_phrases(
    text: Iterable[bytes], phrases: Iterable[tuple[str, ...]], connectors: Connectors, thread_count: int
) -> Iterator[bytes]:
    """Yield the tokenized `text` with each of `phrases` joined by underscores.

    Matching is greedy from left to right: a token that ends one phrase does not start another.
    """
    keys = b"".join(PHRASE_SEPARATOR.join(map(str.encode, phrase)) + WORD_TERMINATOR for phrase in phrases)
    phrase_index = TokenIndex(StringArray.from_terminated_bytes(keys))

    def match_chunk(chunk: OverlappingChunk) -> tuple[StringArray, Int64Array, Int64Array, int]:
        tokens = StringArray.from_terminated_bytes(chunk.data)
        content_indices, content_tokens = connectors.find_content_tokens(tokens)
        matches = np.flatnonzero(phrase_index.find_indices(make_pairs(content_tokens, PHRASE_SEPARATOR[0])) >= 0)
        return tokens, content_indices, matches, chunk.end_overlap

    emitted_bytes = 0  # The start of this chunk that was yielded with the previous one, because it ended a phrase.
    results = map_in_threads(match_chunk, connectors.overlap_chunks(text), thread_count)
    for tokens, content_indices, matches, end_overlap in results:
        matches = matches[matches > 0] if emitted_bytes else matches
        # Consecutive matches share a token, so keep every second match of each consecutive sequence.
        sequence_starts = np.maximum.accumulate(np.where(np.diff(matches, prepend=-2) > 1, matches, 0))
        matches = matches[(matches - sequence_starts) % 2 == 0]
        indices, last_indices = content_indices[matches], content_indices[matches + 1]
        while len(indices):
            tokens.buffer[tokens.spans[indices, 1]] = UNDERSCORE
            has_more = indices + 1 < last_indices
            indices, last_indices = indices[has_more] + 1, last_indices[has_more]
        if len(matches):
            ends_with_phrase = matches[-1] + 2 == len(content_indices)
        else:
            ends_with_phrase = emitted_bytes > 0 and len(content_indices) == 1
        deferred_bytes = 0 if ends_with_phrase else end_overlap
        yield tokens.buffer[emitted_bytes : -PADDING_BYTES - deferred_bytes].tobytes()
        emitted_bytes = end_overlap - deferred_bytes


def to_plain_text(text: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the tokenized `text` as chunks of UTF-8, with a space between tokens."""
    pending_separator = b""
    for chunk in filter(None, text):
        buffer = np.frombuffer(chunk, np.uint8)
        line_ends = np.flatnonzero((buffer == WORD_TERMINATOR[0]) & np.r_[True, buffer[:-1] == WORD_TERMINATOR[0]])
        output = _replace_terminators(buffer, SPACE)
        output[line_ends] = LINE_FEED
        # Remove the spaces before line ends. The chunk's last space is deferred, since a line end may follow it.
        trailing_offsets = np.r_[line_ends[line_ends > 0] - 1, len(output) - 1]
        trimmed = np.delete(output, trailing_offsets[output[trailing_offsets] == SPACE])
        yield pending_separator * (chunk[0] != WORD_TERMINATOR[0]) + trimmed.data
        pending_separator = b" " if output[-1] == SPACE else b""


def to_token_lists(text: Iterable[bytes]) -> Iterator[list[str]]:
    """Yield the tokens of each line of the tokenized `text`."""
    line: list[str] = []
    for chunk in text:
        for token in chunk.split(WORD_TERMINATOR)[:-1]:
            if token:
                line.append(token.decode())
            else:
                yield line
                line = []
