"""Joins a Ray cluster, or starts a private one on this machine."""

import logging
import os
import secrets
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from w2v.backends.ray import private_api
from w2v.errors import W2VError
from w2v.system import STOP_SIGNALS
from w2v.system.signals import restore_handlers

MAX_PYTHON_VERSION = (3, 14)  # The latest for which Ray has a build.
# By default, Ray retries an unreachable address for minutes.
CONNECT_TIMEOUT_ENVIRONMENT = {"RAY_py_gcs_connect_timeout_s": "5", "RAY_gcs_server_port_wait_time_s": "1"}
LOCAL_CLUSTER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
}
# Ray's sockets are several levels below the temporary directory, and a socket path is limited to 103 bytes.
MAX_TEMP_DIRECTORY_LENGTH = 20
LOGGING_OPTIONS = {"logging_level": logging.CRITICAL, "log_to_driver": False}


@contextmanager
def connect_to_cluster(address: str, local_cpu_count: int) -> Iterator[None]:
    """Connect to the cluster at `address`, or start one of `local_cpu_count` CPUs if `address` is "local".

    A program that is already connected to Ray keeps its connection, and that cluster is used.
    Raises `W2VError` if Ray is not installed or the cluster cannot be joined.
    """
    is_local = address == "local"
    if "ray" in sys.modules and _import_ray().is_initialized():
        if is_local:
            raise W2VError("this program is already connected to Ray: pass ray='auto' to train on that cluster")
        yield
        return
    if is_local:
        environment = LOCAL_CLUSTER_ENVIRONMENT | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    else:
        environment = CONNECT_TIMEOUT_ENVIRONMENT | dict(os.environ)
    with _configure_ray(environment), private_api.patch_driver(), ExitStack() as stack:
        with _preserve_signal_handlers():
            stack.enter_context(_start_local_cluster(local_cpu_count) if is_local else _join_cluster(address))
        yield


def _import_ray() -> Any:
    try:
        import ray
    except ModuleNotFoundError as error:
        version = ".".join(map(str, MAX_PYTHON_VERSION))
        note = ", the latest that Ray supports" if sys.version_info[:2] > MAX_PYTHON_VERSION else ""
        raise W2VError(
            f"--ray needs Ray: install w2v's 'ray' extra on Python {version}{note}, "
            "as with pip install '.[ray]' in its checkout"
        ) from error
    return ray


@contextmanager
def _configure_ray(environment: dict[str, str]) -> Iterator[None]:
    """Import Ray with the variables in `environment` set. On exit, restore the variables and Ray's configuration."""
    with ExitStack() as stack, patch.dict(os.environ, environment):
        _import_ray()
        stack.callback(private_api.reload_environment)
        private_api.reload_environment()
        yield


@contextmanager
def _preserve_signal_handlers() -> Iterator[None]:
    """Undo the SIGTERM handler that `ray.init` installs."""
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        restore_handlers({number: saved for number, saved in handlers.items() if signal.getsignal(number) is not saved})


@contextmanager
def _start_local_cluster(cpu_count: int) -> Iterator[None]:
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= MAX_TEMP_DIRECTORY_LENGTH else "/tmp"
    with (
        private_api.restrict_to_loopback(),
        tempfile.TemporaryDirectory(prefix="w2v-", dir=parent, ignore_cleanup_errors=True) as session_directory,
    ):
        try:
            private_api.init_local_cluster(cpu_count, session_directory, **LOGGING_OPTIONS)
            yield
        finally:
            _import_ray().shutdown(wait_for_processes=True)


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    ray = _import_ray()
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            ray.init(address, **LOGGING_OPTIONS)
        except ray.exceptions.AuthenticationError as error:
            raise W2VError(
                f"cannot join a Ray cluster at {address} without its token: set RAY_AUTH_TOKEN to the output of "
                "`ray get-auth-token` on the head node, or set RAY_AUTH_MODE=disabled if the cluster has no token"
            ) from error
        except (OSError, ValueError, RuntimeError, ImportError) as error:
            reason = " ".join(str(error).split())[:300].rstrip(".")
            raise W2VError(
                f"cannot join a Ray cluster at {address} ({reason}): set --ray to the HOST:PORT that "
                "`ray start --head` printed, and run w2v on one of the cluster's nodes"
            ) from error
        yield
