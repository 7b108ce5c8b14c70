"""Aligns two models, whose spaces differ by a rotation, and measures the differences that remain."""

from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from w2v.errors import W2VError
from w2v.model.arrays import Float32Array, Int64Array
from w2v.model.embeddings import Embeddings
from w2v.queries.cosine_index import CosineIndex, get_query_batch_size, normalize_rows
from w2v.queries.lookup import Scored

MAX_ALIGNMENT_ROWS = 10_000  # The vectors of rarer words are too noisy to fit the rotation.
NEIGHBOUR_COUNT = 10
PEER_GROUP_SIZE = 300  # The words of similar counts that give a word's expected distance.
TREND_PENALTY = 20
MAX_COSINE, MIN_DEVIATION = 0.99, 0.05  # Keep rounding errors between near copies from being significant.
# A word has moved if it is this many standard deviations beyond its peers, and has less than half their cosine.
# The second threshold suffices alone. Runs that differ only in their seed stay below both.
MIN_MOVED_Z_SCORE, CERTAIN_Z_SCORE = 2, 5
RELIABLE_COUNT = 20  # A z-score has the weight sqrt(n / (n + RELIABLE_COUNT)), since rare words have more outliers.


class MovedWord(Scored):
    """A `(word, score)`, where the score is the cosine between the word's two vectors after alignment."""

    expected: float
    """The typical cosine of words with similar counts."""
    counts: tuple[int, int]
    """The word's count in each model, which is 0 for a vector file."""


@dataclass(frozen=True)
class Comparison:
    """The result of `Model.compare`."""

    shared: int
    """The number of words in both models."""
    compared: int
    """The number of most frequent shared words that the metrics cover."""
    cosine: float
    """The mean cosine between a word's two vectors, after alignment."""
    agreement: float
    """The mean fraction of a word's ten neighbours, among the compared words, that both models return."""
    moved: list[MovedWord]
    """The words that moved more than their counts explain, the most significant first. There may be none."""


def align_embeddings(source: Embeddings, target: Embeddings) -> Embeddings:
    """Return `source` rotated into the space of `target`, with its cosines and probabilities unchanged.

    Raises `W2VError` if `source` has more dimensions, or the models share fewer than two words.
    """
    if source.dim > target.dim:
        raise W2VError(f"cannot align {source.dim} dimensions to {target.dim}: align the other model to this one")
    source_rows, target_rows = _find_shared_rows(source, target)
    rotation = _fit_rotation(
        source.input[source_rows[:MAX_ALIGNMENT_ROWS]], target.input[target_rows[:MAX_ALIGNMENT_ROWS]]
    )
    return replace(
        source,
        input=source.input @ rotation,
        output=None if source.output is None else source.output @ rotation,
        subwords=source.subwords and replace(source.subwords, vectors=source.subwords.vectors @ rotation),
        settings=source.settings and replace(source.settings, dim=target.dim),
    )


def compare_embeddings(first: Embeddings, second: Embeddings, n: int, among: int) -> Comparison:
    """Compare `first` and `second` on their `among` most frequent shared words, and list up to `n` that moved.

    Raises `W2VError` if they share fewer than two words.
    """
    first_rows, second_rows = _find_shared_rows(first, second)
    matrices = first.input[first_rows[:among]], second.input[second_rows[:among]]
    source, target = sorted(matrices, key=lambda matrix: matrix.shape[1])
    rotation = _fit_rotation(source[:MAX_ALIGNMENT_ROWS], target[:MAX_ALIGNMENT_ROWS])
    cosines = np.vecdot(normalize_rows(source @ rotation), normalize_rows(target))
    is_common = (_find_neighbour_rows(source)[:, :, None] == _find_neighbour_rows(target)[:, None, :]).any(2)
    compared_rows = first_rows[:among], second_rows[:among]
    evidence = 1 / sum(
        1 / _estimate_counts(model)[rows] for model, rows in zip((first, second), compared_rows, strict=True)
    )
    moved = []
    for index, expected_cosine in _find_moved_words(cosines, np.asarray(evidence))[:n]:
        word = MovedWord(first.vocabulary[first_rows[index]], float(cosines[index]))
        word.expected = expected_cosine
        word.counts = int(first.vocabulary.counts[first_rows[index]]), int(second.vocabulary.counts[second_rows[index]])
        moved.append(word)
    return Comparison(len(first_rows), len(cosines), float(cosines.mean()), float(is_common.mean()), moved)


