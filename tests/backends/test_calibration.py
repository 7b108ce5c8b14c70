"""Every back end must recover the conditional distribution of a known Markov chain."""

from functools import cache

import numpy as np
import pytest
from markov_chain import MarkovChain

import w2v

pytestmark = pytest.mark.slow

CHAIN = MarkovChain()
TOKEN_COUNT = 600_000
BASE_OPTIONS = {"window": 1, "sample": 0, "dim": 32, "epochs": 5, "lr": 0.025, "seed": 1}


@cache
def train_cached_model(line_length=1000, **options):
    return w2v.train(iter(CHAIN.generate_text(TOKEN_COUNT, line_length).splitlines()), **options)


@pytest.fixture
def train_model(backend_options):
    return lambda **options: train_cached_model(**BASE_OPTIONS | backend_options | options)


@pytest.mark.parametrize("exponent", [0, 0.75, 1])
def test_nce_scores_are_log_probabilities_for_any_noise(train_model, exponent):
    scores = CHAIN.compute_scores(train_model(loss="nce", noise_exponent=exponent))
    assert CHAIN.compute_rms_error(scores) < 0.1
    assert np.exp(scores).sum(1) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("exponent", [0, 0.75, 1])
def test_negative_sampling_scores_are_shifted_by_log_noise(train_model, exponent):
    scores = CHAIN.compute_scores(train_model(loss="ns", noise_exponent=exponent))
    assert CHAIN.compute_rms_error(scores, offset=CHAIN.compute_log_expected_noise(exponent)) < 0.15
    assert CHAIN.compute_rms_error(scores) > 1.5


@pytest.mark.parametrize("exponent", [0, 0.75, 1])
@pytest.mark.parametrize("loss", ["ns", "nce", "sampled-softmax"])
def test_probabilities_are_calibrated_for_any_noise(train_model, loss, exponent):
    model = train_model(loss=loss, noise_exponent=exponent)
    assert CHAIN.compute_rms_error(CHAIN.compute_log_probabilities(model)) < 0.15


@pytest.mark.parametrize("loss", ["softmax", "hs"])
def test_probabilities_are_calibrated_without_noise(train_model, loss):
    assert CHAIN.compute_rms_error(CHAIN.compute_log_probabilities(train_model(loss=loss))) < 0.15


@pytest.mark.parametrize(
    "options",
    [{"line_length": 3}, {"noise_exponent": -0.5}, {"negatives": 1}, {"negatives": 25}, {"threads": 16}],
    ids=str,
)
def test_nce_is_calibrated_with_extreme_settings(train_model, options):
    assert CHAIN.compute_rms_error(CHAIN.compute_scores(train_model(loss="nce", **options))) < 0.1


def test_subsampling_correction_reduces_error(train_model):
    model = train_model(loss="nce", sample=0.01)
    corrected_error = CHAIN.compute_rms_error(CHAIN.compute_log_probabilities(model))
    assert corrected_error < 0.6 * CHAIN.compute_rms_error(CHAIN.compute_log_probabilities(model, as_written=False))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_softmax_loss_equals_conditional_entropy(train_model, threads):
    entropy = -(CHAIN.joint * CHAIN.log_conditional).sum()
    assert train_model(loss="softmax", threads=threads).history[-1]["loss"] == pytest.approx(entropy, rel=0.01)


def test_heldout_loss_matches_closed_form_and_uses_fixed_pairs(train_model):
    transition = np.exp(CHAIN.log_conditional)
    pair_probabilities = sum(
        (6 - distance) / 15 * CHAIN.unigram[:, None] * np.linalg.matrix_power(transition, distance)
        for distance in range(1, 6)
    )
    expected_loss = -(pair_probabilities * np.log(pair_probabilities / pair_probabilities.sum(1, keepdims=True))).sum()
    options = {"holdout": 0.2, "line_length": TOKEN_COUNT // 2}
    metrics = train_model(loss="nce", window=5, **options).history[-1]
    assert metrics["heldout_loss"] == pytest.approx(expected_loss, rel=0.02)
    assert metrics["unigram_loss"] == pytest.approx(-CHAIN.unigram @ np.log(CHAIN.unigram), rel=0.02)
    other_metrics = train_model(loss="ns", window=2, sample=0.01, seed=2, **options).history[-1]
    assert other_metrics["unigram_loss"] == metrics["unigram_loss"]
