"""The kernel cache, in subprocesses that import a copy of `w2v.jit` with a few small modules beside it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import w2v.errors
import w2v.jit

pytestmark = pytest.mark.slow

SOURCES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2\n",
    "annotations.py": "type Number = int\n",
    "unrelated.py": "VALUE = 1\n",
    "nested/__init__.py": "",
    "nested/scaling.py": """
from .. import constants
from w2v.jit.compiler import inline_function

@inline_function
def scale_value(value):
    return constants.FACTOR * value
""",
    "example.py": """
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from w2v.annotations import Number

from w2v.jit.compiler import kernel
from w2v.nested.scaling import (
    scale_value,
)

@kernel
def compute_result(value):
    return scale_value(value)
""",
}

PROGRAM = """
import w2v.unrelated
from w2v.example import compute_result

if {max_file_bytes}:
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_bytes}, {max_file_bytes}))
print(compute_result({argument}), "hit" if compute_result.stats.cache_hits else "miss")
"""


@pytest.fixture(autouse=True)
def example_package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Path(w2v.jit.__file__).parent, "w2v/jit", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(w2v.errors.__file__, "w2v")
    Path("w2v/nested").mkdir()
    for name, source in SOURCES.items():
        Path("w2v", name).write_text(source)


def run_kernel(argument=10, max_file_bytes=None, **variables):
    """Return the kernel's result, and whether its code was a cache "hit" or "miss"."""
    environment = os.environ | {"NUMBA_CACHE_DIR": "cache", "PYTHONPATH": "."} | variables
    command = [sys.executable, "-B", "-c", PROGRAM.format(argument=argument, max_file_bytes=max_file_bytes)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout.strip()


def edit_module(name, old_text, new_text):
    path = Path("w2v", name)
    path.write_text(path.read_text().replace(old_text, new_text))


def find_files(suffix):
    return sorted(Path().rglob(f"*{suffix}"))


def test_edit_to_imported_function_or_constant_recompiles():
    assert run_kernel() == "20 miss"
    edit_module("constants.py", "2", "3")
    assert run_kernel() == "30 miss"
    edit_module("nested/scaling.py", "*", "+")
    assert run_kernel() == "13 miss"


def test_edit_outside_runtime_imports_does_not_recompile():
    assert run_kernel() == "20 miss"
    edit_module("unrelated.py", "1", "2")
    edit_module("annotations.py", "int", "float")
    assert run_kernel() == "20 hit"


def test_bounds_checking_has_separate_cache():
    assert run_kernel(NUMBA_BOUNDSCHECK="0") == "20 miss"
    assert run_kernel(NUMBA_BOUNDSCHECK="1") == "20 miss"


def test_default_directory_is_user_cache_directory():
    assert run_kernel(NUMBA_CACHE_DIR="", XDG_CACHE_HOME=str(Path("user_cache").absolute())) == "20 miss"
    assert [path.parts[:2] for path in find_files(".nbi")] == [("user_cache", "w2v")]


def test_unwritable_directory_compiles_without_cache():
    Path("cache").write_text("a file, so that even root cannot create the directory")
    assert run_kernel() == "20 miss"
    edit_module("constants.py", "2", "3")
    assert run_kernel() == "30 miss"
    assert not find_files(".nbi")
    assert not find_files("__pycache__")


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_damaged_file_is_cache_miss_and_is_replaced(suffix):
    assert run_kernel() == "20 miss"
    (path,) = find_files(suffix)
    content = path.read_bytes()
    middle = len(content) // 2
    damaged_contents = [b"", content[:middle]]
    if suffix == ".nbc":  # Zeros inside the machine code leave a valid pickle.
        offset = content.index(b"ELF") if b"ELF" in content else middle
        damaged_contents.append(content[:offset] + bytes(64) + content[offset + 64 :])
    for damaged_content in damaged_contents:
        path.write_bytes(damaged_content)
        assert run_kernel() == "20 miss"
    assert run_kernel() == "20 hit"


@pytest.mark.posix
def test_failed_write_never_loads_code_of_another_signature():
    assert run_kernel(10) == "20 miss"
    (index_path,) = find_files(".nbi")
    index_bytes = index_path.stat().st_size
    index_path.write_bytes(b"")
    # The new index is written and names the integer version's data file. Replacing that file exceeds the limit.
    assert run_kernel(0.25, max_file_bytes=2 * index_bytes) == "0.5 miss"
    assert index_path.stat().st_size
    assert run_kernel(0.25) == "0.5 miss"
    assert run_kernel(0.25) == "0.5 hit"


def test_hit_allocates_and_raises_without_importing_lowering_rules():
    Path("w2v/arrays.py").write_text("""
import numpy as np
from w2v.jit.compiler import kernel

@kernel
def copy_values(values, length):
    result = np.zeros(length)
    result[:] = values
    return result
""")
    program = """
import sys, numpy as np
from w2v.arrays import copy_values

print(copy_values(np.ones(2), 2))
try:
    copy_values(np.ones(2), 3)
except ValueError:
    print("numba.np.arrayobj" in sys.modules)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": "cache", "PYTHONPATH": "."}
    outputs = [subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) for _ in range(2)]
    assert [output.splitlines() for output in outputs] == [["[1. 1.]", "True"], ["[1. 1.]", "False"]]
