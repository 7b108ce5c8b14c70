import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from checkpoint_helpers import (
    CHECKPOINT_PATH,
    CORPUS_LINES,
    EPOCH_TOKENS,
    assert_equals_uninterrupted_run,
    list_file_names,
    read_tokens_done,
    train_model,
)
from training_helpers import (
    AbortTraining,
    enable_interrupt_signals,
    write_lines,
)

import w2v
from w2v import W2VError
from w2v.backends.cpu.backend import CpuBackend
from w2v.backends.cpu.synchronous import SynchronousTrainer
from w2v.model.serialization import save_embeddings
from w2v.system import STOP_SIGNALS
from w2v.training import checkpoint
from w2v.training.backend import WorkerLostError


@pytest.fixture(autouse=True)
def write_corpus(in_empty_directory):
    write_lines("c.txt", CORPUS_LINES)


LONG_RUN_ARGUMENTS = ["--epochs", "100000", "--dim", "16"]


@pytest.fixture(autouse=True)
def enable_signals():
    with enable_interrupt_signals():
        yield


@contextmanager
def start_training(cli, *arguments, stderr_prefix=None, **options):
    """Yield a `w2v train` process once it has logged a line that starts with `stderr_prefix`, if given."""
    command = [*cli.command_prefix, "train", "-o", "m.w2v", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            assert not stderr_prefix or any(line.startswith(stderr_prefix) for line in process.stderr)
            yield process
        finally:
            process.kill()


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("failing_epoch", [1, 3])
def test_callback_error_saves_checkpoint_and_each_epoch_is_reported_once(failing_epoch):
    reported_epochs = []

    def record_epoch(metrics):
        reported_epochs.append(metrics["epoch"])
        if metrics["epoch"] == failing_epoch:
            raise AbortTraining

    with pytest.raises(AbortTraining):
        train_model(callback=record_epoch)
    train_model(callback=record_epoch, resume=True)
    assert reported_epochs == [1, 2, 3]
    assert_equals_uninterrupted_run()


def test_callback_stops_training_and_model_is_saved():
    train_model(callback=lambda metrics: metrics["epoch"] == 2)
    assert [metrics["epoch"] for metrics in w2v.load("m.w2v").history] == [1, 2]
    assert not CHECKPOINT_PATH.exists()


@pytest.mark.parametrize(("result", "expected_epoch_count"), [(True, 1), (np.True_, 1), (6, 3), ("text", 3), ([0], 3)])
def test_only_true_stops_training(result, expected_epoch_count):
    assert len(train_model(callback=lambda _: result).history) == expected_epoch_count


def test_sigint_is_deferred_during_final_save(monkeypatch):
    def interrupt_and_save(*arguments):
        signal.raise_signal(signal.SIGINT)
        save_embeddings(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "save_embeddings", interrupt_and_save)
        train_model()
    assert_equals_uninterrupted_run()


def test_application_signal_handler_is_called_after_checkpoint_and_restored():
    checkpoint_existed = []

    def handle_signal(*_):
        checkpoint_existed.append(CHECKPOINT_PATH.exists())

    previous_handler = signal.signal(signal.SIGTERM, handle_signal)
    try:
        with pytest.raises(KeyboardInterrupt):  # The handler returns, but `train` must not return a partial model.
            train_model(progress=lambda _: signal.raise_signal(signal.SIGTERM))
    finally:
        assert signal.signal(signal.SIGTERM, previous_handler) is handle_signal
    assert checkpoint_existed == [True]


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.parametrize("signal_number", STOP_SIGNALS)
def test_stop_signal_saves_checkpoint(cli, signal_number):
    with start_training(cli, "c.txt", "--log", "log", *LONG_RUN_ARGUMENTS, stderr_prefix="Read") as process:
        wait_until(Path("log").read_text)
        process.send_signal(signal_number)
        assert process.stderr.read().endswith("--resume to continue.\nError: interrupted\n")
        assert process.wait() == 128 + signal_number
    assert read_tokens_done() >= EPOCH_TOKENS
    assert list_file_names() == ["c.txt", "log", CHECKPOINT_PATH.name]


@pytest.mark.posix
@pytest.mark.slow
def test_sigterm_while_compiling_or_reading_leaves_no_files(cli, tmp_path_factory):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
    with start_training(cli, "c.txt", stderr_prefix="Compiling", env=environment) as process:
        process.terminate()
        assert (process.stderr.read(), process.wait()) == ("Error: interrupted\n", 143)
    with start_training(cli, "-", stdin=subprocess.PIPE) as process:
        process.stdin.write("a b\n" * 50_000)  # This exceeds the pipe's buffer, so it returns once reading has begun.
        process.stdin.flush()
        process.terminate()
        assert (process.stderr.read(), process.wait()) == ("Error: interrupted\n", 143)
    assert list_file_names() == ["c.txt"]


@pytest.mark.slow
def test_concurrent_run_is_rejected_and_killed_run_resumes(cli):
    with start_training(cli, "c.txt", "--checkpoint-every", "0", *LONG_RUN_ARGUMENTS, stderr_prefix="Read"):
        wait_until(CHECKPOINT_PATH.exists)
        with pytest.raises(W2VError, match=r"another process is writing m\.w2v"):
            train_model(restart=True)
    tokens_done = read_tokens_done()
    model = w2v.train("c.txt", "m.w2v", epochs=100_000, dim=16, resume=True, callback=lambda _: True)
    assert len(model.history) >= tokens_done / EPOCH_TOKENS
    assert list_file_names() == ["c.txt", "m.w2v"]


def test_worker_loss_without_checkpoint_restarts_from_initial_matrix(monkeypatch):
    get_matrix = SynchronousTrainer.get_matrix

    def lose_worker_once(_):
        monkeypatch.setattr(SynchronousTrainer, "get_matrix", get_matrix)
        raise WorkerLostError

    reported_metrics = []
    monkeypatch.setattr(SynchronousTrainer, "get_matrix", lose_worker_once)
    train_model(threads=2, callback=reported_metrics.append)
    assert [metrics["epoch"] for metrics in reported_metrics] == [1, 2, 3]
    assert_equals_uninterrupted_run(threads=2)


def test_sigint_is_not_deferred_during_worker_recovery(monkeypatch):
    def lose_worker(_):
        monkeypatch.setattr(CpuBackend, "create_trainer", interrupt_recovery)
        raise WorkerLostError

    def interrupt_recovery(*_):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("SIGINT was deferred")

    monkeypatch.setattr(SynchronousTrainer, "get_matrix", lose_worker)
    with pytest.raises(KeyboardInterrupt):
        train_model(threads=2)
