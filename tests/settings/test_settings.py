"""Parsing of settings, their compatibility rules, and the loss and input format tables."""

import pytest

from w2v import W2VError
from w2v.settings import Settings

EVENT_OPTIONS = {"format": "events", "group": "user", "item": "movie"}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("loss", "NCE", "nce"),
        ("dim", "64", 64),
        ("lr", "1e-2", 0.01),
        ("subwords", "3-6", (3, 6)),
        ("subwords", [4], (4, 4)),
        ("memory", "1.5 GiB", 3 << 29),
        ("checkpoint_every", "2m", 120),
        ("dim", None, 100),
    ],
)
def test_valid_value_is_parsed(name, value, expected):
    assert getattr(Settings.from_options(**{name: value}), name) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 100}, "unknown setting 'size'"),
        ({"loss": "mse"}, "--loss must be one of"),
        ({"dim": True}, "--dim must be an integer"),
        ({"dim": 1.5}, "--dim must be an integer"),
        ({"lr": 0}, "--lr must be a number above 0"),
        ({"sample": "nan"}, "--sample must be a number"),
        ({"subwords": "6-3"}, "--subwords must be"),
        ({"memory": "inf"}, "--memory must be a size"),
        ({"checkpoint_every": "2 weeks"}, "--checkpoint-every must be a duration"),
        ({"scratch": 3}, "--scratch must be"),
        ({"negatives": 0}, "--negatives 0"),
        ({"group": "user", "gap": 0}, "--group, --gap can only be used with --format events"),
        ({"format": "baskets", "subwords": "3-6"}, "--subwords can only be used with --format text"),
        (EVENT_OPTIONS | {"column": "text"}, "--column can only be used with --format text"),
        ({"format": "events", "group": "user"}, "--item COLUMN"),
        (EVENT_OPTIONS | {"gap": "1h"}, "--gap needs --time"),
        (EVENT_OPTIONS | {"direction": "ahead"}, "--direction ahead"),
        ({"resume": True, "restart": True}, "mutually exclusive"),
        ({"workers": 2}, "--workers needs --ray"),
    ],
)
def test_invalid_options_are_rejected(options, cause):
    with pytest.raises(W2VError, match=cause):
        Settings.from_options(**options)


@pytest.mark.parametrize("loss", ["hs", "softmax"])
def test_loss_without_noise_accepts_zero_negatives(loss):
    assert not Settings.from_options(loss=loss, negatives=0).loss_spec.samples_noise


@pytest.mark.parametrize(
    ("options", "tokenizer", "is_ordered"),
    [
        ({}, "words", True),
        ({"tokenizer": "space"}, "space", True),
        ({"format": "baskets"}, None, False),
        (EVENT_OPTIONS, None, False),
        (EVENT_OPTIONS | {"time": "timestamp"}, None, True),
    ],
)
def test_input_traits_follow_options(options, tokenizer, is_ordered):
    traits = Settings.from_options(**options).input_traits
    assert (traits.tokenizer, traits.is_ordered) == (tokenizer, is_ordered)


def test_defaults_do_not_override_explicit_values():
    settings = Settings.from_options(dim=100).apply_defaults(dim=64, window=15)
    assert (settings.dim, settings.window) == (100, 15)
