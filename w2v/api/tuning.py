"""`tune` and its result."""

import logging
import os
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from w2v import system
from w2v.backends import select_backend
from w2v.corpus.source import CorpusArgument, FileSource, Source, drop_auxiliary_files, resolve_source
from w2v.errors import W2VError, import_extra
from w2v.evaluation.benchmark_reader import read_benchmark
from w2v.files import PathLike
from w2v.files.input import InputFile
from w2v.settings import SETTING_FIELDS, TRAIN_ONLY_SETTINGS, Settings, format_option, format_value
from w2v.settings.validation import DURATION, parse_count, parse_value
from w2v.tuning.scoring import make_benchmark_scorer, make_holdout_scorer

DEFAULT_HOLDOUT = 0.2
SEARCH_ONLY_OPTIONS = {"holdout", "resume", "restart"}

logger = logging.getLogger("w2v")


@dataclass(frozen=True)
class Tuned:
    """The result of `tune`."""

    options: dict[str, Any]
    """Keyword arguments for `w2v.train`: the best trial's settings, and those that the caller set."""
    command: str
    """The equivalent `w2v train` command."""
    trials: int
    """The number of completed trials."""
    figures: dict[str, float]
    """The best trial's metrics on test data that neither training nor the search used."""
    default_figures: dict[str, float]
    """The metrics of the default settings on the same data."""

    def to_dict(self) -> dict[str, Any]:
        """Return the output of `w2v tune --json`."""
        return {
            "options": self.options,
            "command": self.command,
            "trials": self.trials,
            "figures": self.figures,
            "default_figures": self.default_figures,
        }


def tune(
    corpus: CorpusArgument,
    *,
    budget: float | str = 120,
    trials: int | None = None,
    benchmark: PathLike | None = None,
    study: PathLike | None = None,
    **options: Any,
) -> Tuned:
    """Search for the best settings for `corpus`, for `budget` seconds in total or until `trials` trials are complete.

    `options` are those of `train`, and each one that is set stays fixed. Trials are scored on the `benchmark` file, or
    else on held-out data. They are stored in the file `study`, from which the same search resumes unless `restart` is
    set. Raise `W2VError` for invalid options or input, or if `budget` is too short for one trial.
    """
    deadline = time.monotonic() + parse_value("--budget", budget, DURATION)
    max_trial_count = None if trials is None else parse_count("trials", trials)
    settings = Settings.from_options(**options)
    explicit_names = settings.explicit_names
    if invalid_options := explicit_names.intersection(TRAIN_ONLY_SETTINGS):
        raise W2VError(f"{format_option(min(invalid_options))} cannot be used with tune")
    if not benchmark:
        settings = settings.apply_defaults(holdout=DEFAULT_HOLDOUT)
        if not settings.holdout:
            raise W2VError("tune needs validation data: pass a --holdout above 0, or a --benchmark")
    parsed_benchmark = read_benchmark(benchmark, settings.encoding) if benchmark else None
    import_extra("optuna", "tune")
    from w2v.tuning.search import SETTINGS_KEY, TEST_METRICS_KEY, HyperparameterSearch, get_searched_names
    from w2v.tuning.study import compute_study_name, count_other_trials, load_study, open_storage

    if explicit_names.issuperset(searched_names := get_searched_names(settings)):
        raise W2VError(f"the search space is empty: omit one of {', '.join(map(format_option, searched_names))}")
    source = drop_auxiliary_files(resolve_source(corpus), settings)
    with open_storage(study) as storage, closing(select_backend(settings)) as backend:
        prepared = backend.prepare_corpus(source, settings, None)
        if parsed_benchmark:
            scorer = make_benchmark_scorer(parsed_benchmark)
        else:
            scorer = make_holdout_scorer(prepared, settings)
        study_name = compute_study_name(prepared.compute_digest(), settings, parsed_benchmark)
        search = HyperparameterSearch(backend, prepared, settings, scorer, load_study(storage, study_name, settings))
        if search.completed_trials:
            logger.info(f"Resuming from the {len(search.completed_trials):,} trials in {study}.")
        elif other_trial_count := count_other_trials(storage, study_name):
            logger.info(
                f"A new search starts. {study} keeps {other_trial_count:,} trials for other options or another corpus; "
                "to resume one that w2v 0.1.0 read differently, use that release."
            )
        elif settings.resume:
            logger.info("No trials are stored for this corpus and these options, so a new search starts.")
        logger.info(f"Optimizing {scorer.metric_name}; * marks the best trial so far.")
        search.run_trials(deadline, max_trial_count)
        completed_trials, best_trial = search.completed_trials, search.study.best_trial

    train_options = {name: options[name] for name in SETTING_FIELDS if name in explicit_names - SEARCH_ONLY_OPTIONS}
    train_options |= best_trial.user_attrs[SETTINGS_KEY]
    return Tuned(
        options=train_options,
        command=_format_train_command(corpus, source, train_options),
        trials=len(completed_trials),
        figures=best_trial.user_attrs[TEST_METRICS_KEY],
        default_figures=completed_trials[0].user_attrs[TEST_METRICS_KEY],
    )


def _format_train_command(corpus: Any, source: Source, options: dict[str, Any]) -> str:
    arguments = ["CORPUS"]
    if isinstance(source, FileSource):  # `corpus` still names directories, which `source` has expanded.
        paths = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
        arguments = [InputFile.from_path(path).argument for path in paths]
    for name, value in options.items():
        arguments += [format_option(name), format_value(value)]
    return system.join_command(["w2v", "train", *arguments])
