"""The first half of a job: make all its random draws, and list the matrix rows that it will train."""

import math
from dataclasses import dataclass

import numpy as np

from w2v.backends.cpu.config import KernelConfig
from w2v.backends.cpu.kernels.bag_cache import assign_cache_slots
from w2v.backends.cpu.kernels.gradients import SAMPLED_SOFTMAX
from w2v.backends.cpu.kernels.noise_sampling import sample_noise
from w2v.backends.cpu.kernels.row_operations import CACHE_LINE_BYTES
from w2v.backends.cpu.kernels.simd import LANE_COUNT
from w2v.backends.cpu.kernels.splitmix import SPLITMIX_INCREMENT
from w2v.backends.cpu.kernels.subsampling import TokenBatch, drop_single_tokens, shuffle_lines, subsample_segments
from w2v.backends.cpu.kernels.tiles import BLOCK_SIZE
from w2v.backends.cpu.kernels.train_batch import NOISE_PADDING
from w2v.backends.cpu.kernels.tree_paths import SHARED_LEVEL_COUNT, TreePaths
from w2v.corpus.id_stream import IdStream
from w2v.model.arrays import Float32Array, Int32Array, Int64Array
from w2v.training.schedule import Job

NOISE_REUSE_BLOCKS = 4  # Consecutive blocks that share noise samples, whose rows are then loaded from memory once.
SHORT_LINE_TOKENS = 4  # Below this mean length, enough tokens have no pair to repay a pass that removes them.
NO_WEIGHTS = np.frombuffer(b"", np.float32)  # Read-only like mapped weights, so one compiled signature serves both.


@dataclass(frozen=True)
class BagPlan:
    """The `starts` and `slots` of a job's `SubwordBags`."""

    starts: Int64Array
    slots: Int32Array
    slot_count: int


@dataclass(frozen=True)
class Plan:
    """A job after subsampling and noise sampling. It does not depend on the matrix."""

    batch: TokenBatch
    rows: tuple[Int32Array, Int32Array, Int32Array]
    """The input, target and noise rows of the matrix, each in order of use."""
    bags: BagPlan | None
    paths: TreePaths | None
    variant_index: int
    """Selects the window variant of the first block."""
    learning_rates: tuple[float, float]


