"""The interface to platform-specific calls. Each platform module implements every name used here."""

import sys
from collections.abc import Buffer, Callable
from typing import IO

from w2v.errors import W2VError

if sys.platform == "win32":
    from w2v.system import windows as _platform
else:
    from w2v.system import posix as _platform

MAX_TRANSFER_BYTES = 1 << 30  # macOS rejects a transfer of 2 GiB or more.

DESCRIPTOR_PATH_PATTERN = _platform.DESCRIPTOR_PATH_PATTERN
STDIN_PATH = _platform.STDIN_PATH
STOP_SIGNALS = _platform.STOP_SIGNALS
allocate_memory = _platform.allocate_memory
get_cpu_count = _platform.get_cpu_count
get_descriptor = _platform.get_descriptor
get_descriptor_path = _platform.get_descriptor_path
get_memory_limit = _platform.get_memory_limit
is_broken_pipe = _platform.is_broken_pipe
is_process_local = _platform.is_process_local
join_command = _platform.join_command
preallocate_file = _platform.preallocate_file
release_pages = _platform.release_pages
remove_lock = _platform.remove_lock
replace_file = _platform.replace_file
sync_path = _platform.sync_path
try_lock = _platform.try_lock


def write_at(file: IO[bytes], buffer: Buffer, offset: int) -> None:
    """Write all of the C-contiguous `buffer` to `file` at byte `offset`. Thread-safe; raises `OSError` on failure."""
    _transfer_bytes(_platform.write_part, file, buffer, offset)


def read_at(file: IO[bytes], buffer: Buffer, offset: int) -> None:
    """Fill the C-contiguous `buffer` from `file` at byte `offset`. Thread-safe; raises `OSError` on failure."""
    _transfer_bytes(_platform.read_part, file, buffer, offset)


def _transfer_bytes(
    transfer_part: Callable[[IO[bytes], Buffer, int], int], file: IO[bytes], buffer: Buffer, offset: int
) -> None:
    remaining = memoryview(buffer)
    while remaining.nbytes and (byte_count := transfer_part(file, remaining.cast("B")[:MAX_TRANSFER_BYTES], offset)):
        remaining, offset = remaining.cast("B")[byte_count:], offset + byte_count


def require_memory(size_bytes: int, purpose: str, hint: str) -> None:
    """Raise `W2VError` if `size_bytes` exceeds the memory limit, before the process swaps or is killed.

    The message starts with `purpose` and ends with `hint`.
    """
    if size_bytes > (limit_bytes := get_memory_limit()):
        raise W2VError(
            f"{purpose} would need {size_bytes / 1e9:,.1f} GB of memory, "
            f"and the limit is {limit_bytes / 1e9:,.1f} GB: {hint}"
        )
