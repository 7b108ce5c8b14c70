"""The default trainer: threads update the shared matrix without locks.

All threads constantly write the rows of the most frequent words, which would cause cache line contention. Each thread
therefore trains a private copy of these hot rows, and merges it after each job.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import batched

import numpy as np

from w2v.backends.cpu.config import KernelConfig
from w2v.backends.cpu.executor import PlanExecutor
from w2v.backends.cpu.kernels.merge import compute_common_axis, gather_rows, merge_hot_rows
from w2v.backends.cpu.kernels.prefetch import RowAddressMap
from w2v.backends.cpu.planner import allocate_aligned, plan_job
from w2v.corpus.id_stream import IdStream
from w2v.model.arrays import Float32Array, Int32Array
from w2v.training.backend import Report
from w2v.training.learning_rates import compute_row_frequencies
from w2v.training.schedule import Job, Schedule

MIN_SYNC_COUNT = 64
MAX_PENDING_BATCHES = 2
MIN_HOT_WORD_USES = 12  # Per job. Copying a rarer word's rows costs more than it saves, in time and in quality.
MIN_HOT_NGRAM_USES = 100  # N-grams are numerous, and each contributes little to a word's vector.
MAX_AXIS_ROWS = 512  # Hot rows from which the common axis is estimated.


def get_hogwild_job_count(config: KernelConfig, schedule: Schedule, thread_count: int) -> int:
    """Return the jobs per epoch of `schedule` on `thread_count` lock-free threads."""
    return schedule.get_job_count(config.get_max_job_tokens(), thread_count, MIN_SYNC_COUNT)


def select_hot_rows(config: KernelConfig, job_tokens: float, thread_count: int) -> Int32Array:
    """Return the rows that each thread copies for a job of `job_tokens` tokens; none if `thread_count` is 1.

    They are ascending: (input, output) pairs, then n-grams.
    """
    layout = config.layout
    use_counts = compute_row_frequencies(layout, config.objective) * job_tokens
    is_hot = use_counts >= MIN_HOT_WORD_USES
    is_hot[layout.ngram_rows] = use_counts[layout.ngram_rows] >= MIN_HOT_NGRAM_USES
    is_hot_word = is_hot[layout.input_rows] | is_hot[layout.output_rows]
    if config.objective.loss_spec.outputs == "all":  # Every step writes every output row.
        is_hot_word[:] = True
    is_hot[layout.input_rows] = is_hot[layout.output_rows] = is_hot_word
    return np.flatnonzero(is_hot & (thread_count > 1 and is_hot_word.any())).astype(np.int32)


def _report_batch(futures: list[Future[Report]], on_report: Callable[[Report], bool]) -> bool:
    """Wait for all `futures`, report each in order, and return whether any report asks for a pause."""
    wait(futures)
    pause_requests = [on_report(future.result()) for future in futures]
    return any(pause_requests)


class HogwildTrainer:
    """A `Trainer` that runs the jobs of `schedule` on `matrix` in place. It is deterministic only on one thread."""

    def __init__(self, executor: PlanExecutor, id_stream: IdStream, schedule: Schedule, matrix: Float32Array) -> None:
        self._executor, self._id_stream, self._schedule, self._matrix = executor, id_stream, schedule, matrix
        config = executor.config
        self._thread_count = thread_count = config.settings.thread_count
        self._job_count = get_hogwild_job_count(config, schedule, thread_count)
        self._hot_rows = hot_rows = select_hot_rows(config, schedule.epoch_tokens / self._job_count, thread_count)
        axis_row_count = min(MAX_AXIS_ROWS, int(np.searchsorted(hot_rows, config.layout.ngram_rows.start)))
        self._axis_indices = [np.arange(start, axis_row_count, 2, dtype=np.int32) for start in (0, 1)]
        self._row_indices, self._shared_address = None, matrix.ctypes.data
        # Storage indices below `hot_count` are private. Unless the hot rows are a prefix, shift all others past them.
        if (hot_count := len(hot_rows)) and hot_rows[-1] >= hot_count:
            self._row_indices = np.arange(hot_count, hot_count + len(matrix), dtype=np.int32)
            self._row_indices[hot_rows] = np.arange(hot_count)
            self._shared_address -= hot_count * matrix.strides[0]
        self._thread_local = thread_local = threading.local()

        # A bound method would make a reference cycle, which keeps the matrix and the scratch file after the run.
        def allocate_buffers() -> None:
            thread_local.buffers = allocate_aligned(2, len(hot_rows), matrix.shape[1])

        self._pool = ThreadPoolExecutor(thread_count, initializer=allocate_buffers)

    def _run_job(self, job: Job) -> Report:
        plan = plan_job(self._executor.config, self._id_stream, job)
        private_rows, snapshot = self._thread_local.buffers
        gather_rows(self._matrix, self._hot_rows, private_rows)
        snapshot[:] = private_rows
        address_map = RowAddressMap(
            self._shared_address, self._matrix.strides[0], private_rows.ctypes.data, len(private_rows)
        )
        loss, weight = self._executor.run_plan(plan, address_map, self._row_indices)
        if len(private_rows):
            axis = compute_common_axis(private_rows, *self._axis_indices)
            merge_hot_rows(self._matrix, self._hot_rows, private_rows, snapshot, axis)
        return Report(job.end_token, loss, weight)

    def train_epoch(self, tokens_done: int, on_report: Callable[[Report], bool]) -> None:
        """Run jobs from `tokens_done`, reporting each in order, until the epoch ends or `on_report` returns true."""
        # A batch has a job per thread. Waking this thread or releasing pages after each job would stall the others.
        pending: deque[list[Future[Report]]] = deque()
        for jobs in batched(
            self._schedule.iterate_jobs(tokens_done, self._job_count), self._thread_count, strict=False
        ):
            self._id_stream.release_pages()
            pending.append([self._pool.submit(self._run_job, job) for job in jobs])
            if len(pending) > MAX_PENDING_BATCHES and _report_batch(pending.popleft(), on_report):
                break
        for futures in pending:
            _report_batch(futures, on_report)

    def get_matrix(self) -> Float32Array:
        """Return the matrix, without copying it."""
        return self._matrix

    def close(self) -> None:
        """Cancel the queued jobs and wait for the running ones."""
        self._pool.shutdown(cancel_futures=True)
