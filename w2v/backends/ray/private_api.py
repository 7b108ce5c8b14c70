"""Every use of Ray's private attributes. A test checks that each patch target exists in the installed Ray."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from unittest.mock import patch

CLUSTER_MODE_FLAG = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"
PROCESS_FACTORY = "ray._private.services.ConsolePopen"
API_SERVER_STARTER = "ray._private.node.Node.start_api_server"
WORKER_LOGS_FLAG = "ray._private.worker._worker_logs_enabled"
UV_RUNTIME_ENV_FLAG = "ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV"


def reload_environment() -> None:
    """Make Ray read its environment variables again. It reads them on import, which may have happened already."""
    raylet = import_module("ray._raylet")
    raylet.Config.initialize("")
    raylet.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def patch_driver() -> Iterator[None]:
    """Disable worker logs on standard output, and the upload of the working directory.

    Under `uv run`, Ray would upload the whole working directory, including the corpus, and install it for each worker.
    """
    with patch(WORKER_LOGS_FLAG, False), patch(UV_RUNTIME_ENV_FLAG, False):
        yield


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Make Ray use the loopback address for this node."""
    with patch(CLUSTER_MODE_FLAG, False):
        yield


def init_local_cluster(cpu_count: int, session_directory: str, **init_options: Any) -> None:
    """Start a single-node cluster of `cpu_count` CPUs, with its files in `session_directory`.

    It makes no cloud metadata request. `init_options` are passed to `ray.init`.
    """
    import ray

    with (
        patch(PROCESS_FACTORY, _ProcessGroup().start_process),
        # Ray starts this server even with the dashboard and usage statistics off. It queries cloud metadata addresses.
        patch(API_SERVER_STARTER),
    ):
        # TPU detection queries a metadata address too, unless the count is given.
        resources = {"TPU": 0}
        ray.init(
            "local", num_cpus=cpu_count, num_gpus=0, resources=resources, _temp_dir=session_directory, **init_options
        )


class _ProcessGroup:
    """Starts processes in a process group separate from the driver's.

    A closed terminal or `timeout` signals the driver's whole group, and the workers must survive that signal to return
    their rows for the checkpoint. They still exit when the driver does.
    """

    def __init__(self) -> None:
        self._leader_pid = 0

    def start_process(self, *arguments: Any, **options: Any) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(*arguments, process_group=self._leader_pid, **options)
        self._leader_pid = self._leader_pid or process.pid
        return process
