"""From a source to the input of training: a vocabulary, a stream of ids, and the held-out split."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from w2v.corpus.holdout import split_holdout
from w2v.corpus.id_stream import IdStream
from w2v.corpus.protocols import CountedCorpus
from w2v.corpus.readers import read_corpus
from w2v.corpus.source import Source
from w2v.corpus.tokens.counted_text import CountedText
from w2v.corpus.vocabulary_selection import CountSummary, select_vocabulary
from w2v.errors import W2VError
from w2v.model.embeddings import Embeddings
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings

logger = logging.getLogger("w2v")


class IdLookup(Protocol):
    """Random access to ids that may be stored in another process. An `IdStream` implements it."""

    def __len__(self) -> int: ...

    @property
    def ids(self) -> Any:
        """Indexing this with an ascending array of offsets returns the ids there."""

    def release_pages(self) -> None:
        """Release the memory that lookups have mapped."""


class PreparedCorpus(Protocol):
    """An encoded corpus, in this process or on a cluster."""

    @property
    def vocabulary(self) -> Vocabulary:
        """The words to train, with counts that exclude held-out text."""

    @property
    def token_count(self) -> int:
        """The tokens read, including those outside the vocabulary."""

    @property
    def count_summary(self) -> CountSummary:
        """What a later --init run needs of the counts, besides `vocabulary`."""

    @property
    def has_exact_tokens(self) -> bool:
        """Whether the input was text as token lists, to which no tokenizer applied."""

    @property
    def local_corpus(self) -> LocalCorpus | None:
        """The corpus as read by this process, or None if workers read it. Items are always read locally."""

    def __len__(self) -> int:
        """Return the tokens per epoch."""

    def count_lines(self) -> int:
        """Return the lines per epoch."""

    def compute_digest(self) -> int:
        """Return a 64-bit digest of the training ids and their weights."""

    def sample_holdout[Sample](self, sampler: Callable[[IdLookup], Sample]) -> Sample | None:
        """Return the result of `sampler` on the held-out text, or None if no text is held out."""


@dataclass(frozen=True)
class LocalCorpus:
    """A `PreparedCorpus` whose ids are mapped into this process."""

    vocabulary: Vocabulary
    id_stream: IdStream
    counted_corpus: CountedCorpus
    holdout_stream: IdStream | None = None
    """The text that --holdout excludes from `id_stream`. Held-out events are in `counted_corpus`."""
    count_summary: CountSummary = field(default_factory=CountSummary)

    @property
    def token_count(self) -> int:
        return self.counted_corpus.token_count

    @property
    def has_exact_tokens(self) -> bool:
        return isinstance(self.counted_corpus, CountedText) and self.counted_corpus.has_exact_tokens

    @property
    def local_corpus(self) -> LocalCorpus:
        return self

    def __len__(self) -> int:
        return len(self.id_stream)

    def count_lines(self) -> int:
        return self.id_stream.count_lines()

    def compute_digest(self) -> int:
        return self.id_stream.compute_digest()

    def sample_holdout[Sample](self, sampler: Callable[[IdLookup], Sample]) -> Sample | None:
        return None if self.holdout_stream is None else sampler(self.holdout_stream)


def prepare_corpus(source: Source, settings: Settings, initial_model: Embeddings | None = None) -> LocalCorpus:
    """Read `source` once and encode it, extending the vocabulary of `initial_model` if there is one.

    Raises `W2VError` if the input is unreadable or has no pair to train on.
    """
    counted_corpus = read_corpus(source, settings)
    vocabulary, count_summary = select_vocabulary(counted_corpus, settings, initial_model)
    id_stream, holdout_stream = counted_corpus.encode_ids(vocabulary), None
    if settings.holdout and not settings.input_traits.has_items:
        id_stream, holdout_stream, holdout_counts = split_holdout(
            id_stream, settings.holdout, len(vocabulary), settings.scratch
        )
        vocabulary = Vocabulary(vocabulary.packed, vocabulary.exact_counts - holdout_counts)
    if not id_stream.has_pairs():
        raise make_no_pairs_error(settings)
    log_corpus_size(counted_corpus.token_count, vocabulary, settings)
    return LocalCorpus(vocabulary, id_stream, counted_corpus, holdout_stream, count_summary)


def make_no_pairs_error(settings: Settings) -> W2VError:
    """Return the error for a corpus in which no line has two ids, worded for the input format of `settings`."""
    if settings.input_traits.has_items:
        return W2VError(
            "no basket or group contains two items, so there are no pairs: check the columns and --min-count"
        )
    return W2VError(
        "no line contains two vocabulary words, and windows do not cross lines, so there are no pairs: "
        "put at least a sentence on each line, or lower --min-count"
    )


def log_corpus_size(token_count: int, vocabulary: Vocabulary, settings: Settings) -> None:
    """Log `token_count` and the size of `vocabulary`."""
    logger.info(f"Read {token_count:,} {settings.input_traits.unit_name}s; the vocabulary has {len(vocabulary):,}.")
