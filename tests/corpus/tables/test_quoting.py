import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from item_helpers import decode_lines, read_event_log, write_file

from w2v.corpus.readers.labels import read_labels
from w2v.corpus.tables.field_splitter import split_rows
from w2v.errors import W2VError
from w2v.files import line_chunks
from w2v.settings import Settings


@given(
    st.lists(st.lists(st.text('a"~:\n é', max_size=90), min_size=2, max_size=4), min_size=1, max_size=6),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([",", "~~:"]),
    st.booleans(),
)
def test_splitter_inverts_csv_writer(rows, quoting, delimiter, is_one_chunk):
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n", quoting=quoting if delimiter == "," else csv.QUOTE_ALL).writerows(rows)
    text = buffer.getvalue().replace(",", delimiter).encode()
    actual = []
    chunks = [(chunk, True) for chunk in ([text] if is_one_chunk else text.splitlines(keepends=True))]
    for fields, row_ends, _ in split_rows(chunks, delimiter, "log"):
        values = [value.decode() for value in fields.to_bytes().split(b"\xff")]
        actual += [values[start:end] for start, end in zip([0, *row_ends], row_ends, strict=False)]
    assert actual == rows


def write_log(items, delimiter):
    rows = [("user", "item", "when"), *(("u", item, str(time)) for time, item in enumerate(items))]
    return write_file("".join(delimiter.join(row) + "\n" for row in rows))


@pytest.mark.parametrize("delimiter", ["\t", "|", "::"])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (['"Low Tide', "Kite", 'Bus 12"'], None),
        (['"Low Tide" (live)', "Kite"], None),
        (['"Low" and "High"', "Kite"], None),
        (['"Heroes"', *["Kite"] * 9000, '"'], None),
        (['"Heroes"', '"Bus 12"""', 'Bus 7"'], ["Heroes", 'Bus 12"', 'Bus 7"']),
        (['"two\nlines"', "Kite"], ["two\nlines", "Kite"]),
    ],
)
def test_quotes_are_literal_unless_the_whole_file_is_properly_quoted(fields, expected, delimiter, monkeypatch):
    monkeypatch.setattr(line_chunks, "LINE_CHUNK_BYTES", 8)
    path, expected = write_log(fields, delimiter), expected or fields
    assert decode_lines(read_event_log(path)) == [expected]
    assert read_labels(path, "item", Settings()).keys() == set(expected)


def test_quotes_that_enclose_whole_csv_rows_are_an_error():
    with pytest.raises(W2VError, match="line 3 has a stray quote"):
        read_event_log(write_log(["Roof", '"Low Tide', "Kite", 'Bus 12"'], ","))


def test_headerless_labels_with_double_colons_keep_their_first_row():
    path = write_file("2::Harbour, The (1991)::Drama\n12::Kite: Two (1994)::Comedy|Drama\n31::Roof::Action|Comedy\n")
    assert read_labels(path, "2", Settings()) == {"2": "Harbour, The (1991)", "12": "Kite: Two (1994)", "31": "Roof"}
