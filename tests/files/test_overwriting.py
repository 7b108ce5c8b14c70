"""The overwrite rule, for every command that writes."""

import gzip
import logging
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from click.testing import CliRunner
from model_factory import make_random_model

import w2v
from w2v.cli import root_command
from w2v.files.output import write_atomically

CORPUS = "we went to New York, and then we left New York by a train\n" * 30
TRAIN = "train corpus.txt --min-count 1 --dim 4 --epochs 1 --threads 1"
PHRASES = "phrases corpus.txt --threshold 0.001"
slow = pytest.mark.slow
COMMANDS = [
    ("export out.txt", "out.txt"),
    ("export out.txt.gz", "out.txt.gz"),
    ("export out.txt --format glove", "out.txt"),
    ("export out.bin", "out.bin"),
    ("export out.npy", "out.npy"),
    ("export out.npy", "out.vocab"),
    ("export out.tsv", "out.tsv"),
    ("export out.tsv", "out.metadata.tsv"),
    ("export out.parquet", "out.parquet"),
    ("export out.txt --vocab words.txt", "words.txt"),
    ("recommend --all -o out.csv", "out.csv"),
    ("recommend --all -o out.tsv.gz", "out.tsv.gz"),
    ("recommend --all -o out.parquet", "out.parquet"),
    pytest.param("plot w1 -n 2", "plot.png", marks=slow),
    pytest.param("plot w1 -n 2 -o out.svg", "out.svg", marks=slow),
    pytest.param(f"{TRAIN} -o out.w2v", "out.w2v", marks=slow),
    pytest.param(f"{PHRASES} -o out.txt", "out.txt", marks=slow),
    pytest.param(f"{PHRASES} --save out.json", "out.json", marks=slow),
]
for_each_command = pytest.mark.parametrize(("command", "output"), COMMANDS)


@pytest.fixture(autouse=True)
def create_inputs(in_empty_directory):
    Path("corpus.txt").write_text(CORPUS)
    make_random_model(12, 4, format="baskets").save("model.w2v")


def run_command(command):
    CliRunner().invoke(root_command, shlex.split(command), catch_exceptions=False)


def assert_rejected(command, output, cause):
    contents = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(w2v.W2VError, match=f"{output} .*{cause}"):
        run_command(command)
    assert {path: path.read_bytes() for path in Path().iterdir()} == contents


@for_each_command
def test_repeating_a_command_on_new_data_replaces_its_output(command, output):
    run_command(command)
    previous_content = Path(output).read_bytes()
    Path("corpus.txt").write_text("one more line in new york\n" * 9 + CORPUS)
    make_random_model(15, 6, format="baskets").save("model.w2v")
    run_command(command)
    assert Path(output).read_bytes() != previous_content


@for_each_command
@pytest.mark.parametrize("content", [b"the only copy\nof my text\n", b"7\t21\t4.0\t881250949\n"])
def test_another_kind_of_file_is_replaced_only_with_force(command, output, content):
    content = gzip.compress(content) if output.endswith(".gz") else content
    Path(output).write_bytes(content)
    assert_rejected(command, output, "--force")
    run_command(f"{command} --force")
    assert Path(output).read_bytes() != content


@for_each_command
def test_write_protected_output_is_never_replaced(command, output):
    run_command(command)
    Path(output).chmod(0o444)
    assert_rejected(f"{command} --force", output, "write-protected")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("export model.w2v --format text", "model.w2v"),
        ("export link --format text", "link"),
        ("export v.txt -m v.txt", "v.txt"),
        ("export v.txt --align-to v.txt", "v.txt"),
        ("recommend --all --allow allow.txt -o allow.txt", "allow.txt"),
        pytest.param("recommend --groups allow.txt -o allow.txt", "allow.txt", marks=slow),
        pytest.param("train allow -o allow", "allow", marks=slow),
        pytest.param(f"{TRAIN} --init v -o v", "v", marks=slow),
        pytest.param(f"{PHRASES} -o corpus.txt", "corpus.txt", marks=slow),
    ],
)
def test_input_is_never_replaced(command, output):
    os.link("model.w2v", "link")
    for name in ("allow", "allow.txt"):
        Path(name).write_text("w1\nw2\n")
    run_command("export v.txt")
    run_command("export v")
    assert_rejected(f"{command} --force", output, "is an input")


@slow
def test_redirected_standard_input_is_never_replaced(cli):
    Path("baskets.csv").write_text("w1,w2\n")
    with Path("baskets.csv").open() as stdin:
        assert "is an input" in cli.run_failing(
            "recommend", "--groups", "-", "-o", "baskets.csv", "--force", stdin=stdin
        )


