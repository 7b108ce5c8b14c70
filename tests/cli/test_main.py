"""Behaviour that all commands share: errors, help, completion, escaping, encoding and closed pipes."""

import os
import subprocess

import numpy as np
import pytest
from model_factory import make_random_model


@pytest.fixture
def model():
    model = make_random_model(3000)
    model.save("model.w2v")
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("similar w1x", "did you mean 'w1'"),
        ("similar", "no queries"),
        ("info -m other", "no model at other"),
        ("export model.w2v --format text", "is an input"),
        ("eval model.w2v", "with -m"),
    ],
)
def test_error_is_one_line(cli, model, command, cause):
    assert cause in cli.run_failing(*command.split(), input="")


def test_help_fits_80_by_24_terminal(cli):
    lines = cli("--help", env=os.environ | {"COLUMNS": "80"}).splitlines()
    assert len(lines) <= 24
    assert not any(line.endswith("...") for line in lines[1:])


def test_shell_completes_words(cli, model):
    environment = os.environ | {"_W2V_COMPLETE": "bash_complete", "COMP_WORDS": "w2v similar w299", "COMP_CWORD": "2"}
    assert cli(env=environment).split() == [f"plain,w299{digit}" for digit in ["", *range(10)]]


@pytest.mark.slow
def test_control_characters_are_escaped(cli):
    names = ["a", "\x1b[2J", "\x9b2J\u202e"]
    make_random_model(names, format="baskets").save("model.w2v")
    for command in (["vocab"], ["similar", "a"], ["similar", "--all"], ["vocab", "--json"]):
        assert not set(cli(*command)) & set("\x1b\x9b\u202e")
    assert [row["word"] for row in cli.run_json("vocab")] == names


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["ascii", "latin-1"])
def test_output_is_utf8_in_any_locale(cli, encoding):
    make_random_model(["a", "정말", "café"]).save("model.w2v")
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    assert cli("vocab", env=environment).split()[::2] == ["a", "정말", "café"]
    assert {row["word"] for row in cli.run_json("similar", "a", env=environment)} == {"정말", "café"}
    assert "is not in the model" in cli.run_failing("similar", "진짜", env=environment)


def test_closed_stdout_prints_no_error(cli, model):
    with subprocess.Popen([*cli.command_prefix, "export"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"3000 8\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_closed_stderr_does_not_stop_command(cli, model):
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([*cli.command_prefix, "export", "vectors.npy"], stderr=writer)
    os.close(writer)
    assert np.array_equal(np.load("vectors.npy"), model.vectors)
