"""Analogy accuracy and similarity correlation, following gensim's protocol."""

import statistics
from collections import Counter, defaultdict
from itertools import chain, compress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from w2v.evaluation.benchmark_reader import AnalogyBenchmark, Benchmark, SimilarityBenchmark
from w2v.model.arrays import Float32Array, Int64Array
from w2v.model.embeddings import Embeddings
from w2v.queries.cosine_index import normalize_rows
from w2v.queries.lookup import find_vector
from w2v.tokenization import convert_to_lower_case

DEFAULT_AMONG = 300_000
CANDIDATE_BATCH_SIZE = 1024
QUESTION_BATCH_SIZE = 1024


def evaluate_benchmark(embeddings: Embeddings, benchmark: Benchmark, among: int = DEFAULT_AMONG) -> dict[str, Any]:
    """Return the metrics of `embeddings` on `benchmark`, using only the `among` most frequent words.

    `score` is the accuracy or Spearman's correlation, or None if undefined. Metrics that end in `_of_all` include the
    questions that were skipped for unknown words.
    """
    words = _BenchmarkWords(embeddings, benchmark.questions, among)
    if isinstance(benchmark, AnalogyBenchmark):
        return {"benchmark": benchmark.name, "kind": "analogy", **_score_analogies(words, benchmark)}
    return {"benchmark": benchmark.name, "kind": "similarity", **_score_pairs(words, benchmark)}


class _BenchmarkWords:
    """Ids and unit vectors of a benchmark's distinct words. Matching ignores case, except for item names."""

    def __init__(self, embeddings: Embeddings, questions: list[list[str]], among: int) -> None:
        has_items = embeddings.settings and embeddings.settings.input_traits.has_items
        normalize_word = str if has_items else convert_to_lower_case
        keys = {word: normalize_word(word) for word in dict.fromkeys(chain.from_iterable(questions))}
        word_ids = {key: word_id for word_id, key in enumerate(dict.fromkeys(keys.values()))}
        self.question_ids = np.array([[word_ids[keys[word]] for word in question] for question in questions], np.int64)

        self.matrix, self.candidate_rows = embeddings.input, embeddings.vocabulary.get_most_frequent_rows(among)
        self.case_variants: dict[int, list[int]] = defaultdict(list)
        """Maps a word id to the indices in `candidate_rows` that match it, most frequent first."""
        for index, key in enumerate(map(normalize_word, embeddings.vocabulary.select_rows(self.candidate_rows).words)):
            if key in word_ids:
                self.case_variants[word_ids[key]].append(index)

        self.is_candidate = np.isin(np.arange(len(word_ids)), list(self.case_variants))
        self.has_vector = self.is_candidate.copy()
        vectors = np.zeros((len(word_ids), embeddings.dim), np.float32)
        for word, key in keys.items():
            if self.is_candidate[word_id := word_ids[key]]:
                vectors[word_id] = self.matrix[self.candidate_rows[self.case_variants[word_id][0]]]
            elif embeddings.subwords and (result := find_vector(embeddings, word)):
                vectors[word_id], self.has_vector[word_id] = result.vector, True
        self.vectors = normalize_rows(vectors)

    def find_case_variants(self, question_ids: Int64Array) -> tuple[Int64Array, Int64Array]:
        """Return the question index and the candidate index of each case variant of each word in `question_ids`."""
        variants = [
            (question_index, candidate_index)
            for question_index, word_ids in enumerate(question_ids.tolist())
            for word_id in word_ids
            for candidate_index in self.case_variants[word_id]
        ]
        question_indices, candidate_indices = np.array(variants, np.int64).reshape(-1, 2).T
        return question_indices, candidate_indices

    def get_candidate_vectors(self, indices: Int64Array | slice) -> Float32Array:
        return normalize_rows(self.matrix[self.candidate_rows[indices]])


