"""Anonymous scratch files, which the operating system removes however the process ends."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from w2v import system
from w2v.errors import W2VError


@contextmanager
def translate_scratch_errors(directory: str | None) -> Iterator[None]:
    """Convert an OSError in the block to a W2VError that names the scratch `directory`."""
    try:
        yield
    except OSError as error:
        raise W2VError(
            f"cannot write scratch files in {directory or tempfile.gettempdir()}: {error.strerror}; "
            "set --scratch to a directory with free disk space"
        ) from error


def create_scratch_file(directory: str | None) -> IO[bytes]:
    """Open an anonymous file in `directory`, or in the system's temporary directory. Raises W2VError on failure."""
    with translate_scratch_errors(directory):
        return tempfile.TemporaryFile(dir=directory, prefix="w2v-")


class SpillFile:
    """A thread-safe, append-only store of arrays in a scratch file in `directory`."""

    def __init__(self, directory: str | None) -> None:
        self._directory = directory
        self._file = create_scratch_file(directory)
        self._finalizer = weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._end_offset = 0

    def append(self, array: NDArray[Any]) -> int:
        """Write the contiguous `array` and return its byte offset. Raises W2VError if the write fails."""
        with self._lock:
            offset = self._end_offset
            self._end_offset += array.nbytes
        with translate_scratch_errors(self._directory):
            system.write_at(self._file, array.data, offset)
        return offset

    def read(self, offset: int, count: int, dtype: DTypeLike) -> NDArray[Any]:
        """Return a new array of `count` elements of `dtype`, read from the byte `offset`."""
        array = np.empty(count, dtype)
        system.read_at(self._file, array.data, offset)
        return array

    def rewind(self) -> None:
        """Append from offset 0 again. Earlier arrays stay readable until they are overwritten."""
        self._end_offset = 0

    def truncate(self) -> IO[bytes]:
        """Discard the bytes after the last appended array, and return the underlying file."""
        with translate_scratch_errors(self._directory):
            self._file.truncate(self._end_offset)
        return self._file

    def close(self) -> None:
        """Close the file, which deletes it."""
        self._finalizer()
