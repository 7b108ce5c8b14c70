"""Character n-grams, hashed into buckets. Training and queries use the same hash."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from w2v.model.arrays import Float32Array, Int32Array, Int64Array

# Above the last code point, so that no character can be mistaken for a word boundary.
WORD_START, WORD_END = 0x110000, 0x110001
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
FNV_OFFSET_BASIS, FNV_PRIME = np.uint32(2166136261), np.uint32(16777619)
END_OF_SENTENCE = b"</s>"  # fastText gives this word no n-grams.
GATHER_VALUE_COUNT = 1 << 17  # The values that are copied for one sum, which should fit in the cache.


def hash_ngrams(
    words: Sequence[str], ngram_lengths: tuple[int, int], bucket_count: int
) -> tuple[Int64Array, Int32Array]:
    """Return the word index and the bucket (below `bucket_count`) of every n-gram of `words`, in word order.

    `ngram_lengths` is the inclusive range of lengths, in code points. Each word boundary counts as one.
    The buckets are fastText's, so that models can be exchanged with it.
    """
    return hash_encoded_ngrams([word.encode(errors="surrogatepass") for word in words], ngram_lengths, bucket_count)


def hash_encoded_ngrams(
    words: Sequence[bytes], ngram_lengths: tuple[int, int], bucket_count: int
) -> tuple[Int64Array, Int32Array]:
    """Like `hash_ngrams`, for `words` that need not be valid UTF-8. The hash is FNV-1a of the sign-extended bytes."""
    text = np.frombuffer(b"<%s>" % b"><".join(words) if words else b"", np.int8)
    offsets = np.flatnonzero(text >= -64)  # Of each character: UTF-8's continuation bytes are -128 to -65.
    word_ends = np.searchsorted(offsets, np.cumsum(np.fromiter(map(len, words), np.int64, len(words)) + 2))
    word_lengths = np.diff(word_ends, prepend=0)
    word_indices = np.repeat(np.arange(len(words)), word_lengths)
    remaining_lengths = word_ends[word_indices] - np.arange(len(offsets))
    if END_OF_SENTENCE in words:
        remaining_lengths[word_indices == words.index(END_OF_SENTENCE)] = 0

    # One step per byte of a character. Past its last byte, XOR with 0 and multiplication by 1 change nothing.
    byte_counts, steps = np.diff(offsets, append=len(text)), []
    for index in range(byte_counts.max(initial=0)):
        has_byte = byte_counts > index
        byte_values = text.take(offsets + index, mode="clip").astype(np.uint32) * has_byte
        steps.append((byte_values, np.where(has_byte, FNV_PRIME, np.uint32(1))))

    min_length, max_length = ngram_lengths[0], min(ngram_lengths[1], word_lengths.max(initial=0))
    buckets = np.full((len(offsets), max(0, max_length - min_length + 1)), -1, np.int32)
    hashes = np.full(len(offsets), FNV_OFFSET_BASIS)
    for length in range(1, max_length + 1):
        for byte_values, multipliers in steps:
            hashes = (hashes[: len(offsets) - length + 1] ^ byte_values[length - 1 :]) * multipliers[length - 1 :]
        if length >= min_length:
            is_ngram = remaining_lengths >= length
            if length == 1:  # A boundary alone carries no information.
                is_ngram[word_ends - word_lengths] = is_ngram[word_ends - 1] = False
            buckets[is_ngram, length - min_length] = hashes[is_ngram[: len(hashes)]] % np.uint32(bucket_count)
    return _flatten_buckets(word_indices, buckets)


def hash_format_1_ngrams(
    words: Sequence[str], ngram_lengths: tuple[int, int], bucket_count: int
) -> tuple[Int64Array, Int32Array]:
    """Like `hash_ngrams`, with the hash of the models and checkpoints of format 1."""
    word_lengths = np.fromiter(map(len, words), np.int64, len(words)) + 2
    word_ends = np.cumsum(word_lengths)
    padded_text = "".join(f" {word} " for word in words).encode("utf-32-le", "surrogatepass")
    code_points = np.frombuffer(padded_text, "<u4").astype(np.uint64)
    code_points[word_ends - word_lengths], code_points[word_ends - 1] = WORD_START, WORD_END
    word_indices = np.repeat(np.arange(len(words)), word_lengths)
    remaining_lengths = word_ends[word_indices] - np.arange(len(code_points))

    min_length, max_length = ngram_lengths
    buckets = np.full((len(code_points), max_length - min_length + 1), -1, np.int32)
    hashes = np.zeros_like(code_points)
    for length in range(1, max_length + 1):
        hashes = (hashes ^ hashes >> np.uint64(29) ^ np.roll(code_points, 1 - length)) * HASH_MULTIPLIER
        if length >= min_length:
            # A boundary alone carries no information.
            is_ngram = remaining_lengths >= length if length > 1 else code_points < WORD_START
            buckets[is_ngram, length - min_length] = (hashes[is_ngram] >> np.uint64(24)) % np.uint64(bucket_count)
    return _flatten_buckets(word_indices, buckets)


def _flatten_buckets(word_indices: Int64Array, buckets: Int32Array) -> tuple[Int64Array, Int32Array]:
    """`buckets` has a row per character and a column per length, with -1 where there is no n-gram."""
    indices = np.flatnonzero(buckets >= 0)
    return word_indices[indices // buckets.shape[1]], buckets.ravel()[indices]


NGRAM_HASHES = {"fasttext": hash_ngrams, "w2v": hash_format_1_ngrams}
"""The hash functions, by the name that a model file stores."""


def sum_bags(vectors: Float32Array, rows: NDArray[np.integer], bag_sizes: Int64Array) -> Float32Array:
    """Return the sum of each bag, which is the next `bag_sizes[i]` consecutive `rows` of `vectors`."""
    sums, starts = np.zeros((len(bag_sizes), vectors.shape[1]), np.float32), np.cumsum(bag_sizes) - bag_sizes
    for bag_size in set(bag_sizes.tolist()) - {0}:
        bags, batch_size = np.flatnonzero(bag_sizes == bag_size), GATHER_VALUE_COUNT // (bag_size * sums.shape[1]) + 1
        bag_rows = rows[starts[bags] + np.arange(bag_size)[:, None]]
        for start in range(0, len(bags), batch_size):
            sums[bags[start : start + batch_size]] = vectors[bag_rows[:, start : start + batch_size]].sum(0)
    return sums


@dataclass(frozen=True)
class Subwords:
    """The vectors of the n-gram buckets that the vocabulary uses."""

    ngram_lengths: tuple[int, int]
    bucket_count: int
    used_buckets: Int32Array
    """The bucket of each row of `vectors`, in ascending order."""
    vectors: Float32Array
    hash_name: str = "fasttext"
    """A key of `NGRAM_HASHES`."""

    def sum_ngrams(self, words: Sequence[str]) -> tuple[Float32Array, Int64Array]:
        """Return the sum of the n-gram vectors of each of `words`, and the number of n-grams to average over.

        An unused bucket counts as a zero vector, as it must in a fastText file. Format 1 omitted it from the mean.
        """
        word_indices, buckets = NGRAM_HASHES[self.hash_name](words, self.ngram_lengths, self.bucket_count)
        rows = np.searchsorted(self.used_buckets, buckets)
        is_known = np.searchsorted(self.used_buckets, buckets, "right") > rows
        known_counts = np.bincount(word_indices[is_known], minlength=len(words))
        counts = known_counts if self.hash_name == "w2v" else np.bincount(word_indices, minlength=len(words))
        return sum_bags(self.vectors, rows[is_known], known_counts), counts

    def infer_vector(self, word: str) -> Float32Array | None:
        """Return the mean n-gram vector of an out-of-vocabulary `word`, or None if it has no known n-gram."""
        vectors, has_vector = self.infer_vectors([word])
        return vectors[0] if has_vector[0] else None

    def infer_vectors(self, words: Sequence[str]) -> tuple[Float32Array, NDArray[np.bool]]:
        """Return the mean n-gram vector of each of `words`, and whether it has a known n-gram."""
        sums, counts = self.sum_ngrams(words)
        return sums / counts.clip(1).astype(np.float32)[:, None], sums.any(1)
