import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from w2v.training.huffman import build_huffman_tree


@given(st.lists(st.integers(1, 10**12), min_size=2, max_size=60))
def test_tree_has_minimal_weighted_path_length(counts):
    heap, expected_length = sorted(counts), 0
    while len(heap) > 1:
        expected_length += heap[0] + heap[1]
        heap = sorted([heap[0] + heap[1], *heap[2:]])
    _, depths = build_huffman_tree(np.array(counts))
    assert depths @ counts == expected_length
