"""Splits a corpus into training and held-out parts. The split never depends on a seed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.id_stream import ID_MASK, LINE_START, IdStream, IdStreamWriter
from w2v.model.arrays import Int64Array

MIN_SPAN_LENGTH, MAX_SPAN_LENGTH = 16, 1024
MIN_SPAN_COUNT = 200
GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2  # Its multiples modulo 1 are equidistributed and have no period.


class HoldoutSplit(NamedTuple):
    """The two parts of a stream, and each word's count in the held-out part."""

    training: IdStream
    heldout: IdStream
    heldout_counts: Int64Array


def is_held_out(indices: Int64Array, holdout_fraction: float) -> NDArray[np.bool_]:
    """Return a mask over `indices` that selects an evenly spread `holdout_fraction` of consecutive integers."""
    return indices * GOLDEN_RATIO_CONJUGATE % 1 > 1 - holdout_fraction


def split_holdout(
    stream: IdStream,
    holdout_fraction: float,
    vocabulary_size: int,
    scratch_directory: str | None,
    start_offset: int = 0,
    total_length: int = 0,
) -> HoldoutSplit:
    """Hold out `holdout_fraction` of `stream`, in equal spans from the whole corpus, regardless of its lines.

    Each boundary between the parts starts a line, so no window crosses it. If `stream` is one shard of a corpus of
    `total_length` ids, `start_offset` is its offset there. Raises W2VError if `scratch_directory` is not writable.
    """
    heldout_length = (total_length or len(stream)) * holdout_fraction
    span_length = int(np.clip(heldout_length / MIN_SPAN_COUNT, MIN_SPAN_LENGTH, MAX_SPAN_LENGTH))
    training_writer, heldout_writer = IdStreamWriter(scratch_directory), IdStreamWriter(scratch_directory)
    heldout_counts = np.zeros(vocabulary_size, np.int64)
    for chunk in stream.iter_chunks():
        span_indices = np.arange(start_offset + chunk.start - 1, start_offset + chunk.stop) // span_length
        extended_mask = is_held_out(span_indices, holdout_fraction)  # It starts one id before the chunk.
        mask, previous_mask = extended_mask[1:], extended_mask[:-1]
        ids = np.where(mask != previous_mask, stream.ids[chunk] | np.uint32(LINE_START), stream.ids[chunk])
        training_writer.append(ids[~mask])
        heldout_writer.append(ids[mask])
        np.add.at(heldout_counts, ids[mask] & ID_MASK, 1)
    return HoldoutSplit(training_writer.finish_stream(), heldout_writer.finish_stream(), heldout_counts)
