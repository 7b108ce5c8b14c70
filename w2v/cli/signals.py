"""Exits promptly on SIGINT, SIGTERM or SIGHUP. Training defers these signals while it has unsaved state."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from w2v.files.output import remove_transient_files
from w2v.system.signals import install_stop_handler, restore_handlers


class SignalExit(click.ClickException):
    """Ends the command with the conventional exit code for `signal_number`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("interrupted")
        self.args = (signal_number,)  # Unpickling passes these to the constructor.
        self.exit_code = 128 + signal_number  # type: ignore[misc]


def _force_exit(signal_number: int) -> None:
    remove_transient_files()
    with suppress(OSError):
        os.write(2, b"Error: interrupted\n")
    os._exit(128 + signal_number)


@contextmanager
def exit_on_signal(timeout_seconds: float) -> Iterator[None]:
    """Interrupt the block on the first stop signal, and raise `SignalExit` after it unwinds.

    A thread that is compiling cannot be interrupted, so the process exits if cleanup exceeds `timeout_seconds`.
    """
    received_signals: list[int] = []
    timer = threading.Timer(timeout_seconds, lambda: _force_exit(received_signals[0]))

    def handle_signal(signal_number: int, _: object) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 1:
            timer.start()
            raise KeyboardInterrupt

    previous_handlers = install_stop_handler(handle_signal)
    try:
        yield
    finally:
        timer.cancel()
        restore_handlers(previous_handlers)
        if received_signals:  # A library may have swallowed the KeyboardInterrupt, or converted it to another error.
            raise SignalExit(received_signals[0])
