"""Builds the table for Walker's alias method, which samples noise words exactly and reads one cache line per draw."""

import numpy as np
from numpy.typing import NDArray

UINT32_MAX = 0xFFFFFFFF


def build_alias_table(probabilities: NDArray[np.float64]) -> NDArray[np.uint32]:
    """Return a (threshold, alias) row for each of `probabilities`.

    A draw picks a slot uniformly. It yields the slot's index with probability threshold / `UINT32_MAX`, else the alias.
    """
    masses = probabilities * len(probabilities)
    underfull, overfull = np.flatnonzero(masses < 1), np.flatnonzero(masses >= 1)
    table = np.column_stack([np.full(len(masses), UINT32_MAX), np.arange(len(masses))]).astype(np.uint32)
    if len(underfull) and len(overfull):
        # The prefix sums make intervals of the underfull slots' gaps and of the overfull words' surpluses. A gap's
        # alias is the word whose surplus contains the gap's start. The next overfull word covers that word's deficit.
        gap_offsets = np.concatenate([[0], np.cumsum(1 - masses[underfull])])
        surplus_ends = np.cumsum(masses[overfull] - 1)
        table[underfull, 0] = masses[underfull] * UINT32_MAX
        table[underfull, 1] = overfull[np.searchsorted(surplus_ends[:-1], gap_offsets[:-1], "right")]
        deficits = gap_offsets[np.searchsorted(gap_offsets[:-1], surplus_ends[:-1])] - surplus_ends[:-1]
        table[overfull[:-1], 0], table[overfull[:-1], 1] = np.clip(1 - deficits, 0, 1) * UINT32_MAX, overfull[1:]
    return table
