"""The files of a run: its checkpoint, the disk space reserved for its model, and the model."""

import hashlib
import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from w2v.corpus.preparation import PreparedCorpus
from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.output import is_stdout, is_stream, lock_output, remove_temporary_files, reserve_disk_space
from w2v.files.overwriting import OverwritePolicy
from w2v.files.signatures import is_w2v_file
from w2v.model.arrays import Float32Array
from w2v.model.container import FORMAT_VERSION, OUTPUT_KINDS, open_container, write_container
from w2v.model.embeddings import Embeddings
from w2v.model.serialization import load_embeddings, save_embeddings
from w2v.model.vocabulary import Vocabulary
from w2v.settings import SETTING_FIELDS, Settings, format_option, format_value
from w2v.system.signals import DeferredSignals
from w2v.training.matrix import check_divergence

CHECKPOINT_SUFFIX = ".checkpoint"
MAX_SAVE_TIME_FRACTION = 0.015  # Of a run's duration, unless --checkpoint-every is given.
ASSUMED_WRITE_BYTES_PER_SECOND = 100e6  # Used until a save has been timed.
FORMAT_1_CORPUS_HINT = (
    ". If the files are unchanged, w2v 0.1.0 misread them or read some that are now skipped: "
    "finish the run with that release, or train on the corrected input"
)

logger = logging.getLogger("w2v")


