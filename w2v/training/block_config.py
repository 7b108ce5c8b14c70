"""The pairs and the noise of one gradient step, for a back end's block size.

A pair at distance d has the weight (window - d + 1) / window, the expectation under word2vec's randomly reduced window.
A block does not visit all its distant context tokens. It visits a range that slides from block to block, and a token
that one block in n visits has n times the weight. This keeps the expectation, with less variance than word2vec and half
the arithmetic.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # Kernels import this module, so its run-time imports are part of their cache key.
    from w2v.settings import Settings

ROW_COUNT_MULTIPLE = 4  # Not the CPU's own tile size, so that every CPU trains the same blocks.
MAX_SPAN = 12  # Context tokens per step. Scores become stale within a step, so a wider window takes several.
MAX_BASKET_SPAN = 14  # The default window. Most baskets are shorter, and a second step would repeat the noise.
MIN_NOISE_COUNT = 4
MAX_NOISE_FACTOR = 4
NOISE_WORD_WEIGHT = 5  # Per input, at the standard settings: 6 pairs × 5 negatives on 6 words.
REFERENCE_TOKEN_COUNT, REFERENCE_DIM, REFERENCE_LEARNING_RATE = 50_000_000, 100, 0.025


class Window(NamedTuple):
    """A context window. Successive blocks cycle through its variants. Each part of a variant is one step."""

    start_offsets: NDArray[np.int64]
    """By variant and part: the offset of the first context token from the block's first token."""
    distance_weights: NDArray[np.float32]
    """By variant, part, context token and input: the pair's weight. Context tokens are padded by `pad_row_count`."""
    span: int
    """Context tokens per part."""


@dataclass(frozen=True)
class BlockConfig:
    """The windows and the noise for steps on `block_size` inputs."""

    block_size: int
    input_window: Window
    """The tokens that are averaged into each input."""
    target_window: Window
    """The tokens that each input predicts."""
    noise_count: int
    """Noise outputs per step, including padding."""
    noise_weights: NDArray[np.float32]
    """By output (targets first) and input: the noise weight per unit of the input's positive weight."""
    pairs_per_token: float
    """The mean positive weight of an input. For items, that of an input away from the ends of its line."""

    @property
    def part_count(self) -> int:
        """The number of steps per block."""
        return self.target_window.start_offsets.shape[1]


def _get_pairs_per_token(window: Window, line_length: float) -> float:
    """Return the mean positive weight of an input, in lines of `line_length` tokens."""
    variant_count, _, row_count, block_size = window.distance_weights.shape
    distances = window.start_offsets[..., None, None] + np.arange(row_count)[:, None] - np.arange(block_size)
    in_line_fractions = np.maximum(0, 1 - abs(distances) / max(2, line_length))
    return float((window.distance_weights * in_line_fractions).sum()) / variant_count / block_size


