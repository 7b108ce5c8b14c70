"""A model's queries, and the runs that continue it, tokenize as its training did."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import REPOSITORY_ROOT
from model_factory import make_random_model
from reference_reader import write_file

import w2v
from w2v.tokenization import VERSION_1_WORDS

OPTIONS = {"min_count": 1, "epochs": 1, "dim": 8, "threads": 1, "sample": 0}
FORMAT_1_DIRECTORY = REPOSITORY_ROOT / "tests" / "stored" / "format-1"

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["lists", "column"])
def test_token_lists_are_queried_without_normalization(source):
    lines = [["United", "States", "united", "states", "run/VB"]] * 9
    if source == "column":
        corpus = write_file("a.jsonl", "\n".join(json.dumps({"tokens": line}) for line in lines))
        w2v.train(corpus, "m.w2v", column="tokens", **OPTIONS)
    else:
        w2v.train(lines, "m.w2v", **OPTIONS)
    model = w2v.load("m.w2v")
    assert model.settings.tokenizer == "space"
    expected = (model["United"] + model["run/VB"]) / 2
    np.testing.assert_allclose(model.embed(["United run/VB"], pooling="mean")[0], expected, atol=1e-6)


def test_joined_phrases_are_queried_with_their_tokenizer():
    phrases = w2v.Phrases([{("new", "york"): 1.0}], (), "words")
    model = w2v.train(phrases.apply(iter(["In New York, today"] * 9)), **OPTIONS)
    assert model.tokenizer == "words"
    np.testing.assert_array_equal(model["New_York"], model["new_york"])


def test_pattern_is_stored_and_used_by_queries():
    w2v.train(iter(["COVID-19, C++ and U.S."] * 9), "m.w2v", tokenizer=r"lower-regex:[\w+.-]+", **OPTIONS)
    model = w2v.load("m.w2v")
    assert sorted(model.words) == ["and", "c++", "covid-19", "u.s."]
    np.testing.assert_array_equal(model["(C++)"], model["c++"])


def test_model_with_the_first_word_rules_keeps_them():
    assert w2v.load(FORMAT_1_DIRECTORY / "plain.w2v").tokenizer == VERSION_1_WORDS
    embeddings = make_random_model(["i\u0307stanbul", "istanbul", "col", "lecció"]).embeddings
    w2v.Model(replace(embeddings, tokenizer=VERSION_1_WORDS)).save("old.w2v")
    w2v.train(iter(["İstanbul col·lecció"] * 9), "m.w2v", init="old.w2v", **OPTIONS)
    model = w2v.load("m.w2v")
    assert len(model.words) == 4
    np.testing.assert_array_equal(model["İstanbul"], model.vectors[0])


def test_format_1_checkpoint_resumes_with_the_first_word_rules():
    shutil.copy(FORMAT_1_DIRECTORY / "plain-again.w2v.checkpoint", "m.w2v.checkpoint")
    text = (FORMAT_1_DIRECTORY / "corpus.txt").read_text("utf-8")
    Path("corpus.txt").write_text(text.replace(" ", "׳"), "utf-8")  # A separator only under the first rules.
    model = w2v.train("corpus.txt", "m.w2v", resume=True)
    assert model.vocab() == w2v.load(FORMAT_1_DIRECTORY / "plain.w2v").vocab()
