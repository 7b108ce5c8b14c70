"""Assigns ids to item names while a log is read."""

import threading

import numpy as np

from w2v.corpus.tokens.hash_table import MAX_KEY_BYTES, MISSING_ID, TokenHashTable, UInt32Array
from w2v.corpus.tokens.string_array import StringArray
from w2v.errors import W2VError
from w2v.model.arrays import Int32Array
from w2v.model.vocabulary import WORD_TERMINATOR, Vocabulary

SPACE, LAST_ASCII = b" \x7f"


class ItemInterner:
    """One hash table that all threads share, so that each distinct name is in memory once."""

    def __init__(self) -> None:
        self._table = TokenHashTable(max_token_bytes=MAX_KEY_BYTES)
        self._lock = threading.Lock()

    def add(self, names: StringArray) -> UInt32Array:
        """Return a provisional id for each of the non-empty `names`. Raises W2VError if one is too long."""
        with self._lock:
            ids = self._table.add(names)
        if not ids.all():
            name = names[ids == MISSING_ID].to_bytes()[:60].decode(errors="ignore")
            raise W2VError(f"the item {name!r}... is over {MAX_KEY_BYTES:,} bytes: check the delimiter and the quotes")
        return ids

    def build_vocabulary(self, *, strip_whitespace: bool = False) -> tuple[Vocabulary, Int32Array]:
        """Return the distinct names in byte order, and the row there of each provisional id.

        With `strip_whitespace`, names that differ only in surrounding whitespace share a row, and a blank one has -1.
        """
        ids, names = self._table.get_entries()
        rows = np.full(self._table.cell_count, -1, np.int32)
        name_indices = np.arange(len(names))
        if strip_whitespace and (stripped := _strip_names(names)) is not names:
            ids, names = ids[stripped.lengths > 0], stripped[stripped.lengths > 0]
            table = TokenHashTable(self._table.cell_count, MAX_KEY_BYTES)
            stripped_ids = table.add(names)
            distinct_ids, names = table.get_entries()
            name_indices = np.searchsorted(distinct_ids, stripped_ids)
        counts = np.zeros(len(names), np.int64)
        order = names.argsort_by_count(counts)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        rows[ids] = ranks[name_indices]
        return Vocabulary(names[order].to_bytes(), counts), rows


def _strip_names(names: StringArray) -> StringArray:
    """Return `names` without surrounding whitespace: the same object if none has any."""
    first_bytes, last_bytes = names.buffer[names.spans[:, 0]], names.buffer[names.spans[:, 1] - 1]
    may_change = (np.minimum(first_bytes, last_bytes) <= SPACE) | (np.maximum(first_bytes, last_bytes) > LAST_ASCII)
    texts = names[may_change].to_bytes().split(WORD_TERMINATOR)
    stripped = StringArray.from_terminated_bytes(WORD_TERMINATOR.join(text.decode().strip().encode() for text in texts))
    if np.array_equal(stripped.lengths, names[may_change].lengths):
        return names
    spans = names.spans.copy()
    spans[may_change] = stripped.spans + len(names.buffer)
    return StringArray(np.concatenate([names.buffer, stripped.buffer]), spans)
