import csv
import json
from pathlib import Path

import numpy as np
import pytest
from item_fixtures import (
    add_random_ranker,
    compute_reference_probabilities,
    make_item_model,
    rank_items,
    write_event_log,
)

import w2v
from w2v.errors import W2VError
from w2v.model.ranker import TERM_NAMES
from w2v.model.vocabulary import Vocabulary
from w2v.queries import prediction
from w2v.settings import Settings

ITEMS = ["007", "7", "NA", "Whole Milk", "a, b", "=1+1", *(f"i{index}" for index in range(34))]


@pytest.fixture
def model():
    make_item_model(Vocabulary.from_words(ITEMS, range(50, 10, -1))).save("model.w2v")
    return w2v.load()


def get_scores(entries):
    return {entry["word"]: entry["score"] for entry in entries}


@pytest.mark.slow
def test_predict_returns_probabilities(model, cli):
    scores = get_scores(cli.run_json("predict", "NA", "-n", 999))
    assert scores == pytest.approx(compute_reference_probabilities(model, ["NA"]), rel=1e-4)
    assert list(scores) == rank_items(scores, (), 999)
    expected = np.log([scores["7"], compute_reference_probabilities(model, ["7"])["NA"]])
    assert model.score([("NA", "7"), ("7", "NA")]) == pytest.approx(expected, abs=1e-4)
    assert "did you mean" in cli.run_failing("predict", "whole milk")


def test_recommend_ranks_by_probability_and_omits_query_items(model, cli):
    expected = compute_reference_probabilities(model, ["007", "a, b"])
    scores = get_scores(cli.run_json("recommend", "007", "a, b", "-n", 99))
    assert list(scores) == rank_items(expected, ["007", "a, b"], 99)
    assert scores == pytest.approx({item: expected[item] for item in scores}, rel=1e-4)


def compute_ranker_probabilities(model, query_rows):
    """Return each item's probability by the formula in docs/recommending.md, one query item at a time."""
    embeddings, ranker = model.embeddings, model.embeddings.ranker
    weights, counts = dict(zip(TERM_NAMES, ranker.term_weights, strict=True)), embeddings.vocabulary.counts
    frequencies, ages = counts / counts.sum(), np.arange(len(query_rows), 0, -1)
    trends = np.log((ranker.recent_counts + 1) / (np.outer(frequencies, ranker.recent_counts.sum(0)) + 1))
    logits = embeddings.bias - embeddings.log_kept + trends @ weights["trend"]
    logits += weights["popularity"] @ [np.log(counts), counts**-0.5, 1 / counts]
    for row, age in zip(query_rows, ages, strict=True):
        age_weights = np.array([age == 1, 1 / age / np.sum(1 / ages) ** (2 / 3), len(ages) ** (-2 / 3)])
        logits += weights["vectors"] @ age_weights * (embeddings.output @ embeddings.input[row])
        logits += weights["same_period"] @ age_weights * trends[row, 1] * trends[:, 1]
        logits[row] += weights["repeats"] @ age_weights
        for other, pair_weights in zip(ranker.neighbour_rows[row], ranker.neighbour_weights[row].T, strict=True):
            lifts = pair_weights / (ranker.pair_totals[row] * frequencies[other] + 1 / 3)
            cosines = pair_weights / ranker.pair_totals[row] * np.sqrt(counts[row] / counts[other])
            for side, lift, cosine in zip(("follows", "precedes"), lifts, cosines, strict=True):
                logits[other] += weights[f"{side}_lift"] @ age_weights * np.log1p(lift)
                logits[other] += weights[f"{side}_cosine"] @ age_weights * np.log1p(200 * cosine)
    return dict(zip(model.words, np.exp(logits) / np.exp(logits).sum(), strict=True))


@pytest.mark.parametrize("length", [1, 2, 7, 60])
def test_ranker_adds_its_terms_to_the_logits_but_not_to_predict(model, length):
    add_random_ranker(model).save("ranked.w2v")
    ranked, rows = w2v.load("ranked.w2v"), np.random.default_rng(length).integers(20, size=length)
    expected = compute_ranker_probabilities(ranked, rows[-50:])
    items = [ITEMS[row] for row in rows]
    actual = dict(ranked.recommend(items, 99))
    assert actual == pytest.approx({item: expected[item] for item in ITEMS if item not in items}, rel=1e-3)
    assert ranked.predict("7") == model.predict("7")


def test_order_of_a_wide_basket_does_not_matter():
    vocabulary = Vocabulary.from_words([f"i{index}" for index in range(300)], range(300, 0, -1))
    model = add_random_ranker(make_item_model(vocabulary, Settings.from_options(format="baskets")))
    assert model.recommend(model.words[:250]) == model.recommend(model.words[249::-1])


def test_unknown_items_are_skipped_unless_all_are_unknown(model, caplog):
    assert model.recommend(["7", "NEWSKU", "NA"]) == model.recommend(["7", "NA"])
    assert "Skipped 1 of 3 items" in caplog.text and "NEWSKU" in caplog.text
    with pytest.raises(w2v.UnknownWordError, match="NEWSKU"):
        model.recommend(["NEWSKU", "other"])


@pytest.mark.slow
def test_group_without_a_known_item_gets_allowed_recently_popular_items(model):
    model = add_random_ranker(model)
    write_event_log("log.csv", [("ann", "7", 1), ("cy", "unseen", 2)])
    rankings = dict(model.recommend_all(3, groups="log.csv", allow=ITEMS[10:]))
    assert [isinstance(rankings[group], w2v.PopularItems) for group in ("ann", "cy")] == [False, True]
    recent_counts = dict(zip(ITEMS, model.embeddings.ranker.recent_counts[:, 1], strict=True))
    assert [item for item, _ in rankings["cy"]] == rank_items(recent_counts, ITEMS[:10], 3)


