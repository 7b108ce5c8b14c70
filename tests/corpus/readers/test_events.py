import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from item_helpers import COLUMN_NAMES, decode_lines, format_csv, read_event_log, write_file

from w2v.corpus import id_stream
from w2v.corpus.readers import event_store
from w2v.errors import W2VError
from w2v.files import line_chunks


def read_rows(rows, **options):
    return read_event_log(write_file(format_csv(rows)), **options)


def make_timed_rows(times):
    """Return one user's events, with the items a, b, c... at `times`."""
    return [("u", item, time) for item, time in zip("abcdef", times, strict=False)]


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from("xyz"), st.sampled_from("abcde"), st.integers(0, 40)), min_size=1))
def test_lines_match_reference_grouping(rows):
    rows = list({(user, time): (user, item, time) for user, item, time in rows}.values())
    sessions, last_times = [], {}
    for user, item, time in sorted(rows, key=lambda row: (row[0], row[2])):
        if time - last_times.get(user, -99) > 9:
            sessions.append([])
        sessions[-1].append(item)
        last_times[user] = time
    counts = Counter(item for _, item, _ in rows)
    expected = [kept for session in sessions if (kept := [item for item in session if counts[item] >= 2])]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(event_store, "MIN_PARTITION_SIZE", 4)
        monkeypatch.setattr(event_store, "MIN_READ_SIZE", 1)
        monkeypatch.setattr(line_chunks, "LINE_CHUNK_BYTES", 8)
        monkeypatch.setattr(id_stream, "CHUNK_SIZE", 3)
        assert sorted(decode_lines(read_rows(rows, gap=9), min_count=2)) == sorted(expected)


def test_tie_order_is_independent_of_row_order_and_item_names():
    rows = [(user, item, 0) for user in range(1200) for item in "abc"]
    lines = decode_lines(read_rows(rows, threads=1))
    random.Random(0).shuffle(rows)
    assert decode_lines(read_rows(rows, threads=2)) == lines
    permutation_counts = Counter(map(tuple, lines))
    assert len(permutation_counts) == 6 and min(permutation_counts.values()) > 150


@pytest.mark.parametrize(
    "times",
    [
        ("9", "10", "1e3"),
        ("9,5", "10", "1.000,5"),
        ("2024-01-02T01:00:00+05:00", "2024-01-01T21:00:00Z", "2024-01-02"),
        ("13/01/2024", "01/02/2024 9:30", "01/02/2024 10:00"),
        ("1/13/24 11:00 AM", "1/13/24 1:00 PM", "2/1/2024"),
        ("31.12.2023, 23:59:59", "01.01.2024 00:00:00.5", "02.01.2024"),
        ("31 Dec 2023", "January 2, 2024", "03-Feb-24"),
        ("2023.12.31", "2024.1.2", "2024.01.10 08:00"),
        ("9:30", "10:00", "10:00:01"),
        ("Thu Dec 30 23:05:09 +0500 2021", "Thu Dec 30 21:05:09 +0000 2021", "Mon Jan 03 18:05:09 -0800 2022"),
        ("Thu, 30 Dec 2021 23:05:09 +0500", "Thu, 30 Dec 2021 21:05:09 GMT", "Mon, 3 Jan 2022 18:05:09 -0800"),
        ("[30/Dec/2021:23:05:09 +0500]", "[30/Dec/2021:21:05:09 +0000]", "03/Jan/2022:18:05:09 +0000"),
        ("Thu Dec 30 2021 23:05:09 GMT+0500 (PKT)", "Thu Dec 30 21:05:09 UTC 2021", "Mon Jan  3 18:05:09 2022"),
        ("-9007199254740993", "-9007199254740992", "0.5"),
        ("1700000000", "1700000000500", "1700000001"),
        ("1700000000.25", "1700000000500000", "1700000000750"),
        ("400000000", "50000000000", "350000000000"),  # A counter: the second number is no timestamp in any unit.
    ],
)
def test_time_format_is_detected(times):
    assert decode_lines(read_rows(make_timed_rows(reversed(times)))) == [["c", "b", "a"]]


@pytest.mark.parametrize(
    "template", ["170000000000000000{}", "1800000000000000000{}", "2024-01-01 00:00:00.00000000{}"]
)
def test_times_beyond_float_precision_keep_their_order(template):
    rows = [(user, item, template.format(index)) for user in range(5) for index, item in enumerate("abcdef")]
    assert decode_lines(read_rows(rows[::-1])) == [list("abcdef")] * 5


def test_gap_applies_across_mixed_time_units(caplog):
    rows = make_timed_rows([1_700_000_000, 1_700_000_010_000, 1_700_009_000, 1_700_009_010_000])
    assert decode_lines(read_rows(rows, gap="30m")) == [["a", "b"], ["c", "d"]]
    assert "seconds and milliseconds" in caplog.text


def test_files_without_complete_rows_are_skipped_among_dates():
    paths = [write_file("user,item,when\n" + body, f"{index}.csv") for index, body in enumerate(["", "\n", ",a,\n"])]
    paths.append(write_file(format_csv(make_timed_rows(["2024-01-02", "2024-01-01"]))))
    assert decode_lines(read_event_log(paths, group=["user", "user"])) == [["b", "a"]]


def test_times_align_with_events():
    items = read_rows([(user, f"i{time}", time) for user in "xyz" for time in (7, 5, 9)], holdout=0.4)
    assert items.times.tolist() == [5, 7, 9] * 3