def allocate_aligned(*shape: int) -> Float32Array:
    """Return zeros of `shape` that start on a cache line."""
    size = math.prod(shape)
    buffer = np.zeros(size + CACHE_LINE_BYTES // 4, np.float32)
    return buffer[-buffer.ctypes.data % CACHE_LINE_BYTES // 4 :][:size].reshape(shape)


def allocate_cells(row_count: int) -> Float32Array:
    """Return a zero for each of `row_count` rows and each input of a block, plus one SIMD vector of padding."""
    return allocate_aligned(row_count * BLOCK_SIZE + LANE_COUNT)


def plan_job(config: KernelConfig, id_stream: IdStream, job: Job) -> Plan:
    """Return the plan of `job`, whose segments are in `id_stream`. It is deterministic and thread-safe."""
    generator = np.random.default_rng([int(job.random_state), job.start_token])
    shuffle_state, variant_bits = generator.integers(2**63, size=2, dtype=np.uint64)
    batch = _build_batch(config, id_stream, job, shuffle_state)
    word_ids, paths = batch.word_ids, _build_paths(config, batch.word_ids)
    bags, input_rows = _build_bags(config, word_ids) if config.layout.has_ngrams else (None, 2 * word_ids)
    target_rows = paths.path_codes | 1 if paths else 2 * word_ids + 1
    noise_rows = 2 * _draw_noise_ids(config, job, len(word_ids) - 2 * config.margin) + 1
    rows = input_rows, target_rows, noise_rows
    return Plan(batch, rows, bags, paths, int(variant_bits) // 2, job.learning_rates)


def _build_batch(config: KernelConfig, id_stream: IdStream, job: Job, shuffle_state: np.uint64) -> TokenBatch:
    settings, margin = config.settings, config.margin
    capacity = job.token_count + 2 * settings.window * len(job.segments) + 2 * margin + BLOCK_SIZE
    batch = TokenBatch(
        np.empty(capacity, np.int32), np.empty(capacity, np.float32), *np.ones((2, capacity), np.float32)
    )
    event_weights = NO_WEIGHTS if id_stream.weights is None else id_stream.weights
    # A partial stream omits ids. Advancing the random state past them keeps the same tokens as the whole stream would.
    missing_counts = id_stream.count_missing_before(job.segments[:, 0])
    segments = job.segments - missing_counts[:, None]
    random_states = job.random_state + missing_counts.astype(np.uint64) * SPLITMIX_INCREMENT
    tokens_end = subsample_segments(
        id_stream.ids, event_weights, segments, config.keep_thresholds, random_states, settings.window, batch, margin
    )
    if tokens_end > margin and tokens_end - margin < SHORT_LINE_TOKENS * batch.line_ids[tokens_end - 1]:
        tokens_end = margin + drop_single_tokens(TokenBatch._make(column[margin:tokens_end] for column in batch))
    if not settings.input_traits.is_ordered:
        shuffle_lines(TokenBatch._make(column[margin:tokens_end] for column in batch), shuffle_state)
    padded_end = tokens_end + BLOCK_SIZE - (tokens_end - margin) % BLOCK_SIZE + margin
    for column in batch:
        column[:margin] = column[tokens_end:padded_end] = 0
    if settings.arch == "cbow":  # The center word is also the target, and its weight must count only once.
        batch.context_weights.fill(1)
    return TokenBatch._make(column[:padded_end] for column in batch)


def _draw_noise_ids(config: KernelConfig, job: Job, token_count: int) -> Int32Array:
    objective, ids_per_block = config.objective, config.block_config.noise_count * config.block_config.part_count
    if objective.loss_spec.outputs == "all":  # Every block uses the whole vocabulary.
        return np.arange(ids_per_block + NOISE_PADDING, dtype=np.int32) % config.layout.vocabulary_size
    noise_set_count = -(-token_count // (BLOCK_SIZE * NOISE_REUSE_BLOCKS))
    noise_ids = np.zeros(noise_set_count * ids_per_block + NOISE_PADDING, np.int32)
    if objective.alias_table is not None:
        # The job continues the sequence about where the previous one stopped.
        draws_per_token = objective.kept_fraction * ids_per_block / (BLOCK_SIZE * NOISE_REUSE_BLOCKS)
        first_index = np.uint64(int(job.random_state) // 2 + int(job.start_token * draws_per_token))
        # A sampled softmax normalizes within a set, so it converges only if a set's words are independent.
        sample_noise(objective.alias_table, first_index, config.gradient_code == SAMPLED_SOFTMAX, noise_ids)
    return noise_ids


def _build_bags(config: KernelConfig, word_ids: Int32Array) -> tuple[BagPlan, Int32Array]:
    """Return the subword bags of `word_ids`, and the list of their rows."""
    bag_ids, slots, slot_count = word_ids.copy(), np.full_like(word_ids, -1), 0
    if (interval := config.bag_sync_interval) > 1:
        empty_bag_id, trained = config.layout.vocabulary_size, slice(config.margin, -config.margin)
        slot_count = assign_cache_slots(word_ids[trained], interval, empty_bag_id, slots[trained], bag_ids[trained])
    starts, rows = config.word_bags.concatenate_lists(bag_ids)
    return BagPlan(starts, slots, slot_count), rows


def _build_paths(config: KernelConfig, word_ids: Int32Array) -> TreePaths | None:
    if config.word_paths is None:
        return None
    starts, path_codes = config.word_paths.concatenate_lists(word_ids)
    pair_weights = allocate_cells(config.block_config.target_window.distance_weights.shape[2])
    return TreePaths(starts, path_codes, pair_weights, np.zeros(1 << SHARED_LEVEL_COUNT, np.int64))
