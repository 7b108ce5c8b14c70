"""The interface between the training loop and a device."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from w2v.corpus.preparation import PreparedCorpus
from w2v.corpus.source import Source
from w2v.model.arrays import Float32Array
from w2v.model.embeddings import Embeddings
from w2v.settings import Settings
from w2v.training.task import TrainingTask


class Report(NamedTuple):
    """A trainer's progress after a job or a round."""

    tokens_done: int
    """Tokens trained so far, over all epochs."""
    loss: float
    weight: float
    """The summed loss and summed weight of a sample of the pairs trained since the previous report."""


class WorkerLostError(Exception):
    """Part of the matrix was lost with a worker. The loop restores the last checkpoint and creates a new trainer."""


class Trainer(Protocol):
    """Runs the jobs of one task on one matrix."""

    def train_epoch(self, tokens_done: int, on_report: Callable[[Report], bool]) -> None:
        """Train from `tokens_done` until the epoch ends or `on_report` returns true.

        On return, every job that was started has finished and has been reported. May raise `WorkerLostError`.
        """

    def get_matrix(self) -> Float32Array:
        """Return the current matrix in host memory, in `RowLayout` order. May raise `WorkerLostError`."""

    def close(self) -> None:
        """Release the trainer's threads and device memory."""


class Backend[Corpus: PreparedCorpus](Protocol):
    """A device or a cluster. `w2v.backends.select_backend` constructs one from the settings."""

    block_size: int
    """Inputs per gradient step."""

    def prepare_corpus(self, source: Source, settings: Settings, initial_model: Embeddings | None) -> Corpus:
        """Read and encode `source`, extending the vocabulary of `initial_model` if there is one.

        The back end does this because a cluster reads on its workers. Raises `W2VError` for unusable input.
        """

    def allocate_matrix(self, row_count: int, dim: int) -> Float32Array:
        """Return zeros in host memory, with at least `dim` columns. Raises `W2VError` if they do not fit."""

    def create_trainer(self, task: TrainingTask, corpus: Corpus, matrix: Float32Array, seed: int) -> Trainer:
        """Return a trainer that starts from `matrix` and may modify it. `seed` determines the schedule.

        The loop calls this again after a `WorkerLostError`.
        """

    def close(self) -> None:
        """Release the device or disconnect from the cluster."""
