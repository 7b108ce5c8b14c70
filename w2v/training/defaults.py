"""Defaults that depend on the corpus. They never override an explicit setting."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings

MIN_TEXT_RUN_TOKENS = 150_000
LARGE_TEXT_TOKENS, LARGE_TEXT_RUN_TOKENS = 10_000_000, 200_000_000
SMALL_LOG_EVENT_COUNT = 100_000

type Defaults = dict[str, tuple[float | str, str]]
"""Maps a setting's name to its value and a description of the rule that chose it."""


def apply_corpus_defaults(
    settings: Settings, vocabulary: Vocabulary, epoch_tokens: int
) -> tuple[Settings, dict[str, str]]:
    """Return `settings` with the defaults for `vocabulary` and `epoch_tokens`, and the rule of each default used."""
    compute_defaults = _compute_item_defaults if settings.input_traits.has_items else _compute_text_defaults
    defaults = compute_defaults(settings, len(vocabulary), epoch_tokens)
    rules = {name: rule for name, (_, rule) in defaults.items() if name not in settings.explicit_names}
    return settings.apply_defaults(**{name: value for name, (value, _) in defaults.items()}), rules


def keep_saved_defaults(
    settings: Settings, saved_values: Mapping[str, Any], vocabulary: Vocabulary, epoch_tokens: int
) -> Settings:
    """Return `settings` for resuming a checkpoint with `saved_values`, whose release may have had other defaults.

    If any default for `vocabulary` and `epoch_tokens` differs from its saved value, the saved values become explicit.
    """
    current, rules = apply_corpus_defaults(settings, vocabulary, epoch_tokens)
    values = {name: saved_values[name] for name in rules if name in saved_values}
    if all(getattr(current, name) == value for name, value in values.items()):
        return settings
    return replace(settings, **values, explicit_names=settings.explicit_names.union(values))


def _compute_text_defaults(settings: Settings, vocabulary_size: int, epoch_tokens: int) -> Defaults:
    """With a small vocabulary, the usual values would discard most tokens and make the vectors oscillate."""
    sample = float(f"{min(1, max(5e-5, 5 / vocabulary_size)):.1g}")
    epochs, epoch_rule = (
        min(50, max(5, MIN_TEXT_RUN_TOKENS // epoch_tokens)),
        f"5, or up to 50 to train {MIN_TEXT_RUN_TOKENS:,} words",
    )
    if settings.arch == "cbow" or settings.subwords:
        learning_rate, window, model_kind = 0.05, 5, "CBOW and subwords"
    elif epoch_tokens < LARGE_TEXT_TOKENS:
        learning_rate, window, model_kind = 0.035, 4, "skip-gram"
    else:  # More epochs at a lower rate leave less sampling noise in the vectors, but would overfit a small text.
        epochs = min(10, max(5, LARGE_TEXT_RUN_TOKENS // epoch_tokens))
        epoch_rule = f"5 to 10, to train {LARGE_TEXT_RUN_TOKENS:,} words"
        run_epochs = settings.apply_defaults(epochs=epochs).epochs
        learning_rate, window = round(min(0.035, max(0.02, 0.2 / run_epochs)), 3), 3
        model_kind = f"skip-gram with {run_epochs} epochs of {LARGE_TEXT_TOKENS:,} words or more"
    return {
        "window": (window, f"{window} for {model_kind}"),
        "sample": (sample, "5 / the vocabulary's size, and 0.00005 at least"),
        "epochs": (epochs, epoch_rule),
        "lr": (
            learning_rate if vocabulary_size >= 1000 else 0.025,
            f"{learning_rate} for {model_kind}; 0.025 under 1,000 distinct words",
        ),
    }


def _compute_item_defaults(settings: Settings, item_count: int, epoch_tokens: int) -> Defaults:
    """A small log overfits quickly.

    A high dimension with many epochs at a low learning rate fits the dominant structure first. On every small log
    tested, that scored higher than a low dimension or few epochs.
    """
    dim = 64 if item_count <= 200 else 192 if item_count <= 10_000 else 128 if item_count <= 200_000 else 64
    # The budget, learning rate × epochs, bounds how far a vector can move. Fewer pairs per event need a larger one.
    if not settings.input_traits.is_ordered:
        window, learning_rate_budget, input_kind = 5, 0.36, "baskets"
    elif settings.direction == "ahead":
        window, learning_rate_budget, input_kind = 15, 0.7, "sequences that look ahead"
    else:
        window, learning_rate_budget, input_kind = 15, 0.45, "sequences"
    default_epochs = min(60, max(5, round(60 / math.sqrt(epoch_tokens / SMALL_LOG_EVENT_COUNT))))
    epochs = settings.epochs if "epochs" in settings.explicit_names else default_epochs
    return {
        "loss": ("sampled-softmax", "sampled-softmax for items"),
        "dim": (dim, "64 up to 200 items, 192 up to 10,000, 128 up to 200,000, and 64 beyond"),
        "window": (window, f"{window} for {input_kind}"),
        "sample": (1e-3 if item_count > 10_000 else 0.0, "0.001 past 10,000 items, and otherwise none"),
        "epochs": (default_epochs, "60 up to 100,000 events, then falling with their square root to 5"),
        "lr": (
            float(f"{min(0.025, learning_rate_budget / epochs):.2g}"),
            f"{learning_rate_budget:g} / epochs for {input_kind}, and 0.025 at most",
        ),
    }
