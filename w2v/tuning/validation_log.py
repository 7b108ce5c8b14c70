"""A bounded sample of the training log, split into training events and validation cases."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.holdout import is_held_out
from w2v.corpus.id_stream import ID_MASK, LINE_START, IdStream
from w2v.corpus.preparation import LocalCorpus
from w2v.corpus.readers.counted_items import HELD_OUT_BIT, CountedItems
from w2v.evaluation.ranking_cases import RankingCase, sample_cases
from w2v.model.arrays import Float64Array, Int64Array
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.training.recency import TimedChunks, TrainingTimes
from w2v.tuning.ranking_weights import select_fitting_cases

MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 60_000, 400_000  # Events, on average.
# A larger log gets this fraction of its events, so that validation stays a small part of the run.
MAX_SMALL_LOG_SIZE, LARGE_LOG_FRACTION = 1_500_000, 0.003
MAX_SAMPLE_ITEMS = 30_000
MAX_LINE_LENGTH = 1 << 13  # A longer line is sampled in parts.
MAX_CASE_COUNT, SCORE_BUDGET = 5000, 70_000_000
MAX_HELD_OUT_FRACTION = 0.1


@dataclass(frozen=True)
class ValidationLog:
    """The sample's training events in `corpus`, their `times`, and the `cases` that `corpus` omits."""

    corpus: LocalCorpus
    times: TimedChunks
    cases: list[RankingCase]
    sampled_fraction: float
    """The fraction of the log's events that are in the sample."""

    @classmethod
    def from_stream(cls, stream: IdStream, times: TimedChunks, settings: Settings) -> Self | None:
        """Sample whole lines of `stream`, independently of any seed. Return None if they give too few cases."""
        sample_size = MAX_SAMPLE_SIZE
        if len(stream) > MAX_SMALL_LOG_SIZE:
            sample_size = int(np.clip(LARGE_LOG_FRACTION * len(stream), MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE))
        case_limit, score_budget = (limit * sample_size // MAX_SAMPLE_SIZE for limit in (MAX_CASE_COUNT, SCORE_BUDGET))
        offsets, starts_line = _sample_lines(stream, sample_size)
        if not len(offsets):
            return None
        time_chunks = [
            chunk_times[offsets[slice(*np.searchsorted(offsets, [span.start, span.stop]))] - span.start]
            for span, chunk_times in times
        ]
        sample_times = np.concatenate(time_chunks) if time_chunks else None
        is_ordered = settings.input_traits.is_ordered
        is_validation = _select_validation_events(starts_line, sample_times, is_ordered, case_limit)
        distinct_rows, item_ids = np.unique(stream.ids[offsets] & ID_MASK, return_inverse=True)
        ids = (item_ids + starts_line * LINE_START + is_validation * HELD_OUT_BIT).astype(np.uint32)
        events = IdStream(ids, None if stream.weights is None else stream.weights[offsets])
        stream.release_pages()
        names = Vocabulary.from_words(list(map(str, distinct_rows.tolist())))
        items = CountedItems(names, events, settings.scratch, times=sample_times)
        vocabulary = items.build_vocabulary(1, MAX_SAMPLE_ITEMS)
        cases = sample_cases(events, items.find_rows(vocabulary), is_ordered, score_budget, case_limit)
        if (
            not (cases := select_fitting_cases(cases))
            or not (training_stream := items.encode_ids(vocabulary)).has_pairs()
        ):
            return None
        corpus = LocalCorpus(vocabulary, training_stream, items)
        return cls(corpus, TrainingTimes(items, vocabulary), cases, len(offsets) / len(stream))


def _sample_lines(stream: IdStream, sample_size: int) -> tuple[Int64Array, NDArray[np.bool_]]:
    """Return the offsets of the sampled events, and whether each starts a line."""
    offset_chunks, start_chunks, line_count = [], [], 0
    for chunk in stream.iter_chunks():
        starts_line = stream.ids[chunk] >= LINE_START
        starts_line[::MAX_LINE_LENGTH] = True
        line_starts = np.flatnonzero(starts_line)
        is_sampled = is_held_out(line_count + 1 + np.arange(len(line_starts)), sample_size / len(stream))
        indices = np.flatnonzero(is_sampled.repeat(np.diff(line_starts, append=len(starts_line))))
        offset_chunks.append(chunk.start + indices)
        start_chunks.append(starts_line[indices])
        line_count += len(line_starts)
    return np.concatenate(offset_chunks), np.concatenate(start_chunks)


def _select_validation_events(
    starts_line: NDArray[np.bool_], times: Float64Array | None, is_ordered: bool, case_limit: int
) -> NDArray[np.bool_]:
    """Select whole baskets, or the ends of sequences.

    With `times`, half of the events are instead the log's latest. These show what a trend is worth for a query at the
    end of the log, and the ends of sequences what it is worth for a group that was last active earlier.
    """
    rng, event_count = np.random.default_rng(0), len(starts_line)
    line_ids, target_count = np.cumsum(starts_line) - 1, min(case_limit, MAX_HELD_OUT_FRACTION * event_count)
    line_lengths = np.bincount(line_ids)
    if not is_ordered:
        return (rng.random(len(line_lengths)) < target_count / event_count)[line_ids]
    is_latest = np.zeros(event_count, bool)
    if times is not None:
        target_count /= 2
        is_latest = times > np.quantile(times, 1 - target_count / event_count)
    # Every line of two or more events has the same expected tail length, up to a third of its length.
    mean_tail_length = target_count / max(1, int((line_lengths > 1).sum()))
    tail_lengths = np.minimum(np.floor(mean_tail_length + rng.random(len(line_lengths))), (line_lengths + 1) // 3)
    return is_latest | (np.arange(event_count) >= (np.cumsum(line_lengths) - tail_lengths)[line_ids])