def test_allow_and_exclude_restrict_results(model, cli):
    Path("allow.txt").write_text('7\r\nNA\r\n\r\n"a, b"\r\ni1\r\nnew\r\n', encoding="utf-8-sig")
    Path("exclude.txt").write_text("i1 \n")
    entries = cli.run_json("recommend", "7", "--allow", "allow.txt", "--exclude", "exclude.txt")
    assert set(get_scores(entries)) == {"NA", "a, b"}
    with pytest.raises(W2VError, match="no item"):
        model.recommend("7", allow=[])


@pytest.mark.slow
@pytest.mark.parametrize(
    "header", ["item,title,kind\n", "Our films\n\nid,Film name,kind\n", ""], ids=["header", "preamble", "no header"]
)
def test_labels_are_printed_and_accepted_as_queries(model, cli, header):
    Path("films.csv").write_text(header + '007,"Spy, The (1962)",a|b|c|d\n7,Twin,a\nNA,Twin,b\nrare,Rarity,c\n')
    entries = cli.run_json("recommend", "spy, the (1962)", "--labels", "films.csv", "-n", 99)
    assert list(get_scores(entries)) == rank_items(compute_reference_probabilities(model, ["007"]), ["007"], 99)
    assert {entry["word"]: entry["label"] for entry in entries if entry["label"]} == {"7": "Twin", "NA": "Twin"}
    for title, cause in {"Twin": "one of '7', 'NA'", "Spy": "did you mean 'Spy, The", "Rarity": "min-count"}.items():
        with pytest.raises(W2VError, match=cause):
            model.recommend(title, labels="films.csv")


def test_title_lookup_normalizes_whitespace_and_accents(model):
    assert model.recommend("Amélie (2001)", labels={"7": "Ame\u0301lie\xa0 (2001)"}) == model.recommend("7")


@pytest.mark.parametrize(("rows", "cause"), [("7.0,Seven\n", "ids such as '7.0'"), ("", "no rows")])
def test_labels_without_a_known_item_are_rejected(model, rows, cause):
    Path("films.csv").write_text("item,title\n" + rows)
    with pytest.raises(W2VError, match=cause):
        model.recommend("7", labels="films.csv")


@pytest.mark.slow
def test_recommendations_for_every_item(model, cli, monkeypatch):
    parquet = pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr(prediction, "MAX_BATCH_SCORES", 300)
    model.write_recommendations("top.parquet", 3)
    parquet_rows = parquet.read_table("top.parquet").to_pylist()
    expected = [
        (query, rank, item)
        for query in ITEMS
        for rank, item in enumerate(rank_items(compute_reference_probabilities(model, [query]), [query], 3), 1)
    ]
    assert [(row["given"], row["rank"], row["item"]) for row in parquet_rows] == expected
    csv_rows = list(csv.DictReader(cli("recommend", "--all", "-n", 3).splitlines()))
    assert [row["item"] for row in csv_rows] == [item.replace("=", "'=") for _, _, item in expected]
    probabilities = [row["probability"] for row in parquet_rows]
    assert [float(row["probability"]) for row in csv_rows] == pytest.approx(probabilities, rel=1e-4)


@pytest.mark.slow
def test_recommendations_for_every_group(model, cli):
    histories = {"ann": ITEMS[:8], "bo": ["i9", "unseen"], "cy": ["unseen"]}
    events = [(user, item, time) for user, items in histories.items() for time, item in enumerate(items)]
    write_event_log("log.csv", events[::-1])
    entries = map(json.loads, cli("recommend", "--groups", "log.csv", "--json").splitlines())
    assert {entry["group"]: list(get_scores(entry["items"])) for entry in entries} == {
        "ann": rank_items(compute_reference_probabilities(model, ITEMS[3:8]), ITEMS[:8]),
        "bo": rank_items(compute_reference_probabilities(model, ["i9"]), ["i9"]),
        "cy": ITEMS[:10],
    }
    rows = csv.DictReader(cli("recommend", "--groups", "log.csv").splitlines())
    assert {(row["group"], row["basis"]) for row in rows} == {
        ("ann", "history"),
        ("bo", "history"),
        ("cy", "popularity"),
    }
    assert len(dict(model.recommend_all(99, groups="log.csv", repeats=True))["ann"]) == len(ITEMS) - 5
    for output_path, cause in [("log.csv", "is an input"), ("model.w2v", "is an input")]:
        assert cause in cli.run_failing("recommend", "--groups", "log.csv", "-o", output_path)


def test_faiss_reproduces_the_ranking(model):
    faiss = pytest.importorskip("faiss")
    model.export("queries.npy", vectors="query")
    model.export("items.npy", vectors="item")
    query_vectors, item_vectors = np.load("queries.npy"), np.load("items.npy")
    index = faiss.IndexFlatIP(item_vectors.shape[1])
    index.add(item_vectors)
    for query_rows in ([0], [3, 9, 20]):
        query = query_vectors[query_rows].mean(0)
        query[:-1] *= len(query_rows) ** (1 / 3)
        _, (rows,) = index.search(query[None], 10 + len(query_rows))
        faiss_items = [ITEMS[row] for row in rows if row not in query_rows][:10]
        assert faiss_items == [item for item, _ in model.recommend([ITEMS[row] for row in query_rows])]
