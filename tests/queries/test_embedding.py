import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_factory import make_random_model

import w2v
from w2v.queries import embedding

COUNTS = 100_000 // np.arange(1, 31) ** 3
MODEL = make_random_model(30, counts=COUNTS)


@given(st.lists(st.lists(st.integers(0, 33), max_size=12), max_size=12))
def test_pooling_matches_its_formula_and_ignores_other_texts(id_lists):
    token_lists = [[f"w{index}" for index in ids] for ids in id_lists]
    texts = [", ".join(tokens).upper() for tokens in token_lists]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(embedding, "CHARACTER_BATCH_SIZE", 90)
        monkeypatch.setattr(embedding, "MIN_HASHED_CHARACTERS", 60)
        monkeypatch.setattr(embedding, "GATHER_BATCH_SIZE", 8)
        vectors, means = MODEL.embed(texts, unknown="zeros"), MODEL.embed(texts, unknown="zeros", pooling="mean")
        assert (vectors == MODEL.embed(token_lists, unknown="zeros")).all()
        assert vectors.tolist() == [MODEL.embed(text, unknown="zeros").tolist() for text in texts]
    weights = 3e-4 / (3e-4 + COUNTS / COUNTS.sum())
    for ids, vector, mean in zip(id_lists, vectors, means, strict=True):
        if not (rows := [index for index in ids if index < 30]):
            assert not vector.any() and not mean.any()
            continue
        center = MODEL.vectors.sum(0) / 38 if len(ids) > 1 else 0
        assert vector == pytest.approx(np.average(MODEL.vectors[rows], 0, weights[rows]) - center, abs=1e-5)
        assert mean == pytest.approx(MODEL.vectors[rows].mean(0), abs=1e-5)


@given(st.data(), st.sampled_from(["words", "cased", "space", None]), st.booleans())
def test_hashed_lookup_equals_string_lookup(data, tokenizer, has_spaces):
    words = ["a", "Bc", "c", "it's", "한국어로", *("abcdefghijklmnopq"[:length] for length in (8, 9, 16, 17))]
    words += ["a_b", "c_a", "a_a", "a_b_c", "a_b_c_a", "c_c_c", "_a", *["a c"] * has_spaces]
    counts = data.draw(st.lists(st.sampled_from([1, 1000]), min_size=len(words), max_size=len(words)))
    model = make_random_model(words, counts=counts, tokenizer=tokenizer or "space")
    model = model if tokenizer else w2v.Model.from_vectors(words, model.vectors, counts)
    fragments = st.sampled_from([*words, " ", " ", " b", " A", " C", "\n", "\0", '"', "—", "\ud800", "x" * 600])
    tokens = st.sampled_from(["a", "b", "c"]) | st.lists(fragments, max_size=3).map("".join)
    token_lists = st.lists(tokens, max_size=8)
    texts = data.draw(st.lists(tokens | token_lists.map(" ".join) | token_lists | st.none()))
    expected = [model.embed([text], unknown="zeros")[0].tolist() for text in texts]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(embedding, "MIN_HASHED_CHARACTERS", 0)
        assert model.embed(texts, unknown="zeros").tolist() == expected


def test_large_call_names_invalid_token():
    with pytest.raises(w2v.W2VError, match="strings, not 7"):
        MODEL.embed([["w1"] * 9999, ["w2", 7]])


def test_phrases_are_joined_unless_rarer_than_chance():
    counts = {"the": 900, "city": 90, "new": 50, "york": 5, "new_york": 30, "new_york_city": 9, "the_city": 5}
    model = make_random_model(list(counts), counts=list(counts.values()))
    assert (model.embed("New York") == model["new_york"]).all() and model.get_index("new york") == 4
    expected = ["the", "city", "of", "new_york_city", "new", "new_york"]
    assert model.tokenize("The city of New York City, new New York") == expected


def test_vector_file_sentences_are_tokenized():
    words = ["the", "king", "died", "Paris", "paris", "u.s.", "12"]
    model = w2v.Model.from_vectors(words, np.eye(7))
    assert model.tokenize('The King died, in "Paris" (paris) U.S.') == ["the", "king", "died", "in", *words[3:6]]
    assert model.embed("The King!").tolist() == [0.5, 0.5, 0, 0, 0, 0, 0]
    with pytest.raises(w2v.UnknownWordError, match="sku-12"):
        model.embed("sku-12")


def test_space_tokenizer_keeps_case_and_tags():
    model = make_random_model(["United", "united", "dog/NN"], vectors=np.eye(3), tokenizer="space")
    assert model.embed("United dog/NN", pooling="mean").tolist() == [0.5, 0, 0.5]


def test_subword_vectors_are_pooled_with_known_words():
    model = make_random_model(["walking", "talking", "sat"], subwords="3-4")
    expected = model[["walks", "sat", "talks", "walks"]].mean(0)
    assert model.embed("walks sat zzz talks walks", pooling="mean") == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [object, "str", "string"])
def test_missing_values_are_unknown_texts(dtype):
    import pandas as pd

    column = pd.Series(["w1 w2", None], dtype=dtype)
    assert MODEL.embed(column, unknown="zeros").tolist() == [MODEL.embed("w1 w2").tolist(), [0] * 8]
    with pytest.raises(w2v.UnknownWordError, match="text 1 is missing"):
        MODEL.embed(column)
    with pytest.raises(w2v.W2VError, match="one of its columns"):
        MODEL.embed(column.to_frame("w1"))
