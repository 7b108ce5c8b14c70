import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.settings import Settings
from w2v.training.block_config import ROW_COUNT_MULTIPLE, make_block_config, make_window


@given(
    size=st.integers(0, 40),
    is_symmetric=st.booleans(),
    block_size=st.sampled_from([1, 4, 16]),
    sparse=st.booleans(),
    max_span=st.sampled_from([None, 12]),
)
def test_window_variants_average_to_word2vec_weights(size, is_symmetric, block_size, sparse, max_span):
    window = make_window(size, size * is_symmetric, block_size, sparse=sparse, max_span=max_span)
    actual = np.zeros((200, block_size))
    for offset, weights in zip(window.start_offsets.ravel(), np.concatenate(window.distance_weights), strict=True):
        actual[50 + offset :][: len(weights)] += weights / len(window.distance_weights)
    distances = np.arange(-50, 150)[:, None] - np.arange(block_size)
    is_pair = (distances != 0) & (is_symmetric | (distances < 0))
    expected = np.maximum(0, size + 1 - abs(distances)) * is_pair / size if size else 1.0 * (distances == 0)
    assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("block_size", [4, 16])
@pytest.mark.parametrize(("loss", "expected_weight"), [("nce", 5), ("softmax", 101)])
def test_noise_weights_sum_to_negatives_or_vocabulary_size(loss, expected_weight, block_size):
    config = make_block_config(Settings(loss=loss, window=5, negatives=5), 101, 10**9, block_size)
    assert config.pairs_per_token == pytest.approx(6)
    assert config.noise_weights.sum(0) == pytest.approx([expected_weight] * block_size)
    assert not config.noise_weights[: config.target_window.span].any()
    assert (config.target_window.span + config.noise_count) % ROW_COUNT_MULTIPLE == 0


@pytest.mark.parametrize(
    ("options", "token_count", "expected_count"),
    [
        ({}, 10**8, 6),
        ({"window": 1}, 10**8, 2),
        ({"negatives": 1}, 10**8, 2),
        ({}, 5_000_000, 18),
        ({"window": 1}, 5_000_000, 14),
        ({"dim": 1000}, 5_000_000, 6),
    ],
)
def test_noise_count_follows_step_weight_and_run_cost(options, token_count, expected_count):
    assert make_block_config(Settings(**options), 1000, token_count, 4).noise_count == expected_count


@pytest.mark.parametrize("line_length", [2, 3, 20])
def test_pairs_per_token_match_count_over_one_line(line_length):
    distances = abs(np.subtract.outer(np.arange(line_length), np.arange(line_length)))
    expected = (np.maximum(0, 6 - distances) / 5)[distances > 0].sum() / line_length
    assert make_block_config(Settings(window=5), 1000, 10**8, 4, line_length).pairs_per_token == pytest.approx(expected)


@pytest.mark.parametrize(("loss", "expected_count"), [("ns", 2), ("sampled-softmax", 6)])
def test_short_lines_reduce_noise_count_of_logistic_losses_only(loss, expected_count):
    assert make_block_config(Settings(loss=loss), 1000, 10**8, 4, 3).noise_count == expected_count
