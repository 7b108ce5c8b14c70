"""The back end for `--device cuda`."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from w2v import system
from w2v.backends.cuda.config import BLOCK_SIZE, get_padded_dim
from w2v.backends.cuda.trainer import CudaTrainer
from w2v.corpus.preparation import LocalCorpus, prepare_corpus
from w2v.corpus.source import Source
from w2v.errors import W2VError, import_extra
from w2v.model.arrays import Float32Array
from w2v.model.embeddings import Embeddings
from w2v.settings import Settings
from w2v.settings.losses import LOSS_SPECS
from w2v.training.matrix import allocate_zeros
from w2v.training.task import TrainingTask

if TYPE_CHECKING:
    from w2v.backends.cuda.device import Device

JOB_BUFFER_BYTES = 256 << 20  # Reserved for the jobs in flight and the per-word tables.


def open_device() -> Device:
    """Return the first visible GPU. Raises `W2VError` if the `gpu` extra, the driver or a supported GPU is missing."""
    if not find_spec("triton"):  # Importing it is slow, and only compilation needs it.
        import_extra("triton", "gpu")
    import_extra("cuda.bindings.driver", "gpu")
    from w2v.backends.cuda.device import Device

    return Device()


class CudaBackend:
    """A `Backend` that reads on the CPU and trains on one GPU.

    Raises `W2VError` if `settings` has a loss that the GPU does not support, or if there is no usable GPU.
    """

    block_size = BLOCK_SIZE

    def __init__(self, settings: Settings) -> None:
        if not settings.loss_spec.samples_noise:
            losses = ", ".join(name for name, spec in LOSS_SPECS.items() if spec.samples_noise)
            raise W2VError(
                f"--device cuda does not support --loss {settings.loss}, because its kernel needs sampled noise words: "
                f"use one of {losses}, or --device cpu"
            )
        self._is_seeded = settings.seed is not None
        self._device = open_device()

    def prepare_corpus(self, source: Source, settings: Settings, initial_model: Embeddings | None) -> LocalCorpus:
        """Read and encode `source` in this process."""
        return prepare_corpus(source, settings, initial_model)

    def allocate_matrix(self, row_count: int, dim: int) -> Float32Array:
        """Return the host's copy of the matrix, zeroed. Raises `W2VError` if the GPU or the host cannot hold it."""
        padded_dim = get_padded_dim(dim)
        matrix_bytes, description = 4 * row_count * padded_dim, f"{row_count:,} vectors of dimension {dim}"
        hint = "lower --dim, raise --min-count or set --max-vocab"
        required_bytes = matrix_bytes * (2 if self._is_seeded else 1) + JOB_BUFFER_BYTES
        if required_bytes > (free_bytes := self._device.get_free_bytes()):
            raise W2VError(
                f"{description} need {required_bytes:,} bytes of GPU memory, and {free_bytes:,} are free: "
                f"{'omit --seed, ' if self._is_seeded else ''}{hint}"
            )
        system.require_memory(matrix_bytes, description, hint)
        return allocate_zeros(row_count, padded_dim)

    def create_trainer(self, task: TrainingTask, corpus: LocalCorpus, matrix: Float32Array, seed: int) -> CudaTrainer:
        """Return a trainer with a copy of `matrix` on the GPU."""
        return CudaTrainer(self._device, task, corpus.id_stream, matrix, seed)

    def close(self) -> None:
        """Release the GPU."""
        self._device.close()
