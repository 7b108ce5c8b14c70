"""An encoded corpus: vocabulary ids in a memory-mapped scratch file."""

import mmap
import os
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from w2v import system
from w2v.files.scratch import create_scratch_file, translate_scratch_errors
from w2v.model.arrays import Float32Array, Int64Array

LINE_START = 1 << 31  # Set in the id of each line's first token.
ID_MASK = LINE_START - 1
CHUNK_SIZE = 1 << 20
DIGEST_RADIX = 0x9E3779B97F4A7C15
DIGEST_BATCH_SIZE = 1 << 15


class IdStream:
    """The vocabulary `ids` in corpus order and, for weighted events, their `weights`.

    `mappings` are the memory maps behind the arrays, if any.
    """

    def __init__(
        self, ids: NDArray[np.uint32], weights: Float32Array | None = None, mappings: Sequence[mmap.mmap] = ()
    ) -> None:
        self.ids = ids
        self.weights = weights
        self._mappings = mappings

    @staticmethod
    def from_files(ids_file: IO[bytes], weights_file: IO[bytes] | None = None) -> IdStream:
        """Memory-map `ids_file` and `weights_file` read-only, and close them."""
        mappings: list[mmap.mmap] = []

        def map_file(file: IO[bytes], dtype: DTypeLike) -> NDArray[Any]:
            with file:
                if not file.seek(0, os.SEEK_END):  # An empty file cannot be mapped.
                    return np.frombuffer(b"", dtype)
                mappings.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            return np.frombuffer(mappings[-1], dtype)

        ids = map_file(ids_file, np.uint32)
        return IdStream(ids, map_file(weights_file, np.float32) if weights_file else None, mappings)

    def __len__(self) -> int:
        return len(self.ids)

    def count_missing_before(self, offsets: Int64Array) -> Int64Array:
        """Return how many ids before each of the corpus `offsets` are absent: zero, except in a partial stream."""
        return np.zeros_like(offsets)

    def release_pages(self) -> None:
        """Drop the pages read so far, which would otherwise count towards this process's resident memory."""
        for mapping in self._mappings:
            system.release_pages(mapping)

    def iter_chunks(self) -> Iterator[slice]:
        """Yield consecutive slices that cover the stream, releasing the pages of each to bound memory use."""
        for start in range(0, len(self), CHUNK_SIZE):
            yield slice(start, min(start + CHUNK_SIZE, len(self)))
            self.release_pages()

    def has_pairs(self) -> bool:
        """Return whether any line has two or more ids."""
        return any(np.any(self.ids[chunk] < LINE_START) for chunk in self.iter_chunks())

    def count_lines(self) -> int:
        """Return the number of ids that start a line."""
        return sum(int(np.count_nonzero(self.ids[chunk] >= LINE_START)) for chunk in self.iter_chunks())

    def compute_digest(self, start_offset: int = 0) -> int:
        """Return Σ (id + weight bits · DIGEST_RADIX) · DIGEST_RADIX^(`start_offset` + index), modulo 2⁶⁴.

        The digest of a stream is therefore the sum of the digests of its parts, each with its own `start_offset`.
        """
        powers = np.cumprod(np.full(DIGEST_BATCH_SIZE, DIGEST_RADIX, np.uint64))
        digest = 0
        for chunk in self.iter_chunks():
            for start in range(chunk.start, chunk.stop, DIGEST_BATCH_SIZE):
                batch = slice(start, min(start + DIGEST_BATCH_SIZE, chunk.stop))
                values = self.ids[batch].astype(np.uint64)
                if self.weights is not None:
                    values += self.weights[batch].view(np.uint32) * np.uint64(DIGEST_RADIX)
                digest += int(values @ powers[: len(values)]) * pow(DIGEST_RADIX, start_offset + start, 2**64)
        return digest % 2**64


class IdStreamWriter:
    """Builds an `IdStream` in `scratch_directory`, with weights if `weighted`. Raises W2VError if a write fails."""

    def __init__(self, scratch_directory: str | None, *, weighted: bool = False) -> None:
        self._scratch_directory = scratch_directory
        self._ids_file = create_scratch_file(scratch_directory)
        self._weights_file = create_scratch_file(scratch_directory) if weighted else None

    def append(self, ids: NDArray[np.uint32], weights: Float32Array | None = None) -> None:
        """Write `ids`, and their `weights` if the stream is weighted."""
        with translate_scratch_errors(self._scratch_directory):
            self._ids_file.write(np.ascontiguousarray(ids, np.uint32).data)
            if self._weights_file:
                self._weights_file.write(np.ascontiguousarray(weights, np.float32).data)

    def finish_stream(self) -> IdStream:
        """Close the writer and return the stream."""
        with translate_scratch_errors(self._scratch_directory):
            return IdStream.from_files(self._ids_file, self._weights_file)
