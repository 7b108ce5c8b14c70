import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_factory import get_words, make_random_model, normalize_vectors

import w2v
from w2v.queries import cosine_index


@pytest.mark.slow
def test_every_query_matches_gensim(run_gensim):
    model = make_random_model(500, 12)
    model.export("vectors.bin")
    expected_rankings, expected_similarities, expected_outlier = run_gensim("""
import json
from gensim.models import KeyedVectors
v = KeyedVectors.load_word2vec_format("vectors.bin", binary=True)
print(json.dumps([
    [v.most_similar("w1"), v.most_similar(["w1", "w2"], ["w3", "w4"]), v.most_similar("w400", restrict_vocab=50),
     v.most_similar(["w2", "w3"], ["w1"]), v.most_similar_cosmul(["w2", "w3"], ["w1"]), v.similar_by_vector(v["w9"])],
    [float(v.similarity("w1", "w2")), float(v.n_similarity(["w1", "w2"], ["w3", "w4", "w5"]))],
    v.doesnt_match(["w1", "w2", "w3", "w4", "w5"]),
]))""")
    rankings = [
        w2v.load("vectors.bin").similar("w1"),
        model.similar("w1", "w2", minus=["w3", "w4"], rank="cosine"),
        model.similar("w400", among=50, rank="cosine"),
        model.analogy("w1", "w2", "w3", rank="cosine"),
        model.analogy("w1", "w2", "w3", method="mul", rank="cosine"),
        model.nearest(model["w9"]),
    ]
    for ranking, expected in zip(rankings, expected_rankings, strict=True):
        assert get_words(ranking) == get_words(expected)
        assert dict(ranking) == pytest.approx(dict(expected), rel=1e-4)
    similarities = [model.similarity("w1", "w2"), model.similarity("W1, w2!", "w3 w4 unseen w5", pooling="mean")]
    assert similarities == pytest.approx(expected_similarities)
    assert model.odd("w1", "w2", "w3", "w4", "w5")[0].word == expected_outlier


@given(st.integers(1, 5), st.integers(1, 60), st.integers(1, 70), st.integers(1, 100))
def test_top_k_equals_stable_sort_for_any_tile_size(query_count, candidate_count, k, tile_size):
    scores = np.random.default_rng(tile_size).integers(0, 9, (query_count, candidate_count)).astype(np.float32)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(cosine_index, "MAX_TILE_SCORES", tile_size)
        rankings = cosine_index.select_top_k(lambda span: scores[:, span].copy(), query_count, candidate_count, k)
    assert [rows.tolist() for rows, _ in rankings] == np.argsort(-scores, kind="stable")[:, :k].tolist()


def test_neighbours_match_brute_force():
    model = make_random_model(700)
    cosines = normalize_vectors(model.vectors) @ normalize_vectors(model.vectors).T - 9 * np.eye(700)
    expected = {f"w{row}": [f"w{column}" for column in np.argsort(-cosines[row])[:3]] for row in range(700)}
    assert {word: get_words(ranking) for word, ranking in model.neighbours(n=3, rank="cosine")} == expected
    ranking_lengths = [(word, len(ranking)) for word, ranking in model.neighbours(["w1", "no", "w1"])]
    assert ranking_lengths == [("w1", 10), ("no", 0), ("w1", 10)]


@pytest.mark.parametrize("tile_size", [5000, 1 << 21])
def test_discounted_ranking_matches_its_formula(tile_size, monkeypatch):
    monkeypatch.setattr(cosine_index, "MAX_TILE_SCORES", tile_size)
    rng = np.random.default_rng(0)
    counts = np.exp(rng.uniform(1, 9, 200)).astype(int)
    model = make_random_model(200, counts=counts, vectors=rng.normal(0.5, 1, (200, 8)))
    centred, plain = normalize_vectors(model.vectors - model.vectors.sum(0) / 208), normalize_vectors(model.vectors)
    evidence = (counts / (counts + 300)) ** 0.25
    scores = 1 - (1 - centred @ centred.T) * np.maximum(1, evidence[:, None] / evidence) - 9 * np.eye(200)
    for word, ranking in [*model.neighbours(n=3), ("w5", model.similar("w5", n=3))]:
        row = model.get_index(word)
        expected_rows = np.argsort(-scores[row])[:3]
        assert get_words(ranking) == [f"w{column}" for column in expected_rows]
        assert [entry.score for entry in ranking] == pytest.approx(scores[row, expected_rows], abs=1e-5)
        assert [entry.cosine for entry in ranking] == pytest.approx(plain[expected_rows] @ plain[row], abs=1e-5)


