import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from item_helpers import decode_lines, write_file

import w2v
from w2v.corpus.readers import item_lines
from w2v.corpus.readers.counted_items import read_items
from w2v.corpus.source import resolve_source
from w2v.errors import W2VError
from w2v.files import line_chunks
from w2v.settings import Settings


def read_sequences(corpus, **options):
    settings = Settings.from_options(format="sequences", **options)
    return read_items(resolve_source(corpus), settings, keep_group_names=True)


# A comma before a space is ambiguous, and is an error.
ITEM_NAMES = st.text('aB7,"é', min_size=1, max_size=20).filter(lambda name: not name.endswith(","))


@pytest.mark.slow
@given(st.lists(st.lists(ITEM_NAMES, max_size=5), min_size=1).filter(any))
def test_file_strings_and_lists_match_str_split(lines):
    expected = [line for line in lines if line]
    texts = [" \t".join(line) for line in lines]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(line_chunks, "LINE_CHUNK_BYTES", 8)
        monkeypatch.setattr(item_lines, "ITEM_BATCH_SIZE", 4)
        for corpus in (write_file("\r\n".join(texts)), iter(texts), lines):
            items = read_sequences(corpus)
            assert items.group_names.words == [str(number) for number, line in enumerate(lines, 1) if line]
            assert decode_lines(items) == expected


WALKS = np.array([[0, -1, 2**63 - 1], [10, 10, -(2**63)]])


@pytest.mark.parametrize(
    "walks",
    [
        WALKS,
        np.asfortranarray(WALKS),
        WALKS.astype(np.uint64),
        WALKS.astype(np.int8),
        WALKS.tolist(),
        list(WALKS),
        pd.Series(WALKS.tolist()),
        [[1, "007"], [2**70, np.int16(3)]],
    ],
)
def test_integers_are_read_as_decimal_text(walks):
    assert decode_lines(read_sequences(walks)) == [list(map(str, walk)) for walk in walks]


def test_delimiter_replaces_whitespace():
    assert decode_lines(read_sequences(write_file('b c, a,"d,e",a\n'), delimiter=",")) == [["b c", "a", "d,e", "a"]]


def test_missing_and_masked_values_are_skipped():
    assert decode_lines(read_sequences(np.ma.masked_equal([[1, 2, -1]], -1))) == [["1", "2"]]
    assert decode_lines(read_sequences([[1.0, np.nan, None, pd.NA, 2.5], None])) == [["1", "2.5"]]


def test_generator_may_reuse_its_array():
    def generate_walks():
        walk = np.zeros(2, int)
        for walk[:] in ([1, 2], [3, 4]):
            yield walk

    assert decode_lines(read_sequences(generate_walks())) == [["1", "2"], ["3", "4"]]


def test_holdout_selects_the_tail_of_each_sequence():
    items = read_sequences([range(10)] * 5 + [range(4)] * 10, holdout=0.2)
    lines = decode_lines(items)
    assert lines[:5] == [list("01234567")] * 5 and sorted(lines[5:]) == [list("012")] * 8 + [list("0123")] * 2
    assert items.token_count == 72


@pytest.mark.parametrize(
    ("corpus", "cause"),
    [
        (iter(["a,b", "c,d"]), "spaces or tabs"),
        (np.arange(4), "a list of items"),
        (np.zeros((2, 2, 2), int), "a list of items"),
        ([["a", "\ud83d"]], "not valid Unicode"),
        ([["a", "b" * 70_000]], "over 65,535 bytes"),
        (pd.DataFrame({"item": [1]}), "--format events"),
    ],
)
def test_invalid_input_error_names_the_cause(corpus, cause):
    with pytest.raises(W2VError, match=cause):
        w2v.train(corpus, format="sequences")


@pytest.mark.slow
def test_model_predicts_successors_in_holdout_eval_groups_and_after_init():
    walks = (np.random.default_rng(0).integers(60, size=(1500, 1)) + np.arange(6)) % 60
    np.savetxt("train.txt", walks[:1200], "%d")
    np.savetxt("test.txt", walks[1200:], "%d")
    options = {"format": "sequences", "dim": 16, "window": 2, "direction": "ahead", "epochs": 20, "seed": 1}
    model = w2v.train("train.txt", holdout=0.2, **options)
    assert model.history[-1]["hit_rate"] > 0.9
    assert model.eval_log("test.txt", history="train.txt")["hit_rate"] > 0.9
    model = w2v.train(walks[1200:], init=model, **options)
    model.write_recommendations("next.csv", 5, groups=write_file("\n3 4 5\n", "groups.txt"))
    rows = list(csv.DictReader(Path("next.csv").read_text().splitlines()))
    assert {row["group"] for row in rows} == {"2"} and "6" in {row["item"] for row in rows}


def test_commas_between_items_need_the_delimiter_option():
    Path("walks.txt").write_text("a, b, c\nb, a\n")
    with pytest.raises(W2VError, match="--delimiter ','"):
        read_sequences("walks.txt")
    assert list(read_sequences("walks.txt", delimiter=",").item_names.words) == ["a", "b", "c"]


def test_tabs_beside_spaces_and_negative_padding_are_reported(caplog):
    Path("walks.txt").write_text("whole milk\tjam\n")
    read_sequences("walks.txt")
    assert "--delimiter tab" in caplog.text
    read_sequences(np.array([[1, 2, -1], [2, 1, 3]]))
    assert "padding" in caplog.text
