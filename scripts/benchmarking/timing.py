"""The time and peak memory of one process.

A child's peak memory starts at its parent's size, so this file runs as a small launcher process between them.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any


def time_command(
    command: list[str], directory: Path, environment: dict[str, str], timeout: float
) -> tuple[dict[str, Any], str]:
    """Run `command` in `directory`, with the extra `environment`, for at most `timeout` seconds.

    Returns its metrics, or a record with the key "error", and its output.
    """
    launcher = [sys.executable, __file__, str(timeout), *command]
    bytecode_environment = {"PYTHONDONTWRITEBYTECODE": ""}  # Cache bytecode, as an installed package does.
    result = subprocess.run(
        launcher, cwd=directory, env=os.environ | bytecode_environment | environment, capture_output=True
    )
    output = result.stderr.decode(errors="replace").strip()
    if result.returncode:
        return {"error": f"status {result.returncode}: {output[-300:]}"}, output
    return json.loads(result.stdout), output


def _run_with_timeout(timeout: float, command: list[str]) -> int:
    def kill_child(*_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)

    start_time = time.perf_counter()
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, process_group=0)
    for signal_number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, kill_child)
    signal.setitimer(signal.ITIMER_REAL, timeout)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start_time
    timed_out = bool(status) and seconds >= timeout
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"seconds": timeout if timed_out else seconds, "peak_bytes": peak_bytes, "timed_out": timed_out}))
    return 0 if timed_out else os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_run_with_timeout(float(sys.argv[1]), sys.argv[2:]))