@pytest.mark.parametrize(
    ("query_count", "rare_count", "expected"),
    [(9000, 5, "frequent"), (5, 5, "rare"), (10**6, 5000, "rare"), (9000, 0, "rare")],
)
def test_only_a_candidate_with_less_evidence_is_discounted(query_count, rare_count, expected):
    vectors = np.array([[1, 0, 0], [1, 0.5, 0], [1, 0, 0.6]])
    words, counts = ["query", "rare", "frequent", "x", "y", "z"], [query_count, rare_count, *[10**6] * 4]
    model = make_random_model(words, counts=counts, vectors=[*vectors, *-vectors])
    assert model.analogy("x", "x", "query", method="mul")[0].word == expected
    assert model.similar("query")[0].word == expected
    assert model.similar("query", rank="cosine")[0].word == "rare"


def test_allow_and_exclude_filter_the_ranking():
    model = make_random_model(50)
    ranking = get_words(model.similar("w1", n=50))
    assert get_words(model.similar("w1", n=5, exclude=ranking[:2])) == ranking[2:7]
    assert get_words(model.similar("w1", allow=iter(ranking[::-10]), exclude=ranking[-1])) == ranking[8:-1:10]
    assert get_words(dict(model.neighbours(allow=["w2", "w40"], among=9))["w1"]) == ["w2"]
    with pytest.raises(w2v.W2VError, match="raise --among"):
        model.similar("w1", allow="w40", among=9)


@pytest.mark.slow
def test_similar_command_filters_and_reports_cosines(cli):
    model = make_random_model(50)
    model.save("model.w2v")
    Path("allow.txt").write_text("w2\nw3\nw4\n")
    Path("exclude.txt").write_text("w3\n")
    ranking = cli.run_json("similar", "w1", "--allow", "allow.txt", "--exclude", "exclude.txt")
    expected = {word: model.similarity("w1", word) for word in ("w2", "w4")}
    assert {entry["word"]: entry["cosine"] for entry in ranking} == pytest.approx(expected, abs=1e-6)
    ranking = cli.run_json("similar", "--rank", "cosine", "--exclude", "exclude.txt", input="w1 -w2")["similar"]
    assert [entry["score"] for entry in ranking] == pytest.approx([entry["cosine"] for entry in ranking], abs=1e-6)


@pytest.mark.slow
def test_neighbours_memory_is_bounded_by_tile_size():
    model = make_random_model(12_000)
    tracemalloc.start()
    assert sum(1 for _ in model.neighbours(n=1)) == 12_000
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 40e6


def test_cosines_are_correct_for_zero_and_extreme_norms():
    model = make_random_model(list("abcd"), vectors=[[1, 0], [0, 0], [3e30, 4e30], [4e-30, 3e-30]])
    assert dict(model.similar("a", rank="cosine")) == pytest.approx({"d": 0.8, "c": 0.6, "b": 0})
    assert dict(model.similar("b", rank="cosine")) == {"a": 0, "c": 0, "d": 0}


def test_kmeans_recovers_generated_clusters():
    expected_classes = np.arange(600) % 6
    noise = 0.05 * np.random.default_rng(0).standard_normal((600, 6))
    model = make_random_model(600, vectors=np.eye(6)[expected_classes] + noise)
    assert list(model.classes(6).values()) == expected_classes.tolist()
