"""Finds a vocabulary's phrases, such as `new_york`, in a sequence of hashed tokens."""

import numpy as np

from w2v.model.arrays import Int64Array
from w2v.model.ranges import concatenate_ranges
from w2v.model.vocabulary import WORD_TERMINATOR, Vocabulary
from w2v.queries.word_table import Hashes, WordTable, combine_hashes, hash_packed_words


class PhraseTable:
    """The words of `vocabulary` that contain an underscore, of which there must be one."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._counts, self._token_count = vocabulary.counts, float(vocabulary.counts.sum())
        text = np.frombuffer(vocabulary.packed, np.uint8)
        underscore_counts = np.bincount(
            np.searchsorted(vocabulary.starts, np.flatnonzero(text == ord("_")), "right") - 1, minlength=len(vocabulary)
        )
        self._rows = np.flatnonzero(underscore_counts)
        phrase_bytes = text[np.repeat(underscore_counts > 0, np.diff(vocabulary.starts))].tobytes()
        part_hashes = hash_packed_words(phrase_bytes.replace(b"_", WORD_TERMINATOR))
        lengths = underscore_counts[self._rows] + 1
        starts, indices, prefix_hashes = np.cumsum(lengths) - lengths, np.arange(len(lengths)), []
        hashes = part_hashes[starts]
        for offset in range(1, lengths.max()):
            indices = indices[lengths[indices] > offset]
            hashes[indices] = combine_hashes(hashes[indices], part_hashes[starts[indices] + offset])
            prefix_hashes.append(hashes[indices])
        self._phrases, self._prefixes = WordTable(hashes), WordTable(np.unique(np.concatenate(prefix_hashes)))

    def join_phrases(self, hashes: Hashes, rows: Int64Array, token_counts: Int64Array) -> tuple[Int64Array, Int64Array]:
        """Join the longest phrase at each token, from the left, in texts of `token_counts` tokens.

        `rows` has each token's row, or -1, and is modified. Returns the new rows and token counts.
        """
        text_ends = np.cumsum(token_counts)
        phrase_stops, phrase_rows = self._find_phrases(hashes, rows, text_ends)
        starts, end = np.flatnonzero(phrase_stops), 0
        spans = zip(starts.tolist(), phrase_stops[starts].tolist(), strict=True)
        starts = np.array([start for start, stop in spans if start >= end and (end := stop)], np.int64)
        rows[starts] = phrase_rows[starts]
        removed = concatenate_ranges(starts + 1, phrase_stops[starts] - starts - 1)
        return np.delete(rows, removed), token_counts - np.diff(np.searchsorted(removed, text_ends), prepend=0)

    def _find_phrases(self, hashes: Hashes, rows: Int64Array, text_ends: Int64Array) -> tuple[Int64Array, Int64Array]:
        """Return the end, or 0, and the row of the longest phrase that starts at each token.

        An identifier such as `the_file` is no phrase: its ends are adjacent more often than that by chance.
        """
        is_text_end = np.zeros(len(rows) + 1, bool)
        is_text_end[text_ends] = True
        pair_hashes = combine_hashes(hashes[:-1], hashes[1:])
        starts = np.flatnonzero((self._prefixes.find_indices(pair_hashes) >= 0) & ~is_text_end[1:-1])
        longest_stops, longest_rows = np.zeros((2, len(rows)), np.int64)
        prefix_hashes, length = pair_hashes[starts], 2
        while len(starts):
            indices, stops = self._phrases.find_indices(prefix_hashes), starts + length
            phrase_rows, end_rows = self._rows[indices], rows[np.array([starts, stops - 1])]
            end_count_products = (self._counts[end_rows] * (end_rows >= 0)).prod(0, float)
            is_phrase = (indices >= 0) & (self._counts[phrase_rows] * self._token_count >= end_count_products)
            longest_stops[starts[is_phrase]], longest_rows[starts[is_phrase]] = stops[is_phrase], phrase_rows[is_phrase]
            prefix_hashes = combine_hashes(prefix_hashes, hashes.take(stops, mode="clip"))
            is_prefix = (self._prefixes.find_indices(prefix_hashes) >= 0) & ~is_text_end[stops]
            starts, prefix_hashes, length = starts[is_prefix], prefix_hashes[is_prefix], length + 1
        return longest_stops, longest_rows
