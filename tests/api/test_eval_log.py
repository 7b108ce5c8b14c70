import math
from collections import Counter, defaultdict
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest
from item_fixtures import (
    EVENT_SETTINGS,
    compute_reference_probabilities,
    generate_lines,
    make_item_model,
    rank_items,
    write_event_log,
)

import w2v
from w2v.corpus import id_stream
from w2v.corpus.readers.counted_items import read_items
from w2v.corpus.source import resolve_source
from w2v.evaluation import ranking_cases
from w2v.evaluation.ranking_metrics import RankingEvaluator
from w2v.settings import Settings


def compute_reference_metrics(model, training_lines, cases, is_ordered=True):
    """Compute the ranking metrics naively. Each of `cases` is a list of earlier items and a target item."""
    counts = Counter(item for line in training_lines for item in line if item in model)
    cooccurrences = defaultdict(Counter)
    for line in ([item for item in line if item in model] for line in training_lines):
        for i, x in enumerate(line):
            for j, y in enumerate(line):
                cooccurrences[x][y] += i != j and (max(0, 16 - abs(i - j)) if is_ordered else 1)

    def make_counting_rule(age_weights):
        return lambda items: {
            y: 1e-9 * counts[y]
            + sum(
                weight * cooccurrences[x][y] / cooccurrences[x].total()
                for x, weight in zip(items[::-1], age_weights, strict=False)
            )
            for y in model
        }

    def make_popularity_rule(start_time):
        recent_counts = Counter(item for line in training_lines for item in line[start_time:])
        return lambda items: {item: recent_counts[item] + 1e-4 * counts[item] for item in model}

    def evaluate_rule(score_items):
        metrics, recommended_items = Counter(), set()
        for history, target in cases:
            known_items = [item for item in history if item in model]
            ranking = rank_items(score_items(known_items), history) if known_items else []
            recommended_items.update(ranking)
            rank = ranking.index(target) + 1 if target in ranking else math.inf
            metrics.update({"hit_rate": rank <= 10, "ndcg": 1 / math.log2(rank + 1), "mrr": 1 / rank})
        return {name: total / len(cases) for name, total in metrics.items()} | {
            "coverage": len(recommended_items) / len(model)
        }

    # An event's time is its index in its line.
    times = [time for line in training_lines for time, item in enumerate(line) if item in model]
    start_times = np.quantile(times, [63 / 64, 15 / 16, 3 / 4], method="lower") if is_ordered else []
    age_weights = [1 / np.arange(1, 51), np.ones(5)] if is_ordered else [np.ones(100)]
    rules = {
        "": [lambda items: compute_reference_probabilities(model, items[-5:] if is_ordered else items)],
        "popularity_": map(make_popularity_rule, [0, *start_times]),
        "counting_": map(make_counting_rule, age_weights),
    }
    return {
        prefix + name: value
        for prefix in rules
        for name, value in max(map(evaluate_rule, rules[prefix]), key=itemgetter("hit_rate")).items()
    }


def evaluate_holdout(events, settings, min_count):
    """Return a random model of `events`, and its metrics on the held-out events."""
    items = read_items(resolve_source(write_event_log("events.csv", events)), settings)
    vocabulary = items.build_vocabulary(min_count, 999)
    model = make_item_model(vocabulary)
    evaluator = RankingEvaluator.from_items(items, vocabulary, items.encode_ids(vocabulary), settings)
    return model, evaluator.compute_metrics(model.embeddings)


@pytest.fixture
def histories():
    return generate_lines(30, 25, 120)


@pytest.mark.slow
def test_metrics_on_held_out_events_and_on_a_test_log(histories, monkeypatch):
    monkeypatch.setattr(id_stream, "CHUNK_SIZE", 64)
    events = [(user, item, time) for user, line in enumerate(histories) for time, item in enumerate(line)]
    model, holdout_metrics = evaluate_holdout(events, replace(EVENT_SETTINGS, holdout=0.2), min_count=3)
    cases = [(line[:index], line[index]) for line in histories for index in range(20, 25)]
    expected = compute_reference_metrics(model, [line[:20] for line in histories], cases)
    assert holdout_metrics == pytest.approx(expected)

    write_event_log("train.csv", [event for event in events if event[2] < 20])
    write_event_log("test.csv", [event for event in events if event[2] >= 20])
    metrics = model.eval_log("test.csv", history="train.csv")
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert (metrics["cases"], metrics["unknown"]) == (150, sum(target not in model for _, target in cases))
    assert metrics["unknown"] > 10
    assert "counting_hit_rate" not in model.eval_log("test.csv")
    with pytest.raises(w2v.W2VError, match="both the history and the test log"):
        model.eval_log("test.csv", history="test.csv")


