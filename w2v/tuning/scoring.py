"""Trial scores. A validation half of the data selects the settings, and a test half gives the reported metrics."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from w2v.corpus.preparation import PreparedCorpus
from w2v.errors import W2VError
from w2v.evaluation.benchmark_metrics import evaluate_benchmark
from w2v.evaluation.benchmark_reader import AnalogyBenchmark, Benchmark
from w2v.evaluation.heldout_loss import HeldOutPairs
from w2v.evaluation.ranking_metrics import EPOCH_SCORE_BUDGET, RankingEvaluator
from w2v.model.embeddings import Embeddings
from w2v.settings import Settings
from w2v.tuning.ranking_weights import fit_weights, replace_weights, select_fitting_cases

VALIDATION_CUTOFF = 50  # NDCG at this cutoff has far lower variance than the hit rate at 10, and correlates with it.
TRIAL_SCORE_BUDGET = 4 * EPOCH_SCORE_BUDGET


class TrialScorer(NamedTuple):
    """Evaluates a trial's model. The search maximizes the validation score."""

    metric_name: str
    compute_validation_score: Callable[[Embeddings], float]
    compute_test_metrics: Callable[[Embeddings], dict[str, float]]
    fit_model: Callable[[Embeddings], Embeddings] = lambda embeddings: embeddings
    """Fits what `train` would fit on its own validation split, before the model is scored."""


def make_holdout_scorer(corpus: PreparedCorpus, settings: Settings) -> TrialScorer:
    """Return a scorer on the held-out text or events of `corpus`. Raise `W2VError` if they are too few to split."""
    vocabulary = corpus.vocabulary
    pairs = corpus.sample_holdout(lambda stream: HeldOutPairs.from_stream(stream, len(vocabulary), settings.direction))
    if pairs is not None:
        validation_pairs, test_pairs = pairs.split_halves()
        if not (len(validation_pairs.offsets) and len(test_pairs.offsets)):
            raise W2VError("the held-out text is too short to split: raise --holdout, or use a larger corpus")
        return TrialScorer(
            "held-out loss",
            lambda embeddings: -validation_pairs.compute_metrics(embeddings)["heldout_loss"],
            test_pairs.compute_metrics,
        )
    local_corpus = corpus.local_corpus
    assert local_corpus is not None
    validation, test = RankingEvaluator.from_items(
        local_corpus.counted_corpus, vocabulary, local_corpus.id_stream, settings, TRIAL_SCORE_BUDGET
    ).split_halves()
    validation = replace(validation, cutoff=VALIDATION_CUTOFF)
    fitting_cases = select_fitting_cases(validation.cases)

    def fit_ranker(embeddings: Embeddings) -> Embeddings:
        if not (fitting_cases and embeddings.ranker) or embeddings.tree is not None:
            return embeddings
        return replace_weights(embeddings, fit_weights(embeddings, fitting_cases).weights)

    return TrialScorer(
        f"NDCG at {VALIDATION_CUTOFF}",
        lambda embeddings: validation.compute_model_metrics(embeddings)["ndcg"],
        test.compute_metrics,
        fit_ranker,
    )


def make_benchmark_scorer(benchmark: Benchmark) -> TrialScorer:
    """Return a scorer on alternating questions of `benchmark`. It raises `W2VError` if too few can be answered."""

    def score_half(embeddings: Embeddings, first_index: int) -> float:
        score = evaluate_benchmark(embeddings, benchmark.select_questions(slice(first_index, None, 2)))["score"]
        if score is None:
            raise W2VError(f"the vocabulary has too few of the words in {benchmark.name} to tune on it")
        return float(score)

    metric_name = "accuracy" if isinstance(benchmark, AnalogyBenchmark) else "spearman"
    return TrialScorer(
        metric_name,
        lambda embeddings: score_half(embeddings, 0),
        lambda embeddings: {metric_name: score_half(embeddings, 1)},
    )
