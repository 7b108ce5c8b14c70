"""Small generated corpora and interruptions, for tests of a run's control flow."""

import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from w2v.system import STOP_SIGNALS
from w2v.system.signals import restore_handlers


def generate_topic_lines(line_count=3000, *, vocabulary_size=200, topic_count=10, line_length=12, seed=0, prefix="w"):
    """Return lines of Zipf-distributed words. Each line has one topic, and word n is in topic n % `topic_count`."""
    generator = np.random.default_rng(seed)
    weights = 1 / np.arange(1, vocabulary_size // topic_count + 1)
    ranks = generator.choice(len(weights), (line_count, line_length), p=weights / weights.sum())
    word_ids = ranks * topic_count + generator.integers(topic_count, size=(line_count, 1))
    return [" ".join(f"{prefix}{word_id}" for word_id in line) for line in word_ids.tolist()]


def write_lines(path, lines):
    """Write `lines` to `path`, creating its directory, and return `path`."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


class AbortTraining(Exception):
    """Raised by a callback to interrupt a run, which then saves a checkpoint."""


def abort_at_fraction(fraction):
    """Return a `progress` callback that raises `AbortTraining` once `fraction` of the run is done."""

    def check_progress(progress):
        if progress.done >= fraction * progress.total:
            raise AbortTraining

    return check_progress


@contextmanager
def enable_interrupt_signals():
    """Handle SIGINT and SIGHUP. A background or nohup test process ignores them, and its children inherit that."""
    previous_handlers = {
        number: signal.signal(number, signal.default_int_handler) for number in STOP_SIGNALS if number != signal.SIGTERM
    }
    try:
        yield
    finally:
        restore_handlers(previous_handlers)
