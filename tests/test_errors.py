import ast
import logging
import re
from pathlib import Path

import pytest

import w2v
import w2v.settings  # Registers the options that messages name.
from w2v.errors import localize_message


@pytest.fixture(autouse=True)
def use_command_line_messages():
    """Overrides the shared fixture, so that messages are as a Python caller gets them."""


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("lower --min-count or --max-vocab.", "lower `min_count` or `max_vocab`."),
        (
            "--negatives 0 is invalid with --loss nce: add --resume",
            '`negatives=0` is invalid with `loss="nce"`: add `resume=True`',
        ),
        ("--gap needs --time COLUMN", "`gap` needs `time=COLUMN`"),
        ("--format must be text", "`format` must be text"),
        ("use --sample 1e-3 --subwords 3-6", 'use `sample=1e-3` `subwords="3-6"`'),
        ("the run's --lr isn't 'a --lr b'", "the run's `lr` isn't 'a --lr b'"),
        ("a--b.txt, --c.txt and `ray start --head`", "a--b.txt, --c.txt and `ray start --head`"),
        ("`w2v vocab` lists them", "`model.vocab()` lists them"),
    ],
)
def test_options_become_parameters(message, expected):
    assert str(w2v.W2VError(message)) == str(w2v.UnknownWordError(message)) == expected
    assert localize_message(expected) == expected


def test_missing_model_error_has_no_command_line_syntax():
    with pytest.raises(w2v.W2VError, match=r"create one with `w2v\.train`$"):
        w2v.load("missing.w2v")


def test_gensim_class_names_its_equivalent():
    with pytest.raises(AttributeError, match=r"use w2v\.train"):
        w2v.Word2Vec([["a", "b"]])


def test_log_messages_name_parameters(caplog):
    logging.getLogger("w2v").warning("Raise --min-count.")
    assert caplog.messages == ["Raise `min_count`."]


@pytest.mark.slow
def test_no_error_message_keeps_an_option():
    messages = [
        node.value
        for path in Path(w2v.__file__).parent.rglob("*.py")
        for statement in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(statement, ast.Raise) and "cli" not in path.parts
        for node in ast.walk(statement)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and "--" in node.value
    ]
    assert len(messages) > 20
    assert not [text for text in messages if re.search(r"--\w", re.sub("`.*?`", "", localize_message(text)))]


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        *(("vector_size", "use `dim`"), ("sg", 'use `arch="skipgram"`'), ("negative", "use `negatives`")),
        *(("alpha", "use `lr`"), ("workers", "use `threads`"), ("minCount", "mean `min_count`")),
        *(("min_alpha", "omit it"), ("widnow", "mean `window`"), ("zzz", "the settings are loss")),
    ],
)
def test_foreign_setting_names_its_equivalent(name, hint):
    with pytest.raises(w2v.W2VError, match=hint):
        w2v.train([["a", "b"]], **{name: 4})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "hint"),
    [
        *(("train x --size 50", "use --dim"), ("train x -size 50", "use --dim"), ("similar x --topn 3", "use -n")),
        *(("trian x", "'train'"), ("train x --min-count 0", "--min-count must be")),
    ],
)
def test_command_line_errors_name_options(command, hint, cli):
    assert hint in cli.run_failing(*command.split())
