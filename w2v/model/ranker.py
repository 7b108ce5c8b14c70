"""The counts and weights that rank items together with the vectors.

An item's logit is a weighted sum of terms. Each term has three variants, and so one row of three weights. The terms
before `POPULARITY` sum over the query's items, and their variants are three weightings of those items.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.model.arrays import Float32Array, Int32Array, Int64Array

TERM_NAMES = (
    *("vectors", "repeats", "same_period"),
    *("follows_lift", "precedes_lift", "follows_cosine", "precedes_cosine"),
    *("popularity", "trend"),
)
VECTORS, REPEATS, SAME_PERIOD, ASSOCIATIONS, POPULARITY = 0, 1, 2, slice(3, 7), 7
VARIANT_COUNT = 3
RECENT_FRACTIONS = (1 / 64, 1 / 16, 1 / 4)
"""The latest fractions of a log's events in which items are counted: the variants of the trend."""
MIN_EXPECTED_WEIGHT = 1 / 3  # Added to a pair's expected weight, so that one co-occurrence of rare items has a limit.
COSINE_SCALE = 200  # The logarithm of a cosine is damped below the inverse of this.
MIN_CACHED_FRACTION = 1 / 8  # Bulk queries with this fraction of the rows in one batch compute all rows once.


def make_default_weights() -> Float32Array:
    """Return the weights for a log that is too small to fit them. Fitting also starts from these."""
    weights = np.zeros((len(TERM_NAMES), VARIANT_COUNT), np.float32)
    weights[VECTORS, 1], weights[ASSOCIATIONS, 1] = 1, (0.25, 0, 0.25, 0)
    return weights


@dataclass(frozen=True, eq=False)
class Ranker:
    """Every array but `term_weights` has one row per item."""

    item_counts: NDArray[Any]
    """The vocabulary's counts."""
    neighbour_rows: Int32Array
    """The items that co-occur most with each item. An unused column has zero weights."""
    neighbour_weights: Float32Array
    """By item, side and column: the pair's summed weight where the neighbour follows (side 0) and precedes (1)."""
    pair_totals: Float32Array
    """The summed weight of all of an item's pairs, including those outside the table."""
    recent_counts: Float32Array
    """The counts in each of `RECENT_FRACTIONS`; zero for a log without times."""
    term_weights: Float32Array
    """By term and variant."""

    @property
    def size_bytes(self) -> int:
        """The total size of the arrays."""
        return sum(getattr(self, field.name).nbytes for field in fields(self))

    @cached_property
    def frequencies(self) -> Float32Array:
        """Each item's fraction of all events."""
        counts = np.maximum(self.item_counts, 1)
        return np.asarray(counts / counts.sum(), np.float32)

    @cached_property
    def item_terms(self) -> Float32Array:
        """The values of the popularity and the trend, by term, variant and item."""
        counts, recent_counts = np.maximum(self.item_counts, 1).astype(np.float32), self.recent_counts.T
        trends = np.log((recent_counts + 1) / (recent_counts.sum(1, keepdims=True) * self.frequencies + 1))
        return np.array([[np.log(counts), counts**-0.5, 1 / counts], trends], np.float32)

    @property
    def trends(self) -> Float32Array:
        """The log ratio of each item's recent count to its expected count. `SAME_PERIOD` multiplies two of these."""
        return self.item_terms[1, 1]

    @cached_property
    def item_offsets(self) -> Float32Array:
        """The weighted sum of `item_terms`."""
        return np.tensordot(self.term_weights[POPULARITY:], self.item_terms)

    def get_associations(self, rows: NDArray[np.integer]) -> tuple[Int32Array, Float32Array]:
        """Return the neighbours of `rows`, and their values of `ASSOCIATIONS` by row, term and column.

        A lift divides a pair's weight by its expectation for independent items, and a cosine by the geometric mean of
        the two items' totals. Each value is log(1 + that ratio).
        """
        if len(rows) < len(self.item_counts) * MIN_CACHED_FRACTION:
            return self._compute_associations(rows)
        neighbour_rows, values = self._all_associations
        return neighbour_rows[rows], values[rows]

    @cached_property
    def _all_associations(self) -> tuple[Int32Array, Float32Array]:
        return self._compute_associations(slice(None))

    def _compute_associations(self, rows: NDArray[np.integer] | slice) -> tuple[Int32Array, Float32Array]:
        neighbour_rows = self.neighbour_rows[rows].clip(0, len(self.item_counts) - 1)  # A mapped file is unverified.
        totals, frequencies = self.pair_totals[rows, None], self.frequencies[neighbour_rows]
        # A neighbour's total is estimated from its count, because the pairs of frequent items are sampled.
        mean_totals = totals.clip(1e-6) * np.sqrt(frequencies / self.frequencies[rows, None])
        divisors = np.stack([totals * frequencies + MIN_EXPECTED_WEIGHT, mean_totals / COSINE_SCALE], 1)
        ratios = self.neighbour_weights[rows][:, None] / divisors[:, :, None]
        return neighbour_rows, np.log1p(ratios, out=ratios).reshape(len(ratios), 4, -1)

    def select_rows(self, source_rows: Int64Array, item_counts: NDArray[Any]) -> Ranker:
        """Return the ranker of a vocabulary with `item_counts`, whose items are at `source_rows` here (-1 if new)."""
        is_known = source_rows >= 0
        target_rows = np.full(len(self.item_counts), -1, np.int32)
        target_rows[source_rows[is_known]] = np.flatnonzero(is_known)
        neighbour_rows = target_rows.take(self.neighbour_rows[source_rows], mode="clip")
        is_kept = (neighbour_rows >= 0) & is_known[:, None]
        return replace(
            self,
            item_counts=item_counts,
            neighbour_rows=neighbour_rows * is_kept,
            neighbour_weights=self.neighbour_weights[source_rows] * is_kept[:, None],
            pair_totals=self.pair_totals[source_rows] * is_known,
            recent_counts=self.recent_counts[source_rows] * is_known[:, None],
        )

    def describe_weights(self) -> dict[str, list[float]]:
        """Return the weights of each term in use, by name."""
        rows = self.term_weights.astype(float).round(3).tolist()
        return {name: row for name, row in zip(TERM_NAMES, rows, strict=True) if any(row)}
