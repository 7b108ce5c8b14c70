"""Finds the rows of many texts' tokens by their hashes, with no Python object per token.

The results equal those of `TextEmbedder.tokenize_text`, which is faster for a few texts.
"""

from collections.abc import Callable, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.model.arrays import Int64Array
from w2v.model.embeddings import Embeddings
from w2v.model.ranges import concatenate_ranges
from w2v.queries.phrase_table import PhraseTable
from w2v.queries.word_table import (
    Hashes,
    WordTable,
    find_token_spans,
    hash_lines,
    hash_packed_words,
    hash_spans,
    hash_words,
)
from w2v.tokenization import tokenize_to_lines


class SplitTexts(NamedTuple):
    """The concatenated tokens of several texts."""

    rows: Int64Array
    """Each token's row, or -1."""
    token_counts: Int64Array
    is_irregular: NDArray[np.bool]
    """Marks the texts whose tokens must be found by `tokenize_text` instead."""


class HashedSplitter:
    """Splits texts for `embeddings`, which have words, and neither subwords nor a pattern tokenizer."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._vocabulary = vocabulary = embeddings.vocabulary
        self._tokenizer, self._has_spaces = embeddings.tokenizer, b" " in vocabulary.packed
        self._find_rows = WordTable(hash_packed_words(vocabulary.packed)).find_indices
        self._phrase_table = PhraseTable(vocabulary) if b"_" in vocabulary.packed else None

    def split_strings(self, texts: Sequence[Any]) -> SplitTexts:
        """Split the strings `texts`. One that may be a single word is irregular."""
        text, starts, ends, token_counts = find_token_spans(tokenize_to_lines(texts, self._tokenizer or "space"))
        hashes = hash_spans(text, starts, ends - starts)
        is_irregular = token_counts <= (0 if self._tokenizer else 1)
        if self._has_spaces:
            is_irregular |= self._vocabulary.find_rows(texts) >= 0
        else:
            indices = [index for index, text in enumerate(texts) if " " not in text]
            is_irregular[indices] |= self._find_rows(hash_words([texts[index] for index in indices])) >= 0

        def get_tokens(indices: Int64Array) -> list[str]:
            spans = map(slice, starts[indices].tolist(), ends[indices].tolist(), strict=True)
            return b" ".join(map(text.__getitem__, spans)).decode(errors="surrogatepass").split(" ")

        return SplitTexts(
            *self._resolve_tokens(hashes, token_counts, None if self._tokenizer else get_tokens), is_irregular
        )

    def split_lists(self, token_lists: Sequence[Any]) -> SplitTexts:
        """Split `token_lists`. All are irregular if a token is not a string."""
        tokens, token_counts = list(chain.from_iterable(token_lists)), np.array(list(map(len, token_lists)), int)
        try:
            hashes = hash_words(tokens)
        except TypeError:
            return SplitTexts(np.empty(0, int), np.zeros_like(token_counts), np.ones(len(token_counts), bool))
        result = self._resolve_tokens(hashes, token_counts, lambda indices: [tokens[i] for i in indices.tolist()])
        return SplitTexts(*result, np.zeros(len(token_counts), bool))

    def _resolve_tokens(
        self, hashes: Hashes, token_counts: Int64Array, get_tokens: Callable[[Int64Array], list[str]] | None
    ) -> tuple[Int64Array, Int64Array]:
        """Return the rows and token counts with phrases joined. With `get_tokens`, unknown tokens are split first."""
        rows = self._find_rows(hashes)
        if get_tokens and len(unknown_indices := np.flatnonzero(rows < 0)):
            distinct_hashes, inverse = np.unique(hashes[unknown_indices], return_inverse=True)
            distinct_indices = np.empty(len(distinct_hashes), np.int64)
            distinct_indices[inverse] = unknown_indices
            part_hashes, part_starts, part_counts = self._split_tokens(get_tokens(distinct_indices))
            # Each token becomes a range of the concatenation of the tokens and the parts.
            starts, lengths = np.arange(len(rows)), np.ones(len(rows), np.int64)
            starts[unknown_indices], lengths[unknown_indices] = len(rows) + part_starts[inverse], part_counts[inverse]
            offsets, indices = np.append(0, np.cumsum(lengths)), concatenate_ranges(starts, lengths)
            hashes, rows = (
                np.append(hashes, part_hashes)[indices],
                np.append(rows, self._find_rows(part_hashes))[indices],
            )
            token_counts = np.diff(offsets[np.cumsum(token_counts)], prepend=0)
        return (
            self._phrase_table.join_phrases(hashes, rows, token_counts) if self._phrase_table else (rows, token_counts)
        )

    def _split_tokens(self, tokens: list[str]) -> tuple[Hashes, Int64Array, Int64Array]:
        """Return the hashes of the parts of the unknown `tokens`, and the start and number of each token's parts."""
        if self._tokenizer:
            hashes, counts = hash_lines(tokenize_to_lines(tokens, self._tokenizer))
            return hashes, np.cumsum(counts) - counts, counts
        # A vector file does not record its tokenizer, so a token and then its parts are also tried in lower case.
        token_hashes = hash_words(list(map(str.lower, tokens)))
        is_split = self._find_rows(token_hashes) < 0
        lines = tokenize_to_lines(compress(tokens, is_split.tolist()), "cased")
        (hashes, split_counts), (lowercase_hashes, _) = hash_lines(lines), hash_lines(lines.lower())
        needs_lowercase = (self._find_rows(hashes) < 0) & (self._find_rows(lowercase_hashes) >= 0)
        starts, counts = np.arange(len(tokens)), np.ones(len(tokens), np.int64)
        starts[is_split], counts[is_split] = len(tokens) + np.cumsum(split_counts) - split_counts, split_counts
        return np.append(token_hashes, np.where(needs_lowercase, lowercase_hashes, hashes)), starts, counts
