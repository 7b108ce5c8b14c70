"""A model's arrays and metadata."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.model.arrays import Float32Array, Int32Array, Int64Array
from w2v.model.ranker import Ranker
from w2v.model.subwords import Subwords
from w2v.model.vocabulary import WORD_TERMINATOR, Vocabulary
from w2v.settings import Settings
from w2v.tokenization import VERSION_1_WORDS, WORD_RULES_VERSION


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The contents of a model. A vector file from another tool provides only `vocabulary` and `input`.

    A fastText model also provides `subwords`, and its matrices are `LazyMatrix` objects.
    """

    vocabulary: Vocabulary
    input: Float32Array
    """The word vectors. With subwords, each is already the mean over its word and n-grams."""
    output: Float32Array | None = None
    """One context vector per word; with a `tree`, one per inner node instead, and an unused last row."""
    bias: Float32Array | None = None
    """`get_query_vectors(x) @ output[y] + bias[y]` estimates log P(y|x) in the subsampled text."""
    log_kept: Float32Array | None = None
    """The log of each word's keep probability under subsampling."""
    tree: Int32Array | None = None
    """Hierarchical softmax. For each word and then each inner node: 2 × its parent node + its branch (0 or 1).

    Inner node 0 is the root, with value -1, and parents precede their children. P(branch 1) is sigmoid(score).
    """
    subwords: Subwords | None = None
    settings: Settings | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    """Each epoch's `epoch` and `loss`, and its held-out metrics, if any."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Training metadata: the corpus size and files, and the rule behind each corpus-dependent default."""
    tokenizer: str | None = None
    """The --tokenizer value for queries, or None for exact strings. Defaults to that of `settings`."""
    pending_hashes: Int64Array | None = None
    pending_counts: Float32Array | None = None
    """Words outside the vocabulary, whose counts --init accumulates. Hashes keep rare text out of the file."""
    continuations: Int64Array | None = None
    """For each --init run that led to this model: a digest of its corpus, and one of its initial model."""
    is_pretrained: NDArray[np.bool] | None = None
    """Marks the words that --init took from a vector file, whose counts omit the text that trained them."""
    ranker: Ranker | None = None
    """For items: the counts and weights that `recommend` uses besides the vectors."""

    def __post_init__(self) -> None:
        if self.tokenizer is None and self.settings:
            object.__setattr__(self, "tokenizer", self.settings.input_traits.tokenizer)

    @property
    def dim(self) -> int:
        """The vector dimension."""
        return self.input.shape[1]

    @property
    def has_items(self) -> bool:
        """Whether the model was trained on baskets, sequences or events."""
        return self.settings is not None and self.settings.input_traits.has_items

    @property
    def word_rules(self) -> int:
        """The `Settings.word_rules` that reproduce its words. Under version 1, a basket's items keep their spaces."""
        if self.settings and self.settings.format == "baskets":
            return 1 if b" " + WORD_TERMINATOR in self.vocabulary.packed else WORD_RULES_VERSION
        return 1 if self.tokenizer == VERSION_1_WORDS else WORD_RULES_VERSION

    def get_evidence_counts(self) -> Int64Array | None:
        """Return the counts that discount a neighbour, or None if there are none. Pretrained words are exempt."""
        counts = self.vocabulary.counts
        if not counts.any():
            return None
        return counts if self.is_pretrained is None else np.where(self.is_pretrained, counts.max(), counts)

    def make_read_only(self) -> None:
        """Forbid writes through this object's arrays."""
        for owner in filter(None, (self, self.vocabulary, self.subwords)):
            for value in vars(owner).values():
                if isinstance(value, np.ndarray):
                    value.flags.writeable = False

    def get_query_vectors(self, rows: NDArray[np.integer] | slice) -> Float32Array:
        """Return the vectors that predict the contexts of the words at `rows`.

        CBOW trains on the mean of a window, so its query is a window of the word and otherwise average words.
        """
        if not self.settings or self.settings.arch != "cbow":
            return self.input[rows]
        word_weight = np.float32(_compute_window_weight(self.settings))
        return word_weight * self.input[rows] + (1 - word_weight) * self._mean_input

    @cached_property
    def _mean_input(self) -> Float32Array:
        kept_counts = np.maximum(self.vocabulary.counts, 1) * np.exp(0 if self.log_kept is None else self.log_kept)
        return (kept_counts / kept_counts.sum()).astype(np.float32) @ self.input


def _compute_window_weight(settings: Settings) -> float:
    """Return one word's expected weight in a CBOW mean, with its distance distributed as in training pairs."""
    weights = np.arange(1.0, settings.window + 1) if settings.input_traits.is_ordered else np.ones(settings.window)
    return float(weights @ weights / weights.sum() ** 2) / (2 if settings.direction == "both" else 1)
