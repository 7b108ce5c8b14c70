"""The record of a model's --init runs, by which --resume recognizes one that has already finished."""

import logging
from pathlib import Path

import numpy as np

from w2v.corpus.preparation import PreparedCorpus
from w2v.corpus.readers.counted_items import CountedItems
from w2v.files import PathLike
from w2v.files.signatures import is_w2v_file
from w2v.model.arrays import Int64Array
from w2v.model.embeddings import Embeddings
from w2v.model.serialization import load_embeddings
from w2v.settings import SETTING_FIELDS, Settings
from w2v.training.checkpoint import hash_model, shorten_hash

MAX_CONTINUATION_COUNT = 1000

logger = logging.getLogger("w2v")


class Continuation:
    """The identity of a run that continues `initial_model` on `corpus`."""

    def __init__(self, initial_model: Embeddings, corpus: PreparedCorpus) -> None:
        # The training ids would not do: they depend on the vocabulary, which the run changes.
        counted_corpus = corpus.local_corpus and corpus.local_corpus.counted_corpus
        order_digest = counted_corpus.events.compute_digest() if isinstance(counted_corpus, CountedItems) else 0
        self._corpus_digest = (corpus.count_summary.digest ^ order_digest) >> 1
        self._initial_digest, self._earlier_runs = _digest_model(initial_model), _get_runs(initial_model)

    def find_finished_model(self, output: PathLike, settings: Settings) -> Embeddings | None:
        """Return the model at `output` if it already contains the result of this run with `settings`.

        A model has only the settings of its last run, so an earlier run is recognized by its corpus alone.
        """
        if not is_w2v_file(Path(output)):
            return None
        model = load_embeddings(output)
        runs, is_in_place = _get_runs(model).tolist(), _digest_model(model) == self._initial_digest
        if not runs or runs[-1][0] != self._corpus_digest:
            return model if is_in_place and self._is_repeated() else None
        has_same_settings = all(
            getattr(model.settings, name) == value
            for name, value in settings.get_stored_values().items()
            if name in settings.explicit_names or not SETTING_FIELDS[name].is_adaptive
        )
        return model if has_same_settings and (is_in_place or runs[-1][1] == self._initial_digest) else None

    def warn_if_repeated(self) -> None:
        """Log a warning if the initial model has already been continued on this corpus."""
        if self._is_repeated():
            logger.warning("The model was already continued on this corpus, so its counts are added again.")

    def get_runs(self) -> Int64Array:
        """Return the `Embeddings.continuations` of this run's model."""
        return np.vstack([self._earlier_runs, [self._corpus_digest, self._initial_digest]])[-MAX_CONTINUATION_COUNT:]

    def _is_repeated(self) -> bool:
        return self._corpus_digest in self._earlier_runs[:, 0]


def _digest_model(model: Embeddings) -> int:
    return shorten_hash(hash_model(model))


def _get_runs(model: Embeddings) -> Int64Array:
    return np.empty((0, 2), np.int64) if model.continuations is None else model.continuations
