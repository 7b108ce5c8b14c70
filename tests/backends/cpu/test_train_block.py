"""`train_block` against numpy, with gradients from finite differences of each loss's formula."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.backends.cpu.kernels.gradients import FULL_SOFTMAX, LOGISTIC, SAMPLED_SOFTMAX
from w2v.backends.cpu.kernels.products import USES_BFLOAT16
from w2v.backends.cpu.kernels.simd import LANE_COUNT
from w2v.backends.cpu.kernels.tiles import ROW_ENTRY_DTYPE, TILE_OUTPUT_COUNT, broadcast_by_input
from w2v.backends.cpu.kernels.train_block import MAX_STEP_SIZE, Block, train_block

TOLERANCE = 0.03 if USES_BFLOAT16 else 0.002  # Relative to the largest update. bfloat16 has 8 significant bits.
BAND_MASK = tuple(tuple(abs(output - index) == 1 or None for index in range(4)) for output in range(4))


def compute_loss(scores, gradient_code, positive_weights, noise_weights):
    if gradient_code == LOGISTIC:
        return (positive_weights * np.logaddexp(0, -scores) + noise_weights * np.logaddexp(0, scores)).sum()
    normalizers = (np.exp(scores) * (noise_weights > 0)).sum(0) + np.exp(scores) * (gradient_code == SAMPLED_SOFTMAX)
    return (positive_weights * (np.log(normalizers) - scores)).sum()


def estimate_negative_gradients(scores, *loss_arguments):
    gradients = np.zeros_like(scores)
    for cell in np.ndindex(scores.shape):
        delta = np.zeros_like(scores)
        delta[cell] = 1e-5
        difference = compute_loss(scores - delta, *loss_arguments) - compute_loss(scores + delta, *loss_arguments)
        gradients[cell] = difference / 2e-5
    return gradients


def round_score_factors(matrix):
    """With bfloat16, round each pair of whole vectors in a row to 8 significant bits."""
    factors, length = matrix.astype(float), USES_BFLOAT16 * (matrix.shape[1] - matrix.shape[1] % (2 * LANE_COUNT))
    mantissas, exponents = np.frexp(factors[:, :length])
    factors[:, :length] = np.ldexp(np.round(256 * mantissas) / 256, exponents)
    return factors


@numba.njit
def run_train_block(block, inputs, input_scales, learning_rate, control_coefficient):
    scales = broadcast_by_input(input_scales, 0)
    return train_block(block, inputs, scales, 0, len(block.outputs), learning_rate, control_coefficient, True)


@pytest.mark.slow
@given(
    gradient_code=st.sampled_from([LOGISTIC, SAMPLED_SOFTMAX, FULL_SOFTMAX]),
    vectors_per_row=st.integers(1, 9),
    output_count=st.sampled_from([8, 16, 28]),
    learning_rate=st.sampled_from([0.01, 1.0]),
    control_coefficient=st.sampled_from([0.0, -0.15]),
    cell_mask=st.sampled_from([(), BAND_MASK]),
    seed=st.integers(0, 1000),
)
def test_update_matches_numerical_gradient(
    gradient_code, vectors_per_row, output_count, learning_rate, control_coefficient, cell_mask, seed
):
    rng, dim = np.random.default_rng(seed), vectors_per_row * LANE_COUNT
    matrix = rng.normal(0, 1.2 / dim**0.25, (17, dim)).astype(np.float32)
    input_rows, output_rows = rng.integers(0, 4, 4), rng.integers(4, 16, output_count)
    noise_mean_row = 16
    is_noise = np.arange(output_count)[:, None] >= output_count // 2
    positive_weights = rng.random((output_count, 4)) * (rng.random((output_count, 4)) < 0.7) * ~is_noise
    positive_weights[: len(cell_mask)] *= np.array(cell_mask, bool).reshape(-1, 4)
    noise_weights = is_noise * positive_weights.sum(0) / 2
    score_offsets = rng.normal(size=output_count)
    input_scales, output_scales = rng.uniform(0, 2, 4), rng.uniform(0, 2, output_count)

    initial = matrix.astype(float)
    factors = round_score_factors(matrix)
    scores = factors[output_rows] @ factors[input_rows].T + score_offsets[:, None]
    has_pairs = positive_weights.sum(0) > 0
    loss_arguments = scores[:, has_pairs], gradient_code, positive_weights[:, has_pairs], noise_weights[:, has_pairs]
    gradients = np.zeros_like(scores)
    gradients[:, has_pairs] = estimate_negative_gradients(*loss_arguments)
    clipped_rate = min(learning_rate, MAX_STEP_SIZE / np.abs(gradients).sum())
    control = control_coefficient * noise_weights
    input_gradients = (gradients - control).T @ initial[output_rows] + np.outer(control.sum(0), initial[noise_mean_row])
    expected = np.zeros_like(initial)
    np.add.at(expected, input_rows, clipped_rate * input_scales[:, None] * input_gradients)
    np.add.at(expected, output_rows, clipped_rate * output_scales[:, None] * (gradients @ initial[input_rows]))

    def get_addresses(rows):
        return tuple((matrix.ctypes.data + matrix.strides[0] * np.asarray(rows)).tolist())

    output_entries = zip(get_addresses(output_rows), score_offsets, output_scales, strict=True)
    block = Block(
        outputs=np.array(list(output_entries), ROW_ENTRY_DTYPE),
        positive_weights=positive_weights.astype(np.float32).ravel(),
        noise_weights=noise_weights.astype(np.float32).ravel(),
        scores=np.zeros(4 * output_count, np.float32),
        input_steps=np.zeros(4 * output_count, np.float32),
        output_steps=np.zeros(4 * output_count, np.float32),
        control_steps=np.zeros(LANE_COUNT, np.float32),
        prefetch_queue=np.array([2, 2, 0]),
        noise_mean=matrix[noise_mean_row],
        padding_outputs=np.zeros(TILE_OUTPUT_COUNT, ROW_ENTRY_DTYPE),
        row_bytes=matrix.strides[0],
        gradient_code=gradient_code,
        cell_mask=cell_mask,
    )
    loss = run_train_block(
        block,
        get_addresses(input_rows),
        input_scales.astype(np.float32),
        np.float32(learning_rate),
        control_coefficient,
    )
    assert loss == pytest.approx(compute_loss(*loss_arguments), rel=1e-3)
    assert matrix - initial == pytest.approx(expected, abs=TOLERANCE * np.abs(expected).max())
