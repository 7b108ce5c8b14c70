"""Every command once, with few kernels to compile. `.ci/emulate` runs this on other platforms."""

import json
import shlex
import tempfile
from pathlib import Path

import numpy as np
import pandas
import pytest
from click.testing import CliRunner
from training_helpers import AbortTraining, abort_at_fraction, generate_topic_lines, write_lines

import w2v
from w2v.cli import root_command
from w2v.model import container

pytestmark = pytest.mark.slow

LINES = generate_topic_lines(400, vocabulary_size=24, topic_count=4, line_length=10)
OPTIONS = {"dim": 16, "epochs": 8, "sample": 0, "threads": 2}


@pytest.fixture(autouse=True)
def use_awkward_paths_and_mappings(in_empty_directory, monkeypatch):
    directory = Path("données [1] 水").absolute()
    (directory / "temporary").mkdir(parents=True)
    monkeypatch.chdir(directory)
    monkeypatch.setattr(tempfile, "tempdir", str(directory / "temporary"))
    monkeypatch.setattr(container, "SMALL_TENSOR_BYTES", 0)
    write_lines("corpus.txt", LINES)


def run_command(command):
    return CliRunner().invoke(root_command, shlex.split(command), catch_exceptions=False).stdout


def assert_neighbours_share_topics(model):
    for index in range(24):
        assert {int(word[1:]) % 4 for word, _ in model.similar(f"w{index}", n=3)} == {index % 4}


def test_text_is_trained_continued_in_place_and_exported():
    model = w2v.train("corpus.txt", "model.w2v", **OPTIONS)
    assert_neighbours_share_topics(model)
    served_model = w2v.load()
    run_command("train corpus.txt --init model.w2v --epochs 1")
    np.testing.assert_array_equal(served_model.vectors, model.vectors)
    for name in ("v.txt", "v.txt", "v.bin.gz", "v.txt.zst"):
        run_command(f"export {name}")
        np.testing.assert_array_equal(w2v.load(name).vectors, w2v.load().vectors)
    write_lines("pairs.txt", ["w0 w4 9", "w0 w1 1"])
    assert json.loads(run_command("eval pairs.txt --json"))[0]["spearman"] == pytest.approx(1)
    for command in ("similar w0", "analogy w0 w4 w1", "predict w0", "similarity w0 w4", "embed w0", "vocab", "info"):
        assert run_command(command)
    assert run_command("compare model.w2v v.txt")
    assert not [*Path().glob(".*"), *Path("temporary").iterdir()]


def test_interrupted_run_resumes_to_the_same_model():
    options = OPTIONS | {"seed": 1, "checkpoint_every": 0}
    with pytest.raises(AbortTraining):
        w2v.train("corpus.txt", "model.w2v", progress=abort_at_fraction(0.5), **options)
    resumed_model = w2v.train("corpus.txt", "model.w2v", resume=True, **options)
    np.testing.assert_array_equal(resumed_model.vectors, w2v.train("corpus.txt", **options).vectors)
    assert not Path("model.w2v.checkpoint").exists()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_events_are_trained_and_recommended(suffix):
    rows = [(f"u{user}", item, time) for user, line in enumerate(LINES) for time, item in enumerate(line.split())]
    table = pandas.DataFrame(rows, columns=["user", "item", "time"])
    getattr(table, f"to_{suffix}")(f"events.{suffix}", index=False)
    columns = {"group": "user", "item": "item", "time": "time"}
    assert_neighbours_share_topics(w2v.train(f"events.{suffix}", "model.w2v", format="events", **columns, **OPTIONS))
    run_command(f"recommend --groups events.{suffix} -n 2 --repeats -o out.{suffix}")
    assert len(getattr(pandas, f"read_{suffix}")(f"out.{suffix}")) == 2 * len(LINES)


def test_phrases_tuning_and_plots():
    write_lines("cities.txt", [f"a{index} new york b{index}" for index in range(20)])
    assert "a0 new_york b0" in run_command("phrases cities.txt --threshold 1")
    for trial_count in (1, 2):
        assert (
            json.loads(run_command(f"tune corpus.txt --loss ns --trials {trial_count} --json"))["trials"] == trial_count
        )
    run_command("train corpus.txt")
    run_command("plot w0")
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
