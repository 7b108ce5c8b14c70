from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from item_fixtures import generate_lines, write_event_log
from item_helpers import EVENT_OPTIONS

import w2v
from w2v.corpus.id_stream import ID_MASK, LINE_START, IdStream
from w2v.model.ranker import make_default_weights
from w2v.settings import Settings
from w2v.tuning import selection, validation_log
from w2v.tuning.ranking_weights import TYPICAL_SEQUENCE_WEIGHTS
from w2v.tuning.validation_log import ValidationLog

OPTIONS = {"format": "sequences", "dim": 16, "epochs": 9, "threads": 1}


def generate_walks(steps, line_count=1500, item_count=300):
    """Return walks on a ring of items, each step of which is one of `steps`."""
    rng = np.random.default_rng(0)
    positions = rng.integers(item_count, size=(line_count, 1)) + rng.choice(steps, (line_count, 4)).cumsum(1)
    return [[f"i{item}" for item in line] for line in positions % item_count]


@pytest.mark.slow
def test_default_run_predicts_what_follows_and_reports_its_choice(cli):
    model = w2v.train(generate_walks(range(1, 6)), "model.w2v", **OPTIONS | {"epochs": None})
    assert model.settings.direction == "ahead"
    assert {item for item, _ in model.recommend(["i47", "i50"], 3)} < {"i51", "i52", "i53", "i54", "i55"}
    output = cli("info")
    assert "validation cases" in output and "follows" in output


@pytest.mark.slow
def test_explicit_settings_are_kept():
    model = w2v.train(generate_walks(range(1, 6)), **OPTIONS, direction="both", loss="ns", min_count=3)
    assert (model.settings.direction, model.settings.loss, model.settings.min_count) == ("both", "ns", 3)
    assert {"direction", "loss"}.isdisjoint(model.info()["rules"])


@pytest.mark.slow
def test_ranking_by_vectors_skips_counting_and_choosing_and_is_inherited():
    lines = generate_walks(range(1, 6))
    w2v.train(lines, "model.w2v", **OPTIONS, ranking="vectors")
    for model in w2v.load(), w2v.train(lines, init="model.w2v", epochs=1):
        assert (model.embeddings.ranker, model.settings.direction) == (None, "both")
        expected = [entry for entry in model.predict("i7", 4) if entry.word != "i7"][:3]
        assert dict(model.recommend("i7", 3)) == pytest.approx(dict(expected))


@pytest.mark.slow
def test_choices_depend_on_neither_seed_nor_threads():
    lines = generate_walks([-2, -1, 1, 2, 3])
    first, second = (w2v.train(lines, **OPTIONS | {"threads": threads}).info() for threads in (1, 2))
    assert (first["rules"], first["ranking_weights"]) == (second["rules"], second["ranking_weights"])


@pytest.mark.slow
def test_weights_of_a_sample_move_toward_the_typical_weights(monkeypatch):
    lines, typical = generate_walks(range(1, 6), line_count=6000), np.array(TYPICAL_SEQUENCE_WEIGHTS["follows_lift"])

    def train_weights(sample_size, max_shrinkage):
        for module in (selection, validation_log):
            monkeypatch.setattr(module, "MAX_SAMPLE_SIZE", sample_size)
        monkeypatch.setattr(selection, "MAX_SHRINKAGE", max_shrinkage)
        return np.array(w2v.train(lines, **OPTIONS, direction="both").info()["ranking_weights"]["follows_lift"])

    np.testing.assert_array_equal(train_weights(24_000, 0.5), train_weights(24_000, 0))
    fitted = train_weights(12_000, 0)
    np.testing.assert_allclose(train_weights(12_000, 0.5), 0.75 * fitted + 0.25 * typical, atol=0.005)
    np.testing.assert_allclose(train_weights(100, 0.5), typical, atol=0.001)  # Too few cases to fit.


@pytest.mark.slow
def test_run_from_a_vector_file_makes_the_choices_of_a_new_run(caplog):
    lines, options = generate_walks(range(1, 6)), OPTIONS | {"epochs": None}
    expected = w2v.train(lines, **options)
    expected.export("vectors.txt")
    model = w2v.train(lines, "model.w2v", init="vectors.txt", **options)
    assert model.settings.direction == "ahead"
    assert model.info()["ranking_weights"] == expected.info()["ranking_weights"]
    with caplog.at_level("INFO", "w2v"):
        w2v.train(lines, "model.w2v", init="vectors.txt", resume=True, **options)
    assert "Already done" in caplog.text


