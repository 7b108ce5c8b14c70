"""The per-word tables of the objective: subsampling, noise distribution, Huffman tree and score offsets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.model.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from w2v.settings import Settings
from w2v.training.alias_table import build_alias_table
from w2v.training.huffman import build_huffman_tree

MAX_UNCOUNTED_WEIGHT_RATIO = 0.01  # Total weight of the words with a zero count, relative to that of the others.


def compute_word_weights(counts: NDArray[Any], exponent: float) -> Float64Array:
    """Return `counts ** exponent`. A zero count, as from a vector file, gives 1, capped so that such words are rare."""
    weights, is_uncounted = np.where(counts > 0, counts, 1.0) ** exponent, counts == 0
    if is_uncounted.any():
        max_weight = MAX_UNCOUNTED_WEIGHT_RATIO * weights[~is_uncounted].sum() / is_uncounted.sum()
        weights[is_uncounted] = min(1, max_weight) or 1
    return weights


def compute_keep_probabilities(counts: NDArray[Any], sample: float) -> Float64Array:
    """Return word2vec's probability of keeping each word, min(1, √r + r) with r = `sample` / frequency; 1 if 0."""
    if not sample:
        return np.ones(len(counts))
    ratios = sample * counts.sum() / counts
    return np.minimum(1, np.sqrt(ratios) + ratios)


def _compute_noise_probabilities(counts: NDArray[Any], settings: Settings) -> Float64Array:
    weights = compute_word_weights(counts, settings.noise_exponent)
    return weights / weights.sum()


class Objective:
    """The tables that follow from the word `counts` and the `settings`. None depends on the device or block size.

    `noise_counts`, if given, replaces `counts` in the noise and the score offsets, but not in the model's `bias`.
    """

    def __init__(self, counts: Int64Array, settings: Settings, noise_counts: NDArray[Any] | None = None) -> None:
        self.settings, self.loss_spec = settings, settings.loss_spec
        weights = compute_word_weights(counts, 1)
        keep_probabilities = compute_keep_probabilities(weights, settings.sample)
        kept_weights = weights * keep_probabilities
        self.keep_thresholds = (keep_probabilities * 0xFFFFFFFF).astype(np.uint32)
        self.log_keep_probabilities = np.log(keep_probabilities).astype(np.float32)
        self.kept_fraction = float(kept_weights.sum() / weights.sum())
        self.unigram = kept_weights / kept_weights.sum()
        """The word distribution after subsampling."""
        self.bias: Float32Array = np.log(self.unigram).astype(np.float32)
        """dot(x, y) + bias[y] estimates log P(y|x). With the log unigram, an untrained model is normalized."""
        noise_counts = counts if noise_counts is None else noise_counts
        noise_weights = compute_word_weights(noise_counts, 1) * keep_probabilities
        self.score_offsets: Float32Array = np.log(noise_weights / noise_weights.sum()).astype(np.float32)
        """Added to a word's scores: the bias for `noise_counts`, minus log kQ(y) for k samples of the noise Q."""
        self.alias_table: NDArray[np.uint32] | None = None
        self.tree: Int32Array | None = None
        self.depths: Int64Array | None = None

        if self.loss_spec.samples_noise:
            noise_probabilities = _compute_noise_probabilities(noise_counts, settings)
            self.alias_table = build_alias_table(noise_probabilities)
            if self.loss_spec.subtracts_log_q:
                self.score_offsets -= np.log(settings.negatives * noise_probabilities).astype(np.float32)
            else:  # The dot product then learns log P(y|x) - log kQ(y).
                self.bias = np.log(settings.negatives * _compute_noise_probabilities(counts, settings)).astype(
                    np.float32
                )
                self.score_offsets = np.zeros_like(self.bias)
        elif self.loss_spec.outputs == "tree":
            self.tree, self.depths = build_huffman_tree(counts)
            self.bias = self.score_offsets = np.zeros_like(self.bias)
