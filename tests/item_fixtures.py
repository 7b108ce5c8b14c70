"""Random item models, event logs and a reference ranking, for tests of recommendations."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np

import w2v
from w2v.model.embeddings import Embeddings
from w2v.model.ranker import TERM_NAMES, Ranker
from w2v.settings import Settings

EVENT_SETTINGS = Settings.from_options(format="events", group="user", item="item", time="when")


def make_item_model(vocabulary, settings=EVENT_SETTINGS):
    """Return a model of `vocabulary` with random vectors, bias and keep probabilities."""
    rng, vocabulary_size = np.random.default_rng(0), len(vocabulary)
    matrices = rng.normal(size=(2, vocabulary_size, 5)).astype(np.float32)
    bias, log_kept = -rng.random((2, vocabulary_size), np.float32)
    return w2v.Model(Embeddings(vocabulary, *matrices, bias, log_kept, settings=settings))


def add_random_ranker(model):
    """Return `model` with a random table of six neighbours per item, random recent counts and random weights."""
    rng, item_count = np.random.default_rng(0), len(model)
    ranker = Ranker(
        model.embeddings.vocabulary.counts,
        neighbour_rows=np.argsort(rng.random((item_count, item_count)))[:, :6].astype(np.int32),
        neighbour_weights=3 * rng.random((item_count, 2, 6), np.float32),
        pair_totals=20 + 20 * rng.random(item_count, np.float32),
        recent_counts=rng.integers(5, size=(item_count, 3)).astype(np.float32),
        term_weights=rng.normal(0, 0.3, (len(TERM_NAMES), 3)).astype(np.float32),
    )
    return w2v.Model(replace(model.embeddings, ranker=ranker))


def generate_lines(line_count, length, item_count):
    """Return lines of `length` distinct items, with Zipf's frequencies."""
    rng, weights = np.random.default_rng(3), 1 / np.arange(1, item_count + 1)
    lines = (rng.choice(item_count, length, replace=False, p=weights / weights.sum()) for _ in range(line_count))
    return [[f"i{item}" for item in line] for line in lines]


def compute_reference_probabilities(model, query_items):
    """Return each item's probability: its prior times the discounted product of its odds under `query_items`."""
    embeddings = model.embeddings
    odds = np.exp(embeddings.input.astype(float) @ embeddings.output.T)[list(map(model.words.index, query_items))]
    joint = np.exp(embeddings.bias - embeddings.log_kept) * odds.prod(0) ** (len(query_items) ** (-2 / 3))
    return dict(zip(model.words, joint / joint.sum(), strict=True))


def rank_items(scores, excluded_items, n=10):
    """Return the `n` keys of `scores` with the highest values, omitting `excluded_items`."""
    return sorted((item for item in scores if item not in excluded_items), key=scores.get, reverse=True)[:n]


def write_event_log(path, rows):
    """Write `rows` as CSV with the columns of `EVENT_SETTINGS`, and return `path`."""
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([("user", "item", "when"), *rows])
    return path
