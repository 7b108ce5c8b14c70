from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from model_factory import normalize_vectors
from training_helpers import generate_topic_lines, write_lines

import w2v
from w2v import W2VError
from w2v.model.embeddings import Embeddings
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.training.row_layout import RowLayout
from w2v.training.warm_start import WarmStart

INITIAL_LINES = generate_topic_lines(2000, vocabulary_size=100)
# Only topics 0 to 4, with every third token replaced by a new word of the same topic.
NEW_LINES = [
    " ".join(word.replace("w", "n") if index % 3 == 0 else word for index, word in enumerate(line.split()))
    for line in generate_topic_lines(4000, vocabulary_size=100, seed=1)
    if int(line.split()[0][1:]) % 10 < 5
]
BASE_OPTIONS = {"seed": 1, "threads": 1, "epochs": 5}
NO_LEARNING_OPTIONS = {"lr": 1e-12, "epochs": 1}
VARIANTS = [{}, {"loss": "nce"}, {"loss": "hs"}, {"arch": "cbow"}, {"subwords": "2-3"}]


def train_initial_model(**options):
    return w2v.train(INITIAL_LINES, "initial.w2v", **BASE_OPTIONS | {"dim": 16, "sample": 0} | options)


def continue_training(init="initial.w2v", corpus=NEW_LINES, output=None, **options):
    return w2v.train(corpus, output, init=init, **BASE_OPTIONS | options)


def count_words(lines):
    return Counter(" ".join(lines).split())


def get_vectors(model, words):
    return np.array([model[word] for word in words])


def compute_topic_accuracy(model, words):
    """Return the fraction of `words` whose nearest neighbour has the same topic, which is a word's last digit."""
    return np.mean([word[-1] == model.similar(word, n=1)[0].word[-1] for word in words])


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_initial_words_keep_their_rows_and_new_words_are_learned(variant):
    initial, continued = train_initial_model(**variant), continue_training()
    assert continued.words[: len(initial)] == initial.words
    assert dict(continued.vocab()) == count_words(INITIAL_LINES + NEW_LINES)
    assert continued.settings.get_stored_values() == initial.settings.get_stored_values()
    assert compute_topic_accuracy(continued, continued.words[len(initial) :]) > 0.9


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_training_starts_from_initial_vectors(variant):
    initial, continued = train_initial_model(**variant), continue_training(**NO_LEARNING_OPTIONS)
    np.testing.assert_allclose(continued.vectors[: len(initial)], initial.vectors, atol=1e-5)
    if variant != {"loss": "hs"}:
        np.testing.assert_allclose(continued.embeddings.output[: len(initial)], initial.embeddings.output, atol=1e-5)


def test_words_absent_from_new_corpus_keep_both_vectors():
    initial, continued = train_initial_model(), continue_training()
    absent_rows = [row for row, word in enumerate(initial.words) if int(word[-1]) >= 5]
    assert (continued.vectors[absent_rows] == initial.vectors[absent_rows]).all()
    assert (continued.embeddings.output[absent_rows] == initial.embeddings.output[absent_rows]).all()


@pytest.mark.slow
@pytest.mark.parametrize("trainer_options", [{}, {"threads": 3}, {"threads": 3, "seed": None}], ids=str)
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_freeze_keeps_initial_vectors_and_learns_new_words(variant, trainer_options):
    initial, continued = train_initial_model(**variant), continue_training(freeze=True, **trainer_options)
    tolerance = 1e-5 if "subwords" in variant else 0
    np.testing.assert_allclose(continued.vectors[: len(initial)], initial.vectors, rtol=0, atol=tolerance)
    assert compute_topic_accuracy(continued, continued.words[len(initial) :]) > 0.8


@pytest.mark.parametrize(("fade", "expected_scales"), [(1, [0.1, 0, 1]), (0.5, [10 / 55, 0, 1])])
def test_learning_rate_scale_is_the_fraction_of_new_occurrences(fade, expected_scales):
    settings, vectors = Settings(dim=2, fade=fade), np.ones((2, 2), np.float32)
    initial = Embeddings(Vocabulary.from_words(["a", "b"], [90, 20]), vectors, vectors, settings=settings)
    vocabulary = Vocabulary.from_words(["a", "b", "new"], [90 * fade + 10, 20 * fade, 7])
    warm_start = WarmStart(initial, vocabulary, RowLayout(vocabulary, settings), settings)
    assert warm_start.compute_learning_rate_scales() == pytest.approx(np.repeat(expected_scales, 2))


@pytest.mark.parametrize("init", ["initial.w2v", "vectors.txt"])
def test_short_corpus_barely_moves_initial_vectors(init):
    initial = train_initial_model()
    initial.export("vectors.txt")
    short_lines = generate_topic_lines(20, vocabulary_size=100, seed=2)
    continued = w2v.train(short_lines, init=init, sample=0, seed=1, threads=1)
    cosines = (normalize_vectors(continued.vectors) * normalize_vectors(initial.vectors)).sum(1)
    assert cosines.mean() > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["nce", "sampled-softmax", "softmax"])
def test_new_item_is_predicted_near_its_frequency_in_all_the_data(loss):
    """Items are independent. The new one is a fifth of the short log, and under 1% of all events."""
    generator, words = np.random.default_rng(0), list("abcd")
    initial = w2v.train(
        generator.choice(words, (3000, 10)).tolist(),
        format="sequences",
        direction="both",
        loss=loss,
        dim=8,
        **BASE_OPTIONS,
    )
    continued = continue_training(initial, generator.choice([*words, "new"], (100, 10)).tolist(), epochs=20)
    assert 0.5 < dict(continued.predict("a", n=5))["new"] / (200 / 31_000) < 2