def test_composite_group_is_a_tuple_of_values():
    rows = [("a", "bc", "1"), ("ab", "c", "2"), ("a", "bc", "3"), ("a", "c", "4"), ("a", "", "5")]
    path = write_file(format_csv(rows, ["member", "day", "item"]))
    items = read_event_log(path, group=["member", "day"], time=None, keep_group_names=True)
    lines = dict(zip(items.group_names.words, map(sorted, decode_lines(items)), strict=True))
    assert lines == {"a|bc": ["1", "3"], "ab|c": ["2"], "a|c": ["4"]}


@pytest.mark.parametrize("marker", ["NA", "null", "\\N", "(not set)"])
def test_group_that_may_be_missing_logs_a_warning(marker, caplog):
    items = read_rows([(marker, "a", 1), (marker, "b", 2), (marker, "c", 3), ("u", "None", 1), ("u", "None", 2)])
    assert sorted(decode_lines(items)) == [["None", "None"], ["a", "b", "c"]]
    assert f"3 rows have the group '{marker}'" in caplog.text and "None" not in caplog.text


def test_ambiguous_dates_require_date_order():
    rows = make_timed_rows(["01/01/2024", "01/02/2024", "02/01/2024"])
    with pytest.raises(W2VError, match=r"line 3: 'when' is '01/02/2024'.*--date-order"):
        read_rows(rows)
    assert decode_lines(read_rows(rows, date_order="dmy")) == [["a", "c", "b"]]
    assert decode_lines(read_rows(rows, date_order="mdy")) == [["a", "b", "c"]]


@pytest.mark.parametrize("ticks_per_second", [1, 10**3, 10**6, 10**9])
def test_gap_is_scaled_to_the_timestamp_unit(ticks_per_second):
    rows = make_timed_rows((1_700_000_000 + seconds) * ticks_per_second for seconds in (0, 1700, 3600, 3700))
    assert decode_lines(read_rows(rows, gap="30m")) == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        ("u,a,1\n\nu,b,soon\n", {}, "line 4: 'when' is 'soon'"),
        ("u,a,2024-01-01\nu,b,\n", {}, "line 3: 'when' is empty"),
        ("u,a,2024-01-01\nu,b,1700000000\n", {}, "line 3: 'when' is '1700000000'"),
        pytest.param("u,a,1\nu,b," + "x" * 3_000_000, {}, "line 3: 'when' is too long", id="long time"),
        ("u,a,0\nu,b,0\n", {"weight": "when"}, "every weight"),
        ("u,a,13/01/2024\nu,b,01/13/2024\n", {}, "line 3: 'when' is '01/13/2024'"),
        ("u,a,45000.5\nu,b,45001\n", {"gap": 60}, "unit of 'when'"),
        ("u,a,1\nu,b,-2\n", {"weight": "when"}, "line 3: 'when' is '-2', but a weight"),
        ('u,a,"1,234"\nu,b,2\n', {"time": None, "weight": "when"}, "thousands separator"),
        ("u,a,1\nu,b,1\n", {"holdout": 0.5}, "the same 'when'"),
        ("", {}, "no row"),
    ],
)
def test_invalid_value_error_names_the_cause(body, options, cause):
    with pytest.raises(W2VError, match=cause) as error_info:
        read_event_log(write_file("user,item,when\n" + body), **options)
    assert "\n" not in str(error_info.value) and "/dev/fd" not in str(error_info.value)


def test_weights_are_capped_and_normalized_to_mean_one(caplog):
    rows = [("u", "a", time, weight) for time, weight in enumerate(["0,5"] * 50 + ["2"] * 50 + ["0", "1.000.000"])]
    items = read_event_log(write_file(format_csv(rows, [*COLUMN_NAMES, "w"])), weight="w")
    weights = items.encode_ids(items.build_vocabulary(1, 9)).weights
    expected = np.array([0.5] * 50 + [2] * 50 + [0, 10 * 1e6 ** (1 / 101)])
    np.testing.assert_allclose(weights, expected / expected.mean(), rtol=1e-5)
    assert "Capped weights: 1." in caplog.text


def test_holdout_excludes_latest_events_from_counts_and_ids():
    rows = [(time % 7, f"i{time // 4}", time) for time in range(100)]
    with_holdout, truncated = read_rows(rows, holdout=0.2), read_rows(rows[:80])
    assert with_holdout.token_count == 80
    expected_words = sorted(f"i{index}" for index in range(20))
    assert with_holdout.build_vocabulary(1, 99).words == truncated.build_vocabulary(1, 99).words == expected_words
    assert decode_lines(with_holdout) == decode_lines(truncated)


def test_holdout_without_time_column_selects_whole_groups():
    rows = [(user, f"{user}-{index}", 0) for user in range(400) for index in (1, 2, 2, 3)]
    baskets = decode_lines(read_rows(rows, time=None, holdout=0.25))
    assert 270 < len(baskets) < 330 and {len(basket) for basket in baskets} == {3}


def test_group_names_align_with_lines():
    rows = [(f"u{user}", f"i{user}", time) for user in range(50) for time in range(2)]
    items = read_rows(rows, time=None, keep_group_names=True)
    first_items = [items.item_names[line[0]] for line in items.iter_lines()]
    expected = {f"u{user}": f"i{user}" for user in range(50)}
    assert dict(zip(items.group_names.words, first_items, strict=True)) == expected


@pytest.mark.parametrize("byte_order_mark", ["", "\ufeff"])
def test_header_that_concatenation_repeats_is_not_an_event(byte_order_mark):
    path = write_file(f"{byte_order_mark}user,item\n1,tea\n1,jam\n" * 2, "events.csv")
    items = read_event_log(path, time=None)
    assert list(items.item_names.words) == ["jam", "tea"]
