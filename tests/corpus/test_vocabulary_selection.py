import logging
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import w2v

OPTIONS = {"dim": 4, "epochs": 1, "sample": 0, "threads": 1}
COMMON_LINES = [["tea", "jam"]] * 20


def refresh_model(lines, **options):
    return w2v.train(lines, "m.w2v", init="m.w2v" if Path("m.w2v").exists() else None, **OPTIONS | options)


def get_exact_counts(model):
    return dict(zip(model.words, model.embeddings.vocabulary.exact_counts.tolist(), strict=True))


def test_faded_counts_stay_fractional():
    refresh_model(COMMON_LINES + [["rare", "tea"]] * 10)
    for _ in range(7):
        model = refresh_model(COMMON_LINES, fade=0.999)
    assert get_exact_counts(model)["rare"] == pytest.approx(10 * 0.999**7)


def test_word_is_dropped_and_logged_once_its_count_rounds_below_min_count(caplog):
    refresh_model([*COMMON_LINES, ["rare", "tea"]], min_count=1)
    assert "rare" in refresh_model(COMMON_LINES, fade=0.7)
    with caplog.at_level(logging.INFO, "w2v"):
        assert "rare" not in refresh_model(COMMON_LINES, fade=0.7)
    assert "Dropped 1 of the model's 3 words" in caplog.text


@pytest.mark.parametrize("fade", [1, 0.8])
@pytest.mark.parametrize("input_format", ["text", "baskets"])
def test_counts_match_a_running_total(input_format, fade):
    refresh_model(COMMON_LINES, format=input_format, min_count=5)
    generator, totals, expected_words = np.random.default_rng(0), Counter(tea=20, jam=20), {"tea", "jam"}
    for _ in range(7):
        lines = COMMON_LINES + [["tea", f"w{index}"] for index in generator.integers(30, size=30)]
        day_counts = Counter(word for line in lines for word in line)
        totals = Counter({word: count * fade for word, count in totals.items()}) + day_counts
        expected_words = {word for word in expected_words | set(day_counts) if round(totals[word]) >= 5}
        counts = get_exact_counts(refresh_model(lines, fade=fade))
        assert counts == pytest.approx({word: totals[word] for word in expected_words})
    assert len(expected_words) > 5


def test_rare_items_of_the_first_run_count_and_are_stored_only_as_hashes():
    lines = COMMON_LINES + [["tea", "private"]] * 3
    refresh_model(lines, format="baskets", min_count=5)
    assert b"private" not in Path("m.w2v").read_bytes()
    assert get_exact_counts(refresh_model(lines))["private"] == 6


def test_only_the_highest_pending_counts_are_kept(monkeypatch):
    monkeypatch.setattr("w2v.corpus.vocabulary_selection.MAX_PENDING_WORDS", 2)
    refresh_model(COMMON_LINES)
    model = refresh_model(COMMON_LINES + [[f"w{count}"] * count for count in range(1, 9)])
    assert model.words == ["jam", "tea", "w8", "w7", "w6", "w5"]
    assert model.embeddings.pending_counts.tolist() == [4, 3]
