import math

import duckdb
import numpy as np

from w2v.corpus.tables.iso_dates import parse_iso_dates
from w2v.corpus.tokens.python_lists import encode_values


def parse_with_duckdb(texts):
    with duckdb.connect() as connection:
        sql = "SELECT epoch_us(try_cast(unnest($1::VARCHAR[]) AS TIMESTAMPTZ)) / 1e6"
        rows = connection.execute("SET TimeZone = 'UTC'").execute(sql, [texts]).fetchall()
    return [math.nan if value is None else value for (value,) in rows]


def test_every_length_and_separator_equals_duckdb():
    microseconds = np.random.default_rng(0).integers(-12 * 10**15, 32 * 10**15, 200)
    texts = np.datetime_as_string(microseconds.astype("M8[us]")).tolist()
    texts = [text[:length] for text in texts for length in (10, 16, 19, 21, 23, 26)]
    texts += [text.replace("T", " ") for text in texts] + [f"{text}Z" for text in texts if len(text) >= 19]
    assert parse_iso_dates(encode_values(texts)).tolist() == parse_with_duckdb(texts)


def test_other_text_is_left_to_duckdb():
    dates = ["2023-02-29", "1900-02-29", "2024-13-01", "2024-00-01", "2024-01-00", "0999-01-01", "3000-01-01"]
    times = ["24:00", "10:60", "10:00:60", "10:00:00.", "10:00:00.1234567", "10:00:00+02", "10:00+02", "1:00 PM"]
    texts = [*dates, *(f"2024-01-31 {time}" for time in times), "2024/01/31", "2024-01-31Z", "1700000000", "x"]
    assert np.isnan(parse_iso_dates(encode_values(texts))).all()
    assert parse_iso_dates(encode_values(["2024-02-29"])).tolist() == [1709164800]
