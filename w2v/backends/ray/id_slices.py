"""Span arithmetic on the global id stream, of which each worker owns one contiguous shard."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.id_stream import IdStream
from w2v.model.arrays import Float32Array, Int64Array

type Spans = Int64Array
"""One (start, stop) row per span, ascending."""


class IdSlice(NamedTuple):
    """The concatenated ids of some spans, and their weights if the stream has any."""

    ids: NDArray[np.uint32]
    weights: Float32Array | None


def expand_segments(segments: Int64Array, margin: int) -> Spans:
    """Return `segments` sorted and extended by `margin` on each side, with adjacent or overlapping ones merged."""
    starts, stops = np.sort(segments[:, 0]) - margin, np.sort(segments[:, 1]) + margin
    has_gap = starts[1:] > stops[:-1]
    return np.column_stack([np.r_[starts[:1], starts[1:][has_gap]], np.r_[stops[:-1][has_gap], stops[-1:]]])


def split_by_owner(spans: Spans, shard_offsets: list[int]) -> list[Spans]:
    """Return each worker's part of `spans`. Worker w owns `shard_offsets[w]` up to `shard_offsets[w + 1]`."""
    clipped = (spans.clip(start, stop) for start, stop in pairwise(shard_offsets))
    return [part[part[:, 0] < part[:, 1]] for part in clipped]


def read_spans(stream: IdStream, spans: Spans) -> IdSlice:
    """Copy `spans` out of `stream`, and release its mapped pages."""

    def copy_spans(column: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([column[:0], *(column[start:stop] for start, stop in spans.tolist())])

    id_slice = IdSlice(copy_spans(stream.ids), None if stream.weights is None else copy_spans(stream.weights))
    stream.release_pages()
    return id_slice


class PartialIdStream(IdStream):
    """An in-memory stream of only `spans`, whose contents are `id_slices`."""

    def __init__(self, spans: Spans, id_slices: list[IdSlice]) -> None:
        weights = [part.weights for part in id_slices if part.weights is not None]
        super().__init__(
            _concatenate_read_only(part.ids for part in id_slices), _concatenate_read_only(weights) if weights else None
        )
        self._span_starts = spans[:, 0]
        self._missing_counts = spans[:, 1] - np.cumsum(spans[:, 1] - spans[:, 0])

    def count_missing_before(self, offsets: Int64Array) -> Int64Array:
        """Return the number of ids that this stream omits before each of the global `offsets`."""
        return self._missing_counts[np.searchsorted(self._span_starts, offsets, "right") - 1]


def _concatenate_read_only(parts: Iterable[NDArray[Any]]) -> NDArray[Any]:
    column = np.concatenate(list(parts))
    column.flags.writeable = False  # The kernels are compiled for the read-only arrays of a memory-mapped stream.
    return column
