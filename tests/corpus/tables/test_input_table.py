import csv
import gzip
import json
import shutil
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from item_helpers import COLUMN_NAMES, decode_lines, format_csv, read_event_log, write_file

from w2v.corpus.source import TableSource
from w2v.corpus.tables.database import open_database
from w2v.corpus.tables.text_column import iter_column_batches
from w2v.errors import W2VError
from w2v.files.input import InputFile
from w2v.settings import Settings

ROWS = [("u1", "007", 3), ("u2", "NA", 2), ("u1", "7", 1), ("u2", "null", 10), ("u1", 'Café, "noir"', 2)]
EXPECTED_LINES = [["7", 'Café, "noir"', "007"], ["NA", "null"]]
PLAIN_CSV = format_csv(ROWS)
DIALECTS = {
    "plain": PLAIN_CSV,
    "semicolons": format_csv(ROWS, delimiter=";"),
    "utf-16 with tabs": format_csv(ROWS, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "byte-order mark": format_csv(ROWS, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "mixed line ends": PLAIN_CSV.replace("\n", "\r\n", 2).replace("10\n", "10\r").rstrip(),
    "title": 'Every "user, item\nExported,today\n,,\n\n' + PLAIN_CSV,
    "sep directive": "sep=;\n" + format_csv(ROWS, delimiter=";"),
    "empty rows": PLAIN_CSV.replace("\nu2", "\n\n  \n,,\nu2") + "\n\n",
    "header case": format_csv(ROWS, ["User ", "ITEM", "When"]),
    "initial spaces": PLAIN_CSV.replace("u1,", "u1, ").replace("u2,", "u2, ").replace("user,item,", "user, item, "),
    "trailing delimiter": PLAIN_CSV.replace("\n", ",\n"),
    "double colons": format_csv(ROWS, delimiter="~").replace("~", "::"),
    "gzip": gzip.compress(PLAIN_CSV.encode()),
    "json lines": "\n".join(json.dumps(dict(zip(["User", "item", "when"], row, strict=True))) for row in ROWS),
    "json array": json.dumps([dict(zip(COLUMN_NAMES, row, strict=True)) for row in ROWS], indent=1),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialect_is_detected(dialect):
    assert sorted(decode_lines(read_event_log(write_file(DIALECTS[dialect])))) == EXPECTED_LINES


def write_parquet(columns):
    path = "it's [a]*.parquet"
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("create_table", [pd.DataFrame, pl.DataFrame, pa.table, write_parquet])
def test_typed_tables_are_read(create_table):
    users, items, days = zip(*ROWS, strict=True)
    columns = {"user": users, "item": items, "when": [datetime(2024, 1, day, 0, 0, 0, day) for day in days]}
    assert sorted(decode_lines(read_event_log(create_table(columns)))) == EXPECTED_LINES


def test_float_ids_from_pandas_are_read_as_integers(caplog):
    frame = pd.DataFrame({"user": [1, 1, 1], "item": [10, None, 20], "when": [1, 2, 3]})
    assert decode_lines(read_event_log(frame)) == [["10", "20"]]
    assert "Skipped 1 row " in caplog.text and "row 2" in caplog.text


def test_files_of_different_formats_are_concatenated():
    Path("days").mkdir()
    write_file(format_csv(ROWS[:2]), "days/1.csv")
    write_file(format_csv([row[::-1] for row in ROWS[2:4]], COLUMN_NAMES[::-1], delimiter=";"), "days/2.csv")
    write_file(json.dumps(dict(zip(COLUMN_NAMES, ROWS[4], strict=True))), "days/3.jsonl")
    assert sorted(decode_lines(read_event_log("days"))) == EXPECTED_LINES


def test_column_and_file_names_are_not_interpolated_into_sql():
    name = "x\"'); DROP TABLE raw; --"
    path = write_file(format_csv(ROWS, ["user", name, "when"]), name)
    assert sorted(decode_lines(read_event_log(path, item=name))) == EXPECTED_LINES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("user,film,when\nu,a,1\n", "no column 'item': its columns are 'user', 'film', 'when'"),
        ("Log\n\na;b\n1;2\n3;4\n", "its columns are 'a', 'b'"),
        ('Log\nuser,item,when\nu,"a\nb",1\n\nu,c\nu,d,3\n', "line 6 has fewer fields"),
        pytest.param(format_csv([("u", "a", 1)] * 500) + "u,a,b,1\n", "line 502 has more fields", id="long row"),
        ('user,item,when\nu,a,1\nu,"b,2\nu,c,3\n', "line 3 has a stray quote"),
        ("user,item,item,when\nu,a,b,1\n", "2 columns named 'item'"),
        ("", "is empty"),
        ("user,item,when\nu,café,1\n".encode("cp1252"), "--encoding"),
        ('{"user": 1, "item": 2, "when": 3}\n{"user": 1, "it\n', r"log.csv as a table: Malformed JSON.*line"),
        (b"PAR1\x15\x00\x15", "cannot read log.csv as a table"),
    ],
)
def test_malformed_table_error_names_the_cause(content, cause):
    with pytest.raises(W2VError, match=cause) as error_info:
        read_event_log(write_file(content))
    assert "\n" not in str(error_info.value) and "/dev/fd" not in str(error_info.value)


@pytest.mark.slow
def test_text_column_is_read_completely_and_in_order():
    texts = [f'line {index}, "quoted"\nand more' for index in range(5000)] + ["long " * 1_000_000]
    pq.write_table(pa.table({"id": range(5002), "text": [None, *texts]}), "t.parquet")
    write_file(format_csv([(0, ""), *enumerate(texts)], ["id", "Text"]), "t.csv")
    write_file("\n".join(json.dumps({"meta": {"a": 1}, "text": text}) for text in [None, *texts]), "t.jsonl")
    for path in ("t.parquet", "t.csv", "t.jsonl"):
        assert read_column(path) == ["", *texts]


def read_column(path, **options):
    batches = iter_column_batches([InputFile.from_path(path)], "text", Settings.from_options(**options))
    return [value.decode() for batch in batches for value in batch.values.to_bytes().split(b"\xff")[:-1]]


def test_list_column_gives_exact_tokens_and_line_ends():
    lists = [["New York", "C++", None, "", ' "a",\n'], None, [], ["b"]]
    pq.write_table(pa.table({"text": lists}), "t.parquet")
    write_file("\n".join(json.dumps({"text": tokens}) for tokens in lists), "t.jsonl")
    for path in ("t.parquet", "t.jsonl"):
        assert read_column(path) == ["New York", "C++", ' "a",\n', "", "", "", "b", ""]


def test_unpaired_surrogate_is_replaced_or_reported():
    path = write_file('{"text": "a"}\n' + r'{"text": "\ud83d\ude00 \\ud83d \uDE00 \ud83d"}')
    assert read_column(path, encoding_errors="replace") == ["a", "\U0001f600 \\ud83d \ufffd \ufffd"]
    with pytest.raises(W2VError, match=r"line 2 has the unpaired surrogate.*encoding.errors"):
        read_column(path)


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (pa.array(["café".encode(), b"\xff\x00"]), ["café", r"\xFF\x00"]),
        (pa.array([Decimal(100), Decimal("0.50")], pa.decimal128(38, 10)), ["100", "0.5"]),
        (pa.array([Decimal(100), Decimal(0)], pa.decimal128(38, 0)), ["100", "0"]),
        (pa.array([2**64 - 1, 2**64 - 2], pa.uint64()), [str(2**64 - 1), str(2**64 - 2)]),
    ],
)
def test_parquet_ids_are_read_as_they_were_written(items, expected):
    path = write_parquet({"user": [1, 1], "item": items, "when": [1, 2]})
    assert decode_lines(read_event_log(path)) == [expected]


def test_hive_partition_columns_are_read():
    table = pa.table({"user": ["u/1", "u/1", None, "u2"], "item": ["007", "7", "x", "y"], "when": [10, 9, 1, 1]})
    pq.write_to_dataset(table, "log", partition_cols=["user", "when"])
    for path in ("log", shutil.make_archive("log", "zip", "log")):
        items = read_event_log(path, keep_group_names=True)
        lines = dict(zip(items.group_names.words, decode_lines(items), strict=True))
        assert lines == {"u/1": ["7", "007"], "u2": ["y"]}


def test_relation_of_another_database_is_read():
    relation = duckdb.connect().sql("SELECT 1 AS user, range AS item, -range AS when FROM range(3)")
    assert decode_lines(read_event_log(TableSource((relation,)))) == [["2", "1", "0"]]


@pytest.mark.parametrize(("options", "expected"), [({}, 64), ({"memory": "1G"}, 6), ({"memory": "64M"}, 2)])
def test_database_uses_every_thread_unless_memory_is_limited(options, expected):
    with open_database(Settings.from_options(threads=64, **options)) as connection:
        assert connection.execute("SELECT current_setting('threads')").fetchone() == (expected,)
