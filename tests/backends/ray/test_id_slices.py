import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from w2v.backends.ray.id_slices import expand_segments, split_by_owner


@given(st.lists(st.integers(0, 19), unique=True), st.integers(0, 12), st.lists(st.integers(0, 100), max_size=4))
def test_spans_cover_segments_and_margins_exactly_once(segment_indices, margin, shard_offsets):
    segments = np.array([[5 * index, 5 * index + 5] for index in segment_indices], np.int64).reshape(-1, 2)
    spans = np.concatenate(split_by_owner(expand_segments(segments, margin), [0, *sorted(shard_offsets), 100]))
    expected = {offset for start, stop in segments for offset in range(max(0, start - margin), min(100, stop + margin))}
    assert [offset for span in spans for offset in range(*span)] == sorted(expected)
