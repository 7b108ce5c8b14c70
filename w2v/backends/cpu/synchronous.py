"""The trainer for --seed. In each round every replica trains private copies of its rows, which are then merged.

No result depends on thread timing, so the model is byte-identical on any number of cores and under any load.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import batched
from typing import NamedTuple

import numpy as np

from w2v import system
from w2v.backends.cpu.config import KernelConfig
from w2v.backends.cpu.executor import PlanExecutor
from w2v.backends.cpu.kernels.merge import (
    compute_common_axis,
    gather_rows,
    index_rows,
    mark_rows,
    merge_replica_rows,
    pop_marked_rows,
)
from w2v.backends.cpu.kernels.prefetch import RowAddressMap
from w2v.backends.cpu.planner import Plan, plan_job
from w2v.corpus.id_stream import IdStream
from w2v.model.arrays import Float32Array, Int32Array, Int64Array
from w2v.training.backend import Report
from w2v.training.matrix import allocate_zeros
from w2v.training.schedule import Job, Schedule

JOB_LENGTH_FACTOR = 4  # Relative to a lock-free job: the cost of copying and merging is sublinear in the job length.
MIN_SYNC_COUNT = 96
MAX_AXIS_ROWS = 1024  # Input rows, and target rows, from which the common axis is estimated.
BOUNDARY_SAMPLES_PER_THREAD = 16


class RowUpdates(NamedTuple):
    """The rows that one replica has trained."""

    rows: Int32Array
    """Ascending matrix row indices."""
    values: Float32Array
    axis: Float32Array
    """The common axis of `values`."""


class Replica:
    """One worker's private row buffer, which is reused across rounds. `executor` trains it."""

    def __init__(self, executor: PlanExecutor) -> None:
        self._executor, row_count = executor, executor.config.layout.row_count
        self._row_indices = np.zeros(row_count, np.int32)
        self._bitset = np.zeros(-(-row_count // 64), np.int64)
        self._buffer = allocate_zeros(0, executor.config.padded_dim)

    def find_touched_rows(self, *plans: Plan) -> Int32Array:
        """Return the distinct matrix rows that `plans` use, ascending."""
        touched_rows = np.empty(sum(mark_rows(rows, self._bitset) for plan in plans for rows in plan.rows), np.int32)
        pop_marked_rows(self._bitset, touched_rows)
        return touched_rows

    def get_buffer(self, row_count: int) -> Float32Array:
        """Return space for `row_count` rows, which may overlap the previous result."""
        if row_count > len(self._buffer):
            self._buffer = allocate_zeros(row_count + row_count // 8, self._buffer.shape[1])
        return self._buffer[:row_count]

    def bind_plan(self, plan: Plan, rows: Int32Array, values: Float32Array) -> Callable[[], tuple[float, float]]:
        """Return a function that trains `values`, the copies of the matrix `rows`, as `PlanExecutor.run_plan` does."""
        index_rows(rows, self._row_indices)
        return self._executor.bind_plan(plan, RowAddressMap(values.ctypes.data, values.strides[0]), self._row_indices)

    def sample_axis_indices(self, plan: Plan) -> list[Int32Array]:
        """Return the indices for `compute_common_axis` in the `values` to which `plan` was last bound."""
        return [self._row_indices[rows[:: 1 + len(rows) // MAX_AXIS_ROWS]] for rows in plan.rows[:2]]


def merge_updates(pool: Executor, thread_count: int, matrix: Float32Array, updates: Sequence[RowUpdates]) -> None:
    """Merge `updates` into `matrix` in their order, with one range of rows on each of `thread_count` threads of `pool`.

    Python loops over `updates` stay outside the threads, where they would contend for the GIL.
    """
    longest_rows = max((update.rows for update in updates), key=len)
    if not len(longest_rows):
        return
    # A range costs time for each copy, and for each distinct row. Frequent rows have more copies.
    step = 1 + len(longest_rows) // (BOUNDARY_SAMPLES_PER_THREAD * thread_count)
    sampled_rows, copy_count = longest_rows[::step], step * len(updates)
    costs = np.cumsum(copy_count + np.minimum(copy_count, np.diff(sampled_rows, append=len(matrix))))
    quantile_rows = sampled_rows[np.searchsorted(costs, np.arange(1, thread_count) * costs[-1] // thread_count)]
    boundaries = np.array([0, *quantile_rows, len(matrix)], np.int32)
    split_indices = np.column_stack([update.rows.searchsorted(boundaries) for update in updates])
    all_rows = np.concatenate([update.rows for update in updates])
    update_offsets = np.cumsum(split_indices[-1]) - split_indices[-1]
    split_indices += update_offsets
    base_addresses = [update.values.ctypes.data for update in updates] - update_offsets * matrix.strides[0]
    axis = np.array(updates[0].axis)  # Ray's arrays are read-only, which would compile another signature.

    def merge_range(starts: Int64Array, stops: Int64Array) -> None:
        merge_replica_rows(matrix, all_rows, starts, stops, base_addresses, axis)

    list(pool.map(merge_range, split_indices, split_indices[1:]))


def get_synchronous_job_count(
    config: KernelConfig, schedule: Schedule, worker_count: int, job_length_factor: int = 1
) -> int:
    """Return the jobs per epoch of `schedule` on `worker_count` replicas; `job_length_factor` scales the job limit."""
    max_job_tokens = config.get_max_job_tokens(job_length_factor * JOB_LENGTH_FACTOR)
    return schedule.get_job_count(max_job_tokens, worker_count, MIN_SYNC_COUNT)


class _BoundJob(NamedTuple):
    """A job that lacks only the current values of its `rows`."""

    rows: Int32Array
    values: Float32Array
    run_kernel: Callable[[], tuple[float, float]]
    axis_indices: list[Int32Array]


class SynchronousTrainer:
    """A deterministic `Trainer` that runs the jobs of `schedule` in rounds, and merges each round into `matrix`."""

    def __init__(self, executor: PlanExecutor, id_stream: IdStream, schedule: Schedule, matrix: Float32Array) -> None:
        self._config, self._id_stream, self._schedule, self._matrix = executor.config, id_stream, schedule, matrix
        thread_count = self._config.settings.thread_count
        self._job_count = get_synchronous_job_count(self._config, schedule, thread_count)
        self._replicas = [Replica(executor) for _ in range(thread_count)]
        self._pool = ThreadPoolExecutor(thread_count)
        self._has_checked_memory = False

    def _bind_job(self, replica: Replica, job: Job) -> _BoundJob:
        plan = plan_job(self._config, self._id_stream, job)
        rows = replica.find_touched_rows(plan)
        if not self._has_checked_memory:  # All jobs touch about the same number of rows.
            self._has_checked_memory = True
            self._require_memory(plan, len(rows))
        values = replica.get_buffer(len(rows))
        run_kernel = replica.bind_plan(plan, rows, values)
        return _BoundJob(rows, values, run_kernel, replica.sample_axis_indices(plan))

    def _require_memory(self, plan: Plan, row_count: int) -> None:
        plan_bytes = sum(array.nbytes for array in (*plan.batch, *plan.rows, *plan.rows))
        replica_bytes = row_count * self._matrix.strides[0] + 4 * len(self._matrix) + plan_bytes
        system.require_memory(
            self._matrix.nbytes + len(self._replicas) * replica_bytes,
            f"{len(self._matrix):,} vectors and the copies that --seed makes on {len(self._replicas)} threads",
            "lower --threads or --dim, or omit --seed",
        )

    def _run_job(self, job: _BoundJob) -> tuple[RowUpdates, float, float]:
        gather_rows(self._matrix, job.rows, job.values)
        loss, weight = job.run_kernel()
        return RowUpdates(job.rows, job.values, compute_common_axis(job.values, *job.axis_indices)), loss, weight

    def train_epoch(self, tokens_done: int, on_report: Callable[[Report], bool]) -> None:
        """Run rounds from `tokens_done`, reporting each, until the epoch ends or `on_report` returns true."""
        pool, replicas = self._pool, self._replicas
        rounds = batched(self._schedule.iterate_jobs(tokens_done, self._job_count), len(replicas), strict=False)
        jobs = next(rounds)
        bound_jobs = pool.map(self._bind_job, replicas, jobs)
        while jobs:
            results = pool.map(self._run_job, bound_jobs)
            self._id_stream.release_pages()
            # Threads that finish early plan the next round, instead of waiting for the merge.
            end_token, jobs = jobs[-1].end_token, next(rounds, ())
            bound_jobs = pool.map(self._bind_job, replicas, jobs)
            updates, losses, weights = zip(*results, strict=True)
            merge_updates(pool, len(replicas), self._matrix, updates)
            if on_report(Report(end_token, sum(losses), sum(weights))):
                break
        list(bound_jobs)  # They use the replicas, as the next call will.

    def get_matrix(self) -> Float32Array:
        """Return the matrix, without copying it."""
        return self._matrix

    def close(self) -> None:
        """Cancel the queued jobs and wait for the running ones."""
        self._pool.shutdown(cancel_futures=True)
