"""The training loop: epochs, metrics, callbacks, checkpoints and recovery. A `Trainer` runs the jobs."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from w2v.corpus.preparation import PreparedCorpus
from w2v.errors import W2VError
from w2v.model.arrays import Float32Array
from w2v.model.embeddings import Embeddings
from w2v.settings import Settings
from w2v.training.backend import Backend, Report, Trainer, WorkerLostError
from w2v.training.checkpoint import CheckpointManager, TrainingState
from w2v.training.defaults import keep_saved_defaults
from w2v.training.matrix import Diverged, extract_vectors, view_vectors
from w2v.training.task import TrainingTask

MIN_DIVERGENCE_CHECK_WEIGHT = 1000  # The mean loss of fewer pairs is too noisy to indicate divergence.

type Evaluator = Callable[[Embeddings], dict[str, float]]
type EpochCallback = Callable[[dict[str, Any]], object]

logger = logging.getLogger("w2v")


class Progress(NamedTuple):
    """The argument of a progress callback."""

    done: int
    total: int
    """Tokens trained and tokens to train, over all epochs."""
    epoch: int
    epochs: int
    loss: float | None
    """The current epoch's mean loss so far."""


@dataclass(frozen=True)
class TrainingCallbacks:
    """The functions that the loop calls during a run."""

    evaluator: Evaluator | None = None
    """Returns additional metrics of the model after each epoch."""
    on_epoch: EpochCallback | None = None
    """Receives each epoch's metrics. The result True stops training."""
    on_progress: Callable[[Progress], object] | None = None
    """Called after each job or round."""


def train_embeddings[Corpus: PreparedCorpus](
    backend: Backend[Corpus],
    corpus: Corpus,
    settings: Settings,
    callbacks: TrainingCallbacks | None = None,
    initial_model: Embeddings | None = None,
    checkpoints: CheckpointManager | None = None,
) -> Embeddings:
    """Train on `corpus`, which `backend` prepared and which can be reused, and return the model's arrays.

    Training starts from `initial_model` if there is one. With `checkpoints`, it resumes from and saves to a checkpoint,
    and stop signals and callback errors are raised only after a save. Raises `W2VError` if `settings` exceed a limit,
    the checkpoint does not match, or training diverges.
    """
    if checkpoints:
        settings = keep_saved_defaults(settings, checkpoints.resumed_settings, corpus.vocabulary, len(corpus))
    line_length = len(corpus) / corpus.count_lines()
    task = TrainingTask(corpus.vocabulary, len(corpus), settings, initial_model, backend.block_size, line_length)
    matrix = backend.allocate_matrix(task.layout.row_count, task.layout.dim)
    if checkpoints:
        checkpoints.begin_run(task.settings, corpus, matrix)
    run = _TrainingRun(task, callbacks or TrainingCallbacks(), checkpoints)
    while True:
        run.restore_state(matrix)
        try:
            with closing(backend.create_trainer(task, corpus, matrix, run.state.seed)) as trainer:
                run.run_epochs(trainer)
                vectors = extract_vectors(
                    trainer.get_matrix(), task.layout, task.settings.lr, task.settings.thread_count
                )
            break
        except WorkerLostError as error:
            if checkpoints:  # There is no unsaved state now, and reading the corpus again may be slow.
                checkpoints.signals.restore()
            run.raise_if_interrupted()
            logger.warning(f"{error}. Restarting from the last checkpoint, or from the start if there is none.")
            matrix.fill(0)
    facts = {"corpus_words": corpus.token_count, "rules": task.rules}
    return replace(
        task.make_embeddings(*vectors),
        history=run.state.history,
        facts=facts,
        pending_hashes=corpus.count_summary.pending_hashes,
        pending_counts=corpus.count_summary.pending_counts,
    )


