"""Run a command in a temporary copy of the checkout that Python 3.12 can import.

Usage: python3 scripts/backport.py COMMAND [ARGUMENT]...

A GPU machine often has an older Python than w2v requires. The copy is the command's working directory and is first on
its PYTHONPATH, so other paths must be absolute. w2v's dependencies must be installed. This file needs only Python 3.12.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
UNPARENTHESIZED_EXCEPT = re.compile(r"^( *except\*? )([\w.]+(?:, [\w.]+)+):", re.MULTILINE)
SITE_CUSTOMIZE = """
import collections, concurrent.futures, copy, dataclasses, itertools, os, sys, types

def map_with_buffer(executor, function, *iterables, timeout=None, chunksize=1, buffersize=None):
    pending = (executor.submit(function, *arguments) for arguments in zip(*iterables))
    futures = collections.deque(itertools.islice(pending, buffersize))
    def iterate_results():
        while futures:
            futures.extend(itertools.islice(pending, 1))
            yield futures.popleft().result(timeout)
    return iterate_results()

concurrent.futures.Executor.map = map_with_buffer
copy.replace = lambda value, **changes: (
    dataclasses.replace(value, **changes) if dataclasses.is_dataclass(value) else value._replace(**changes)
)
os.process_cpu_count = lambda: len(os.sched_getaffinity(0))
sys.modules["compression"] = compression = types.ModuleType("compression")
compression.__getattr__ = lambda name: getattr(__import__("backports.zstd"), name)
"""


def backport_source(source: str) -> str:
    """Return `source` without the syntax and keyword arguments that Python 3.12 lacks."""
    module = ast.parse(UNPARENTHESIZED_EXCEPT.sub(r"\1(\2):", source))
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("map", "batched", "itertools.batched"):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "strict"]
    future_import = ast.parse("from __future__ import annotations").body[0]
    module.body.insert(0 if ast.get_docstring(module) is None else 1, future_import)
    return ast.unparse(module)


def write_copy(directory: Path) -> None:
    """Copy the package, its tests and its scripts to `directory`, converted if this Python needs it."""
    for name in ("w2v", "tests", "scripts"):
        shutil.copytree(REPOSITORY_ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(REPOSITORY_ROOT / "pyproject.toml", directory)
    if sys.version_info < (3, 14):  # noqa: UP036
        for path in directory.rglob("*.py"):
            path.write_text(backport_source(path.read_text("utf-8")), "utf-8")
        (directory / "sitecustomize.py").write_text(SITE_CUSTOMIZE, "utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(prefix="w2v-") as temporary_directory:
        write_copy(Path(temporary_directory))
        python_path = os.pathsep.join(filter(None, [temporary_directory, os.environ.get("PYTHONPATH")]))
        exit_code = subprocess.call(sys.argv[1:], cwd=temporary_directory, env=os.environ | {"PYTHONPATH": python_path})
    sys.exit(exit_code)
