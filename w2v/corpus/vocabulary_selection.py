"""Selects the vocabulary from a corpus's counts and, with --init, from the counts that the model has accumulated."""

from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from w2v.corpus.protocols import TokenCounts
from w2v.corpus.tokens.string_array import StringArray
from w2v.errors import W2VError
from w2v.model.arrays import Float32Array, Int64Array
from w2v.model.embeddings import Embeddings
from w2v.model.vocabulary import WORD_TERMINATOR, Vocabulary
from w2v.settings import Settings

MAX_PENDING_WORDS = 1 << 18


class CountSummary(NamedTuple):
    """What a later --init run needs of a corpus's counts, besides the vocabulary."""

    pending_hashes: Int64Array | None = None
    pending_counts: Float32Array | None = None
    """See `Embeddings.pending_hashes`."""
    digest: int = 0
    """Of this corpus's own words and counts, so it does not depend on the --init model."""


def select_vocabulary(
    token_counts: TokenCounts, settings: Settings, initial_model: Embeddings | None
) -> tuple[Vocabulary, CountSummary]:
    """Return the vocabulary for `token_counts` and `initial_model`, and the summary of the remaining counts.

    Raises `W2VError` if the vocabulary has under two words.
    """
    traits = settings.input_traits
    if not token_counts.token_count:
        hint = "" if traits.tokenizer in (None, "space") else ", or try --tokenizer space"
        raise W2VError(f"the corpus contains no {traits.unit_name}s: check the input{hint}")
    if initial_model or (traits.has_items and settings.min_count > 1):
        vocabulary, summary = _accumulate_counts(token_counts, settings, initial_model)
    else:  # Sorting a text's rare words would slow every run, and few are continued.
        vocabulary, summary = token_counts.build_vocabulary(settings.min_count, settings.max_vocab), CountSummary()
    if len(vocabulary) < 2:
        hint = "lower --min-count or " if settings.min_count > 1 else ""
        raise W2VError(
            f"of the corpus's {token_counts.token_count:,} {traits.unit_name}s, "
            f"{'only one' if len(vocabulary) else 'none'} occurs {settings.min_count} or more times, "
            f"and training needs two: {hint}use more data"
        )
    return vocabulary, summary


def _accumulate_counts(
    token_counts: TokenCounts, settings: Settings, initial_model: Embeddings | None
) -> tuple[Vocabulary, CountSummary]:
    """Select from the words of `initial_model` in their order, followed by the corpus's other words.

    A word's count is its initial or pending count times --fade, plus its count in `token_counts`.
    """
    corpus_words = token_counts.build_vocabulary(1, MAX_PENDING_WORDS)
    if len(corpus_words) == MAX_PENDING_WORDS:
        frequent_count = len(token_counts.build_vocabulary(settings.min_count, settings.max_vocab))
        corpus_words = token_counts.build_vocabulary(1, frequent_count + MAX_PENDING_WORDS)
    initial = initial_model.vocabulary if initial_model else Vocabulary.from_words([])
    added = corpus_words
    if initial_model:
        added = _select_rows(corpus_words, np.flatnonzero(initial.find_rows(corpus_words.words) < 0))

    added_counts, pending_hashes = added.counts.astype(float), np.empty(0, np.int64)
    pending_counts: Float32Array = np.empty(0, np.float32)
    if initial_model and initial_model.pending_hashes is not None and initial_model.pending_counts is not None:
        pending_hashes, pending_counts = (
            initial_model.pending_hashes,
            initial_model.pending_counts * np.float32(settings.fade),
        )
        _, added_rows, indices = np.intersect1d(_hash_words(added), pending_hashes, return_indices=True)
        added_counts[added_rows] += pending_counts[indices]
        pending_hashes, pending_counts = np.delete(pending_hashes, indices), np.delete(pending_counts, indices)
    initial_counts = initial.exact_counts * settings.fade + (token_counts.get_counts(initial) if initial_model else 0)
    candidates = Vocabulary(initial.packed + added.packed, np.concatenate([initial_counts, added_counts]))

    # The counts are rounded, or the slightest --fade would drop every word that is at --min-count.
    is_eligible = candidates.counts >= settings.min_count
    is_eligible[: len(initial)] |= settings.fade == 1
    ranked_rows = candidates.get_most_frequent_rows()
    rows = np.sort(ranked_rows[is_eligible[ranked_rows]][: settings.max_vocab])

    # The sort is stable, so among equal counts the most recent are kept.
    excluded = _select_rows(candidates, np.delete(np.arange(len(candidates)), rows))
    pending_hashes = np.concatenate([_hash_words(excluded), pending_hashes])
    pending_counts = np.concatenate([excluded.exact_counts, pending_counts], dtype=np.float32)
    kept_indices = np.argsort(-pending_counts, kind="stable")[
        : min(MAX_PENDING_WORDS, np.count_nonzero(pending_counts))
    ]
    digest = xxh3_64_intdigest(corpus_words.packed + corpus_words.counts.tobytes(), token_counts.token_count)
    summary = CountSummary(pending_hashes[kept_indices], pending_counts[kept_indices], digest)
    return _select_rows(candidates, rows), summary


def _select_rows(vocabulary: Vocabulary, rows: Int64Array) -> Vocabulary:
    """A compiled `Vocabulary.select_rows`."""
    words = StringArray.from_terminated_bytes(vocabulary.packed)[rows]
    return Vocabulary(words.to_bytes(), vocabulary.exact_counts[rows])


def _hash_words(vocabulary: Vocabulary) -> Int64Array:
    words = vocabulary.packed.split(WORD_TERMINATOR)[:-1]
    return np.fromiter(map(xxh3_64_intdigest, words), np.uint64).view(np.int64)
