"""Finds items by id or by title."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

import numpy as np

from w2v.errors import UnknownWordError, W2VError
from w2v.model.arrays import Int64Array
from w2v.model.embeddings import Embeddings
from w2v.queries.lookup import find_row, make_unknown_word_error

logger = logging.getLogger("w2v")


def _normalize_title(title: str) -> str:
    """Remove differences of case, whitespace and Unicode form, since users type titles."""
    return " ".join(normalize("NFKC", title).casefold().split())


@dataclass(frozen=True)
class ItemResolver:
    """Maps item ids, and their titles in `labels`, to rows of `embeddings`."""

    embeddings: Embeddings
    labels: Mapping[str, str]

    def get_row(self, name: str) -> int:
        """Return the row of the item with id or title `name`.

        Raises `UnknownWordError` if there is none, and `W2VError` if several items have that title.
        """
        rows = self._find_rows(name)
        if len(rows) == 1:
            return rows[0]
        if rows:
            item_ids = ", ".join(repr(self.embeddings.vocabulary[row]) for row in rows[:10])
            raise W2VError(f"{name!r} is the title of {len(rows)} items: give one of {item_ids}")
        title_key = _normalize_title(name)
        if name in self.labels or title_key in self._items_by_title:
            raise UnknownWordError(
                f"{name!r} is in the labels but not in the model: it is new, or its count was below --min-count"
            )
        partial_matches = [
            title
            for item, title in self.labels.items()
            if title_key in _normalize_title(title) and self._find_rows(item)
        ]
        if partial_matches:
            suggestions = ", ".join(map(repr, sorted(partial_matches, key=len)[:5]))
            raise UnknownWordError(f"{name!r} is not an item id or a complete title: did you mean {suggestions}?")
        raise make_unknown_word_error(self.embeddings, name)

    def get_query_rows(self, names: Sequence[str]) -> Int64Array:
        """Return the rows of `names`, skipping unknown items with a warning.

        Raises `UnknownWordError` if none is known, and `W2VError` if `names` is empty or has an ambiguous title.
        """
        if not names:
            raise W2VError("give at least one item to recommend from")
        rows = [
            self.get_row(name) if len(matches) > 1 else matches[0] if matches else -1
            for name, matches in zip(names, map(self._find_rows, names), strict=True)
        ]
        if unknown_count := rows.count(-1):
            try:  # Only one error is built, because its suggestions search the whole vocabulary.
                self.get_row(names[rows.index(-1)])
            except UnknownWordError as error:
                if unknown_count == len(rows):
                    raise
                logger.warning(f"Skipped {unknown_count:,} of {len(rows):,} items: {error}")
        return np.array([row for row in rows if row >= 0], np.int64)

    def get_allowed_rows(self, allow: Iterable[str] | None, exclude: Iterable[str]) -> Int64Array | None:
        """Return the rows in `allow` (None for all) and not in `exclude`, or None if there is no restriction.

        Raises `W2VError` if no row remains.
        """
        excluded_rows = self._find_listed_rows(exclude, "exclude")
        if allow is None and not excluded_rows:
            return None
        is_allowed = np.full(len(self.embeddings.vocabulary), allow is None)
        is_allowed[self._find_listed_rows(allow or (), "allow")] = True
        is_allowed[excluded_rows] = False
        if not is_allowed.any():
            raise W2VError("no item of the model is both allowed and not excluded: check --allow and --exclude")
        return np.flatnonzero(is_allowed)

    @cached_property
    def _items_by_title(self) -> dict[str, list[str]]:
        items_by_title = defaultdict(list)
        for item, title in self.labels.items():
            items_by_title[_normalize_title(title)].append(item)
        return items_by_title

    def _find_rows(self, name: str) -> list[int]:
        """An id takes precedence over a title, which several items may share."""
        if (row := find_row(self.embeddings, name)) >= 0:
            return [row]
        rows = self.embeddings.vocabulary.find_rows(self._items_by_title.get(_normalize_title(name), ()))
        return rows[rows >= 0].tolist()

    def _find_listed_rows(self, names: Iterable[str], list_name: str) -> list[int]:
        """Unknown items are normal in an allow or exclude list, so they cause only a warning."""
        rows_by_name = {name: self._find_rows(name) or self._find_rows(name.strip()) for name in names}
        if unknown := [name for name, rows in rows_by_name.items() if not rows]:
            logger.warning(f"The model lacks {len(unknown):,} of the items to {list_name}, such as {unknown[0]!r:.80}.")
        return [row for rows in rows_by_name.values() for row in rows]
