import numpy as np
import pytest
from item_fixtures import add_random_ranker, make_item_model

from w2v.evaluation.ranking_cases import RankingCase
from w2v.model.ranker import make_default_weights
from w2v.model.vocabulary import Vocabulary
from w2v.queries.prediction import apply_log_softmax, compute_logit_offsets
from w2v.queries.recommendation import RecommendationRequest, score_requests
from w2v.tuning.ranking_weights import compute_terms, fit_weights, replace_weights


def make_model_and_requests(item_count, request_count):
    rng = np.random.default_rng(1)
    vocabulary = Vocabulary.from_words(list(map(str, range(item_count))), rng.integers(1, 50, item_count))
    queries = [rng.integers(item_count, size=length) for length in rng.integers(1, 8, request_count)]
    embeddings = add_random_ranker(make_item_model(vocabulary)).embeddings
    return embeddings, [RecommendationRequest(rows, rows) for rows in queries]


def test_weighted_terms_sum_to_the_logits():
    embeddings, requests = make_model_and_requests(40, 30)
    candidate_rows = np.random.default_rng(0).integers(40, size=(30, 25))  # With repetitions.
    logits = embeddings.ranker.term_weights.ravel() @ compute_terms(embeddings, requests, candidate_rows)
    expected = np.take_along_axis(score_requests(embeddings, requests), candidate_rows, 1)
    np.testing.assert_allclose(logits + compute_logit_offsets(embeddings)[candidate_rows], expected, atol=1e-4)


@pytest.mark.parametrize("item_count", [30, 400])
@pytest.mark.slow
def test_fit_recovers_the_distribution_of_the_targets(item_count):
    embeddings, requests = make_model_and_requests(item_count, 2000)

    def compute_log_probabilities(model):
        logits = score_requests(model, requests)
        for request_logits, request in zip(logits, requests, strict=True):
            request_logits[request.excluded_rows] = -100
        return apply_log_softmax(logits)

    expected = compute_log_probabilities(embeddings)
    target_rows = np.argmax(expected + np.random.default_rng(0).gumbel(size=expected.shape), 1)
    initial = replace_weights(embeddings, make_default_weights())
    weights, loss = fit_weights(initial, list(map(RankingCase, requests, target_rows.tolist(), strict=True)))
    actual = compute_log_probabilities(replace_weights(embeddings, weights))
    divergences = [
        np.mean(np.vecdot(np.exp(expected), expected - q)) for q in (actual, compute_log_probabilities(initial))
    ]
    assert divergences[0] < 0.02 and divergences[1] > 0.3
    assert loss == pytest.approx(-actual[np.arange(2000), target_rows].mean(), abs=0.05)
