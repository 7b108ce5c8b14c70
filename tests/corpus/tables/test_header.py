import pytest
from item_helpers import decode_lines, read_event_log, write_file

from w2v.errors import W2VError

NUMBERS = {"group": 1, "item": 2, "time": 4}
RATINGS = "7,31,5,900\n1,2,4,901\n7,2,3,902\n1,31,3,903\n"
EXPECTED_LINES = [["2", "31"], ["31", "2"]]


@pytest.mark.parametrize("delimiter", [",", "\t", "::"])
@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("", {"no_header": True}),
        ("", {}),
        ("user,item,rating,time\n", {}),
        ("Ratings\n\nuser,item,rating,time\n", {}),
        ("user,item,rating,time\n", {"group": "user"}),
        ("0,1,2,3\n", {"group": 0, "item": 1, "time": 3}),
    ],
)
def test_column_numbers_select_every_data_row(header, options, delimiter):
    path = write_file((header + RATINGS).replace(",", delimiter))
    assert sorted(decode_lines(read_event_log(path, **NUMBERS | options))) == EXPECTED_LINES


@pytest.mark.parametrize("header", ["", "user,item\n"])
def test_header_is_detected_without_a_time_column(header):
    items = read_event_log(write_file(header + "u1,tea\nu2,jam\nu1,jam\n"), group=1, item=2, time=None)
    assert sorted(map(sorted, decode_lines(items))) == [["jam"], ["jam", "tea"]]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("ann,tea\nbob,jam\n", {"group": 1, "item": 2, "time": None}, "line 1 could be the header or data.*no.header"),
        (RATINGS, {}, "no column 'user'.*no.header"),
        (RATINGS, {"no_header": True}, "no column 'user': its columns are '1', '2', '3', '4'"),
        (RATINGS, NUMBERS | {"time": 5}, "no column '5'"),
        ("7,31\n" + RATINGS, NUMBERS, "line 1 has fewer fields"),
        ("user item when\nu a 1\n", {}, "delimiter"),
    ],
)
def test_ambiguous_or_missing_column_error_names_the_cause(content, options, cause):
    with pytest.raises(W2VError, match=cause):
        read_event_log(write_file(content), **options)


def test_explicit_delimiter_splits_the_header_and_rows():
    path = write_file("user  item when\nu a,b;c   1\nu d 2\n")
    assert decode_lines(read_event_log(path, delimiter="space")) == [["a,b;c", "d"]]
