import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from model_factory import make_random_model
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import w2v
from w2v.cli import root_command
from w2v.model.container import open_container, write_container
from w2v.model.vocabulary import Vocabulary

FORMAT_1_MODEL = Path(__file__).parents[1] / "stored/format-1/subwords-hs.w2v"
MODEL_OPTIONS = st.sampled_from([{}, {"loss": "hs"}, {"subwords": "2-3"}, {"format": "baskets", "seed": 2**63 - 1}])
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda values: (
        st.lists(values, max_size=2) | st.dictionaries(st.sampled_from(["epoch", "loss", "rules", "dim"]), values)
    ),
    max_leaves=4,
)


def assert_commands_raise_only_w2v_errors(path):
    for command in ("info", "vocab", "similar w1", "similar w1x", "analogy w0 w1 w2", "export --vectors sum"):
        result = CliRunner().invoke(root_command, [*command.split(), "-m", path])
        assert result.exception is None or isinstance(result.exception, w2v.W2VError), (command, result.exc_info)


@given(
    st.lists(st.text(max_size=5), min_size=2, max_size=8, unique=True),
    st.integers(1, 5),
    MODEL_OPTIONS,
    st.lists(st.fixed_dictionaries({"epoch": st.integers(1, 9), "loss": st.floats(0, 99)}), max_size=2),
)
def test_save_and_load_round_trip(words, dim, options, history):
    counts = [2**40] * len(words)
    saved = make_random_model(words, 2 * dim, history=history, counts=counts, **options).embeddings
    saved = replace(saved, facts={"corpus_words": 2**40, "rules": {"dim": "Because."}}, input=saved.input[::-1])
    w2v.Model(saved).save("model.w2v")
    loaded = w2v.load("model.w2v").embeddings
    assert (loaded.vocabulary.words, loaded.vocabulary.counts.tolist()) == (words, counts)
    assert (loaded.settings, loaded.history, loaded.facts) == (saved.settings, history, saved.facts)
    for name in ("input", "output", "bias", "log_kept", "tree"):
        assert np.array_equal(getattr(loaded, name), getattr(saved, name))
    if saved.subwords:
        assert all(map(np.array_equal, vars(loaded.subwords).values(), vars(saved.subwords).values(), strict=True))


def test_stored_keys_are_stable():
    make_random_model(5, loss="hs", subwords="2-3").save("model.w2v")
    with open_container("model.w2v", "model") as (header, tensors):
        assert list(header) == ["version", "kind", "settings", "history", "facts", "tokenizer", "subwords"]
        assert set(tensors) == {
            *("input", "output", "bias", "log_kept", "tree"),
            *("words", "counts", "subword_buckets", "subword_vectors"),
        }


@pytest.mark.parametrize(("node", "parent_edge"), [(5, -256), (5, 0), (0, -1), (0, 8), (6, 2)])
def test_invalid_tree_is_rejected(node, parent_edge):
    embeddings = make_random_model(5, loss="hs").embeddings
    tree = embeddings.tree.copy()
    tree[node] = parent_edge
    w2v.Model(replace(embeddings, tree=tree)).save("model.w2v")
    with pytest.raises(w2v.W2VError, match="invalid parent index"):
        w2v.load()


def test_model_truncated_at_any_offset_is_rejected():
    make_random_model(4, 2).save("model.w2v")
    content = Path("model.w2v").read_bytes()
    for length in range(0, len(content), 7):
        Path("truncated").write_bytes(content[:length])
        with pytest.raises(w2v.W2VError):
            w2v.load("truncated")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(MODEL_OPTIONS, st.integers(0, 2**32))
def test_corrupt_bytes_raise_only_w2v_errors(options, seed):
    make_random_model(5, 2, **options).save("model.w2v")
    content, rng = bytearray(Path("model.w2v").read_bytes()), random.Random(seed)
    for _ in range(rng.randint(1, 3)):
        content[-rng.randint(1, rng.choice([250, len(content)]))] = rng.choice(b"\0\xff\x7f019-")
    Path("corrupt").write_bytes(content)
    assert_commands_raise_only_w2v_errors("corrupt")


@pytest.mark.slow
@given(
    MODEL_OPTIONS,
    st.sampled_from(["version", "kind", "settings", "history", "facts", "tokenizer", "subwords"]),
    JSON_VALUES,
)
def test_arbitrary_header_values_raise_only_w2v_errors(options, key, value):
    make_random_model(5, 2, **options).save("model.w2v")
    with open_container("model.w2v", "model") as (header, tensors):
        write_container("corrupt", "model", header | {key: value}, tensors)
    assert_commands_raise_only_w2v_errors("corrupt")


