"""The `Backend` for --ray. Modules that import Ray are loaded only after `connect_to_cluster` has configured it."""

import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING

from w2v.backends.cpu.backend import CpuBackend
from w2v.backends.cpu.config import KernelConfig
from w2v.backends.ray.connection import connect_to_cluster
from w2v.corpus.source import Source
from w2v.model.arrays import Float32Array
from w2v.model.embeddings import Embeddings
from w2v.settings import Settings
from w2v.system import get_cpu_count
from w2v.training.backend import Backend, Trainer
from w2v.training.task import TrainingTask

if TYPE_CHECKING:
    from w2v.backends.ray.distributed_corpus import DistributedCorpus

logger = logging.getLogger("w2v")


class RayBackend(Backend["DistributedCorpus"]):
    """Trains on the cluster that `settings.ray` names. Each worker runs the CPU back end's kernels."""

    block_size = CpuBackend.block_size

    def __init__(self, settings: Settings) -> None:
        self._address = str(settings.ray)
        self._resources = ExitStack()

    def prepare_corpus(self, source: Source, settings: Settings, initial_model: Embeddings | None) -> DistributedCorpus:
        """Connect, start the workers, and return `source` encoded and partitioned over them.

        The vocabulary extends that of `initial_model`. Raises `W2VError` if the cluster or the corpus is unusable.
        """
        worker_count, thread_count, local_cpu_count = settings.workers, settings.threads, 0
        if self._address == "local":
            worker_count = worker_count or max(1, get_cpu_count() // (thread_count or 1))
            thread_count = thread_count or max(1, get_cpu_count() // worker_count)
            local_cpu_count = worker_count * thread_count
        self._resources.enter_context(connect_to_cluster(self._address, local_cpu_count))
        from w2v.backends.ray.distributed_corpus import DistributedCorpus
        from w2v.backends.ray.worker_pool import WorkerPool

        pool = WorkerPool(worker_count, thread_count)
        self._resources.callback(pool.stop_workers)
        logger.info(f"Training on Ray with --workers {pool.worker_count} --threads {pool.thread_count}.")
        return DistributedCorpus(pool, source, settings, initial_model)

    def allocate_matrix(self, row_count: int, dim: int) -> Float32Array:
        """Return the driver's zeroed copy of the matrix: `row_count` rows of `dim` floats, padded as on the CPU."""
        return CpuBackend.allocate_matrix(row_count, dim)

    def create_trainer(self, task: TrainingTask, corpus: DistributedCorpus, matrix: Float32Array, seed: int) -> Trainer:
        """Send `task` and `matrix` to the workers of `corpus`, and return their trainer. `seed` fixes the schedule.

        After a `WorkerLostError`, this restarts the workers first. Raises `W2VError` after repeated failures.
        """
        from w2v.backends.ray.trainer import RayTrainer

        corpus.ensure_loaded()
        config = KernelConfig.from_task(task)
        # The schedule reads ids only for baskets, which the driver always has.
        id_stream = corpus.local_corpus.id_stream if corpus.local_corpus else None
        schedule = config.create_schedule(len(corpus), seed, id_stream)
        return RayTrainer(corpus.pool, corpus.shard_offsets, config, schedule, matrix)

    def close(self) -> None:
        """Stop the workers, and disconnect if this back end made the connection."""
        self._resources.close()