def pad_row_count(row_count: int) -> int:
    """Return `row_count` rounded up to a multiple of `ROW_COUNT_MULTIPLE`."""
    return -(-row_count // ROW_COUNT_MULTIPLE) * ROW_COUNT_MULTIPLE


def make_window(
    left_size: int,
    right_size: int,
    block_size: int,
    *,
    uniform: bool = False,
    sparse: bool = False,
    max_span: int | None = None,
) -> Window:
    """Return the window of `left_size` tokens before and `right_size` tokens after each of `block_size` inputs.

    The sizes are equal, or one is 0. If both are 0, the window is the token itself. A `uniform` window gives every
    distance the weight 1. A `sparse` window visits fewer tokens per block, which does not reduce the quality of CBOW or
    hierarchical softmax. A window of more than `max_span` tokens is split into parts.
    """
    max_distance = max(left_size, right_size)
    distances = np.arange(-left_size, block_size + right_size)[:, None] - np.arange(block_size)
    is_pair = (-left_size <= distances) & (distances <= right_size) & ((distances != 0) | (max_distance == 0))
    weights = is_pair * (1.0 if uniform or not max_distance else (max_distance + 1 - abs(distances)) / max_distance)

    slide_length = min(3 * (max_distance + 1) // 2, 2 * max_distance - 1) if sparse else max_distance
    variant_count = slide_length if left_size and right_size and not uniform else 1
    variant_length = len(weights) - variant_count + 1
    visit_probabilities = np.convolve(np.ones(variant_count), np.ones(variant_length)) / variant_count
    weights /= visit_probabilities[:, None]
    part_count = -(-variant_length // (max_span or variant_length))
    span = -(-variant_length // part_count)
    distance_weights = np.zeros((variant_count, part_count, pad_row_count(span), block_size), np.float32)
    for variant, part in np.ndindex(variant_count, part_count):
        part_weights = weights[variant : variant + variant_length][part * span : (part + 1) * span]
        distance_weights[variant, part, : len(part_weights)] = part_weights
    return Window(np.arange(variant_count)[:, None] + span * np.arange(part_count) - left_size, distance_weights, span)


def _make_windows(settings: Settings, block_size: int) -> tuple[Window, Window]:
    """Return the input and target windows. Skip-gram predicts the context from the token, and CBOW the reverse."""
    size, outputs, uniform = settings.window, settings.loss_spec.outputs, not settings.input_traits.is_ordered
    reverse_size = size if settings.direction == "both" else 0
    identity = make_window(0, 0, block_size)
    if settings.arch == "cbow":
        return make_window(size, reverse_size, block_size, uniform=uniform, sparse=True), identity
    sparse, max_span = outputs == "tree", None if outputs == "all" else MAX_BASKET_SPAN if uniform else MAX_SPAN
    return identity, make_window(reverse_size, size, block_size, uniform=uniform, sparse=sparse, max_span=max_span)


def _get_min_noise_count(settings: Settings, pairs_per_step: float, total_token_count: int) -> int:
    """Return the number of noise words that a step must sample.

    `settings.negatives` is a weight, which is divided among a few shared noise words; more weight needs more words. So
    does a high learning rate, which retains more sampling variance in the vectors. So does a short run, which has fewer
    steps to average over and can afford the time, unless its vectors are long. A step with little weight, as with a
    window of 1, one negative or short lines, needs only enough words to keep each one's weight at the standard value.
    """
    weight_per_step = settings.negatives * pairs_per_step
    learning_rate_factor = max(1, settings.lr / REFERENCE_LEARNING_RATE) ** 1.3
    relative_cost = total_token_count / REFERENCE_TOKEN_COUNT * max(1, settings.dim / REFERENCE_DIM)
    factor = min(learning_rate_factor * max(1, 1 / relative_cost) ** 0.5, MAX_NOISE_FACTOR)
    light_step_count = max(2, weight_per_step / NOISE_WORD_WEIGHT) * factor**2
    return math.ceil(round(min(max(math.sqrt(weight_per_step), MIN_NOISE_COUNT) * factor, light_step_count), 1))


def make_block_config(
    settings: Settings, vocabulary_size: int, total_token_count: int, block_size: int, line_length: float = math.inf
) -> BlockConfig:
    """Return the configuration for steps on `block_size` inputs, in a run of `total_token_count` over all epochs.

    `line_length` is the mean number of tokens in a line of the corpus.
    """
    input_window, target_window = _make_windows(settings, block_size)
    pairs_per_token, max_pairs = (_get_pairs_per_token(target_window, length) for length in (line_length, math.inf))
    span, noise_count, weighted_noise_count, noise_weight = target_window.span, 0, 0, 1.0
    if settings.loss_spec.outputs == "sampled":
        # A softmax also estimates its normalizer from the noise, so short lines do not reduce the words that it needs.
        pair_weight = pairs_per_token if settings.loss_spec.gradient == "logistic" else max_pairs
        pairs_per_step = pair_weight / target_window.start_offsets.shape[1]
        noise_count = pad_row_count(span + _get_min_noise_count(settings, pairs_per_step, total_token_count)) - span
        weighted_noise_count, noise_weight = noise_count, settings.negatives / noise_count
    elif settings.loss_spec.outputs == "all":
        noise_count, weighted_noise_count = pad_row_count(span + vocabulary_size) - span, vocabulary_size
    noise_weights = np.zeros((span + noise_count, block_size), np.float32)
    noise_weights[span : span + weighted_noise_count] = noise_weight
    if settings.input_traits.has_items:  # Their default learning rates already depend on the kind of input.
        pairs_per_token = max_pairs
    return BlockConfig(block_size, input_window, target_window, noise_count, noise_weights, pairs_per_token)
