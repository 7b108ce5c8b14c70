"""Fits a `Ranker`'s weights by maximum likelihood on validation cases, which is a convex problem."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.evaluation.ranking_cases import RankingCase
from w2v.jit.compiler import kernel
from w2v.model.arrays import Float32Array, Int32Array, Int64Array
from w2v.model.embeddings import Embeddings
from w2v.model.ranker import ASSOCIATIONS, POPULARITY, REPEATS, SAME_PERIOD, TERM_NAMES, VECTORS
from w2v.queries.prediction import compute_logit_offsets
from w2v.queries.recommendation import QueryBatch, RecommendationRequest, get_request_batch_size, score_requests

TOP_CANDIDATE_COUNT, RANDOM_CANDIDATE_COUNT = 63, 32  # The random candidates stand for all the other items.
MIN_CASE_COUNT = 200
REGULARIZATION = 10  # The inverse variance of a normal prior around the initial weights.
MAX_STEP_COUNT = 10
HESSIAN_BATCH_SIZE = 32  # Cases, few enough to stay in the CPU cache.
MIN_IMPROVEMENT = 1  # In the summed log likelihood.
# The mean of the weights that four whole logs of sequences gave, for the terms that depend on a log's density.
TYPICAL_SEQUENCE_WEIGHTS = {
    "vectors": (-0.22, 1.14, -0.07),
    "follows_lift": (0.41, 1.12, -0.64),
    "precedes_lift": (0.0, -0.59, -0.3),
    "follows_cosine": (-0.28, 0.84, 0.31),
    "precedes_cosine": (0.12, 0.05, 0.49),
    "popularity": (-0.05, 0.55, 1.48),
}


class FittedWeights(NamedTuple):
    """A ranker's `weights`, and the mean negative log likelihood of the targets under them."""

    weights: Float32Array
    loss: float


def select_fitting_cases(cases: Sequence[RankingCase]) -> list[RankingCase]:
    """Return those of `cases` whose target can be recommended, or none if they are too few to fit weights."""
    selected = [
        case
        for case in cases
        if len(case.request.query_rows) and case.target_row >= 0 and case.target_row not in case.request.excluded_rows
    ]
    return selected if len(selected) >= MIN_CASE_COUNT else []


def fit_weights(embeddings: Embeddings, cases: Sequence[RankingCase]) -> FittedWeights:
    """Fit the ranker of `embeddings`, which has no tree, to the nonempty result of `select_fitting_cases`."""
    assert embeddings.ranker is not None
    rng, term_batches, offset_batches = np.random.default_rng(0), [], []
    for batch in batched(cases, get_request_batch_size(embeddings.vocabulary), strict=False):
        requests = [case.request for case in batch]
        candidate_rows, log_multiplicities = _sample_candidates(embeddings, batch, rng)
        term_batches.append(compute_terms(embeddings, requests, candidate_rows))
        offset_batches.append(compute_logit_offsets(embeddings)[candidate_rows] + log_multiplicities)
    initial_weights = embeddings.ranker.term_weights
    weights, loss = _minimize_loss(
        np.concatenate(term_batches), np.concatenate(offset_batches), initial_weights.ravel()
    )
    return FittedWeights(weights.round(3).reshape(initial_weights.shape), loss / len(cases))


def shrink_sequence_weights(weights: Float32Array, shrinkage: float) -> Float32Array:
    """Return `weights`, moved toward `TYPICAL_SEQUENCE_WEIGHTS` by the fraction `shrinkage`."""
    rows = zip(TERM_NAMES, weights, strict=True)
    typical_weights = np.array([TYPICAL_SEQUENCE_WEIGHTS.get(name, row) for name, row in rows], np.float32)
    return weights + np.float32(shrinkage) * (typical_weights - weights)


def replace_weights(embeddings: Embeddings, weights: Float32Array) -> Embeddings:
    """Return `embeddings` with `weights` in its ranker."""
    return replace(embeddings, ranker=embeddings.ranker and replace(embeddings.ranker, term_weights=weights))


