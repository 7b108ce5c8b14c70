import logging

import pytest
from model_factory import make_random_model

import w2v
from w2v.formats.escaping import escape_formulas


def test_words_are_escaped_only_if_one_is_unsafe(caplog):
    caplog.set_level(logging.INFO)
    make_random_model(["a%20b", "50%"]).export("vectors.txt")
    assert w2v.load("vectors.txt").words == ["a%20b", "50%"] and not caplog.text
    make_random_model(["a%20b", "50%", "a b"]).export("vectors.txt")
    assert w2v.load("vectors.txt").words == ["a%2520b", "50%", "a%20b"]
    assert "2 names are percent-encoded" in caplog.text


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("=A1", "'=A1"), ("\t@x", "'\t'@x"), (" -2", "' -2"), ("a;+b", "a;'+b"), ("'=x", "''=x"), ("a-b's", "a-b's")],
)
def test_spreadsheet_formulas_are_escaped(cell, expected):
    assert escape_formulas(cell) == expected
