"""Exact counts of any number of distinct tokens, on all threads and in bounded memory.

Each thread counts into its own hash table. A full or finished table is spilled to a scratch file, with its tokens
sorted into buckets by hash. A token is in the same bucket of every spilled table, so the tables are merged one
partition, a range of buckets, at a time. No count is pruned.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from w2v.corpus.tokens.hash_table import (
    CELL_BYTES,
    MAX_KEY_BYTES,
    MISSING_ID,
    TokenHashTable,
    TokenIndex,
    compute_hashes,
)
from w2v.corpus.tokens.string_array import StringArray
from w2v.files.scratch import SpillFile
from w2v.model.arrays import Int32Array, Int64Array
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.system.threads import map_in_threads

BUCKET_BITS = 10
BUCKET_COUNT = 1 << BUCKET_BITS
THREAD_OVERHEAD_BYTES = 16 << 20  # For the chunks that one thread has in progress.
PEAK_BYTES_PER_CELL = 256  # While a table is being spilled, including allocator overhead.
MAX_TABLE_CELLS = 7 << 16  # A larger table only adds cache misses. One more chunk still fits in 2**19 cells.
MERGE_BATCH_CELLS = 1 << 16


class Partition(NamedTuple):
    """The tokens of a range of buckets that reach a minimum count. `distinct_count` includes those that do not."""

    tokens: StringArray
    counts: Int64Array
    distinct_count: int


@dataclass(eq=False)
class SpilledTable:
    """The location of one hash table's tokens, counts and ids in the spill file. It is filled in by the spill."""

    cell_count: int = 0
    token_count: int = 0
    skipped_count: int = 0
    tokens_offset: int = 0
    counts_offset: int = 0
    ids_offset: int = 0
    bucket_starts: Int64Array = field(init=False)
    """The index of each bucket's first token."""
    bucket_byte_offsets: Int64Array = field(init=False)
    """The offset of each bucket's first token, relative to `tokens_offset`."""


