import gzip
import json
import random
from pathlib import Path

import numpy as np
import pytest
from model_factory import make_random_model
from reference_reader import count_corpus, read_token_lists, write_file

from w2v import Phrases, W2VError
from w2v.corpus.readers.counted_items import read_items
from w2v.corpus.source import resolve_source
from w2v.formats.registry import EXPORT_FORMAT_NAMES
from w2v.model.container import write_container
from w2v.settings import Settings

CONLLU = "# text = Gulls\n1\tGulls\tgull\tNOUN\t_\t_\t0\troot\t_\t_\n\n"


@pytest.mark.posix
def test_directory_is_read_in_name_order_without_hidden_files_or_models():
    for name, text in {"d/b": "three", "d/a/z.gz": gzip.compress(b"one two"), "d/.git/x": "no", "d/.x": "no"}.items():
        write_file(name, text)
    write_container("d/model.w2v", "model", {}, {"input": np.zeros(1, np.float32)})
    Path("d/a/loop").symlink_to("..")
    assert [file.path for file in resolve_source("d").files] == [Path("d/a/z.gz"), Path("d/b")]
    assert read_token_lists(["d", Path(write_file("e", "four"))]) == [["one", "two"], ["three"], ["four"]]
    with pytest.raises(W2VError, match="is a w2v model"):
        resolve_source("d/model.w2v")


def test_directory_without_corpus_files_is_rejected():
    write_file("d/.hidden", "text")
    write_file("d/photo", b"\xff\xd8\xff")
    with pytest.raises(W2VError, match=r"contains no files to read, only 'd/photo' \(an image\)"):
        resolve_source("d")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("info.csv", "a,b\n1,2\n"),
        ("state.json", '{\n "rows": 3}'),
        ("index.html", "<!DOCTYPE html>"),
        ("cover.png", b"\x89PNG\r\n\x1a\n"),
        ("plot.svg", '<?xml version="1.0"?>\n<svg>'),
        ("song.mp3", random.Random(0).randbytes(500)),
        ("notes.docx", b"PK\x03\x04"),
        ("run.log", json.dumps({"epoch": 1})),
        ("trials.log", json.dumps({"op_code": 0})),
        ("words.txt", "the 9\nof 7\nand 7\na 5\n"),
        ("top.txt", "item,rank,item,probability\r\n"),
    ],
)
def test_auxiliary_file_is_skipped_and_logged(name, content, caplog):
    write_file("d/book.txt", "one two")
    write_file(f"d/{name}", content)
    assert read_token_lists("d") == [["one", "two"]]
    assert f"Skipped 'd/{name}'" in caplog.text


@pytest.mark.parametrize("format_name", EXPORT_FORMAT_NAMES)
def test_exports_and_phrases_are_skipped(format_name):
    write_file("book.txt", "one two")
    Phrases([], (), "words").save("phrases.txt")
    make_random_model().export("vectors", format=format_name)
    assert read_token_lists(".") == [["one", "two"]]


@pytest.mark.parametrize(
    "text",
    [
        "3 2\n1 2 3\n4 5 6\n",
        "u1 9\nu1 7\nu2 7\nu2 5\n",
        "u1 7 4.0 881250949\n",
        '["Quoted"] she said\n',
        "[1] Notes\n",
        "<s> a b </s>\n",
        "{a b}\n",
        '["a", "b"] is a list.\n',
        '{"a": 1}, the manual says, is JSON.\n',
        "<html> starts a page.\n",
        "WARC/1.0 is a format.\n",
        "250.00 401.9 272.4 414.01\n401.9 272.4 428.0\n" * 4,
    ],
)
def test_text_that_resembles_another_format_is_read(text):
    write_file("d/a", "first")
    write_file("d/b", text)
    assert read_token_lists("d", tokenizer="space") == [["first"], *map(str.split, text.splitlines())]


def test_utf16_without_byte_order_mark_is_not_skipped():
    write_file("d/a", "one two".encode("utf-16-le"))
    assert read_token_lists("d", encoding="utf-16-le") == [["one", "two"]]


@pytest.mark.parametrize("name", ["README.md", "note.txt"])
def test_tables_beside_a_little_text_still_need_the_column_option(name):
    write_file("d/posts.csv", "text\n" + "one two\n" * 50)
    write_file(f"d/{name}", "About")
    with pytest.raises(W2VError, match=r"posts.csv is a table.*--column"):
        read_token_lists("d")


@pytest.mark.parametrize(
    "options", [{"column": "item"}, {"format": "events", "group": "user", "item": "item"}, {"format": "baskets"}]
)
def test_markers_and_documentation_are_skipped_beside_tables(options):
    for name, text in {"_SUCCESS": "", "_committed_1": '{"added":[]}', "_temporary/0": "x", "README.md": "Hi"}.items():
        write_file(f"d/{name}", text)
    table = write_file("d/part-0.csv", "user,item\n1,tea\n1,jam\n")
    actual, expected = (count_corpus(corpus, **options).build_vocabulary(1, 9) for corpus in ("d", table))
    assert actual.packed == expected.packed


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CONLLU, "CoNLL-U: extract"),
        (gzip.compress(b'<mediawiki version="0.11">'), "MediaWiki XML: extract"),
        ('{"text": "a b"}\n', "JSON: select its text with --column"),
        ("-DOCSTART- -X- O\n\nGulls NNS O\n", "CoNLL: extract"),
        ("<TEI xmlns='urn:tei'><p>Gulls</p></TEI>", "XML: extract"),
        ("<!-- saved -->\n<html>\n<p>Gulls</p>", "HTML: extract"),
        ("1\r\n00:00:01,000 --> 00:00:02,000\r\nGulls\r\n", "a subtitle file: extract"),
        (b"%PDF-1.7\n\xe2\xe3", "a PDF document"),
        ("2 2\nthe 0.5 -1.25\nof 0.25 1e-05\n", "a vector file"),
    ],
)
def test_named_file_of_another_format_is_rejected(content, cause):
    with pytest.raises(W2VError, match=f"corpus is {cause}"):
        read_token_lists(write_file("corpus", content))


def test_marker_that_a_shell_pattern_matched_is_skipped():
    paths = [write_file("d/_SUCCESS", ""), write_file("d/part-0.csv", "text\none two\n")]
    assert read_token_lists(paths, column="text") == [["one", "two"]]


def test_documentation_is_skipped_in_a_history_or_test_log():
    write_file("d/README.md", "About,this")
    write_file("d/baskets.csv", "tea,jam\n")
    items = read_items(resolve_source("d"), Settings.from_options(format="baskets"), test_source=resolve_source("d"))
    assert list(items.item_names.words) == ["jam", "tea"]


def test_iterator_of_file_names_is_text_with_a_warning(caplog):
    assert read_token_lists(iter([write_file("book.txt", "one two")])) == [["book", "txt"]]
    assert "pass a list of their paths" in caplog.text
