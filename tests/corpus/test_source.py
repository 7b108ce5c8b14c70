from pathlib import Path

import pytest
from reference_reader import read_token_lists, write_file

from w2v import W2VError
from w2v.corpus.source import FileSource, IterableSource, TableSource, get_input_files, resolve_source


@pytest.mark.parametrize(
    "corpus",
    [
        "missing",
        "",
        ["missing"],
        ["my data"],
        ["my corpus.txt", "old data/b"],
        ["here", "not here"],
        [Path("a b"), "c d"],
    ],
)
def test_missing_path_is_not_read_as_text(corpus):
    write_file("here", "text")
    with pytest.raises(W2VError, match="no such file or directory"):
        resolve_source(corpus)


def test_file_named_hyphen_in_a_directory_is_not_stdin():
    write_file("-", "one two")
    assert read_token_lists(".") == [["one", "two"]]


def test_each_argument_type_resolves_to_one_source_type():
    table = pytest.importorskip("pandas").DataFrame({"text": ["a b"]})
    assert isinstance(resolve_source("-"), FileSource)
    assert isinstance(resolve_source(table), TableSource)
    assert len(resolve_source([table, table]).tables) == 2
    source = resolve_source([["a", "b"]])
    assert isinstance(source, IterableSource)
    assert resolve_source(source) is source
    assert get_input_files(source) == ()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_series_is_an_iterable_of_strings(library):
    series = pytest.importorskip(library).Series(["a b", "c"])
    assert read_token_lists(series) == [["a", "b"], ["c"]]


@pytest.mark.parametrize("corpus", [None, 7])
def test_non_iterable_is_rejected(corpus):
    with pytest.raises(W2VError, match="a corpus must be"):
        resolve_source(corpus)


@pytest.mark.slow
def test_duckdb_relation_is_a_table():
    relation = pytest.importorskip("duckdb").connect().sql("SELECT 'One two' AS text")
    assert read_token_lists(relation, column="text") == [["one", "two"]]
