"""Per-row learning rate multipliers, derived from each row's update frequency."""

import numpy as np

from w2v.model.arrays import Float32Array, Float64Array
from w2v.training.huffman import sum_subtree_counts
from w2v.training.objective import Objective
from w2v.training.row_layout import RowLayout

UNIT_SCALE_PAIR_COUNT = 12_000.0  # A row that is trained on this many pairs has a multiplier of 1.
MIN_SCALE, MAX_SCALE = 0.1, 2.0
LONG_RUN_EPOCHS, LONG_RUN_PAIR_COUNT = 8, 4e8
MAX_INPUT_PAIR_COUNT = 1e6  # In a long run, an input with up to this many pairs has a multiplier of 1.


def compute_row_frequencies(layout: RowLayout, objective: Objective) -> Float64Array:
    """Return the expected uses of each row of `layout` per corpus token under `objective`, excluding noise samples."""
    word_frequencies, tree = objective.unigram * objective.kept_fraction, objective.tree
    frequencies = layout.sum_by_input_row(word_frequencies)
    frequencies[layout.output_rows] = word_frequencies if tree is None else sum_subtree_counts(tree, word_frequencies)
    return frequencies


def compute_learning_rate_scales(layout: RowLayout, objective: Objective, pair_count: float) -> Float32Array:
    """Return each row's learning rate multiplier, for a model trained on `pair_count` pairs before subsampling.

    With one learning rate, a rare word's row gets too few updates to converge, while a frequent word's row oscillates
    and adds gradient noise to the others. The multipliers do not change the optimum. In a long skip-gram run on text,
    rare words converge anyway, and the inputs have a multiplier of 1 except for the most frequent.
    Their similarities are then more accurate.
    """
    row_pair_counts, settings = compute_row_frequencies(layout, objective) * pair_count, objective.settings
    scales = np.clip((UNIT_SCALE_PAIR_COUNT / (row_pair_counts + 1)) ** 0.3, MIN_SCALE, MAX_SCALE).astype(np.float32)
    is_text_skipgram = settings.arch == "skipgram" and not (layout.has_ngrams or settings.input_traits.has_items)
    if is_text_skipgram and settings.epochs >= LONG_RUN_EPOCHS and pair_count >= LONG_RUN_PAIR_COUNT:
        scales[layout.input_rows] = np.minimum(
            1, (MAX_INPUT_PAIR_COUNT / (row_pair_counts[layout.input_rows] + 1)) ** 0.3
        )
    return scales
