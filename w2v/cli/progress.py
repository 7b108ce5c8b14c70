"""Training progress: a bar on a terminal, and occasional log lines elsewhere."""

import logging
import sys
import threading
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from w2v.training.loop import Progress

MAX_EPOCH_LINES = 10
LOG_INTERVAL_SECONDS = 60
BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {remaining} left, {rate_noinv_fmt}{postfix}"
METRIC_LABELS = {
    "loss": "loss",
    "heldout_loss": "held-out loss",
    "unigram_loss": "unigram baseline",
    "hit_rate": "hit rate",
    "ndcg": "NDCG",
    "mrr": "MRR",
    "coverage": "coverage",
    "popularity_hit_rate": "popularity's hit rate",
    "counting_hit_rate": "counting's hit rate",
}

logger = logging.getLogger("w2v")


class ProgressReporter:
    """The `progress` and `callback` arguments of `w2v.train`, for the command line."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._initial_progress: Progress | None = None

    def report_progress(self, progress: Progress) -> None:
        """Show `progress` in the bar or, without a terminal, log it every `LOG_INTERVAL_SECONDS`."""
        now = time.monotonic()
        if self._initial_progress is None:
            self._initial_progress = progress
            self._start_time = self._last_log_time = now
            if sys.stderr.isatty():
                from tqdm import tqdm  # A slow import.

                tqdm.set_lock(threading.RLock())  # The default lock starts a resource tracker, which warns on a signal.
                self._bar = tqdm(
                    total=progress.total,
                    initial=progress.done,
                    unit=" words",
                    unit_scale=True,
                    leave=False,
                    bar_format=BAR_FORMAT,
                )
        loss_text = "" if progress.loss is None else f"loss {progress.loss:.3f}"
        if self._bar is not None:
            self._bar.set_description_str(f"Epoch {progress.epoch}/{progress.epochs}", refresh=False)
            self._bar.set_postfix_str(loss_text, refresh=False)
            self._bar.update(progress.done - self._bar.n)
        elif now - self._last_log_time > LOG_INTERVAL_SECONDS and progress.done > self._initial_progress.done:
            self._last_log_time = now
            tokens_per_second = (progress.done - self._initial_progress.done) / (now - self._start_time)
            minutes_left = (progress.total - progress.done) / tokens_per_second / 60
            logger.info(
                f"{progress.done / progress.total:.0%} done, {tokens_per_second:,.0f} words/s, "
                f"{minutes_left:,.0f} min left, {loss_text}"
            )

    def report_epoch(self, metrics: dict[str, Any]) -> None:
        """Log an epoch's `metrics`, for at most `MAX_EPOCH_LINES` evenly spaced epochs."""
        epoch = metrics["epoch"]
        epoch_count = self._initial_progress.epochs if self._initial_progress else epoch
        if epoch * MAX_EPOCH_LINES // epoch_count > (epoch - 1) * MAX_EPOCH_LINES // epoch_count:
            summary = ", ".join(
                f"{label} {metrics[key]:.4f}" for key, label in METRIC_LABELS.items() if metrics.get(key) is not None
            )
            logger.info(f"Epoch {epoch}/{epoch_count}: {summary or 'no pairs measured'} ({metrics['seconds']:.1f} s)")

    def close(self) -> None:
        """Remove the bar from the terminal."""
        if self._bar is not None:
            self._bar.close()
