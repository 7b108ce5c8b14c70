"""A corpus whose ids are stored on the workers, and loaded again after a worker is lost.

Workers read text files themselves. The driver reads any other input and partitions its ids: only the driver has the
pipe or the iterable, and the groups of an event log span its files.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
import ray
from numpy.typing import NDArray

from w2v.backends.ray.id_slices import Spans, read_spans, split_by_owner
from w2v.backends.ray.worker_pool import WorkerPool
from w2v.corpus.preparation import (
    IdLookup,
    LocalCorpus,
    log_corpus_size,
    make_no_pairs_error,
    prepare_corpus,
)
from w2v.corpus.source import Source, get_input_files
from w2v.corpus.tokens.external_counter import ExternalCounter
from w2v.corpus.tokens.string_array import StringArray
from w2v.corpus.vocabulary_selection import select_vocabulary
from w2v.errors import W2VError
from w2v.model.arrays import Int64Array
from w2v.model.embeddings import Embeddings
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.system import is_process_local
from w2v.training.backend import WorkerLostError

ID_BATCH_SIZE = 1 << 22


def _get_shared_files(source: Source) -> list[tuple[Path, int]]:
    """Return each file's absolute path and size, or nothing unless another process can open all of them."""
    files = get_input_files(source)
    paths = [file.path for file in files if file.path and file.path.is_file() and not is_process_local(file.path)]
    return [(path.absolute(), path.stat().st_size) for path in paths] if len(paths) == len(files) else []


def _assign_files(files: list[tuple[Path, int]], worker_count: int) -> list[list[tuple[Path, int]]]:
    """Split `files` into at most `worker_count` non-empty consecutive groups of about equal total size."""
    sizes = [size for _, size in files]
    worker_indices = (np.cumsum(sizes) - np.divide(sizes, 2)) * worker_count // (sum(sizes) + 1)
    starts = np.unique(worker_indices, return_index=True)[1].tolist()
    return [files[start:stop] for start, stop in pairwise([*starts, len(files)])]


