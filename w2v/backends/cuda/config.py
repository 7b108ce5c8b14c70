"""The shape of a run's steps on the GPU: tiles, pair weights, concurrency and per-row learning rates."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.id_stream import ID_MASK, IdStream
from w2v.model.arrays import Float32Array, Float64Array, Int32Array
from w2v.training.block_config import Window
from w2v.training.objective import compute_word_weights
from w2v.training.task import TrainingTask

TILE_SIZE = 64  # Tokens per step.
NOISE_COUNT = 32  # Noise words per step.
MAX_CHUNK_SIZE = 64  # Columns per matrix product.
DIM_MULTIPLE = 16  # The smallest tensor-core product.
BLOCK_SIZE = 4  # The CPU's, so that a `TrainingTask` has the CPU's noise count, which the tiles then match per token.
CPU_TOKENS_PER_NOISE_SET = 16
PROGRAMS_PER_MULTIPROCESSOR = 2  # As many as its registers hold.
MIN_ROUND_COUNT = 10_000  # Sequential steps per run. A short run has fewer concurrent programs, to reach this.
MAX_CONCURRENT_STEP = 0.5  # A row's learning rate times the weight of its pairs in all concurrent steps.
FREQUENCY_SAMPLE_SIZE = 1 << 16
IS_SOFTMAX_BY_GRADIENT = {"logistic": False, "sampled_softmax": True}  # The gradients that the kernel implements.
MAX_CENTER_STEP = {"skipgram": 0.5, "cbow": 0.125}  # The learning rate times the sum of one center's |gradients|.
MAX_JOB_TOKENS = 1 << 22
MAX_JOB_COLUMNS = 1 << 15  # Columns times sequential steps, so that Ctrl-C and progress are responsive.
MAX_MARGIN_FACTOR = 256  # Without a limit, extreme subsampling would copy the whole line for each segment.


def get_padded_dim(dim: int) -> int:
    """Return the number of floats in a matrix row for vectors of dimension `dim`."""
    return -(-dim // DIM_MULTIPLE) * DIM_MULTIPLE


def compute_mean_weights(window: Window, max_distance: int) -> Float64Array:
    """Return the mean weight in `window` of a pair at each distance from `-max_distance` to `max_distance`."""
    variant_count, _, row_count, block_size = window.distance_weights.shape
    distances = window.start_offsets[:, :, None, None] + np.arange(row_count)[:, None] - np.arange(block_size)
    sums = np.bincount(distances.ravel() + max_distance, window.distance_weights.ravel(), 2 * max_distance + 1)
    return sums / (variant_count * block_size)


@dataclass(frozen=True)
class TileConfig:
    """The inputs of `kernels.train_tiles` that are constant during a run, and the job sizes that suit them."""

    constants: dict[str, int]
    """The kernel's compile-time constants."""
    tile_stride: int
    """Centers per tile. CBOW reserves rows of the tile for their context."""
    target_offsets: Int32Array
    """By part: the index of the first target minus that of the first center."""
    target_weights: NDArray[np.float16]
    """By part, center and target: the pair's weight."""
    context_offset: int
    context_tile_count: int
    """CBOW: the index of the first context token minus that of the first center, and the tiles from there on."""
    context_weights: Float32Array
    """CBOW: a token's weight in a bag, by its distance from the center. Distance 0 is in the middle."""
    max_center_step: float
    """`MAX_CENTER_STEP` for one of the CPU's steps, divided among the parts that replace it."""
    program_count: int
    rate_scales: Float32Array
    margin: int
    """Tokens of context to copy on each side of a segment, before subsampling."""
    max_job_tokens: int

    @property
    def part_count(self) -> int:
        """The number of steps per tile of centers."""
        return len(self.target_offsets)


