"""Locks, positional I/O, memory advice, descriptor paths and resource limits on Linux and macOS."""

import sys

assert sys.platform != "win32"  # Type checkers skip the rest on Windows.

import fcntl
import math
import mmap
import os
import resource
import shlex
import signal
import struct
from collections.abc import Buffer, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
STDIN_PATH = Path("/dev/stdin")
DESCRIPTOR_PATH_PATTERN = r"/dev/fd/\d+"
CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
MAX_SYMLINK_DEPTH = 40
F_PREALLOCATE, F_ALLOCATEALL, F_PEOFPOSMODE = 42, 4, 3  # From macOS's <sys/fcntl.h>.


def try_lock(file: IO[Any]) -> bool:
    """Lock `file` exclusively until it is closed, without blocking. Return False if it is already locked."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # The file system has no locks. Proceed, because each write is still atomic.
        pass
    return True


def remove_lock(file: IO[Any]) -> None:
    """Delete and close the locked `file`, without deleting a lock of another process. Raises `OSError` on failure."""
    with file:
        Path(file.name).unlink()


def preallocate_file(file: IO[bytes], size_bytes: int) -> None:
    """Allocate `size_bytes` of disk space to `file`. Raises `OSError` on failure."""
    if sys.platform == "darwin":
        fcntl.fcntl(file, F_PREALLOCATE, struct.pack("Iiqqq", F_ALLOCATEALL, F_PEOFPOSMODE, 0, size_bytes, 0))
    else:
        os.posix_fallocate(file.fileno(), 0, size_bytes)


def sync_path(path: Path) -> None:
    """Flush the file or directory at `path` to disk. Raises `OSError` on failure."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # Its fsync leaves the data in the drive's cache.
            with suppress(OSError):  # Network file systems do not support this.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` over `target` atomically. Raises `OSError` on failure."""
    source.replace(target)


def write_part(file: IO[bytes], buffer: Buffer, offset: int) -> int:
    """Write some or all of `buffer` to `file` at byte `offset`, and return the number of bytes written."""
    return os.pwrite(file.fileno(), buffer, offset)


def read_part(file: IO[bytes], buffer: Buffer, offset: int) -> int:
    """Fill some or all of `buffer` from `file` at byte `offset`, and return the number of bytes read."""
    return os.preadv(file.fileno(), [buffer], offset)


def allocate_memory(size_bytes: int) -> mmap.mmap:
    """Return `size_bytes` of zeroed anonymous memory, or raise `MemoryError`.

    It uses huge pages where available, because random row access over small pages overflows the TLB.
    """
    try:
        mapping = mmap.mmap(-1, max(1, size_bytes), flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    if sys.platform == "linux":
        with suppress(OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping


def release_pages(mapping: mmap.mmap, start: int = 0, length: int | None = None) -> None:
    """Release `length` bytes (by default, the rest) of `mapping` from the page-aligned offset `start`.

    Anonymous pages may lose their contents. File-backed pages are read again on access.
    """
    advice = mmap.MADV_DONTNEED
    if sys.platform == "darwin" and not memoryview(mapping).readonly:  # There, MADV_DONTNEED frees no dirty pages.
        advice = mmap.MADV_FREE_REUSABLE
    with suppress(OSError):  # It is only advice, which locked memory rejects.
        mapping.madvise(advice, start, len(mapping) - start if length is None else length)


def get_descriptor(path: str | os.PathLike[str]) -> int | None:
    """Return the file descriptor that a `path` such as /dev/stdout or /dev/fd/3 refers to, or None.

    Reopening such a path would truncate a redirected file, or write to it at an independent offset.
    """
    link, descriptor_directory = Path(path), Path("/dev/fd").resolve()
    for _ in range(MAX_SYMLINK_DEPTH):
        if link.parent.resolve() == descriptor_directory and link.name.isdecimal():
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def get_descriptor_path(file: IO[bytes]) -> str:
    """Return a path by which this process can reopen `file`, even if it is unlinked."""
    return f"/dev/fd/{file.fileno()}"


def is_process_local(path: Path) -> bool:
    """Return whether the absolute `path` would refer to different content in another process."""
    return any(map(path.is_relative_to, ("/dev/fd", "/dev/stdin", "/proc")))


def is_broken_pipe(error: OSError) -> bool:
    """Return whether `error` means that the reader of a pipe has exited."""
    return isinstance(error, BrokenPipeError)


def join_command(arguments: Iterable[str]) -> str:
    """Return `arguments` as a command line for the platform's shell."""
    return shlex.join(arguments)


def _read_cgroup_limits(controller: str, *file_names: str) -> list[list[int]]:
    """Return the integers in the control files `file_names`, for each enclosing cgroup that sets them.

    `controller` names a hierarchy of cgroup v1, or is "" for v2. A container may mount its own cgroup as the root.
    """
    cgroups = {Path()}
    with suppress(OSError):
        for line in CGROUP_MEMBERSHIP_FILE.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controller in controllers.split(","):
                cgroup = Path(name.lstrip("/"))
                cgroups |= {cgroup, *cgroup.parents}
    limits = []
    for cgroup in cgroups:
        with suppress(OSError, ValueError):  # A file is absent, or contains "max".
            texts = [(CGROUP_ROOT / controller / cgroup / file_name).read_text() for file_name in file_names]
            limits.append([int(field) for text in texts for field in text.split()])
    return limits


def get_cpu_count() -> int:
    """Return the number of cores available to this process, given its CPU affinity and cgroup quotas."""
    quotas = _read_cgroup_limits("", "cpu.max") + _read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([os.process_cpu_count() or 1, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def get_memory_limit() -> int:
    """Return the smallest of the physical memory, the address space limit and the cgroup limits, in bytes."""
    cgroup_limits = _read_cgroup_limits("", "memory.max") + _read_cgroup_limits("memory", "memory.limit_in_bytes")
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [physical_bytes, resource.getrlimit(resource.RLIMIT_AS)[0], *(limit for (limit,) in cgroup_limits)]
    return min(limit for limit in limits if limit > 0)
