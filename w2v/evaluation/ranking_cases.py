"""Test cases from held-out events.

In a sequence, each held-out event is a case whose query is the events before it. In a held-out basket, each item is a
case whose query is the other items.
"""

from typing import NamedTuple

import numpy as np

from w2v.corpus.id_stream import LINE_START, IdStream
from w2v.corpus.readers.counted_items import HELD_OUT_BIT, ITEM_MASK
from w2v.model.arrays import Int32Array, Int64Array
from w2v.queries.recommendation import RecommendationRequest, make_history_request, select_query_rows

MAX_HISTORY_LENGTH = 2000
MIN_CASE_LIMIT, MAX_CASE_LIMIT = 300, 20_000
QUERY_ITEM_COST = 200  # One item of a query takes about as long as this many scores.
REPEAT_THRESHOLD = 0.05  # If a larger fraction of targets are repeats, a group's seen items are not excluded.


class RankingCase(NamedTuple):
    """A `request` and the expected recommendation. `target_row` is -1 for an item outside the vocabulary."""

    request: RecommendationRequest
    target_row: int


def sample_cases(
    events: IdStream, item_rows: Int32Array, is_ordered: bool, score_budget: int, case_limit: int = MAX_CASE_LIMIT
) -> list[RankingCase]:
    """Return a sample of up to `case_limit` cases, in the order of `events`, that cost about `score_budget` scores.

    `events` has the layout of `CountedItems.events`, and `item_rows` maps its items to vocabulary rows, or to -1.
    """
    histories: list[tuple[int, Int32Array, int]] = []
    ids, item_count, repeat_count = events.ids, int(item_rows.max()) + 1, 0
    for offset in _sample_case_offsets(events, case_limit, is_ordered).tolist():
        if score_budget <= 0 and len(histories) >= MIN_CASE_LIMIT:
            break
        context_ids = ids[max(0, offset - MAX_HISTORY_LENGTH) : offset + 1]
        context_ids = context_ids[np.flatnonzero(context_ids >= LINE_START).max(initial=0) : -1]
        if not is_ordered:
            following_ids = ids[offset + 1 : offset + MAX_HISTORY_LENGTH]
            line_end = np.flatnonzero(following_ids >= LINE_START).min(initial=len(following_ids))
            context_ids = np.append(context_ids, following_ids[:line_end])
        target_item, seen_items = ids[offset] & ITEM_MASK, context_ids & ITEM_MASK
        repeat_count += target_item in seen_items
        seen_rows = item_rows[seen_items]
        seen_rows = seen_rows[seen_rows >= 0]
        histories.append((offset, seen_rows, int(item_rows[target_item])))
        score_budget -= item_count + QUERY_ITEM_COST * len(select_query_rows(seen_rows, is_ordered))
    events.release_pages()
    repeats = repeat_count > REPEAT_THRESHOLD * len(histories)
    return [
        RankingCase(make_history_request(seen_rows, is_ordered, repeats=repeats), target_row)
        for _, seen_rows, target_row in sorted(histories)
    ]


def _sample_case_offsets(events: IdStream, case_limit: int, is_ordered: bool) -> Int64Array:
    """Return the offsets of up to `case_limit` held-out events that have a query, in random order."""
    rng, offsets, sample_keys = np.random.default_rng(0), np.empty(0, np.int64), np.empty(0)
    for chunk in events.iter_chunks():
        ids = events.ids[chunk]
        has_query = ids < LINE_START
        if not is_ordered:
            has_successor = events.ids[chunk.start + 1 : chunk.stop + 1] < LINE_START
            has_query[: len(has_successor)] |= has_successor
        new_offsets = chunk.start + np.flatnonzero(has_query & (ids & HELD_OUT_BIT > 0))
        offsets, sample_keys = np.append(offsets, new_offsets), np.append(sample_keys, rng.random(len(new_offsets)))
        kept = np.argsort(sample_keys)[:case_limit]
        offsets, sample_keys = offsets[kept], sample_keys[kept]
    return offsets
