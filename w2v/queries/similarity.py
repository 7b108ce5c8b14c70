"""Queries that need only the input vectors, and so also work on another tool's vector file.

A function that takes words raises `UnknownWordError` for one without a vector, unless its docstring says otherwise.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, batched, pairwise

import numpy as np

from w2v.errors import W2VError
from w2v.model.arrays import Float32Array
from w2v.model.embeddings import Embeddings
from w2v.queries.cosine_index import NORM_BATCH_SIZE, CosineIndex, Ranking, get_query_batch_size, normalize_rows
from w2v.queries.lookup import LookupResult, Scored, find_vector, get_vector

type Term = str | np.ndarray
"""A word or a vector."""


class Neighbour(Scored):
    """A `(word, score)` of a search. The attribute `cosine` is its plain cosine with the query."""

    cosine: float


def find_similar_words(
    embeddings: Embeddings, index: CosineIndex, positive: Sequence[Term], negative: Sequence[Term], n: int
) -> list[Neighbour]:
    """Return the `n` other words of `index` nearest to the sum of the unit vectors of `positive` minus `negative`.

    Raises `W2VError` if both are empty, or if a vector does not have `dim` finite values.
    """
    if not positive and not negative:
        raise W2VError("give at least one word")
    vectors, rows = zip(*(_resolve_term(embeddings, term) for term in [*positive, *negative]), strict=True)
    terms, signs = np.array(vectors), np.repeat(np.array([1, -1], np.float32), [len(positive), len(negative)])
    query = signs @ normalize_rows(index.center_vectors(terms))
    rankings = index.find_nearest(query[None], n, [rows])
    return _decode_neighbours(embeddings, rankings, (signs @ normalize_rows(terms))[None])[0]


def _resolve_term(embeddings: Embeddings, term: Term) -> LookupResult:
    if not isinstance(term, np.ndarray):
        return get_vector(embeddings, term)
    if term.shape != (embeddings.dim,) or not (abs(term) <= np.finfo(np.float32).max).all():
        raise W2VError(f"a vector must have {embeddings.dim} finite values")
    return LookupResult(term.astype(np.float32), -1)


def _decode_neighbours(
    embeddings: Embeddings, rankings: Sequence[Ranking], queries: Float32Array
) -> list[list[Neighbour]]:
    """`queries` are not centred."""
    rows, scores = map(np.concatenate, zip(*rankings, strict=True))
    lengths = [len(ranking_rows) for ranking_rows, _ in rankings]
    unit_queries, query_indices = normalize_rows(queries), np.arange(len(queries)).repeat(lengths)
    cosines = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), NORM_BATCH_SIZE):
        span = slice(start, start + NORM_BATCH_SIZE)
        cosines[span] = np.vecdot(normalize_rows(embeddings.input[rows[span]]), unit_queries[query_indices[span]])
    words = embeddings.vocabulary.decode_words(rows)
    neighbours = list(map(Neighbour, words, scores.tolist(), strict=True))
    for neighbour, cosine in zip(neighbours, cosines.tolist(), strict=True):
        neighbour.cosine = cosine
    return [neighbours[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


def iterate_neighbours(
    embeddings: Embeddings, index: CosineIndex, words: Iterable[str], n: int
) -> Iterator[tuple[str, list[Neighbour]]]:
    """Yield each of `words` with its `n` neighbours in `index`, in bounded memory. An unknown word gets none."""
    for batch in batched(words, get_query_batch_size(n), strict=False):
        known_words = {word: result for word in batch if (result := find_vector(embeddings, word))}
        neighbours = {}
        if known_words:
            vectors, rows = zip(*known_words.values(), strict=True)
            queries = np.array(vectors)
            rankings = index.find_nearest(index.center_vectors(queries), n, [[row] for row in rows])
            neighbours = dict(zip(known_words, _decode_neighbours(embeddings, rankings, queries), strict=True))
        yield from ((word, list(neighbours.get(word, ()))) for word in batch)


def solve_cosmul_analogy(embeddings: Embeddings, index: CosineIndex, words: Sequence[str], n: int) -> list[Neighbour]:
    """Return the `n` best words of `index` by 3CosMul, for the `words` of "a is to b as c is to ?"."""
    vectors, rows = zip(*(get_vector(embeddings, word) for word in words), strict=True)
    terms = np.array(vectors)
    a, b, c = normalize_rows(terms)
    ranking = index.find_cosmul(index.center_vectors(terms), n, rows)
    return _decode_neighbours(embeddings, [ranking], (b + c - a)[None])[0]


def group_neighbours(
    embeddings: Embeddings, index: CosineIndex, words: Sequence[str], n: int
) -> tuple[dict[str, int], int]:
    """Return group numbers for the distinct `words` and then for `n` neighbours of each, and the number of groups.

    Each query word starts a group. A neighbour joins the group of the first word that returns it.
    """
    rows = [get_vector(embeddings, word).row for word in words]
    query_words = dict.fromkeys(
        embeddings.vocabulary[row] if row >= 0 else word for word, row in zip(words, rows, strict=True)
    )
    word_groups = {word: group for group, word in enumerate(query_words)}
    for word, ranking in iterate_neighbours(embeddings, index, query_words, n) if n else ():
        for neighbour, _ in ranking:
            word_groups.setdefault(neighbour, word_groups[word])
    return word_groups, len(query_words)


def rank_outliers(texts: Sequence[str], vectors: Float32Array) -> list[Scored]:
    """Return `texts` by ascending cosine of their `vectors` with the mean. Raises `W2VError` for fewer than three."""
    if len(texts) < 3:
        raise W2VError(f"finding the odd one out needs at least 3 words, not {len(texts)}")
    unit_vectors = normalize_rows(vectors)
    cosines = unit_vectors @ normalize_rows(unit_vectors.mean(0))
    return [Scored(texts[row], float(cosines[row])) for row in np.argsort(cosines, kind="stable")]
