import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from item_helpers import COLUMN_NAMES, EVENT_OPTIONS, format_csv, write_file

import w2v
from w2v.corpus.preparation import prepare_corpus
from w2v.corpus.source import resolve_source
from w2v.errors import W2VError
from w2v.evaluation.ranking_metrics import RankingEvaluator
from w2v.settings import Settings
from w2v.tuning.scoring import make_holdout_scorer

FAST_OPTIONS = {"epochs": 5, "dim": 16, "threads": 1}


def generate_cluster_lines():
    """Return 1,500 lines, each with five of the eight items of one of 25 clusters."""
    rng = np.random.default_rng(0)
    return [[f"c{line % 25}i{item}" for item in rng.choice(8, 5, replace=False)] for line in range(1500)]


@pytest.fixture
def log_path():
    lines = enumerate(generate_cluster_lines())
    rows = [(user, item, 5 * user + index) for user, line in lines for index, item in enumerate(line)]
    return write_file(format_csv(rows), "my log.csv")


@pytest.mark.parametrize("time_column", ["when", None])
@pytest.mark.slow
def test_default_settings_learn_clusters_of_a_small_log(log_path, time_column):
    options = EVENT_OPTIONS | {"time": time_column}
    model = w2v.train(log_path, **options, loss="nce", holdout=0.1, window=4, seed=1, threads=1)
    assert model.history[-1]["hit_rate"] > 0.95 > 0.2 > model.history[-1]["popularity_hit_rate"]
    assert {item[:3] for item, _ in model.recommend("c3i0", 7)} == {"c3i"}
    assert model.settings.window == 4
    assert set(model.info()["rules"]) - {"direction"} == {"dim", "sample", "epochs", "lr"}


def test_direction_ahead_recommends_successors():
    rows = [(user, (user + time) % 30, time) for user in range(300) for time in range(10)]
    table = pd.DataFrame(rows, columns=COLUMN_NAMES)
    model = w2v.train(table, **EVENT_OPTIONS, loss="nce", direction="ahead", window=2, seed=1, threads=1)
    assert [item for item, _ in model.recommend("10", 2)] == ["11", "12"]
    assert np.exp(model.score([("10", "9")])) < 0.02


@pytest.mark.slow
def test_eval_log_finds_training_log_from_another_directory(log_path, monkeypatch):
    w2v.train(log_path, "model.w2v", **EVENT_OPTIONS, **FAST_OPTIONS)
    model, test_log = w2v.load(), pd.read_csv(log_path).assign(user=lambda table: table.user + 10_000)
    monkeypatch.chdir("..")
    assert model.eval_log(test_log)["counting_hit_rate"] == 1


@pytest.mark.slow
def test_printed_command_trains_and_search_resumes(log_path, cli):
    arguments = [part for name, value in (EVENT_OPTIONS | FAST_OPTIONS).items() for part in (f"--{name}", value)]
    command = shlex.split(cli("tune", log_path, *arguments, "--trials", 3).splitlines()[-1])
    cli(*command[1:])
    assert (w2v.load().settings.dim, w2v.load().settings.holdout) == (16, 0)
    process = cli.run("tune", log_path, *arguments, "--trials", 4, "--json")
    assert "Resuming from the 3 trials" in process.stderr and process.stderr.count("Trial ") == 1
    result = json.loads(process.stdout)
    assert list(result) == ["options", "command", "trials", "figures", "default_figures"] and result["trials"] == 4


@pytest.mark.slow
def test_truncated_journal_resumes_only_the_same_search(log_path):
    options = EVENT_OPTIONS | FAST_OPTIONS | {"study": "study"}
    w2v.tune(log_path, trials=2, **options)
    with Path("study").open("a") as file:
        file.write('{"op_code":4,"wor')
    assert w2v.tune(log_path, trials=1, **options).trials == 2
    assert w2v.tune(log_path, trials=1, **options, min_count=6).trials == 1
    assert w2v.tune(log_path, trials=1, **options, restart=True).trials == 1


def test_validation_and_test_cases_are_disjoint_halves(log_path, monkeypatch):
    settings = Settings.from_options(**EVENT_OPTIONS, holdout=0.2)
    corpus = prepare_corpus(resolve_source(log_path), settings)
    assert len(corpus) == 6000
    monkeypatch.setattr(RankingEvaluator, "compute_model_metrics", lambda evaluator, _: {"ndcg": evaluator.cases})
    scorer = make_holdout_scorer(corpus, settings)
    validation_cases, test_cases = scorer.compute_validation_score(None), scorer.compute_test_metrics(None)["ndcg"]
    assert len(validation_cases) == len(test_cases) == 300 * 4 // 2
    assert set(map(id, validation_cases)).isdisjoint(map(id, test_cases))


@pytest.mark.slow
@pytest.mark.parametrize(("options", "is_searched"), [({}, True), ({"time": None}, False)])
def test_direction_is_searched_for_sequences(log_path, options, is_searched):
    result = w2v.tune(log_path, trials=2, **EVENT_OPTIONS | FAST_OPTIONS | options)
    assert ("direction" in result.options) == is_searched


def test_text_iterator_is_read_once_and_tuned_on_heldout_loss():
    result = w2v.tune(iter(generate_cluster_lines()), trials=4, seed=1, **FAST_OPTIONS)
    assert result.figures["heldout_loss"] < result.figures["unigram_loss"]
    assert result.trials == 4 and result.command.startswith("w2v train CORPUS ")


def test_text_is_tuned_on_a_benchmark():
    pairs = [f"c{cluster}i0\tc{cluster + shift}i1\t{1 - shift}" for shift in (0, 1) for cluster in range(24)]
    Path("pairs.tsv").write_text("\n".join(pairs))
    result = w2v.tune(generate_cluster_lines(), trials=3, benchmark="pairs.tsv", seed=1, sample=0, **FAST_OPTIONS)
    assert result.figures["spearman"] > 0.8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"study": "my log.csv"}, "not a study"),
        ({"budget": "soon"}, "--budget must be"),
        ({"budget": 0}, "too short"),
        ({"holdout": 0}, "needs validation data"),
    ],
)
def test_invalid_options_raise_and_leave_the_corpus_unchanged(log_path, options, cause):
    original_bytes = Path(log_path).read_bytes()
    with pytest.raises(W2VError, match=cause):
        w2v.tune(log_path, **EVENT_OPTIONS, **options)
    assert Path(log_path).read_bytes() == original_bytes
