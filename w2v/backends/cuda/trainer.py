"""Streams jobs to the GPU and launches their kernels.

Threads copy the next jobs to the GPU while it trains, so its memory holds the matrix and a few jobs, never the corpus.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from w2v.backends.cuda.config import NOISE_COUNT, make_tile_config
from w2v.backends.cuda.staging import gather_segments, shuffle_baskets
from w2v.corpus.id_stream import IdStream
from w2v.model.arrays import Float32Array
from w2v.training.backend import Report
from w2v.training.schedule import MAX_SEGMENT_TOKENS, Job, Schedule
from w2v.training.task import TrainingTask

if TYPE_CHECKING:
    from w2v.backends.cuda.device import Argument, Device, DeviceArray

BUFFER_COUNT = 5  # Two jobs are on the GPU's queue while the others are copied.
MIN_REPORT_COUNT = 16  # Per run.
TOKENS_PER_PROGRAM = 2048  # In the kernels that subsample tokens and draw noise.
ROWS_PER_PROGRAM = 32  # In the kernel that merges a round.
ALL_ROUNDS = 1 << 30
NO_WEIGHTS = np.frombuffer(b"", np.float32)  # Read-only like a stream's weights, so numba compiles one signature.


class _JobBuffer(NamedTuple):
    """The memory of one job in flight."""

    host_ids: NDArray[np.uint32]
    host_weights: Float32Array
    ids: DeviceArray
    weights: DeviceArray
    loss_sums: DeviceArray


class _StagedJob(NamedTuple):
    """A job whose `raw_count` tokens are in `buffer` on the GPU, not yet subsampled."""

    job: Job
    buffer: _JobBuffer
    raw_count: int
    generator: np.random.Generator


class CudaTrainer:
    """A `Trainer` for `task` and `id_stream` on `device`. It starts from `matrix`; `seed` determines the schedule."""

    def __init__(
        self, device: Device, task: TrainingTask, id_stream: IdStream, matrix: Float32Array, seed: int
    ) -> None:
        settings, layout, objective = task.settings, task.layout, task.objective
        has_weights, is_seeded = id_stream.weights is not None, settings.seed is not None
        self._device, self._settings, self._id_stream, self._host_matrix = device, settings, id_stream, matrix
        self._config = config = make_tile_config(task, id_stream, device.multiprocessor_count)
        self._schedule = Schedule(task.epoch_tokens, settings, seed, MAX_SEGMENT_TOKENS, id_stream)
        self._job_count = self._schedule.get_job_count(config.max_job_tokens, 1, MIN_REPORT_COUNT)

        self._matrix = self._copy_to_device(matrix, np.float32)
        self._pending = (
            device.allocate(matrix.size * is_seeded, np.int32),
            device.allocate(len(matrix) * is_seeded, np.int8),
        )
        self._keep_thresholds = self._copy_to_device(objective.keep_thresholds, np.uint32)
        self._noise_distribution = self._copy_to_device(objective.alias_table, np.uint32), layout.vocabulary_size
        self._run_arguments = (
            self._copy_to_device(config.rate_scales, np.float32),
            self._copy_to_device(layout.bag_starts, np.int64),
            self._copy_to_device(layout.bag_rows, np.int32),
            self._copy_to_device(objective.score_offsets, np.float32),
            self._copy_to_device(config.target_weights, np.float16),
            self._copy_to_device(config.target_offsets, np.int32),
            self._copy_to_device(config.context_weights, np.float32),
            *(len(config.context_weights) // 2, config.context_offset, config.context_tile_count),
            *(config.part_count, config.tile_stride, float(settings.negatives), config.max_center_step),
        )

        capacity = self._schedule.get_max_job_length(self._job_count, 2 * config.margin)
        weight_capacity = capacity * has_weights
        self._buffers = [
            _JobBuffer(
                device.allocate_pinned(capacity, np.uint32),
                device.allocate_pinned(weight_capacity, np.float32),
                device.allocate(capacity, np.uint32),
                device.allocate(weight_capacity, np.float32),
                device.allocate(2 * config.program_count, np.float32),
            )
            for _ in range(BUFFER_COUNT)
        ]
        self._block_counts = device.allocate(_count_programs(capacity), np.int64)
        self._noise_ids = device.allocate(self._count_steps(capacity) * NOISE_COUNT + TOKENS_PER_PROGRAM, np.int32)
        self._tokens = (
            device.allocate(capacity, np.uint32),
            device.allocate(capacity, np.int32),
            device.allocate(weight_capacity, np.float32),
            device.allocate(1, np.int32),
        )
        """The ids, line numbers, weights and number of the current job's kept tokens."""
        self._pool = ThreadPoolExecutor(min(BUFFER_COUNT, settings.thread_count), initializer=device.bind_thread)

    def _copy_to_device(self, values: Any, dtype: DTypeLike) -> DeviceArray:
        array = self._device.allocate(values.size, dtype)
        self._device.upload(np.ascontiguousarray(values, dtype), array)
        return array

    def _count_steps(self, token_count: int) -> int:
        """Return an upper bound on the steps for `token_count` tokens, for any shift of the tiles."""
        return (token_count // self._config.tile_stride + 2) * self._config.part_count

    def _stage_job(self, job: Job, buffer: _JobBuffer) -> _StagedJob:
        id_stream, generator = self._id_stream, np.random.default_rng([int(job.random_state), job.start_token])
        weights = NO_WEIGHTS if id_stream.weights is None else id_stream.weights
        raw_count = gather_segments(
            id_stream.ids, weights, job.segments, self._config.margin, buffer.host_ids, buffer.host_weights
        )
        if id_stream.ids.nbytes > self._settings.memory:  # A smaller stream stays mapped, which avoids page faults.
            id_stream.release_pages()
        staged_ids, staged_weights = buffer.host_ids[:raw_count], buffer.host_weights[:raw_count]
        if not self._settings.input_traits.is_ordered:
            shuffle_baskets(staged_ids, staged_weights, generator.integers(2**64, dtype=np.uint64))
        self._device.upload(staged_ids, buffer.ids)
        self._device.upload(staged_weights, buffer.weights)
        return _StagedJob(job, buffer, raw_count, generator)

    def _launch_job(self, staged: _StagedJob) -> None:
        (job, buffer, raw_count, generator), config, launch = staged, self._config, self._device.launch
        subsampling_state, noise_state = generator.integers(2**64, size=2, dtype=np.uint64)
        subsampling = (buffer.ids, raw_count, self._keep_thresholds, subsampling_state, self._block_counts)
        launch("count_kept_tokens", _count_programs(raw_count), *subsampling, BLOCK=TOKENS_PER_PROGRAM)
        launch(
            "compact_kept_tokens", _count_programs(raw_count), *subsampling, buffer.weights, *self._tokens,
            BLOCK=TOKENS_PER_PROGRAM, HAS_WEIGHTS=config.constants["HAS_WEIGHTS"],
        )  # fmt: skip
        launch(
            "sample_noise", _count_programs(self._count_steps(raw_count) * NOISE_COUNT), *self._noise_distribution,
            noise_state, self._noise_ids, BLOCK=TOKENS_PER_PROGRAM,
        )  # fmt: skip
        tile_shift = int(generator.integers(config.tile_stride))  # Every pair is equally likely to cross a tile's edge.
        arguments: tuple[Any, ...] = (
            *(self._matrix, *self._pending, *self._run_arguments, *self._tokens),
            *(self._noise_ids, buffer.loss_sums, tile_shift, *map(float, job.learning_rates)),
        )
        if config.constants["IS_SEEDED"]:
            self._launch_rounds(arguments)
        else:
            launch("train_tiles", config.program_count, *arguments, 0, ALL_ROUNDS, **config.constants)

    def _launch_rounds(self, arguments: tuple[Argument, ...]) -> None:
        """Run one step per program on a constant matrix, merge the updates, and repeat, so timing has no effect."""
        device, config, row_count = self._device, self._config, len(self._host_matrix)
        kept_count = np.empty(1, np.int32)
        device.wait_for_event(device.record_event())
        device.download(self._tokens[-1], kept_count)
        for round_index in range(-(-self._count_steps(kept_count.item()) // config.program_count)):
            device.launch("train_tiles", config.program_count, *arguments, round_index, 1, **config.constants)
            device.launch(
                "merge_updates", -(-row_count // ROWS_PER_PROGRAM), self._matrix, *self._pending, row_count,
                DIM=config.constants["DIM"], CHUNK=config.constants["CHUNK"], BLOCK=ROWS_PER_PROGRAM,
            )  # fmt: skip

    def _finish_job(self, staged: _StagedJob, event: Any) -> Report:
        loss_sums = np.empty((self._config.program_count, 2), np.float32)
        self._device.wait_for_event(event)
        self._device.download(staged.buffer.loss_sums, loss_sums)
        return Report(staged.job.end_token, *loss_sums.sum(0, np.float64).tolist())

    def train_epoch(self, tokens_done: int, on_report: Callable[[Report], bool]) -> None:
        """Train from `tokens_done` until the epoch ends or `on_report` returns true."""
        jobs = self._schedule.iterate_jobs(tokens_done, self._job_count)
        staging: deque[Future[_StagedJob]] = deque(
            self._pool.submit(self._stage_job, job, buffer) for buffer, job in zip(self._buffers, jobs, strict=False)
        )
        running: deque[tuple[_StagedJob, Any]] = deque()
        should_stop = False
        while staging or running:
            if staging:
                staged = staging.popleft().result()
                if not should_stop:
                    self._launch_job(staged)
                    running.append((staged, self._device.record_event()))
            if len(running) > 1 or (running and not staging):  # The second job keeps the GPU busy during the report.
                staged, event = running.popleft()
                should_stop |= on_report(self._finish_job(staged, event))
                if not should_stop and (job := next(jobs, None)):
                    staging.append(self._pool.submit(self._stage_job, job, staged.buffer))

    def get_matrix(self) -> Float32Array:
        """Copy the matrix from the GPU to the host, and return it."""
        self._device.download(self._matrix, self._host_matrix)
        return self._host_matrix

    def close(self) -> None:
        """Stop the threads, and free the GPU's memory."""
        self._pool.shutdown(cancel_futures=True)
        self._device.free_resources()


def _count_programs(token_count: int) -> int:
    return -(-token_count // TOKENS_PER_PROGRAM)
