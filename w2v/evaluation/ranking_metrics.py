"""Hit rate, NDCG, MRR and coverage on held-out events, ranked among all items, with two baselines."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched
from operator import itemgetter
from typing import Self

import numpy as np

from w2v.corpus.id_stream import IdStream
from w2v.corpus.protocols import CountedCorpus
from w2v.corpus.readers.counted_items import CountedItems
from w2v.errors import W2VError
from w2v.evaluation.cooccurrence_baseline import CooccurrenceBaseline
from w2v.evaluation.ranking_cases import RankingCase, sample_cases
from w2v.model.arrays import Float32Array
from w2v.model.embeddings import Embeddings
from w2v.model.ranker import RECENT_FRACTIONS, Ranker
from w2v.model.vocabulary import Vocabulary
from w2v.queries.recommendation import (
    QueryBatch,
    RecommendationRequest,
    add_ranker_terms,
    add_tie_breakers,
    get_request_batch_size,
    score_requests,
    score_vectors,
    select_top_items,
    shorten_history,
)
from w2v.settings import Settings
from w2v.training.recency import TimedChunks, TrainingTimes, count_recent_items

DEFAULT_CUTOFF = 10
EPOCH_SCORE_BUDGET = 20_000_000  # Small enough to evaluate after every epoch.

type RequestScorer = Callable[[Sequence[RecommendationRequest]], Float32Array]


@dataclass(frozen=True)
class RankingEvaluator:
    """Computes the metrics at `cutoff` of a model and of the baselines, all on the same `cases`."""

    cases: Sequence[RankingCase]
    vocabulary: Vocabulary
    training_stream: IdStream
    """Empty if the training log is unavailable, which disables the counting baseline."""
    training_times: TimedChunks
    settings: Settings
    cutoff: int = DEFAULT_CUTOFF

    @classmethod
    def from_items(
        cls,
        counted_items: CountedCorpus,
        vocabulary: Vocabulary,
        stream: IdStream,
        settings: Settings,
        score_budget: int = EPOCH_SCORE_BUDGET,
    ) -> Self:
        """Sample held-out cases from `counted_items`, so that one evaluation computes about `score_budget` scores.

        `stream` is the training data as rows of `vocabulary`. Raise `W2VError` if there are fewer than two cases.
        """
        assert isinstance(counted_items, CountedItems)
        item_rows, is_ordered = counted_items.find_rows(vocabulary), settings.input_traits.is_ordered
        cases = sample_cases(counted_items.events, item_rows, is_ordered, score_budget)
        if len(cases) < 2:
            raise W2VError(
                "too few held-out events have another event of their group as a query: "
                "raise --holdout, or use a longer log"
            )
        return cls(cases, vocabulary, stream, TrainingTimes(counted_items, vocabulary), settings)

    def split_halves(self) -> tuple[Self, Self]:
        """Return evaluators for a validation half and a test half of the cases."""
        middle = len(self.cases) // 2
        return replace(self, cases=self.cases[:middle]), replace(self, cases=self.cases[middle:])

    def compute_metrics(self, embeddings: Embeddings) -> dict[str, float]:
        """Return the metrics of `embeddings`, and the baselines' with the prefixes `popularity_` and `counting_`."""
        return self.compute_model_metrics(embeddings) | self._baseline_metrics

    def make_epoch_evaluator(self, ranker: Ranker | None) -> Callable[[Embeddings], dict[str, float]]:
        """Return `compute_metrics` for successive vectors with the same `ranker`, whose terms are cached if small."""
        if not ranker or len(self.cases) * len(self.vocabulary) > EPOCH_SCORE_BUDGET:
            return lambda embeddings: self.compute_metrics(replace(embeddings, ranker=ranker))
        cache: dict[int, tuple[QueryBatch, Float32Array]] = {}  # By the identity of a batch's first request.

        def score_batch(embeddings: Embeddings, requests: Sequence[RecommendationRequest]) -> Float32Array:
            if (key := id(requests[0])) not in cache:
                batch = QueryBatch.from_requests(embeddings, requests)
                cache[key] = batch, np.zeros((len(requests), len(self.vocabulary)), np.float32)
                add_ranker_terms(cache[key][1], ranker, batch)
            batch, ranker_logits = cache[key]
            return score_vectors(embeddings, batch) + ranker_logits

        return lambda embeddings: (
            self._evaluate_scorer(partial(score_batch, replace(embeddings, ranker=ranker))) | self._baseline_metrics
        )

    def compute_model_metrics(self, embeddings: Embeddings) -> dict[str, float]:
        """Return `hit_rate`, `ndcg`, `mrr` and `coverage` for `embeddings`."""
        return self._evaluate_scorer(
            lambda requests: score_requests(embeddings, [shorten_history(embeddings, request) for request in requests])
        )

    @cached_property
    def _answerable_cases(self) -> list[RankingCase]:
        """A case with no known query item counts as a miss for the model and the baselines alike."""
        return [case for case in self.cases if len(case.request.query_rows)]

    @cached_property
    def _baseline_metrics(self) -> dict[str, float]:
        """Each baseline has several rules, and is reported by the one with the highest hit rate."""
        counts, stream = self.vocabulary.counts, self.training_stream
        recent_counts = count_recent_items(stream, self.training_times, len(counts), RECENT_FRACTIONS).T
        popularities = [
            counts.astype(np.float32),
            *(add_tie_breakers(row, counts) for row in recent_counts if row.any()),
        ]
        scorers: dict[str, Iterable[RequestScorer]] = {
            "popularity": [partial(_repeat_scores, scores) for scores in popularities]
        }
        if len(stream) and (requests := [case.request for case in self._answerable_cases]):
            baselines = (
                CooccurrenceBaseline(stream, counts, requests, replace(self.settings, direction=direction))
                for direction in dict.fromkeys(["both", self.settings.direction])
            )
            scorers["counting"] = (
                partial(baseline.score_requests, weights) for baseline in baselines for weights in baseline.age_weights
            )
        return {
            f"{prefix}_{name}": value
            for prefix, rules in scorers.items()
            for name, value in max(map(self._evaluate_scorer, rules), key=itemgetter("hit_rate")).items()
        }

    def _evaluate_scorer(self, scorer: RequestScorer) -> dict[str, float]:
        is_recommended, hit_ranks = np.zeros(len(self.vocabulary), bool), []
        for batch in batched(self._answerable_cases, get_request_batch_size(self.vocabulary), strict=False):
            requests, target_rows = zip(*batch, strict=True)
            rankings = select_top_items(scorer(requests), requests, self.cutoff)
            for (rows, _), target_row in zip(rankings, target_rows, strict=True):
                is_recommended[rows] = True
                if target_row in (row_list := rows.tolist()):
                    hit_ranks.append(row_list.index(target_row) + 1)
        ranks, case_count = np.array(hit_ranks), len(self.cases)
        return {
            "hit_rate": len(ranks) / case_count,
            "ndcg": float(np.sum(1 / np.log2(ranks + 1)) / case_count),
            "mrr": float(np.sum(1 / ranks) / case_count),
            "coverage": float(is_recommended.mean()),
        }


def _repeat_scores(scores: Float32Array, requests: Sequence[RecommendationRequest]) -> Float32Array:
    return np.tile(scores, (len(requests), 1))
