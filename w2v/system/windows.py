"""The Windows forms of the calls in `posix.py`, which documents them. Docstrings here state only the differences."""

import sys

assert sys.platform == "win32"  # Type checkers skip the rest on other platforms.

import ctypes
import errno
import glob
import mmap
import msvcrt
import os
import signal
import threading
import time
from collections.abc import Buffer, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
STDIN_PATH = Path("<stdin>")  # Standard input has no path, and no file can have this one.
DESCRIPTOR_PATH_PATTERN = r"[A-Za-z]:[\\/][^'\"]*w2v-\w+"
REPLACE_RETRY_DELAYS = (0.05, 0.15, 0.3, 0.5, 1, 2)

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_file_offset_lock = threading.Lock()


def try_lock(file: IO[Any]) -> bool:
    """The lock covers the first byte, so `file` must be at offset 0."""
    try:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    except PermissionError:
        return False
    except OSError:  # The file system has no locks.
        pass
    return True


def remove_lock(file: IO[Any]) -> None:
    """An open file cannot be deleted. For the same reason, this cannot delete a lock that another process has taken."""
    file.close()
    Path(file.name).unlink()


def preallocate_file(file: IO[bytes], size_bytes: int) -> None:
    """Setting the end of a file allocates its clusters. `truncate` would also write zeros to all of them."""
    handle, size = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno())), ctypes.c_int64(size_bytes)
    if not (_kernel32.SetFilePointerEx(handle, size, None, os.SEEK_SET) and _kernel32.SetEndOfFile(handle)):
        raise ctypes.WinError(ctypes.get_last_error())


def sync_path(path: Path) -> None:
    """Flushing needs write access, so a directory cannot be flushed."""
    if not path.is_dir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def replace_file(source: Path, target: Path) -> None:
    """An open file cannot be replaced, so this waits a few seconds for a reader, such as a query or a virus scanner."""
    for delay_seconds in REPLACE_RETRY_DELAYS:
        try:
            source.replace(target)
        except PermissionError:
            time.sleep(delay_seconds)
        else:
            return
    raise PermissionError(errno.EACCES, "another program has it open, or access is denied")


@contextmanager
def _seek_temporarily(file: IO[bytes], offset: int) -> Iterator[int]:
    with _file_offset_lock:
        descriptor = file.fileno()
        previous_offset = os.lseek(descriptor, 0, os.SEEK_CUR)
        os.lseek(descriptor, offset, os.SEEK_SET)
        try:
            yield descriptor
        finally:
            os.lseek(descriptor, previous_offset, os.SEEK_SET)


def write_part(file: IO[bytes], buffer: Buffer, offset: int) -> int:
    """Calls are serialized."""
    with _seek_temporarily(file, offset) as descriptor:
        return os.write(descriptor, buffer)


def read_part(file: IO[bytes], buffer: Buffer, offset: int) -> int:
    """Calls are serialized."""
    with _seek_temporarily(file, offset) as descriptor:
        return os.readinto(descriptor, buffer)


def allocate_memory(size_bytes: int) -> mmap.mmap:
    """It uses small pages, because large ones need a privilege."""
    try:
        return mmap.mmap(-1, max(1, size_bytes))
    except OSError as error:
        raise MemoryError from error


def release_pages(mapping: mmap.mmap, start: int = 0, length: int | None = None) -> None:
    """Unlocking pages that are not locked removes them from the working set, although the call reports failure."""
    import numpy as np  # ctypes cannot take the address of a read-only buffer.

    pages = np.frombuffer(mapping, np.uint8)[start:][:length]
    _kernel32.VirtualUnlock(ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(len(pages)))


def get_descriptor(path: str | os.PathLike[str]) -> int | None:
    """No path refers to a descriptor."""
    return None


def get_descriptor_path(file: IO[bytes]) -> str:
    """An open file keeps its name, which is escaped here because DuckDB expands wildcards."""
    return glob.escape(str(Path(file.name).absolute()))


def is_process_local(path: Path) -> bool:
    """Only standard input is."""
    return path.name == STDIN_PATH.name


def is_broken_pipe(error: OSError) -> bool:
    """The C runtime reports a write to a closed pipe as EINVAL."""
    return isinstance(error, BrokenPipeError) or (error.errno == errno.EINVAL and error.filename is None)


def join_command(arguments: Iterable[str]) -> str:
    """The quoting is that of the C runtime, since cmd.exe has no single quotes."""
    from subprocess import list2cmdline

    return list2cmdline(arguments)


def get_cpu_count() -> int:
    """There are no cgroups."""
    return os.process_cpu_count() or 1


def get_memory_limit() -> int:
    """It is the physical memory."""
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its size and the load in 32 bits each, then seven totals.
    if not _kernel32.GlobalMemoryStatusEx(status):
        raise ctypes.WinError(ctypes.get_last_error())
    return status[1]
