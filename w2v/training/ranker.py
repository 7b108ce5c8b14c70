"""Builds a model's `Ranker` from a log, or extends that of the --init model."""

from dataclasses import replace

import numpy as np

from w2v.corpus.id_stream import IdStream
from w2v.model.embeddings import Embeddings
from w2v.model.ranker import RECENT_FRACTIONS, VARIANT_COUNT, Ranker, make_default_weights
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.training.neighbours import count_neighbours
from w2v.training.recency import TimedChunks, count_recent_items


def is_same_input_kind(initial_model: Embeddings, settings: Settings) -> bool:
    """Return whether `initial_model` was trained on input that is ordered, or unordered, like that of `settings`.

    Ranking weights apply only to the kind that they were fitted on. A vector file has no kind.
    """
    saved = initial_model.settings
    return saved is not None and saved.input_traits.is_ordered == settings.input_traits.is_ordered


def build_ranker(
    vocabulary: Vocabulary,
    stream: IdStream,
    times: TimedChunks,
    settings: Settings,
    initial_model: Embeddings | None = None,
) -> Ranker:
    """Return the ranker of `stream`, whose ids are rows of `vocabulary` and whose events have `times`.

    The pairs of `initial_model` are multiplied by --fade and added, and its weights are kept for the same kind of
    input. Otherwise the weights are the defaults.
    """
    item_count, counts = len(vocabulary), vocabulary.exact_counts
    if initial_model and initial_model.ranker:
        ranker = initial_model.ranker.select_rows(initial_model.vocabulary.find_rows(vocabulary.words), counts)
        fade = np.float32(settings.fade)
        ranker = replace(
            ranker, neighbour_weights=ranker.neighbour_weights * fade, pair_totals=ranker.pair_totals * fade
        )
        if not is_same_input_kind(initial_model, settings):
            ranker = replace(ranker, term_weights=make_default_weights())
    else:
        ranker = Ranker(
            counts,
            neighbour_rows=np.zeros((item_count, 0), np.int32),
            neighbour_weights=np.zeros((item_count, 2, 0), np.float32),
            pair_totals=np.zeros(item_count, np.float32),
            recent_counts=np.zeros((item_count, VARIANT_COUNT), np.float32),
            term_weights=make_default_weights(),
        )
    # The new events are the latest. The initial model's recent counts are scaled to fill the rest of each window.
    window_sizes = np.multiply(RECENT_FRACTIONS, counts.sum())
    recent_counts = count_recent_items(stream, times, item_count, window_sizes / len(stream))
    remaining_sizes = window_sizes - recent_counts.sum(0)
    recent_counts += ranker.recent_counts * np.clip(remaining_sizes / ranker.recent_counts.sum(0).clip(1), 0, 1)
    return count_neighbours(replace(ranker, recent_counts=recent_counts), stream, settings)
