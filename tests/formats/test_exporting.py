import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from model_factory import make_random_model, normalize_vectors

import w2v
from w2v.formats import selection
from w2v.queries.prediction import compute_log_probabilities

NAMES = ["whole milk", "whole_milk", "whole%20milk", "50%", "007", "7", "NA", "a,b", "a\tb\n", "a\xa0b", "=1+1", "정말"]


@pytest.mark.slow
def test_gensim_reads_every_row_and_value(run_gensim, monkeypatch):
    monkeypatch.setattr(selection, "BLOCK_VALUE_COUNT", 20)
    model = make_random_model(NAMES, format="baskets")
    for format_name in ("text", "binary", "glove"):
        model.export(f"{format_name}.gz", format=format_name)
    # gensim also splits the lines of a vocabulary file at a no-break space.
    make_random_model(NAMES[:6], format="baskets").export("subset", vocab="counts")
    loaded_files, counts = run_gensim("""
import json
from gensim.models import KeyedVectors
load = KeyedVectors.load_word2vec_format
models = [load("text.gz"), load("binary.gz", binary=True), load("glove.gz", no_header=True)]
counts = load("subset", "counts").expandos["count"].tolist()
print(json.dumps([[(model.index_to_key, model.vectors.tolist()) for model in models], counts]))""")
    for names, vectors in loaded_files:
        assert list(map(unquote, names)) == NAMES
        assert vectors == model.vectors.tolist()
    assert counts == [10, 9, 8, 7, 6, 5]


@pytest.mark.slow
def test_spacy_reads_every_row_and_value(run_gensim):
    if not run_gensim("import importlib.util; print(int(bool(importlib.util.find_spec('spacy'))))"):
        pytest.skip("spaCy is not installed for the interpreter in W2V_GENSIM_PYTHON")
    model = make_random_model(NAMES, format="baskets")
    model.export("vectors.txt")
    loaded = run_gensim("""
import json, subprocess, sys, spacy
subprocess.run([sys.executable, *"-m spacy init vectors xx vectors.txt pipeline".split()], stdout=2, check=True)
vocab = spacy.load("pipeline").vocab
print(json.dumps({vocab.strings[key]: vector.tolist() for key, vector in vocab.vectors.items()}))""")
    assert {unquote(name): row for name, row in loaded.items()} == {name: model[name].tolist() for name in NAMES}


@pytest.mark.slow
@given(
    st.lists(
        st.text(max_size=6) | st.sampled_from(["%20", "%2", "\ufeffa", " ", "5"]), min_size=2, max_size=6, unique=True
    ),
    st.sampled_from(["text", "binary", "glove"]),
    st.data(),
)
def test_arbitrary_names_and_values_round_trip(names, format_name, data):
    values = st.floats(width=32, allow_nan=False, allow_infinity=False)
    vectors = data.draw(arrays(np.float32, (len(names), data.draw(st.integers(1, 5))), elements=values))
    make_random_model(names, vectors=vectors, format="baskets").export("vectors", format=format_name, force=True)
    loaded = w2v.load("vectors", unescape=True)
    assert loaded.words == names
    assert loaded.vectors.tobytes() == vectors.tobytes()


@pytest.mark.parametrize("path", ["v.npy", "v.npy.gz", "v.pq", "v.parquet.gz", "v.tsv"])
@pytest.mark.parametrize("names", [[*NAMES, "\xa0", "\u3000 ", "-x", "\u2028", '"a'], ["a%20b", "c"]])
@pytest.mark.parametrize("dim", [1, 4])
def test_export_loads_with_the_same_words_and_vectors(path, names, dim):
    pytest.importorskip("pyarrow")
    model = make_random_model(names, dim)
    model.export(path)
    loaded = w2v.load(path)
    assert loaded.words == names and loaded.vectors.tobytes() == model.vectors.tobytes()
    assert path == "v.tsv" or loaded.vocab() == model.vocab()
    assert w2v.load(path, limit=1).words == names[:1]


def test_no_projector_label_is_blank():
    names = ["\xa0", "\u3000", "\u2003\u202f", "\u2029", "\ufeff", "\u1680\t"]
    make_random_model(names).export("vectors.tsv")
    labels = Path("vectors.metadata.tsv").read_text("utf-8").split("\n")[:-1]
    assert list(map(unquote, labels)) == names and all(label.startswith("%") for label in labels)


