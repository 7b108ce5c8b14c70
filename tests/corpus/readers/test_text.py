import gzip
import os
import subprocess
import sys
import threading
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from conftest import REPOSITORY_ROOT
from hypothesis import given
from hypothesis import strategies as st
from reference_reader import assert_corpus_matches, count_corpus, patch_buffer_sizes, read_token_lists, write_file

from w2v import W2VError

SAMPLE_TEXT = "the café is open\n정말 don't stop\nlast word\n"
SAMPLE_LINES = [line.split() for line in SAMPLE_TEXT.splitlines()]


@given(st.lists(st.lists(st.text("a \n\0é", max_size=20)), min_size=1), st.integers(1, 50))
def test_token_lists_are_not_normalized(lines, chunk_bytes):
    with patch_buffer_sizes(chunk_bytes=chunk_bytes):
        assert_corpus_matches(count_corpus(iter(lines)), [list(filter(None, line)) for line in lines])


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE_TEXT.rstrip(),
        SAMPLE_TEXT.encode("utf-8-sig"),
        SAMPLE_TEXT.replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + SAMPLE_TEXT.encode("utf-16-be"),
        SAMPLE_TEXT.replace("\n", "\r"),
        SAMPLE_TEXT.replace("\n", "\u2028"),
        SAMPLE_TEXT.replace("\n", " \n\n\t").replace(" ", "\t"),
        SAMPLE_TEXT.replace(" ", "\xa0").replace("'", "’").replace("op", "o\xadp"),
        unicodedata.normalize("NFD", SAMPLE_TEXT),
        gzip.compress(SAMPLE_TEXT.encode()),
    ],
)
def test_encodings_and_line_endings_give_the_same_tokens(content):
    assert read_token_lists(write_file("corpus", content)) == SAMPLE_LINES


def test_invalid_bytes_are_replaced_only_on_request():
    write_file("crawl", b"good \xff\xfe\xf0 text")
    with pytest.raises(W2VError, match=r"crawl is not utf-8 text at line 1 \(byte 6\)"):
        read_token_lists("crawl")
    assert read_token_lists("crawl", encoding_errors="replace") == [["good", "text"]]


def test_utf16_without_byte_order_mark_needs_the_encoding_option():
    write_file("corpus", "plain old text".encode("utf-16-le"))
    with pytest.raises(W2VError, match="--encoding"):
        read_token_lists("corpus")
    assert read_token_lists("corpus", encoding="utf-16-le") == [["plain", "old", "text"]]


@pytest.mark.parametrize("tokenizer", ["words", "space"])
@pytest.mark.parametrize("length", [501, 700_000])
def test_overlong_token_is_skipped_and_logged(tokenizer, length, caplog):
    corpus = write_file("corpus", f"a {'é' * 500}\n{'é' * length} b")
    assert read_token_lists(corpus, tokenizer=tokenizer) == [["a", "é" * 500], ["b"]]
    assert "Skipped 1 token longer than 1,000 bytes" in caplog.text


def test_long_line_with_only_non_ascii_separators_is_split():
    assert read_token_lists(write_file("corpus", "né\xa0" * 200_000)) == [["né"] * 200_000]


@pytest.mark.parametrize(
    ("text", "warning_count"),
    [
        ("我们今天下午一起去公园散步，然后回家。", 1),
        ("今日はとても良い天気ですね。", 1),
        ("วันนี้อากาศดีมากเราจะไปเดินเล่นกัน", 1),
        ("我们 今天 下午 一起 去 公园 散步", 0),
        ("정말 재미있는 영화였습니다", 0),
    ],
)
def test_unsegmented_script_logs_one_warning(text, warning_count, caplog):
    count_corpus(iter([text] * 20))
    assert caplog.text.count("segmenter") == warning_count


@pytest.mark.parametrize("corpus", [[], [""], [[]], ["\n", "?!"]])
def test_empty_input_has_no_tokens(corpus):
    assert_corpus_matches(count_corpus(iter(corpus)), [])


@pytest.mark.posix
def test_compressed_named_pipe_is_read():
    os.mkfifo("pipe")
    writer = threading.Thread(target=write_file, args=("pipe", gzip.compress(SAMPLE_TEXT.encode())))
    writer.start()
    assert read_token_lists("pipe") == SAMPLE_LINES
    writer.join()


@pytest.mark.slow
def test_column_option_reads_one_line_per_row():
    write_file("posts.csv", 'id,text\n1,"Two\nlines, one row"\n2,\n3,Last\n')
    assert read_token_lists("posts.csv", column="text") == [["two", "lines", "one", "row"], ["last"]]
    table = pytest.importorskip("pandas").DataFrame({"text": ["One, two", None, "three"]})
    assert read_token_lists(table, column="text") == [["one", "two"], ["three"]]
    for corpus in ("posts.csv", table):
        with pytest.raises(W2VError, match="--column"):
            read_token_lists(corpus)


def test_strings_are_read_as_lines():
    assert read_token_lists(["One two.", "three\r\nfour and/or five\n"]) == [
        ["one", "two"],
        ["three"],
        ["four", "and", "or", "five"],
    ]
    assert read_token_lists(word for word in [write_file("here", "text")]) == [["here"]]


@pytest.mark.parametrize(
    "corpus",
    [
        ["a b", 3],
        ["a b", ["c"]],
        [["a"], "b c"],
        [[1.5]],
        [[True]],
        [[["a"]]],
        [b"a b"],
        [["\ud800"]],
        ["a \ud800"],
        [Path()],
    ],
)
def test_invalid_item_is_rejected(corpus):
    with pytest.raises(W2VError, match=r"item \d of the corpus|lone surrogate"):
        count_corpus(iter(corpus))


def test_integer_tokens_are_read_in_decimal():
    lines = [[1, -2, "x"], np.array([3, 1]), (np.uint64(2**63), None), iter([7, 8])]
    assert read_token_lists(lines) == [["1", "-2", "x"], ["3", "1"], [str(2**63)], ["7", "8"]]


@pytest.mark.parametrize("dtype", [object, "str", "string"])
def test_missing_values_are_skipped(dtype):
    pandas = pytest.importorskip("pandas")
    assert read_token_lists(pandas.Series([None, "A b", np.nan, "c"], dtype=dtype)) == [["a", "b"], ["c"]]
    assert read_token_lists(pandas.Series([np.nan, ["A", "b"], None])) == [["A", "b"]]


def test_dicts_need_the_column_option():
    records = [{"id": 1, "text": "One\ntwo", "tokens": ["New York"]}, {"id": 2, "text": None, "tokens": ["C++"]}]
    assert read_token_lists(records, column="text") == [["one", "two"]]
    assert read_token_lists(records, column="tokens") == [["New York"], ["C++"]]
    with pytest.raises(W2VError, match=r"--column.*'id', 'text'"):
        read_token_lists(records)
    with pytest.raises(W2VError, match="no key 'body'"):
        read_token_lists(records, column="body")


def test_generator_runs_in_the_calling_thread_and_its_errors_propagate():
    def generate_lines():
        for _ in range(100):
            assert threading.current_thread() is threading.main_thread()
            yield "a b c"
        raise ZeroDivisionError

    with patch_buffer_sizes(), pytest.raises(ZeroDivisionError):
        count_corpus(generate_lines())


@pytest.mark.slow
def test_python_docs_corpus_is_readable():
    subprocess.run([sys.executable, REPOSITORY_ROOT / "corpora" / "python_docs.py", "corpus.txt"], check=True)
    counted = count_corpus("corpus.txt")
    assert counted.token_count > 200_000
    assert counted.build_vocabulary(1, 2).words[0] == "the"
