from pathlib import Path

import numpy as np
import pytest
from model_factory import make_random_model

import w2v
from w2v.evaluation import benchmark_metrics

PAIRS = "w1\tw2\t6.5\nw3\tw4\t1.25\nw5\tw6\t9\nw1\tw7\t6.5\nw8\tunseen\t3\nw2\tw9\t0.5\n"
ANALOGIES = ": first\nw1 w2 w3 w9\nw5 w6 w7 unseen\n: second\nw2 w3 w4 w5\n"
GENSIM_SCRIPT = """
import json
from gensim.models import KeyedVectors
vectors = KeyedVectors.load_word2vec_format("vectors.bin", binary=True)
_, sections = vectors.evaluate_word_analogies("analogies", 350)
results = [[(len(section["correct"]), len(section["incorrect"])) for section in sections]]
for include_unknown in (False, True):
    pearson, spearman, unknown = vectors.evaluate_word_pairs("pairs", restrict_vocab=350, dummy4unknown=include_unknown)
    results.append([float(pearson[0]), float(spearman[0]), 1 - unknown / 100])
print(json.dumps(results))
"""


def evaluate_text(model, benchmark_text):
    Path("benchmark").write_text(benchmark_text)
    return model.eval("benchmark")


@pytest.mark.slow
def test_metrics_match_gensim(run_gensim, monkeypatch):
    monkeypatch.setattr(benchmark_metrics, "CANDIDATE_BATCH_SIZE", 64)
    monkeypatch.setattr(benchmark_metrics, "QUESTION_BATCH_SIZE", 50)
    rng = np.random.default_rng(1)
    make_random_model([f"{letter}{index}" for index in range(200) for letter in "wW"][::-1], 10).export("vectors.bin")
    model = w2v.load("vectors.bin")

    def sample_words(count):
        return [f"W{index}" for index in rng.choice(210, count, replace=False)]

    lines = []
    for index in range(600):
        a, b, c, d = sample_words(4)
        if all(word in model for word in (a, b, c)):
            d = model.analogy(a, b, c, among=350)[rng.integers(2)].word
        lines.append(f": part {index}\n" * (index % 200 == 0) + f"{a} {b} {c} {d}\n")
    Path("analogies").write_text("".join(lines))
    Path("pairs").write_text("".join("{}\t{}\t{}\n".format(*sample_words(2), rng.integers(9)) for _ in range(300)))
    expected_sections, expected_known, expected_all = run_gensim(GENSIM_SCRIPT)

    metrics = model.eval("analogies", among=350)
    sections = [*metrics["sections"].values(), metrics]
    assert [[row["correct"], row["answered"] - row["correct"]] for row in sections] == expected_sections
    assert 0.3 < metrics["accuracy"] < 0.7 and metrics["accuracy_of_all"] == metrics["correct"] / 600
    metrics = model.eval("pairs", among=350)
    assert [metrics["pearson"], metrics["spearman"], metrics["coverage"]] == pytest.approx(expected_known, abs=1e-4)
    assert metrics["spearman_of_all"] == pytest.approx(expected_all[1], abs=1e-4)


def test_accuracy_counts_correct_incorrect_and_skipped_questions():
    model = make_random_model(
        ["man", "king", "woman", "queen", "dog"], vectors=[[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1], [1, 0, 1]]
    )
    metrics = evaluate_text(model, "Man King Woman Queen\nman king woman dog\nman king woman unseen\n")
    assert [metrics[key] for key in ("accuracy", "accuracy_of_all", "coverage")] == [1 / 2, 1 / 3, 2 / 3]


@pytest.mark.parametrize("benchmark_text", [PAIRS, ANALOGIES])
def test_word_matching_ignores_case(benchmark_text):
    model = make_random_model(12)
    assert evaluate_text(model, benchmark_text.replace("w", "W")) == evaluate_text(model, benchmark_text)


def test_identical_vectors_get_no_credit():
    model = make_random_model(12, vectors=np.ones((12, 3)))
    assert evaluate_text(model, ANALOGIES)["accuracy"] == 0
    assert evaluate_text(model, PAIRS)["spearman"] is None


@pytest.mark.parametrize("benchmark_text", [PAIRS, ANALOGIES])
def test_score_is_none_if_all_words_are_unknown(benchmark_text):
    assert evaluate_text(make_random_model(["x", "y"]), benchmark_text)["score"] is None


def test_subwords_cover_out_of_vocabulary_words():
    model = make_random_model(["walking", "talking", "walked", "talked"], subwords="3-4")
    assert evaluate_text(model, "walks\ttalks\t3\nwalked\tzzz\t1\n")["answered"] == 1
    assert evaluate_text(model, "walks walked talks talked\nwalked walks talked talks\n")["answered"] == 1


def test_ignoring_case_keeps_sharp_s_distinct():
    model = make_random_model(["masse", "maße", "gewicht", "länge"], vectors=[[1, 0], [0, 1], [9, 1], [2, 9]])
    pairs = "Masse,Gewicht,9\nMaße,Länge,8\nMasse,Länge,2\nMaße,Gewicht,1\n"
    Path("pairs.csv").write_text(pairs, "utf-8")
    assert model.eval("pairs.csv")["spearman"] == pytest.approx(1)
