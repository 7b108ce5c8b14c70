"""Ranks items by their probability given a set or a sequence of query items."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, pairwise, starmap
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from w2v.model.arrays import Float32Array, Int64Array
from w2v.model.embeddings import Embeddings
from w2v.model.ranker import ASSOCIATIONS, REPEATS, SAME_PERIOD, VECTORS, Ranker
from w2v.model.vocabulary import Vocabulary
from w2v.queries.cosine_index import Ranking, select_top_k
from w2v.queries.lookup import Scored, decode_ranking
from w2v.queries.prediction import apply_log_softmax, compute_logits, get_batch_size

MAX_SEQUENCE_QUERY_LENGTH, MAX_BASKET_QUERY_LENGTH = 50, 100
RECENT_ITEM_COUNT = 5  # A sequence's latest items: never recommended, and the whole query of a model without a ranker.
# Query items are correlated, so a weighted sum over them is divided by the total weight to this power.
# An exponent of 0 would treat the items as independent, and 1 as a single item.
DISCOUNT_EXPONENT = 2 / 3
MAX_REQUEST_BATCH_SIZE = 256

type Rows = NDArray[np.integer]


class RecommendationRequest(NamedTuple):
    """The rows of the items to recommend from, oldest first, and of those to omit from the result."""

    query_rows: Rows
    excluded_rows: Rows


class PopularItems(list[Scored]):
    """The recommendations for a group without a known item. A score is the item's fraction of the recent events."""


def get_basis(ranking: Sequence[Scored]) -> str:
    """Return the name for what a group's `ranking` is based on: "popularity" or "history"."""
    return "popularity" if isinstance(ranking, PopularItems) else "history"


