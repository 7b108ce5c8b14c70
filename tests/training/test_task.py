import numpy as np
import pytest
from training_helpers import AbortTraining, abort_at_fraction, generate_topic_lines, write_lines

import w2v
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.training.task import TrainingTask


@pytest.mark.parametrize(
    ("vocabulary_size", "sample", "learning_rate", "epochs"), [(50, 0.1, 0.025, 50), (5000, 0.001, 0.035, 5)]
)
def test_defaults_depend_on_vocabulary_and_do_not_override_options(vocabulary_size, sample, learning_rate, epochs):
    corpus = [[f"w{word_id}" for word_id in range(vocabulary_size)]] * 6
    defaults = w2v.train(corpus, dim=4).settings
    assert (defaults.sample, defaults.lr, defaults.epochs) == (sample, learning_rate, epochs)
    explicit = w2v.train(corpus, dim=4, sample=0.5, epochs=1).settings
    assert (explicit.sample, explicit.lr, explicit.epochs) == (0.5, learning_rate, 1)


def make_task(token_count, **options):
    counts = (token_count / 9.8 / np.arange(1, 10_001)).astype(np.int64)
    vocabulary = Vocabulary.from_words([f"w{word_id}" for word_id in range(len(counts))], counts)
    return TrainingTask(vocabulary, token_count, Settings.from_options(**options), None, 4)


@pytest.mark.parametrize(
    ("token_count", "options", "expected"),
    [
        (9_000_000, {}, (4, 5, 0.035)),
        (17_000_000, {}, (3, 10, 0.02)),
        (17_000_000, {"epochs": 1}, (3, 1, 0.035)),
        (25_000_000, {}, (3, 8, 0.025)),
        (10**9, {}, (3, 5, 0.035)),
        (17_000_000, {"arch": "cbow"}, (5, 5, 0.05)),
    ],
)
def test_window_epochs_and_learning_rate_depend_on_corpus_length(token_count, options, expected):
    settings = make_task(token_count, **options).settings
    assert (settings.window, settings.epochs, settings.lr) == expected


@pytest.mark.parametrize(("epochs", "has_unit_scale"), [(5, False), (10, True)])
def test_long_run_scales_learning_rate_of_rare_outputs_only(epochs, has_unit_scale):
    input_scale, output_scale = make_task(12_000_000, epochs=epochs).learning_rate_scales[-2:]
    assert output_scale > 1.2
    assert input_scale == (1 if has_unit_scale else output_scale)


def test_checkpoint_resumes_with_its_own_defaults(monkeypatch):
    corpus = write_lines("corpus.txt", generate_topic_lines(500))
    with monkeypatch.context() as patch, pytest.raises(AbortTraining):
        patch.setattr("w2v.training.defaults.MIN_TEXT_RUN_TOKENS", 12 * 6000)
        w2v.train(corpus, "m.w2v", dim=4, min_count=1, progress=abort_at_fraction(0.5))
    assert w2v.train(corpus, "m.w2v", dim=4, min_count=1, resume=True).settings.epochs == 12
    assert w2v.train(corpus, dim=4, min_count=1).settings.epochs == 25


@pytest.mark.parametrize(
    ("vocabulary_size", "epochs", "expected_cause"),
    [(60_000, 1, "vocabulary size 60,000"), (20_000, 9000, "operations")],
)
def test_full_softmax_above_limits_is_rejected(vocabulary_size, epochs, expected_cause):
    with pytest.raises(w2v.W2VError, match=expected_cause):
        w2v.train([[f"w{word_id}" for word_id in range(vocabulary_size)]], loss="softmax", min_count=1, epochs=epochs)
