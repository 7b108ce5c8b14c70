"""The losses, as functions that replace a block's scores in place with negative gradients.

In the formulas, z is a cell's score, p its weight as a positive pair, n its weight as noise, and g = -∂loss/∂z.
`tile_starts` holds the index of each tile's first cell. A function returns the loss, spread over the lanes of a vector,
or 0 unless `compute_loss` is set.
"""

from w2v.backends.cpu.kernels.simd import (
    Float32Array,
    Vector,
    load_vector,
    select_equal,
    simd_abs,
    simd_exp,
    simd_log,
    simd_max,
    splat,
    store_vector,
)
from w2v.backends.cpu.kernels.tiles import max_over_outputs, sum_over_outputs
from w2v.jit.compiler import inline_function

LOGISTIC, SAMPLED_SOFTMAX, FULL_SOFTMAX = range(3)
GRADIENT_CODES = {"logistic": LOGISTIC, "sampled_softmax": SAMPLED_SOFTMAX, "softmax": FULL_SOFTMAX}
"""The code for each `LossSpec.gradient`."""


@inline_function
def compute_logistic_gradients(
    scores: Float32Array,
    positive_weights: Float32Array,
    noise_weights: Float32Array,
    tile_starts: range,
    compute_loss: bool,
) -> Vector:
    """Apply the binary logistic loss of negative sampling, NCE and hierarchical softmax to `scores`.

    loss = p softplus(-z) + n softplus(z) = (p + n) softplus(z) - p z
    g    = p - (p + n) sigmoid(z)
    """
    loss, zero, one = splat(0), splat(0), splat(1)
    for cell in tile_starts:
        z, positive = load_vector(scores, cell), load_vector(positive_weights, cell)
        total_weight = positive + load_vector(noise_weights, cell)
        store_vector(scores, cell, positive - total_weight / (one + simd_exp(zero - z)))
        if compute_loss:  # softplus(z) = max(z, 0) + log(1 + exp(-|z|)), which cannot overflow.
            loss += total_weight * (simd_max(z, zero) + simd_log(one + simd_exp(zero - simd_abs(z)))) - positive * z
    return loss


@inline_function
def compute_softmax_gradients(
    scores: Float32Array,
    positive_weights: Float32Array,
    noise_weights: Float32Array,
    tile_starts: range,
    is_sampled: bool,
    compute_loss: bool,
) -> Vector:
    """Apply the softmax loss to `scores`: each positive cell is normalized against its input's noise cells.

    For one input, with m = 1 if n ≠ 0 and 0 otherwise, and s = 1 if `is_sampled` and 0 otherwise:

    Z_j  = Σ_k m_k exp(z_k) + s exp(z_j)
    loss = Σ_j p_j (log Z_j - z_j)
    g_j  = p_j - exp(z_j) (s p_j / Z_j + m_j Σ_k p_k / Z_k)

    In the full softmax the noise is the whole vocabulary, so the sum already includes the positive word.
    """
    zero, one, self_weight = splat(0), splat(1), splat(is_sampled)
    max_logit = splat(-1e30)  # Subtracted from every z, so that exp(z) cannot overflow.
    for cell in tile_starts:
        max_logit = simd_max(load_vector(scores, cell), max_logit)
    max_logit, noise_exp_sum = max_over_outputs(max_logit), splat(1e-30)
    for cell in tile_starts:  # Σ m exp(z)
        noise_mask = one - select_equal(load_vector(noise_weights, cell), zero, one)
        noise_exp_sum += noise_mask * simd_exp(load_vector(scores, cell) - max_logit)
    noise_exp_sum, noise_gradient_scale, loss = sum_over_outputs(noise_exp_sum), zero, zero
    for cell in tile_starts:  # Σ p / Z
        z, positive = load_vector(scores, cell) - max_logit, load_vector(positive_weights, cell)
        normalizer = noise_exp_sum + self_weight * simd_exp(z)
        noise_gradient_scale += positive / normalizer
        if compute_loss:
            loss += positive * (simd_log(normalizer) - z)
    noise_gradient_scale = sum_over_outputs(noise_gradient_scale)
    for cell in tile_starts:  # g
        exp_z, positive = simd_exp(load_vector(scores, cell) - max_logit), load_vector(positive_weights, cell)
        noise_term = (one - select_equal(load_vector(noise_weights, cell), zero, one)) * noise_gradient_scale
        self_term = positive * self_weight / (noise_exp_sum + self_weight * exp_z)
        store_vector(scores, cell, positive - exp_z * (self_term + noise_term))
    return loss
