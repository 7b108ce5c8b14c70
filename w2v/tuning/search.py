"""The search space, the trial loop and the time budget."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from w2v.corpus.preparation import PreparedCorpus
from w2v.errors import W2VError
from w2v.model.ranker import Ranker
from w2v.settings import Settings, format_option
from w2v.training.backend import Backend
from w2v.training.defaults import apply_corpus_defaults
from w2v.training.loop import Progress, TrainingCallbacks, train_embeddings
from w2v.tuning.scoring import TrialScorer
from w2v.tuning.selection import select_ranking

SEARCHED_SETTINGS = ("loss", "noise_exponent", "window", "sample", "lr", "dim", "epochs")
SEARCHED_LOSSES = ("nce", "ns", "sampled-softmax")  # Optuna cannot resume a study whose choices have changed.
RANGE_FACTOR = 3  # A numeric setting is searched from its default divided by this to its default multiplied by it.
MAX_SAMPLE = 0.1  # The top of the range of --sample stands for 0, which disables subsampling.
MIN_TRIAL_COUNT = 8  # A trial may take the budget divided by this, or twice the time of the default settings.

# Keys of a trial's user attributes, as stored in study files.
SECONDS_KEY, SETTINGS_KEY, TEST_METRICS_KEY = "seconds", "settings", "unseen"

logger = logging.getLogger("w2v")


def get_searched_names(settings: Settings) -> tuple[str, ...]:
    """Return the settings that a search varies on the input of `settings`, unless the user sets them."""
    traits = settings.input_traits
    return (*SEARCHED_SETTINGS, "direction") if traits.has_items and traits.is_ordered else SEARCHED_SETTINGS


class _TrialTimeoutError(Exception):
    """A trial has exceeded its timeout, or is projected to."""


@dataclass
class HyperparameterSearch:
    """Trains on `corpus` with `backend`, varies what `settings` leaves unset, and records the scores in `study`."""

    backend: Backend[Any]
    corpus: PreparedCorpus
    settings: Settings
    scorer: TrialScorer
    study: optuna.Study
    defaults: Settings = field(init=False)
    _ranker: Ranker | None = field(default=None, init=False)
    _scoring_seconds: float = field(default=0, init=False)

    @property
    def completed_trials(self) -> list[FrozenTrial]:
        """The first has the default settings."""
        return self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])

    def run_trials(self, deadline: float, max_trial_count: int | None) -> None:
        """Run trials until the `time.monotonic` `deadline`, or until the study has `max_trial_count` completed ones.

        Raise `W2VError` if the default settings fail or do not finish in time.
        """
        with suppress(_TrialTimeoutError):
            self._resolve_defaults(deadline - time.monotonic())
            self._run_trials_until(deadline, max_trial_count)
        if not self.completed_trials:
            raise W2VError("--budget is too short for one trial: raise it, or tune on a subset of the corpus")

    def _resolve_defaults(self, timeout_seconds: float) -> None:
        settings = self.settings
        if settings.input_traits.has_items:
            deadline = time.monotonic() + timeout_seconds

            def check_deadline(progress: Progress) -> None:
                if time.monotonic() > deadline:
                    raise _TrialTimeoutError

            settings, self._ranker, _ = select_ranking(
                self.corpus, settings, on_progress=check_deadline, needs_weights=False
            )
        self.defaults, _ = apply_corpus_defaults(settings, self.corpus.vocabulary, len(self.corpus))

    def _run_trials_until(self, deadline: float, max_trial_count: int | None) -> None:
        seconds_per_trial = (deadline - time.monotonic()) / MIN_TRIAL_COUNT
        while (timeout_seconds := deadline - time.monotonic() - self._scoring_seconds) > 0:
            completed = self.completed_trials
            if max_trial_count and len(completed) >= max_trial_count:
                break
            if completed:
                default_seconds = completed[0].user_attrs[SECONDS_KEY]
                timeout_seconds = min(timeout_seconds, max(seconds_per_trial, 2 * default_seconds))
            else:
                self.study.enqueue_trial(self._get_default_parameters())
            trial = self.study.ask()
            try:
                self.study.tell(trial, self._run_trial(trial, timeout_seconds))
            except (_TrialTimeoutError, W2VError) as error:  # Such as divergence, or subsampling that leaves no pairs.
                self.study.tell(trial, state=TrialState.PRUNED)
                if not completed:
                    if isinstance(error, W2VError):
                        raise
                    break

    @property
    def _unset_names(self) -> list[str]:
        return [name for name in get_searched_names(self.settings) if name not in self.settings.explicit_names]

    def _get_default_parameters(self) -> dict[str, Any]:
        parameters = {name: getattr(self.defaults, name) for name in self._unset_names}
        if "sample" in parameters:
            parameters["sample"] = min(MAX_SAMPLE, parameters["sample"] or MAX_SAMPLE)
        return parameters

    def _run_trial(self, trial: optuna.Trial, timeout_seconds: float) -> float:
        values, start_time = self._suggest_values(trial), time.monotonic()
        settings = replace(self.settings, **values, explicit_names=self.settings.explicit_names.union(values))
        callbacks = TrainingCallbacks(on_progress=_make_timeout_check(timeout_seconds))
        embeddings = train_embeddings(self.backend, self.corpus, settings, callbacks)
        trial.set_user_attr(SECONDS_KEY, time.monotonic() - start_time)
        trial.set_user_attr(SETTINGS_KEY, values)
        scoring_start_time = time.monotonic()
        embeddings = self.scorer.fit_model(replace(embeddings, ranker=self._ranker))
        score = self.scorer.compute_validation_score(embeddings)
        is_best = not self.completed_trials or score > self.study.best_value
        if is_best:  # The sampler never reads the test metrics.
            trial.set_user_attr(TEST_METRICS_KEY, self.scorer.compute_test_metrics(embeddings))
        self._scoring_seconds = time.monotonic() - scoring_start_time
        options = " ".join(f"{format_option(name)} {value}" for name, value in values.items())
        logger.info(f"Trial {len(self.completed_trials) + 1}: {abs(score):.4f}{'*' if is_best else ' '} {options}")
        return score

    def _suggest_values(self, trial: optuna.Trial) -> dict[str, Any]:
        """Return a value for each searched setting that the user left unset, rounded for use on a command line."""
        defaults = self.defaults

        def get_range(default: float, maximum: float) -> tuple[float, float]:
            return default / RANGE_FACTOR, min(maximum, default * RANGE_FACTOR)

        def suggest_int(name: str, low: float, high: float) -> int:
            return trial.suggest_int(name, max(1, round(low)), round(high), log=True)

        def suggest_sample() -> float:
            sample = trial.suggest_float("sample", 1e-5, MAX_SAMPLE, log=True)
            if sample == self._get_default_parameters()["sample"]:
                return defaults.sample
            return 0.0 if sample > MAX_SAMPLE / 3 else _round_to_two_digits(sample)

        search_space: dict[str, Callable[[], Any]] = {
            "loss": lambda: trial.suggest_categorical("loss", SEARCHED_LOSSES),
            "noise_exponent": lambda: round(trial.suggest_float("noise_exponent", -0.25, 1, step=0.05), 2),
            "window": lambda: suggest_int("window", 1, min(1000, defaults.window * RANGE_FACTOR)),
            "direction": lambda: trial.suggest_categorical("direction", ("both", "ahead")),
            "sample": suggest_sample,
            "lr": lambda: _round_to_two_digits(trial.suggest_float("lr", *get_range(defaults.lr, 100), log=True)),
            "dim": lambda: suggest_int("dim", *get_range(defaults.dim, 10_000)),
            "epochs": lambda: suggest_int("epochs", *get_range(defaults.epochs, 100_000)),
        }
        return {name: search_space[name]() for name in self._unset_names}


def _round_to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")


def _make_timeout_check(timeout_seconds: float) -> Callable[[Progress], None]:
    """Return a progress callback that aborts a run as soon as its throughput projects it past `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    first_report: tuple[float, int] | None = None

    def check_timeout(progress: Progress) -> None:
        nonlocal first_report
        now = time.monotonic()
        first_report = first_report or (now, progress.done)  # Throughput is measured from here, after compilation.
        elapsed_seconds, token_count = now - first_report[0], progress.done - first_report[1]
        is_measurable = token_count and elapsed_seconds > timeout_seconds / 20
        remaining_seconds = elapsed_seconds * (progress.total - progress.done) / token_count if is_measurable else 0
        if now + remaining_seconds > deadline and progress.done < progress.total:
            raise _TrialTimeoutError

    return check_timeout
