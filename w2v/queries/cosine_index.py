"""Exact top-k search, computed one tile of scores at a time to bound memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from w2v.model.arrays import Float32Array, Int64Array
from w2v.model.lazy_matrix import LazyMatrix, get_thread_count
from w2v.system.threads import map_in_threads

type Ranking = tuple[Int64Array, Float32Array]
"""Rows and their scores, in descending order of score."""
type SpanScorer = Callable[[slice], Float32Array]
"""Maps a span of candidates to a matrix of scores, queries × candidates."""
type ScoreAdjuster = Callable[[Float32Array, Int64Array, Int64Array], Float32Array]
"""Maps scores, their query indices and their candidate indices, which broadcast, to scores that are no higher."""

MAX_TILE_SCORES = 1 << 21
MAX_TILE_LENGTH = 1 << 16  # All scores of the first tile are adjusted and partitioned.
MAX_QUERY_BATCH_SIZE = 512
MAX_STREAMED_QUERIES = 3  # The terms of an analogy.
MIN_SHARED_FRACTION = 0.75  # With more of the rows, scoring all is faster than copying these.
COSMUL_EPSILON = 1e-6  # As in gensim.
NORM_BATCH_SIZE = 2048
NORM_TASK_SIZE = 16 * NORM_BATCH_SIZE
EVIDENCE_COUNT = 300  # The count n at which a vector's evidence, n / (n + EVIDENCE_COUNT), is one half.
DISCOUNT_EXPONENT = 0.25


def _compute_inverse_norms(vectors: Float32Array) -> Float32Array:
    """Return 1 / L2 norm per row. A zero vector gets 0, so that all its cosines are 0."""
    norms = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    if not (np.all(norms > 1e-15) and np.all(norms < np.inf)):  # The squares may overflow or underflow float32.
        norms = np.sqrt(np.einsum("...i,...i", vectors, vectors, dtype=np.float64))
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-38).astype(np.float32)


def normalize_rows(vectors: Float32Array) -> Float32Array:
    """Return `vectors` scaled to unit L2 norm along the last axis. Zero vectors stay zero."""
    return vectors * _compute_inverse_norms(vectors)[..., None]


def compute_center(vectors: Float32Array) -> Float32Array:
    """Return the component that all `vectors` share: their mean, shrunk toward zero if there are few."""
    return np.full(len(vectors), 1 / (len(vectors) + vectors.shape[1]), np.float32) @ vectors


class CosineIndex:
    """Searches the rows of `vectors` by cosine similarity.

    With each vector's training count in `counts`, the ranking is discounted. Vectors are centred, and a candidate's
    cosine distance is multiplied by max(1, (query evidence / candidate evidence) ** DISCOUNT_EXPONENT). Scaling the
    distance, not the cosine, keeps a rare word that is very near. A count of 0 is unknown, and causes no discount.
    """

    def __init__(self, vectors: Float32Array, counts: Int64Array | None = None) -> None:
        self._all_vectors, self._rows, self._search_count = vectors, np.arange(len(vectors)), 0
        self._counts = counts
        self._center = None if counts is None else compute_center(vectors)
        self._full_index: CosineIndex | None = None

    def restrict_rows(self, rows: Int64Array) -> CosineIndex:
        """Return an index of only these distinct `rows`. It shares the centre of this one, which must have all rows."""
        index = CosineIndex(self._all_vectors)
        index._rows, index._counts, index._center = np.sort(rows), self._counts, self._center
        if len(rows) > MIN_SHARED_FRACTION * len(self._rows) and not isinstance(self._all_vectors, LazyMatrix):
            index._full_index = self
        return index

    def center_vectors(self, vectors: Float32Array) -> Float32Array:
        """Return `vectors` in the space that is searched, which is where queries must be."""
        return vectors if self._center is None else vectors - self._center

    def find_nearest(self, queries: Float32Array, k: int, query_rows: Sequence[Sequence[int]]) -> list[Ranking]:
        """Return the `k` best rows for each of `queries`, except its terms in `query_rows`, where -1 is no row."""
        unit_queries = normalize_rows(queries)
        return self._rank_rows(lambda span: self._compute_cosines(unit_queries, span), k, query_rows)

    def find_cosmul(self, terms: Float32Array, k: int, query_rows: Sequence[int]) -> Ranking:
        """Return the `k` best rows by 3CosMul, except the terms' own `query_rows`.

        For the `terms` a, b and c, the score is cos(b)·cos(c) / cos(a), with cosines mapped to [0, 1].
        """

        def score_span(span: slice) -> Float32Array:
            a, b, c = (1 + self._compute_cosines(normalize_rows(terms), span)) / 2
            return (b * c / (a + COSMUL_EPSILON))[None]

        return self._rank_rows(score_span, k, [query_rows])[0]

    @cached_property
    def _vectors(self) -> Float32Array:
        if len(self._rows) == len(self._all_vectors):
            return np.asarray(self._all_vectors)
        is_prefix = self._rows[-1] == len(self._rows) - 1  # A prefix needs no copy.
        return self._all_vectors[: len(self._rows)] if is_prefix else self._all_vectors[self._rows]

    @cached_property
    def _inverse_norms(self) -> Float32Array:
        def compute_part(vectors: Float32Array) -> Float32Array:
            batches = np.split(vectors, range(NORM_BATCH_SIZE, len(vectors), NORM_BATCH_SIZE))
            return np.concatenate([_compute_inverse_norms(self.center_vectors(batch)) for batch in batches])

        parts = np.split(self._vectors, range(NORM_TASK_SIZE, len(self._vectors), NORM_TASK_SIZE))
        return np.concatenate(list(map_in_threads(compute_part, parts, get_thread_count())))

    def _compute_cosines(self, unit_queries: Float32Array, span: slice) -> Float32Array:
        if self._full_index and len(unit_queries) <= MAX_STREAMED_QUERIES:
            rows = self._rows[span]
            return self._full_index._compute_cosines(unit_queries, slice(rows[0], rows[-1] + 1)).take(rows - rows[0], 1)
        # A command makes one search, so lazy vectors are kept only from the second.
        if (
            isinstance(self._all_vectors, LazyMatrix)
            and self._search_count == 1
            and len(unit_queries) <= MAX_STREAMED_QUERIES
        ):

            def score_batch(vectors: Float32Array) -> Float32Array:
                vectors = self.center_vectors(vectors)
                # A matrix product would start BLAS threads, which compete with those of the batches.
                return np.vecdot(unit_queries[:, None], vectors) * _compute_inverse_norms(vectors)

            return np.hstack(list(self._all_vectors.map_batches(self._rows[span], score_batch)))
        # Center and scale the vectors or the scores, whichever has fewer elements.
        if len(unit_queries) > unit_queries.shape[1]:
            return unit_queries @ (self.center_vectors(self._vectors[span]) * self._inverse_norms[span, None]).T
        products = unit_queries @ self._vectors[span].T
        if self._center is not None:
            products -= (unit_queries @ self._center)[:, None]
        return products * self._inverse_norms[span]

    def _make_discount(self, query_rows: Sequence[Sequence[int]]) -> ScoreAdjuster | None:
        """A query has the evidence of its rarest term."""
        if (counts := self._counts) is None:
            return None
        query_counts = [min(counts[row] if row >= 0 else 0 for row in rows) for rows in query_rows]
        query_evidence = _compute_evidence(np.array(query_counts))

        def discount_scores(scores: Float32Array, queries: Int64Array, candidates: Int64Array) -> Float32Array:
            candidate_counts = counts[self._rows[candidates]]
            candidate_evidence = np.where(candidate_counts > 0, _compute_evidence(candidate_counts), 1)
            if query_evidence.max() <= candidate_evidence.min(initial=1):
                return scores
            excess = np.maximum(query_evidence[queries] / candidate_evidence, 1) - 1
            return scores - excess * np.maximum(1 - scores, 0)  # 3CosMul can exceed 1.

        return discount_scores

    def _rank_rows(self, score_span: SpanScorer, k: int, query_rows: Sequence[Sequence[int]]) -> list[Ranking]:
        self._search_count += 1
        top_candidates = select_top_k(
            score_span, len(query_rows), len(self._rows), k + max(map(len, query_rows)), self._make_discount(query_rows)
        )
        rankings = []
        for (candidates, scores), excluded in zip(top_candidates, query_rows, strict=True):
            rows = self._rows[candidates]
            kept = [index for index, row in enumerate(rows.tolist()) if row not in excluded][:k]
            rankings.append((rows[kept], scores[kept]))
        return rankings


def _compute_evidence(counts: Int64Array) -> Float32Array:
    return (counts / (counts + EVIDENCE_COUNT)).astype(np.float32) ** DISCOUNT_EXPONENT


def get_query_batch_size(k: int) -> int:
    """Return the number of queries per search, for `k` results per query."""
    return max(1, min(MAX_QUERY_BATCH_SIZE, MAX_TILE_SCORES // (8 * k)))


def select_top_k(
    score_span: SpanScorer, query_count: int, candidate_count: int, k: int, adjust_scores: ScoreAdjuster | None = None
) -> Iterator[Ranking]:
    """Return the `k` best of `candidate_count` candidates for each of `query_count` queries, by `score_span`.

    Ties go to the lower index. After the first tile, only the few scores above a query's k-th best are passed
    to `adjust_scores` and sorted.
    """
    k = min(k, candidate_count)
    tile_length = max(k, min(MAX_TILE_LENGTH, MAX_TILE_SCORES // query_count))
    top_indices, top_scores = np.empty((query_count, 0), np.int64), np.empty((query_count, 0), np.float32)
    for start in range(0, candidate_count, tile_length):
        scores = score_span(slice(start, start + tile_length))
        if start:
            flat_indices = np.flatnonzero(scores > top_scores[:, -1:])
            if adjust_scores:
                queries, columns = np.divmod(flat_indices, scores.shape[1])
                scores[queries, columns] = adjusted = adjust_scores(scores[queries, columns], queries, start + columns)
                flat_indices = flat_indices[adjusted > top_scores[queries, -1]]
        else:
            if adjust_scores:
                scores = adjust_scores(scores, np.arange(query_count)[:, None], np.arange(scores.shape[1]))
            scores[np.isnan(scores)] = -np.inf
            flat_indices = np.flatnonzero(scores >= np.partition(scores, -k)[:, -k, None])
        new_queries, new_columns = np.divmod(flat_indices, scores.shape[1])
        merged_queries = np.concatenate([np.arange(query_count).repeat(top_scores.shape[1]), new_queries])
        merged_indices = np.concatenate([top_indices.ravel(), start + new_columns])
        merged_scores = np.concatenate([top_scores.ravel(), scores.ravel()[flat_indices]])
        order = np.lexsort((-merged_scores, merged_queries))
        kept = order[np.searchsorted(merged_queries[order], np.arange(query_count))[:, None] + np.arange(k)]
        top_indices, top_scores = merged_indices[kept], merged_scores[kept]
    return zip(top_indices, top_scores, strict=True)