@pytest.mark.parametrize(
    "corrupt_model",
    [
        lambda header, tensors: header.update(facts={"rules": 3}),
        lambda header, tensors: header.update(history=[{"loss": "low"}]),
        lambda header, tensors: tensors.update(input=tensors["input"][:, :0], output=tensors["output"][:, :0]),
        lambda header, tensors: header["subwords"].update(lengths=[3, 2]),
        lambda header, tensors: tensors.update(bias=tensors["bias"][1:]),
        lambda header, tensors: tensors.update(subword_buckets=tensors["subword_buckets"][::-1]),
    ],
)
def test_inconsistent_model_is_rejected(corrupt_model):
    make_random_model(5, 2, subwords="2-3").save("model.w2v")
    with open_container("model.w2v", "model") as (header, tensors):
        corrupt_model(header, tensors)
        write_container("model-2.w2v", "model", header, tensors)
    with pytest.raises(w2v.W2VError, match="corrupt"):
        w2v.load("model-2.w2v")


@pytest.mark.parametrize(
    ("add_feature", "cause"),
    [
        (lambda header, tensors: header.update(version=3), "format 3"),
        (lambda header, tensors: header["settings"].update(momentum=0.9), "setting 'momentum'"),
        (lambda header, tensors: header["settings"].update(loss="hinge"), "--loss"),
        (lambda header, tensors: header["subwords"].update(hash="murmur"), "hash 'murmur'"),
        (lambda header, tensors: tensors.update(scales=tensors["bias"]), "tensor 'scales'"),
    ],
)
def test_unknown_feature_is_reported_as_a_newer_release(add_feature, cause):
    make_random_model(5, 2, subwords="2-3").save("model.w2v")
    with open_container("model.w2v", "model") as (header, tensors):
        add_feature(header, tensors)
        write_container("newer.w2v", "model", header, tensors)
    with pytest.raises(w2v.W2VError, match=f"newer w2v .*{cause}.*upgrade w2v"):
        w2v.load("newer.w2v")


@given(MODEL_OPTIONS, st.integers(0, 2**32), st.integers(0, 7))
def test_any_flipped_bit_is_detected(options, seed, bit):
    make_random_model(20, 4, **options).save("model.w2v")
    content = bytearray(Path("model.w2v").read_bytes())
    content[random.Random(seed).randrange(len(content))] ^= 1 << bit
    Path("corrupt").write_bytes(content)
    with pytest.raises(w2v.W2VError):
        w2v.load("corrupt")


def test_fractional_counts_are_stored_exactly_and_reported_rounded():
    make_random_model(3, counts=[9.99, 4.25, 2.0]).save("model.w2v")
    assert w2v.load().embeddings.vocabulary.exact_counts.tolist() == [9.99, 4.25, 2.0]
    assert w2v.load(limit=2).embeddings.vocabulary.exact_counts.tolist() == [9.99, 4.25]
    assert w2v.load().vocab() == [("w0", 10), ("w1", 4), ("w2", 2)]
    assert Vocabulary.from_words(["a"], [3.0]).exact_counts.dtype == np.int64


def test_subwords_and_tokenizer_are_stored_without_settings():
    model = make_random_model(5, subwords="2-3", buckets=97, tokenizer="space")
    w2v.Model(replace(model.embeddings, settings=None)).save("model.w2v")
    loaded = w2v.load()
    assert (loaded.settings, loaded.embeddings.tokenizer) == (None, "space")
    np.testing.assert_array_equal(loaded["w1x"], model["w1x"])


def test_format_1_migrates_to_format_2():
    original = w2v.load(FORMAT_1_MODEL)
    original.save("model.w2v")
    with safe_open("model.w2v", "numpy") as file:
        header = json.loads(file.metadata()["w2v"])
    assert (header["version"], header["tokenizer"]) == (2, "words-1")
    assert header["subwords"] == {"lengths": [2, 3], "buckets": 2_000_000, "hash": "w2v"}
    np.testing.assert_array_equal(w2v.load()["w234"], original["w234"])


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_format_1_is_checked_for_non_finite_vectors(value):
    tensors = load_file(FORMAT_1_MODEL)
    tensors["input"][3, 1] = value
    with safe_open(FORMAT_1_MODEL, "numpy") as file:
        save_file(tensors, "model.w2v", file.metadata())
    with pytest.raises(w2v.W2VError, match="'input' has a value that is not finite"):
        w2v.load()
