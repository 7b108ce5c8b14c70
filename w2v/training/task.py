"""Everything that is derived from the vocabulary and the settings, computed once for any back end."""

import math

import numpy as np
from numpy.typing import NDArray

from w2v.errors import W2VError
from w2v.model.arrays import Float32Array
from w2v.model.embeddings import Embeddings
from w2v.model.subwords import Subwords
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.training.block_config import make_block_config
from w2v.training.defaults import apply_corpus_defaults
from w2v.training.learning_rates import compute_learning_rate_scales
from w2v.training.matrix import randomize_inputs
from w2v.training.objective import Objective
from w2v.training.row_layout import RowLayout
from w2v.training.warm_start import WarmStart

MAX_SOFTMAX_VOCABULARY_SIZE = 50_000
MAX_SOFTMAX_OPERATIONS = 1e14  # Multiply-adds in the scores: about two hours on two cores.


class TrainingTask:
    """The final settings, row layout, objective and learning rates of one run.

    `epoch_tokens` is the length of an epoch, `initial_model` the --init model, `block_size` the back end's number
    of inputs per gradient step, and `line_length` the mean tokens per line.
    Raises `W2VError` if a full softmax would exceed its limits.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        epoch_tokens: int,
        settings: Settings,
        initial_model: Embeddings | None,
        block_size: int,
        line_length: float = math.inf,
    ) -> None:
        settings, self.rules = apply_corpus_defaults(settings, vocabulary, epoch_tokens)
        self.vocabulary, self.settings = vocabulary, settings
        self.epoch_tokens, self.total_tokens = epoch_tokens, epoch_tokens * settings.epochs
        if settings.loss_spec.outputs == "all":
            _check_softmax_cost(settings, len(vocabulary), self.total_tokens)
        initial_subwords = initial_model and initial_model.subwords
        self.layout = RowLayout(vocabulary, settings, initial_subwords.used_buckets if initial_subwords else None)
        self._is_pretrained = _find_pretrained_words(initial_model, vocabulary) if initial_model else None
        self.warm_start = initial_model and WarmStart(initial_model, vocabulary, self.layout, settings)
        noise_counts = self.warm_start.compute_noise_counts() if self.warm_start else None
        self.objective = Objective(vocabulary.counts, settings, noise_counts)
        self.block_config = make_block_config(settings, len(vocabulary), self.total_tokens, block_size, line_length)
        pair_count = self.block_config.pairs_per_token * (int(vocabulary.counts.sum()) * settings.epochs)
        self.learning_rate_scales = compute_learning_rate_scales(self.layout, self.objective, pair_count)
        if self.warm_start:
            self.learning_rate_scales *= self.warm_start.compute_learning_rate_scales()
        self.max_loss = 3 * (1 + settings.negatives + math.log(len(vocabulary)))
        """A mean loss that indicates divergence: far above that of an untrained model, for every loss."""

    def initialize_matrix(self, matrix: Float32Array, seed: int) -> None:
        """Fill the zeroed `matrix` with random inputs from `seed`, then with the rows of the --init model."""
        randomize_inputs(matrix, self.layout, seed, self.settings.thread_count)
        if self.warm_start:
            self.warm_start.copy_rows(matrix)

    def make_embeddings(self, inputs: Float32Array, outputs: Float32Array, ngrams: Float32Array) -> Embeddings:
        """Return the model with the vectors `inputs`, `outputs` and `ngrams`, which are not copied."""
        settings, objective = self.settings, self.objective
        return Embeddings(
            self.vocabulary,
            inputs,
            outputs,
            objective.bias,
            objective.log_keep_probabilities,
            objective.tree,
            settings.subwords
            and Subwords(settings.subwords, settings.buckets, self.layout.buckets, ngrams, settings.ngram_hash),
            settings,
            is_pretrained=self._is_pretrained,
        )


def _find_pretrained_words(initial_model: Embeddings, vocabulary: Vocabulary) -> NDArray[np.bool] | None:
    """Return `Embeddings.is_pretrained` for `vocabulary`."""
    was_pretrained = initial_model.vocabulary.exact_counts == 0
    if initial_model.is_pretrained is not None:
        was_pretrained |= initial_model.is_pretrained
    if not was_pretrained.any():
        return None
    rows = initial_model.vocabulary.find_rows(vocabulary.words)
    return was_pretrained[rows] & (rows >= 0)


def _check_softmax_cost(settings: Settings, vocabulary_size: int, total_tokens: int) -> None:
    hint = "use --loss nce or --loss sampled-softmax, or lower --max-vocab"
    if vocabulary_size > MAX_SOFTMAX_VOCABULARY_SIZE:
        raise W2VError(
            f"vocabulary size {vocabulary_size:,} exceeds the limit of {MAX_SOFTMAX_VOCABULARY_SIZE:,} "
            f"for --loss {settings.loss}: {hint}"
        )
    if (operation_count := vocabulary_size * total_tokens * settings.dim) > MAX_SOFTMAX_OPERATIONS:
        raise W2VError(
            f"{operation_count:.1e} operations (vocabulary size × tokens × epochs × dim) exceed the limit of "
            f"{MAX_SOFTMAX_OPERATIONS:.0e} for --loss {settings.loss}: {hint}, --epochs or --dim"
        )
