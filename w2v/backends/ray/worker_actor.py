"""The Ray actor that owns one corpus shard and one parameter shard, and trains its jobs.

In each round it makes one call to each peer. The call sends this round's updates, and returns the merged rows for the
next round and the ids for a later one. The worker plans while the calls are in progress.
"""

import hashlib
import logging
import pickle
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, chain
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import ray

import w2v
from w2v.backends.cpu.config import KernelConfig
from w2v.backends.cpu.executor import PlanExecutor
from w2v.backends.cpu.kernels.merge import compute_common_axis
from w2v.backends.cpu.kernels.simd import LANE_COUNT
from w2v.backends.cpu.kernels.subsampling import MAX_CONTEXT_SCAN
from w2v.backends.cpu.planner import Plan, plan_job
from w2v.backends.cpu.synchronous import Replica, RowUpdates, get_synchronous_job_count
from w2v.backends.ray.corpus_shard import CorpusShard
from w2v.backends.ray.id_slices import IdSlice, PartialIdStream, Spans, expand_segments, split_by_owner
from w2v.backends.ray.parameter_shard import ParameterShard, RowsByOwner, get_owned_rows
from w2v.model.arrays import Float32Array, Int32Array
from w2v.training.schedule import Job, Schedule

# Longer jobs transfer fewer rows per token. A seeded run keeps the local job length, to give the same model.
UNSEEDED_JOB_LENGTH_FACTOR = 4
LOG_BUFFER_CAPACITY = 1000


class BuildInfo(NamedTuple):
    """What must match between the driver and a worker, and the host that reports it."""

    version: str
    lane_count: int
    hostname: str


class RoundResult(NamedTuple):
    """One worker's result of a round."""

    tokens_done: int
    loss_samples: list[tuple[float, float]]
    """The loss and its weight, per job."""
    transferred_bytes: int


def get_build_info() -> BuildInfo:
    """Describe this process. The version includes a source digest, because checkouts differ between releases."""
    sources = b"".join(map(Path.read_bytes, sorted(Path(w2v.__file__).parent.rglob("*.py"))))
    version = f"{w2v.__version__} (source {hashlib.sha256(sources).hexdigest()[:8]})"
    return BuildInfo(version, LANE_COUNT, socket.gethostname())


@dataclass
class JobGroup:
    """Jobs that train one replica of their rows. With a seed each job has its own; without, they share it lock-free."""

    plans: list[Plan]
    rows: RowsByOwner
    replica: Replica
    values: Float32Array = field(init=False)

    def get_shard_indices(self, owner: int) -> Int32Array:
        """Return the indices, in the shard of `owner`, of this group's rows."""
        return self.rows.shard_indices[self.rows.owner_slices[owner]]

    def get_values(self, owner: int) -> Float32Array:
        """Return a view of the values of the rows that belong to `owner`."""
        return self.values[self.rows.owner_slices[owner]]

    def run_plan(self, plan: Plan) -> tuple[float, float]:
        """Train `plan` on the replica, and return the sampled loss and its weight."""
        return self.replica.bind_plan(plan, self.rows.rows, self.values)()

    def split_updates(self) -> list[RowUpdates]:
        """Return the trained rows for each owner."""
        axis = compute_common_axis(self.values, *self.replica.sample_axis_indices(self.plans[0]))
        owners = range(len(self.rows.owner_slices))
        return [RowUpdates(self.get_shard_indices(owner), self.get_values(owner), axis) for owner in owners]


@dataclass
class RoundState:
    """A worker's part of one round, which passes through four stages: fetch ids, plan, fetch rows, train."""

    jobs: tuple[Job, ...] = ()
    end_token: int | None = None
    """The run's token count after this round. None for the empty rounds that fill and drain the pipeline."""
    id_stream: PartialIdStream = field(init=False)
    groups: list[JobGroup] = field(default_factory=list)


