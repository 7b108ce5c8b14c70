"""Events in a scratch file, sorted one range of hash buckets at a time so that memory stays bounded."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from w2v.corpus.readers.event_order import BUCKET_COUNT, EVENT, EventArray, EventRules, SortedEvents, sort_events
from w2v.files.scratch import SpillFile
from w2v.model.arrays import Int32Array
from w2v.settings import Settings
from w2v.system.threads import map_in_threads

MIN_PARTITION_SIZE = 1 << 16  # Events. A partition should fit in the CPU cache.
MIN_READ_SIZE = 512  # Events. A partition takes one read from each batch.
PEAK_BYTES_PER_EVENT = 160  # While a partition is sorted, and two more wait to be written.


@dataclass
class StoredBatch:
    """The location of events that are ordered by bucket."""

    offset: int
    bucket_starts: Int32Array


class EventStore:
    """The `batches` of a log, within the threads, memory and scratch directory of `settings`."""

    def __init__(self, settings: Settings) -> None:
        self.batches: list[StoredBatch] = []
        self.thread_count = max(1, min(settings.thread_count, settings.memory // (16 << 20)))
        self._max_partition_size = settings.memory // (self.thread_count * PEAK_BYTES_PER_EVENT)
        self._file = SpillFile(settings.scratch)

    def write_events(self, events: EventArray) -> int:
        """Store `events` and return their offset. Several threads may call this concurrently."""
        return self._file.append(events.view(np.uint8))

    def read_events(self, batch: StoredBatch, start_bucket: int = 0, stop_bucket: int = BUCKET_COUNT) -> EventArray:
        """Return a copy of the events of `batch` in a range of buckets."""
        return self._read_bytes(batch, start_bucket, stop_bucket).view(EVENT)

    def _read_bytes(self, batch: StoredBatch, start_bucket: int, stop_bucket: int) -> EventArray:
        start, stop = batch.bucket_starts.item(start_bucket), batch.bucket_starts.item(stop_bucket)
        return self._file.read(batch.offset + start * EVENT.itemsize, (stop - start) * EVENT.itemsize, np.uint8)

    def iter_sorted(self, rules: EventRules) -> Iterator[SortedEvents]:
        """Yield all events in order, as whole groups, and then delete them."""

        def sort_partition(bucket_range: tuple[int, int]) -> SortedEvents:
            parts = [self._read_bytes(batch, *bucket_range) for batch in self.batches]
            return sort_events(np.concatenate(parts).view(EVENT), rules)

        totals = sum((batch.bucket_starts for batch in self.batches), np.zeros(BUCKET_COUNT + 1, np.int64))
        size = min(max(MIN_PARTITION_SIZE, MIN_READ_SIZE * len(self.batches)), self._max_partition_size)
        boundaries = [0, *np.searchsorted(totals, np.arange(size, totals[-1], size)).tolist(), BUCKET_COUNT]
        bucket_ranges = [(start, stop) for start, stop in pairwise(boundaries) if totals[start] < totals[stop]]
        yield from map_in_threads(sort_partition, bucket_ranges, self.thread_count)
        self._file.close()
