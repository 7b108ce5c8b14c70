"""The pair and noise weights that `train_batch` applies, measured from its updates.

With frozen one-hot inputs and each sigmoid saturated at 0 or 1, an output row accumulates the weights of its cells.
"""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.backends.cpu.config import KernelConfig
from w2v.backends.cpu.executor import PlanExecutor
from w2v.backends.cpu.kernels.prefetch import RowAddressMap
from w2v.backends.cpu.kernels.tiles import BLOCK_SIZE
from w2v.backends.cpu.planner import plan_job
from w2v.corpus.id_stream import LINE_START, IdStreamWriter
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.training.block_config import make_block_config
from w2v.training.huffman import sum_subtree_counts
from w2v.training.objective import Objective
from w2v.training.row_layout import RowLayout
from w2v.training.schedule import Schedule

LEARNING_RATE = 2.0**-20


class KernelHarness:
    """Runs the kernels on `lines` of word ids, with one dimension per word."""

    def __init__(self, lines, vocabulary_size, weights=None, **options):
        ids = np.concatenate(lines).astype(np.uint32)
        self.counts = np.bincount(ids, minlength=vocabulary_size)
        ids[np.cumsum([0, *map(len, lines[:-1])])] |= LINE_START
        writer = IdStreamWriter(None, weighted=weights is not None)
        writer.append(ids, weights)
        self.id_stream = writer.finish_stream()
        settings = Settings.from_options(**{"dim": vocabulary_size, "sample": 0, "epochs": 1} | options)
        vocabulary = Vocabulary.from_words([f"w{index}" for index in range(vocabulary_size)], self.counts)
        self.layout = RowLayout(vocabulary, settings)
        self.config = KernelConfig(
            objective=Objective(self.counts, settings),
            block_config=make_block_config(settings, vocabulary_size, 10**9, BLOCK_SIZE),
            layout=self.layout,
            learning_rate_scales=np.ones(self.layout.row_count, np.float32),
        )
        self.executor = PlanExecutor(self.config)
        self.schedule = Schedule(len(ids), settings, 1, 64, self.id_stream)

    def iterate_jobs(self):
        for epoch in range(self.schedule.epochs):
            yield from self.schedule.iterate_jobs(epoch * self.schedule.epoch_tokens, 3)

    def measure_gradients(self, one_hot_rows, score_offset, storage_offset=0):
        """Return each row's negative gradient per epoch, with the slice `one_hot_rows` frozen as an identity matrix."""
        layout = self.layout
        matrix = np.zeros((layout.row_count, self.config.padded_dim), np.float32)
        np.fill_diagonal(matrix[one_hot_rows], 1)
        self.executor.row_parameters[layout.output_rows, 0] = score_offset
        self.executor.row_parameters[one_hot_rows, 1] = 0
        address_map = RowAddressMap(matrix.ctypes.data - storage_offset * matrix.strides[0], matrix.strides[0])
        storage_indices = storage_offset + np.arange(layout.row_count, dtype=np.int32) if storage_offset else None
        for job in self.iterate_jobs():
            plan = plan_job(self.config, self.id_stream, replace(job, learning_rates=(LEARNING_RATE, LEARNING_RATE)))
            self.executor.run_plan(plan, address_map, storage_indices)
        return matrix[:, : layout.vocabulary_size] / LEARNING_RATE / self.schedule.epochs

    def measure_pair_weights(self, storage_offset=0):
        """Return the positive weight per epoch, by input and output."""
        return self.measure_gradients(self.layout.input_rows, -100, storage_offset)[self.layout.output_rows].T

    def measure_noise_weights(self):
        """Return the noise weight per epoch, by input and output."""
        return -self.measure_gradients(self.layout.input_rows, 100)[self.layout.output_rows].T


def compute_reference_weights(lines, vocabulary_size, window, directions=(-1, 1)):
    weights = np.zeros((vocabulary_size, vocabulary_size))
    for line in lines:
        for index, word_id in enumerate(line):
            for offset in (direction * distance for direction in directions for distance in range(1, window + 1)):
                if 0 <= index + offset < len(line):
                    weights[word_id, line[index + offset]] += (window + 1 - abs(offset)) / window
    return weights


def generate_lines(seed, vocabulary_size, line_count, max_length):
    rng = np.random.default_rng(seed)
    return [rng.integers(0, vocabulary_size, length) for length in rng.integers(1, max_length + 1, line_count)]


