"""The inputs of the CPU kernels that are constant during a run, and the sizes derived from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from w2v.backends.cpu.kernels.gradients import GRADIENT_CODES
from w2v.backends.cpu.kernels.ragged_rows import RaggedRows
from w2v.backends.cpu.kernels.simd import LANE_COUNT
from w2v.backends.cpu.kernels.tree_paths import write_paths
from w2v.corpus.id_stream import IdStream
from w2v.model.arrays import Float32Array
from w2v.settings import Settings
from w2v.training.alias_table import UINT32_MAX
from w2v.training.block_config import BlockConfig
from w2v.training.objective import Objective
from w2v.training.row_layout import RowLayout
from w2v.training.schedule import Schedule
from w2v.training.task import TrainingTask

MAX_JOB_TOKENS = 1 << 18
MAX_JOB_OPERATIONS = 1 << 30  # Multiply-adds in the scores: well under 100 ms, so Ctrl-C and progress are responsive.
MAX_BAG_SYNC_INTERVAL = 8
MAX_CACHED_BAG_COUPLING = 2.5e-4  # Overlap × learning rate. English 3-6-grams have 1e-4, and 3e-3 can diverge.
PREFETCH_TOKENS = 16  # Tokens beyond a block's window whose rows are prefetched while the block trains.


def get_padded_dim(dim: int) -> int:
    """Return `dim` rounded up to whole SIMD vectors."""
    return -(-dim // LANE_COUNT) * LANE_COUNT


@dataclass(frozen=True)
class KernelConfig:
    """The part of a `TrainingTask` that jobs need. It omits the words and the --init model, so it pickles compactly."""

    objective: Objective
    block_config: BlockConfig
    layout: RowLayout
    learning_rate_scales: Float32Array

    @classmethod
    def from_task(cls, task: TrainingTask) -> Self:
        """Return the configuration of `task`, sharing its arrays."""
        return cls(task.objective, task.block_config, task.layout, task.learning_rate_scales)

    @property
    def settings(self) -> Settings:
        """The settings, with the corpus-dependent defaults applied."""
        return self.objective.settings

    @property
    def gradient_code(self) -> int:
        """The kernels' constant for the loss's gradient."""
        return GRADIENT_CODES[self.objective.loss_spec.gradient]

    @property
    def padded_dim(self) -> int:
        """Floats per matrix row."""
        return get_padded_dim(self.layout.dim)

    @property
    def margin(self) -> int:
        """Padding tokens at each end of a `TokenBatch`, which keep windows and prefetches in bounds."""
        return self.settings.window + self.block_config.part_count + PREFETCH_TOKENS

    @cached_property
    def keep_thresholds(self) -> NDArray[np.uint32]:
        """The objective's thresholds, cut after the first of the rare words that are always kept, to stay cached."""
        thresholds = self.objective.keep_thresholds
        return thresholds[: np.flatnonzero(thresholds < UINT32_MAX).max(initial=0) + 2]

    @cached_property
    def word_bags(self) -> RaggedRows:
        """Each word's input rows, and then an empty list."""
        return RaggedRows.from_arrays(np.pad(self.layout.bag_starts, (0, 1), "edge"), self.layout.bag_rows)

    @cached_property
    def bag_sync_interval(self) -> int:
        """The uses of a cached subword mean between two updates of its bag, or 1 if no mean may be cached.

        Delayed updates overshoot if many correct the same error: those of lock-free threads, and those of words with
        common n-grams.
        """
        settings, frequencies = self.settings, self.layout.sum_by_input_row(self.objective.unigram)
        # The fraction of a step on one token's mean that reaches the mean of a random other token.
        overlap = (frequencies**2 * self.learning_rate_scales).sum() / frequencies.sum()
        if settings.arch == "cbow" or overlap * settings.lr > MAX_CACHED_BAG_COUPLING:  # CBOW skips some tokens.
            return 1
        lock_free_thread_count = settings.thread_count if settings.seed is None and not settings.ray else 1
        return max(1, min(MAX_BAG_SYNC_INTERVAL, 2 * MAX_BAG_SYNC_INTERVAL // lock_free_thread_count))

    @cached_property
    def word_paths(self) -> RaggedRows | None:
        """Each word's path codes, for a hierarchical softmax."""
        tree, depths = self.objective.tree, self.objective.depths
        if tree is None or depths is None:
            return None
        starts = np.concatenate([[0], np.cumsum(depths)])
        path_codes = np.empty(starts[-1], np.int32)
        write_paths(tree, starts, path_codes)
        return RaggedRows.from_arrays(starts, path_codes)

    def get_max_job_tokens(self, job_length_factor: float = 1) -> int:
        """Return the length limit of a job, multiplied by `job_length_factor`.

        Job boundaries determine the random draws, so a change here changes seeded models.
        """
        objective, block = self.objective, self.block_config
        mean_depth = 1 if objective.depths is None else float(objective.depths @ objective.unigram)
        output_count = block.target_window.span * mean_depth + block.noise_count
        dot_products_per_token = (
            objective.kept_fraction
            * (block.part_count * output_count + block.input_window.span)
            * (4 if self.settings.subwords else 1)
        )
        job_tokens = min(MAX_JOB_TOKENS, MAX_JOB_OPERATIONS / (dot_products_per_token * self.padded_dim))
        return max(1, int(job_length_factor * job_tokens))

    def create_schedule(self, epoch_tokens: int, seed: int, id_stream: IdStream | None = None) -> Schedule:
        """Return the `Schedule` for `epoch_tokens` and `seed`. Only unordered input needs `id_stream`."""
        return Schedule(epoch_tokens, self.settings, seed, self.get_max_job_tokens(), id_stream)
