"""The trainer's tables, tiles and job pipeline, with the numpy twin as the device."""

from contextlib import closing

import numpy as np
import pytest
from cuda_devices import WORD_MASK, NumpyDevice
from cuda_tasks import make_task, run_epoch

from w2v.backends.cuda import config
from w2v.backends.cuda.staging import shuffle_baskets
from w2v.backends.cuda.trainer import CudaTrainer
from w2v.corpus.id_stream import LINE_START


class PairRecorder(NumpyDevice):
    def __init__(self, vocabulary_size):
        self.pair_weights = np.zeros((vocabulary_size, vocabulary_size))

    def observe_pairs(self, center_words, target_words, pair_weights):
        np.add.at(self.pair_weights, np.ix_(center_words, target_words), pair_weights)


def record_pairs(token_count, epoch_count, **options):
    """Return the mean weight of each pair of indices in a stream of distinct words, its line ids, and the stream."""
    task, id_stream, matrix = make_task(token_count, token_count, dim=1, **options)
    device, words = PairRecorder(token_count), id_stream.ids & WORD_MASK
    for seed in range(epoch_count):
        run_epoch(device, task, id_stream, matrix, seed)
    return device.pair_weights[np.ix_(words, words)] / epoch_count, np.cumsum(id_stream.ids >= LINE_START), id_stream


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"window": 5, "mean_line_length": 3},
        {"window": 12, "mean_line_length": 100, "has_weights": True},
        {"window": 4, "direction": "ahead"},
        {"window": 80, "mean_line_length": 200},
    ],
    ids=str,
)
def test_mean_pair_weights_are_those_of_word2vec(options):
    actual, line_ids, id_stream = record_pairs(300, 20, **options)
    window, distances = options["window"], np.arange(300) - np.arange(300)[:, None]
    is_pair = (line_ids == line_ids[:, None]) & (distances > 0 if "direction" in options else distances != 0)
    expected = is_pair * np.maximum(0, window + 1 - abs(distances)) / window
    if id_stream.weights is not None:
        expected *= np.outer(id_stream.weights, id_stream.weights)
    assert np.array_equal(actual > 0, expected > 0)
    actual_sums, expected_sums = (np.bincount((distances + 300).ravel(), each.ravel()) for each in (actual, expected))
    assert actual_sums == pytest.approx(expected_sums, rel=0.03, abs=0.5)


@pytest.mark.parametrize("window", [2, 40])
def test_cbow_predicts_each_token_that_has_context_once(window):
    actual, line_ids, _ = record_pairs(300, 1, arch="cbow", window=window, mean_line_length=3)
    assert actual == pytest.approx(np.diag(1.0 * (np.bincount(line_ids)[line_ids] > 1)), abs=1e-3)


@pytest.mark.slow
def test_all_pairs_of_a_basket_have_the_same_mean_weight():
    actual, _, _ = record_pairs(8, 300, format="baskets", window=2, mean_line_length=1e9)
    assert actual == pytest.approx((1 - np.eye(8)) * 2 * (7 + 6) / (8 * 7), abs=0.11)


def test_shuffle_keeps_items_in_their_baskets_with_their_weights():
    line_starts = np.isin(np.arange(50), [0, 1, 20, 49])
    ids, weights = np.arange(50, dtype=np.uint32) | line_starts * np.uint32(LINE_START), np.arange(50, dtype=np.float32)
    shuffle_baskets(ids, weights, np.uint64(1))
    assert np.array_equal(ids >= LINE_START, line_starts)
    assert np.array_equal(ids & WORD_MASK, weights)
    assert list(weights) != sorted(weights) == list(range(50))
    assert np.array_equal(line_starts.cumsum()[ids & WORD_MASK], line_starts.cumsum())


def test_subsampling_keeps_tokens_at_the_rate_of_word2vec():
    task, id_stream, matrix = make_task(20_000, 4, arch="cbow", sample=0.01, mean_line_length=1e9, dim=1)
    run_epoch(device := PairRecorder(4), task, id_stream, matrix)
    assert device.pair_weights.sum() == pytest.approx(20_000 * (0.04**0.5 + 0.04), rel=0.04)


def test_stop_request_reports_every_launched_job_and_resumes_exactly():
    task, id_stream, matrix = make_task(30_000, sample=1e-4, seed=1)
    expected, expected_reports = run_epoch(NumpyDevice(), task, id_stream, matrix)
    reports = []
    with closing(CudaTrainer(NumpyDevice(), task, id_stream, matrix, 0)) as trainer:
        trainer.train_epoch(0, lambda report: not reports.append(report))
        assert len(reports) == 2 < len(expected_reports)
        trainer.train_epoch(reports[-1].tokens_done, lambda report: bool(reports.append(report)))
        assert np.array_equal(trainer.get_matrix(), expected)
    assert reports == expected_reports
    assert reports[-1].tokens_done == 30_000


def test_short_run_has_one_program_and_the_learning_rates_of_the_cpu():
    task, id_stream, _ = make_task(20_000, epochs=5)
    tile_config = config.make_tile_config(task, id_stream, 132)
    assert tile_config.program_count == 1
    assert np.array_equal(tile_config.rate_scales, task.learning_rate_scales)


@pytest.mark.parametrize("event_weight", [1, 3])
def test_long_run_limits_learning_rates_by_the_frequencies_in_the_stream(event_weight):
    task, id_stream, _ = make_task(20_000, epochs=100_000)
    id_stream.ids[::2] = 0  # More frequent than its count, as after --init.
    id_stream.weights = np.full(20_000, event_weight, np.float32)
    tile_config = config.make_tile_config(task, id_stream, 132)
    assert tile_config.program_count == 132 * config.PROGRAMS_PER_MULTIPROCESSOR
    pair_weight = tile_config.program_count * config.TILE_SIZE * 6 * event_weight**2 * (0.5 + 0.5 / 40)
    assert 0.025 * tile_config.rate_scales[:2] * pair_weight == pytest.approx(config.MAX_CONCURRENT_STEP, rel=0.02)
