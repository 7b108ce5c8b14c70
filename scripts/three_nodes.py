"""Train over three Ray nodes, each in its own network namespace, kill one, and compare with a local run.

    unshare --user --map-root-user --net --pid --fork --mount-proc python scripts/three_nodes.py CORPUS

Linux only. With this command it has no route to any other network, and all its child processes exit with it.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HEAD_IP = "10.0.0.1"
TRAIN_OPTIONS = ["--seed=1", "--loss=nce", "--epochs=4"]
# `ray start`, without its external look-ups: the route to a public DNS server, and cloud metadata addresses.
RAY_START_SCRIPT = """
import os
from ray._private import node, ray_constants
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
node.Node.start_api_server = lambda *_, **__: None
node.ray._private.services.get_node_ip_address = lambda *_: os.environ["NODE_IP"]
main()
"""


def run_shell(command):
    """Run the shell `command`. Raises `CalledProcessError` if it fails."""
    subprocess.run(command, shell=True, check=True)


def start_node(ip, *role_options, command_prefix=()):
    """Start a Ray node at `ip` with `role_options`, under `command_prefix`."""
    options = [f"--node-ip-address={ip}", "--num-cpus=1", "--num-gpus=0", '--resources={"TPU": 0}', "--block"]
    command = [
        *command_prefix,
        sys.executable,
        "-c",
        RAY_START_SCRIPT,
        "start",
        *role_options,
        *options,
        "--object-store-memory=300000000",
    ]
    node = subprocess.Popen(command, env=os.environ | {"NODE_IP": ip, "PYTHONUNBUFFERED": "1"}, stdout=subprocess.PIPE)
    assert any(b"Ray runtime started" in line for line in node.stdout), "a node did not start"
    return node


def start_worker_node(node_number):
    """Start worker node `node_number` in its own network namespace."""
    ip, name = f"10.0.0.{node_number}", f"node{node_number}"
    run_shell(f"ip netns add {name} && ip link add {name} type veth peer eth0 netns {name}")
    run_shell(f"ip link set {name} master bridge0 up && ip -n {name} address add {ip}/24 dev eth0")
    run_shell(f"ip -n {name} link set eth0 up && ip -n {name} link set lo up")
    command_prefix = [
        "nsenter",
        f"--net=/run/netns/{name}",
        "unshare",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]
    return start_node(ip, f"--address={HEAD_IP}:6379", command_prefix=command_prefix)


def main(corpus, directory):
    run_shell("mount -t tmpfs none /run && ip link set lo up && ip link add bridge0 type bridge")
    run_shell(f"ip address add {HEAD_IP}/24 dev bridge0 && ip link set bridge0 up")
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32), RAY_TMPDIR=directory)
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    train_command = [sys.executable, "-m", "w2v", "train", corpus, *TRAIN_OPTIONS, "-o"]
    subprocess.run([*train_command, f"{directory}/local.w2v", "--threads=3"], check=True, stderr=subprocess.DEVNULL)

    nodes = [start_node(HEAD_IP, "--head", "--include-dashboard=false"), start_worker_node(2), start_worker_node(3)]
    command = [*train_command, f"{directory}/ray.w2v", f"--ray={HEAD_IP}:6379", "--checkpoint-every=1", "--log=-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        for line in run.stdout:
            if json.loads(line)["epoch"] == 2:
                run_shell("ip link set node3 down")  # Simulate a power failure: no connection is closed.
                nodes[2].kill()
                kill_time = time.monotonic()
                print("Killed the third node.", file=sys.stderr)
    assert run.returncode == 0
    assert Path(directory, "ray.w2v").read_bytes() == Path(directory, "local.w2v").read_bytes()
    print(
        f"The run finished {time.monotonic() - kill_time:.0f} s later, with the bytes of a local run on three threads."
    )


if __name__ == "__main__":
    if len(sys.argv) != 2 or os.getpid() != 1:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch_directory:
        main(sys.argv[1], scratch_directory)
