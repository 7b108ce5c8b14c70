"""Models with random vectors, for tests that need no training."""

import numpy as np

from w2v import Model
from w2v.model.embeddings import Embeddings
from w2v.model.subwords import Subwords, hash_ngrams
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings


def make_random_model(words=300, dim=8, *, counts=None, vectors=None, history=(), **options):
    """Return a model of `words`: a list, or the number of words named w0, w1 and so on. `options` are settings."""
    words = [f"w{index}" for index in range(words)] if isinstance(words, int) else words
    settings, vocabulary_size = Settings.from_options(**options), len(words)
    rng = np.random.default_rng(vocabulary_size)
    dim = dim if vectors is None else np.shape(vectors)[1]

    def sample_normal(*shape):
        return rng.standard_normal(shape, np.float32)

    subwords = tree = None
    if settings.subwords:
        used_buckets = np.unique(hash_ngrams(words, settings.subwords, settings.buckets)[1])
        subwords = Subwords(settings.subwords, settings.buckets, used_buckets, sample_normal(len(used_buckets), dim))
    if settings.loss_spec.outputs == "tree":  # The children of each inner node are a word and the next inner node.
        left_edges = 2 * np.arange(vocabulary_size - 1)
        tree = np.concatenate([left_edges, [left_edges[-1] + 1, -1], left_edges[:-1] + 1]).astype(np.int32)
    embeddings = Embeddings(
        Vocabulary.from_words(words, np.arange(vocabulary_size, 0, -1) + 4 if counts is None else counts),
        sample_normal(vocabulary_size, dim) if vectors is None else np.array(vectors, np.float32),
        output=sample_normal(vocabulary_size, dim),
        bias=sample_normal(vocabulary_size),
        log_kept=-abs(sample_normal(vocabulary_size)),
        tree=tree,
        subwords=subwords,
        settings=settings,
        history=list(history),
    )
    return Model(embeddings)


def normalize_vectors(vectors):
    """Return `vectors` in float64, scaled to unit length."""
    vectors = np.asarray(vectors, np.float64)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def get_words(ranking):
    """Return the words of `ranking` without their scores."""
    return [word for word, _ in ranking]
