"""P(context | word) over the whole vocabulary, for every loss.

With `as_written`, probabilities describe the original text; without it, the subsampled text. Every function that
computes them raises `W2VError` for embeddings without output vectors.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from w2v.errors import W2VError
from w2v.model.arrays import Float32Array, Int32Array
from w2v.model.embeddings import Embeddings
from w2v.queries.cosine_index import select_top_k
from w2v.queries.lookup import Scored, decode_ranking, get_row, get_vector
from w2v.settings.validation import to_word_list

MAX_BATCH_SCORES = 1 << 23


def get_batch_size(candidate_count: int) -> int:
    """Return the number of queries per batch, for `candidate_count` scores per query."""
    return max(1, MAX_BATCH_SCORES // candidate_count)


def iterate_batches(query_count: int, candidate_count: int) -> Iterator[slice]:
    """Split `query_count` queries, of `candidate_count` scores each, into spans of bounded memory."""
    batch_size = get_batch_size(candidate_count)
    return (slice(start, min(start + batch_size, query_count)) for start in range(0, query_count, batch_size))


def compute_logit_offsets(embeddings: Embeddings, *, as_written: bool = True) -> Float32Array:
    """Return each word's query-independent logit term: its bias and, with `as_written`, the subsampling correction."""
    offsets = np.zeros(len(embeddings.vocabulary), np.float32)
    if embeddings.bias is not None:
        offsets += embeddings.bias
    if as_written and embeddings.log_kept is not None:
        offsets -= embeddings.log_kept
    return offsets


def compute_logits(embeddings: Embeddings, queries: Float32Array, *, as_written: bool = True) -> Float32Array:
    """Return the unnormalized log probability of every word for each vector in `queries`."""
    if embeddings.output is None:
        raise W2VError("probabilities need a w2v model, since a vector file has no output vectors: try `w2v similar`")
    if embeddings.tree is None:
        logits = queries @ embeddings.output.T
    else:
        logits = _sum_tree_paths(embeddings.tree, embeddings.output[:-1] @ queries.T)
    logits += compute_logit_offsets(embeddings, as_written=as_written)
    return logits


def apply_log_softmax(logits: Float32Array) -> Float32Array:
    """Convert each row of `logits` to log probabilities in place, and return the array."""
    # Long rows are processed one at a time, so that each stays in the CPU cache for all four passes.
    for block in logits if logits.shape[1] > 4096 else [logits]:
        block -= block.max(-1, keepdims=True)
        block -= np.log(np.exp(block).sum(-1, keepdims=True))
    return logits


def compute_log_probabilities(embeddings: Embeddings, rows: ArrayLike, *, as_written: bool = True) -> Float32Array:
    """Return log P(y | x) for each x in `rows` and every word y."""
    queries = embeddings.get_query_vectors(np.asarray(rows, np.int64))
    return apply_log_softmax(compute_logits(embeddings, queries, as_written=as_written))


def compute_pair_log_probabilities(
    embeddings: Embeddings, rows: ArrayLike, context_rows: ArrayLike, *, as_written: bool = True
) -> Float32Array:
    """Return log P(`context_rows[i]` | `rows[i]`) for each i, in bounded memory, with one softmax per distinct row."""
    distinct_rows, distinct_indices = np.unique(rows, return_inverse=True)
    order, columns = np.argsort(distinct_indices), np.asarray(context_rows)
    pair_starts = np.searchsorted(distinct_indices[order], np.arange(len(distinct_rows) + 1))
    result = np.empty(len(order), np.float32)
    for batch in iterate_batches(len(distinct_rows), len(embeddings.vocabulary)):
        pairs = order[pair_starts[batch.start] : pair_starts[batch.stop]]
        log_probabilities = compute_log_probabilities(embeddings, distinct_rows[batch], as_written=as_written)
        result[pairs] = log_probabilities[distinct_indices[pairs] - batch.start, columns[pairs]]
    return result


def compute_context_probabilities(embeddings: Embeddings, word: str, *, as_written: bool) -> Float32Array:
    """Return P(y | `word`) for every word y. Raises `UnknownWordError` if `word` has no vector."""
    vector, row = get_vector(embeddings, word)
    query = vector[None] if row < 0 else embeddings.get_query_vectors(slice(row, row + 1))
    return np.exp(apply_log_softmax(compute_logits(embeddings, query, as_written=as_written))[0])


def predict_contexts(embeddings: Embeddings, word: str, n: int, *, as_written: bool) -> list[Scored]:
    """Return the `n` most probable context words of `word`. Raises `UnknownWordError` if it has no vector."""
    probabilities = compute_context_probabilities(embeddings, word, as_written=as_written)
    ranking = next(select_top_k(lambda span: probabilities[None, span], 1, len(probabilities), n))
    return decode_ranking(embeddings, ranking)


def score_word_pairs(embeddings: Embeddings, pairs: Iterable[tuple[str, str]], *, as_written: bool) -> Float32Array:
    """Return log P(context | word) for each (word, context) in `pairs`.

    Raises `UnknownWordError` for an out-of-vocabulary word, and `W2VError` for an element that is not a pair.
    """
    row_cache: dict[str, int] = {}
    rows = []
    for pair in pairs:
        if len(words := to_word_list(pair)) != 2:
            raise W2VError(f"each element of pairs must be (word, context), not {pair!r:.60}")
        for word in words:
            if word not in row_cache:
                row_cache[word] = get_row(embeddings, word)
            rows.append(row_cache[word])
    return compute_pair_log_probabilities(embeddings, rows[::2], rows[1::2], as_written=as_written)


def _sum_tree_paths(tree: Int32Array, node_scores: Float32Array) -> Float32Array:
    """Convert `node_scores` (inner nodes × queries) to log probabilities of the leaves (queries × words)."""
    leaf_count = len(node_scores) + 1
    parents, branches = tree >> 1, tree & 1
    # path_sums[node, b] becomes the log probability of reaching the node and taking branch b. log σ(s) = s + log σ(−s).
    path_sums = np.empty((leaf_count - 1, 2, node_scores.shape[1]), np.float32)
    path_sums[:, 0] = -np.maximum(node_scores, 0) - np.log1p(np.exp(-np.abs(node_scores)))
    path_sums[:, 1] = path_sums[:, 0] + node_scores
    is_at_depth = np.arange(leaf_count - 1) == 0
    while (is_at_depth := is_at_depth[parents[leaf_count:]] & (parents[leaf_count:] >= 0)).any():
        nodes = np.flatnonzero(is_at_depth)
        path_sums[nodes] += path_sums[parents[leaf_count + nodes], branches[leaf_count + nodes]][:, None]
    return np.ascontiguousarray(path_sums[parents[:leaf_count], branches[:leaf_count]].T)