class DistributedCorpus:
    """A `PreparedCorpus` of `source`, partitioned over the workers of `pool`, which it starts.

    The vocabulary extends that of `initial_model`. Raises `W2VError` if the corpus is unreadable or has no pairs.
    """

    vocabulary: Vocabulary
    token_count: int
    has_exact_tokens: bool
    shard_offsets: list[int]
    """Worker w owns the ids from `shard_offsets[w]` up to `shard_offsets[w + 1]`."""

    def __init__(self, pool: WorkerPool, source: Source, settings: Settings, initial_model: Embeddings | None) -> None:
        scratch = settings.scratch and str(Path(settings.scratch).absolute())  # Workers have another working directory.
        self.pool, self._settings, self._initial_model = pool, replace(settings, scratch=scratch), initial_model
        self._files = [] if settings.input_traits.has_items else _get_shared_files(source)
        self._digest: int | None = None
        self._holdout: RemoteHoldout | None = None
        self.local_corpus: LocalCorpus | None = None
        """Set if the driver read the input. Its ids stay on the driver's disk, for recovery."""
        if not self._files:
            self.local_corpus = prepare_corpus(source, replace(settings, threads=None), initial_model)
            self.vocabulary, self.token_count = self.local_corpus.vocabulary, self.local_corpus.token_count
            self.has_exact_tokens = self.local_corpus.has_exact_tokens
            self.count_summary = self.local_corpus.count_summary
        self._load_with_retries()

    def __len__(self) -> int:
        return self.shard_offsets[-1]

    def count_lines(self) -> int:
        return self._line_count

    def compute_digest(self) -> int:
        """Return the digest of the training ids, which equals that of a `LocalCorpus` of the same input."""
        assert self._digest is not None
        return self._digest

    def sample_holdout[T](self, sampler: Callable[[IdLookup], T]) -> T | None:
        """Return the result of `sampler` on the held-out text, or None if there is none."""
        if self.local_corpus:
            return self.local_corpus.sample_holdout(sampler)
        while self._holdout is not None:
            try:
                return sampler(self._holdout)
            except WorkerLostError as error:
                self._report_failure(error)
                self._load_with_retries()
        return None

    def ensure_loaded(self) -> None:
        """If a failure has stopped the workers, restart them and load their ids again.

        Raises `W2VError` after repeated failures, or if the files have changed.
        """
        if not self.pool.workers:
            self.pool.record_failure()
            self._load_with_retries()

    def _report_failure(self, error: WorkerLostError) -> None:
        self.pool.record_failure()
        logging.getLogger("w2v").warning(f"{error}. Restarting the workers.")

    def _load_with_retries(self) -> None:
        while True:
            try:
                return self._load_shards()
            except WorkerLostError as error:
                self._report_failure(error)

    def _load_shards(self) -> None:
        pool = self.pool
        pool.stop_workers()
        pool.start_workers()
        worker_settings = replace(self._settings, threads=pool.thread_count)
        pool.get_results(worker.configure_shard.remote(worker_settings) for worker in pool.workers)
        if local_corpus := self.local_corpus:
            self._partition_ids(len(local_corpus), lambda spans: [read_spans(local_corpus.id_stream, spans)])
        else:
            self._read_on_workers()
        digests, line_counts = zip(
            *pool.get_results(worker.summarize_shard.remote() for worker in pool.workers), strict=True
        )
        self._line_count: int = sum(line_counts)
        if self._line_count == len(self):
            raise make_no_pairs_error(self._settings)
        if self._digest not in (None, digest := sum(digests) % 2**64):
            raise W2VError("the corpus changed during the run: restore it, and add --resume")
        self._digest = digest

    def _read_on_workers(self) -> None:
        pool, settings, is_first_load = self.pool, self._settings, self._digest is None
        file_groups = _assign_files(self._files, pool.worker_count)
        readers = pool.workers[: len(file_groups)]
        calls = (reader.read_files.remote(files) for reader, files in zip(readers, file_groups, strict=True))
        token_counts, have_exact_tokens = zip(*pool.get_results(calls), strict=True)
        token_count, self.has_exact_tokens = sum(token_counts), any(have_exact_tokens)
        if is_first_load:
            pool.forward_logs()
            merged_counts = MergedCounts(pool, readers, token_count, settings)
            # Its counts include the held-out text, unlike those of `self.vocabulary`.
            self._full_vocabulary, self.count_summary = select_vocabulary(merged_counts, settings, self._initial_model)
            self.vocabulary, self.token_count = self._full_vocabulary, token_count
        vocabulary_reference = ray.put(self._full_vocabulary)
        lengths = pool.get_results(reader.encode_ids.remote(vocabulary_reference) for reader in readers)
        if settings.holdout:
            calls = (
                reader.split_holdout.remote(len(self.vocabulary), start_offset, sum(lengths))
                for reader, start_offset in zip(readers, accumulate(lengths, initial=0), strict=False)
            )
            lengths, heldout_lengths, heldout_counts = map(list, zip(*pool.get_results(calls), strict=True))
            self._holdout = RemoteHoldout(pool, readers, heldout_lengths)
            if is_first_load:
                training_counts = self.vocabulary.exact_counts - np.sum(heldout_counts, axis=0)
                self.vocabulary = Vocabulary(self.vocabulary.packed, training_counts)
        self._commit_shards(list(accumulate(lengths + [0] * (pool.worker_count - len(readers)), initial=0)))
        if max(lengths) > 2 * len(self) / pool.worker_count:  # One worker would serve most of the ids.
            self._partition_ids(len(self), self._fetch_ids)
        if is_first_load:
            log_corpus_size(token_count, self.vocabulary, settings)

    def _fetch_ids(self, spans: Spans) -> list[Any]:
        """Return object references, so that the ids move between workers without passing through the driver."""
        parts = zip(self.pool.workers, split_by_owner(spans, self.shard_offsets), strict=True)
        return [owner.get_ids.remote(part) for owner, part in parts if len(part)]

    def _partition_ids(self, length: int, get_slices: Callable[[Spans], list[Any]]) -> None:
        """Give each worker an equal span of a stream of `length` ids, which `get_slices` reads."""
        pool = self.pool
        shard_offsets = [length * index // pool.worker_count for index in range(pool.worker_count + 1)]

        def iterate_slices(start: int, stop: int) -> Iterator[Any]:
            for offset in range(start, stop, ID_BATCH_SIZE):
                yield from get_slices(np.array([[offset, min(offset + ID_BATCH_SIZE, stop)]]))

        for id_slices in zip_longest(*(iterate_slices(*span) for span in pairwise(shard_offsets))):
            transfers = zip(pool.workers, id_slices, strict=True)
            pool.get_results(worker.append_ids.remote(part) for worker, part in transfers if part is not None)
        self._commit_shards(shard_offsets)

    def _commit_shards(self, shard_offsets: list[int]) -> None:
        self.shard_offsets = shard_offsets
        shards = zip(self.pool.workers, shard_offsets, strict=False)
        self.pool.get_results(worker.commit_shard.remote(start_offset) for worker, start_offset in shards)


@dataclass(frozen=True)
class MergedCounts:
    """The `TokenCounts` of all `readers`. They are exact: counts are summed before any word is dropped."""

    pool: WorkerPool
    readers: list[Any]
    token_count: int
    settings: Settings

    def build_vocabulary(self, min_count: int, max_vocab: int) -> Vocabulary:
        """Return the `max_vocab` most frequent words that occur at least `min_count` times, within --memory."""
        if len(self.readers) == 1:
            return self.pool.get_results([self.readers[0].build_vocabulary.remote(min_count, max_vocab)])[0]
        return self._merged_counter.build_vocabulary(min_count, max_vocab)

    @cached_property
    def _merged_counter(self) -> ExternalCounter:
        readers, counter = self.readers, ExternalCounter(self.settings)
        while readers:
            partitions = self.pool.get_results(reader.get_next_partition.remote() for reader in readers)
            readers = [reader for reader, partition in zip(readers, partitions, strict=True) if partition]
            for packed_tokens, counts in filter(None, partitions):
                with counter.acquire_table() as (table, _):
                    table.add(StringArray.from_terminated_bytes(packed_tokens), np.array(counts))
        counter.finish_counting()
        return counter

    def get_counts(self, vocabulary: Vocabulary) -> Int64Array:
        """Return the total count of each word in `vocabulary`."""
        reference = ray.put(vocabulary)
        return np.sum(self.pool.get_results(reader.get_counts.remote(reference) for reader in self.readers), axis=0)


class RemoteHoldout:
    """An `IdLookup` of the held-out text, which stays on the `readers`. Each has one of `lengths`."""

    def __init__(self, pool: WorkerPool, readers: list[Any], lengths: list[int]) -> None:
        self._pool, self._readers, self._offsets = pool, readers, np.cumsum([0, *lengths])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    @property
    def ids(self) -> Self:
        """This object, which is indexed like an array."""
        return self

    def __getitem__(self, indices: Int64Array) -> NDArray[np.uint32]:
        """Fetch the ids at `indices`, which must be ascending."""
        parts = np.split(indices, np.searchsorted(indices, self._offsets[1:-1]))
        requests = zip(self._readers, parts, self._offsets, strict=False)
        calls = (reader.get_holdout_ids.remote(part - start_offset) for reader, part, start_offset in requests)
        return np.concatenate(self._pool.get_results(calls))

    def release_pages(self) -> None:
        """Do nothing: the driver maps no held-out ids."""