@pytest.mark.slow
@given(seed=st.integers(0, 99), window=st.integers(1, 30), max_length=st.sampled_from([2, 3, 20, 400]))
def test_direction_ahead_trains_each_pair_once_across_lines_segments_and_jobs(seed, window, max_length):
    lines = generate_lines(seed, 30, 600 // max_length + 1, max_length)
    actual = KernelHarness(lines, 30, window=window, direction="ahead").measure_pair_weights()
    assert actual == pytest.approx(compute_reference_weights(lines, 30, window, directions=(1,)), rel=0.01, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("window", [1, 2, 5, 25])
@pytest.mark.parametrize("line_length", [3, 200])
def test_mean_pair_weights_match_word2vec_at_every_index(window, line_length):
    lines = np.array_split(np.arange(200), range(line_length, 200, line_length))
    actual = KernelHarness(lines, 200, window=window, epochs=600).measure_pair_weights()
    expected = compute_reference_weights(lines, 200, window)
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.02)
    assert actual.sum(1) == pytest.approx(expected.sum(1), rel=0.1, abs=1e-6)
    assert actual == pytest.approx(expected, rel=0.5, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("window", [1, 2])
def test_narrow_window_ahead_has_exact_weights_in_long_rows(window):
    lines = generate_lines(5, 100, 30, 20)
    actual = KernelHarness(lines, 100, window=window, direction="ahead").measure_pair_weights()
    assert actual == pytest.approx(compute_reference_weights(lines, 100, window, directions=(1,)), rel=0.01, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("exponent", [-0.5, 0, 0.75])
@pytest.mark.parametrize("max_length", [3, 100])
def test_noise_weight_is_negatives_times_positive_weight_and_follows_counts(exponent, max_length):
    lines = [line**2 // 100 for line in generate_lines(1, 30, 60_000 // max_length, max_length)]
    harness = KernelHarness(lines, 9, negatives=7, noise_exponent=exponent, epochs=3)
    positive_weights, noise_weights = harness.measure_pair_weights(), harness.measure_noise_weights()
    assert noise_weights.sum(1) == pytest.approx(7 * positive_weights.sum(1), rel=0.01)
    expected = harness.counts**exponent / (harness.counts**exponent).sum()
    assert noise_weights.sum(0) / noise_weights.sum() == pytest.approx(expected, rel=0.06)


def test_row_offsets_beyond_32_bits_are_addressed():
    harness = KernelHarness(generate_lines(0, 30, 20, 20), 30, direction="ahead")
    assert np.array_equal(harness.measure_pair_weights(storage_offset=2**31 - 100), harness.measure_pair_weights())


def test_subsampling_matches_word2vec_formula_and_keeps_pairs_at_segment_boundaries():
    line = np.random.default_rng(0).choice(4, 100_000, p=[0.9, 0.07, 0.025, 0.005])
    harness = KernelHarness([line], 4, window=1, sample=0.01, direction="ahead")
    frequencies, actual = harness.counts / harness.counts.sum(), harness.measure_pair_weights()
    keep_probabilities = np.minimum(1, (np.sqrt(frequencies / 0.01) + 1) * 0.01 / frequencies)
    assert actual.sum(1) == pytest.approx(harness.counts * keep_probabilities, rel=0.04)
    assert actual.sum(1) == pytest.approx(actual.sum(0), abs=1.1)  # Each kept token has one neighbor on each side.


def test_basket_trains_all_ordered_pairs_with_equal_weight():
    actual = KernelHarness([np.arange(4), np.arange(4, 6)] * 50, 6, format="baskets").measure_pair_weights()
    is_same_basket = np.equal.outer(np.arange(6) // 4, np.arange(6) // 4) & ~np.eye(6, dtype=bool)
    assert actual == pytest.approx(50 * is_same_basket, rel=0.01, abs=1e-6)


def test_basket_longer_than_window_and_segment_has_equal_mean_pair_weights():
    actual = KernelHarness([np.arange(100)] * 20, 100, format="baskets", window=3, epochs=300).measure_pair_weights()
    pair_weights = actual[~np.eye(100, dtype=bool)]
    assert pair_weights.sum() == pytest.approx(20 * 2 * (99 + 98 + 97), rel=0.01)
    assert pair_weights == pytest.approx(pair_weights.mean(), rel=0.3)


def test_pair_weight_is_product_of_event_weights():
    weights = np.array([0.5, 1, 2], np.float32)
    actual = KernelHarness([np.arange(3)] * 40, 3, np.tile(weights, 40), format="baskets").measure_pair_weights()
    assert actual == pytest.approx(40 * np.outer(weights, weights) * (1 - np.eye(3)), rel=0.01, abs=1e-6)


def test_cbow_predicts_each_token_from_weighted_mean_of_preceding_tokens():
    weights = compute_reference_weights([np.arange(150)], 150, 4, directions=(1,))
    actual = KernelHarness([np.arange(150)], 150, arch="cbow", window=4, direction="ahead").measure_pair_weights()
    assert actual == pytest.approx(weights / np.maximum(weights.sum(0), 1e-9), rel=0.02, abs=1e-6)


def test_cbow_with_subwords_averages_all_rows_of_context_and_updates_each_in_full():
    line = np.arange(5, 15)  # The words from w10 on have more n-grams.
    options = {"arch": "cbow", "subwords": "2-3", "window": 2, "direction": "ahead"}
    harness = KernelHarness([line], 15, **options)
    layout, weights = harness.layout, compute_reference_weights([line], 15, 2, directions=(1,))
    expected = np.zeros((layout.row_count, 15))
    for word_id in line:
        np.add.at(expected, layout.get_bags(np.array([word_id]))[1], weights[word_id])
    actual = harness.measure_gradients(layout.output_rows, -100)
    for rows in (layout.input_rows, layout.ngram_rows):
        assert actual[rows] == pytest.approx(expected[rows], rel=0.03, abs=1e-6)
    mean_weights = weights / np.maximum(np.diff(layout.bag_starts) @ weights, 1e-9)
    assert KernelHarness([line], 15, **options).measure_pair_weights() == pytest.approx(
        mean_weights, rel=0.02, abs=1e-6
    )


@pytest.mark.parametrize(("learning_rate", "sync_interval"), [(0.05, 1), (1e-4, 8)])
def test_each_row_of_bag_receives_full_update_with_and_without_cache(learning_rate, sync_interval):
    lines = [line**2 // 75 for line in generate_lines(4, 30, 40, 30)]
    harness = KernelHarness(lines, 12, subwords="2-3", window=2, direction="ahead", lr=learning_rate, threads=1)
    assert harness.config.bag_sync_interval == sync_interval
    layout = harness.layout
    scales = harness.executor.row_parameters[:, 1]
    scales[:] = np.random.default_rng(0).choice([0, 0.5, 2], layout.row_count)
    expected = np.zeros((layout.row_count, 12))
    for word_id, update in enumerate(compute_reference_weights(lines, 12, 2, directions=(1,))):
        np.add.at(expected, layout.get_bags(np.array([word_id]))[1], update)
    actual, expected = harness.measure_gradients(layout.output_rows, -100), expected * scales[:, None]
    for rows in (layout.input_rows, layout.ngram_rows):
        assert actual[rows] == pytest.approx(expected[rows], rel=0.03, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "expected_interval"),
    [({"threads": 4}, 4), ({"threads": 16}, 1), ({"threads": 16, "seed": 1}, 8), ({"arch": "cbow"}, 1)],
)
def test_bag_cache_is_limited_for_lock_free_threads_and_cbow(options, expected_interval):
    harness = KernelHarness([np.arange(12)], 12, subwords="2-3", lr=1e-4, **options)
    assert harness.config.bag_sync_interval == expected_interval


def test_hierarchical_softmax_trains_each_inner_node_on_target_path():
    lines = [line**2 // 100 for line in generate_lines(2, 60, 100, 30)]
    harness = KernelHarness(lines, 35, loss="hs", direction="ahead")
    tree, takes_branch = harness.config.objective.tree, np.zeros((2, 35, 35))
    for word_id in range(35):
        node = word_id
        while (path_code := tree[node]) >= 0:
            takes_branch[path_code & 1, word_id, path_code >> 1] = 1
            node = 35 + (path_code >> 1)
    weights = compute_reference_weights(lines, 35, 5, directions=(1,))
    assert harness.measure_pair_weights() == pytest.approx(weights @ takes_branch[1], rel=0.01, abs=1e-6)
    assert harness.measure_noise_weights() == pytest.approx(weights @ takes_branch[0], rel=0.01, abs=1e-6)
    assert sum_subtree_counts(tree, harness.counts.astype(float)) == pytest.approx(harness.counts @ takes_branch.sum(0))


def test_schedule_is_continuous_across_epochs_and_independent_of_job_count():
    harness = KernelHarness(generate_lines(3, 10, 200, 50), 10, epochs=3, lr=0.1)
    jobs, total_tokens = list(harness.iterate_jobs()), 3 * harness.schedule.epoch_tokens
    assert [job.start_token for job in jobs] == [0, *(job.end_token for job in jobs[:-1])]
    expected_rates = [0.1 * (1 - job.start_token / total_tokens) for job in jobs]
    assert [job.learning_rates[0] for job in jobs] == pytest.approx(expected_rates)
    resumed_segments = [job.segments for job in harness.schedule.iterate_jobs(jobs[4].start_token, 7)]
    assert np.array_equal(np.concatenate(resumed_segments), np.concatenate([jobs[4].segments, jobs[5].segments]))
