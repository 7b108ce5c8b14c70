import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.errors import W2VError
from w2v.model.embeddings import Embeddings
from w2v.model.vocabulary import Vocabulary
from w2v.queries import prediction
from w2v.queries.prediction import compute_log_probabilities, compute_pair_log_probabilities


def make_random_embeddings(vocabulary_size, **fields):
    rng = np.random.default_rng(0)
    matrices = rng.normal(size=(2, vocabulary_size, 6)).astype(np.float32)
    bias, log_kept = -rng.random((2, vocabulary_size), np.float32)
    vocabulary = Vocabulary.from_words([f"w{row}" for row in range(vocabulary_size)])
    return Embeddings(vocabulary, *matrices, **{"bias": bias, "log_kept": log_kept, **fields})


@pytest.mark.parametrize("vocabulary_size", [7, 5000])
@pytest.mark.parametrize("as_written", [True, False])
def test_log_probabilities_equal_log_softmax(vocabulary_size, as_written):
    embeddings = make_random_embeddings(vocabulary_size)
    scores = embeddings.input[[3, 0]].astype(float) @ embeddings.output.T
    odds = np.exp(scores + embeddings.bias - as_written * embeddings.log_kept)
    actual = compute_log_probabilities(embeddings, [3, 0], as_written=as_written)
    np.testing.assert_allclose(actual, np.log(odds / odds.sum(1, keepdims=True)), atol=2e-5)


@given(st.integers(2, 30), st.randoms())
def test_tree_probability_is_the_product_along_the_path(leaf_count, rng):
    tree, free_edges = [0] * leaf_count + [-1], [0, 1]
    for inner_node in range(1, leaf_count - 1):
        tree.append(free_edges.pop(rng.randrange(len(free_edges))))
        free_edges += [2 * inner_node, 2 * inner_node + 1]
    tree[:leaf_count] = rng.sample(free_edges, leaf_count)
    embeddings = make_random_embeddings(leaf_count, tree=np.array(tree, np.int32), bias=None)

    def compute_probability(node):
        if tree[node] < 0:
            return 1
        parent, branch = divmod(tree[node], 2)
        score = float(embeddings.input[1] @ embeddings.output[parent])
        return compute_probability(leaf_count + parent) / (1 + math.exp(-score if branch else score))

    expected = np.log([compute_probability(leaf) for leaf in range(leaf_count)])
    np.testing.assert_allclose(compute_log_probabilities(embeddings, [0, 1], as_written=False)[1], expected, atol=1e-4)


def test_pair_log_probabilities_span_several_batches(monkeypatch):
    monkeypatch.setattr(prediction, "MAX_BATCH_SCORES", 70)
    embeddings = make_random_embeddings(20)
    rows, context_rows = np.random.default_rng(1).integers(20, size=(2, 200))
    expected = compute_log_probabilities(embeddings, range(20))[rows, context_rows]
    np.testing.assert_allclose(compute_pair_log_probabilities(embeddings, rows, context_rows), expected, atol=1e-5)
    assert len(compute_pair_log_probabilities(embeddings, [], [])) == 0


def test_probabilities_require_output_vectors():
    with pytest.raises(W2VError, match="need a w2v model"):
        compute_log_probabilities(Embeddings(Vocabulary.from_words(["a"]), np.ones((1, 2), np.float32)), [0])
