import json
import math
import random
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_reader import patch_buffer_sizes

from w2v import Phrases, W2VError

CITY_TEXT = "".join(f"I love New York City, says a{n} b{n} c{n}.\n\n" for n in range(20))


def run_reference_pass(lines, scoring, threshold, min_count, connectors):
    def find_content_indices(line):
        return [index for index, word in enumerate(line) if word not in connectors]

    counts = Counter(line[index] for line in lines for index in find_content_indices(line))
    counts.update(
        "_".join(line[first : last + 1]) for line in lines for first, last in pairwise(find_content_indices(line))
    )
    token_count = sum(map(len, lines))

    def is_phrase(words):
        pair, left, right = counts["_".join(words)], counts[words[0]], counts[words[-1]]
        if scoring == "classic":
            return (pair - min_count) / (left * right) * len(counts) > threshold
        return (
            pair >= min_count
            and math.log(pair * token_count / (left * right)) / math.log(token_count / pair) > threshold
        )

    def join_line(line):
        joined, next_index = [], 0
        for first, last in pairwise(find_content_indices(line)):
            if first >= next_index and is_phrase(line[first : last + 1]):
                joined, next_index = [*joined, *line[next_index:first], "_".join(line[first : last + 1])], last + 1
        return joined + line[next_index:]

    return list(map(join_line, lines))


@pytest.mark.slow
@given(
    st.lists(st.lists(st.sampled_from(["a", "b", "é", "a_b", "of", "the"]), max_size=25), min_size=1, max_size=12),
    st.sampled_from([("classic", 0.0), ("classic", 0.31), ("npmi", -0.11), ("npmi", 0.21)]),
    st.integers(1, 3),
    st.sampled_from([(), ("of", "the")]),
    st.integers(1, 3),
    st.integers(1, 60),
)
def test_phrases_match_the_reference_at_any_chunk_size(lines, score, min_count, connectors, passes, chunk_bytes):
    expected = lines
    for _ in range(passes):
        expected = run_reference_pass(expected, *score, min_count, connectors)
    options = {"scoring": score[0], "threshold": score[1], "min_count": min_count, "connectors": connectors}
    with patch_buffer_sizes(chunk_bytes=chunk_bytes):
        phrases, text = Phrases.learn_and_join(map(" ".join, lines), passes=passes, **options)
        assert b"".join(text).decode() == "".join(" ".join(line) + "\n" for line in expected)
        assert list(phrases.apply(iter(lines))) == expected


