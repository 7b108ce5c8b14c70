from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from item_fixtures import generate_lines, write_event_log
from item_helpers import EVENT_OPTIONS

import w2v
from w2v.corpus import id_stream
from w2v.corpus.id_stream import LINE_START, IdStream
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.training import neighbours
from w2v.training.ranker import build_ranker

FAST_OPTIONS = {"epochs": 1, "dim": 4, "threads": 1}


def count_reference_pairs(lines, is_ordered=True, line_weights=None):
    """Return the weight of each (item, neighbour, side)."""
    pairs = Counter()
    for line, weights in zip(lines, line_weights or [[1] * len(line) for line in lines], strict=True):
        for i, j in np.ndindex(len(line), len(line)):
            if i != j and (abs(i - j) <= 15 or not is_ordered):
                distance = abs(i - j) if is_ordered else 1
                pairs[line[i], line[j], int(is_ordered and j < i)] += weights[i] * weights[j] / distance
    return dict(pairs)


def get_pairs(ranker, words):
    return {
        (words[row], words[ranker.neighbour_rows[row, column]], side): ranker.neighbour_weights[row, side, column]
        for row, side, column in np.argwhere(ranker.neighbour_weights).tolist()
    }


def build_from_rows(lines, weights=None, **options):
    ids = np.concatenate(lines).astype(np.uint32)
    counts = np.bincount(ids)
    ids[np.cumsum([0, *map(len, lines[:-1])])] |= LINE_START
    stream = IdStream(ids, weights and np.concatenate(weights).astype(np.float32))
    vocabulary = Vocabulary.from_words(list(map(str, range(len(counts)))), counts)
    return build_ranker(vocabulary, stream, [], Settings.from_options(**{"format": "sequences"} | options))


@pytest.mark.parametrize("input_format", ["sequences", "baskets"])
@pytest.mark.parametrize("seed", range(3))
def test_table_has_the_weighted_pairs(input_format, seed, monkeypatch):
    monkeypatch.setattr(id_stream, "CHUNK_SIZE", 37)
    rng = np.random.default_rng(seed)
    lines = [rng.integers(40, size=length).tolist() for length in rng.integers(1, 25, 30)]
    weights = [rng.random(len(line)).tolist() for line in lines] if seed else None
    ranker = build_from_rows(lines, weights, format=input_format, threads=seed + 1)
    expected = count_reference_pairs(lines, input_format == "sequences", weights)
    assert get_pairs(ranker, range(40)) == pytest.approx(expected, rel=1e-4)
    assert ranker.pair_totals.sum() == pytest.approx(sum(expected.values()), rel=1e-4)


def test_narrow_table_keeps_the_strongest_associations(monkeypatch):
    lines = np.random.default_rng(0).zipf(1.3, (300, 8)).clip(max=60).tolist()

    def get_sorted_associations():
        ranker = build_from_rows(lines, format="baskets")
        return -np.sort(-ranker.get_associations(np.arange(61))[1][:, 2])

    expected = get_sorted_associations()[:, :16]
    monkeypatch.setattr(neighbours, "MAX_TABLE_SIZE", 1)
    np.testing.assert_allclose(get_sorted_associations(), expected, rtol=1e-5)


def test_frequent_items_are_sampled_evenly(monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_OCCURRENCES_PER_ITEM", 50)
    pairs = get_pairs(build_from_rows([[0, 1]] * 400 + [[0, 2]] * 100), range(3))
    assert (pairs[0, 1, 0], pairs[0, 2, 0]) == (40, 10)


def train_events(lines, start_time=0, **options):
    items = ((user, item) for user, line in enumerate(lines) for item in line)
    events = [(user, item, start_time + index) for index, (user, item) in enumerate(items)]
    return w2v.train(write_event_log("log.csv", events), **EVENT_OPTIONS, **FAST_OPTIONS, **options)


@pytest.mark.slow
def test_recent_counts_omit_held_out_events():
    lines = generate_lines(64, 10, 30)
    model = train_events(lines, holdout=0.2)
    training_items = [item for line in lines for item in line][:512]
    for counts, size in zip(model.embeddings.ranker.recent_counts.T, (8, 32, 128), strict=True):
        # The window includes the event at its boundary.
        assert +Counter(dict(zip(model.words, counts, strict=True))) == Counter(training_items[-size - 1 :])


@pytest.mark.slow
def test_refresh_adds_faded_pairs_and_keeps_the_weights_and_direction():
    old_lines, new_lines = generate_lines(60, 8, 30), [["new", "i1", "i2"]] * 4
    embeddings = train_events(old_lines, direction="ahead").embeddings
    ranker = replace(embeddings.ranker, term_weights=embeddings.ranker.term_weights + np.float32(0.25))
    w2v.Model(replace(embeddings, ranker=ranker)).save("old.w2v")
    train_events(new_lines, 10_000, init="old.w2v", fade=0.5, output="new.w2v")
    model = w2v.load("new.w2v")
    expected = Counter({pair: weight / 2 for pair, weight in count_reference_pairs(old_lines).items()})
    expected.update(count_reference_pairs(new_lines))
    expected = {pair: weight for pair, weight in expected.items() if pair[0] in model and pair[1] in model}
    refreshed = model.embeddings.ranker
    assert get_pairs(refreshed, model.words) == pytest.approx(expected, rel=1e-4)
    np.testing.assert_array_equal(refreshed.term_weights, ranker.term_weights)
    assert model.settings.direction == "ahead"
    assert refreshed.recent_counts[model.words.index("new"), 2] == 4
    assert refreshed.recent_counts[:, 2].sum() == pytest.approx(refreshed.item_counts.sum() / 4)


@pytest.mark.slow
def test_limit_keeps_the_pairs_of_the_remaining_items():
    lines = generate_lines(60, 8, 30)
    w2v.train(lines, "m.w2v", format="sequences", **FAST_OPTIONS)
    model = w2v.load("m.w2v", limit=10)
    expected = {pair: weight for pair, weight in count_reference_pairs(lines).items() if set(pair[:2]) <= set(model)}
    assert get_pairs(model.embeddings.ranker, model.words) == pytest.approx(expected, rel=1e-4)
    assert len(model.recommend(model.words[0], 99)) == 9