def select_query_rows(rows: Rows, is_ordered: bool) -> Rows:
    """Return the latest `rows` of a long sequence, or a sample of a wide basket that does not depend on its order."""
    if is_ordered:
        return rows[-MAX_SEQUENCE_QUERY_LENGTH:]
    if len(rows) <= MAX_BASKET_QUERY_LENGTH:
        return rows
    return np.sort(rows)[np.arange(MAX_BASKET_QUERY_LENGTH) * len(rows) // MAX_BASKET_QUERY_LENGTH]


def make_history_request(seen_rows: Rows, is_ordered: bool, *, repeats: bool) -> RecommendationRequest:
    """Return the request of a group that has had `seen_rows`. With `repeats`, a sequence omits only its latest."""
    excluded_rows = seen_rows[-RECENT_ITEM_COUNT:] if repeats and is_ordered else seen_rows
    return RecommendationRequest(select_query_rows(seen_rows, is_ordered), excluded_rows)


def shorten_history(embeddings: Embeddings, request: RecommendationRequest) -> RecommendationRequest:
    """Limit a group's `request` to its latest items if `embeddings` has no ranker, and so weights all items alike."""
    if embeddings.ranker or not _is_ordered(embeddings):
        return request
    return request._replace(query_rows=request.query_rows[-RECENT_ITEM_COUNT:])


def _is_ordered(embeddings: Embeddings) -> bool:
    return embeddings.settings is None or embeddings.settings.input_traits.is_ordered


class QueryBatch(NamedTuple):
    """The concatenated query `rows` of several requests, and each row's three `weights`."""

    rows: Rows
    weights: Float32Array
    starts: Int64Array
    """The index of each request's first row."""
    request_indices: Int64Array

    @classmethod
    def from_requests(cls, embeddings: Embeddings, requests: Sequence[RecommendationRequest]) -> Self:
        """Concatenate `requests`, none of which has an empty query.

        A sequence's weightings are: the last item alone, 1 / k for the k-th last, and uniform. A basket's are: its item
        if it has only one, uniform, and the mean. All but the mean are discounted.
        """
        is_ordered, queries = _is_ordered(embeddings), [request.query_rows for request in requests]
        if embeddings.ranker:
            queries = [select_query_rows(rows, is_ordered) for rows in queries]
        lengths = np.array(list(map(len, queries)))
        ends, request_indices = np.cumsum(lengths), np.arange(len(queries)).repeat(lengths)
        row_lengths, ages = lengths[request_indices], ends[request_indices] - np.arange(ends[-1])
        uniform_weights = row_lengths**-DISCOUNT_EXPONENT
        if is_ordered and embeddings.ranker:
            harmonic_sums = np.cumsum(1 / np.arange(1, lengths.max() + 1))[row_lengths - 1]
            weights = [ages == 1, harmonic_sums**-DISCOUNT_EXPONENT / ages, uniform_weights]
        else:
            weights = [row_lengths == 1, uniform_weights, 1 / row_lengths]
        return cls(np.concatenate(queries), np.stack(weights, 1, dtype=np.float32), ends - lengths, request_indices)

    def sum_rows(self, matrix: Float32Array, weights: Float32Array) -> Float32Array:
        """Return, for each request, the sum of its rows of `matrix`, multiplied by each column of `weights`."""
        spans = starmap(slice, pairwise([*self.starts.tolist(), None]))
        return np.array([weights[span].T @ matrix[self.rows[span]] for span in spans])


def get_request_batch_size(vocabulary: Vocabulary) -> int:
    """Return the number of requests to score against `vocabulary` at once, in bounded memory."""
    return min(MAX_REQUEST_BATCH_SIZE, get_batch_size(len(vocabulary)))


def score_requests(embeddings: Embeddings, requests: Sequence[RecommendationRequest]) -> Float32Array:
    """Return every item's logit for each of `requests`, none of which has an empty query.

    Raises `W2VError` if there are no output vectors.
    """
    batch = QueryBatch.from_requests(embeddings, requests)
    logits = score_vectors(embeddings, batch)
    if embeddings.ranker:
        add_ranker_terms(logits, embeddings.ranker, batch)
    return logits


def score_vectors(embeddings: Embeddings, batch: QueryBatch) -> Float32Array:
    """Return the part of `score_requests` that depends on the vectors, and raise its errors."""
    weights = batch.weights @ ranker.term_weights[VECTORS] if (ranker := embeddings.ranker) else batch.weights[:, 1]
    # CBOW's inputs are used as they are too: the query items replace the whole window.
    return compute_logits(embeddings, batch.sum_rows(embeddings.input, weights))


def add_ranker_terms(logits: Float32Array, ranker: Ranker, batch: QueryBatch) -> None:
    """Add the other terms of `ranker` to `logits`, which has one row per request of `batch`."""
    row_weights = batch.weights @ ranker.term_weights.T
    logits += ranker.item_offsets
    if ranker.term_weights[SAME_PERIOD].any():
        query_trends = np.add.reduceat(row_weights[:, SAME_PERIOD] * ranker.trends[batch.rows], batch.starts)
        for request_logits, query_trend in zip(logits, query_trends, strict=True):
            request_logits += query_trend * ranker.trends
    flat_logits, flat_offsets = logits.reshape(-1, copy=False), batch.request_indices * logits.shape[1]
    np.add.at(flat_logits, flat_offsets + batch.rows, row_weights[:, REPEATS])
    neighbour_rows, associations = ranker.get_associations(batch.rows)
    values = np.einsum("rt,rtc->rc", row_weights[:, ASSOCIATIONS], associations)
    np.add.at(flat_logits, (flat_offsets[:, None] + neighbour_rows).ravel(), values.ravel())


def add_tie_breakers(recent_counts: Float32Array, counts: Int64Array) -> Float32Array:
    """Return popularity scores: `recent_counts`, plus a total of one event divided in proportion to `counts`."""
    return np.asarray(recent_counts + np.maximum(counts, 1) / np.maximum(counts, 1).sum(), np.float32)


def select_top_items(
    scores: Float32Array, requests: Sequence[RecommendationRequest], n: int, allowed_rows: Int64Array | None = None
) -> Iterator[Ranking]:
    """Yield up to `n` of `allowed_rows` (None for all) for each of `requests`, by `scores`, which is overwritten."""
    for request_scores, request in zip(scores, requests, strict=True):
        request_scores[request.excluded_rows] = -np.inf
    candidates = scores if allowed_rows is None else scores[:, allowed_rows]
    for indices, top_scores in select_top_k(lambda span: candidates[:, span], len(requests), candidates.shape[1], n):
        indices = indices[top_scores > -np.inf]
        yield indices if allowed_rows is None else allowed_rows[indices], top_scores[: len(indices)]


def recommend_items(
    embeddings: Embeddings, requests: Iterable[RecommendationRequest], n: int, allowed_rows: Int64Array | None
) -> Iterator[list[Scored]]:
    """Yield up to `n` items of `allowed_rows` for each of `requests`, in bounded memory.

    The scores are probabilities over the whole vocabulary. An empty query gives `PopularItems`. Raises `W2VError` if
    there are no output vectors.
    """
    popular_items = None
    for batch in batched(requests, get_request_batch_size(embeddings.vocabulary), strict=False):
        if queries := [request for request in batch if len(request.query_rows)]:
            log_probabilities = apply_log_softmax(score_requests(embeddings, queries))
            rankings = select_top_items(log_probabilities, queries, n, allowed_rows)
        for request in batch:
            if len(request.query_rows):
                rows, top_scores = next(rankings)
                yield decode_ranking(embeddings, (rows, np.exp(top_scores)))
            else:
                popular_items = popular_items or _find_popular_items(embeddings, request, n, allowed_rows)
                yield PopularItems(popular_items)


def _find_popular_items(
    embeddings: Embeddings, request: RecommendationRequest, n: int, allowed_rows: Int64Array | None
) -> list[Scored]:
    counts = embeddings.vocabulary.counts
    recent_counts = embeddings.ranker.recent_counts[:, 1] if embeddings.ranker else np.zeros(len(counts), np.float32)
    scores = add_tie_breakers(recent_counts, counts)
    return decode_ranking(embeddings, next(select_top_items(scores[None] / scores.sum(), [request], n, allowed_rows)))
