import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from item_helpers import decode_lines, write_file

from w2v.corpus.readers.baskets import read_baskets
from w2v.corpus.source import resolve_source
from w2v.errors import W2VError
from w2v.settings import Settings

BASKETS = [["whole milk", "a, b", "007"], ["7", "NA", "cream"], ["whole milk"]]


def read_basket_log(corpus, **options):
    return read_baskets(resolve_source(corpus), Settings.from_options(format="baskets", **options))


@pytest.mark.parametrize(
    "content",
    [
        'whole milk,"a, b",007\n7,NA,cream ,7\nwhole milk',
        '\ufeffwhole milk, "a, b", 007\r\n\r\n7, NA, cream \r\n \r\nwhole milk\r\n',
        "sep=;\nwhole milk;a, b;007\n7;NA;cream \n;;\nwhole milk;;\n",
        "whole milk\ta, b\t007\n7\tNA\tcream \nwhole milk\n".encode("utf-16"),
        BASKETS,
    ],
)
def test_all_dialects_give_the_same_baskets(content):
    items = read_basket_log(content if content is BASKETS else write_file(content))
    assert decode_lines(items) == BASKETS
    assert items.build_vocabulary(1, 3).words == ["whole milk", "007", "7"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a b\nc d\n", "no basket has two"),
        ('a,b\nc,"d\ne,f\n', "line 2"),
        ('["a", "b"]\n["b", "c"]\n', "is JSON"),
        ("[1, 2]\n[2, 3]\n", "is JSON"),
        (b"PAR1\x15\x00\x15", "is Parquet"),
        (b"%PDF-1.7\n1,2\n", "a PDF document"),
    ],
)
def test_malformed_file_error_names_the_cause(content, cause):
    with pytest.raises(W2VError, match=cause):
        read_basket_log(write_file(content))


def test_holdout_selects_whole_baskets():
    items = read_basket_log([[f"{index}a", f"{index}b"] for index in range(100)], holdout=0.2)
    assert 158 <= items.token_count <= 162 and {len(basket) for basket in decode_lines(items)} == {2}


def test_near_duplicate_names_log_a_warning(caplog):
    read_basket_log([["mint tea", "mint  tea"]]).build_vocabulary(1, 9)
    assert "'mint  tea' and 'mint tea' are distinct" in caplog.text


@pytest.mark.parametrize(
    ("baskets", "delimiter"),
    [
        ([["Milch 1,5%", "Brot"]], ";"),
        ([["Milch 1,5%", "Brot"], ["Milch 1,8%", "Ei"], ["Milch 1,5%"]], ";"),
        ([["Kite, The", "Salt, Sand"], ["Salt, Sand"], ["Kite, The", "Rope"]], "\t"),
        ([["Kite, The", "Salt, Sand"], ["Salt, Sand", "Rope"], ["Rope", "Kite, The"]], "|"),
        ([["M&amp;M", "tea"], ["tea", "jam"], ["jam", "M&amp;M"]], ","),
        ([["Comedy|Drama", "1"], ["1", "Comedy|Drama"], ["2", "1"]], ","),
        ([['"Low Tide', "tea"], ['Bus 12"', '"Soon" (live)']], "\t"),
    ],
)
def test_delimiter_is_detected_among_punctuation(baskets, delimiter):
    assert decode_lines(read_basket_log(write_file("\n".join(map(delimiter.join, baskets))))) == baskets


@pytest.mark.parametrize(("option", "delimiter"), [("space", " "), ("tab", "\t"), (":;", ":;"), ("§", "§")])
def test_explicit_delimiter_overrides_detection(option, delimiter):
    path = write_file(f"a,b{delimiter}c;d:¢{delimiter}e\n")
    assert decode_lines(read_basket_log(path, delimiter=option)) == [["a,b", "c;d:¢", "e"]]


def test_surrounding_whitespace_and_missing_values_are_dropped():
    expected = [["butter", "jam"], ["nan", "butter"]]
    assert decode_lines(read_basket_log(write_file('butter ,jam\u00a0,butter\n nan, ,"butter "\n'))) == expected
    baskets = [["butter ", np.nan, "jam"], np.nan, ["nan", None, pd.NA, "butter"]]
    assert decode_lines(read_basket_log(baskets)) == expected


@pytest.mark.parametrize("create_column", [pd.Series, pl.Series, pa.array, lambda lists: pa.chunked_array([lists])])
def test_column_of_lists_is_read_as_baskets(create_column):
    assert decode_lines(read_basket_log(create_column([*BASKETS, None, ["a", None]]))) == [*BASKETS, ["a"]]


@pytest.mark.parametrize("content", ["['tea', 'jam']\n['milk']\n", "{tea,jam}\n{milk}\n", "('tea', 'jam')\n"])
def test_lists_in_brackets_are_rejected(content):
    with pytest.raises(W2VError, match="lists in brackets"):
        read_basket_log(write_file(content, "baskets.txt"))


@pytest.mark.parametrize("corpus", [[{"user": 1, "items": ["tea", "jam"]}], {"user 1": ["tea", "jam"]}])
def test_keys_of_a_mapping_do_not_become_items(corpus):
    with pytest.raises(W2VError, match="mapping"):
        read_basket_log(corpus)


@pytest.mark.parametrize(
    ("first_line", "row", "is_header"),
    [
        ("Item 1,Item 2,Item 3", "tea,jam,", True),
        ("user,item", "1,tea", True),
        ("item1,item2,item3", "item1,item4", False),
        ("salt,rice", "tea,jam", False),
        ("3,4", "1,2", False),
        ("907,31,4455", "1,2", False),
        ("Count,Item 1,Item 2", "2,tea,jam", True),
    ],
)
def test_column_names_are_reported(first_line, row, is_header, caplog):
    read_basket_log(write_file("\n".join([first_line, *[row] * 20]), "baskets.csv"))
    assert ("looks like column names" in caplog.text) == is_header
