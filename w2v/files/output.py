"""Output files: written atomically, locked against other runs, and cleaned up however the process ends."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, cast
from zlib import crc32

from w2v import system
from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.compression import open_compressed
from w2v.files.overwriting import OutputKind, OverwritePolicy
from w2v.files.terminal import TerminalWriter
from w2v.system.signals import run_before_termination

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_held_locks: set[IO[str]] = set()
_temporary_directories: set[Path] = set()


def is_stdout(path: PathLike) -> bool:
    """Return whether `path` is the string "-", which means standard output."""
    return path == "-"


def is_stream(path: PathLike) -> bool:
    """Return whether `path` is a pipe, device or descriptor, which cannot be replaced or have sibling files."""
    return system.get_descriptor(path) is not None or (Path(path).exists() and not Path(path).is_file())


def strip_compression_suffix(path: PathLike) -> Path:
    """Return `path` without a final suffix in `COMPRESSION_SUFFIXES`."""
    return Path(path).with_suffix("") if Path(path).suffix in COMPRESSION_SUFFIXES else Path(path)


@contextmanager
def open_output(path: PathLike, kind: OutputKind, policy: OverwritePolicy) -> Iterator[IO[bytes]]:
    """Yield a binary file that atomically replaces `path`, compressed according to its suffix. "-" is standard output.

    Control characters are escaped on a terminal. Raises `W2VError` if `policy` forbids writing an output of `kind` to
    `path`, or if writing fails.
    """
    policy.check(path, kind)
    with ExitStack() as stack:
        if is_stdout(path):
            sys.stdout.flush()
            file: IO[bytes] = sys.stdout.buffer
        else:
            file = stack.enter_context(stack.enter_context(write_atomically(path)).open("wb"))
        if Path(path).suffix in COMPRESSION_SUFFIXES:
            yield stack.enter_context(open_compressed(file, "wb", Path(path).suffix[1:], os.fspath(path)))
        else:
            yield cast(IO[bytes], TerminalWriter(file)) if file.isatty() else file
            file.flush()


@contextmanager
def translate_write_errors(path: PathLike) -> Iterator[None]:
    """Convert an `OSError` in the block, other than `BrokenPipeError`, to a `W2VError` that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise W2VError(f"cannot write {path}: {error.strerror or error}") from error


def _get_temporary_prefix(target: Path) -> str:
    return f".w2v-draft-{crc32(os.fsencode(target.name)):08x}-"  # Later runs glob for this prefix.


@contextmanager
def _register_lock(lock_file: IO[str]) -> Iterator[None]:
    """Let `remove_transient_files` remove `lock_file` during the block."""
    _held_locks.add(lock_file)
    try:
        yield
    finally:
        _held_locks.remove(lock_file)


@contextmanager
def _create_temporary_directory(prefix: str, parent: Path | None) -> Iterator[Path]:
    """Yield a directory that is removed after the block, even on SIGTERM. It holds a lock while it is in use."""
    with run_before_termination(remove_transient_files), tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as name:
        _temporary_directories.add(directory := Path(name))
        try:
            with (directory / "lock").open("a") as lock_file, _register_lock(lock_file):
                system.try_lock(lock_file)
                (directory / "content").mkdir()  # Its existence shows `remove_temporary_files` that the lock was taken.
                yield directory / "content"
        finally:
            _temporary_directories.remove(directory)