@dataclass
class TrainingState:
    """Everything besides the matrix that is needed to resume a run."""

    seed: int
    tokens_done: int = 0
    """Over all epochs."""
    loss_sum: float = 0
    weight_sum: float = 0
    """Of the pairs sampled so far in the current epoch."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """The metrics of each finished epoch."""

    @property
    def mean_loss(self) -> float | None:
        """The current epoch's loss per pair, or None before its first pair."""
        return self.loss_sum / self.weight_sum if self.weight_sum else None

    def to_dict(self) -> dict[str, Any]:
        """Return the state under its keys in the checkpoint format."""
        return {
            "seed": self.seed,
            "done": self.tokens_done,
            "loss": self.loss_sum,
            "weight": self.weight_sum,
            "history": self.history,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Invert `to_dict`. Raises `KeyError` if `stored` lacks a key."""
        return cls(stored["seed"], stored["done"], stored["loss"], stored["weight"], stored["history"])


@contextmanager
def open_checkpoints(
    output: PathLike, settings: Settings, initial_model: Embeddings | None, policy: OverwritePolicy
) -> Iterator[CheckpointManager]:
    """Lock the model path `output` and yield its `CheckpointManager`.

    Enter this before reading the corpus, so that errors come early. Raises `W2VError` if `output` cannot hold a model,
    if `policy` protects it, or if an existing checkpoint conflicts with `settings` or `initial_model`.
    """
    model_path = os.fspath(output)
    if not model_path or is_stdout(model_path) or model_path.endswith(("/", os.sep)) or is_stream(model_path):
        raise W2VError(f"the output must be a regular file, not {model_path!r}: pass a path such as model.w2v")
    if model_path.endswith(CHECKPOINT_SUFFIX):
        raise W2VError(f"the suffix {CHECKPOINT_SUFFIX} is reserved for checkpoints: choose another --output")
    with DeferredSignals() as signals, lock_output(output), ExitStack() as disk_reservation:
        for kind, path in ("model", model_path), ("checkpoint", model_path + CHECKPOINT_SUFFIX):
            policy.check(path, OUTPUT_KINDS[kind])
            remove_temporary_files(path)
        yield CheckpointManager(model_path, settings, initial_model, signals, disk_reservation, policy)


def read_format_1_settings(output: PathLike) -> dict[str, Any]:
    """Return the settings in the checkpoint of `output` if its run started under format 1's defaults."""
    if not (path := Path(f"{output}{CHECKPOINT_SUFFIX}")).exists():
        return {}
    with _open_checkpoint(path) as (header, _):
        return dict(header["settings"]) if get_first_version(header) == 1 else {}


def get_first_version(header: Mapping[str, Any]) -> int:
    """Return the format of the release that started the run whose checkpoint has `header`."""
    return header.get("first_version", header["version"])


@contextmanager
def _open_checkpoint(
    path: Path, verified_names: Collection[str] | None = ()
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    try:
        with open_container(path, "checkpoint", verified_names=verified_names) as contents:
            yield contents
    except W2VError as error:
        raise W2VError(f"cannot resume: {error}; --restart discards the checkpoint") from error


class CheckpointManager:
    """Saves and restores the checkpoint next to a model path, and saves the final model. See `open_checkpoints`."""

    def __init__(
        self,
        model_path: str,
        settings: Settings,
        initial_model: Embeddings | None,
        signals: DeferredSignals,
        disk_reservation: ExitStack,
        policy: OverwritePolicy,
    ) -> None:
        self.path, self.signals = Path(model_path + CHECKPOINT_SUFFIX), signals
        self._model_path, self._disk_reservation, self._policy = model_path, disk_reservation, policy
        self._last_save_failed = False
        self._initial_model_hash = hash_model(initial_model) if initial_model else None
        self._first_version = FORMAT_VERSION
        self.extra_model_bytes = 0
        """The size of the tensors that the caller adds to the trained model, for which disk space is reserved too."""
        self.resumed_settings: Mapping[str, Any] = {}
        """The stored settings of the run that is being resumed, if any."""
        # Whether the file at `path` belongs to this run. --restart keeps another run's until it has a newer state.
        self.has_checkpoint = settings.resume and self.path.exists()
        if self.has_checkpoint:
            with _open_checkpoint(self.path) as (header, _):
                self._check_header(header, settings)
        elif self.path.exists() and not settings.restart:
            raise W2VError(
                f"{self.path} holds an interrupted run: add --resume to continue it, or --restart to discard it"
            )

    def _check_header(self, header: Mapping[str, Any], settings: Settings) -> None:
        if header["init"] not in (None, self._initial_model_hash) and is_w2v_file(self._model_path):
            model = load_embeddings(self._model_path)
            runs = [] if model.continuations is None else model.continuations[-1:, 1].tolist()
            if hash_model(model) == self._initial_model_hash and runs == [shorten_hash(header["init"])]:
                self.path.unlink()  # Its run replaced its --init model, and was killed before this step.
                self.has_checkpoint = False
                return
        self._first_version, self.resumed_settings = get_first_version(header), header["settings"]
        _check_initial_model(header["init"], self._initial_model_hash)
        # Corpus-dependent defaults are not known yet; `begin_run` checks them.
        adaptive_names = {name for name, spec in SETTING_FIELDS.items() if spec.is_adaptive}
        _check_settings(header["settings"], settings, skipped_names=adaptive_names - settings.explicit_names)

    def begin_run(self, settings: Settings, corpus: PreparedCorpus, matrix: Float32Array) -> None:
        """Check the checkpoint against `corpus` and the final `settings`, and start the checkpoint timer.

        Also reserves disk space for a model the size of `matrix`. Raises `W2VError` on a mismatch or a full disk.
        """
        vocabulary, self._corpus, self._settings = corpus.vocabulary, corpus, settings
        if self.has_checkpoint:
            with _open_checkpoint(self.path) as (header, _):
                _check_corpus(header["corpus"], self._corpus_fingerprint, header["version"])
                _check_settings(header["settings"], settings, skipped_names=set())
        elif settings.resume:
            logger.info(f"No checkpoint at {self.path}: training from the start.")
        # An upper bound for both a model and a checkpoint: the rows, the per-word tensors, the words and the header.
        pending_counts = corpus.count_summary.pending_counts
        pending_bytes = 0 if pending_counts is None else 12 * len(pending_counts)
        size_bytes = matrix.nbytes + 12 * len(matrix) + len(vocabulary.packed) + pending_bytes + self.extra_model_bytes
        header_bytes = 512 * settings.epochs + (1 << 15)
        self._disk_reservation.enter_context(reserve_disk_space(self._model_path, size_bytes + header_bytes))
        self._schedule_next_save(size_bytes / ASSUMED_WRITE_BYTES_PER_SECOND)

    @cached_property
    def _corpus_fingerprint(self) -> dict[str, Any]:
        """Computed on first use, because it reads every id and a short run saves no checkpoint."""
        corpus = self._corpus
        digest = _hash_vocabulary(corpus.vocabulary, corpus.compute_digest().to_bytes(8))
        return {"words": corpus.token_count, "vocabulary": len(corpus.vocabulary), "digest": digest}

    def _schedule_next_save(self, save_seconds: float) -> None:
        interval: float = self._settings.checkpoint_every
        if "checkpoint_every" not in self._settings.explicit_names:
            interval = max(interval, save_seconds / MAX_SAVE_TIME_FRACTION)
        self._next_save_time = time.monotonic() + interval

    def is_save_due(self) -> bool:
        """Return whether the checkpoint interval has elapsed."""
        return time.monotonic() >= self._next_save_time

    def restore_checkpoint(self, values: Float32Array) -> TrainingState | None:
        """Copy the saved matrix into the unpadded `values` and return its state, or None if there is no checkpoint."""
        if not (self.has_checkpoint and self.path.exists()):
            return None
        with _open_checkpoint(self.path, verified_names=None) as (header, tensors):
            values[:] = tensors["matrix"][:, : values.shape[1]]  # Another device may have padded the rows differently.
            return TrainingState.from_dict(header["state"])

    def save_checkpoint(self, state: TrainingState, get_matrix: Callable[[], Float32Array], *, is_final: bool) -> None:
        """Save `state` and the result of `get_matrix`, whose duration counts as part of the save.

        If `is_final`, the checkpoint may use the space reserved for the model. A failed write only logs a warning.
        Raises `Diverged` rather than saving a diverged matrix.
        """
        start_time, matrix = time.monotonic(), get_matrix()
        check_divergence(matrix, self._settings.lr)
        if is_final:
            self._disk_reservation.close()
        header = {
            "settings": self._settings.get_stored_values(),
            "first_version": self._first_version,
            "init": self._initial_model_hash,
            "corpus": self._corpus_fingerprint,
            "state": state.to_dict(),
        }
        try:
            write_container(self.path, "checkpoint", header, {"matrix": matrix}, self._policy)
        except W2VError as error:
            if is_final or not self._last_save_failed:
                logger.warning(f"No checkpoint was saved{'' if is_final else ', and training continues'}: {error}")
            self._last_save_failed = True
        else:
            self._last_save_failed, self.has_checkpoint = False, True
            if is_final:
                logger.info(f"Saved {self.path}. Add --resume to continue.")
        self._schedule_next_save(time.monotonic() - start_time)

    def save_model(self, embeddings: Embeddings) -> None:
        """Save `embeddings` and delete the checkpoint. On failure, raises `W2VError` naming a fallback copy, if any."""
        self.signals.defer()
        self._disk_reservation.close()
        is_replacement = Path(self._model_path).exists()
        try:
            save_embeddings(embeddings, self._model_path, self._policy)
        except W2VError as error:
            if fallback_path := _save_to_fallback(embeddings, self._settings.scratch):
                raise W2VError(f"{error}. The model was saved to {fallback_path} instead") from error
            raise W2VError(
                f"{error}. Free disk space, and add --resume to continue from the last checkpoint, if there is one"
            ) from error
        self.path.unlink(missing_ok=True)
        logger.info(f"Saved {self._model_path}.{' It replaced the earlier file.' if is_replacement else ''}")


def _save_to_fallback(embeddings: Embeddings, scratch_directory: str | None) -> str | None:
    """Save to the first of the scratch, temporary and home directories that is writable, and return the path."""
    for directory in filter(
        None, (scratch_directory, tempfile.gettempdir(), os.environ.get("HOME", os.environ.get("USERPROFILE")))
    ):
        with suppress(OSError, W2VError), ExitStack() as cleanup:
            descriptor, path = tempfile.mkstemp(".w2v", "rescued-", directory)
            os.close(descriptor)
            cleanup.callback(os.unlink, path)
            save_embeddings(embeddings, path)
            cleanup.pop_all()
            return path
    return None


def hash_model(model: Embeddings) -> str:
    """Return the hexadecimal digest by which a checkpoint identifies its --init `model`."""
    return _hash_vocabulary(model.vocabulary, model.input[0].tobytes())


def shorten_hash(model_hash: str) -> int:
    """Return `model_hash` as the integer that `Embeddings.continuations` stores."""
    return int(model_hash[:15], 16)


def _hash_vocabulary(vocabulary: Vocabulary, extra_bytes: bytes) -> str:
    return hashlib.sha256(vocabulary.packed + vocabulary.counts.tobytes() + extra_bytes).hexdigest()


def _check_initial_model(saved_hash: str | None, current_hash: str | None) -> None:
    if bool(saved_hash) != bool(current_hash):
        raise W2VError(f"the run was started {'with' if saved_hash else 'without'} --init")
    if saved_hash != current_hash:
        raise W2VError("the --init model has changed")


def _check_settings(saved: Mapping[str, Any], settings: Settings, skipped_names: set[str]) -> None:
    current = json.loads(json.dumps(settings.get_stored_values()))  # Tuples become lists, as in `saved`.
    changes = [
        f"{format_option(name)} was {format_value(saved[name])} and is {format_value(value)}"
        for name, value in current.items()
        if name in saved and name not in skipped_names and saved[name] != value
    ]
    if changes:
        raise W2VError(", ".join(changes))


def _check_corpus(saved: Mapping[str, Any], current: Mapping[str, Any], version: int) -> None:
    hint = FORMAT_1_CORPUS_HINT if version == 1 else ""
    for key, description in ("words", "token count"), ("vocabulary", "vocabulary size"):
        if saved[key] != current[key]:
            raise W2VError(
                f"the corpus has changed: its {description} was {saved[key]:,} and is {current[key]:,}{hint}"
            )
    if saved["digest"] != current["digest"]:
        raise W2VError(f"the corpus has changed: its length is the same, but its tokens or their order differ{hint}")