GENSIM_SCRIPT = """
import json, sys
from gensim.models.phrases import Phrases
lines, pass_scores = [line.split() for line in open("corpus.txt")], []
for _ in range(2):
    model = Phrases(lines, **json.loads(sys.argv[1]))
    pass_scores.append(model.find_phrases(lines))
    lines = [model[line] for line in lines]
print(json.dumps([lines, pass_scores[0]]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("connectors", [[], ["w0", "w3"]])
@pytest.mark.parametrize(
    ("scoring", "gensim_scoring", "threshold"), [("classic", "default", 10), ("npmi", "npmi", 0.3)]
)
def test_phrases_match_gensim(run_gensim, scoring, gensim_scoring, threshold, connectors):
    rng = random.Random(0)
    words, weights = [f"w{n}" for n in range(500)], [1 / (n + 1) for n in range(500)]
    collocations = [" ".join(rng.choices(words, weights, k=rng.randint(1, 4))) for _ in range(500)]
    lines = (" ".join(rng.choices(collocations, weights, k=rng.randrange(12))) for _ in range(2000))
    Path("corpus.txt").write_text("\n".join(lines) + "\n")
    options = {"scoring": gensim_scoring, "threshold": threshold, "connector_words": connectors}
    joined, scores = run_gensim(GENSIM_SCRIPT, json.dumps(options))
    phrases = Phrases.learn("corpus.txt", scoring=scoring, threshold=threshold, connectors=connectors, passes=2)
    assert len(scores) > 30
    assert list(phrases.apply("corpus.txt")) == joined
    assert {phrase: phrases.scores[phrase] for phrase in scores} == pytest.approx(scores)


def test_tokens_with_spaces_round_trip_through_save():
    lines = [["whole milk", 'Rye "bread"', f"other {n}"] for n in range(30)]
    Phrases.learn(lines, threshold=1).save("phrases.json")
    assert next(Phrases.load("phrases.json").apply(lines)) == ['whole milk_Rye "bread"', "other 0"]


@pytest.mark.slow
def test_command_learns_from_stdin_and_applies_saved_phrases(cli):
    joined = cli("phrases", "-", "--threshold", 1, "--passes", 2, "--save", "saved.json", input=CITY_TEXT)
    assert joined.startswith("i_love_new_york city_says a0 b0 c0\n\ni_love")
    assert cli("phrases", "-", "--apply", "saved.json", input="Is NEW YORK new?") == "is new_york new\n"
    assert "--tokenizer words" in cli.run_failing(
        "phrases", "-", "--apply", "saved.json", "--tokenizer", "space", input=""
    )


@pytest.mark.slow
def test_command_lists_scores_and_writes_text(cli):
    Path("corpus.txt").write_text(CITY_TEXT)
    entries = cli.run_json("phrases", "corpus.txt", "--scoring", "npmi", "-n", 2, "-o", "joined.txt")
    assert entries == [{"word": word, "score": pytest.approx(1)} for word in ("city_says", "i_love")]
    assert Path("joined.txt").read_text().startswith("i_love new_york city_says a0")


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["-o corpus.txt", "--save corpus.txt", "-o same --save same"])
def test_command_never_overwrites_its_input_or_other_output(cli, arguments):
    Path("corpus.txt").write_text(CITY_TEXT)
    cli.run_failing("phrases", "corpus.txt", *arguments.split())
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("corpus.txt", CITY_TEXT)]


@pytest.mark.parametrize(
    "options", [{"scoring": "best"}, {"scoring": "npmi", "threshold": 10}, {"passes": 0}, {"min_count": 0}, {"dim": 5}]
)
def test_invalid_option_is_named_in_the_error(options):
    with pytest.raises(W2VError, match=list(options)[-1].replace("_", "-")):
        Phrases.learn([["a", "b"]], **options)


def test_invalid_phrases_file_is_rejected():
    Phrases.learn(CITY_TEXT.splitlines(), threshold=1).save("valid.json")
    valid_text = Path("valid.json").read_text()
    for text in (
        CITY_TEXT,
        "",
        valid_text[:-20],
        valid_text.replace('"york"', "7"),
        valid_text.replace('"passes"', '"other"'),
    ):
        Path("bad.json").write_text(text)
        with pytest.raises(W2VError, match=r"bad\.json is not a valid phrases file"):
            Phrases.load("bad.json")


@pytest.mark.parametrize("connectors", ["Of", ["Of"], ("OF", "of")])
def test_connectors_are_normalized_like_the_text(connectors):
    lines = (f"a{n} Gulf of Tin b{n}" for n in range(9))
    assert list(Phrases.learn(lines, connectors=connectors, scoring="npmi").scores) == ["gulf_of_tin"]


def test_connectors_of_token_lists_are_exact():
    phrases = Phrases.learn([[f"a{n}", "Gulf", "Of", "Tin"] for n in range(9)], connectors="Of", scoring="npmi")
    assert (list(phrases.scores), phrases.tokenizer) == (["Gulf_Of_Tin"], "space")


def test_flat_token_list_is_one_line_but_file_names_are_paths():
    phrases = Phrases([{("united", "states"): 1.0}], (), "words")
    assert list(phrases.apply(["the", "united", "states", "."])) == [["the", "united_states", "."]]
    assert phrases["The United States."] == ["the", "united_states"]
    with pytest.raises(W2VError, match="no such file"):
        phrases.apply(["one.txt", "data/two"])


@pytest.mark.slow
@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", "of"]), max_size=12), min_size=1, max_size=5))
def test_indexing_joins_like_apply(lines):
    phrases = Phrases.learn(lines, min_count=1, threshold=0, passes=2, connectors="of")
    assert [phrases[line] for line in lines] == list(phrases.apply(lines))


def test_phrases_file_without_word_rules_keeps_the_first_rules():
    Phrases([{("col", "lecció"): 1.0}], (), "words").save("new.json")
    document = json.loads(Path("new.json").read_text("utf-8"))
    del document["word_rules"]
    Path("old.json").write_text(json.dumps(document), "utf-8")
    Phrases.load("old.json").save("copy.json")
    for name, expected in ("new.json", "col·lecció"), ("copy.json", "col_lecció"):
        assert list(Phrases.load(name).apply(iter(["col·lecció"]))) == [[expected]]


def test_column_of_a_table_with_a_delimiter_and_no_header():
    Path("posts.dat").write_text("1^New York\n")
    lines = Phrases([], (), "words").apply("posts.dat", column="2", delimiter="^", no_header=True)
    assert list(lines) == [["new", "york"]]
