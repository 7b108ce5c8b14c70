"""--init: the rows that a run takes from an existing model or vector file, and how far they may move."""

import logging
from dataclasses import replace

import numpy as np

from w2v.model.arrays import Float32Array, Float64Array
from w2v.model.embeddings import Embeddings
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.training.row_layout import WORD_BATCH_SIZE, RowLayout

ASSUMED_MIN_COUNT = 5  # Of the last word of a vector file: the default of word2vec, GloVe, fastText and gensim.
MAX_OLD_NOISE_RATIO = 0.5  # The total of the old counts in the noise, relative to that of the new corpus.

logger = logging.getLogger("w2v")


class WarmStart:
    """Maps the rows of `initial_model` to those of `layout`, for the words that are still in `vocabulary`."""

    def __init__(
        self, initial_model: Embeddings, vocabulary: Vocabulary, layout: RowLayout, settings: Settings
    ) -> None:
        self._initial_model, self._layout, self._settings = initial_model, layout, settings
        source_ids = initial_model.vocabulary.find_rows(vocabulary.words)
        self._target_ids = np.flatnonzero(source_ids >= 0)
        self._source_ids = source_ids[self._target_ids]
        self._faded_counts = np.zeros(len(vocabulary))
        self._faded_counts[self._target_ids] = settings.fade * initial_model.vocabulary.exact_counts[self._source_ids]
        self._corpus_counts: Float64Array = np.rint(vocabulary.exact_counts - self._faded_counts).clip(0)
        # The outputs of a Huffman tree are its inner nodes, which change when it is rebuilt from the new counts.
        has_tree = initial_model.tree is not None or settings.loss_spec.outputs == "tree"
        self._source_outputs = None if has_tree else initial_model.output
        if dropped_count := len(initial_model.vocabulary) - len(self._source_ids):
            logger.info(
                f"Dropped {dropped_count:,} of the model's {len(initial_model.vocabulary):,} "
                f"{settings.input_traits.unit_name}s, which are below --min-count or beyond --max-vocab."
            )

    def compute_noise_counts(self) -> Float64Array | None:
        """Return the `noise_counts` of the `Objective`: for items, mostly those of the new corpus.

        Under the total counts, a new item gets far more positive pairs than noise, and displaces old ones from the
        recommendations. Text keeps the total counts, which give a new word a better vector.
        """
        if not self._settings.input_traits.has_items:
            return None
        old_weight = min(1, MAX_OLD_NOISE_RATIO * self._corpus_counts.sum() / max(1, self._faded_counts.sum()))
        return self._corpus_counts + old_weight * self._faded_counts

    def compute_learning_rate_scales(self) -> Float64Array:
        """Return each row's learning rate multiplier: the fraction of its occurrences that are in the new corpus.

        At the full rate, a short corpus would overwrite what a long one has taught. Frozen rows get 0.
        """
        layout, settings, model = self._layout, self._settings, self._initial_model
        old_counts, new_counts = np.zeros(layout.vocabulary_size), self._corpus_counts
        old_counts[self._target_ids] = settings.fade * _estimate_counts(model.vocabulary)[self._source_ids]
        old_uses, new_uses = layout.sum_by_input_row(old_counts), layout.sum_by_input_row(new_counts)
        if self._source_outputs is not None and model.settings and model.settings.loss == settings.loss:
            old_uses[layout.output_rows], new_uses[layout.output_rows] = old_counts, new_counts
        scales = np.divide(new_uses, old_uses + new_uses, out=np.ones(layout.row_count), where=old_uses > 0)
        if settings.freeze:
            scales[layout.get_bags(self._target_ids)[1]] = 0
        return scales

    def copy_rows(self, matrix: Float32Array) -> None:
        """Write the initial model's vectors into `matrix`."""
        model, layout, values = self._initial_model, self._layout, matrix[:, : self._layout.dim]
        inputs, outputs = values[layout.input_rows], values[layout.output_rows]
        if model.subwords:
            bucket_indices = np.searchsorted(layout.buckets, model.subwords.used_buckets)
            values[layout.ngram_rows][bucket_indices] = model.subwords.vectors
        bag_sizes = np.diff(layout.bag_starts)[:, None].astype(np.float32)
        for start in range(0, len(self._target_ids), WORD_BATCH_SIZE):
            batch = slice(start, start + WORD_BATCH_SIZE)
            source_ids, target_ids = self._source_ids[batch], self._target_ids[batch]
            if self._source_outputs is not None:
                outputs[target_ids] = self._source_outputs[source_ids]
            # Solve for each word's own row, so that the mean of its bag equals its initial vector.
            inputs[target_ids] = 0
            residuals = model.input[source_ids] - layout.compute_input_vectors(values, target_ids)
            inputs[target_ids] = bag_sizes[target_ids] * residuals


def truncate_faded_counts(model: Embeddings, fade: float) -> Embeddings:
    """Return `model` with counts that are whole after `fade`, as they were in the run of a format 1 checkpoint."""
    counts = np.floor(model.vocabulary.counts * fade) / (fade or 1)
    return replace(model, vocabulary=Vocabulary(model.vocabulary.packed, counts))


def _estimate_counts(vocabulary: Vocabulary) -> Float64Array:
    """Return the counts of `vocabulary`. A vector file has none, so they follow from its order by Zipf's law."""
    if vocabulary.exact_counts.all():
        return vocabulary.exact_counts.astype(float)
    return np.maximum(vocabulary.exact_counts, ASSUMED_MIN_COUNT * len(vocabulary) / np.arange(1, len(vocabulary) + 1))
