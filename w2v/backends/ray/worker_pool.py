"""Starts, checks and calls the worker actors, and maps Ray's errors to w2v's."""

import logging
import time
from collections.abc import Iterable
from typing import Any

import ray

from w2v.backends.ray.worker_actor import WorkerActor, get_build_info
from w2v.errors import W2VError
from w2v.training.backend import WorkerLostError

START_TIMEOUT_SECONDS = 60  # Restarts whenever another worker becomes ready.
MAX_FAILURE_COUNT = 5
FAILURE_WINDOW_SECONDS = 600


def _get_node_cpu_counts() -> list[int]:
    return [count for node in ray.nodes() if node["Alive"] and (count := int(node["Resources"].get("CPU", 0)))]


def _get_worker_capacity(thread_count: int) -> int:
    return sum(cpu_count // thread_count for cpu_count in _get_node_cpu_counts())


class WorkerPool:
    """`worker_count` actors of `thread_count` threads each.

    The defaults, for None, are one worker per node and as many threads as fit.
    Raises `W2VError` if the cluster has too few CPUs.
    """

    def __init__(self, worker_count: int | None, thread_count: int | None) -> None:
        cpu_counts = _get_node_cpu_counts()
        worker_count = worker_count or max(1, _get_worker_capacity(thread_count) if thread_count else len(cpu_counts))
        candidates = range(1, max(cpu_counts, default=0) + 1)
        thread_count = thread_count or max(
            (count for count in candidates if _get_worker_capacity(count) >= worker_count), default=1
        )
        if (capacity := _get_worker_capacity(thread_count)) < worker_count:
            raise W2VError(
                f"the Ray cluster is too small: its {sum(cpu_counts)} CPUs fit {capacity} workers with --threads "
                f"{thread_count}, not {worker_count}: lower --workers or --threads, or add nodes"
            )
        self.worker_count, self.thread_count = worker_count, thread_count
        self.workers: list[Any] = []
        """Actor handles. Empty while the pool is stopped, as it is after any failure."""
        self._has_started = False
        self._failure_times: list[float] = []

    def start_workers(self) -> None:
        """Start the actors, and check that each has the driver's source and SIMD width.

        Raises `W2VError` for a mismatch or a failed first start, and `WorkerLostError` for a failed restart.
        """
        # After a node is lost, its workers oversubscribe the other nodes: the same worker count gives the same model.
        cpu_count = self.thread_count if _get_worker_capacity(self.thread_count) >= self.worker_count else 0
        # Each peer's `exchange_rows` call blocks one thread until all peers have called.
        options = {"num_cpus": cpu_count, "max_concurrency": self.worker_count + 1, "scheduling_strategy": "SPREAD"}
        actor_class = ray.remote(**options)(WorkerActor)
        self.workers = [actor_class.remote() for _ in range(self.worker_count)]
        pending = [worker.get_build_info.remote() for worker in self.workers]
        while pending:
            ready, pending = ray.wait(pending, timeout=START_TIMEOUT_SECONDS)
            if ready:
                self._check_build(ready[0])
            elif self._has_started:
                raise WorkerLostError("Some workers could not be restarted")
            else:
                raise W2VError(
                    f"only {self.worker_count - len(pending)} of {self.worker_count} workers started in "
                    f"{START_TIMEOUT_SECONDS} s: wait for free CPUs on the cluster, or lower --workers or --threads"
                )
        self._has_started = True

    def _check_build(self, build_reference: Any) -> None:
        local, hint = get_build_info(), "install the same w2v on every node"
        try:
            remote = ray.get(build_reference)
        except ray.exceptions.RayError as error:
            if self._has_started:
                raise WorkerLostError("A worker was lost") from error
            reason = (str(error).strip() or type(error).__name__).splitlines()[-1]
            raise W2VError(f"a worker could not start w2v ({reason}): {hint}") from error
        if remote.version != local.version:
            raise W2VError(f"{remote.hostname} has w2v {remote.version}, but the driver has {local.version}: {hint}")
        if remote.lane_count != local.lane_count:
            raise W2VError(
                f"{remote.hostname} has a SIMD width of {remote.lane_count} floats, but the driver has "
                f"{local.lane_count}: use one CPU type, or the same NUMBA_CPU_NAME and NUMBA_CPU_FEATURES on every node"
            )

    def stop_workers(self) -> None:
        """Kill the actors, if any."""
        workers, self.workers = self.workers, []
        for worker in workers:
            ray.kill(worker)

    def record_failure(self) -> None:
        """Count a lost worker. Raises `W2VError` at `MAX_FAILURE_COUNT` failures within `FAILURE_WINDOW_SECONDS`."""
        now = time.monotonic()
        recent_times = (earlier for earlier in self._failure_times if now - earlier < FAILURE_WINDOW_SECONDS)
        self._failure_times = [*recent_times, now]
        if len(self._failure_times) >= MAX_FAILURE_COUNT:
            raise W2VError(
                f"workers were lost {MAX_FAILURE_COUNT} times in {FAILURE_WINDOW_SECONDS // 60} minutes: "
                "check the nodes' memory and Ray's logs, then add --resume"
            )

    def get_results(self, references: Iterable[Any]) -> list[Any]:
        """Wait for the remote calls in `references`, and return their results.

        The first failure stops the pool. Raises `WorkerLostError` if an actor died, or else the call's own exception.
        """
        try:
            return ray.get(list(references))
        except ray.exceptions.RayError as error:
            self.stop_workers()
            cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
            if isinstance(cause, ray.exceptions.OutOfMemoryError):
                raise WorkerLostError("A worker ran out of memory") from error
            if isinstance(cause, ray.exceptions.RayError):
                raise WorkerLostError("A worker was lost") from error
            raise cause from error

    def forward_logs(self) -> None:
        """Log the workers' buffered messages on the driver, without duplicates."""
        buffers = self.get_results(worker.drain_log_messages.remote() for worker in self.workers)
        for level, message in dict.fromkeys(entry for buffer in buffers for entry in buffer):
            logging.getLogger("w2v").log(level, message)