def _estimate_counts(embeddings: Embeddings) -> np.ndarray:
    """A vector file has no counts, but is sorted by them, so Zipf's law gives an estimate."""
    counts = embeddings.vocabulary.counts
    return np.maximum(counts, 1) if counts.any() else RELIABLE_COUNT * len(counts) / np.arange(1, len(counts) + 1)


def _find_moved_words(cosines: Float32Array, evidence: np.ndarray) -> list[tuple[int, float]]:
    """Return the index and expected cosine of each word whose distance is an outlier for its `evidence`."""
    distances = -np.arctanh(cosines.clip(-MAX_COSINE, MAX_COSINE))  # Fisher's transformation, which is nearly normal.
    medians, deviations = np.empty_like(distances), np.empty_like(distances)
    for peers in np.array_split(np.argsort(evidence, kind="stable"), max(1, len(cosines) // PEER_GROUP_SIZE)):
        # The most frequent words span a wide range of counts, so ridge regression fits each group's trend.
        log_evidence = np.log(evidence[peers]) - np.log(evidence[peers]).mean()
        trend = log_evidence * (log_evidence @ distances[peers]) / (log_evidence @ log_evidence + TREND_PENALTY)
        medians[peers] = trend + np.median(distances[peers] - trend)
        deviations[peers] = 1.4826 * np.median(abs(distances[peers] - medians[peers]))  # σ of a normal distribution.
    z_scores, expected_cosines = (distances - medians) / np.maximum(deviations, MIN_DEVIATION), np.tanh(-medians)
    weighted_scores = z_scores * np.sqrt(evidence / (evidence + RELIABLE_COUNT))
    has_moved = (weighted_scores > MIN_MOVED_Z_SCORE) & (cosines < expected_cosines / 2) | (
        weighted_scores > CERTAIN_Z_SCORE
    )
    order = np.argsort(-weighted_scores, kind="stable")
    return [(index, float(expected_cosines[index])) for index in order[has_moved[order]].tolist()]


def _find_shared_rows(first: Embeddings, second: Embeddings) -> tuple[Int64Array, Int64Array]:
    """Return each model's rows of the words in both, by descending count in `first`."""
    first_rows = first.vocabulary.get_most_frequent_rows()
    second_rows = second.vocabulary.find_rows(first.vocabulary.words)[first_rows]
    is_shared = second_rows >= 0
    if is_shared.sum() < 2:
        raise W2VError("cannot align two models that share fewer than two words")
    return first_rows[is_shared], second_rows[is_shared]


def _fit_rotation(source: Float32Array, target: Float32Array) -> Float32Array:
    """Solve the orthogonal Procrustes problem: return the orthonormal R that minimizes ‖source @ R - target‖."""
    covariance = (normalize_rows(source).T @ normalize_rows(target)).astype(np.float64)
    left, _, right = np.linalg.svd(covariance, full_matrices=False)
    return (left @ right).astype(np.float32)


def _find_neighbour_rows(vectors: Float32Array) -> Int64Array:
    cosine_index, neighbour_rows = CosineIndex(vectors), []
    for batch in batched(range(len(vectors)), get_query_batch_size(NEIGHBOUR_COUNT), strict=False):
        rankings = cosine_index.find_nearest(vectors[list(batch)], NEIGHBOUR_COUNT, [[row] for row in batch])
        neighbour_rows += [rows for rows, _ in rankings]
    return np.array(neighbour_rows)