def test_fade_drops_rare_words_and_keeps_other_vectors():
    initial, continued = train_initial_model(), continue_training(fade=1 / 64, **NO_LEARNING_OPTIONS)
    faded_counts = Counter({word: count / 64 for word, count in count_words(INITIAL_LINES).items()})
    expected_counts = faded_counts + count_words(NEW_LINES)
    assert dict(continued.vocab()) == {word: round(count) for word, count in expected_counts.items() if count > 4.5}
    kept_words = [word for word in initial.words if word in continued]
    assert 50 < len(kept_words) < len(initial)
    np.testing.assert_allclose(get_vectors(continued, kept_words), get_vectors(initial, kept_words), atol=1e-6)


def test_max_vocab_keeps_most_frequent_words_of_both_corpora():
    train_initial_model()
    expected_counts = sorted(count_words(INITIAL_LINES + NEW_LINES).values())[-30:]
    assert sorted(count for _, count in continue_training(max_vocab=30).vocab()) == expected_counts


def test_init_accepts_model_object_and_output_path():
    continue_training(train_initial_model(), output="other.w2v")
    continue_training(output="initial.w2v")
    assert Path("initial.w2v").read_bytes() == Path("other.w2v").read_bytes()


def test_subwords_can_be_added_to_model_without_them():
    initial, continued = train_initial_model(), continue_training(subwords="2-3", **NO_LEARNING_OPTIONS)
    np.testing.assert_allclose(continued.vectors[: len(initial)], initial.vectors, atol=1e-5)


@pytest.mark.parametrize("vector_format", ["text", "binary", "glove"])
def test_new_words_are_learned_in_space_of_frozen_vector_file(vector_format):
    initial = train_initial_model()
    initial.export("vectors", format=vector_format)
    continued = continue_training("vectors", freeze=True, sample=0)
    assert (continued.vectors[: len(initial)] == initial.vectors).all()
    assert dict(continued.vocab()) == dict.fromkeys(initial.words, 0) | count_words(NEW_LINES)
    new_words = continued.words[len(initial) :]
    cosines = normalize_vectors(get_vectors(continued, new_words)) @ normalize_vectors(initial.vectors).T
    nearest_words = [initial.words[row] for row in cosines.argmax(1)]
    assert np.mean([word[-1] == nearest[-1] for word, nearest in zip(new_words, nearest_words, strict=True)]) > 0.9


@pytest.mark.parametrize("loss", ["ns", "nce", "hs"])
def test_vector_file_without_counts_supports_holdout(loss):
    train_initial_model().export("vectors.txt")
    metrics = continue_training("vectors.txt", loss=loss, holdout=0.1, sample=0).history[-1]
    assert metrics["heldout_loss"] < metrics["unigram_loss"]


def test_vector_file_is_read_with_corpus_encoding():
    Path("v.txt").write_text("2 2\ncafé 1 2\nthé 3 4\n", encoding="latin-1")
    Path("c.txt").write_text("café thé lait\n" * 50, encoding="latin-1")
    continued = continue_training("v.txt", "c.txt", encoding="latin-1", freeze=True, sample=0)
    assert (continued.words, continued["thé"].tolist()) == (["café", "thé", "lait"], [3, 4])


@pytest.mark.slow
def test_exported_item_names_are_unescaped():
    path = write_lines("b.csv", [line.replace(" ", ",").replace("w", "100% item ") for line in INITIAL_LINES])
    initial = w2v.train(path, format="baskets", dim=8, **BASE_OPTIONS)
    initial.export("items.txt")
    continued = continue_training("items.txt", path, format="baskets", freeze=True)
    assert continued.words == initial.words
    assert (continued.vectors == initial.vectors).all()


@pytest.mark.parametrize(
    ("options", "expected_cause"),
    [
        ({"dim": 32}, "--dim must be 16"),
        ({"subwords": "3-5"}, "--subwords must be 2-3"),
        ({"format": "baskets"}, "trained with --format text"),
        ({"init": "missing.w2v"}, "check --init"),
        ({"init": None, "freeze": True}, "--freeze needs --init"),
        ({"init": None, "fade": 0.5}, "--fade needs --init"),
    ],
)
def test_incompatible_options_are_rejected(options, expected_cause):
    train_initial_model(subwords="2-3", epochs=1)
    with pytest.raises(W2VError, match=expected_cause):
        continue_training(**options)


def test_default_freeze_and_fade_do_not_need_init():
    assert len(continue_training(None, freeze=False, fade=1)) == len(count_words(NEW_LINES))


def test_vector_file_words_are_not_discounted_by_their_counts_in_the_new_text():
    vectors = [[1, 0, 0], [1, 0.2, 0], [1, 0, 0.2], [-3, -0.2, -0.2]]
    model = w2v.Model.from_vectors(["query", "rare", "frequent", "opposite"], vectors)
    lines = ["query frequent"] * 500 + ["rare new"] * 5
    for _ in range(2):
        continue_training(model, lines, "continued.w2v", **NO_LEARNING_OPTIONS)
        model = w2v.load("continued.w2v")
        scores = dict(model.similar("query"))
        assert scores["rare"] == pytest.approx(scores["frequent"], abs=1e-3)
        assert model.embeddings.is_pretrained.tolist() == [word != "new" for word in model]
