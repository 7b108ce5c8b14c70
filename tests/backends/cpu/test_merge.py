from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.backends.cpu.kernels.merge import compute_common_axis, mark_rows, merge_hot_rows, pop_marked_rows
from w2v.backends.cpu.synchronous import RowUpdates, merge_updates


@given(seed=st.integers(0, 99), replica_count=st.integers(1, 9), common_scale=st.sampled_from([0, 1, 100]))
def test_replica_merge_matches_formula(seed, replica_count, common_scale):
    rng = np.random.default_rng(seed)
    matrix, common_update = rng.normal(size=(2, 20, 32)).astype(np.float32)
    updates = (rng.normal(size=(replica_count, 20, 32)) + common_scale * common_update).astype(np.float32)
    is_updated = rng.random((replica_count, 20)) < 0.6
    updates[~is_updated] = 0
    axis = rng.normal(size=32).astype(np.float32)
    axis /= np.linalg.norm(axis)
    parallel, expected = (updates @ axis)[..., None] * axis, matrix.copy()
    for component in parallel, updates - parallel:
        sum_of_squares, square_of_sum = (component**2).sum((0, 2)), (component.sum(0) ** 2).sum(1)
        expected += np.minimum(1, 1.7 * sum_of_squares / np.maximum(square_of_sum, 1e-30))[:, None] * component.sum(0)
    row_updates = [
        RowUpdates(np.flatnonzero(mask).astype(np.int32), (matrix + update)[mask], axis)
        for mask, update in zip(is_updated, updates, strict=True)
    ]
    with ThreadPoolExecutor(2) as pool:
        merge_updates(pool, 1 + seed % 30, matrix, row_updates)
    assert matrix == pytest.approx(expected, rel=1e-3, abs=1e-3)


@given(st.lists(st.integers(0, 255)))
def test_marked_rows_are_popped_once_in_ascending_order(rows):
    bitset = np.zeros(4, np.int64)
    marked_rows = np.empty(mark_rows(np.array(rows, np.int32), bitset), np.int32)
    pop_marked_rows(bitset, marked_rows)
    assert marked_rows.tolist() == sorted(set(rows))
    assert not bitset.any()


def test_common_axis_is_the_normalized_difference_of_the_means():
    values = np.random.default_rng(0).normal(size=(9, 32)).astype(np.float32)
    inputs, outputs = np.array([0, 2, 2, 8], np.int32), np.array([1, 5, 7], np.int32)
    difference = values[inputs].mean(0) - values[outputs].mean(0)
    assert compute_common_axis(values, inputs, outputs) == pytest.approx(difference / np.linalg.norm(difference), 1e-4)
    assert not compute_common_axis(0 * values, inputs, outputs).any()


def test_hot_row_merge_sums_orthogonal_updates_and_applies_equal_updates_once():
    snapshot, matrix = np.ones((2, 3, 33), np.float32)
    axis = np.eye(33, dtype=np.float32)[32]
    for thread_index in range(32):
        private = snapshot.copy()
        private[0] += 1
        private[1:, thread_index] += 1
        private[2, 32] += 0.1
        merge_hot_rows(matrix, np.arange(3, dtype=np.int32), private, snapshot, axis)
    assert matrix[:, :32] == pytest.approx(2)
    assert matrix[:, 32] == pytest.approx([2, 1, 1.1])
