"""The output of each query command."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from model_factory import make_random_model

import w2v


@pytest.fixture
def model():
    make_random_model(3000).save("model.w2v")
    return w2v.load()


def to_dicts(ranking):
    return [scored._asdict() | getattr(scored, "__dict__", {}) for scored in ranking]


@pytest.mark.slow
def test_query_output_matches_python_api(cli, model):
    expected = model.similar("w1", "w2", minus="w3", n=2, among=99)
    assert cli.run_json("similar", "W1", "w2", "--minus", "w3", "-n", 2, "--among", 99) == to_dicts(expected)
    nearest = model.similar("w1")[0]
    assert cli("similar", "w1", "-n", 1).split() == [nearest.word, f"{nearest.score:.4f}"]
    expected = model.analogy("w1", "w2", "w3", method="mul")
    assert cli.run_json("analogy", "w1", "w2", "w3", "--method", "mul") == to_dicts(expected)
    assert cli.run_json("similarity", "w1 w2", "w3") == {"score": model.similarity("w1 w2", "w3")}
    assert cli.run_json("similarity", "--odd", "w1", "w2", "w3") == to_dicts(model.odd("w1", "w2", "w3"))
    assert cli.run_json("vocab", "-n", 1) == [{"word": "w0", "count": 3004}]
    assert {row["word"]: row["class"] for row in cli.run_json("vocab", "--classes", 3)} == model.classes(3)
    assert cli.run_json("compare", "model.w2v", "model.w2v")["agreement"] == 1


@pytest.mark.slow
def test_similar_runs_multiple_queries(cli, model):
    Path("queries").write_bytes("w1\r\n\r\nunseen\r\nw2 w3 -w4\r\n-w5".encode("utf-8-sig"))
    results = [json.loads(line) for line in cli("similar", "--queries", "queries", "--json").splitlines()]
    expected = [model.similar("w1"), [], model.similar("w2", "w3", minus="w4"), model.similar(minus="w5")]
    assert [result["query"] for result in results] == ["w1", "unseen", "w2 w3 -w4", "-w5"]
    for result, ranking in zip(results, expected, strict=True):
        assert {row["word"]: row["score"] for row in result["similar"]} == pytest.approx(dict(ranking), abs=1e-6)
    all_lines = cli("similar", "--all", "-n", 2).splitlines()
    assert len(all_lines) == 6000
    assert all_lines[2:4] == cli("similar", "-n", 2, input="w1\n").splitlines()


@pytest.mark.posix
def test_prompt_continues_after_unknown_word(cli, model):
    controller, terminal = os.openpty()
    os.write(controller, b"w1x\nw2 -w3\n\x04")
    result = cli.run("similar", "-n", 1, stdin=terminal, timeout=60)
    os.close(controller)
    os.close(terminal)
    assert result.returncode == 0
    assert "did you mean 'w1'" in result.stderr
    assert model.similar("w2", minus="w3")[0].word in result.stdout.split()


def test_embed_prints_one_vector_per_input_line(cli, model):
    vectors = np.loadtxt(
        cli("embed", "--lines", "-", "--pooling", "mean", input="w1\n\nunseen\nw1, w2\n").splitlines(), np.float32
    )
    assert vectors.tolist() == [model["w1"].tolist(), [0] * 8, [0] * 8, ((model["w1"] + model["w2"]) / 2).tolist()]


def test_info_shows_settings_rules_and_history(cli):
    history = [{"epoch": 1, "loss": 2.5, "heldout_loss": 6.25}]
    embeddings = make_random_model(loss="nce", subwords="3-6", history=history).embeddings
    w2v.Model(replace(embeddings, facts={"corpus_words": 12345, "rules": {"epochs": "Small corpus."}})).save("m")
    lines = {" ".join(line.split()) for line in cli("info", env=os.environ | {"W2V_MODEL": "m"}).splitlines()}
    assert lines >= {
        "corpus words 12,345",
        "--loss nce",
        "--subwords 3-6",
        "--epochs 5 Small corpus.",
        "1 2.5000 6.2500",
    }


def test_info_prints_one_row_per_baseline(cli):
    make_random_model(history=[{"epoch": 1, "hit_rate": 0.5, "counting_hit_rate": 0.25}]).save("model.w2v")
    assert cli("info").split()[-7:] == ["epoch", "hit", "rate", "1", "0.5000", "counting", "0.2500"]


def test_eval_prints_one_column_per_model(cli, model):
    model.export("vectors.txt")
    pairs = "w1 w2 3\nw3 w4 1\nw5 w6 2\nw7 w2999 5\n"
    lines = cli("eval", "-", "-m", "model.w2v", "-m", "vectors.txt", "--among", 100, input=pairs).splitlines()
    assert lines[0].split()[1:] == ["model.w2v", "vectors.txt"]
    assert lines[-1].split()[-2:] == ["75.0%", "75.0%"]


@pytest.mark.slow
def test_eval_reads_test_log_for_item_model(cli):
    make_random_model(30, format="baskets").save("model.w2v")
    Path("test.csv").write_text("".join(f"w{index},w{index + 1},w{index + 2}\n" for index in range(25)))
    Path("pairs.csv").write_text("w1,w2,3\nw3,w4,1\nw5,w6,2\n")
    metrics = w2v.load().eval_log("test.csv", 3)
    assert w2v.load().eval("test.csv", n=3) == metrics
    _, model_row, baseline_row = map(str.split, cli("eval", "test.csv", "-n", 3).splitlines())
    assert model_row[:2] == ["model.w2v", f"{metrics['hit_rate']:.3f}"]
    assert baseline_row[:2] == ["popularity", f"{metrics['popularity_hit_rate']:.3f}"]
    assert cli.run_json("eval", "pairs.csv", "--benchmark")[0]["kind"] == "similarity"
