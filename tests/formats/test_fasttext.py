import gzip
import pickle
import re
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from fasttext_reference import FastTextModel
from hypothesis import given
from hypothesis import strategies as st
from model_factory import make_random_model

import w2v
from w2v.formats import fasttext
from w2v.model import lazy_matrix

WORDS = ["</s>", "the", "King", "king", "café", "정말", "a", "😀x", "died", "end."]
UNSEEN_WORDS = ["Kings", "THE", "cafés", "정말로", "x-ray", "q"]
REFERENCE = FastTextModel([word.encode() for word in WORDS])
FORMAT_1_PATH = Path(__file__).parents[1] / "stored/format-1/subwords-hs.w2v"


def load_content(content, **options):
    Path("model.bin").unlink(missing_ok=True)
    Path("model.bin").write_bytes(content)
    return w2v.load("model.bin", **options)


def assert_reference_vectors(model, words=WORDS + UNSEEN_WORDS, reference=REFERENCE):
    expected = np.array([reference.get_vector(word.encode()) for word in words])
    assert model[words] == pytest.approx(expected, abs=1e-6)
    assert model.embed(words) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("version", [None, 11, 12])
def test_known_and_unseen_words_get_the_reference_vectors(version):
    model = load_content(REFERENCE.encode(version, labels=[b"__label__stray"]))
    assert model.vocab() == [(word, 256 - row) for row, word in enumerate(WORDS)]
    assert_reference_vectors(model)


def test_compressed_archived_limited_saved_and_pickled_models_keep_their_vectors():
    assert_reference_vectors(load_content(gzip.compress(REFERENCE.encode())))
    assert_reference_vectors(load_content(REFERENCE.encode(), limit=3), WORDS[:3] + UNSEEN_WORDS)
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("model.bin", REFERENCE.encode())
    w2v.load("model.zip").save("model.w2v")
    assert_reference_vectors(w2v.load())
    assert_reference_vectors(pickle.loads(pickle.dumps(w2v.load("model.zip"))))


def test_model_without_ngrams_has_only_its_words():
    reference = FastTextModel(REFERENCE.words, (0, 0), 0)
    model = load_content(reference.encode())
    assert_reference_vectors(model, WORDS, reference)
    assert model.get("unseen") is None


@pytest.mark.parametrize("options", [{}, {"rank": "cosine"}, {"among": 6}, {"exclude": "a"}])
def test_lazy_queries_equal_those_of_the_saved_model(options, monkeypatch):
    monkeypatch.setattr(lazy_matrix, "ROW_BATCH_SIZE", 3)
    monkeypatch.setattr(fasttext, "ROW_BATCH_SIZE", 3)
    load_content(REFERENCE.encode()).save("model.w2v")
    model, saved = w2v.load("model.bin"), w2v.load()
    for word in ("Kings", "king"):
        assert model.embeddings.input._values is None  # Only a second search computes and keeps the vectors.
        assert dict(model.similar(word, **options)) == pytest.approx(dict(saved.similar(word, **options)), abs=1e-5)
    sentences = ["The King died.", "the Zorblax"]
    assert w2v.load("model.bin").embed(sentences) == pytest.approx(saved.embed(sentences), abs=1e-6)
    assert w2v.load("model.bin").classes(2) == saved.classes(2)
    assert w2v.load("model.bin").aligned_to(saved)["Kings"] == pytest.approx(saved["Kings"], abs=1e-4)


def test_words_in_another_encoding_are_hashed_as_stored():
    reference = FastTextModel(["café".encode("cp1252"), b"tea"])
    with pytest.raises(w2v.W2VError, match="--encoding"):
        load_content(reference.encode())
    vector = w2v.load("model.bin", encoding="cp1252")["café"]
    assert vector == pytest.approx(reference.get_vector(reference.words[0]), abs=1e-6)