class _TrainingRun:
    def __init__(self, task: TrainingTask, callbacks: TrainingCallbacks, checkpoints: CheckpointManager | None) -> None:
        self._task, self._callbacks, self._checkpoints = task, callbacks, checkpoints
        self._seed = secrets.randbits(63) if task.settings.seed is None else task.settings.seed
        self._epoch_count, self._last_notified_epoch = task.settings.epochs, 0
        self._callback_error: Exception | None = None
        self._start_time = time.monotonic()

    def restore_state(self, matrix: Float32Array) -> None:
        """Set `state` and the zeroed `matrix` from the last checkpoint, or to their initial values."""
        self._task.initialize_matrix(matrix, self._seed)
        self.state = TrainingState(self._seed)
        if self._checkpoints and (saved := self._checkpoints.restore_checkpoint(matrix[:, : self._task.layout.dim])):
            self.state = saved
            logger.info(f"Resuming at {saved.tokens_done / self._task.total_tokens:.0%} of the run.")

    def run_epochs(self, trainer: Trainer) -> None:
        """Train until the last epoch ends or the epoch callback stops the run."""
        state = self.state
        is_finished = len(state.history) == self._epoch_count
        while not is_finished:
            epoch = len(state.history) + 1
            end_token, is_last_epoch = epoch * self._task.epoch_tokens, epoch == self._epoch_count
            if state.tokens_done < end_token:
                trainer.train_epoch(state.tokens_done, self._handle_report)
            if state.tokens_done == end_token and (is_last_epoch or not self._is_interrupted()):
                is_finished = (self._end_epoch(trainer) or is_last_epoch) and not self._callback_error
            if self._checkpoints and not is_finished and self._needs_checkpoint():
                self._checkpoints.save_checkpoint(state, trainer.get_matrix, is_final=self._is_interrupted())
                self.raise_if_interrupted()
        if all(metrics["loss"] is None for metrics in state.history):
            raise W2VError("subsampling left no pairs to train on: raise --sample, or use --sample 0")

    def raise_if_interrupted(self) -> None:
        """Raise a deferred callback error, or `KeyboardInterrupt` for a deferred signal."""
        if self._is_interrupted():
            raise self._callback_error or KeyboardInterrupt

    def _is_interrupted(self) -> bool:
        return bool(self._callback_error or (self._checkpoints and self._checkpoints.signals.pending_signals))

    def _needs_checkpoint(self) -> bool:
        return self._is_interrupted() or bool(self._checkpoints and self._checkpoints.is_save_due())

    def _notify_callback[Event](self, callback: Callable[[Event], object] | None, event: Event) -> object:
        """Call `callback`. An exception, such as a broken pipe, is deferred until a checkpoint has been saved."""
        try:
            return callback(event) if callback and not self._callback_error else None
        except Exception as error:
            if not self._checkpoints:
                raise
            self._callback_error = error
            return None

    def _handle_report(self, report: Report) -> bool:
        """Add `report` to the state, and return whether the trainer must pause for a checkpoint."""
        state, task = self.state, self._task
        if self._checkpoints:  # Not earlier: there was no progress to save, and compilation must be interruptible.
            self._checkpoints.signals.defer()
        state.tokens_done = report.tokens_done
        state.loss_sum += report.loss
        state.weight_sum += report.weight
        if not state.loss_sum <= task.max_loss * max(state.weight_sum, MIN_DIVERGENCE_CHECK_WEIGHT):  # Also NaN.
            raise Diverged(task.settings.lr)
        epoch = len(state.history) + 1
        progress = Progress(state.tokens_done, task.total_tokens, epoch, self._epoch_count, state.mean_loss)
        self._notify_callback(self._callbacks.on_progress, progress)
        return self._needs_checkpoint()

    def _end_epoch(self, trainer: Trainer) -> bool:
        """Record the epoch's metrics, and return whether the epoch callback stops the run."""
        state, task, epoch = self.state, self._task, len(self.state.history) + 1
        metrics: dict[str, Any] = {"epoch": epoch, "loss": state.mean_loss}
        if evaluator := self._callbacks.evaluator:
            evaluation_start_time = time.monotonic()
            metrics |= evaluator(task.make_embeddings(*view_vectors(trainer.get_matrix(), task.layout)))
            self._start_time += time.monotonic() - evaluation_start_time
        state.history.append(metrics)
        state.loss_sum = state.weight_sum = 0
        if epoch <= self._last_notified_epoch:  # The epoch was repeated after a worker failure.
            return False
        self._last_notified_epoch = epoch
        # The history omits times, so that a seeded model is byte-identical across runs.
        event = metrics | {"seconds": time.monotonic() - self._start_time}
        result = self._notify_callback(self._callbacks.on_epoch, event)
        return result is True or result is np.True_  # A callback such as `file.write` returns other values by accident.
