"""The groups of an event log: composite keys, names, and ids that may mean a missing value."""

import logging
import threading
from collections.abc import Sequence

import numpy as np

from w2v.corpus.readers.event_order import UInt64Array, hash_groups
from w2v.corpus.tokens.hash_table import MAX_KEY_BYTES, TokenHashTable
from w2v.corpus.tokens.python_lists import encode_values
from w2v.corpus.tokens.string_array import StringArray
from w2v.errors import W2VError
from w2v.model.vocabulary import Vocabulary

KEY_SEPARATOR = b"\x1f"
# What R, pandas, SQL dumps, spreadsheets, JavaScript and analytics exports write for a missing value.
MISSING_MARKERS = [
    *["NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "Null", "(null)", "None", "none"],
    *["NONE", "nil", "\\N", "undefined", "(not set)", "unknown", "Unknown", "UNKNOWN", "anonymous", "-", "?", "-1"],
]

logger = logging.getLogger("w2v")


class GroupKeys:
    """Builds the groups' keys on any number of threads. With `keep_names`, it stores the distinct ones."""

    def __init__(self, *, keep_names: bool) -> None:
        self._marker_hashes = hash_groups(encode_values(MISSING_MARKERS))
        self._may_be_marker = np.zeros(1 << 16, bool)  # By the low bits of a hash.
        self._may_be_marker[self._marker_hashes.astype(np.uint16)] = True
        self._marker_counts = np.zeros(len(MISSING_MARKERS), np.int64)
        self._names = TokenHashTable(max_token_bytes=MAX_KEY_BYTES) if keep_names else None
        self._lock = threading.Lock()

    def hash_keys(self, columns: Sequence[StringArray]) -> UInt64Array:
        """Return the hash of each row's key, from `columns` whose values are not empty."""
        keys, marker_counts = columns[0], np.zeros_like(self._marker_counts)
        for hashes in map(hash_groups, columns):
            candidates = hashes[self._may_be_marker.take(hashes.astype(np.uint16))]
            marker_counts += (candidates[:, None] == self._marker_hashes).sum(0)
        if len(columns) > 1:
            interleaved = np.arange(len(columns) * len(keys)).reshape(len(columns), -1).T.ravel()
            parts = StringArray.concatenate([column.pack() for column in columns])[interleaved].pack(KEY_SEPARATOR)
            spans = parts.spans.reshape(len(keys), 2 * len(columns))
            keys = StringArray(parts.buffer, spans.take([0, -1], 1))
            hashes = hash_groups(keys)
        with self._lock:
            self._marker_counts += marker_counts
            if self._names and not self._names.add(keys).all():
                raise W2VError(f"a group id is over {MAX_KEY_BYTES:,} bytes: check --group")
        return hashes

    def warn_about_missing_markers(self) -> None:
        """Log a warning for each marker that occurred as a group."""
        for marker, count in zip(MISSING_MARKERS, self._marker_counts.tolist(), strict=True):
            if count > 1:
                logger.warning(
                    f"{count:,} rows have the group '{marker}', which may mean a missing value. They are read as one "
                    "group: if they are not one, empty the value or select another --group."
                )

    def get_names(self) -> Vocabulary | None:
        """Return the kept names in the order of their hashes, with a bar between the parts of a composite key."""
        if not self._names:
            return None
        _, names = self._names.get_entries()
        hashes, indices = np.unique(hash_groups(names), return_index=True)
        return Vocabulary(names[indices].to_bytes().replace(KEY_SEPARATOR, b"|"), np.zeros(len(hashes)))
