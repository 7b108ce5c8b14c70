"""The decorators that compile functions with numba."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from w2v.errors import W2VError
from w2v.jit.cache import KernelCache

if numba.config.DISABLE_JIT:
    raise W2VError("NUMBA_DISABLE_JIT is set, but w2v's kernels use intrinsics that only run compiled: unset it")

# No "nnan" or "ninf": LLVM would remove the check for divergence.
COMPILE_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "nsz", "reassoc", "arcp"}, "no_cfunc_wrapper": True}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` for calls from Python. It releases the GIL, and its machine code is cached where possible."""
    return _compile_kernel(function)


def non_allocating_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a `kernel` without reference counting, whose atomic operations LLVM cannot remove from complex loops."""
    return _compile_kernel(function, _nrt=False)


def _compile_kernel[F: Callable[..., Any]](function: F, **options: Any) -> F:
    dispatcher = numba.njit(nogil=True, **COMPILE_OPTIONS, **options)(function)
    # The hook searches all installed packages for numba extensions. Compilation does so anyway; a cache hit need not.
    dispatcher._compilation_chain_init_hook = lambda: None
    with suppress(OSError, RuntimeError):  # No source file or no home directory: compile in every process.
        dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)


def inline_function[F: Callable[..., Any]](function: F) -> F:
    """Let kernels call and inline `function`. It may use arrays but not allocate them: reference counting is off."""
    return cast(F, register_jitable(forceinline=True, _nrt=False, **COMPILE_OPTIONS)(function))


class _CompileListener(event.Listener):
    """Logs the first compilation of a kernel in this process, to explain the delay."""

    has_logged = False

    def on_start(self, compile_event: Any) -> None:
        if not self.has_logged and compile_event.data["dispatcher"].py_func.__module__.startswith("w2v."):
            self.has_logged = True
            logging.getLogger("w2v").info("Compiling for this CPU. This takes several seconds; the result is cached.")

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
