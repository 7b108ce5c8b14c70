"""Counts the items in the latest parts of an event log."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from w2v.corpus.id_stream import ID_MASK, IdStream
from w2v.corpus.readers.counted_items import HELD_OUT_BIT, ITEM_MASK, CountedItems
from w2v.model.arrays import Float32Array, Float64Array
from w2v.model.vocabulary import Vocabulary

TIME_SAMPLE_SIZE = 100_000

type TimedChunks = Sequence[tuple[slice, Float64Array]] | TrainingTimes
"""Consecutive spans of an id stream, each with the times of its events."""


class TrainingTimes:
    """The times of `items.encode_ids(vocabulary)`, as a repeatable iterable of chunks; empty if there are no times."""

    def __init__(self, items: CountedItems, vocabulary: Vocabulary) -> None:
        self._items = items
        self._is_known = None if items.times is None else items.find_rows(vocabulary) >= 0

    def __iter__(self) -> Iterator[tuple[slice, Float64Array]]:
        events, start = self._items.events, 0
        if self._items.times is None or self._is_known is None:
            return
        for chunk in events.iter_chunks():
            ids = events.ids[chunk]
            times = self._items.times[chunk][self._is_known[ids & ITEM_MASK] & (ids & HELD_OUT_BIT == 0)]
            yield slice(start, start + len(times)), times
            start += len(times)


def count_recent_items(
    stream: IdStream, times: TimedChunks, item_count: int, fractions: Iterable[float]
) -> Float32Array:
    """Return, by item and by each of `fractions`, the item's count in that latest fraction of `stream`.

    Events with the same time are counted together. The counts are zero if `times` is empty.
    """
    quantiles = [max(0, 1 - fraction) for fraction in fractions]
    counts, stride = np.zeros((len(quantiles), item_count), np.int64), max(1, len(stream) // TIME_SAMPLE_SIZE)
    if sample := [chunk_times[::stride].copy() for _, chunk_times in times if len(chunk_times)]:
        start_times = np.quantile(np.concatenate(sample), quantiles, method="lower")
        for span, chunk_times in times:
            for window_counts, start_time in zip(counts, start_times, strict=True):
                np.add.at(window_counts, stream.ids[span][chunk_times >= start_time] & ID_MASK, 1)
            stream.release_pages()
    return counts.T.astype(np.float32, order="C")