class WorkerActor(CorpusShard):
    """One worker. The driver calls every public method remotely, except `exchange_rows`, which peers call."""

    def __init__(self) -> None:
        self._log_handler = BufferingHandler(LOG_BUFFER_CAPACITY)
        logging.getLogger("w2v").addHandler(self._log_handler)

    def get_build_info(self) -> BuildInfo:
        """Describe this worker's process."""
        return get_build_info()

    def drain_log_messages(self) -> list[tuple[int, str]]:
        """Return the level and text of each message logged since the last call."""
        records, self._log_handler.buffer = self._log_handler.buffer, []
        return [(record.levelno, record.getMessage()) for record in records]

    def prepare_training(self, worker_index: int, peers: list[Any], shard_offsets: list[int], payload: bytes) -> None:
        """Allocate the buffers of worker `worker_index` among `peers`, whose ids start at `shard_offsets`.

        `payload` is the kernel configuration and the schedule, pickled because Ray would deliver read-only arrays.
        """
        self._worker_index, self._peers, self._shard_offsets = worker_index, peers, shard_offsets
        config, schedule = pickle.loads(payload)
        self._config: KernelConfig = config
        self._schedule: Schedule = schedule
        thread_count, executor = self._settings.thread_count, PlanExecutor(config)
        self._replicas = [Replica(executor) for _ in range(1 if self._settings.seed is None else thread_count)]
        self._thread_pool, self._local_executor = ThreadPoolExecutor(thread_count), ThreadPoolExecutor(1)
        row_count = len(get_owned_rows(worker_index, len(peers), self._config.layout.row_count))
        self._parameter_shard = ParameterShard(row_count, self._config.padded_dim, len(peers), thread_count)
        self._pipeline: Iterator[RoundResult] | None = None

    def set_rows(self, start: int, values: Float32Array) -> None:
        """Write `values` to the parameter shard from index `start`."""
        self._parameter_shard.values[start : start + len(values)] = values

    def get_rows(self, start: int, stop: int) -> Float32Array:
        """Return the parameter shard's rows from index `start` up to `stop`."""
        return self._parameter_shard.values[start:stop]

    def exchange_rows(
        self, peer_index: int, updates: list[RowUpdates], requested_rows: list[Int32Array], spans: Spans
    ) -> tuple[list[Float32Array], IdSlice]:
        """Merge the `updates` of worker `peer_index`. Return the merged `requested_rows`, and the ids in `spans`."""
        id_slice, buffers = self.get_ids(spans), self._parameter_shard.get_reply_buffers(peer_index, requested_rows)
        self._parameter_shard.exchange_rows(peer_index, updates, requested_rows, buffers)
        return buffers, id_slice

    def train_round(self, tokens_done: int) -> RoundResult:
        """Train the next round and return its result. The first call starts the pipeline at `tokens_done`."""
        self._pipeline = self._pipeline or self._run_pipeline(tokens_done)
        return next(self._pipeline)

    def _iterate_rounds(self, tokens_done: int) -> Iterator[RoundState]:
        schedule, thread_count = self._schedule, self._settings.thread_count
        total_thread_count = len(self._peers) * thread_count
        job_length_factor = UNSEEDED_JOB_LENGTH_FACTOR if self._settings.seed is None else 1
        job_count = get_synchronous_job_count(self._config, schedule, total_thread_count, job_length_factor)
        while tokens_done < schedule.epochs * schedule.epoch_tokens:
            for jobs in batched(schedule.iterate_jobs(tokens_done, job_count), total_thread_count, strict=False):
                yield RoundState(jobs[self._worker_index * thread_count :][:thread_count], jobs[-1].end_token)
            tokens_done = jobs[-1].end_token

    def _run_pipeline(self, tokens_done: int) -> Iterator[RoundResult]:
        current, needs_rows, needs_plans = RoundState(), RoundState(), RoundState()
        transferred_bytes = 0
        for needs_ids in chain(self._iterate_rounds(tokens_done), [RoundState(), RoundState(), RoundState()]):
            futures = [
                self._thread_pool.submit(group.run_plan, plan) for group in current.groups for plan in group.plans
            ]
            loss_samples = [future.result() for future in futures]
            transferred_bytes += self._exchange_with_peers(current, needs_rows, needs_plans, needs_ids)
            if current.end_token is not None:
                yield RoundResult(current.end_token, loss_samples, transferred_bytes)
                transferred_bytes = 0
            current, needs_rows, needs_plans = needs_rows, needs_plans, needs_ids

    def _exchange_with_peers(
        self, trained: RoundState, needs_rows: RoundState, needs_plans: RoundState, needs_ids: RoundState
    ) -> int:
        """Send the updates of `trained`, and advance each other round by one stage. Return the bytes transferred."""
        own_index, worker_count = self._worker_index, len(self._peers)
        owners = range(worker_count)
        # Rotated, so that the workers do not all call the same peer first.
        peer_indices = [(own_index + step) % worker_count for step in range(1, worker_count)]
        segments = np.concatenate([np.empty((0, 2), np.int64), *(job.segments for job in needs_ids.jobs)])
        margin = self._config.settings.window * MAX_CONTEXT_SCAN + 1
        spans = split_by_owner(expand_segments(segments, margin), self._shard_offsets)
        updates_by_group = [group.split_updates() for group in trained.groups]
        updates = [[group_updates[owner] for group_updates in updates_by_group] for owner in owners]
        for group in needs_rows.groups:
            group.values = group.replica.get_buffer(len(group.rows.rows))
        requested_rows = [[group.get_shard_indices(owner) for group in needs_rows.groups] for owner in owners]
        buffers = [[group.get_values(owner) for group in needs_rows.groups] for owner in owners]

        def send_updates(owner: int) -> Any:
            return self._peers[owner].exchange_rows.remote(
                own_index, updates[owner], requested_rows[owner], spans[owner]
            )

        def receive_reply(owner: int, reference: Any) -> IdSlice:
            merged_rows, id_slice = ray.get(reference)
            for buffer, values in zip(buffers[owner], merged_rows, strict=True):
                buffer[:] = values
            return id_slice

        # `buffers` reuse the memory of `updates`, which is free once they are sent or merged locally.
        references = list(self._thread_pool.map(send_updates, peer_indices))
        local_exchange = self._local_executor.submit(
            self._parameter_shard.exchange_rows,
            own_index,
            updates[own_index],
            requested_rows[own_index],
            buffers[own_index],
        )
        self._plan_round(needs_plans)
        id_slices = {own_index: self.get_ids(spans[own_index])}
        local_exchange.result()
        id_slices |= zip(peer_indices, self._thread_pool.map(receive_reply, peer_indices, references), strict=True)
        needs_ids.id_stream = PartialIdStream(np.concatenate(spans), [id_slices[owner] for owner in owners])
        return _count_bytes(
            [(updates[peer], requested_rows[peer], buffers[peer], id_slices[peer]) for peer in peer_indices]
        )

    def _plan_round(self, state: RoundState) -> None:
        if not state.jobs:
            return

        def create_group(replica: Replica, plans: list[Plan]) -> JobGroup:
            return JobGroup(plans, RowsByOwner(replica.find_touched_rows(*plans), len(self._peers)), replica)

        plans = list(self._thread_pool.map(partial(plan_job, self._config, state.id_stream), state.jobs))
        plans_by_replica = [[plan] for plan in plans] if len(self._replicas) > 1 else [plans]
        state.groups = list(self._thread_pool.map(create_group, self._replicas, plans_by_replica))


def _count_bytes(arrays: Any) -> int:
    """Sum the sizes of the arrays in nested sequences. None counts as empty."""
    return arrays.nbytes if isinstance(arrays, np.ndarray) else sum(map(_count_bytes, arrays or ()))
