import logging
import shutil
from pathlib import Path

import pytest
from training_helpers import AbortTraining, abort_at_fraction, generate_topic_lines

import w2v

OPTIONS = {"epochs": 2, "seed": 1, "threads": 1}
DAYS = [[line.split() for line in generate_topic_lines(100, seed=seed)] for seed in range(3)]


@pytest.fixture(autouse=True, params=["text", "baskets"])
def initial_model(request):
    return w2v.train(DAYS[0], "m.w2v", dim=8, min_count=5, format=request.param, **OPTIONS)


def refresh_model(lines, output="m.w2v", **options):
    """Return whether the run trained."""
    reports = []
    w2v.train(lines, output, **{"init": "m.w2v", "fade": 0.9, "progress": reports.append} | OPTIONS | options)
    return bool(reports)


def test_resume_applies_each_day_once(caplog):
    assert [refresh_model(day, resume=True) for day in DAYS] == [True] * 3
    expected_bytes = Path("m.w2v").read_bytes()
    with caplog.at_level(logging.INFO, "w2v"):
        assert [refresh_model(day, resume=True) for day in DAYS] == [False] * 3
    assert caplog.text.count("Already done") == 3
    assert Path("m.w2v").read_bytes() == expected_bytes


def test_other_settings_or_initial_model_make_another_run():
    assert refresh_model(DAYS[1], "other.w2v", resume=True)
    assert not refresh_model(DAYS[1], "other.w2v", resume=True)
    assert refresh_model(DAYS[1], "other.w2v", resume=True, epochs=3)
    assert refresh_model(DAYS[2])
    assert refresh_model(DAYS[1], "other.w2v", resume=True, epochs=3)


def test_repetition_without_resume_warns_and_can_be_resumed(caplog):
    refresh_model(DAYS[1])
    with pytest.raises(AbortTraining):
        refresh_model(DAYS[1], progress=abort_at_fraction(0.3))
    assert "counts are added again" in caplog.text
    assert refresh_model(DAYS[1], resume=True)


def test_checkpoint_that_outlived_its_finished_run_is_deleted():
    with pytest.raises(AbortTraining):
        refresh_model(DAYS[1], progress=abort_at_fraction(0.3))
    shutil.copy("m.w2v.checkpoint", "copy")
    refresh_model(DAYS[1], resume=True)
    shutil.copy("copy", "m.w2v.checkpoint")
    assert not refresh_model(DAYS[1], resume=True)
    assert not Path("m.w2v.checkpoint").exists()


@pytest.mark.parametrize("initial_model", ["baskets"], indirect=True)
def test_log_with_equal_counts_and_other_pairs_is_applied(initial_model):
    assert refresh_model([["w1", "w2"], ["w3", "w4"]], resume=True)
    assert refresh_model([["w1", "w3"], ["w2", "w4"]], resume=True)
