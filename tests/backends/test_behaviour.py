"""The behaviour that every back end must have, for every loss and architecture."""

import os
import string
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import w2v
from w2v.settings.losses import LOSS_SPECS

COMBINATIONS = [
    {"loss": loss, "arch": arch, "subwords": subwords}
    for loss, arch, subwords in product(LOSS_SPECS, ["skipgram", "cbow"], [None, "3-4"])
]
BASE_OPTIONS = {"dim": 20, "sample": 0, "epochs": 4}
WORDS = ["".join(letters) for letters in np.random.default_rng(0).choice(list(string.ascii_lowercase), (60, 6))]
TOPICS = np.reshape(WORDS, (6, 10))


@pytest.fixture
def train_model(backend_options):
    return lambda *arguments, **options: w2v.train(*arguments, **BASE_OPTIONS | backend_options | options)


def generate_corpus(topics=TOPICS, line_count=3000, line_length=12):
    generator = np.random.default_rng(1)
    return [generator.choice(topics[index % len(topics)], line_length).tolist() for index in range(line_count)]


def assert_topics_learned(model, topics=TOPICS):
    for topic in topics:
        assert {neighbour.word for neighbour in model.similar(topic[0], n=9)} == set(topic[1:])


@pytest.mark.parametrize("options", COMBINATIONS, ids=lambda options: "-".join(filter(None, options.values())))
class TestEveryCombination:
    @pytest.mark.parametrize("seed", [None, 1])
    def test_model_learns_topics_and_round_trips(self, train_model, options, seed):
        model = train_model(generate_corpus(), "m.w2v", seed=seed, holdout=0.05, **options)
        assert_topics_learned(model)
        assert model.history[-1]["loss"] < model.history[0]["loss"]
        assert model.history[-1]["heldout_loss"] < model.history[-1]["unigram_loss"]
        loaded = w2v.load("m.w2v")
        assert np.array_equal(loaded.vectors, model.vectors)
        assert loaded.probabilities(TOPICS[0, 0]).sum() == pytest.approx(1, abs=1e-4)

    @pytest.mark.slow
    def test_seed_determines_model_bytes(self, train_model, options):
        for output, seed in ("a", 7), ("b", 7), ("c", 8):
            train_model(generate_corpus(line_count=600), output, seed=seed, threads=3, **options)
        assert Path("a").read_bytes() == Path("b").read_bytes()
        assert not np.array_equal(w2v.load("a").vectors, w2v.load("c").vectors)

    @pytest.mark.slow
    def test_warm_start_learns_new_words_and_keeps_frozen_vectors(self, train_model, options):
        initial = train_model(generate_corpus(TOPICS[:4]), seed=1, **options)
        continued = train_model(generate_corpus(), init=initial, freeze=True, seed=1)
        assert continued.vectors[:40] == pytest.approx(initial.vectors, abs=1e-4)
        assert_topics_learned(continued, TOPICS[4:])


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"dim": 1000}, {"dim": 17}, {"window": 1}, {"window": 100}, {"negatives": 1}, {"negatives": 200}, {"lr": 0.25}],
    ids=str,
)
@pytest.mark.parametrize(
    "variant", [{"loss": "ns"}, {"loss": "nce"}, {"loss": "hs"}, {"arch": "cbow"}, {"subwords": "3-4"}], ids=str
)
def test_training_is_stable_with_extreme_settings(train_model, variant, options):
    assert_topics_learned(train_model(generate_corpus(line_count=1200, line_length=40), seed=1, **variant | options))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [None, 1])
def test_training_is_stable_with_more_threads_than_cores(train_model, seed):
    assert_topics_learned(train_model(generate_corpus(line_count=20_000), seed=seed, threads=64))


@pytest.mark.posix
@pytest.mark.slow
def test_seeded_model_is_independent_of_core_count(cli, backend_options):
    Path("corpus.txt").write_text("\n".join(map(" ".join, generate_corpus())))
    arguments = [f"--{name}={value}" for name, value in (backend_options | {"seed": 3, "threads": 4}).items()]

    def pin_to_one_core():
        if sys.platform == "linux":
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    cli("train", "corpus.txt", *arguments, "-o", "all-cores")
    cli("train", "corpus.txt", *arguments, "-o", "one-core", preexec_fn=pin_to_one_core)
    assert Path("all-cores").read_bytes() == Path("one-core").read_bytes()


def test_misspelled_word_is_nearest_to_its_topic(train_model):
    model = train_model(generate_corpus(), subwords="3-4", seed=1)
    assert model.similar(TOPICS[2, 3] + "x", n=1)[0].word in TOPICS[2]


@pytest.mark.parametrize("loss", LOSS_SPECS)
def test_two_token_corpus_trains(backend_options, loss):
    model = w2v.train([["a", "b"]], loss=loss, min_count=1, dim=1, sample=0, **backend_options)
    assert np.isfinite(model.vectors).all()


@pytest.mark.slow
@pytest.mark.parametrize("dim", [1, 16])
def test_three_word_vocabulary_converges_although_every_step_repeats_rows(dim):
    lines = [[f"w{word_id}" for word_id in line] for line in np.random.default_rng(0).integers(3, size=(30, 100))]
    options = {"dim": dim, "window": 5, "negatives": 5, "sample": 0, "lr": 0.025, "epochs": 2, "threads": 1}
    losses = [w2v.train(lines, seed=seed, **options).history[-1]["loss"] for seed in range(15)]
    independent_loss = np.log(6) + 5 * np.log(6 / 5)  # Every pair has the optimal logit -log(negatives).
    # One run in eight still oscillates early in the last epoch, and rounding decides which.
    assert np.median(losses) == pytest.approx(independent_loss, rel=0.005)
    assert max(losses) < 1.2 * independent_loss
