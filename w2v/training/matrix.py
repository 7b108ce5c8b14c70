"""The parameter matrix: allocation, initialization, the divergence check and extraction of the vectors."""

import mmap

import numpy as np

from w2v import system
from w2v.errors import W2VError
from w2v.model.arrays import Float32Array
from w2v.system.threads import map_in_threads
from w2v.training.row_layout import RowLayout

ROW_BATCH_SIZE = 1 << 14  # Each batch has its own random stream, so seeded models depend on this value.
MAX_ABSOLUTE_VALUE = 1e4  # Trained values are below 10.

type Vectors = tuple[Float32Array, Float32Array, Float32Array]
"""The input, output and n-gram vectors."""


class Diverged(W2VError):
    """The loss or a parameter is NaN or far out of range."""

    def __init__(self, learning_rate: float) -> None:
        super().__init__(f"training diverged, and no file was overwritten: use an --lr below {learning_rate:g}")
        self.learning_rate = learning_rate

    def __reduce__(self) -> tuple[type[Diverged], tuple[float], dict[str, object]]:
        return type(self), (self.learning_rate,), vars(self)


def allocate_zeros(row_count: int, column_count: int) -> Float32Array:
    """Return a zeroed matrix, on huge pages if available: random row access would overflow the TLB with small ones."""
    return np.ndarray((row_count, column_count), np.float32, system.allocate_memory(4 * row_count * column_count))


def randomize_inputs(matrix: Float32Array, layout: RowLayout, seed: int, thread_count: int) -> None:
    """Set the input and n-gram rows of `matrix` to small values that depend on `seed` but not on `thread_count`."""

    def randomize_batch(start: int) -> None:
        batch = matrix[start : start + ROW_BATCH_SIZE, : layout.dim]
        word_row_count = max(0, min(len(batch), 2 * layout.vocabulary_size - start))
        generator = np.random.default_rng([seed, 0, start])
        for rows in (batch[:word_row_count:2], batch[word_row_count:]):
            rows[:] = (generator.random(rows.shape, np.float32) - np.float32(0.5)) * np.float32(0.5 / layout.dim**0.5)

    list(map_in_threads(randomize_batch, range(0, layout.row_count, ROW_BATCH_SIZE), thread_count))


def check_divergence(matrix: Float32Array, learning_rate: float) -> None:
    """Raise `Diverged`, naming `learning_rate`, if `matrix` has a NaN or a value out of range."""
    if not (matrix.min() > -MAX_ABSOLUTE_VALUE and matrix.max() < MAX_ABSOLUTE_VALUE):
        raise Diverged(learning_rate)


def view_vectors(matrix: Float32Array, layout: RowLayout) -> Vectors:
    """Return the vectors in `matrix` as views, except for inputs with n-grams, which are computed."""
    values = matrix[:, : layout.dim]
    if layout.has_ngrams:
        inputs = layout.compute_input_vectors(values, np.arange(layout.vocabulary_size))
    else:
        inputs = values[layout.input_rows]
    return inputs, values[layout.output_rows], values[layout.ngram_rows]


def extract_vectors(matrix: Float32Array, layout: RowLayout, learning_rate: float, thread_count: int) -> Vectors:
    """Return contiguous copies of the vectors in `matrix`, which is unusable afterwards.

    Its pages are released batch by batch, so peak memory does not double. Raises `Diverged`.
    """
    input_view, output_view, ngram_view = views = view_vectors(matrix, layout)
    inputs, outputs, ngrams = (view if view.flags.owndata else np.empty(view.shape, np.float32) for view in views)
    row_bytes, first_ngram_row = matrix.strides[0], layout.ngram_rows.start

    def extract_batch(start: int) -> None:
        stop = start + ROW_BATCH_SIZE
        check_divergence(matrix[start:stop], learning_rate)
        word_span = slice(start // 2, stop // 2)
        ngram_span = slice(max(0, start - first_ngram_row), max(0, stop - first_ngram_row))
        inputs[word_span], outputs[word_span] = input_view[word_span], output_view[word_span]
        ngrams[ngram_span] = ngram_view[ngram_span]
        if isinstance(matrix.base, mmap.mmap):
            system.release_pages(matrix.base, start * row_bytes, ROW_BATCH_SIZE * row_bytes)

    list(map_in_threads(extract_batch, range(0, layout.row_count, ROW_BATCH_SIZE), thread_count))
    return inputs, outputs, ngrams