def _check_analogies(words: _BenchmarkWords, question_ids: Int64Array) -> NDArray[np.bool_]:
    """Return whether d is closer to b - a + c than every word except a, b and c. A tie is incorrect.

    The nearest word is never computed: a question is eliminated as soon as any candidate reaches the score of d.
    """
    a, b, c, d = question_ids.T
    targets = words.vectors[b] - words.vectors[a] + words.vectors[c]
    answer_scores = np.full(len(question_ids), -np.inf, np.float32)
    question_indices, candidate_indices = words.find_case_variants(question_ids[:, 3:])
    variant_scores = np.vecdot(targets[question_indices], words.get_candidate_vectors(candidate_indices))
    np.maximum.at(answer_scores, question_indices, variant_scores)

    is_correct = (d != a) & (d != b) & (d != c)
    question_indices, candidate_indices = words.find_case_variants(question_ids)
    for candidate_start in range(0, len(words.candidate_rows), CANDIDATE_BATCH_SIZE):
        candidates = words.get_candidate_vectors(slice(candidate_start, candidate_start + CANDIDATE_BATCH_SIZE))
        remaining = np.flatnonzero(is_correct)
        offsets = candidate_indices - candidate_start
        is_excluded = (offsets >= 0) & (offsets < len(candidates)) & is_correct[question_indices]
        excluded_rows = offsets[is_excluded]
        excluded_columns = np.searchsorted(remaining, question_indices[is_excluded])
        for start in range(0, len(remaining), QUESTION_BATCH_SIZE):
            batch = remaining[start : start + QUESTION_BATCH_SIZE]
            scores = candidates @ targets[batch].T
            in_batch = (excluded_columns >= start) & (excluded_columns < start + len(batch))
            scores[excluded_rows[in_batch], excluded_columns[in_batch] - start] = -np.inf
            is_correct[batch] = scores.max(0) < answer_scores[batch] - 1e-6 * abs(answer_scores[batch])
    return is_correct


def _divide_or_none(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None


def _compute_coverage(question_count: int, answered_count: int) -> dict[str, Any]:
    coverage = _divide_or_none(answered_count, question_count)
    return {"questions": question_count, "answered": answered_count, "coverage": coverage}


def _compute_accuracy(question_count: int, answered_count: int, correct_count: int) -> dict[str, Any]:
    return {
        "accuracy": _divide_or_none(correct_count, answered_count),
        "accuracy_of_all": _divide_or_none(correct_count, question_count),
        "correct": correct_count,
        **_compute_coverage(question_count, answered_count),
    }


def _score_analogies(words: _BenchmarkWords, benchmark: AnalogyBenchmark) -> dict[str, Any]:
    question_ids = words.question_ids.reshape(-1, 4)
    is_answered = words.has_vector[question_ids].all(1) & words.is_candidate[question_ids[:, 3]]
    is_correct = np.zeros_like(is_answered)
    is_correct[is_answered] = _check_analogies(words, question_ids[is_answered])

    masks = (np.ones_like(is_answered), is_answered, is_correct)
    counters = [Counter(compress(benchmark.sections, mask)) for mask in masks]
    overall = _compute_accuracy(*(counter.total() for counter in counters))
    sections = {name: _compute_accuracy(*(counter[name] for counter in counters)) for name in counters[0] if name}
    return {"score": overall["accuracy"], **overall, "sections": sections}


def _compute_correlation(
    x: NDArray[np.floating], y: NDArray[np.floating], method: Literal["linear", "ranked"]
) -> float | None:
    is_defined = len(x) > 1 and np.ptp(x) > 0 and np.ptp(y) > 0
    return statistics.correlation(x.tolist(), y.tolist(), method=method) if is_defined else None


def _score_pairs(words: _BenchmarkWords, benchmark: SimilarityBenchmark) -> dict[str, Any]:
    pair_ids, expected = words.question_ids.reshape(-1, 2), np.array(benchmark.scores)
    is_answered = words.has_vector[pair_ids].all(1)
    cosines = np.vecdot(words.vectors[pair_ids[:, 0]], words.vectors[pair_ids[:, 1]])  # Zero for an unknown word.
    spearman = _compute_correlation(expected[is_answered], cosines[is_answered], "ranked")
    return {
        "score": spearman,
        "spearman": spearman,
        "pearson": _compute_correlation(expected[is_answered], cosines[is_answered], "linear"),
        "spearman_of_all": _compute_correlation(expected, cosines, "ranked"),
        **_compute_coverage(len(pair_ids), int(is_answered.sum())),
    }
