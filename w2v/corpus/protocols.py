"""The interfaces between the readers and corpus preparation."""

from collections.abc import Callable
from typing import Protocol

from w2v.corpus.id_stream import IdStream
from w2v.corpus.source import Source
from w2v.model.arrays import Int64Array
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings


class TokenCounts(Protocol):
    """The exact count of every token in a corpus."""

    @property
    def token_count(self) -> int:
        """The number of tokens read, including rare ones."""

    def build_vocabulary(self, min_count: int, max_vocab: int) -> Vocabulary:
        """Return the `max_vocab` most frequent tokens that occur at least `min_count` times, possibly none.

        They are sorted by descending count, with ties in byte order.
        """

    def get_counts(self, vocabulary: Vocabulary) -> Int64Array:
        """Return the count in this corpus of each word of `vocabulary`."""


class CountedCorpus(TokenCounts, Protocol):
    """Token counts, plus the corpus under provisional ids that can be mapped to any vocabulary."""

    def encode_ids(self, vocabulary: Vocabulary) -> IdStream:
        """Return the corpus as rows of `vocabulary`, without other tokens. No method may be called afterwards.

        The result does not depend on thread counts or buffer sizes.
        """


type CorpusReader = Callable[[Source, Settings], CountedCorpus]
"""Reads a source in one pass. Raises W2VError if the source is unreadable or is not in the reader's format."""
