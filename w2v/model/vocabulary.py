"""Words and their counts. The words are packed into one byte string, so that a query need not decode them all."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from w2v.model.arrays import Int64Array

WORD_TERMINATOR = b"\xff"  # Never occurs in UTF-8, so a word may contain any character.
MAX_LINEAR_SEARCHES = 50  # Later lookups use a dictionary, which costs more to build than a few scans.


class Vocabulary:
    """Terminated UTF-8 words in `packed`, with their `counts` (zero if unknown). Word `i` owns matrix row `i`."""

    def __init__(self, packed: bytes, counts: ArrayLike) -> None:
        self.packed = packed
        counts = np.asarray(counts)
        self.counts: Int64Array = np.asarray(np.rint(counts) if counts.dtype.kind == "f" else counts, np.int64)
        is_fractional = counts.dtype.kind == "f" and (counts != self.counts).any()
        self.exact_counts: NDArray[np.int64 | np.float64] = (
            np.asarray(counts, np.float64) if is_fractional else self.counts
        )
        """The counts before rounding, which --fade makes fractional. The model file stores these."""
        self._search_count = 0

    @classmethod
    def from_words(cls, words: Sequence[str], counts: ArrayLike | None = None) -> Self:
        """Pack `words`, with `counts` of zero by default."""
        packed = WORD_TERMINATOR.join([*(word.encode() for word in words), b""])
        return cls(packed, np.zeros(len(words)) if counts is None else counts)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, row: int | np.integer) -> str:
        return self.packed[self.starts[row] : self.starts[row + 1] - 1].decode()

    @cached_property
    def starts(self) -> Int64Array:
        """The offset of each word in `packed`, followed by the length of `packed`."""
        is_start = np.ones(len(self.packed) + 1, bool)
        np.equal(np.frombuffer(self.packed, np.uint8), WORD_TERMINATOR[0], out=is_start[1:])
        return np.flatnonzero(is_start)

    @cached_property
    def words(self) -> list[str]:
        """All words, in row order."""
        return [word.decode() for word in self.packed.split(WORD_TERMINATOR)[:-1]]

    def decode_words(self, rows: NDArray[np.integer]) -> list[str]:
        """Return the words at `rows`."""
        spans = zip(self.starts[rows].tolist(), self.starts[rows + 1].tolist(), strict=True)
        return [self.packed[start : end - 1].decode() for start, end in spans]

    @cached_property
    def _rows_by_word(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self)), strict=True))

    def find_row(self, word: str) -> int:
        """Return the row of exactly `word`, or -1."""
        self._search_count += 1
        if self._search_count > MAX_LINEAR_SEARCHES:
            return self._rows_by_word.get(word, -1)
        terminated_word = word.encode(errors="surrogatepass") + WORD_TERMINATOR
        if self.packed.startswith(terminated_word):
            return 0
        offset = self.packed.find(WORD_TERMINATOR + terminated_word)
        return int(np.searchsorted(self.starts, offset + 1)) if offset >= 0 else -1

    def find_rows(self, words: Iterable[str]) -> Int64Array:
        """Return the row of each of `words`, or -1 for an unknown one."""
        if isinstance(words, Sequence) and len(words) > MAX_LINEAR_SEARCHES:  # Avoids a Python call per word.
            return np.fromiter(map(self._rows_by_word.get, words, repeat(-1)), np.int64, len(words))
        return np.fromiter(map(self.find_row, words), np.int64)

    def get_most_frequent_rows(self, limit: int | None = None) -> Int64Array:
        """Return at most `limit` rows by descending count. This differs from row order only after --init."""
        return np.argsort(-self.counts, kind="stable")[:limit]

    def select_rows(self, rows: NDArray[np.integer]) -> Vocabulary:
        """Return a vocabulary of the words at `rows`, in that order."""
        words = self.packed.split(WORD_TERMINATOR)
        return Vocabulary(WORD_TERMINATOR.join([*(words[row] for row in rows.tolist()), b""]), self.exact_counts[rows])
