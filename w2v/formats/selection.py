"""The words and the matrix that an export writes."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import IO

import numpy as np

from w2v.errors import W2VError
from w2v.formats.escaping import escape_words
from w2v.formats.registry import VectorFormat
from w2v.model.arrays import Float32Array, Int64Array
from w2v.model.embeddings import Embeddings
from w2v.queries.cosine_index import normalize_rows
from w2v.queries.prediction import compute_logit_offsets
from w2v.system import get_cpu_count
from w2v.system.threads import map_in_threads

BLOCK_VALUE_COUNT = 1 << 16
MAX_THREAD_COUNT = 4  # Part of the encoding holds the GIL.
SERVING_KINDS = ("query", "item")
"""These have an extra column, so that query @ item is the logit of the vectors alone."""

logger = logging.getLogger("w2v")


class Selection:
    """The `vector_kind` matrix of `embeddings`, with unit rows if `normalize`, computed one span at a time.

    Rows are in descending order of count, as other tools expect. `vector_format` applies to `escaped_words`.
    Raises `W2VError` if the model lacks that matrix, or if normalizing would invalidate it.
    """

    def __init__(self, embeddings: Embeddings, vector_kind: str, normalize: bool, vector_format: VectorFormat) -> None:
        if vector_kind != "input" and embeddings.tree is not None:
            raise W2VError(f"--vectors {vector_kind} cannot be used with --loss hs, whose output rows are tree nodes")
        if vector_kind != "input" and embeddings.output is None:
            raise W2VError(f"--vectors {vector_kind} needs output vectors, and this model has only input vectors")
        if normalize and vector_kind in SERVING_KINDS:
            raise W2VError(f"--normalize would change the ranking that --vectors {vector_kind} preserves: omit it")
        self.embeddings, self._vector_kind = embeddings, vector_kind
        self._normalize, self._vector_format = normalize, vector_format
        self.is_unmodified = vector_kind == "input" and not normalize
        self.rows = embeddings.vocabulary.get_most_frequent_rows()
        self._logit_offsets = compute_logit_offsets(embeddings)
        self.words = list(map(embeddings.vocabulary.words.__getitem__, self.rows.tolist()))
        self.counts: Int64Array = embeddings.vocabulary.counts[self.rows]
        self.shape = len(self.rows), embeddings.dim + (vector_kind in SERVING_KINDS)

    @cached_property
    def escaped_words(self) -> list[str]:
        """`words`, percent-encoded. Items are always encoded, so that one item's name never depends on the others.

        So are the words of a separate vocabulary file, because its reader always decodes them.
        """
        always = self.embeddings.has_items or self._vector_format.vocabulary_suffix is not None
        escaped_words = escape_words(self.words, self._vector_format.unsafe_pattern, always=always)
        if changes := [pair for pair in zip(self.words, escaped_words, strict=True) if pair[0] != pair[1]]:
            word, escaped_word = changes[0]
            logger.info(f"{len(changes):,} names are percent-encoded: {word[:40]!r} is written as {escaped_word[:60]}.")
        return escaped_words

    def iterate_spans(self, value_count: int) -> Iterator[slice]:
        """Yield consecutive row spans of about `value_count` values each."""
        row_count, column_count = self.shape
        span_length = max(1, value_count // column_count)
        return (slice(start, start + span_length) for start in range(0, row_count, span_length))

    def compute_block(self, span: slice) -> Float32Array:
        """Return the rows of the matrix in `span`."""
        block = self._compute_vectors(self.rows[span])
        return normalize_rows(block) if self._normalize else block

    def write_blocks(self, file: IO[bytes], encode_span: Callable[[slice], bytes]) -> None:
        """Write the result of `encode_span` for each span to `file`, in order, encoding on several threads."""
        thread_count = min(get_cpu_count(), MAX_THREAD_COUNT)
        for data in map_in_threads(encode_span, self.iterate_spans(BLOCK_VALUE_COUNT), thread_count):
            file.write(data)

    def _compute_vectors(self, rows: Int64Array) -> Float32Array:
        embeddings = self.embeddings
        if self._vector_kind == "input":
            return embeddings.input[rows]
        if self._vector_kind == "query":
            queries = embeddings.input[rows] if embeddings.has_items else embeddings.get_query_vectors(rows)
            return np.column_stack([queries, np.ones(len(rows), np.float32)])
        assert embeddings.output is not None
        output_vectors = embeddings.output[rows]
        if self._vector_kind == "item":
            return np.column_stack([output_vectors, self._logit_offsets[rows]])
        return output_vectors + embeddings.input[rows] if self._vector_kind == "sum" else output_vectors
