"""Pools the word vectors of a text into one vector, which does not depend on the other texts of the call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, compress, count, pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.errors import UnknownWordError, W2VError
from w2v.model.arrays import Float32Array, Int64Array
from w2v.model.embeddings import Embeddings
from w2v.model.lazy_matrix import LazyMatrix
from w2v.queries.cosine_index import compute_center
from w2v.queries.hashed_splitter import HashedSplitter, SplitTexts
from w2v.queries.lookup import find_vectors, make_unknown_word_error
from w2v.tokenization import compile_pattern, tokenize

type Text = str | Iterable[str]
"""A word, a sentence or a list of tokens."""

POOLING_METHODS = ("sif", "mean")
SIF_SMOOTHING = 3e-4  # The relative frequency at which a word's weight is one half (Arora et al., 2017).
CHARACTER_BATCH_SIZE = 1 << 19
MIN_HASHED_CHARACTERS = 1 << 14  # A smaller call does not repay building the table of hashes.
CHARACTERS_PER_TOKEN = 6
GATHER_BATCH_SIZE = 2048  # The vectors that are copied for one product, which should fit in the cache.
_TOKEN_LIST_TYPES = (list, tuple)
_MISSING_VALUE_NAMES = ("None", "nan", "<NA>", "NaT")  # As `str` writes them, so that pandas need not be imported.


class TextEmbedder:
    """Embeds texts with `embeddings`, and caches the tables that it derives from them."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings, self._vocabulary = embeddings, embeddings.vocabulary
        self._tokenizer, self._has_items = embeddings.tokenizer, embeddings.has_items
        self._can_hash_tokens = not (self._has_items or embeddings.subwords or compile_pattern(self._tokenizer or ""))

    def embed_texts(self, texts: Sequence[Text], pooling: str, *, allow_unknown: bool = False) -> Float32Array:
        """Return a row for each of `texts`, by one of `POOLING_METHODS`. A single word keeps its own vector.

        A missing value, or a text without a known word, gets zeros if `allow_unknown`, and otherwise raises
        `UnknownWordError`. Raises `W2VError` for an element that is not a text.
        """
        vectors, is_known = np.zeros((len(texts), self._embeddings.dim), np.float32), np.zeros(len(texts), bool)
        is_weighted = pooling == "sif" and self._token_count > 0
        offsets = np.cumsum(list(map(_estimate_size, texts)), dtype=int)
        ends = np.flatnonzero(np.diff(offsets // CHARACTER_BATCH_SIZE)) + 1
        should_hash = self._can_hash_tokens and len(texts) and offsets[-1] >= MIN_HASHED_CHARACTERS
        split_token = cache(self._split_token)
        for start, end in pairwise([0, *ends.tolist(), len(texts)]):
            indices, is_irregular = np.arange(start, end), np.ones(end - start, bool)
            for text_type, split_texts in self._hashed_splitters if should_hash else ():
                if (is_selected := np.array([isinstance(text, text_type) for text in texts[start:end]], bool)).any():
                    selected_texts, selected = list(compress(texts[start:end], is_selected)), indices[is_selected]
                    rows, token_counts, is_irregular[is_selected] = split_texts(selected_texts)
                    vectors[selected], is_known[selected] = self._pool_rows(rows, token_counts, is_weighted)
            indices = indices[is_irregular]
            token_lists = [
                self._join_phrases(self._split_text(texts[index], split_token)) for index in indices.tolist()
            ]
            tokens, token_counts = list(chain.from_iterable(token_lists)), np.array(list(map(len, token_lists)), int)
            rows = self._vocabulary.find_rows(tokens)
            vectors[indices], is_known[indices] = self._pool_rows(rows, token_counts, is_weighted, tokens)
            if not (allow_unknown or is_known[start:end].all()):
                raise self._make_unknown_text_error(texts, int(is_known.argmin()))
        return vectors

    def tokenize_text(self, text: Text) -> list[str]:
        """Return the tokens of `text`, known or not, with the model's phrases joined."""
        return self._join_phrases(self._split_text(text, self._split_token))

    @cached_property
    def _hashed_splitters(self) -> list[tuple[Any, Callable[[Sequence[Any]], SplitTexts]]]:
        splitter = HashedSplitter(self._embeddings)
        return [(str, splitter.split_strings), (_TOKEN_LIST_TYPES, splitter.split_lists)]

    def _split_text(self, text: Text, split_token: Callable[[str], list[str]]) -> list[str]:
        find_row = self._vocabulary.find_row
        if isinstance(text, str):
            if find_row(text) >= 0 or self._has_items:
                return [text]
            if self._tokenizer:
                return tokenize(text, self._tokenizer)
            if len(tokens := tokenize(text, "space")) == 1:  # The unknown id `sku-12` must not become the id `12`.
                if self._embeddings.subwords:
                    return tokens
                parts = split_token(tokens[0])
                return parts if min(map(find_row, parts), default=0) >= 0 else []
        elif isinstance(text, Iterable) and not isinstance(text, bytes | Mapping):  # A record would give its keys.
            tokens = list(text)
            if not all(map(isinstance, tokens, repeat(str))):
                invalid_token = next(token for token in tokens if not isinstance(token, str))
                raise W2VError(f"tokens must be strings, not {invalid_token!r:.80}")
        elif str(text) in _MISSING_VALUE_NAMES:
            return []
        else:
            raise W2VError(f"a text must be a string or a list of tokens, not {text!r:.80}")
        return list(chain.from_iterable(map(split_token, tokens)))

    def _split_token(self, token: str) -> list[str]:
        """A vector file does not record its tokenizer, so the token is tried with its case, then without."""
        find_row = self._vocabulary.find_row
        if self._has_items or find_row(token) >= 0:
            return [token]
        if self._tokenizer:
            return tokenize(token, self._tokenizer)
        if find_row(lowercase_token := token.lower()) >= 0:
            return [lowercase_token]
        parts = tokenize(token, "cased")
        return [part.lower() if find_row(part) < 0 <= find_row(part.lower()) else part for part in parts]

    @cached_property
    def _phrase_lengths(self) -> dict[tuple[str, str], int]:
        """By the first two tokens of each phrase such as `new_york`, the greatest number of tokens."""
        vocabulary, lengths = self._vocabulary, dict[tuple[str, str], int]()
        offsets = np.flatnonzero(np.frombuffer(vocabulary.packed, np.uint8) == ord("_"))
        rows = np.searchsorted(vocabulary.starts, offsets, "right") - 1
        for row in () if self._has_items else dict.fromkeys(rows.tolist()):
            first, second, *others = vocabulary[row].split("_")
            lengths[first, second] = max(lengths.get((first, second), 0), 2 + len(others))
        return lengths

    def _is_phrase(self, tokens: list[str]) -> bool:
        """An identifier such as `the_file` is no phrase: its ends are adjacent more often than that by chance."""
        vocabulary = self._vocabulary
        if (row := vocabulary.find_row("_".join(tokens))) < 0 or any("_" in token for token in tokens):
            return False
        end_rows = vocabulary.find_row(tokens[0]), vocabulary.find_row(tokens[-1])
        first_count, last_count = (int(vocabulary.counts[end]) if end >= 0 else 0 for end in end_rows)
        return int(vocabulary.counts[row]) * self._token_count >= first_count * last_count

    def _join_phrases(self, tokens: list[str]) -> list[str]:
        """Join the longest phrase at each index, from the left."""
        if len(tokens) < 2 or not self._phrase_lengths:
            return tokens
        joined_tokens, end = [], 0
        for start in compress(count(), map(self._phrase_lengths.__contains__, pairwise(tokens))):
            for length in range(self._phrase_lengths[tokens[start], tokens[start + 1]], 1, -1) if start >= end else ():
                if self._is_phrase(phrase := tokens[start : start + length]):
                    joined_tokens += [*tokens[end:start], "_".join(phrase)]
                    end = start + len(phrase)
                    break
        return joined_tokens + tokens[end:] if end else tokens

    @cached_property
    def _token_count(self) -> int:
        return int(self._vocabulary.counts.sum())

    @cached_property
    def _center(self) -> Float32Array:
        return compute_center(self._embeddings.input)

    def _pool_rows(
        self, rows: Int64Array, token_counts: Int64Array, is_weighted: bool, tokens: Sequence[str] = ()
    ) -> tuple[Float32Array, NDArray[np.bool]]:
        """Return each text's vector, and whether it has a known word. Subwords need the `tokens` of unknown `rows`."""
        matrix, weights = self._embeddings.input, np.ones(len(rows), np.float32)
        if is_weighted:
            half_count = SIF_SMOOTHING * self._token_count
            weights[:] = half_count / (half_count + self._vocabulary.counts[rows] * (rows >= 0))
        if isinstance(matrix, LazyMatrix) or (self._embeddings.subwords and (rows < 0).any()):
            rows, matrix = self._infer_vectors(tokens, rows)
        known_indices = np.flatnonzero(rows >= 0)
        lengths = np.diff(np.searchsorted(known_indices, np.cumsum(token_counts)), prepend=0)
        vectors = np.zeros((len(lengths), self._embeddings.dim), np.float32)
        _average_rows(matrix, rows[known_indices], weights[known_indices], lengths, vectors)
        if is_weighted and (is_sentence := (token_counts > 1) & (lengths > 0)).any():
            np.subtract(vectors, self._center, out=vectors, where=is_sentence[:, None])
        return vectors, lengths > 0

    def _infer_vectors(self, tokens: Sequence[str], rows: Int64Array) -> tuple[Int64Array, Float32Array]:
        """Return the rows of `tokens` in a new matrix, which includes the vectors inferred from subwords."""
        known_rows, matrix_rows = np.unique(rows, return_inverse=True)
        if not self._embeddings.subwords:
            return np.where(rows < 0, -1, matrix_rows), self._embeddings.input[known_rows]
        unknown_indices, word_indices = np.flatnonzero(rows < 0).tolist(), dict[str, int]()
        indices = np.array(
            [word_indices.setdefault(tokens[index], len(word_indices)) for index in unknown_indices], int
        )
        vectors, has_vector = find_vectors(self._embeddings, list(word_indices))
        matrix_rows[unknown_indices] = np.where(has_vector[indices], len(known_rows) + indices, -1)
        return matrix_rows, np.vstack([self._embeddings.input[known_rows], vectors])

    def _make_unknown_text_error(self, texts: Sequence[Text], index: int) -> UnknownWordError:
        text = texts[index]
        if not isinstance(text, Iterable):
            return UnknownWordError(f'text {index} is missing ({text}): `unknown="zeros"` gives it a zero vector')
        if isinstance(text, str) and len(text.split()) <= 3:  # Short enough for spelling suggestions.
            return make_unknown_word_error(self._embeddings, text)
        shown_text = text[:80] if isinstance(text, str) else list(text)[:10]
        return UnknownWordError(f"no word of {shown_text!r} is in the model: `w2v vocab` lists the vocabulary")


def _estimate_size(text: Text) -> int:
    """In characters. A text that is read only once, such as a generator, counts as a short sentence."""
    if isinstance(text, str):
        return len(text) + 1
    return CHARACTERS_PER_TOKEN * (len(text) + 1 if isinstance(text, _TOKEN_LIST_TYPES) else 16)


def _average_rows(
    matrix: Float32Array, rows: Int64Array, weights: Float32Array, lengths: Int64Array, means: Float32Array
) -> None:
    """Add to `means` the weighted mean of each run of `lengths` consecutive `rows` of `matrix`.

    Runs of equal length share a stacked product. Padding them to one length would make rounding depend on the batch.
    """
    starts = np.cumsum(lengths) - lengths
    for length in set(lengths.tolist()) - {0}:
        run_indices, batch_size = np.flatnonzero(lengths == length), max(1, GATHER_BATCH_SIZE // length)
        indices = starts[run_indices, None] + np.arange(length)
        run_rows, run_weights = rows[indices], weights[indices]
        run_weights /= run_weights.sum(1, keepdims=True)
        for start in range(0, len(run_indices), batch_size):
            for offset in range(0, length, GATHER_BATCH_SIZE):
                tile = np.s_[start : start + batch_size, offset : offset + GATHER_BATCH_SIZE]
                means[run_indices[tile[0]]] += np.vecmat(run_weights[tile], matrix.take(run_rows[tile], 0))