def compute_terms(
    embeddings: Embeddings, requests: Sequence[RecommendationRequest], candidate_rows: Int64Array
) -> Float32Array:
    """Return the value that each weight multiplies, by request, flattened weight and column of `candidate_rows`."""
    ranker, batch = embeddings.ranker, QueryBatch.from_requests(embeddings, requests)
    assert ranker is not None and embeddings.output is not None
    request_count, candidate_count = candidate_rows.shape
    terms = np.zeros((request_count, *ranker.term_weights.shape, candidate_count), np.float32)
    queries = batch.sum_rows(embeddings.input, batch.weights)
    for request_terms, request_queries, rows in zip(terms, queries, candidate_rows, strict=True):
        request_terms[VECTORS] = request_queries @ embeddings.output[rows].T
    query_trends = np.add.reduceat(batch.weights * ranker.trends[batch.rows, None], batch.starts)
    terms[:, SAME_PERIOD] = query_trends[..., None] * ranker.trends[candidate_rows][:, None]
    terms[:, POPULARITY:] = np.moveaxis(ranker.item_terms[..., candidate_rows], 2, 0)

    columns = np.full((request_count, len(embeddings.vocabulary)), -1, np.int16)
    np.put_along_axis(columns, candidate_rows, np.arange(candidate_count), 1)
    neighbour_rows, associations = ranker.get_associations(batch.rows)
    _add_entries(terms, ASSOCIATIONS.start, columns, batch.request_indices, batch.weights, neighbour_rows, associations)
    own_rows, ones = batch.rows[:, None].astype(np.int32), np.ones((len(batch.rows), 1, 1), np.float32)
    _add_entries(terms, REPEATS, columns, batch.request_indices, batch.weights, own_rows, ones)
    # An item may be a candidate twice, and only one of its columns was filled.
    terms, filled_columns = (
        terms.reshape(request_count, -1, candidate_count),
        np.take_along_axis(columns, candidate_rows, 1),
    )
    indices, unfilled_columns = np.nonzero(filled_columns != np.arange(candidate_count))
    terms[indices, :, unfilled_columns] = terms[indices, :, filled_columns[indices, unfilled_columns]]
    return terms


@kernel
def _add_entries(
    terms: Float32Array,
    first_term: int,
    columns: NDArray[np.int16],
    request_indices: Int64Array,
    weights: Float32Array,
    rows: Int32Array,
    values: Float32Array,
) -> None:
    """For each query item, add its `values` times its `weights` to the `terms` of those of its `rows` with a column."""
    for entry in range(len(rows)):
        request = request_indices[entry]
        for slot in range(rows.shape[1]):
            column = columns[request, rows[entry, slot]]
            if column >= 0:
                for term in range(values.shape[1]):
                    value = values[entry, term, slot]
                    for variant in range(weights.shape[1]):
                        terms[request, first_term + term, variant, column] += value * weights[entry, variant]


def _sample_candidates(
    embeddings: Embeddings, cases: Sequence[RankingCase], rng: np.random.Generator
) -> tuple[Int64Array, Float32Array]:
    """Return each case's target, best other items and random items; and the log of how many items each stands for."""
    scores, item_count = score_requests(embeddings, [case.request for case in cases]), len(embeddings.vocabulary)
    target_rows = np.array([[case.target_row] for case in cases])
    for case_scores, (request, target_row) in zip(scores, cases, strict=True):
        case_scores[request.excluded_rows] = case_scores[target_row] = -np.inf
    top_rows = np.argpartition(scores, -min(TOP_CANDIDATE_COUNT, item_count))[:, -TOP_CANDIDATE_COUNT:]
    top_offsets = np.where(np.take_along_axis(scores, top_rows, 1) > -np.inf, 0, -np.inf)
    np.put_along_axis(scores, top_rows, -np.inf, 1)
    random_rows = rng.integers(item_count, size=(len(cases), RANDOM_CANDIDATE_COUNT))
    is_remaining = np.take_along_axis(scores, random_rows, 1) > -np.inf
    random_offsets = np.where(is_remaining, np.log(item_count / RANDOM_CANDIDATE_COUNT), -np.inf)
    offsets = np.hstack([np.zeros_like(target_rows), top_offsets, random_offsets], dtype=np.float32)
    return np.hstack([target_rows, top_rows, random_rows]), offsets


def _minimize_loss(terms: Float32Array, offsets: Float32Array, prior: Float32Array) -> tuple[Float32Array, float]:
    """Run Newton's method on the summed softmax loss of candidate 0, whose logits are `weights @ terms + offsets`."""

    def evaluate_weights(weights: Float32Array) -> tuple[float, Float32Array]:
        logits = weights @ terms + offsets
        logits -= logits.max(1, keepdims=True)
        odds = np.exp(logits)
        sums = odds.sum(1, keepdims=True)
        penalty = REGULARIZATION / 2 * np.sum((weights - prior) ** 2)
        return float(np.sum(np.log(sums[:, 0]) - logits[:, 0], dtype=float) + penalty), np.divide(
            odds, sums, dtype=np.float32
        )

    weights, (loss, probabilities) = prior, evaluate_weights(prior)
    for _ in range(MAX_STEP_COUNT):
        means = (terms @ probabilities[..., None])[..., 0]
        gradient = np.sum(means - terms[..., 0], 0, dtype=float) + REGULARIZATION * (weights - prior)
        moments = np.zeros((len(prior), len(prior)))
        for start in range(0, len(terms), HESSIAN_BATCH_SIZE):
            span = slice(start, start + HESSIAN_BATCH_SIZE)
            moments += np.sum((terms[span] * probabilities[span, None]) @ terms[span].mT, 0)
        hessian = moments - means.T.astype(float) @ means + REGULARIZATION * np.eye(len(prior))
        step = np.linalg.solve(hessian, gradient).astype(np.float32)
        while gradient @ step > MIN_IMPROVEMENT and not (result := evaluate_weights(weights - step))[0] < loss:
            step /= 2
        if not gradient @ step > MIN_IMPROVEMENT:
            break
        weights, (loss, probabilities) = weights - step, result
    return weights, loss