def test_rare_invalid_word_is_skipped(caplog):
    words = [f"é{index}" for index in range(20)]
    reference = FastTextModel([b"a\xff", *map(str.encode, words)])
    assert_reference_vectors(load_content(reference.encode()), words, reference)
    assert "skipped row 1" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (REFERENCE.encode(model=3, labels=[b"__label__a"]), "supervised fastText model"),
        (REFERENCE.encode(model=3, is_quantized=True), "quantized fastText model"),
        (REFERENCE.encode(13), "version 13"),
        *((REFERENCE.encode()[:length], "truncated or corrupt fastText") for length in (4, 88, 120, 500, -1)),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_unsupported_file_is_named(content, cause):
    with pytest.raises(w2v.W2VError, match=cause):
        load_content(content)


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.integers(0, 300), st.binary(min_size=1, max_size=4))
def test_corrupt_file_gives_finite_values_or_is_rejected(offset, replacement):
    content = REFERENCE.encode()
    with suppress(w2v.W2VError):
        model = load_content(content[:offset] + replacement + content[offset + len(replacement) :])
        assert np.isfinite(model.vectors).all()


@pytest.mark.posix
def test_overwriting_a_mapped_file_is_an_error():
    model = load_content(REFERENCE.encode())
    Path("model.bin").write_bytes(b"")
    for word in ("king", "Kings"):
        with pytest.raises(w2v.W2VError, match="was modified"):
            model[word]


@pytest.mark.parametrize("options", [{"subwords": "1-4", "buckets": 5000}, {"loss": "hs"}])
def test_export_round_trips(options):
    model = make_random_model(WORDS, counts=range(1, 11), **options)
    words = WORDS + (["kings", "정말로"] if model.embeddings.subwords else [])
    for _ in range(2):
        model.export("model.bin", format="fasttext")
    loaded = w2v.load("model.bin")
    assert loaded.vocab() == model.vocab()
    assert loaded[words] == pytest.approx(model[words], abs=1e-6)


@pytest.mark.slow
def test_gensim_reads_the_export_and_writes_a_readable_file(run_gensim):
    model, words = make_random_model(WORDS[1:], subwords="2-5", buckets=500), [*WORDS[1:], "kings", "cafés", "정말로"]
    model.export("model.bin", format="fasttext")
    code = """
import json, sys
from gensim.models.fasttext import load_facebook_model, save_facebook_model
model = load_facebook_model("model.bin")
save_facebook_model(model, "gensim.bin")
print(json.dumps(model.wv[sys.argv[1:]].tolist()))"""
    assert np.array(run_gensim(code, *words)) == pytest.approx(model[words], abs=1e-6)
    assert w2v.load("gensim.bin")[words] == pytest.approx(model[words], abs=1e-6)


def test_export_replaces_only_an_unsupervised_model():
    make_random_model().export("vectors.bin")
    Path("classifier.bin").write_bytes(REFERENCE.encode(model=3))
    Path("model.bin").write_bytes(REFERENCE.encode())
    for path, format_name in [("vectors.bin", "fasttext"), ("classifier.bin", "fasttext"), ("model.bin", None)]:
        with pytest.raises(w2v.W2VError, match="not replaced"):
            make_random_model().export(path, format=format_name)


def test_export_that_would_change_unseen_words_is_rejected():
    with pytest.raises(w2v.W2VError, match=re.escape("hash of w2v 0.1")):
        w2v.load(FORMAT_1_PATH).export("model.bin", format="fasttext")
    with pytest.raises(w2v.W2VError, match="--normalize"):
        make_random_model(subwords="3-4").export("model.bin", format="fasttext", normalize=True)
    assert not Path("model.bin").exists()


def test_other_exports_report_the_missing_ngrams(caplog):
    make_random_model(subwords="3-4").export("vectors.txt")
    assert "n-grams are left out" in caplog.text


@pytest.mark.slow
def test_init_keeps_the_ngrams_and_their_hash():
    lines = ["the king w1 w2 newword"] * 30
    Path("model.bin").write_bytes(REFERENCE.encode())
    model = w2v.train(lines, init="model.bin", freeze=True, epochs=1)
    assert "newword" in model and model.settings.subwords == REFERENCE.lengths
    assert_reference_vectors(model, WORDS)

    shutil.copy(FORMAT_1_PATH, "old.w2v")
    w2v.train(lines, "new.w2v", init="old.w2v", lr=1e-9, epochs=1, holdout=0)
    assert w2v.load("new.w2v").embeddings.subwords.hash_name == "w2v"
    assert w2v.load("new.w2v")["w1x"] == pytest.approx(w2v.load("old.w2v")["w1x"], abs=1e-5)
