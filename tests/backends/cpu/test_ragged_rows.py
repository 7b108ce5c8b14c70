import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from w2v.backends.cpu.kernels.ragged_rows import RaggedRows


@given(seed=st.integers(0, 99), max_length=st.sampled_from([1, 17, 100]))
def test_concatenated_lists_match_numpy(seed, max_length):
    rng = np.random.default_rng(seed)
    lists = [rng.integers(2**31, size=length, dtype=np.int32) for length in rng.integers(1, max_length + 1, 10)]
    word_ids = rng.integers(10, size=30, dtype=np.int32)
    ragged = RaggedRows.from_arrays(np.cumsum([0, *map(len, lists)]), np.concatenate(lists))
    starts, values = ragged.concatenate_lists(word_ids)
    expected = np.concatenate([lists[word_id] for word_id in word_ids])
    assert np.array_equal(starts, np.cumsum([0, *(len(lists[word_id]) for word_id in word_ids)]))
    assert np.array_equal(values[: starts[-1]], expected)
    assert (values[starts[-1] :] == expected[0]).all()