@contextmanager
def _copy_to_descriptor(descriptor: int) -> Iterator[Path]:
    """Yield a temporary path, and copy its contents to `descriptor` if the block succeeds."""
    with os.fdopen(descriptor, "wb", closefd=False) as target, _create_temporary_directory("w2v-", None) as directory:
        temporary_path = Path(directory, "output")
        yield temporary_path
        with temporary_path.open("rb") as source:
            shutil.copyfileobj(source, target)


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, so that a crash leaves no partial file.

    A pipe or device is written directly. Raises `W2VError` if writing fails.
    """
    with translate_write_errors(path):
        if Path(path).is_dir():
            raise W2VError(f"cannot write {path}: it is a directory")
        if (descriptor := system.get_descriptor(path)) is not None and not (
            Path(path).is_fifo() or os.isatty(descriptor)
        ):
            with _copy_to_descriptor(descriptor) as temporary_path:
                yield temporary_path
            return
        if is_stream(path):
            yield Path(path)
            return
        target = Path(path).resolve()
        remove_temporary_files(target)
        with _create_temporary_directory(_get_temporary_prefix(target), target.parent) as directory:
            temporary_path = Path(directory, target.name)
            temporary_path.touch()
            mode = (target if target.exists() else temporary_path).stat().st_mode
            yield temporary_path
            system.sync_path(temporary_path)
            temporary_path.chmod(mode)
            system.replace_file(temporary_path, target)
        with suppress(OSError):  # Some file systems cannot sync a directory.
            system.sync_path(target.parent)


def check_writable_directory(path: PathLike) -> None:
    """Raise `W2VError` if no file can be created beside `path`, so that long work does not end in that error."""
    if not is_stdout(path) and not is_stream(path):
        with translate_write_errors(path):
            tempfile.TemporaryFile(dir=Path(path).resolve().parent, prefix=".w2v-").close()


def remove_temporary_files(path: PathLike) -> None:
    """Delete the partial writes of `path` that killed processes left."""
    target = Path(path).resolve()
    for directory in target.parent.glob(_get_temporary_prefix(target) + "*"):
        with suppress(OSError):
            if (directory / "lock").exists():  # Release 0.1.0 made no lock.
                with (directory / "lock").open("a") as lock_file:
                    if not ((directory / "content").exists() and system.try_lock(lock_file)):
                        continue
            if any(directory.iterdir()):  # An empty one may be about to get its lock.
                shutil.rmtree(directory)


def reserve_disk_space(path: PathLike, size_bytes: int) -> IO[bytes]:
    """Return an unnamed file that holds `size_bytes` on the file system of `path` until it is closed.

    Raises `W2VError` if the space is not available.
    """
    directory = Path(path).resolve().parent
    with translate_write_errors(path):
        file = tempfile.TemporaryFile(dir=directory, prefix=".w2v-")  # noqa: SIM115
    try:
        if size_bytes > shutil.disk_usage(directory).free > 0:  # Some network file systems always report 0.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        system.preallocate_file(file, size_bytes)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            file.close()
            raise W2VError(
                f"cannot write {path}, which needs {size_bytes / 1e6:,.1f} MB: {error.strerror}; "
                "free disk space, or choose another path"
            ) from error
    return file


@contextmanager
def lock_output(path: PathLike) -> Iterator[None]:
    """Hold an exclusive lock on `path` for the block, through the file `.NAME.lock` in its directory.

    Raises `W2VError` if the directory is not writable or another process holds the lock.
    """
    target = Path(path).resolve()
    lock_path = target.with_name(f".{target.name}.lock")
    while True:
        with translate_write_errors(path):
            lock_file = lock_path.open("a")
        with lock_file:
            if not system.try_lock(lock_file):
                raise W2VError(f"another process is writing {path}: wait for it, or choose another output path")
            if not os.fstat(lock_file.fileno()).st_nlink:  # The previous holder unlinked it after we opened it.
                continue
            try:
                with _register_lock(lock_file):
                    yield
            finally:
                with suppress(OSError):
                    system.remove_lock(lock_file)
            return


def remove_transient_files() -> None:
    """Delete this process's lock files and partial writes, before it exits without unwinding."""
    for lock_file in list(_held_locks):
        with suppress(OSError):
            system.remove_lock(lock_file)
    for directory in list(_temporary_directories):
        shutil.rmtree(directory, ignore_errors=True)
