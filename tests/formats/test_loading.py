import bz2
import gzip
import lzma
import os
import re
import shlex
import struct
import subprocess
from compression import zstd
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_factory import make_random_model

import w2v
from w2v.formats import word2vec_binary, word2vec_text

ROWS = {"</s>": [0.5, -1.25, 3], "café": [0.125, 10, -7], "a\xa0b": [0, 2, 1], "42": [1, 2, 4]}
GLOVE = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in ROWS.items())
TEXT = "4 3\n" + GLOVE


def encode_binary(row_terminator=b"\n", encoding="utf-8"):
    return b"4 3\n" + b"".join(
        word.encode(encoding) + struct.pack("<c3f", b" ", *row) + row_terminator for word, row in ROWS.items()
    )


def load_rows(content, **options):
    Path("vectors").write_bytes(content.encode() if isinstance(content, str) else content)
    return {word: row.tolist() for word, row in w2v.load("vectors", **options).items()}


FILE_VARIANTS = {
    "text": TEXT.encode(),
    "glove": GLOVE.encode(),
    "binary": encode_binary(),
    "binary without line feeds": encode_binary(b""),
    "trailing spaces": TEXT.replace("\n", " \n").encode(),
    "no final line feed": TEXT.strip().encode(),
    "blank lines": ("\n" + TEXT.replace("\n", "\n\n")).encode(),
    "double spaces": TEXT.replace(" ", "  ").encode(),
    "tab after the word": re.sub(r"(?m)^(\S+|a\xa0b) ", "\\1\t", GLOVE).encode(),
    "tabs": TEXT.replace(" ", "\t").encode(),
    "tabs without a header": GLOVE.replace(" ", "\t").encode(),
    "tabs between values": "".join(f"{word} {x:f}\t{y}\t{z}\n" for word, (x, y, z) in ROWS.items()).encode(),
    "windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    **{codec.__name__: codec.compress(encode_binary()) for codec in (gzip, bz2, lzma, zstd)},
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
@pytest.mark.parametrize("block_value_count", [11, 1 << 18])
def test_every_file_variant_loads_the_same_rows(variant, block_value_count, monkeypatch):
    for reader in (word2vec_text, word2vec_binary):
        monkeypatch.setattr(reader, "BLOCK_VALUE_COUNT", block_value_count)
    assert load_rows(FILE_VARIANTS[variant]) == ROWS
    assert list(load_rows(FILE_VARIANTS[variant], limit=2)) == list(ROWS)[:2]


def test_glove_words_may_contain_spaces():
    assert list(load_rows(". . . 1 2\nat a@b.c 3 4\nthe 5 6\n")) == [". . .", "at a@b.c", "the"]


@pytest.mark.parametrize("content", ["2 2\nroute 66 0.5 1.0\nlake 0.0 2.0\n", "route 66\t0.5 1\nlake\t0 2\n"])
def test_name_may_end_in_a_number(content):
    assert load_rows(content) == {"route 66": [0.5, 1], "lake": [0, 2]}


@pytest.mark.parametrize("content", [TEXT.encode(), encode_binary()])
def test_word_truncated_inside_a_character_is_skipped(content, caplog):
    rows = load_rows(content.replace("café".encode(), ("да" * 30).encode()[:99]))
    assert rows == {word: row for word, row in ROWS.items() if word != "café"}
    assert "skipped row 2" in caplog.text


def test_plain_text_named_gz_is_read():
    Path("vectors.txt.gz").write_text(TEXT, "utf-8")
    assert w2v.load("vectors.txt.gz").words == list(ROWS)


@pytest.mark.parametrize("dtype", ["<f2", ">f8"])
def test_numpy_matrix_loads_with_a_plain_word_list(dtype):
    np.save("vectors.npy", np.array(list(ROWS.values()), dtype, order="F"))
    Path("vectors.vocab").write_text("a\nb c\ncaf%C3%A9\n4\n")
    model = w2v.load("vectors.npy")
    assert (model.words, model.vectors.tolist()) == (["a", "b c", "caf%C3%A9", "4"], list(ROWS.values()))


@pytest.mark.parametrize(("path", "list_path"), [("v.npy", "v.vocab"), ("v.tsv", "v.metadata.tsv")])
@pytest.mark.parametrize("word_count", [2, 4])
def test_word_list_must_match_the_matrix(path, list_path, word_count):
    make_random_model(3).export(path)
    with pytest.raises(w2v.W2VError, match="is an input"):
        w2v.load(path, limit=2).export("other.txt", vocab=list_path, force=True)
    Path(list_path).write_text("\n".join("abcd"[:word_count]))
    with pytest.raises(w2v.W2VError, match=f"the {word_count} words in {list_path}"):
        w2v.load(path)


@pytest.mark.parametrize("format_name", ["npy", "parquet"])
def test_truncated_matrix_is_rejected(format_name):
    pytest.importorskip("pyarrow")
    make_random_model(3).export("vectors", format=format_name)
    with pytest.raises(w2v.W2VError, match="corrupt"):
        load_rows(Path("vectors").read_bytes()[:-9])


@pytest.mark.slow
def test_command_in_the_error_converts_a_gensim_pickle(run_gensim):
    expected = run_gensim("""
import json
from gensim.models import FastText, Word2Vec
sentences = [["one", "two"]] * 9
models = {"a.model": Word2Vec(sentences), "b.model": FastText(sentences, bucket=50)}
models["c.kv"] = models["a.model"].wv
for path, model in models.items():
    model.save(path)
print(json.dumps({path: getattr(model, "wv", model)["one"].tolist() for path, model in models.items()}))""")
    scripts = []
    for path in expected:
        with pytest.raises(w2v.W2VError, match="is a gensim") as error:
            w2v.load(path)
        scripts.append(shlex.split(str(error.value).split("`")[1])[2])
    run_gensim("\n".join([*scripts, "print(0)"]))
    for path, vector in expected.items():
        assert w2v.load(f"{path}.bin")["one"] == pytest.approx(vector, abs=1e-6)


def test_duplicate_word_keeps_its_first_row(caplog):
    assert load_rows("a 1 2\nb 3 4\na 5 6\n") == {"a": [1, 2], "b": [3, 4]}
    assert "repeat a word" in caplog.text


@pytest.mark.parametrize("content", [TEXT.encode("latin-1"), encode_binary(encoding="latin-1")])
def test_non_utf8_file_requires_encoding(content):
    with pytest.raises(w2v.W2VError, match="--encoding"):
        load_rows(content)
    assert load_rows(content, encoding="latin-1") == ROWS


def test_limit_reads_only_the_first_rows():
    assert len(load_rows(TEXT.replace("4 3", "400000000 3") + "garbage", limit=4)) == 4
    assert len(load_rows(encode_binary().replace(b"4 3", b"400000000 3") + b"garbage", limit=4)) == 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.replace("4 3", "9 3"), "truncated at row 5"),
        (encode_binary().replace(b"4 3", b"9 3"), "truncated at row 5"),
        (encode_binary()[:-5], "at row 4"),
        (gzip.compress(encode_binary(), mtime=0)[:-9], "truncated"),
        (TEXT.replace("4 3", "3 3"), "more rows than the 3"),
        (encode_binary().replace(b"4 3", b"4 2"), "vectors"),
        (TEXT.replace("4 3", "4 2"), "line 2: expected a word and 2 numbers"),
        (TEXT.replace(" 10 ", " "), "line 3: expected a word and 3 numbers"),
        (GLOVE.replace(" 10 ", " 10 11 "), "line 2: expected a word and 3 numbers"),
        (TEXT.replace(".", ","), "line 2"),
        (TEXT.replace("10", "nan"), "row 2, for 'café', has a non-finite"),
        (TEXT.replace("10", "1e99"), "non-finite"),
        ("99999999999999 300\n", "corrupt header"),
        ("5 99999999999\n", "corrupt header"),
        ("400000000 90000\n", "GB of memory"),
        ("", "no vectors"),
        ("0 3\n", "no vectors"),
        ("Some prose, and\nnot vectors at all\n", "neither a w2v model nor"),
        (b"\x80\x04\x95\x00\x00\x00\x00 a pickle", "a Python pickle"),
        (b"\x80\x02cgensim.models.word2vec\nWord2Vec\nq", 'Word2Vec.load("vectors").wv.save_word2vec_format('),
        (b"\x01\x00\x00\x00 other data", "neither a w2v model nor"),
        ("2 2\nroad 0.90 0.10\nroute 0.50 0.80 0.20\n", "line 3: expected a word and 2 numbers"),
        ("2 2\nroad\t0.9 0.1\nroute 66\t0.8\n", "line 3: expected a word and 2 numbers"),
        ("0.5\t0.25\n", "list them in vectors.metadata.tsv"),
    ],
)
def test_invalid_file_error_names_the_cause(content, cause):
    with pytest.raises(w2v.W2VError, match=re.escape(cause)):
        load_rows(content)