@pytest.mark.parametrize("existing", ["text", "glove", "binary", "npy", "parquet", "projector"])
def test_export_does_not_replace_vectors_in_another_format(existing):
    run_command(f"export out --format {existing} --vocab words")
    for requested in {"text", "glove", "binary", "npy", "parquet", "projector"} - {existing}:
        assert_rejected(f"export out --format {requested}", "out", f"not a file of vectors in the {requested} format")


def test_same_file_type_with_other_data_is_not_replaced():
    pandas.DataFrame({"user": [1], "item": [2]}).to_parquet("events.parquet")
    np.save("labels.npy", np.arange(5))
    assert_rejected("export events.parquet", "events.parquet", "--force")
    assert_rejected("recommend --all -o events.parquet", "events.parquet", "--force")
    assert_rejected("export labels.npy", "labels.npy", "--force")


def test_word_list_that_does_not_belong_to_the_vectors_is_not_replaced():
    Path("x.vocab").write_bytes(b"the 9\nof 4\n")
    assert_rejected("export x.npy", "x.vocab", "--force")
    np.save("x.npy", np.ones((3, 2), np.float32))
    assert_rejected("export x.npy", "x.vocab", "--force")


def test_methods_take_force():
    model = w2v.load()
    for write in (model.save, model.export, model.write_recommendations):
        Path("notes").write_text("my notes\n")
        with pytest.raises(w2v.W2VError, match="not replaced"):
            write("notes")
        write("notes", force=True)
        assert b"my notes" not in Path("notes").read_bytes()


@slow
@pytest.mark.parametrize("name", ["vectors.bin", "vectors.txt", "vectors.VEC", "vectors.txt.gz", "vectors.npy"])
def test_model_is_not_saved_under_the_name_of_a_vector_format(name):
    for write in (w2v.load().save, lambda path: w2v.train("missing.txt", path)):
        with pytest.raises(w2v.W2VError, match=f"w2v export {name} -m vectors.w2v"):
            write(name)
    assert not Path(name).exists()


@slow
def test_output_is_not_written_under_the_suffix_of_another_format():
    with pytest.raises(w2v.W2VError, match=r"not a \.kv file"):
        w2v.load().save("vectors.kv")
    with pytest.raises(w2v.W2VError, match="--format"):
        w2v.load().export("vectors.w2v")
    assert not list(Path().glob("vectors.[kw]*"))


@slow
def test_training_reports_a_replaced_model(caplog):
    with caplog.at_level(logging.INFO, "w2v"):
        for is_replacement in (False, True):
            w2v.train("corpus.txt", "new.w2v", min_count=1, dim=4, epochs=1)
            assert ("replaced" in caplog.text) == is_replacement


def signal_during_write(signal_name):
    code = f"""
import signal
from w2v.files.output import write_atomically
with write_atomically("corpus.txt") as path:
    path.write_text("partial")
    {signal_name}
"""
    return subprocess.run([sys.executable, "-c", code], stdin=subprocess.DEVNULL, capture_output=True).returncode


def test_sigterm_during_a_write_leaves_no_temporary_files():
    exit_code = signal_during_write("signal.raise_signal(signal.SIGTERM)")
    assert exit_code == (3 if sys.platform == "win32" else -signal.SIGTERM)
    assert sorted(os.listdir()) == ["corpus.txt", "model.w2v"]  # noqa: PTH208
    assert Path("corpus.txt").read_text() == CORPUS


def test_write_removes_what_a_killed_writer_left_but_not_what_a_live_one_uses():
    assert signal_during_write("import os; os._exit(9)") == 9
    (abandoned_directory,) = Path().glob(".w2v-draft-*")
    with write_atomically("corpus.txt") as outer_path:
        outer_path.write_text("outer")
        assert not abandoned_directory.exists()
        with write_atomically("corpus.txt") as inner_path:
            inner_path.write_text("inner")
    assert Path("corpus.txt").read_text() == "outer"


def test_model_replaces_a_truncated_model_but_not_a_checkpoint():
    model = w2v.load()
    Path("out").write_bytes(Path("model.w2v").read_bytes()[:40])
    model.save("out")
    assert w2v.load("out").words == model.words
    Path("out").write_bytes((Path(__file__).parents[1] / "stored/format-1/plain-again.w2v.checkpoint").read_bytes())
    with pytest.raises(w2v.W2VError, match="not a w2v model"):
        model.save("out")
