"""Study names, and the journal file that stores trials between runs."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage

from w2v.evaluation.benchmark_reader import AnalogyBenchmark, Benchmark, SimilarityBenchmark
from w2v.files import PathLike
from w2v.files.output import lock_output
from w2v.files.overwriting import OutputKind, OverwritePolicy
from w2v.settings import Settings
from w2v.tuning.search import get_searched_names

STUDY_KIND = OutputKind.from_prefix("a study", b'{"op_code"')


def compute_study_name(corpus_digest: int, settings: Settings, benchmark: Benchmark | None) -> str:
    """Return a hash of what makes trials comparable: `corpus_digest`, the stored and fixed `settings`, and `benchmark`.

    The hashed text is a storage format. If it changes, existing studies are no longer resumed.
    """
    fixed_names = sorted(settings.explicit_names.intersection(get_searched_names(settings)))
    if settings.direction == "ahead":  # Its stored value shows that it is fixed, as it did before it was searched.
        fixed_names = [name for name in fixed_names if name != "direction"]
    identity = [corpus_digest, settings.get_stored_values(), fixed_names, _serialize_benchmark(benchmark)]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]


def _serialize_benchmark(benchmark: Benchmark | None) -> str:
    """Return the stored form of `benchmark`: fixed keys with Python literals, independent of class and field names."""
    match benchmark:
        case AnalogyBenchmark(name, questions, sections):
            return f"Analogies(name={name!r}, questions={questions}, sections={sections})"
        case SimilarityBenchmark(name, questions, scores):
            return f"Pairs(name={name!r}, questions={questions}, scores={scores})"
    return "None"


class _NullLock:
    """Replaces Optuna's lock, whose file would outlive a killed process. `lock_output` already excludes other runs."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


@contextmanager
def open_storage(path: PathLike | None) -> Iterator[BaseStorage]:
    """Yield Optuna storage in the journal file `path`, or in memory for None, and suppress Optuna's log messages.

    Raise `W2VError` if `path` is locked by another process, or exists and is not a journal.
    """
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        if path is None:
            yield InMemoryStorage()
            return
        OverwritePolicy(force=None).check(path, STUDY_KIND)
        with lock_output(path), Path(path).open("a+b") as file:
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)  # A killed process may have left a partial line.
            yield JournalStorage(JournalFileBackend(str(path), _NullLock()))  # type: ignore[arg-type]
    finally:
        optuna.logging.set_verbosity(verbosity)


def load_study(storage: BaseStorage, name: str, settings: Settings) -> optuna.Study:
    """Return the study `name` of `storage`. It is new if it does not exist, or if `settings.restart` is set."""
    if settings.restart and name in optuna.get_all_study_names(storage):
        optuna.delete_study(study_name=name, storage=storage)
    study = optuna.create_study(storage=storage, study_name=name, direction="maximize", load_if_exists=True)
    # The trial count offsets the seed, so that a resumed search does not repeat its suggestions.
    seed = None if settings.seed is None else (settings.seed + len(study.trials)) % 2**32
    study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=8, multivariate=True)
    return study


def count_other_trials(storage: BaseStorage, name: str) -> int:
    """Return the number of trials in the studies of `storage` other than `name`."""
    summaries = optuna.get_all_study_summaries(storage, include_best_trial=False)
    return sum(summary.n_trials for summary in summaries if summary.study_name != name)