@pytest.mark.parametrize("path", [".", os.devnull])
def test_directory_or_device_is_rejected(path):
    with pytest.raises(w2v.W2VError, match="is not a file"):
        w2v.load(path)


@given(
    st.sampled_from(list(FILE_VARIANTS.values())),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 4), st.binary(max_size=4) | st.sampled_from([b" ", b"\n", b"9"]))
    ),
)
def test_corrupt_file_loads_finite_values_or_is_rejected(content, edits):
    for relative_offset, deleted_length, inserted_bytes in edits:
        offset = int(relative_offset * len(content))
        content = content[:offset] + inserted_bytes + content[offset + deleted_length :]
    with suppress(w2v.W2VError):
        assert np.isfinite(list(load_rows(content).values())).all()


def test_file_larger_than_every_buffer_round_trips(monkeypatch):
    monkeypatch.setattr(word2vec_text, "MAX_UNCOMPILED_BLOCKS", 1)
    model = make_random_model(9000, 40)
    for path in ("vectors.txt.zst", "vectors.bin"):
        model.export(path)
        loaded = w2v.load(path)
        assert loaded.words == model.words and (loaded.vectors == model.vectors).all()


@pytest.mark.posix
@pytest.mark.slow
def test_vectors_and_models_load_from_a_pipe(cli):
    load_rows(TEXT)
    w2v.load("vectors").save("model.w2v")
    for content in (TEXT.encode(), gzip.compress(encode_binary()), Path("model.w2v").read_bytes()):
        for path in ("-", "/dev/stdin"):
            command = [*cli.command_prefix, "embed", "café", "-m", path]
            result = subprocess.run(command, input=content, capture_output=True)
            assert result.stdout == b"0.125 10.0 -7.0\n", result.stderr
    assert "standard input is truncated at row 5" in cli.run_failing("info", "-m", "-", input="5 3\n" + GLOVE)


@pytest.mark.parametrize("header", ["word\t0\t1", "\t0\t1", "word\t1\t2"])
def test_row_of_column_numbers_is_not_a_word(header):
    Path("vectors.tsv").write_text(f"{header}\na\t0.5\t0.25\nb\t1.0\t2.0\n")
    model = w2v.load("vectors.tsv")
    assert (model.words, model.vectors.tolist()) == (["a", "b"], [[0.5, 0.25], [1, 2]])
