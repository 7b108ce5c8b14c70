import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.training.alias_table import build_alias_table


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=200), st.floats(-2, 2))
def test_alias_table_reproduces_probabilities(counts, exponent):
    probabilities = np.array(counts, float) ** exponent
    probabilities /= probabilities.sum()
    thresholds, aliases = build_alias_table(probabilities).T
    masses = thresholds / 2**32 + np.bincount(aliases, 1 - thresholds / 2**32, len(counts))
    assert masses / len(counts) == pytest.approx(probabilities, abs=1e-8)