def test_metrics_on_test_baskets(histories):
    training_baskets, test_baskets = [line[:12] for line in histories], [line[12:16] for line in histories]
    settings = Settings.from_options(format="baskets")
    model = make_item_model(read_items(resolve_source(training_baskets), settings).build_vocabulary(2, 999), settings)
    cases = [([other for other in basket if other != item], item) for basket in test_baskets for item in basket]
    expected = compute_reference_metrics(model, training_baskets, cases, is_ordered=False)
    metrics = model.eval_log(test_baskets, history=training_baskets)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


@pytest.mark.slow
def test_last_epoch_reports_the_metrics_of_the_saved_model():
    lines = generate_lines(300, 10, 120)
    model = w2v.train(lines, format="sequences", holdout=0.2, epochs=3, dim=4)
    items = read_items(resolve_source(lines), model.settings)
    vocabulary = model.embeddings.vocabulary
    evaluator = RankingEvaluator.from_items(items, vocabulary, items.encode_ids(vocabulary), model.settings)
    expected = evaluator.compute_metrics(model.embeddings)
    assert {name: model.history[-1][name] for name in expected} == pytest.approx(expected)


def test_wide_baskets_give_a_bounded_number_of_bounded_queries():
    baskets = [[f"i{item}" for item in range(start, start + 2000)] for start in range(10)]
    settings = Settings.from_options(format="baskets", holdout=0.5)
    items = read_items(resolve_source(baskets), settings)
    vocabulary = items.build_vocabulary(1, 9999)
    cases = RankingEvaluator.from_items(items, vocabulary, items.encode_ids(vocabulary), settings).cases
    assert len(cases) >= ranking_cases.MIN_CASE_LIMIT
    assert sum(len(case.request.query_rows) for case in cases) < 200_000
    assert all(len(case.request.excluded_rows) > 1990 for case in cases)


@pytest.mark.slow
def test_history_after_a_refresh_is_every_training_file_or_must_be_given(histories):
    def train_day(path, lines, **options):
        Path(path).write_text("".join(" ".join(line) + "\n" for line in lines))
        return w2v.train(path, "m.w2v", format="sequences", epochs=1, dim=4, **options)

    first_model = train_day("monday.txt", histories[:15])
    model = train_day("tuesday.txt", histories[15:20], init="m.w2v")
    assert model.eval_log(histories[20:]) == model.eval_log(histories[20:], history=["monday.txt", "tuesday.txt"])

    # Format 1 recorded only the last run's files.
    facts = model.embeddings.facts | {"corpus_files": {"tuesday.txt": Path("tuesday.txt").stat().st_size}}
    format_1_model = w2v.Model(replace(model.embeddings, continuations=None, facts=facts))
    overwritten_model = train_day("monday.txt", histories[14::-1], init=first_model)  # The same name and size.
    for incomplete_model in format_1_model, overwritten_model, train_day("wednesday.txt", histories, init="m.w2v"):
        with pytest.raises(w2v.W2VError, match="--history"):
            incomplete_model.eval_log(histories[20:])


def test_seen_items_are_candidates_if_groups_repeat_items():
    events = [(user, f"i{(user + time) % 20}", time) for user in range(20) for time in range(100)]
    _, metrics = evaluate_holdout(events, replace(EVENT_SETTINGS, holdout=0.1, direction="ahead"), min_count=1)
    assert metrics["counting_mrr"] == 1 and metrics["popularity_hit_rate"] < 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("corpus_path", "model_path", "stored_path", "finds_history"),
    [
        ("logs/train.csv", "models/m.w2v", "logs/train.csv", True),
        ("{cwd}/logs/train.csv", "m.w2v", "logs/train.csv", True),
        ("{cwd}/logs/train.csv", "logs/m.w2v", "train.csv", True),
        ("{cwd}/logs/train.csv", "models/m.w2v", "train.csv", False),
        ("../{cwd.name}/logs/train.csv", "m.w2v", "logs/train.csv", True),
    ],
)
def test_model_stores_its_log_path_without_ancestor_directories(
    histories, corpus_path, model_path, stored_path, finds_history
):
    for directory in ("logs", "models"):
        Path(directory).mkdir()
    Path("logs/train.csv").write_text("".join(",".join(line) + "\n" for line in histories))
    w2v.train(corpus_path.format(cwd=Path.cwd()), model_path, format="baskets", epochs=1)
    assert Path.cwd().name.encode() not in Path(model_path).read_bytes()
    assert list(w2v.load(model_path).info()["corpus_files"]) == [stored_path]
    assert ("counting_hit_rate" in w2v.load(model_path).eval_log(histories)) == finds_history