def test_suffix_of_another_format_needs_an_explicit_format():
    with pytest.raises(w2v.W2VError, match="--format"):
        make_random_model().export("vectors.npz")


def test_npy_writes_vocabulary_file_in_frequency_order():
    model = make_random_model(["a", "b c", "d"], counts=[1, 9, 5])
    model.export("vectors.npy", vectors="sum", normalize=True)
    sums = model.vectors + model.embeddings.output
    assert np.load("vectors.npy") == pytest.approx(normalize_vectors(sums[[1, 2, 0]]), abs=1e-6)
    assert Path("vectors.vocab").read_text() == "b%20c 9\nd 5\na 1\n"


def test_parquet_stores_unescaped_names():
    parquet = pytest.importorskip("pyarrow.parquet")
    model = make_random_model(NAMES)
    model.export("vectors.parquet", vectors="output")
    counts, vectors = [count for _, count in model.vocab()], model.embeddings.output.tolist()
    assert parquet.read_table("vectors.parquet").to_pydict() == {"word": NAMES, "count": counts, "vector": vectors}


def test_projector_labels_keep_spaces_and_escape_formulas():
    model = make_random_model(NAMES)
    model.export("vectors.tsv")
    assert (np.loadtxt("vectors.tsv", np.float32, delimiter="\t") == model.vectors).all()
    labels = Path("vectors.metadata.tsv").read_text().splitlines()
    assert list(map(unquote, labels)) == NAMES
    assert "whole milk" in labels and "%3D1+1" in labels


def test_serving_vectors_rank_by_probability_in_faiss():
    faiss = pytest.importorskip("faiss")
    model = make_random_model(200, format="baskets")
    model.export("query.npy", vectors="query")
    model.export("item.npy", vectors="item")
    index = faiss.IndexFlatIP(model.dim + 1)
    index.add(np.load("item.npy"))
    _, rows = index.search(np.load("query.npy")[:20], 5)
    assert rows.tolist() == np.argsort(-compute_log_probabilities(model.embeddings, range(20)))[:, :5].tolist()


def test_cbow_exports_its_query_vectors():
    model = make_random_model(arch="cbow")
    model.export("query.npy", vectors="query")
    assert (np.load("query.npy")[:, :-1] == model.embeddings.get_query_vectors(slice(None))).all()


@pytest.mark.parametrize(
    ("model_options", "export_options", "cause"),
    [
        ({"loss": "hs"}, {"vectors": "item"}, "item cannot be used with --loss hs"),
        ({"loss": "hs"}, {"vectors": "query"}, "query cannot be used with --loss hs"),
        ({}, {"vectors": "item", "normalize": True}, "would change the ranking"),
        ({}, {"format": "csv"}, "format must be one of"),
        ({}, {"vocab": "./existing"}, "both the vectors and the vocabulary"),
        ({}, {"vocab": "model.w2v"}, "is a w2v model"),
        ({}, {"vocab": "missing/words"}, "cannot write missing/words"),
    ],
)
def test_failed_export_preserves_existing_file(model_options, export_options, cause):
    model = make_random_model(**model_options)
    model.save("model.w2v")
    Path("existing").write_text("1 1\noriginal 0.5\n")
    with pytest.raises(w2v.W2VError, match=re.escape(cause)):
        model.export("existing", **export_options)
    assert Path("existing").read_text() == "1 1\noriginal 0.5\n"
    assert sorted(path.name for path in Path().iterdir()) == ["existing", "model.w2v"]


@pytest.mark.posix
def test_export_does_not_overwrite_a_model_or_its_input():
    make_random_model().save("model.w2v")
    w2v.load().export("vectors.txt")
    Path("link").symlink_to("vectors.txt")
    for output_path, cause in [("model.w2v", "is a w2v model"), ("link", "is an input")]:
        with pytest.raises(w2v.W2VError, match=cause):
            w2v.load("vectors.txt", limit=2).export(output_path, format="text")
    assert len(w2v.load()) == len(w2v.load("vectors.txt")) == 300
