"""The choices that a default run on items makes for itself: the direction, and the ranker's weights."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from w2v.backends.cpu.backend import CpuBackend
from w2v.corpus.preparation import LocalCorpus, PreparedCorpus
from w2v.corpus.readers.counted_items import CountedItems
from w2v.model.embeddings import Embeddings
from w2v.model.ranker import Ranker
from w2v.settings import Settings
from w2v.system.threads import map_in_threads
from w2v.training.defaults import apply_corpus_defaults
from w2v.training.loop import Progress, TrainingCallbacks, train_embeddings
from w2v.training.ranker import build_ranker, is_same_input_kind
from w2v.training.recency import TrainingTimes
from w2v.tuning.ranking_weights import FittedWeights, fit_weights, shrink_sequence_weights
from w2v.tuning.validation_log import MAX_SAMPLE_SIZE, ValidationLog

# A validation run takes fewer epochs at a higher learning rate, which gives nearly the same vectors.
EPOCH_DIVISOR = 3
LEARNING_RATE_FACTOR, MAX_RAISED_LEARNING_RATE = 0.8, 0.05
MAX_SHRINKAGE = 0.5  # A sample has fewer events per item than its log, which biases the weights fitted on it.


class Selection(NamedTuple):
    """The `settings` to train with, the model's `ranker`, and the rule behind each chosen setting."""

    settings: Settings
    ranker: Ranker | None
    rules: dict[str, str]


def select_ranking(
    prepared_corpus: PreparedCorpus,
    settings: Settings,
    initial_model: Embeddings | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    resumed_direction: str | None = None,
    *,
    needs_weights: bool = True,
) -> Selection:
    """Build the ranker of `prepared_corpus`, and choose its weights and an unset --direction on a validation split.

    With --ranking vectors, there is neither a ranker nor a choice.

    The result depends on neither --seed nor --threads. Nothing is chosen with an `initial_model` of the same kind of
    input, whose choices are kept, for a hierarchical softmax, whose logits are not linear in the query, or for a log
    with too few cases.
    `on_progress` is called during the validation runs, and may raise to cancel them. `resumed_direction`, from a
    checkpoint, wins even if another CPU rounds a close result differently. Without `needs_weights`, validation runs
    only to choose a direction. Raises `W2VError` on divergence.
    """
    if settings.ranking == "vectors":
        return Selection(settings, None, {})
    corpus = prepared_corpus.local_corpus
    assert corpus is not None and isinstance(corpus.counted_corpus, CountedItems)
    times = TrainingTimes(corpus.counted_corpus, corpus.vocabulary)
    ranker = build_ranker(corpus.vocabulary, corpus.id_stream, times, settings, initial_model)
    is_open = settings.input_traits.is_ordered and "direction" not in settings.explicit_names
    inherits_choices = initial_model is not None and is_same_input_kind(initial_model, settings)
    if inherits_choices or settings.loss_spec.outputs == "tree" or not (is_open or needs_weights):
        return Selection(settings, ranker, {})
    if not (log := ValidationLog.from_stream(corpus.id_stream, times, settings)):
        if settings.input_traits.is_ordered and len(corpus) > MAX_SAMPLE_SIZE:  # Too sparse, but not too small.
            ranker = replace(ranker, term_weights=shrink_sequence_weights(ranker.term_weights, 1))
        return Selection(settings, ranker, {})
    sample_ranker = build_ranker(log.corpus.vocabulary, log.corpus.id_stream, log.times, settings)

    def fit_direction(direction: str) -> FittedWeights:
        run_settings = _make_validation_settings(replace(settings, direction=direction), log.corpus)
        embeddings = train_embeddings(
            CpuBackend(), log.corpus, run_settings, TrainingCallbacks(on_progress=on_progress)
        )
        return fit_weights(replace(embeddings, ranker=sample_ranker), log.cases)

    directions = ("both", "ahead") if is_open else (settings.direction,)
    fits = dict(zip(directions, map_in_threads(fit_direction, directions, settings.thread_count), strict=True))
    direction = resumed_direction if resumed_direction in fits else min(fits, key=lambda name: fits[name].loss)
    losses = ", ".join(f"{name} {fit.loss:.3f}" for name, fit in fits.items())
    rules = {"direction": f"the lower loss on {len(log.cases):,} validation cases: {losses}"} if is_open else {}
    weights = fits[direction].weights
    if settings.input_traits.is_ordered:
        weights = shrink_sequence_weights(weights, MAX_SHRINKAGE * (1 - log.sampled_fraction))
    return Selection(replace(settings, direction=direction), replace(ranker, term_weights=weights), rules)


def _make_validation_settings(settings: Settings, corpus: LocalCorpus) -> Settings:
    """Return the settings of a short run on `corpus`. One thread and a fixed seed make it deterministic."""
    settings, _ = apply_corpus_defaults(settings, corpus.vocabulary, len(corpus))
    epochs = -(-settings.epochs // EPOCH_DIVISOR)
    raised_lr = LEARNING_RATE_FACTOR * settings.lr * settings.epochs / epochs
    lr = max(settings.lr, min(MAX_RAISED_LEARNING_RATE, raised_lr))
    explicit_names = settings.explicit_names | {"epochs", "lr"}
    return replace(settings, epochs=epochs, lr=lr, seed=0, threads=1, explicit_names=explicit_names)
