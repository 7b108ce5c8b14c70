"""The on-disk cache of compiled kernels. Any failure to read or write it is a cache miss.

Numba's own cache tracks only the file that defines a function, so it runs stale code after an edit to an inlined
function or a constant. It also falls back to `__pycache__`, and raises on damaged files.
"""

import hashlib
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import numba
import platformdirs
from llvmlite.binding import add_symbol
from numba.core import caching, serialize
from numba.core.environment import Environment
from numba.core.runtime import _nrt_python

IMPORT_ROOT = Path(__file__).parents[2]

# Regular expressions, because parsing every module would slow each start-up.
TYPE_CHECKING_BLOCK = re.compile(r"^if TYPE_CHECKING:.*\n(?:(?: .*)?\n)*", re.MULTILINE)
FROM_IMPORT = re.compile(r"^ *from (w2v\b[\w.]*|\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
PLAIN_IMPORT = re.compile(r"^ *import (w2v\b[\w.]*)", re.MULTILINE)


@cache
def _scan_module(path: Path) -> tuple[bytes, list[Path]]:
    """Return the digest of the source file `path`, and the paths of the w2v modules that it imports at run time."""
    source = path.read_text("utf-8")
    runtime_source = TYPE_CHECKING_BLOCK.sub("", source)
    module_names = PLAIN_IMPORT.findall(runtime_source)
    for module_name, imported_names in FROM_IMPORT.findall(runtime_source):
        if module_name.startswith("."):
            module_name = resolve_name(module_name, ".".join(path.parent.relative_to(IMPORT_ROOT).parts))
        module_names.append(module_name)
        if _get_module_path(module_name).name == "__init__.py":  # The imported names may be submodules.
            module_names += [f"{module_name}.{name}" for name in re.findall(r"\w+", imported_names)]
    return hashlib.sha256(source.encode()).digest(), list(filter(Path.exists, map(_get_module_path, module_names)))


@cache
def _get_module_path(module_name: str) -> Path:
    path = IMPORT_ROOT.joinpath(*module_name.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _get_cache_directory(module_name: str, source_path: str) -> Path:
    """Return the directory for a module's kernels, named by the digest of its source and transitive w2v imports.

    Numba distinguishes CPUs and signatures within the directory.
    """
    digest = hashlib.sha256(f"{module_name} {numba.__version__} {bool(numba.config.BOUNDSCHECK)}".encode())
    paths = [Path(source_path)]
    for path in paths:  # Breadth-first search: the list grows during the loop.
        source_digest, imported_paths = _scan_module(path)
        digest.update(source_digest)
        paths += [imported for imported in dict.fromkeys(imported_paths) if imported not in paths]
    root = Path(numba.config.CACHE_DIR) / "w2v" if numba.config.CACHE_DIR else platformdirs.user_cache_path("w2v")
    return root.expanduser().absolute() / digest.hexdigest()[:16]


class _DigestLocator(caching.UserProvidedCacheLocator):
    """The only cache location: there is no fallback to a directory without the digest."""

    @classmethod
    def from_function(cls, function: Any, source_path: str) -> Any:
        locator = cls(function, source_path)
        locator._cache_path = str(_get_cache_directory(function.__module__, source_path))
        return locator


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = (_DigestLocator,)

    def reduce(self, compile_result: Any) -> Any:
        *fields, callee_environments = super().reduce(compile_result)
        return *fields, tuple(map(_drop_globals, callee_environments))


def _drop_globals(environment: Any) -> Any:
    """Copy a callee's `environment` without its module, which unpickling would import. Only object mode needs that."""
    copy = Environment({"__name__": "builtins"})
    copy.env_name, copy.consts[:] = environment.env_name, environment.consts
    return copy


@cache
def _register_runtime_symbols() -> None:
    """Do the part of `rtsys.initialize` that cached code needs. The rest compiles functions that it contains."""
    for name, address in _nrt_python.c_helpers.items():
        add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class _VerifiedCacheFile(caching.IndexDataCacheFile):
    """An index (.nbi) and its data files (.nbc), each of which also stores its key and a checksum.

    Numba numbers the data files and writes the index first. After a failed or concurrent write, the index can
    therefore name a file that holds the code of another signature or CPU.
    """

    def save(self, key: Any, data: Any) -> None:
        payload = serialize.dumps(data)
        super().save(key, (key, zlib.crc32(payload), payload))

    def load(self, key: Any) -> Any:
        stored_key, checksum, payload = super().load(key) or (None, None, b"")
        return pickle.loads(payload) if stored_key == key and checksum == zlib.crc32(payload) else None

    def _load_index(self) -> Any:
        with suppress(Exception):  # A damaged index is empty, so the next `save` replaces it.
            return super()._load_index()
        return {}


class KernelCache(caching.FunctionCache):
    """The cache of one `function`. Raises OSError without a source file, and RuntimeError without a home directory."""

    _impl_class = _CacheImpl

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        directory = _get_cache_directory(function.__module__, function.__code__.co_filename)
        self._cache_file = _VerifiedCacheFile(str(directory), self._impl.filename_base, source_stamp=directory.name)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The base class also imports all of numba's typing and lowering rules, which only compilation needs.
        _register_runtime_symbols()
        with suppress(Exception):  # Unpickling a damaged file can raise almost any exception.
            return self._load_overload(signature, target_context)
        return None

    def _save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):
            super()._save_overload(signature, compile_result)
