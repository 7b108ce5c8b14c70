"""Maps words to rows and vectors: by exact match first, then through the model's tokenizer."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.errors import UnknownWordError, W2VError
from w2v.model.arrays import Float32Array
from w2v.model.embeddings import Embeddings
from w2v.queries.cosine_index import Ranking
from w2v.queries.suggestions import suggest_words
from w2v.tokenization import tokenize

INFERENCE_BATCH_SIZE = 4096


class Scored(NamedTuple):
    """One entry of a ranking."""

    word: str
    score: float


class LookupResult(NamedTuple):
    """A word's vector and row. The row is -1 if the vector was inferred from character n-grams."""

    vector: Float32Array
    row: int


def find_row(embeddings: Embeddings, word: str) -> int:
    """Return the row of `word`, or of the phrase that joins its tokens, or -1. Raises `W2VError` for a non-string."""
    if isinstance(word, str) and (row := embeddings.vocabulary.find_row(word)) >= 0:
        return row
    token = "_".join(_tokenize_query(embeddings, word))
    return embeddings.vocabulary.find_row(token) if token not in (word, "") else -1


def get_row(embeddings: Embeddings, word: str) -> int:
    """Return the row of `word`, or raise `UnknownWordError`."""
    if (row := find_row(embeddings, word)) < 0:
        raise make_unknown_word_error(embeddings, word)
    return row


def find_vector(embeddings: Embeddings, word: str) -> LookupResult | None:
    """Return the vector and row of `word`, or None. A subword model infers vectors for out-of-vocabulary words."""
    if (row := find_row(embeddings, word)) >= 0:
        return LookupResult(embeddings.input[row], row)
    if embeddings.subwords and len(tokens := _tokenize_query(embeddings, word)) == 1:
        vector = embeddings.subwords.infer_vector(tokens[0])
        return None if vector is None else LookupResult(vector, -1)
    return None


def find_vectors(embeddings: Embeddings, words: Sequence[str]) -> tuple[Float32Array, NDArray[np.bool]]:
    """Return the vector that `find_vector` gives each of `words`, and whether there is one. It is faster for many."""
    rows = np.array([find_row(embeddings, word) for word in words], np.int64)
    vectors, has_vector = embeddings.input[rows], rows >= 0
    if embeddings.subwords:
        token_lists = (
            (index, _tokenize_query(embeddings, words[index])) for index in np.flatnonzero(rows < 0).tolist()
        )
        single_tokens = ((index, tokens[0]) for index, tokens in token_lists if len(tokens) == 1)
        for batch in batched(single_tokens, INFERENCE_BATCH_SIZE, strict=False):
            indices, tokens = map(list, zip(*batch, strict=True))
            vectors[indices], has_vector[indices] = embeddings.subwords.infer_vectors(tokens)
    return vectors, has_vector


def get_vector(embeddings: Embeddings, word: str) -> LookupResult:
    """Return the result of `find_vector` for `word`, or raise `UnknownWordError`."""
    if not (result := find_vector(embeddings, word)):
        raise make_unknown_word_error(embeddings, word)
    return result


def decode_ranking(embeddings: Embeddings, ranking: Ranking) -> list[Scored]:
    """Return `ranking` with words in place of rows."""
    rows, scores = ranking
    return list(map(Scored, embeddings.vocabulary.decode_words(rows), scores.tolist(), strict=True))


def make_unknown_word_error(embeddings: Embeddings, word: str) -> UnknownWordError:
    """Return the error for an unknown `word`, with spelling suggestions."""
    display_word = word if len(word) <= 80 else word[:80] + "…"
    message = f"{display_word!r} is not in the model"
    if (token_count := len(_tokenize_query(embeddings, word))) > 1:
        message += f", which tokenizes it as {token_count} words"
    suggestions = ", ".join(map(repr, suggest_words(embeddings.vocabulary, word)))
    hint = f"did you mean {suggestions}?" if suggestions else "`w2v vocab` lists the vocabulary"
    return UnknownWordError(f"{message}: {hint}")


def _tokenize_query(embeddings: Embeddings, text: str) -> list[str]:
    """Item ids, and the words of another tool's file, are exact strings and stay one token."""
    if not isinstance(text, str):  # Not a KeyError, which a caller's fallback for unknown words would hide.
        raise W2VError(f"words and items must be strings: pass {text!r:.80} as a string")
    return tokenize(text, embeddings.tokenizer) if embeddings.tokenizer else [text]
