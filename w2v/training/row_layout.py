"""The assignment of vectors to rows of the parameter matrix.

Word w has its input vector in row 2w and its output vector in row 2w + 1, so both rows of the most frequent words
come first. The n-gram rows follow the word rows.
"""

import numpy as np
from numpy.typing import NDArray

from w2v.jit.compiler import kernel
from w2v.model.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from w2v.model.ranges import concatenate_ranges
from w2v.model.subwords import NGRAM_HASHES
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings

WORD_BATCH_SIZE = 1 << 16


class RowLayout:
    """The rows for `vocabulary` and its n-grams, and for the `initial_buckets` of an --init model."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings, initial_buckets: Int32Array | None = None) -> None:
        self.vocabulary_size, self.dim = len(vocabulary), settings.dim
        word_row_count = 2 * self.vocabulary_size
        self.input_rows, self.output_rows = slice(0, word_row_count, 2), slice(1, word_row_count, 2)
        self.ngram_rows = slice(word_row_count, None)
        self.buckets = np.empty(0, np.int32)
        """The hash bucket of each n-gram row, ascending."""
        self.bag_starts = np.arange(self.vocabulary_size + 1)
        self.bag_rows = 2 * np.arange(self.vocabulary_size, dtype=np.int32)
        """Word w's input is the mean of the rows `bag_rows[bag_starts[w] : bag_starts[w + 1]]`, its own first."""
        if settings.subwords:
            self._add_ngrams(vocabulary.words, settings, initial_buckets)
        self.has_ngrams = len(self.buckets) > 0
        self.row_count = word_row_count + len(self.buckets)

    def _add_ngrams(self, words: list[str], settings: Settings, initial_buckets: Int32Array | None) -> None:
        assert settings.subwords
        ngram_counts, bucket_batches = [], []
        for start in range(0, len(words), WORD_BATCH_SIZE):
            batch = words[start : start + WORD_BATCH_SIZE]
            word_indices, buckets = NGRAM_HASHES[settings.ngram_hash](batch, settings.subwords, settings.buckets)
            ngram_counts.append(np.bincount(word_indices, minlength=len(batch)))
            bucket_batches.append(buckets)
        if initial_buckets is not None:
            bucket_batches.append(initial_buckets)
        self.buckets, bucket_indices = np.unique(np.concatenate(bucket_batches), return_inverse=True)
        ngram_starts = np.cumsum(np.concatenate([[0], *ngram_counts]))
        ngram_rows = self.ngram_rows.start + bucket_indices[: ngram_starts[-1]]
        self.bag_rows = np.insert(ngram_rows, ngram_starts[:-1], self.bag_rows).astype(np.int32)
        self.bag_starts += ngram_starts

    def get_bags(self, word_ids: NDArray[np.integer]) -> tuple[Int64Array, Int32Array]:
        """Return `(starts, rows)`, where `rows[starts[i] : starts[i + 1]]` are the input rows of `word_ids[i]`."""
        source_starts = self.bag_starts[word_ids]
        starts = np.concatenate([[0], np.cumsum(self.bag_starts[word_ids + 1] - source_starts)])
        return starts, self.bag_rows[concatenate_ranges(source_starts, np.diff(starts))]

    def sum_by_input_row(self, word_values: Float64Array) -> Float64Array:
        """Return, for each row, the sum of `word_values` over the words whose bags contain it."""
        return np.bincount(self.bag_rows, np.repeat(word_values, np.diff(self.bag_starts)), self.row_count)

    def compute_input_vectors(self, values: Float32Array, word_ids: NDArray[np.integer]) -> Float32Array:
        """Return the mean of the bag of each of `word_ids`, from the unpadded matrix `values`."""
        if not self.has_ngrams:
            return values[self.input_rows][word_ids]
        vectors = np.zeros((len(word_ids), self.dim), np.float32)
        _average_bags(values, self.bag_starts, self.bag_rows, word_ids.astype(np.int64, copy=False), vectors)
        return vectors


@kernel
def _average_bags(
    values: Float32Array, bag_starts: Int64Array, bag_rows: Int32Array, word_ids: Int64Array, vectors: Float32Array
) -> None:
    """Add to `vectors[i]` the mean of the rows of `values` in the bag of `word_ids[i]`."""
    for index, word_id in enumerate(word_ids):
        rows = bag_rows[bag_starts[word_id] : bag_starts[word_id + 1]]
        weight = np.float32(1 / len(rows))
        for row in rows:
            for column in range(vectors.shape[1]):
                vectors[index, column] += weight * values[row, column]
