"""One small seeded run, shared by the tests of checkpoints, the training loop and the epoch log."""

from pathlib import Path

import pytest
from training_helpers import AbortTraining, abort_at_fraction, generate_topic_lines

import w2v
from w2v.model.container import open_container

CORPUS_LINES = generate_topic_lines()
EPOCH_TOKENS = 36_000
BASE_OPTIONS = {"dim": 16, "epochs": 3, "seed": 1, "threads": 1}
CHECKPOINT_PATH = Path("m.w2v.checkpoint")


def train_model(output="m.w2v", corpus="c.txt", **options):
    return w2v.train(corpus, output, **BASE_OPTIONS | options)


def train_until_fraction(fraction=0.45, **options):
    with pytest.raises(AbortTraining):
        train_model(progress=abort_at_fraction(fraction), **options)


def list_file_names():
    return sorted(path.name for path in Path().iterdir())


def read_tokens_done():
    with open_container(CHECKPOINT_PATH, "checkpoint") as (header, _):
        return header["state"]["done"]


def assert_equals_uninterrupted_run(**options):
    train_model("uninterrupted.w2v", **options)
    assert Path("m.w2v").read_bytes() == Path("uninterrupted.w2v").read_bytes()