@pytest.mark.slow
def test_basket_weights_are_not_inherited_for_sequences():
    lines = generate_walks(range(1, 6))
    basket_model = w2v.train(lines, **OPTIONS | {"format": "baskets"})
    assert "precedes_lift" not in basket_model.info()["ranking_weights"]
    assert "precedes_lift" in w2v.train(lines, init=basket_model, **OPTIONS).info()["ranking_weights"]
    unvalidated_model = w2v.train(lines[:20], init=basket_model, **OPTIONS)
    np.testing.assert_array_equal(unvalidated_model.embeddings.ranker.term_weights, make_default_weights())


@pytest.mark.slow
def test_resumed_run_gives_the_bytes_of_an_uninterrupted_one():
    def interrupt_run(metrics):
        if metrics["epoch"] == 3:
            raise RuntimeError("interrupted")

    lines, options = generate_walks(range(1, 6)), OPTIONS | {"seed": 1}
    w2v.train(lines, "expected.w2v", **options)
    with pytest.raises(RuntimeError, match="interrupted"):
        w2v.train(lines, "resumed.w2v", callback=interrupt_run, **options)
    w2v.train(lines, "resumed.w2v", resume=True, **options)
    assert Path("resumed.w2v").read_bytes() == Path("expected.w2v").read_bytes()


@pytest.mark.slow
def test_item_that_is_popular_now_outranks_one_that_was():
    rng, events = np.random.default_rng(0), []
    for time in range(12_000):
        trending_item = f"hit{time // 1200}"
        events.append((rng.integers(4000), trending_item if rng.random() < 0.2 else f"i{rng.integers(100)}", time))
    model = w2v.train(write_event_log("log.csv", events), **OPTIONS | EVENT_OPTIONS)
    assert [model.recommend(f"i{index}", 1)[0].word for index in range(100)].count("hit9") > 90


@pytest.mark.slow
@pytest.mark.parametrize(("line_count", "options"), [(20, {}), (1500, {"loss": "hs"})], ids=["few cases", "tree"])
def test_default_weights_remain_where_none_can_be_fitted(line_count, options):
    model = w2v.train(generate_lines(line_count, 5, 40), **OPTIONS, **options)
    np.testing.assert_array_equal(model.embeddings.ranker.term_weights, make_default_weights())
    assert len(model.recommend(model.words[:2], 5)) == 5


@pytest.mark.slow
def test_cbow_recommends_from_the_query_items():
    model = w2v.train(generate_walks([-1, 1]), **OPTIONS | {"epochs": None}, arch="cbow", direction="both")
    vectors_only = w2v.Model(replace(model.embeddings, ranker=None))
    for recommender in model, vectors_only:
        assert all(abs(int(item[1:]) - 50) <= 3 for item, _ in recommender.recommend("i50", 3))


@pytest.mark.parametrize("line_length", [10, 10**6])
def test_sample_is_bounded_and_its_targets_are_not_trained_on(line_length, monkeypatch):
    monkeypatch.setattr(validation_log, "MAX_SAMPLE_SIZE", 5000)
    monkeypatch.setattr(validation_log, "MAX_LINE_LENGTH", 200)
    ids = np.random.default_rng(0).integers(300, size=100_000, dtype=np.uint32)
    ids[::line_length] |= LINE_START
    offsets, _ = validation_log._sample_lines(IdStream(ids), 5000)
    log = ValidationLog.from_stream(IdStream(ids), [], Settings.from_options(format="sequences"))
    assert len(offsets) == pytest.approx(5000, rel=0.1)
    counts = np.bincount(ids[offsets] & ID_MASK)[list(map(int, log.corpus.vocabulary.words))]
    target_counts = np.bincount([case.target_row for case in log.cases], minlength=len(counts))
    assert len(log.cases) > 300 and (log.corpus.vocabulary.counts + target_counts <= counts).all()
