import re
from pathlib import Path

import pytest

from w2v.errors import W2VError
from w2v.evaluation.benchmark_reader import AnalogyBenchmark, SimilarityBenchmark, read_benchmark

PAIRS = "w1\tw2\t6.5\nw3\tw4\t1.25\nw5\tw6\t9\nw1\tw7\t6.5\nw8\tunseen\t3\nw2\tw9\t0.5\n"
ANALOGIES = ": first\nw1 w2 w3 w9\nw5 w6 w7 unseen\n: second\nw2 w3 w4 w5\n"


def parse_benchmark(content):
    Path("benchmark").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_benchmark("benchmark")


@pytest.mark.parametrize(
    "content",
    [
        *(PAIRS.replace("\t", delimiter) for delimiter in ("\t", ",", ";", " ", ", ", "   ", "|")),
        PAIRS.replace("\t", ";").replace(".", ","),
        "Word 1,Word 2,Human (mean)\n" + PAIRS.replace("\t", ","),
        "My benchmark, made in 2024\n\n# a\tcomment\there\nword1\tword2\tscore\n" + PAIRS,
        PAIRS.replace("\n", "\r\n\t\t\r\n").encode("utf-16"),
        re.sub(r"[^\t\n]+", r'"\g<0>"', PAIRS).replace("\t", ",").encode("utf-8-sig"),
        ",a,b,score\n" + "".join(f"{index},{line}\n" for index, line in enumerate(PAIRS.replace("\t", ",").split())),
        "word1\tword2\tPOS\tSimLex999\tconc\n" + re.sub(r"\t([\d.]+)\n", r"\tN\t\1\t2.5\n", PAIRS),
    ],
)
def test_similarity_dialect_is_detected(content):
    questions = [line.split()[:2] for line in PAIRS.splitlines()]
    assert parse_benchmark(content) == SimilarityBenchmark("benchmark", questions, [6.5, 1.25, 9, 6.5, 3, 0.5])


@pytest.mark.parametrize(
    "content",
    [
        *(re.sub("(?<!:) ", delimiter, ANALOGIES) for delimiter in (" ", "\t", ",", ";", "  ", "\xa0")),
        "# A comment of four words\nword1 word2 word3 word4\n\n" + ANALOGIES.replace("\n", " \r\n"),
        "a,b,c,d\n: first,,,\nw1,w2,w3,w9\nw5,w6,w7,unseen\n,,,\n: second,,,\nw2,w3,w4,w5",
    ],
)
def test_analogy_dialect_is_detected(content):
    questions = [["w1", "w2", "w3", "w9"], ["w5", "w6", "w7", "unseen"], ["w2", "w3", "w4", "w5"]]
    assert parse_benchmark(content) == AnalogyBenchmark("benchmark", questions, ["first", "first", "second"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is not a benchmark"),
        ("just some\nwords\n", "is not a benchmark"),
        (PAIRS + "w1\tw2\n", "line 7: expected two words and a score"),
        (PAIRS + "w1\tw2\tnan\n", "line 7"),
        ("w1\tw2\tn/a\n" + PAIRS, "line 1"),
        ("first\tsecond\tscore\nw1\tw2\t\n" + PAIRS, "line 2"),
        (PAIRS.replace("\t", ",").replace("1.25", "1,25"), "line 2"),
        (ANALOGIES + "w1 w2 w3\n", "line 6: expected four words"),
    ],
)
def test_malformed_benchmark_error_names_the_cause(content, cause):
    with pytest.raises(W2VError, match=cause):
        parse_benchmark(content)


@pytest.mark.parametrize(
    ("header", "row", "section"),
    [
        (",type,word1,word2,word3,target", "{index},plural,{words}", "plural"),
        ("category,a,b,c,d,difficulty", "plural,{words},0.5", "plural"),
        ("word1,word2,word3,word4", "{index},{words}", ""),
        ("", "{index},{words}", ""),
    ],
)
def test_index_and_category_columns_are_not_analogy_words(header, row, section):
    questions = [["cat", "cats", "dog", "dogs"], ["cup", "cups", "pen", "pens"]]
    lines = [row.format(index=3 * index, words=",".join(words)) for index, words in enumerate(questions)]
    assert parse_benchmark("\n".join([header, *lines])) == AnalogyBenchmark("benchmark", questions, [section] * 2)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (",similarity,word1,word2,relation", "{index},{score},{words},none"),
        (",Unnamed: 0,value,word1,word2", "{index},{index},{score},{words}"),
        ("pos,word1,word2,frequency,score", "N,{words},7,{score}"),
        ("id,value,left,right", "{index},{score},{words}"),
        ("", "{index},{score},{words}"),
    ],
)
def test_score_column_is_not_the_row_index(header, row):
    questions, scores = [["cat", "dog"], ["cup", "pen"], ["cat", "pen"]], [9.5, 4, 0.5]
    lines = [row.format(index=i, words=",".join(questions[i]), score=score) for i, score in enumerate(scores)]
    assert parse_benchmark("\n".join([header, *lines])) == SimilarityBenchmark("benchmark", questions, scores)


def test_unnamed_word_columns_are_ambiguous():
    with pytest.raises(W2VError, match="a header must name them"):
        parse_benchmark("0,plural,cat,cats,dog,dogs\n1,plural,cup,cups,pen,pens\n")


def test_column_names_are_a_question_after_a_section(caplog):
    caplog.set_level("INFO", "w2v")
    assert parse_benchmark(": letters\na b c d\ne f g h\n").questions == [list("abcd"), list("efgh")]
    assert parse_benchmark("a b c d\ne f g h\n").questions == [list("efgh")]
    assert "skipping line 1 as a header" in caplog.text


@pytest.mark.parametrize("actual_encoding", ["cp1252", "utf-8"])
def test_encoding_applies_unless_the_benchmark_is_utf8(actual_encoding):
    Path("benchmark").write_text("café,thé,8\n", actual_encoding)
    assert read_benchmark("benchmark", "cp1252").questions == [["café", "thé"]]
