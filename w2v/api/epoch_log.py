"""The --log file: one JSON line of metrics per epoch."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from w2v import system
from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.output import is_stdout, translate_write_errors
from w2v.files.overwriting import OutputKind, OverwritePolicy
from w2v.training.checkpoint import CHECKPOINT_SUFFIX
from w2v.training.loop import EpochCallback

LOG_KIND = OutputKind.from_prefix("a w2v log", b'{"epoch":')

logger = logging.getLogger("w2v")


@contextmanager
def open_epoch_log(path: str, model_path: PathLike | None, callback: EpochCallback | None) -> Iterator[EpochCallback]:
    """Yield an epoch callback that appends the metrics to `path`, and then returns the result of `callback`.

    Raises `W2VError` if `path` is unwritable, is `model_path` or its checkpoint, or is a file other than a log.
    """
    with translate_write_errors(path):
        file = _open_log_file(path, model_path)

    def log_metrics(metrics: dict[str, Any]) -> object:
        try:
            print(json.dumps(metrics), file=file, flush=True)
        except OSError as error:  # The model's history has the same metrics, so training continues.
            logger.warning(f"Cannot write epoch {metrics['epoch']} to {path}: {error.strerror}.")
        return callback and callback(metrics)

    try:
        yield log_metrics
    finally:
        if file is not sys.stdout:
            with suppress(OSError):
                file.close()


def _open_log_file(path: str, model_path: PathLike | None) -> TextIO:
    if is_stdout(path):
        return sys.stdout
    if (descriptor := system.get_descriptor(path)) is not None:  # Reopening it would not share its file offset.
        return os.fdopen(descriptor, "w", encoding="utf-8", closefd=False)
    log_path = Path(path)
    if model_path is not None:
        model_files = Path(model_path).resolve(), Path(f"{model_path}{CHECKPOINT_SUFFIX}").resolve()
        if log_path.resolve() in model_files:
            raise W2VError(f"{path} cannot be both the model and the log: pass another path to --log")
    OverwritePolicy(force=None).check(path, LOG_KIND)
    return log_path.open("a", encoding="utf-8")
