"""The default back end."""

from w2v import system
from w2v.backends.cpu.config import KernelConfig, get_padded_dim
from w2v.backends.cpu.executor import PlanExecutor
from w2v.backends.cpu.hogwild import HogwildTrainer
from w2v.backends.cpu.kernels.tiles import BLOCK_SIZE
from w2v.backends.cpu.synchronous import SynchronousTrainer
from w2v.corpus.preparation import LocalCorpus, prepare_corpus
from w2v.corpus.source import Source
from w2v.model.arrays import Float32Array
from w2v.model.embeddings import Embeddings
from w2v.settings import Settings
from w2v.training.backend import Trainer
from w2v.training.matrix import allocate_zeros
from w2v.training.task import TrainingTask


class CpuBackend:
    """A `Backend` that reads and trains on this process's threads. It has no state, and ignores `settings`."""

    block_size = BLOCK_SIZE

    def __init__(self, settings: Settings | None = None) -> None:
        pass

    def prepare_corpus(self, source: Source, settings: Settings, initial_model: Embeddings | None) -> LocalCorpus:
        """Read and encode `source` in this process."""
        return prepare_corpus(source, settings, initial_model)

    @staticmethod
    def allocate_matrix(row_count: int, dim: int) -> Float32Array:
        """Return zeros, with rows padded to whole SIMD vectors. Raises `W2VError` above the memory limit."""
        padded_dim = get_padded_dim(dim)
        system.require_memory(
            4 * row_count * padded_dim,
            f"{row_count:,} vectors of dimension {dim}",
            "lower --dim, raise --min-count or set --max-vocab",
        )
        return allocate_zeros(row_count, padded_dim)

    def create_trainer(self, task: TrainingTask, corpus: LocalCorpus, matrix: Float32Array, seed: int) -> Trainer:
        """Return a synchronous trainer for --seed on several threads, and otherwise a lock-free one."""
        config, settings = KernelConfig.from_task(task), task.settings
        schedule = config.create_schedule(task.epoch_tokens, seed, corpus.id_stream)
        needs_rounds = settings.seed is not None and settings.thread_count > 1  # One thread is already deterministic.
        trainer_class = SynchronousTrainer if needs_rounds else HogwildTrainer
        return trainer_class(PlanExecutor(config), corpus.id_stream, schedule, matrix)

    def close(self) -> None:
        """Do nothing: each trainer owns its threads."""
