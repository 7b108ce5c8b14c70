"""The `CountedCorpus` of events and baskets: lines of item ids, with a flag on those held out."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.id_stream import LINE_START, IdStream, IdStreamWriter
from w2v.corpus.readers import get_reader
from w2v.corpus.source import Source, drop_auxiliary_files
from w2v.corpus.tokens.counted_text import remap_ids
from w2v.corpus.tokens.hash_table import TokenIndex
from w2v.corpus.tokens.string_array import StringArray
from w2v.jit.compiler import kernel
from w2v.model.arrays import Float32Array, Int32Array, Int64Array
from w2v.model.vocabulary import WORD_TERMINATOR, Vocabulary
from w2v.settings import Settings

HELD_OUT_BIT = 1 << 30
ITEM_MASK = HELD_OUT_BIT - 1
MAX_WEIGHT_RATIO = 10  # Relative to the geometric mean, which is robust to outliers.

logger = logging.getLogger("w2v")


@kernel
def _count_items(ids: NDArray[np.uint32], counts: Int64Array) -> None:
    for item_id in ids:
        counts[np.uint32(item_id & ITEM_MASK)] += item_id & HELD_OUT_BIT == 0


def read_items(
    source: Source | None, settings: Settings, *, test_source: Source | None = None, keep_group_names: bool = False
) -> CountedItems:
    """Read `source` with the reader of `settings.format`, which must be an item format.

    Every item reader takes these parameters. All of `test_source` is held out, and `keep_group_names` fills
    `CountedItems.group_names`. Raise `W2VError` for malformed input.
    """
    reader = cast("Callable[..., CountedItems]", get_reader(settings.format))
    source, test_source = (entry and drop_auxiliary_files(entry, settings) for entry in (source, test_source))
    return reader(source, settings, test_source=test_source, keep_group_names=keep_group_names)


@dataclass
class CountedItems:
    """A `CountedCorpus` that can be encoded repeatedly. Counts exclude held-out events."""

    item_names: Vocabulary
    """Every item read, in byte order."""
    events: IdStream
    """Rows of `item_names`, with `LINE_START` and `HELD_OUT_BIT`."""
    scratch_directory: str | None
    group_names: Vocabulary | None = None
    """The name of each line, if requested."""
    times: NDArray[np.float64] | None = None
    """Each event's time, if the log has times: seconds since 1970 for dates, and otherwise the column's numbers."""

    def __post_init__(self) -> None:
        self.counts = np.zeros(len(self.item_names), np.int64)
        for chunk in self.events.iter_chunks():
            _count_items(self.events.ids[chunk], self.counts)
        self.token_count = int(self.counts.sum())
        self._names = StringArray.from_terminated_bytes(self.item_names.packed)
        self._has_checked_names = False

    def build_vocabulary(self, min_count: int, max_vocab: int) -> Vocabulary:
        """Return the `max_vocab` most frequent items that occur at least `min_count` times."""
        if not self._has_checked_names:
            self._has_checked_names = True
            self._warn_about_near_duplicates()
        rows = np.flatnonzero(self.counts >= min_count)
        rows = rows[np.argsort(-self.counts[rows], kind="stable")[:max_vocab]]
        return Vocabulary(self._names[rows].to_bytes(), self.counts[rows])

    def get_counts(self, vocabulary: Vocabulary) -> Int64Array:
        """Return this corpus's count of each item of `vocabulary`."""
        rows, counts = self.find_rows(vocabulary), np.zeros(len(vocabulary), np.int64)
        counts[rows[rows >= 0]] = self.counts[rows >= 0]
        return counts

    def find_rows(self, vocabulary: Vocabulary) -> Int32Array:
        """Return the row in `vocabulary` of each of `item_names`, or -1."""
        return TokenIndex(StringArray.from_terminated_bytes(vocabulary.packed)).find_indices(self._names)

    def encode_ids(self, vocabulary: Vocabulary) -> IdStream:
        """Return the events as rows of `vocabulary`, without unknown items and held-out events."""
        item_rows = np.append(self.find_rows(vocabulary), np.int32(-1))  # Held-out events get the last entry.
        writer = IdStreamWriter(self.scratch_directory, weighted=self.events.weights is not None)
        has_pending_start = False  # Whether a line has started since the last kept event.
        for chunk in self.events.iter_chunks():
            ids, weights = self.events.ids[chunk].copy(), None
            if self.token_count < len(self.events):
                ids = np.where(ids & HELD_OUT_BIT, ids & LINE_START | len(self.item_names), ids)
            if self.events.weights is not None:
                weights = self._normalize_weights(self.events.weights[chunk][item_rows[ids & ITEM_MASK] >= 0])
            if has_pending_start:
                ids[0] |= LINE_START
            kept_count, has_pending_start = remap_ids(ids, item_rows)
            writer.append(ids[:kept_count], weights)
        return writer.finish_stream()

    def iter_lines(self) -> Iterator[NDArray[np.integer]]:
        """Yield each line as rows of `item_names`."""
        start = 0
        for chunk in self.events.iter_chunks():
            for end in (chunk.start + np.flatnonzero(self.events.ids[chunk] & LINE_START)).tolist():
                if end:
                    yield self.events.ids[start:end] & ITEM_MASK
                start = end
        yield self.events.ids[start:] & ITEM_MASK

    def _warn_about_near_duplicates(self) -> None:
        text = self._names.unpadded_buffer
        is_unusual = (text <= ord(" ")) | (text > ord("~")) & (text != WORD_TERMINATOR[0])
        candidates = self._names[np.logical_or.reduceat(is_unusual, self._names.spans[:, 0])]
        near_duplicates = [
            (name, normalized)
            for name in map(bytes.decode, candidates.to_bytes().split(WORD_TERMINATOR))
            if (normalized := normalize("NFC", " ".join(name.split()))) != name
            and self.item_names.find_row(normalized) >= 0
        ]
        if near_duplicates:
            name, normalized = near_duplicates[0]
            logger.warning(
                f"Item names are matched exactly, so {name!a:.80} and {normalized!a:.80} are distinct items. "
                f"Pairs that differ only in whitespace or Unicode normalization: {len(near_duplicates):,}."
            )

    def _normalize_weights(self, weights: Float32Array) -> Float32Array:
        cap, mean = self._weight_cap_and_mean
        return np.divide(np.minimum(weights, cap), mean, dtype=np.float32)

    @cached_property
    def _weight_cap_and_mean(self) -> tuple[float, float]:
        log_sum, positive_count = np.sum(
            [(np.log(weights).sum(dtype=float), len(weights)) for weights in self._iter_positive_weights()], axis=0
        )
        cap = float(MAX_WEIGHT_RATIO * np.exp(log_sum / max(1, positive_count)))
        weight_sum, capped_count = np.sum(
            [
                (np.minimum(weights, cap).sum(dtype=float), (weights > cap).sum())
                for weights in self._iter_positive_weights()
            ],
            axis=0,
        )
        if capped_count:
            logger.warning(
                f"Weights are capped at {cap:.3g}, {MAX_WEIGHT_RATIO} times their geometric mean. "
                f"Capped weights: {int(capped_count):,}."
            )
        return cap, float(weight_sum / max(1, self.token_count)) or 1.0

    def _iter_positive_weights(self) -> Iterator[Float32Array]:
        assert self.events.weights is not None
        for chunk in self.events.iter_chunks():
            weights = self.events.weights[chunk]
            yield weights[(weights > 0) & (self.events.ids[chunk] & HELD_OUT_BIT == 0)]