def make_tile_config(task: TrainingTask, id_stream: IdStream, multiprocessor_count: int) -> TileConfig:
    """Return the configuration for training `task` on `id_stream`, on a GPU with `multiprocessor_count`."""
    settings, block_config, kept_fraction = task.settings, task.block_config, task.objective.kept_fraction
    is_cbow, padded_dim = settings.arch == "cbow", get_padded_dim(settings.dim)
    max_distance = settings.window + 2 * TILE_SIZE
    distances = np.arange(-max_distance, max_distance + 1)
    context_weights = compute_mean_weights(block_config.input_window, max_distance)
    target_weights = compute_mean_weights(block_config.target_window, max_distance)
    context_distances, target_distances = distances[context_weights > 0], distances[target_weights > 0]
    context_span, target_span = int(np.ptp(context_distances)), int(np.ptp(target_distances))
    tile_stride = TILE_SIZE - context_span if context_span <= TILE_SIZE // 2 else TILE_SIZE

    # The parts spread evenly over the window. Each draws its own noise, about as much per token as the CPU's blocks.
    noise_per_token = block_config.noise_count * block_config.part_count / CPU_TOKENS_PER_NOISE_SET
    part_count = max(1, round(noise_per_token * TILE_SIZE / NOISE_COUNT), math.ceil(2 * target_span / TILE_SIZE))
    offsets = np.rint(target_distances[0] + (np.arange(part_count) + 0.5) * target_span / part_count).astype(np.int32)
    # A step sees only the pairs inside its two tiles. Dividing by the expected visits keeps each distance's weight.
    expected_visits = np.maximum(0, 1 - abs(distances[:, None] - offsets) / TILE_SIZE).sum(1)
    cell_distances = offsets[:, None, None] + np.arange(TILE_SIZE) - np.arange(TILE_SIZE)[:, None]
    cell_weights = target_weights[cell_distances + max_distance] / expected_visits[cell_distances + max_distance]

    tokens_per_step = tile_stride / part_count
    step_count = task.total_tokens * kept_fraction / tokens_per_step
    program_count = int(np.clip(step_count / MIN_ROUND_COUNT, 1, PROGRAMS_PER_MULTIPROCESSOR * multiprocessor_count))
    concurrent_pairs = program_count * tokens_per_step * target_weights.sum()
    rounds_per_job = MAX_JOB_COLUMNS / max(128, padded_dim) / (4 if settings.subwords else 1)
    margin = math.ceil(settings.window * min(MAX_MARGIN_FACTOR, 2 / kept_fraction))
    return TileConfig(
        constants={
            "DIM": padded_dim,
            "CHUNK": min(MAX_CHUNK_SIZE, 1 << (padded_dim - 1).bit_length()),
            "TILE": TILE_SIZE,
            "NOISE": NOISE_COUNT,
            "IS_SOFTMAX": IS_SOFTMAX_BY_GRADIENT[settings.loss_spec.gradient],
            "IS_CBOW": is_cbow,
            "HAS_SUBWORDS": task.layout.has_ngrams,
            "HAS_WEIGHTS": id_stream.weights is not None,
            "IS_SEEDED": settings.seed is not None,
        },
        tile_stride=tile_stride,
        target_offsets=offsets,
        target_weights=cell_weights.astype(np.float16),
        context_offset=int(context_distances[0]),
        context_tile_count=-(-(tile_stride + context_span) // TILE_SIZE),
        context_weights=context_weights.astype(np.float32),
        max_center_step=MAX_CENTER_STEP[settings.arch] * block_config.part_count / part_count,
        program_count=program_count,
        rate_scales=_limit_rate_scales(task, id_stream, concurrent_pairs * context_weights.sum(), concurrent_pairs),
        margin=margin if settings.input_traits.is_ordered else 0,
        max_job_tokens=math.ceil(min(MAX_JOB_TOKENS, rounds_per_job * program_count * tokens_per_step / kept_fraction)),
    )


def _limit_rate_scales(
    task: TrainingTask, id_stream: IdStream, input_weight: float, output_weight: float
) -> Float32Array:
    """Return the learning rate multipliers, given the total weights of the concurrent input and output updates.

    Concurrent steps read the same stale row and make the same correction, so the sum would overshoot for a frequent
    row. A lower rate for that row prevents this, and does not change the optimum.
    """
    layout, settings = task.layout, task.settings
    frequencies = _estimate_word_frequencies(task, id_stream)
    noise_weights = compute_word_weights(task.vocabulary.counts, settings.noise_exponent)
    noise_frequencies = noise_weights * (frequencies.sum() / noise_weights.sum())
    row_weights = layout.sum_by_input_row(frequencies) * input_weight
    row_weights[layout.output_rows] = np.maximum(frequencies, noise_frequencies) * output_weight
    max_scales = MAX_CONCURRENT_STEP / np.maximum(settings.lr * row_weights, 1e-9)
    return np.minimum(task.learning_rate_scales, max_scales).astype(np.float32)


def _estimate_word_frequencies(task: TrainingTask, id_stream: IdStream) -> Float64Array:
    """Return each word's fraction of the kept tokens, times the event weights of its pairs.

    They are sampled from `id_stream`, because the vocabulary's counts omit weights and include an --init model's.
    """
    indices = np.random.default_rng(0).integers(len(id_stream), size=FREQUENCY_SAMPLE_SIZE)
    words = id_stream.ids[indices] & ID_MASK
    weights = np.exp(task.objective.log_keep_probabilities[words], dtype=np.float64)
    weights /= weights.sum()
    if id_stream.weights is not None:
        event_weights = id_stream.weights[indices]
        weights *= event_weights * (weights @ event_weights)
    id_stream.release_pages()
    return np.bincount(words, weights, task.layout.vocabulary_size).astype(np.float64)
