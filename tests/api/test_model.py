import pickle

import numpy as np
import pytest
from model_factory import get_words, make_random_model

import w2v


def test_model_is_a_read_only_mapping():
    model = make_random_model(list("abc"))
    assert list(model) == list(dict(model)) == ["a", "b", "c"]
    assert model.get("z") is None
    assert model != make_random_model(list("abc")) and model in {model}
    with pytest.raises(ValueError, match="read-only"):
        model["a"][0] = 1


def test_lists_and_vectors_are_accepted_as_in_gensim():
    model = make_random_model(20)
    assert (model[["w3", "W1"]] == model.vectors[[3, 1]]).all() and model[[]].shape == (0, 8)
    assert model.similarity(["w1", "w2"], np.array(["w3", "w4"])) == model.similarity("w1 w2", "w3 w4")
    assert model.similar(model["w1"]) == model.similar(model["w1"].tolist()) == model.nearest(model["w1"])
    assert model.similar([model["w1"], "w2"], minus=model["w2"])[0] == ("w1", pytest.approx(1))
    assert (model.get_index("W3"), model.tokenizer, model.tokenize("W1, x!")) == (3, "words", ["w1", "x"])
    assert pickle.loads(pickle.dumps(model.similar("w1")))[0].cosine == model.similar("w1")[0].cosine
    with pytest.raises(AttributeError, match=r"use similar\(positive"):
        model.most_similar("w1")


@pytest.mark.parametrize(
    ("keywords", "hint"),
    [({"topn": 3}, "use `n`"), ({"negative": "w2"}, "use `minus`"), ({"positive": "w2"}, "first argument")],
)
def test_gensim_query_keyword_names_its_equivalent(keywords, hint, monkeypatch):
    monkeypatch.setattr("w2v.errors.is_command_line", False)
    with pytest.raises(w2v.W2VError, match=hint):
        make_random_model(5).similar("w1", **keywords)


def test_gensim_corpus_keyword_names_its_equivalent():
    with pytest.raises(w2v.W2VError, match=r"'sentences'.*first argument"):
        w2v.train(sentences=[["a", "b"]])


def test_model_from_vectors_is_a_copy_that_can_be_saved():
    trained = make_random_model(20)
    vectors = np.array(trained.vectors)
    model = w2v.Model.from_vectors(trained.words, vectors, [count for _, count in trained.vocab()])
    vectors[:] = 0
    model.save("model.w2v")
    assert w2v.load().similar("w1") == trained.similar("w1")


def test_fractional_counts_are_not_truncated():
    assert w2v.Model.from_vectors(["a", "b"], np.eye(2), [1.2, 2.9]).vocab() == [("b", 3), ("a", 1)]


def test_frequency_order_is_independent_of_row_order():
    model = make_random_model(list("abcd"), counts=[1, 9, 2, 8])
    assert set(get_words(model.similar("a", among=2))) == {"b", "d"}
    assert model.vocab(3) == [("b", 9), ("d", 8), ("c", 2)]
    model.save("model.w2v")
    limited_model = w2v.load(limit=2)
    assert limited_model.words == ["b", "d"]
    assert (limited_model.embeddings.output == model.embeddings.output[[1, 3]]).all()


@pytest.mark.parametrize(
    ("run_query", "cause"),
    [
        (lambda model: model.similar(), "at least one word"),
        (lambda model: model.similar("w1", n=0), "n must be"),
        (lambda model: model.similar("w1", among=-1), "among must be"),
        (lambda model: model.analogy("w1", "w2", "w3", method="div"), "method must be"),
        (lambda model: model.nearest([1, 2]), "8 finite values"),
        (lambda model: model.similar(np.ones(3)), "8 finite values"),
        (lambda model: model.similar(list(range(8))), "as a string"),
        (lambda model: model.similar("w1", rank="best"), "rank must be"),
        (lambda model: model.embed("w1", pooling="max"), "pooling must be"),
        (lambda model: model.embed([[1, 2]], unknown="zeros"), "tokens must be strings"),
        (lambda model: model.get(7), "as a string"),
        (lambda model: w2v.Model(["a"], np.ones((1, 2))), "from_vectors"),
        (lambda model: w2v.Model.from_vectors(["a", "a"], np.eye(2)), "'a' is repeated"),
        (lambda model: w2v.Model.from_vectors(["a", "b"], np.eye(3)), "one row for each"),
        (lambda model: w2v.Model.from_vectors(["a", "b"], [[1], [np.nan]]), "'b' is not finite"),
        (lambda model: w2v.Model.from_vectors(["a", "b"], np.eye(2), [1]), "counts must have"),
        (lambda model: w2v.Model.from_vectors({"a", "b"}, np.eye(2)), "not a set"),
        (lambda model: model.similar(np.full(8, 1e300)), "8 finite values"),
        (lambda model: model.embed({"w1": ["w2 w3"]}), "one of its columns"),
        (lambda model: model.embed([{"w1": "w2 w3"}]), "a string or a list of tokens"),
        (lambda model: model.embed(b"w1"), "not b'w1'"),
        (lambda model: model.similar(np.ones(8), rank="best"), "rank must be"),
        (lambda model: model.odd("w1", "w2"), "at least 3 words"),
        (lambda model: model.classes(301), "number of classes"),
        (lambda model: model.similarity("w1", "every token here is unknown"), "no word of"),
        (lambda model: model.compare(make_random_model(["x", "y"])), "fewer than two words"),
        (lambda model: model.score(["w1", "w2"]), "each element of pairs"),
    ],
)
def test_invalid_query_is_rejected(run_query, cause):
    with pytest.raises(w2v.W2VError, match=cause):
        run_query(make_random_model())
