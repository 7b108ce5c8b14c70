import importlib.util
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from training_helpers import enable_interrupt_signals, generate_topic_lines, write_lines

import w2v
from w2v import W2VError

requires_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray has no build for this Python")


@pytest.fixture(autouse=True)
def corpus_file(in_empty_directory):
    write_lines("corpus.txt", generate_topic_lines())


def test_missing_ray_error_names_the_extra_and_python_version(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(W2VError, match=r"'ray' extra on Python 3\.14"):
        w2v.train("corpus.txt", ray="local")


@requires_ray
@pytest.mark.slow
def test_unreachable_address_is_an_error(cli, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray then does not rewrite a loopback address.
    monkeypatch.setenv("RAY_AUTH_TOKEN", "any")
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound_socket.getsockname()[1]}"
        message = cli.run_failing("train", "corpus.txt", "--ray", address, timeout=120)
    assert f"cannot join a Ray cluster at {address} (" in message


@requires_ray
@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_local_cluster_is_private_and_exits_with_the_driver(cli, signal_number):
    """The signal goes to the whole process group, as when a terminal is closed."""
    command = [*cli.command_prefix, "train", "corpus.txt", "--ray=local", "--workers=3", "--epochs=100000", "--log=-"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with enable_interrupt_signals(), subprocess.Popen(command, process_group=0, **pipes) as driver:
        try:
            assert driver.stdout.readline().startswith('{"epoch": 1')
            children = psutil.Process(driver.pid).children(recursive=True)
            (gcs_server,) = (process for process in children if process.name() == "gcs_server")
            (log_option,) = (argument for argument in gcs_server.cmdline() if argument.startswith("--log_dir"))
            log_directory = Path(log_option.partition("=")[2])
            agents = [process for process in children if "Agent" in process.name()]
            if signal_number == signal.SIGHUP:
                assert_no_external_access([psutil.Process(driver.pid), *children], gcs_server)
                assert_token_required(gcs_server)
        finally:
            os.killpg(driver.pid, signal_number)
        _, stderr = driver.communicate()
    if signal_number == signal.SIGKILL:
        for agent in agents:  # It would first spend a minute trying to report that the other processes exited.
            with suppress(psutil.NoSuchProcess):
                agent.kill()
    _, remaining = psutil.wait_procs(children, timeout=30)
    assert not [process for process in remaining if process.status() != psutil.STATUS_ZOMBIE]
    if signal_number == signal.SIGHUP:
        assert "Error: interrupted" in stderr.splitlines()
        assert Path("model.w2v.checkpoint").exists()
        assert not log_directory.exists()
    else:
        shutil.rmtree(log_directory.parent.parent)


def assert_no_external_access(processes, gcs_server):
    connections = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            connections += process.net_connections("inet")
            assert "dashboard.py" not in " ".join(process.cmdline())
    endpoints = [
        endpoint for connection in connections for endpoint in (connection.laddr, connection.raddr) if endpoint
    ]
    assert {endpoint.ip.removeprefix("::ffff:") for endpoint in endpoints} <= {"127.0.0.1", "::1"}
    assert gcs_server.environ()["RAY_USAGE_STATS_ENABLED"] == "0"


def assert_token_required(gcs_server):
    (port,) = {
        connection.laddr.port for connection in gcs_server.net_connections("tcp") if connection.status == "LISTEN"
    }
    script = f"from ray._raylet import GcsClient; GcsClient('127.0.0.1:{port}').get_all_node_info(timeout=20)"
    token_environment = {name: gcs_server.environ()[name] for name in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN")}
    with_token, without_token = (
        subprocess.run([sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True)
        for environment in (token_environment, {"RAY_AUTH_MODE": "disabled"})
    )
    assert with_token.returncode == 0
    assert "AuthenticationError" in without_token.stderr
