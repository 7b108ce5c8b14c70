"""Random access to the decompressed bytes of an input."""

import logging
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO

from w2v.errors import W2VError
from w2v.files.input import COMPRESSION_SIGNATURE, InputFile, translate_read_errors

COPY_CHUNK_BYTES = 1 << 20
NOTICE_BYTES = 1 << 28

logger = logging.getLogger("w2v")


class MappedFile:
    """The non-empty `file` as the read-only `buffer`. A compressed file or a member is first copied to disk.

    Raises `W2VError` if `file` is unreadable or the temporary directory is full.
    """

    def __init__(self, file: InputFile) -> None:
        self.file = file
        with translate_read_errors(file):
            self._stream: IO[bytes] = file.open_raw()
        if file.path is None or COMPRESSION_SIGNATURE.match(self._stream.read(6)):
            self._stream.close()
            self._stream = _decompress_to_temporary_file(file)
        weakref.finalize(self, self._stream.close)
        self._version = self._get_version()
        self.buffer = mmap.mmap(self._stream.fileno(), 0, access=mmap.ACCESS_READ)

    def check_unchanged(self) -> None:
        """Raise `W2VError` if the file was written in place, after which `buffer` holds other values or faults."""
        if self._get_version() != self._version:
            raise W2VError(f"{self.file} was modified after it was opened: load it again")

    def _get_version(self) -> tuple[int, int]:
        status = os.fstat(self._stream.fileno())
        return status.st_size, status.st_mtime_ns


def _read_chunks(file: InputFile) -> Iterator[bytes]:
    with file.open_binary() as stream:
        yield from iter(lambda: stream.read(COPY_CHUNK_BYTES), b"")


def _decompress_to_temporary_file(file: InputFile) -> IO[bytes]:
    try:
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        for index, chunk in enumerate(_read_chunks(file)):
            copy.write(chunk)
            if index == NOTICE_BYTES // COPY_CHUNK_BYTES:
                logger.info(f"Decompressing {file} to a temporary file. An uncompressed copy would open faster.")
        copy.flush()
    except OSError as error:
        raise W2VError(
            f"cannot decompress {file} in {tempfile.gettempdir()} ({error.strerror}): decompress it yourself"
        ) from error
    return copy
