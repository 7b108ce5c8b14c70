"""The order of training. An epoch is a permutation of the id stream's segments, and a job is a range of it.

A job is a pure function of the seed and its offset in the run, so resuming, reproducing and distributing a run need
no random state.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from w2v.corpus.id_stream import LINE_START, IdStream
from w2v.model.arrays import Int64Array
from w2v.settings import Settings

MIN_SEGMENT_TOKENS, MAX_SEGMENT_TOKENS = 64, 2048
MIN_SEGMENT_COUNT = 256
MIN_JOB_TOKENS = 2048
MIN_LEARNING_RATE_FRACTION = 1e-4


@dataclass(frozen=True)
class Job:
    """The unit of work of one thread."""

    segments: Int64Array
    """One (start, stop) row per range of the id stream."""
    random_state: np.uint64
    """The same for every job of an epoch."""
    start_token: int
    end_token: int
    """Tokens trained over all epochs, before and after this job."""
    learning_rates: tuple[float, float]
    """At `start_token` and at `end_token`."""

    @property
    def token_count(self) -> int:
        """The job's length before subsampling."""
        return self.end_token - self.start_token


class Schedule:
    """Divides epochs of `epoch_tokens` tokens into jobs, in an order that `seed` determines.

    `max_job_tokens` limits the segment length. Only unordered input needs `id_stream`, for its line starts.
    """

    def __init__(
        self, epoch_tokens: int, settings: Settings, seed: int, max_job_tokens: int, id_stream: IdStream | None = None
    ) -> None:
        self.epoch_tokens, self.epochs = epoch_tokens, settings.epochs
        self._initial_learning_rate, self._seed = settings.lr, seed
        segment_tokens = min(MAX_SEGMENT_TOKENS, epoch_tokens // MIN_SEGMENT_COUNT, max_job_tokens)
        starts = np.arange(0, epoch_tokens, max(MIN_SEGMENT_TOKENS, segment_tokens))
        if not settings.input_traits.is_ordered:  # A basket is shuffled as a whole, so no segment may split one.
            assert id_stream is not None
            starts = _align_to_line_starts(id_stream, starts)
        self._segments = np.column_stack([starts, np.append(starts[1:], epoch_tokens)])

    def iterate_jobs(self, tokens_done: int, job_count: int) -> Iterator[Job]:
        """Yield the jobs from `tokens_done` to the end of its epoch, for an epoch of `job_count` jobs."""
        epoch = tokens_done // self.epoch_tokens
        generator = np.random.default_rng([self._seed, 1, epoch])
        random_state, segments = generator.integers(2**64, dtype=np.uint64), generator.permutation(self._segments)
        token_offsets = epoch * self.epoch_tokens + np.concatenate([[0], np.cumsum(segments[:, 1] - segments[:, 0])])
        start = int(np.searchsorted(token_offsets, tokens_done, "right")) - 1
        for job_index in range(job_count):
            stop = (job_index + 1) * len(segments) // job_count
            if stop > start:
                start_token, end_token = int(token_offsets[start]), int(token_offsets[stop])
                learning_rates = self._compute_learning_rate(start_token), self._compute_learning_rate(end_token)
                yield Job(segments[start:stop], random_state, start_token, end_token, learning_rates)
                start = stop

    def get_job_count(self, max_job_tokens: int, worker_count: int, min_sync_count: int) -> int:
        """Return the jobs per epoch: a multiple of `worker_count`, each of about `max_job_tokens` tokens or fewer.

        Workers synchronize after each job: `min_sync_count` times per run or more, unless jobs would be too short.
        """
        tokens_per_sync = self.epochs * self.epoch_tokens // (min_sync_count * worker_count)
        job_tokens = min(max_job_tokens, max(MIN_JOB_TOKENS, tokens_per_sync))
        return worker_count * -(-self.epoch_tokens // (job_tokens * worker_count))

    def get_max_job_length(self, job_count: int, segment_padding: int) -> int:
        """Return an upper bound on a job's tokens among `job_count`, with `segment_padding` more per segment."""
        lengths = np.sort(self._segments[:, 1] - self._segments[:, 0]) + segment_padding
        return int(lengths[-len(lengths) // job_count :].sum())

    def _compute_learning_rate(self, tokens_done: int) -> float:
        remaining_fraction = 1 - tokens_done / (self.epochs * self.epoch_tokens)
        return self._initial_learning_rate * max(MIN_LEARNING_RATE_FRACTION, remaining_fraction)


def _align_to_line_starts(id_stream: IdStream, offsets: Int64Array) -> Int64Array:
    """Move each of the ascending `offsets` to the first line start at or after it, and drop duplicates."""
    aligned_offsets, stop = [], 0
    for chunk in id_stream.iter_chunks():
        line_starts = chunk.start + np.flatnonzero(id_stream.ids[chunk] >= LINE_START)
        if len(line_starts):
            start, stop = stop, int(np.searchsorted(offsets, line_starts[-1], "right"))
            aligned_offsets.append(line_starts[np.searchsorted(line_starts, offsets[start:stop])])
    return np.unique(np.concatenate(aligned_offsets))
