import pytest
from model_factory import get_words, make_random_model

import w2v
from w2v.model.vocabulary import Vocabulary
from w2v.queries.suggestions import suggest_words


def test_words_are_tokenized_and_items_are_not():
    names = ["king", "café", "007", "whole milk"]
    text_model, item_model = make_random_model(names), make_random_model(names, format="baskets")
    assert text_model.similar("King!") == text_model.similar("king")
    assert (text_model["CAFE\u0301"] == text_model["café"]).all()
    assert [name in item_model for name in ("whole milk", "007", "7", "King", 7)] == [True, True, False, False, False]
    with pytest.raises(w2v.W2VError, match="as a string"):
        item_model.similar(7)
    with pytest.raises(w2v.UnknownWordError, match="as 2 words"):
        text_model.similar("king café")


@pytest.mark.parametrize(
    ("query", "expected"), [("kign", "king"), ("teh", "the"), ("recieve", "receive"), ("정말루", "정말로")]
)
def test_unknown_word_error_suggests_spellings(query, expected):
    model = make_random_model(["the", "king", "tech", "receive", "정말로", *(f"w{index}" for index in range(2000))])
    with pytest.raises(KeyError, match=f"^'{query}' is not in the model: did you mean '{expected}'"):
        model[query]


def test_suggestions_are_ordered_by_edit_distance_then_count():
    vocabulary = Vocabulary.from_words(["\0", "ring", "Kiñg", "kings", "sing", "queen"], [9, 2, 1, 3, 8, 99])
    assert suggest_words(vocabulary, "kiñg", n=9) == ["Kiñg", "sing", "kings", "ring"]
    assert suggest_words(vocabulary, "\udcffxyz") == []


def test_every_query_infers_out_of_vocabulary_vectors_from_subwords():
    model = make_random_model(["walking", "talking", "walked", "sat"], subwords="3-4")
    inferred_vector = model.embeddings.subwords.infer_vector("walks")
    assert "walks" not in model
    assert (model["Walks"] == inferred_vector).all() and (
        model.embed("walks zzz", pooling="mean") == inferred_vector
    ).all()
    assert dict(model.similar("walks")) == pytest.approx(dict(next(model.neighbours("walks"))[1]), abs=1e-6)
    assert get_words(model.similar("walks", rank="cosine")) == get_words(model.nearest(inferred_vector))
    assert set(get_words(model.analogy("walks", "sat", "walked", method="mul"))) == {"walking", "talking"}
