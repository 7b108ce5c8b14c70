"""One worker's part of the corpus."""

import socket
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from w2v.backends.ray.id_slices import IdSlice, Spans, read_spans
from w2v.corpus.holdout import split_holdout
from w2v.corpus.id_stream import IdStreamWriter
from w2v.corpus.readers.text import read_text
from w2v.corpus.source import FileSource
from w2v.errors import W2VError
from w2v.files.input import InputFile
from w2v.model.arrays import Int64Array
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings


def _check_file_size(path: Path, expected_size: int) -> None:
    try:
        if (size := path.stat().st_size) == expected_size:
            return
        reason = f"it has {size:,} bytes on the worker and {expected_size:,} on the driver"
    except OSError as error:
        reason = str(error.strerror)
    raise W2VError(
        f"a worker on {socket.gethostname()} cannot read {path} ({reason}): "
        "put the corpus at the same path on every node, or pipe it to standard input"
    )


class CorpusShard:
    """Reads and counts a worker's files, stores their ids, and serves spans of them. The driver calls it remotely."""

    def configure_shard(self, settings: Settings) -> None:
        """Start with no ids. Raises `W2VError` if `settings.scratch` is not writable on this node."""
        self._settings = settings
        self._id_stream = IdStreamWriter(settings.scratch).finish_stream()
        self._writer: IdStreamWriter | None = None

    def read_files(self, files: list[tuple[Path, int]]) -> tuple[int, bool]:
        """Count the tokens of `files`, which are (path, size on the driver) pairs.

        Returns the token count, and whether the files hold token lists. Raises `W2VError` if a file is missing on this
        node or has another size.
        """
        for path, size in files:
            _check_file_size(path, size)
        source = FileSource(tuple(InputFile.from_path(path) for path, _ in files))
        self._counted_text = read_text(source, self._settings)
        self._partitions = self._counted_text.counter.merge_partitions(1)
        return self._counted_text.token_count, self._counted_text.has_exact_tokens

    def build_vocabulary(self, min_count: int, max_vocab: int) -> Vocabulary:
        """Return this shard's `max_vocab` most frequent words that occur at least `min_count` times."""
        return self._counted_text.build_vocabulary(min_count, max_vocab)

    def get_next_partition(self) -> tuple[bytes, Int64Array] | None:
        """Return the packed tokens and the counts of the next hash partition, or None after the last."""
        return next(((partition.tokens.to_bytes(), partition.counts) for partition in self._partitions), None)

    def get_counts(self, vocabulary: Vocabulary) -> Int64Array:
        """Return this shard's count of each word in `vocabulary`."""
        return self._counted_text.get_counts(vocabulary)

    def encode_ids(self, vocabulary: Vocabulary) -> int:
        """Store the text as ids of `vocabulary`, free the counts, and return the id count."""
        self._id_stream = self._counted_text.encode_ids(vocabulary)
        del self._counted_text, self._partitions
        return len(self._id_stream)

    def split_holdout(self, vocabulary_size: int, start_offset: int, total_length: int) -> tuple[int, int, Int64Array]:
        """Apply --holdout to this shard, which is at `start_offset` in a stream of `total_length` ids.

        Returns the training length, the held-out length, and the `vocabulary_size` held-out word counts.
        """
        settings = self._settings
        self._id_stream, self._holdout_stream, heldout_counts = split_holdout(
            self._id_stream, settings.holdout, vocabulary_size, settings.scratch, start_offset, total_length
        )
        return len(self._id_stream), len(self._holdout_stream), heldout_counts

    def get_holdout_ids(self, indices: Int64Array) -> NDArray[np.uint32]:
        """Return the ids at `indices` in this shard's held-out stream."""
        return self._holdout_stream.ids[indices]

    def append_ids(self, id_slice: IdSlice) -> None:
        """Append `id_slice` to the ids with which `commit_shard` will replace the current ones."""
        self._writer = self._writer or IdStreamWriter(self._settings.scratch, weighted=id_slice.weights is not None)
        self._writer.append(*id_slice)

    def commit_shard(self, start_offset: int) -> None:
        """Switch to the appended ids, if any, and record the shard's `start_offset` in the global stream."""
        if self._writer:
            self._id_stream = self._writer.finish_stream()
        self._start_offset, self._writer = start_offset, None

    def summarize_shard(self) -> tuple[int, int]:
        """Return this shard's term of the corpus digest, and the number of lines that start in it."""
        return self._id_stream.compute_digest(self._start_offset), self._id_stream.count_lines()

    def get_ids(self, spans: Spans) -> IdSlice:
        """Return the contents of `spans`, which are global offsets within this shard."""
        return read_spans(self._id_stream, spans - self._start_offset)
