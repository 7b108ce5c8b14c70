"""The "counting" baseline: recommends the items that co-occur most often with the query items."""

from collections.abc import Sequence

import numpy as np

from w2v.corpus.id_stream import ID_MASK, LINE_START, IdStream
from w2v.model.arrays import Float32Array, Float64Array, Int64Array
from w2v.queries.cosine_index import Ranking
from w2v.queries.recommendation import (
    MAX_BASKET_QUERY_LENGTH,
    MAX_SEQUENCE_QUERY_LENGTH,
    RECENT_ITEM_COUNT,
    RecommendationRequest,
)
from w2v.settings import Settings

SEQUENCE_WINDOW = 15  # A neighbour's weight is SEQUENCE_WINDOW + 1 - distance.
BASKET_WINDOW = 63  # All neighbours have the same weight.
MAX_OCCURRENCES = 2_000_000  # Above this total, the occurrences of the most frequent items are sampled uniformly.


class CooccurrenceBaseline:
    """The normalized co-occurrence weights in `stream` of each query item of `requests`.

    `counts` are the vocabulary's counts, which rank the items that never co-occur.
    """

    def __init__(
        self, stream: IdStream, counts: Int64Array, requests: Sequence[RecommendationRequest], settings: Settings
    ) -> None:
        self._ids = stream.ids
        self._directions = (1,) if settings.direction == "ahead" else (1, -1)
        is_ordered = settings.input_traits.is_ordered
        self._distance_weights = np.arange(SEQUENCE_WINDOW, 0.0, -1) if is_ordered else np.ones(BASKET_WINDOW)
        self.age_weights = [np.ones(MAX_BASKET_QUERY_LENGTH)]
        """The rules for weighting a query's items, latest first. A sequence has two: 1 / k, and the last few alike."""
        if is_ordered:
            self.age_weights = [1 / np.arange(1, MAX_SEQUENCE_QUERY_LENGTH + 1), np.ones(RECENT_ITEM_COUNT)]
        self._tie_breakers = (counts / counts.max() * 1e-7).astype(np.float32)
        query_rows = np.unique(np.concatenate([request.query_rows for request in requests]))
        self._neighbours: dict[int, Ranking] = {}
        for row, offsets in zip(query_rows.tolist(), _sample_occurrences(stream, query_rows, len(counts)), strict=True):
            self._neighbours[row] = self._count_neighbours(offsets)
            if len(stream) > MAX_OCCURRENCES:
                stream.release_pages()

    def score_requests(self, age_weights: Float64Array, requests: Sequence[RecommendationRequest]) -> Float32Array:
        """Return a row of item scores under `age_weights` for each of `requests`, which the constructor was given."""
        scores = np.tile(self._tie_breakers, (len(requests), 1))
        for request_scores, request in zip(scores, requests, strict=True):
            for query_row, age_weight in zip(request.query_rows[::-1].tolist(), age_weights.tolist(), strict=False):
                rows, weights = self._neighbours[query_row]
                request_scores[rows] += age_weight * weights
        return scores

    def _count_neighbours(self, offsets: Int64Array) -> Ranking:
        neighbour_rows, weights = [], []
        for direction in self._directions:
            windows = offsets[:, None] + direction * np.arange(1, len(self._distance_weights) + 1)
            crosses_line = self._ids.take(windows + (direction < 0), mode="clip") >= LINE_START
            in_line = ~np.logical_or.accumulate(crosses_line | (windows >= len(self._ids)), axis=1)
            neighbour_rows.append(self._ids[windows[in_line]] & ID_MASK)
            weights.append(np.broadcast_to(self._distance_weights, windows.shape)[in_line])
        rows, inverse = np.unique(np.concatenate(neighbour_rows), return_inverse=True)
        weight_sums = np.bincount(inverse, np.concatenate(weights))
        return rows, (weight_sums / weight_sums.sum()).astype(np.float32)


def _sample_occurrences(stream: IdStream, query_rows: Int64Array, vocabulary_size: int) -> list[Int64Array]:
    """Return a sample of the offsets in `stream` of each of the sorted `query_rows`."""
    counts = np.zeros(vocabulary_size, np.int64)
    for chunk in stream.iter_chunks():
        np.add.at(counts, stream.ids[chunk] & ID_MASK, 1)
    max_per_item = MAX_OCCURRENCES // 10
    while np.minimum(counts[query_rows], max_per_item).sum() > MAX_OCCURRENCES:
        max_per_item = max_per_item * 3 // 4
    probabilities, rng = np.zeros(vocabulary_size), np.random.default_rng(0)
    probabilities[query_rows] = max_per_item / np.maximum(1, counts[query_rows])
    offset_chunks, row_chunks = [], []
    for chunk in stream.iter_chunks():
        rows = stream.ids[chunk] & ID_MASK
        sampled = np.flatnonzero(rng.random(len(rows)) < probabilities[rows])
        offset_chunks.append(chunk.start + sampled)
        row_chunks.append(rows[sampled])
    sampled_rows = np.concatenate(row_chunks)
    order = np.argsort(sampled_rows, kind="stable")
    return np.split(np.concatenate(offset_chunks)[order], np.searchsorted(sampled_rows[order], query_rows[1:]))
