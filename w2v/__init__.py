"""Train, query and export word and item vectors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from w2v.errors import UnknownWordError, W2VError

if TYPE_CHECKING:
    from w2v.api.model import Model, load
    from w2v.api.phrases import Phrases
    from w2v.api.training import train
    from w2v.api.tuning import tune
    from w2v.queries.recommendation import PopularItems

__version__ = "0.2.0"
__all__ = ["Model", "Phrases", "PopularItems", "UnknownWordError", "W2VError", "load", "train", "tune"]

# Imported on first use, so that `w2v --help` loads neither numpy nor numba.
_LAZY_IMPORTS = {
    "Model": "w2v.api.model",
    "Phrases": "w2v.api.phrases",
    "PopularItems": "w2v.queries.recommendation",
    "load": "w2v.api.model",
    "train": "w2v.api.training",
    "tune": "w2v.api.tuning",
}
_GENSIM_HINTS = {
    "Word2Vec": ": use w2v.train(corpus)",
    "FastText": ': use w2v.train(corpus, subwords="3-6")',
    "KeyedVectors": ": use w2v.load(path)",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'w2v' has no attribute {name!r}{_GENSIM_HINTS.get(name, '')}")
    return getattr(import_module(_LAZY_IMPORTS[name]), name)
