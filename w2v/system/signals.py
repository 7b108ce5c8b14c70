"""Handlers for the stop signals, which defer them while a run has unsaved state or clean up before they kill."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from w2v.system import STOP_SIGNALS


def install_stop_handler(handler: Any) -> dict[int, Any]:
    """Install `handler` for the stop signals, and return the previous handlers by signal number.

    An ignored signal, as under nohup, stays ignored. Outside the main thread, nothing is installed.
    """
    if threading.current_thread() is not threading.main_thread():
        return {}
    enabled_signals = [number for number in STOP_SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    return {number: signal.signal(number, handler) for number in enabled_signals}


def restore_handlers(handlers: dict[int, Any]) -> None:
    """Reinstall the `handlers` that `install_stop_handler` returned."""
    for signal_number, handler in handlers.items():
        signal.signal(signal_number, handler)


@contextmanager
def run_before_termination(cleanup: Callable[[], None]) -> Iterator[None]:
    """In the block, call `cleanup` before a stop signal that has no handler kills the process. Main thread only."""

    def handle_signal(signal_number: int, _: object) -> None:
        cleanup()
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    fatal_signals = [number for number in STOP_SIGNALS if is_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    previous_handlers: dict[int, Any] = {number: signal.signal(number, handle_signal) for number in fatal_signals}
    try:
        yield
    finally:
        restore_handlers(previous_handlers)


class DeferredSignals:
    """A context manager that queues stop signals after `defer`, and re-raises the first one on exit."""

    def __init__(self) -> None:
        self.pending_signals: list[int] = []
        self._previous_handlers: dict[int, Any] | None = None

    def defer(self) -> None:
        """Start appending stop signals to `pending_signals`. Idempotent."""
        if self._previous_handlers is None:
            self._previous_handlers = install_stop_handler(lambda number, _: self.pending_signals.append(number))

    def restore(self) -> None:
        """Reinstall the previous handlers. Signals that are already pending stay pending."""
        restore_handlers(self._previous_handlers or {})
        self._previous_handlers = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        self.restore()
        # Any other exception is more informative than the signal, so it takes precedence.
        if self.pending_signals and exception_type in (None, KeyboardInterrupt):
            signal.raise_signal(self.pending_signals[0])
