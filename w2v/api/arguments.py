"""Converts the arguments of `Model`'s queries, and names the equivalents of gensim's attributes and keywords."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import wraps
from inspect import CO_VARKEYWORDS
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from w2v.errors import W2VError
from w2v.model.embeddings import Embeddings
from w2v.model.vocabulary import Vocabulary
from w2v.queries.similarity import Term
from w2v.settings.suggestions import suggest_option

type TermsArgument = Term | Iterable[Term] | Iterable[float]

GENSIM_EQUIVALENTS = {
    "wv": "the model itself",
    "most_similar": "similar(positive, minus=negative, n=topn)",
    "most_similar_cosmul": 'analogy(a, b, c, method="mul")',
    "similar_by_word": "similar(word)",
    "similar_by_key": "similar(word)",
    "similar_by_vector": "similar(vector)",
    "n_similarity": "similarity(tokens, tokens)",
    "doesnt_match": "odd(words)[0].word",
    "get_vector": "model[word]",
    "get_mean_vector": 'embed([tokens], pooling="mean")[0]',
    "get_vecattr": "vocab(), which has the counts",
    "key_to_index": "get_index(word), or `word in model`",
    "has_index_for": "`word in model`",
    "index_to_key": "words",
    "index2word": "words",
    "vector_size": "dim",
    "save_word2vec_format": "export(path)",
    "evaluate_word_analogies": "eval(file)",
    "evaluate_word_pairs": "eval(file)",
    "predict_output_word": "predict(word)",
    "build_vocab": "w2v.train(corpus, init=model)",
    "train": "w2v.train(corpus, init=model)",
    "load": "w2v.load(path)",
}

_POSITIONAL_KEYWORDS = frozenset({"sentences", "corpus_file", "corpus_iterable", "input", "positive"})


def explain_keywords[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` raise `W2VError` for an unknown keyword, naming the equivalent of another tool's."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    takes_options = bool(code.co_flags & CO_VARKEYWORDS)

    @wraps(function)
    def call_function(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name in keywords:
            if name in _POSITIONAL_KEYWORDS:
                raise W2VError(f"unknown parameter {name!r}: pass its value as the first argument, without a name")
            if name not in names and not takes_options:
                hint = suggest_option(name, names) or f"`help` on {function.__name__} lists the parameters"
                raise W2VError(f"unknown parameter {name!r}: {hint.replace(' -n', ' --n')}")
        return function(*arguments, **keywords)

    return call_function


def flatten_terms(argument: Any) -> list[Term]:
    """Return the words and vectors in `argument`, which is one of them or a nested collection of them."""
    if isinstance(argument, str) or not isinstance(argument, Iterable):
        return [argument]
    elements = argument.tolist() if hasattr(argument, "tolist") else list(argument)
    if elements and all(isinstance(element, Real) for element in elements) and np.array(elements).dtype.kind == "f":
        return [np.array(elements)]  # Integers are more probably item ids, which must be strings.
    return [term for element in elements for term in flatten_terms(element)]


def to_text_list(texts: Any) -> list[Any]:
    """Return `texts`, which is one string, an iterable or a column, as a list. Raises `W2VError` for a table."""
    if hasattr(texts, "columns") or isinstance(texts, dict):  # Iterating would give the column names.
        raise W2VError(f"expected strings, not a {type(texts).__name__}: pass one of its columns")
    if hasattr(texts, "to_pylist"):
        return texts.to_pylist()
    return list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str | bytes) else [texts]


def make_embeddings(words: Iterable[str], vectors: ArrayLike, counts: ArrayLike | None) -> Embeddings:
    """Return a validated copy of the arguments of `Model.from_vectors`."""
    if isinstance(words, set | frozenset):
        raise W2VError("words must be in the order of the rows of vectors: pass a list, not a set")
    words = list(words) if isinstance(words, dict) else to_text_list(words)
    if invalid_words := [word for word in words if not (isinstance(word, str) and word)]:
        raise W2VError(f"words must be non-empty strings, not {invalid_words[0]!r:.80}")
    if len(set(words)) < len(words):
        raise W2VError(f"words must be distinct, and {Counter(words).most_common(1)[0][0]!r:.80} is repeated")
    try:
        matrix = np.array(vectors, np.float32, order="C")
        vocabulary = Vocabulary.from_words(
            words, None if counts is None else np.asarray_chkfinite(counts, float).copy()
        )
    except (TypeError, ValueError) as error:
        raise W2VError(f"words must be valid Unicode, and vectors and counts arrays of numbers: {error}") from error
    if matrix.ndim != 2 or len(matrix) != len(words) or not matrix.size:
        raise W2VError(f"vectors must have one row for each of the {len(words):,} words, not the shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise W2VError(f"the vector of {words[np.isfinite(matrix).all(1).argmin()]!r:.80} is not finite")
    if vocabulary.counts.shape != (len(words),) or vocabulary.counts.min() < 0:
        raise W2VError(f"counts must have a non-negative number for each of the {len(words):,} words")
    return Embeddings(vocabulary, matrix)
