"""Ranking metrics on a test log that follows the training log."""

import logging
import os
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from w2v.corpus.readers.counted_items import read_items
from w2v.corpus.source import Source, get_input_files, resolve_source
from w2v.errors import W2VError
from w2v.evaluation.ranking_metrics import RankingEvaluator
from w2v.model.embeddings import Embeddings
from w2v.settings import Settings

TEST_SCORE_BUDGET = 2_000_000_000

logger = logging.getLogger("w2v")


def evaluate_test_log(
    embeddings: Embeddings,
    model_directory: Path,
    test_source: Source,
    history_source: Source | None,
    settings: Settings,
    n: int,
) -> dict[str, Any]:
    """Return the ranking metrics at `n` of `embeddings` on `test_source`. `score` is the hit rate.

    `history_source` defaults to the training files, in the working directory or `model_directory`, if their sizes are
    unchanged. Raise `W2VError` if a file is in both sources, if there are too few test cases, or if a model that was
    continued with --init has no complete history.
    """
    history_source = history_source or _find_training_source(embeddings, model_directory)
    if history_source is None:
        if _is_continued(embeddings):
            raise W2VError(
                "the model was continued with --init, and not all of its training files can be found unchanged: "
                "pass the whole earlier log as --history"
            )
        logger.warning("The counting baseline and each group's history need the training log: pass it as --history.")
    test_files = get_input_files(test_source)
    for history_file, test_file in product(get_input_files(history_source), test_files):
        if history_file.path and test_file.path and history_file.path.samefile(test_file.path):
            raise W2VError(f"{history_file} is both the history and the test log: pass newer events, or use --holdout")
    items, vocabulary = read_items(history_source, settings, test_source=test_source), embeddings.vocabulary
    stream = items.encode_ids(vocabulary)
    evaluator = replace(RankingEvaluator.from_items(items, vocabulary, stream, settings, TEST_SCORE_BUDGET), cutoff=n)
    metrics = evaluator.compute_metrics(embeddings)
    return {
        "benchmark": ", ".join(Path(file.argument).name for file in test_files) or "log",
        "kind": "ranking",
        "score": metrics["hit_rate"],
        "at": n,
        "cases": len(evaluator.cases),
        "unknown": sum(case.target_row < 0 for case in evaluator.cases),
        **metrics,
    }


def record_corpus_files(source: Source, model_directory: Path, initial_model: Embeddings | None) -> dict[str, int]:
    """Return the size of each file of `initial_model` and of `source`, by relative path, for `facts["corpus_files"]`.

    Models get shared, so no key reveals a directory above the working directory or `model_directory`. The result is
    empty unless every file can be reread and has a distinct key.
    """
    directory = Path(os.path.normpath(model_directory.absolute()))

    def make_relative(path: Path) -> Path:
        if not path.is_absolute() and ".." not in path.parts:
            return path
        absolute_path = Path(os.path.normpath(path.absolute()))
        return absolute_path.relative_to(directory) if absolute_path.is_relative_to(directory) else Path(path.name)

    files = get_input_files(source)
    sizes = {str(make_relative(path)): path.stat().st_size for file in files if (path := file.path) and path.is_file()}
    if len(sizes) < len(files) or not sizes:
        return {}
    if initial_model is None or initial_model.settings is None:  # A vector file has no log.
        return sizes
    earlier_sizes = _get_corpus_files(initial_model)
    return earlier_sizes | sizes if earlier_sizes and earlier_sizes.keys().isdisjoint(sizes) else {}


def _is_continued(embeddings: Embeddings) -> bool:
    """Format 1 did not record --init runs, but their counts are faded or exceed the last corpus."""
    if embeddings.continuations is not None:
        return True
    is_faded = embeddings.settings is not None and embeddings.settings.fade < 1
    return is_faded or embeddings.vocabulary.counts.sum() > embeddings.facts.get("corpus_words", np.inf)


def _get_corpus_files(embeddings: Embeddings) -> dict[str, int]:
    """A format 1 model that was continued recorded only the files of its last run."""
    is_partial = embeddings.continuations is None and _is_continued(embeddings)
    return {} if is_partial else embeddings.facts.get("corpus_files", {})


def _find_training_source(embeddings: Embeddings, model_directory: Path) -> Source | None:
    sizes = _get_corpus_files(embeddings)
    for directory in (Path(), model_directory):
        with suppress(OSError):
            if sizes and all((directory / name).stat().st_size == size for name, size in sizes.items()):
                return resolve_source([directory / name for name in sizes])
    return None
