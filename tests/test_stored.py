"""Files from each release stay usable in every later one. `stored/make.py` created them; never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from model_factory import normalize_vectors
from safetensors.numpy import load_file

import w2v
from w2v.model.container import FORMAT_VERSION

STORED_DIRECTORY = Path(__file__).with_name("stored")
MODEL_PATHS = sorted(STORED_DIRECTORY.glob("*/*.w2v"))
FORMAT_DIRECTORIES = sorted(STORED_DIRECTORY.glob("format-*"))
for_each_model = pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
for_each_format = pytest.mark.parametrize("directory", FORMAT_DIRECTORIES, ids=lambda directory: directory.name)


def read_expected(path):
    return json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))


def test_every_format_version_has_stored_files():
    expected = {f"format-{version}" for version in range(1, FORMAT_VERSION + 1)}
    assert {path.parent.name for path in MODEL_PATHS} == expected


@for_each_model
def test_model_loads_and_saves_all_stored_data(path):
    model, expected = w2v.load(path), read_expected(path)
    info = json.loads(json.dumps(model.info()))
    assert info.pop("settings").items() >= expected["info"].pop("settings").items()
    assert info.items() >= expected["info"].items()
    assert model.vocab() == list(map(tuple, expected["vocab"]))
    assert model.vectors[-1].tolist() == expected["last"]

    model.save("copy.w2v")
    saved_tensors = load_file("copy.w2v")
    for name, tensor in load_file(path).items():
        np.testing.assert_array_equal(saved_tensors[name], tensor, name, strict=True)


@for_each_model
def test_model_returns_recorded_query_results(path):
    model = w2v.load(path)
    for method, arguments, expected in read_expected(path)["answers"]:
        options = {"rank": "cosine"} if method in ("similar", "analogy") else {}
        assert dict(getattr(model, method)(*arguments, n=3, **options)) == pytest.approx(dict(expected), abs=1e-5)


@for_each_format
def test_checkpoint_resumes_to_the_uninterrupted_model(directory):
    """Under 15% of the run remains, so the result is close to that model even if the kernels change."""
    shutil.copy(directory / "plain-again.w2v.checkpoint", "m.w2v.checkpoint")
    expected_model, events = w2v.load(directory / "plain.w2v"), []
    settings = read_expected(directory / "plain.w2v")["info"]["settings"]
    model = w2v.train(directory / "corpus.txt", "m.w2v", resume=True, progress=events.append, **settings)
    assert events[0].done > 0.85 * events[0].total
    assert model.history[:8] == expected_model.history[:8]
    assert model.history[-1]["heldout_loss"] == pytest.approx(expected_model.history[-1]["heldout_loss"], rel=0.02)
    assert model.vocab() == expected_model.vocab()
    for name in ("input", "output"):
        actual, expected = (normalize_vectors(getattr(source.embeddings, name)) for source in (model, expected_model))
        assert (actual * expected).sum(1).min() > 0.99


@for_each_format
@pytest.mark.parametrize("benchmark", [None, "analogies.txt", "pairs.txt"])
def test_study_opens_and_resumes(directory, benchmark):
    optuna = pytest.importorskip("optuna")
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    def count_trials():
        summaries = optuna.get_all_study_summaries(JournalStorage(JournalFileBackend("tune.jsonl")))
        return {summary.study_name: summary.n_trials for summary in summaries}

    shutil.copytree(directory, Path.cwd(), dirs_exist_ok=True)
    (expected,) = (study for study in read_expected(Path("tune.jsonl")) if study["benchmark"] == benchmark)
    options = {"study": "tune.jsonl", "benchmark": benchmark, **expected["options"]}
    stored_counts = count_trials()

    assert w2v.tune("corpus.txt", trials=3, **options).to_dict() == expected["result"]
    assert count_trials() == stored_counts

    resumed = w2v.tune("corpus.txt", trials=4, **options)
    assert (resumed.trials, resumed.default_figures) == (4, expected["result"]["default_figures"])
    assert count_trials().keys() == stored_counts.keys()


@for_each_format
def test_phrases_file_loads_joins_and_saves(directory):
    phrases = w2v.Phrases.load(directory / "phrases.json")
    assert b"".join(phrases.join(directory / "corpus.txt")) == (directory / "phrases-joined.txt").read_bytes()

    phrases.save("copy.json")
    saved, stored = read_expected(Path("copy.json")), read_expected(directory / "phrases.json")
    assert all(saved[key] == stored[key] for key in ("tokenizer", "connectors", "passes"))


def test_format_1_run_on_another_corpus_names_the_remedy(caplog):
    directory = Path(__file__).parent / "stored" / "format-1"
    shutil.copy(directory / "plain-again.w2v.checkpoint", "m.w2v.checkpoint")
    shutil.copy(directory / "tune.jsonl", "tune.jsonl")
    lines = (directory / "corpus.txt").read_text("utf-8").splitlines()[1:]
    with pytest.raises(w2v.W2VError, match=r"corpus has changed.*0\.1\.0.*finish the run with that release.*restart"):
        w2v.train(iter(lines), "m.w2v", resume=True)
    pytest.importorskip("optuna")
    caplog.set_level("INFO", "w2v")
    w2v.tune(iter(lines), study="tune.jsonl", trials=1, dim=8, epochs=1)
    assert "A new search starts. tune.jsonl keeps 9 trials" in caplog.text
