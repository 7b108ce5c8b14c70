"""Neither a caller, nor a write to its file, nor damage makes a model give wrong answers."""

import pickle
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from model_factory import make_random_model

import w2v
from w2v.cli import root_command
from w2v.cli.signals import SignalExit
from w2v.model import container
from w2v.training.backend import WorkerLostError
from w2v.training.matrix import Diverged


@pytest.fixture
def treat_tensors_as_large(monkeypatch):
    monkeypatch.setattr(container, "SMALL_TENSOR_BYTES", 0)


@pytest.mark.parametrize("modify", [list.clear, lambda words: words.sort(), lambda words: random.shuffle(words)])
def test_modifying_words_does_not_affect_queries_or_exports(modify):
    model = make_random_model(30)
    expected_vocabulary = model.vocab()
    modify(model.words)
    model.export("vectors.txt")
    exported = w2v.load("vectors.txt")
    assert model.vocab() == expected_vocabulary
    assert list(model) == exported.words == [word for word, _ in expected_vocabulary]
    np.testing.assert_array_equal(exported.vectors, model.vectors)


def test_words_are_reused_until_they_are_modified():
    model = make_random_model(["b", "a"])
    words = model.words
    assert model.words is words
    words.sort()
    assert (words, model.words) == (["a", "b"], ["b", "a"])


def test_metadata_is_copied_and_arrays_are_read_only():
    model = make_random_model(5, subwords="2-3", history=[{"epoch": 1, "loss": 2.0}])
    model.embeddings.facts["rules"] = {"dim": "A rule."}
    model.history[0].clear()
    model.info()["history"].clear()
    model.info()["rules"].clear()
    assert (model.history, model.info()["rules"]) == ([{"epoch": 1, "loss": 2.0}], {"dim": "A rule."})
    embeddings = model.embeddings
    for array in (model["w1"], embeddings.output, embeddings.vocabulary.counts, embeddings.subwords.vectors):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize("limit", [None, 200, 10_000])
@pytest.mark.parametrize("new_size", [3, 400])
def test_loaded_model_survives_a_copy_over_its_file(treat_tensors_as_large, limit, new_size):
    make_random_model(300, 64, subwords="2-3").save("model.w2v")
    make_random_model(new_size, 64).save("new.w2v")
    model = w2v.load(limit=limit)
    expected = model.similar("w1x"), model.predict("w1")
    shutil.copyfile("new.w2v", "model.w2v")
    assert (model.similar("w1x"), model.predict("w1")) == expected


@pytest.mark.slow
@pytest.mark.posix  # Windows does not let a mapped file be truncated.
def test_streaming_command_survives_truncation_of_its_model(cli):
    make_random_model(3000, 1000).save("model.w2v")
    expected = cli("embed", "w2999")
    command = [*cli.command_prefix, "embed", "--lines", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.write(" " * (1 << 19))  # This exceeds the pipe's buffer, so it returns after the model is loaded.
        process.stdin.flush()
        Path("model.w2v").write_bytes(b"")
        assert process.communicate("w2999\n")[0] == expected


def test_mapped_model_gives_the_same_answers(treat_tensors_as_large):
    make_random_model().save("model.w2v")
    assert w2v.load(mmap=True).similar("w1") == w2v.load().similar("w1")


@pytest.mark.parametrize(
    ("tensor_name", "command", "is_detected"),
    [
        *(("input", command, True) for command in ("similar w1", "similar --all", "analogy w1 w2 w3", "export")),
        *(("output", command, True) for command in ("predict w1", "recommend w1", "export --vectors sum")),
        *(("output", command, False) for command in ("similar w1", "export", "info", "vocab", "embed w1")),
        ("input", "vocab --classes 2", True),
        ("bias", "info", True),
    ],
)
def test_command_verifies_what_it_reads_in_full(treat_tensors_as_large, tensor_name, command, is_detected):
    model = make_random_model(20, format="baskets")
    model.save("model.w2v")
    tensor_bytes = getattr(model.embeddings, tensor_name).tobytes()
    Path("model.w2v").write_bytes(Path("model.w2v").read_bytes().replace(tensor_bytes[-8:], bytes(8)))
    error = CliRunner().invoke(root_command, command.split()).exception
    assert f"{tensor_name!r} does not match its checksum" in str(error) if is_detected else error is None


@pytest.mark.parametrize(
    "error", [w2v.W2VError("a"), w2v.UnknownWordError("b"), Diverged(0.5), WorkerLostError("c"), SignalExit(15)]
)
def test_exceptions_can_cross_a_process_boundary(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
