"""Log loss on held-out text under the exact softmax.

The pairs do not depend on the model's loss, noise, window or subsampling, so the metric is comparable across them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.id_stream import ID_MASK, LINE_START
from w2v.corpus.preparation import IdLookup
from w2v.errors import W2VError
from w2v.model.arrays import Int64Array
from w2v.model.embeddings import Embeddings
from w2v.queries.prediction import compute_pair_log_probabilities

WINDOW = 5
SCORE_BUDGET = 150_000_000  # Each sampled token costs one score per vocabulary word.
MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 200, 50_000
SPLIT_SPAN_COUNT = 16


@dataclass(frozen=True)
class HeldOutPairs:
    """(center, context) pairs, weighted by distance as in word2vec. `offsets` locate the centers in the text."""

    offsets: Int64Array
    center_rows: NDArray[np.uint32]
    context_rows: NDArray[np.uint32]
    weights: Int64Array

    @classmethod
    def from_stream(cls, stream: IdLookup, vocabulary_size: int, direction: str = "both") -> Self:
        """Sample evenly spaced centers from `stream`, with their contexts in `direction`.

        A larger `vocabulary_size` gives a smaller sample. Raise `W2VError` if there is no pair.
        """
        sample_size = min(len(stream), int(np.clip(SCORE_BUDGET // vocabulary_size, MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE)))
        sample_offsets = np.arange(sample_size) * len(stream) // max(sample_size, 1)
        batches = []
        for sign in (1, -1) if direction == "both" else (1,):
            offsets = sample_offsets
            for distance in range(1, WINDOW + 1):
                shift = sign * distance
                offsets = offsets[(offsets + shift >= 0) & (offsets + shift < len(stream))]
                offsets = offsets[stream.ids[offsets + shift + (sign < 0)] < LINE_START]
                center_rows, context_rows = stream.ids[offsets] & ID_MASK, stream.ids[offsets + shift] & ID_MASK
                batches.append((offsets, center_rows, context_rows, np.full(len(offsets), WINDOW + 1 - distance)))
        stream.release_pages()
        pairs = cls(*map(np.concatenate, zip(*batches, strict=True)))
        if not len(pairs.offsets):
            raise W2VError("there is no held-out token pair: raise --holdout, or use a larger corpus")
        return pairs

    def split_halves(self) -> tuple[HeldOutPairs, HeldOutPairs]:
        """Return a validation half and a test half, from alternating spans of the text."""
        is_validation = self.offsets * SPLIT_SPAN_COUNT // (self.offsets.max() + 1) % 2 == 0
        validation, test = (
            HeldOutPairs(self.offsets[mask], self.center_rows[mask], self.context_rows[mask], self.weights[mask])
            for mask in (is_validation, ~is_validation)
        )
        return validation, test

    def compute_metrics(self, embeddings: Embeddings) -> dict[str, float]:
        """Return the loss in nats per pair of `embeddings`, and that of the unigram baseline."""
        counts = np.maximum(embeddings.vocabulary.counts, 1)
        log_probabilities = {
            "heldout_loss": compute_pair_log_probabilities(embeddings, self.center_rows, self.context_rows),
            "unigram_loss": np.log(counts[self.context_rows] / counts.sum()),
        }
        return {name: -float(np.average(values, weights=self.weights)) for name, values in log_probabilities.items()}
