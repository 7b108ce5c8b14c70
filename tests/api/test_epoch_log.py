import json
from pathlib import Path

import pytest
from checkpoint_helpers import (
    CORPUS_LINES,
    assert_equals_uninterrupted_run,
    list_file_names,
    train_model,
    train_until_fraction,
)
from training_helpers import (
    write_lines,
)

from w2v import W2VError


@pytest.fixture(autouse=True)
def write_corpus(in_empty_directory):
    write_lines("c.txt", CORPUS_LINES)


def test_log_records_each_epoch_and_is_excluded_from_corpus():
    train_until_fraction(0.5, corpus=".", log="log.jsonl", holdout=0.1)
    model = train_model(corpus=".", log="log.jsonl", holdout=0.1, resume=True)
    records = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    assert all(metrics.pop("seconds") > 0 for metrics in records)
    assert records == model.history
    assert "heldout_loss" in records[2]


@pytest.mark.parametrize(
    ("log_path", "expected_cause"),
    [("c.txt", "not a w2v log"), ("m.w2v", "both the model"), ("missing/log", "cannot write")],
)
def test_invalid_log_path_is_rejected(log_path, expected_cause):
    with pytest.raises(W2VError, match=expected_cause):
        train_model(log=log_path)
    assert list_file_names() == ["c.txt"]


@pytest.mark.posix
def test_log_on_descriptor_shares_its_file_offset():
    with Path("out").open("wb", buffering=0) as file:
        file.write(b"before\n")
        train_model(log=f"/dev/fd/{file.fileno()}", callback=lambda _: file.write(b"between\n") and None)
    assert [line[:8] for line in Path("out").read_text().splitlines()] == ["before", *['{"epoch"', "between"] * 3]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_failed_log_write_does_not_stop_training(caplog):
    train_model(log="/dev/full")
    assert "epoch 1 to /dev/full" in caplog.text
    assert_equals_uninterrupted_run()
