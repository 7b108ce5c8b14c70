import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from w2v.formats.float_formatter import format_rows
from w2v.formats.float_parser import parse_floats


@pytest.mark.slow
def test_formatted_decimals_round_trip_and_are_shortest():
    rng = np.random.default_rng(0)
    boundaries = np.concatenate([2.0 ** np.arange(-20, 8), 10.0 ** np.arange(-6, 3), [0]]).astype(np.float32)
    values = np.concatenate(
        [
            rng.integers(0, 0x7F800000, 20_000, np.uint32).view(np.float32),
            np.exp(rng.uniform(-10, 3, 100_000)).astype(np.float32),
            *(boundaries, np.nextafter(boundaries, 0), np.nextafter(boundaries, np.inf)),
        ]
    )
    rows = np.stack([values, -values])
    for row, text in zip(rows, format_rows(rows), strict=True):
        parsed = np.array(text.split(), np.float64)
        assert parsed.astype(np.float32).tobytes() == row.tobytes()
        # Of two equally close decimals of the same length, either is correct.
        assert np.mean(parsed == row.astype(str).astype(np.float64)) > 0.999
    assert format_rows(np.float32([[1, -0.25, 0.418, 0, 123.5]])) == [b" 1.0 -0.25 0.418 0.0 123.5"]


@given(st.lists(st.from_regex(r"-?[0-9]{0,9}\.?[0-9]{0,12}(e-?[0-9]{0,2})?", fullmatch=True), min_size=2, max_size=2))
@example(["-0.0", "1.5e-07"])
@example(["1.2.3", "4"])
@example(["1 2", "3"])
def test_parser_matches_python_or_returns_none(fields):
    if (values := parse_floats([" ".join(fields)], 2)) is not None:
        assert values.tobytes() == np.float32([float(field) for field in fields]).tobytes()


def test_parser_accepts_common_notation():
    assert parse_floats(["1 -0.25", "125e-3 7."], 2).tolist() == [[1, -0.25], [0.125, 7]]
