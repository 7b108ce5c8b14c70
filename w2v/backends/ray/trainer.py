"""The driver's round loop. The driver starts each round, and gathers the matrix only to save or evaluate it."""

import logging
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import ray

from w2v.backends.cpu.config import KernelConfig
from w2v.backends.ray.parameter_shard import get_owned_rows
from w2v.backends.ray.worker_pool import WorkerPool
from w2v.model.arrays import Float32Array, Int32Array
from w2v.training.backend import Report
from w2v.training.schedule import Schedule

TRANSFER_BATCH_BYTES = 1 << 28  # Matrix bytes in transit between the driver and all workers.


class RayTrainer:
    """A `Trainer` that runs `schedule` on the workers of `pool`, whose ids start at `shard_offsets`.

    It scatters `matrix` to them. The constructor and the methods raise `WorkerLostError` if a worker dies.
    """

    def __init__(
        self, pool: WorkerPool, shard_offsets: list[int], config: KernelConfig, schedule: Schedule, matrix: Float32Array
    ) -> None:
        self._pool, self._matrix, self._epoch_tokens = pool, matrix, schedule.epoch_tokens
        self._is_gathered, self._transferred_bytes, self._trained_tokens = True, 0, 0
        workers, payload = pool.workers, ray.put(pickle.dumps((config, schedule)))
        pool.get_results(
            worker.prepare_training.remote(index, workers, shard_offsets, payload)
            for index, worker in enumerate(workers)
        )
        for start, transfers in self._iterate_transfer_batches():
            pool.get_results(worker.set_rows.remote(start, matrix[rows]) for worker, rows in transfers)

    def _iterate_transfer_batches(self) -> Iterator[tuple[int, list[tuple[Any, Int32Array]]]]:
        """Yield an index in the shards, and for each worker the matrix rows that its shard has from that index."""
        workers, worker_count = self._pool.workers, self._pool.worker_count
        owned_rows = [get_owned_rows(owner, worker_count, len(self._matrix)) for owner in range(worker_count)]
        batch_size = max(1, TRANSFER_BATCH_BYTES // (worker_count * self._matrix.strides[0]))
        for start in range(0, len(owned_rows[0]), batch_size):
            yield start, list(zip(workers, (rows[start : start + batch_size] for rows in owned_rows), strict=True))

    def train_epoch(self, tokens_done: int, on_report: Callable[[Report], bool]) -> None:
        """Train from `tokens_done` to the end of the epoch, or until `on_report` returns true after a round."""
        self._is_gathered = False
        while True:
            results = self._pool.get_results(worker.train_round.remote(tokens_done) for worker in self._pool.workers)
            losses, weights = zip(*(sample for result in results for sample in result.loss_samples), strict=True)
            self._transferred_bytes += sum(result.transferred_bytes for result in results)
            self._trained_tokens += results[0].tokens_done - tokens_done
            tokens_done = results[0].tokens_done
            if on_report(Report(tokens_done, sum(losses), sum(weights))) or tokens_done % self._epoch_tokens == 0:
                return

    def get_matrix(self) -> Float32Array:
        """Return the driver's matrix, after gathering the workers' rows if they have changed."""
        if not self._is_gathered:
            for start, transfers in self._iterate_transfer_batches():
                calls = (worker.get_rows.remote(start, start + len(rows)) for worker, rows in transfers)
                for (_, rows), values in zip(transfers, self._pool.get_results(calls), strict=True):
                    self._matrix[rows] = values
            self._is_gathered = True
        return self._matrix

    def close(self) -> None:
        """Log the network traffic. The back end stops the workers."""
        if self._transferred_bytes and self._pool.workers:
            bytes_per_token = self._transferred_bytes / self._trained_tokens
            logging.getLogger("w2v").info(f"Workers exchanged {bytes_per_token:,.1f} bytes per token.")