class ExternalCounter:
    """Counts tokens within `settings.memory`: add them through `acquire_table`, call `finish_counting`, then query.

    `normalize_tokens` is applied once to each table's distinct tokens, instead of to each occurrence.
    """

    def __init__(
        self, settings: Settings, normalize_tokens: Callable[[StringArray], StringArray] | None = None
    ) -> None:
        self.thread_count = min(settings.thread_count, settings.memory // (2 * THREAD_OVERHEAD_BYTES))
        self.spilled_tables: list[SpilledTable] = []
        table_bytes = settings.memory // self.thread_count - THREAD_OVERHEAD_BYTES
        self._max_table_cells = min(table_bytes // PEAK_BYTES_PER_CELL, MAX_TABLE_CELLS)
        self._normalize_tokens = normalize_tokens
        self._spill_file = SpillFile(settings.scratch)
        self._idle_tables: list[tuple[TokenHashTable, SpilledTable]] = []
        self._spill_pool = ThreadPoolExecutor(self.thread_count)
        self._spill_slots = threading.Semaphore(self.thread_count)  # Bounds the memory of full tables.
        self._spills: list[Future[None]] = []

    @contextmanager
    def acquire_table(self) -> Iterator[tuple[TokenHashTable, SpilledTable]]:
        """Yield a table for this thread's exclusive use, and the record that its spill will fill in."""
        try:
            table, spilled = self._idle_tables.pop()
        except IndexError:
            table, spilled = TokenHashTable(), SpilledTable()
        yield table, spilled
        if table.cell_count < self._max_table_cells:
            self._idle_tables.append((table, spilled))
        else:  # Callers take results in order, so a spill on this thread would make all the others wait.
            self._spill_slots.acquire()
            self._spills.append(self._spill_pool.submit(self._spill_and_reuse, table, spilled))

    def _spill_and_reuse(self, table: TokenHashTable, spilled: SpilledTable) -> None:
        try:
            self._spill_table(table, spilled)
            table.clear()
            self._idle_tables.insert(0, (table, SpilledTable()))
        finally:
            self._spill_slots.release()

    def finish_counting(self) -> None:
        """Wait for the spills in progress, and spill the tables that are still in memory."""
        self._spill_pool.shutdown()
        for spill in self._spills:
            spill.result()
        idle_tables, self._idle_tables = self._idle_tables, []
        list(map_in_threads(lambda pair: self._spill_table(*pair), idle_tables, self.thread_count))

    def close(self) -> None:
        """Delete the spill file."""
        self._spill_pool.shutdown()
        self._spill_file.close()

    def merge_partitions(self, min_count: int) -> Iterator[Partition]:
        """Yield, one partition at a time, the tokens counted at least `min_count` times, with their counts."""

        def merge_partition(bucket_range: tuple[int, int]) -> Partition:
            tokens, counts = self._read_buckets(self.spilled_tables, *bucket_range)
            capacity = min(len(tokens) + len(tokens.buffer) // CELL_BYTES, self._max_table_cells)
            table = TokenHashTable(capacity, MAX_KEY_BYTES)
            table.add(tokens, counts)
            ids, tokens = table.get_entries()
            is_frequent = table.counts[ids] >= min_count
            return Partition(tokens[is_frequent].pack(), table.counts[ids[is_frequent]], len(ids))

        return map_in_threads(merge_partition, _partition_buckets(self.spilled_tables), self.thread_count)

    def build_vocabulary(self, min_count: int, max_vocab: int) -> Vocabulary:
        """Return the `max_vocab` most frequent tokens counted at least `min_count` times, with ties in byte order."""
        candidates, candidate_count = [(StringArray.from_terminated_bytes(b""), np.empty(0, np.int64))], 0
        for tokens, counts, _ in self.merge_partitions(min_count):
            candidates.append((tokens, counts))
            candidate_count += len(counts)
            if candidate_count > 2 * max_vocab:
                candidates, candidate_count = [_select_most_frequent(candidates, max_vocab)], max_vocab
        tokens, counts = _select_most_frequent(candidates, max_vocab)
        return Vocabulary(tokens.to_bytes(), counts)

    def get_counts(self, tokens: StringArray) -> Int64Array:
        """Return the count of each of `tokens`, which may repeat."""
        token_index = TokenIndex(tokens)
        totals = np.zeros(len(tokens) + 1, np.int64)  # The extra zero is the count at index -1.

        def match_partition(bucket_range: tuple[int, int]) -> tuple[Int32Array, Int64Array]:
            counted_tokens, counts = self._read_buckets(self.spilled_tables, *bucket_range)
            indices = token_index.find_indices(counted_tokens)
            return indices[indices >= 0], counts[indices >= 0]

        bucket_ranges = _partition_buckets(self.spilled_tables)
        for indices, counts in map_in_threads(match_partition, bucket_ranges, self.thread_count):
            np.add.at(totals, indices, counts)
        return totals[token_index.find_indices(tokens)]

    def build_id_map(self, spilled: SpilledTable, token_index: TokenIndex) -> Int32Array:
        """Return, for each id that the table `spilled` assigned, its token's index in `token_index`, or -1."""
        id_map = np.full(spilled.cell_count, -1, np.int32)
        for start, stop in _partition_buckets([spilled]):
            tokens, _ = self._read_buckets([spilled], start, stop)
            ids = self._spill_file.read(spilled.ids_offset + 4 * spilled.bucket_starts[start], len(tokens), np.uint32)
            id_map[ids] = token_index.find_indices(tokens)
        return id_map

    def _spill_table(self, table: TokenHashTable, spilled: SpilledTable) -> None:
        ids, tokens = table.get_entries()
        if self._normalize_tokens:
            tokens = self._normalize_tokens(tokens)
            is_nonempty = tokens.lengths > 0
            ids, tokens = ids[is_nonempty], tokens[is_nonempty]
        buckets = (compute_hashes(tokens) >> (32 - BUCKET_BITS)).astype(np.uint16)
        order = np.argsort(buckets, kind="stable")
        ids, tokens = ids[order], tokens[order].pack()
        counts = table.counts[ids]
        starts = np.searchsorted(buckets[order], np.arange(BUCKET_COUNT + 1, dtype=np.uint16))
        spilled.cell_count = table.cell_count
        spilled.token_count = int(counts.sum())
        spilled.skipped_count = int(table.counts[MISSING_ID])
        spilled.tokens_offset = self._spill_file.append(tokens.unpadded_buffer)
        spilled.counts_offset = self._spill_file.append(counts)
        spilled.ids_offset = self._spill_file.append(ids.astype(np.uint32))
        spilled.bucket_starts = starts
        spilled.bucket_byte_offsets = np.where(starts > 0, tokens.spans[starts - 1, 1] + 1, 0) if len(ids) else starts
        self.spilled_tables.append(spilled)

    def _read_buckets(
        self, spilled_tables: list[SpilledTable], start_bucket: int, stop_bucket: int
    ) -> tuple[StringArray, Int64Array]:
        """Return the tokens and counts in a range of buckets, with one entry for each table that has the token."""
        buffers, counts = [], []
        for spilled in spilled_tables:
            start, stop = spilled.bucket_byte_offsets[start_bucket], spilled.bucket_byte_offsets[stop_bucket]
            buffers.append(self._spill_file.read(spilled.tokens_offset + start, stop - start, np.uint8))
            start, stop = spilled.bucket_starts[start_bucket], spilled.bucket_starts[stop_bucket]
            counts.append(self._spill_file.read(spilled.counts_offset + 8 * start, stop - start, np.int64))
        return StringArray.from_terminated_bytes(np.concatenate(buffers).data), np.concatenate(counts)


def _partition_buckets(spilled_tables: list[SpilledTable]) -> Iterator[tuple[int, int]]:
    """Divide the buckets into ranges whose tokens fit in the CPU cache."""
    cell_count = sum(spilled.cell_count for spilled in spilled_tables)
    partition_count = min(-(-cell_count // MERGE_BATCH_CELLS), BUCKET_COUNT)
    return pairwise(np.linspace(0, BUCKET_COUNT, partition_count + 1, dtype=int).tolist())


def _select_most_frequent(parts: list[tuple[StringArray, Int64Array]], limit: int) -> tuple[StringArray, Int64Array]:
    """Return the `limit` most frequent tokens of `parts`, which is cleared to free its memory before the sort."""
    tokens = StringArray.concatenate([tokens for tokens, _ in parts])
    counts = np.concatenate([counts for _, counts in parts])
    parts.clear()
    order = tokens.argsort_by_count(counts)[:limit]
    return tokens[order].pack(), counts[order]
