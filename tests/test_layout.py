"""Imports follow the layer order, and a command loads only the libraries that it needs."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest
from model_factory import make_random_model

PACKAGE_DIRECTORY = Path(__file__).parent.parent / "w2v"
LAYERS = [
    *("__main__", "cli", "__init__", "api", "tuning", "evaluation", "backends", "training", "corpus", "formats"),
    *("jit", "queries", "model", "files", "settings", "tokenization", "system", "errors"),
]
"""Each layer may import only the layers after it."""
SLOW_IMPORTS = {"numba", "llvmlite", "duckdb", "matplotlib", "optuna", "pyarrow", "ray", "tqdm", "xopen"}
PLATFORM_CALL = re.compile(r"\b(os\.(pread|pwrite|posix_|sysconf)\w*|\w+\.madvise|mmap\.(MADV|MAP)_\w+|signal\.SIGHUP)")


def get_layer(path):
    return path.parts[0].removesuffix(".py")


def get_imported_layer(name):
    top_level_name = name.split(".")[1]
    return top_level_name if top_level_name in LAYERS else "__init__"


@cache
def read_sources():
    """Return each module's source by its path within the package."""
    return {path.relative_to(PACKAGE_DIRECTORY): path.read_text("utf-8") for path in PACKAGE_DIRECTORY.rglob("*.py")}


@cache
def find_imports():
    """Return a (path, dotted name) pair for each import, including those inside functions and `w2v.NAME` accesses."""
    imports = []
    for path, source in read_sources().items():
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(names=aliases):
                    imports += [(path, alias.name) for alias in aliases if alias.name != "w2v"]
                case ast.Attribute(value=ast.Name(id="w2v"), attr=name) if not name.startswith("_"):
                    imports.append((path, f"w2v.{name}"))
                case ast.ImportFrom(module=module, names=aliases, level=level):
                    assert not level, f"{path} has a relative import"
                    imports += [(path, f"{module}.{alias.name}") for alias in aliases]
    return imports


def test_imports_follow_layer_order():
    assert set(map(get_layer, read_sources())) == set(LAYERS)
    assert not [
        (path, name)
        for path, name in find_imports()
        if name.startswith("w2v.") and LAYERS.index(get_imported_layer(name)) < LAYERS.index(get_layer(path))
    ]


@pytest.mark.parametrize(
    ("module", "allowed_directories"),
    [
        ("click", ["cli"]),
        ("tqdm", ["cli"]),
        ("numba", ["backends", "training", "corpus", "formats", "jit"]),
        ("ray", ["backends/ray"]),
        ("triton", ["backends/cuda"]),
        ("cuda", ["backends/cuda"]),
        ("fcntl", ["system"]),
        ("resource", ["system"]),
        ("w2v.system.posix", ["system"]),
    ],
)
def test_module_is_imported_only_in_allowed_directories(module, allowed_directories):
    importers = [path for path, name in find_imports() if f"{name}.".startswith(f"{module}.")]
    assert not [path for path in importers if not any(map(path.is_relative_to, allowed_directories))]


def test_platform_calls_occur_only_in_system_package():
    callers = [path for path, source in read_sources().items() if PLATFORM_CALL.search(source)]
    assert set(map(get_layer, callers)) == {"system"}


@pytest.fixture
def get_loaded_packages(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")

    def run_command(command):
        result = cli.run(*command.split())
        assert result.returncode == 0, result.stderr[-500:]
        packages = set(re.findall(r"^import time:.*\| +(\w+)", result.stderr, re.MULTILINE))
        assert "click" in packages
        return packages

    return run_command


@pytest.mark.parametrize("command", ["--help", "train --help"])
def test_help_does_not_import_numpy(command, get_loaded_packages):
    assert not get_loaded_packages(command) & {"numpy", *SLOW_IMPORTS}


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        *("similar a", "analogy a b c", "predict a", "recommend a b", "similarity a b", "embed a", "vocab", "info"),
        *("export", "compare model.w2v model.w2v"),
    ],
)
def test_query_has_no_slow_imports(command, get_loaded_packages):
    make_random_model(list("abcde")).save("model.w2v")
    assert not get_loaded_packages(command) & SLOW_IMPORTS
