"""Looks up many tokens at once by their 64-bit hashes, several times faster than a dictionary of strings.

A false match needs a collision of all 64 bits: about one lookup in 10¹³, with a million words.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from w2v.model.arrays import Int64Array
from w2v.model.subwords import HASH_MULTIPLIER
from w2v.model.vocabulary import WORD_TERMINATOR

type Hashes = NDArray[np.uint64]

_BYTE_MASKS = np.array([(1 << 8 * byte_count) - 1 for byte_count in range(9)], np.uint64)


def combine_hashes(first: Hashes, second: Hashes) -> Hashes:
    """Return a hash of each ordered pair of `first` and `second`."""
    product = (first * HASH_MULTIPLIER ^ second) * HASH_MULTIPLIER
    return product ^ product >> np.uint64(32)


def hash_spans(text: bytes, starts: Int64Array, lengths: Int64Array) -> Hashes:
    """Return the hash of each span of `text`, which is read eight bytes at a time."""
    blocks: Hashes = np.ndarray(len(text) + 1, "<u8", text + bytes(8), strides=(1,))
    hashes = combine_hashes(lengths.astype(np.uint64), blocks[starts] & _BYTE_MASKS.take(lengths, mode="clip"))
    indices, offset = np.flatnonzero(lengths > 8), 8
    while len(indices):
        remaining = lengths[indices] - offset
        masks = _BYTE_MASKS.take(remaining, mode="clip")
        hashes[indices] = combine_hashes(hashes[indices], blocks[starts[indices] + offset] & masks)
        indices, offset = indices[remaining > 8], offset + 8
    return hashes


def hash_packed_words(packed: bytes, terminator: bytes = WORD_TERMINATOR) -> Hashes:
    """Return the hash of each word of `packed`, in which the byte `terminator` follows each."""
    ends = np.flatnonzero(np.frombuffer(packed, np.uint8) == terminator[0])
    lengths = np.diff(ends, prepend=-1) - 1
    return hash_spans(packed, ends - lengths, lengths)


def hash_words(words: Sequence[str]) -> Hashes:
    """Return the hash of each of `words`. Raises `TypeError` for one that is not a string."""
    hashes = hash_packed_words("\n".join([*words, ""]).encode(errors="surrogatepass"), b"\n")
    if len(hashes) == len(words):  # Otherwise a word has a line feed.
        return hashes
    return hash_packed_words(b"".join([word.encode(errors="surrogatepass") + WORD_TERMINATOR for word in words]))


def find_token_spans(lines: str) -> tuple[bytes, Int64Array, Int64Array, Int64Array]:
    """Return `lines` encoded, the starts and ends there of the space-separated tokens, and each line's token count."""
    text = b" %b\n" % lines.encode(errors="surrogatepass")
    text_bytes = np.frombuffer(text, np.uint8)
    is_line_end = text_bytes == ord("\n")
    starts, ends = np.flatnonzero(np.diff(is_line_end | (text_bytes == ord(" ")))).reshape(-1, 2).T + 1
    return text, starts, ends, np.diff(np.searchsorted(starts, np.flatnonzero(is_line_end)), prepend=0)


def hash_lines(lines: str) -> tuple[Hashes, Int64Array]:
    """Return the hash of each space-separated token of `lines`, and each line's token count."""
    text, starts, ends, token_counts = find_token_spans(lines)
    return hash_spans(text, starts, ends - starts), token_counts


class WordTable:
    """Maps each of `hashes` to its index. They are sorted, and their high bits select where a search starts."""

    def __init__(self, hashes: Hashes) -> None:
        order, bit_count = np.argsort(hashes), len(hashes).bit_length() + 1
        self._indices, self._hashes = np.append(order, -1), np.append(hashes[order], ~np.uint64(0))
        self._shift = np.uint64(64 - bit_count)
        bucket_sizes = np.bincount((hashes >> self._shift).view(np.int64), minlength=1 << bit_count)
        self._bucket_starts = (np.cumsum(bucket_sizes) - bucket_sizes).astype(np.int32)

    def find_indices(self, hashes: Hashes) -> Int64Array:
        """Return the index of each of `hashes`, or -1."""
        slots = self._bucket_starts.take((hashes >> self._shift).view(np.int64)).astype(np.int64)
        pending = np.flatnonzero(self._hashes.take(slots) < hashes)
        while len(pending):
            slots[pending] += 1
            pending = pending[self._hashes[slots[pending]] < hashes[pending]]
        return np.where(self._hashes.take(slots) == hashes, self._indices.take(slots), -1)
