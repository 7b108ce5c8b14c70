import logging
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from checkpoint_helpers import (
    BASE_OPTIONS,
    CHECKPOINT_PATH,
    CORPUS_LINES,
    EPOCH_TOKENS,
    assert_equals_uninterrupted_run,
    list_file_names,
    read_tokens_done,
    train_model,
    train_until_fraction,
)
from hypothesis import given
from hypothesis import strategies as st
from training_helpers import (
    generate_topic_lines,
    write_lines,
)

import w2v
from w2v import W2VError
from w2v.corpus.id_stream import DIGEST_RADIX, IdStream
from w2v.model.container import open_container, write_container
from w2v.model.vocabulary import Vocabulary
from w2v.settings.losses import LOSS_SPECS
from w2v.training import checkpoint
from w2v.training.checkpoint import hash_model


@pytest.fixture(autouse=True)
def write_corpus(in_empty_directory):
    write_lines("c.txt", CORPUS_LINES)


@pytest.fixture
def fake_clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(checkpoint, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    return clock


@contextmanager
def limit_file_size(size_bytes):
    """Make writes beyond `size_bytes` fail, as on a full disk."""
    import resource  # Windows lacks it.

    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


VARIANTS = [{"loss": loss} for loss in LOSS_SPECS]
VARIANTS += [{"arch": "cbow"}, {"subwords": "2-3"}, {"holdout": 0.1}, {"format": "baskets"}, {"init": "initial.w2v"}]


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_run_resumed_twice_equals_uninterrupted_run(variant, threads):
    options = variant | {"threads": threads}
    if "format" in variant:
        write_lines("c.txt", [line.replace(" ", ",") for line in CORPUS_LINES])
    if "init" in variant:
        train_model("initial.w2v", generate_topic_lines(500, vocabulary_size=100))
    train_until_fraction(0.1, **options)
    assert read_tokens_done() % EPOCH_TOKENS  # In the middle of an epoch.
    train_until_fraction(0.6, resume=True, **options)
    events = []
    train_model(resume=True, progress=events.append, **options)
    assert events[0].done > 0.6 * events[0].total
    assert not CHECKPOINT_PATH.exists()
    assert_equals_uninterrupted_run(**options)


def test_checkpoint_header_keys_are_stable():
    train_until_fraction()
    with open_container(CHECKPOINT_PATH, "checkpoint") as (header, tensors):
        assert list(tensors) == ["matrix"]
        assert {"settings", "init", "corpus", "state"} <= set(header)
        assert list(header["corpus"]) == ["words", "vocabulary", "digest"]
        assert list(header["state"]) == ["seed", "done", "loss", "weight", "history"]


@pytest.mark.parametrize("threads", [1, 2])
def test_periodic_checkpoints_do_not_change_the_model_and_are_deleted(threads):
    saved_offsets = set()

    def record_offset(_):
        if CHECKPOINT_PATH.exists():
            saved_offsets.add(read_tokens_done())

    train_model(threads=threads, checkpoint_every=0, progress=record_offset)
    assert len(saved_offsets) > 5
    assert list_file_names() == ["c.txt", "m.w2v"]
    assert_equals_uninterrupted_run(threads=threads)


def test_default_interval_grows_with_save_duration(monkeypatch, fake_clock):
    """A round takes 100 s and a save 30 s."""
    save_times = []

    def write_slowly(*arguments):
        save_times.append(fake_clock.seconds)
        fake_clock.seconds += 30
        write_container(*arguments)

    def advance_clock(_):
        fake_clock.seconds += 100

    monkeypatch.setattr(checkpoint, "write_container", write_slowly)
    train_model(epochs=10, threads=2, progress=advance_clock)
    assert save_times[0] == 300
    assert len(save_times) > 1
    assert np.diff(save_times).min() > 30 / 0.02


@pytest.mark.slow
def test_first_interval_grows_with_matrix_size(monkeypatch, fake_clock):
    """A round takes 100 s, and writing the matrix is expected to take 30 s or more."""
    times_with_checkpoint = []
    monkeypatch.setattr(checkpoint, "ASSUMED_WRITE_BYTES_PER_SECOND", 2 * 200 * 16 * 4 / 30)

    def advance_clock(_):
        if CHECKPOINT_PATH.exists():
            times_with_checkpoint.append(fake_clock.seconds)
        fake_clock.seconds += 100

    train_model(epochs=20, threads=2, progress=advance_clock)
    assert times_with_checkpoint[0] > 30 / 0.02


@pytest.mark.parametrize("lane_count", [4, 8, 16])
def test_checkpoint_resumes_with_different_row_padding(lane_count):
    train_until_fraction(dim=18)
    with open_container(CHECKPOINT_PATH, "checkpoint") as (header, tensors):
        assert not tensors["matrix"][:, 18:].any()
        padded_matrix = np.pad(tensors["matrix"][:, :18], ((0, 0), (0, -18 % lane_count)))
        write_container(CHECKPOINT_PATH, "checkpoint", header, {"matrix": padded_matrix})
    train_model(dim=18, resume=True)
    assert_equals_uninterrupted_run(dim=18)


@pytest.mark.slow
def test_resume_reads_corpus_from_standard_input(cli):
    train_until_fraction()
    arguments = [f"--{name}={value}" for name, value in BASE_OPTIONS.items()]
    result = cli.run("train", "-", "-o", "m.w2v", "--resume", *arguments, input=Path("c.txt").read_text())
    assert "Resuming at" in result.stderr
    assert_equals_uninterrupted_run()


@pytest.mark.parametrize(
    ("seed", "initial_threads", "resumed_threads"), [(1, 1, 3), (1, 3, 2), (None, 2, 1), (None, 1, 2)]
)
def test_resume_continues_schedule_with_different_thread_count(seed, initial_threads, resumed_threads):
    train_until_fraction(threads=initial_threads, seed=seed)
    tokens_done, events = read_tokens_done(), []
    model = train_model(threads=resumed_threads, seed=seed, resume=True, progress=events.append)
    assert tokens_done < events[0].done < tokens_done + 10_000
    assert events[-1].done == events[-1].total == 3 * EPOCH_TOKENS
    assert model.history[-1]["loss"] == pytest.approx(train_model(None).history[-1]["loss"], rel=0.1)


@pytest.mark.parametrize(
    ("options", "expected_cause"),
    [
        ({"loss": "nce"}, "--loss was ns and is nce"),
        ({"dim": 8, "seed": None}, "--dim was 16 and is 8, --seed was 1 and is unset"),
        ({"dim": None}, r"--dim was 16 and is \d+"),
        ({"subwords": "3-4"}, "--subwords was unset and is 3-4"),
        ({"corpus": CORPUS_LINES[1:]}, "token count was 36,000 and is 35,988"),
        ({"corpus": CORPUS_LINES[::-1]}, "order differ"),
        ({"corpus": [line.replace("w7 ", "x7 ") for line in CORPUS_LINES]}, "vocabulary size was 200 and is 201"),
        ({"corpus": [line.replace("w", "x") for line in CORPUS_LINES]}, "order differ"),
        ({"corpus": [" ".join(CORPUS_LINES[:2]), *CORPUS_LINES[2:]]}, "order differ"),
    ],
)
def test_resume_rejects_changed_run_and_keeps_checkpoint(options, expected_cause):
    train_until_fraction()
    original_bytes = CHECKPOINT_PATH.read_bytes()
    with pytest.raises(W2VError, match=f"cannot resume: .*{expected_cause}.*--restart"):
        train_model(resume=True, **options)
    assert CHECKPOINT_PATH.read_bytes() == original_bytes


def test_resume_rejects_different_initial_model():
    train_model("a.w2v")
    train_model("b.w2v", seed=2)
    train_until_fraction(init="a.w2v")
    with pytest.raises(W2VError, match="--init model has changed"):
        train_model(resume=True, init="b.w2v")
    with pytest.raises(W2VError, match="started with --init"):
        train_model(resume=True)


@given(st.lists(st.integers(0, 2**32 - 1), max_size=50), st.integers(0, 50))
def test_corpus_digest_is_sum_of_partition_digests(ids, split_index):
    def compute_digest(partition, start_offset=0):
        return IdStream(np.array(partition, np.uint32)).compute_digest(start_offset)

    expected = sum(value * DIGEST_RADIX**exponent for exponent, value in enumerate(ids, 1)) % 2**64
    digest_sum = compute_digest(ids[:split_index]) + compute_digest(ids[split_index:], split_index)
    assert compute_digest(ids) == digest_sum % 2**64 == expected


def test_checkpoint_is_discarded_only_by_restart():
    train_until_fraction()
    with pytest.raises(W2VError, match=r"--resume.*--restart"):
        train_model()
    with pytest.raises(W2VError, match="no words"):
        train_model(corpus=iter([""]), restart=True)
    assert CHECKPOINT_PATH.exists()
    train_model(restart=True, loss="nce")
    assert_equals_uninterrupted_run(loss="nce")


def test_restart_keeps_checkpoint_until_there_is_a_newer_state():
    train_until_fraction()
    original_bytes = CHECKPOINT_PATH.read_bytes()
    with pytest.raises(W2VError, match="diverged"):
        train_model(restart=True, lr=100)
    assert CHECKPOINT_PATH.read_bytes() == original_bytes
    train_until_fraction(0.1, restart=True, loss="nce")
    train_model(resume=True, loss="nce")
    assert_equals_uninterrupted_run(loss="nce")


def test_format_1_run_keeps_its_settings_and_truncated_counts_over_two_interruptions():
    initial = train_model("initial.w2v", min_count=1)
    vocabulary = initial.embeddings.vocabulary
    truncated = replace(initial.embeddings, vocabulary=Vocabulary(vocabulary.packed, vocabulary.counts // 2 * 2))
    train_until_fraction(0.2, init=w2v.Model(truncated), fade=0.5, min_count=40)
    with open_container(CHECKPOINT_PATH, "checkpoint") as (header, tensors):
        header |= {"first_version": 1, "init": hash_model(initial.embeddings)}
        write_container(CHECKPOINT_PATH, "checkpoint", header, tensors)
    train_until_fraction(0.6, init="initial.w2v", fade=0.5, resume=True)
    model = train_model(init="initial.w2v", fade=0.5, resume=True)
    expected_counts = {word: count // 2 + count for word, count in initial.vocab()}
    assert dict(model.vocab()) == {word: count for word, count in expected_counts.items() if count >= 40}


def test_resume_without_checkpoint_trains_from_start(caplog):
    with caplog.at_level(logging.INFO, "w2v"):
        train_model(resume=True)
    assert "from the start" in caplog.text
    assert_equals_uninterrupted_run()
    with pytest.raises(W2VError, match="needs the `output`"):
        train_model(None, resume=True)


@pytest.mark.parametrize("size_bytes", [0, 40, 5000])
def test_error_names_truncated_checkpoint(size_bytes):
    train_until_fraction()
    os.truncate(CHECKPOINT_PATH, size_bytes)
    with pytest.raises(W2VError, match=r"m\.w2v\.checkpoint.*--restart"):
        train_model(resume=True)
    train_model(restart=True)


def test_divergence_overwrites_neither_model_nor_checkpoint():
    train_model()
    train_until_fraction()
    with open_container(CHECKPOINT_PATH, "checkpoint") as (header, tensors):
        write_container(CHECKPOINT_PATH, "checkpoint", header, {"matrix": tensors["matrix"] * np.float32("nan")})
    original_contents = Path("m.w2v").read_bytes(), CHECKPOINT_PATH.read_bytes()
    with pytest.raises(W2VError, match=r"diverged.*--lr"):
        train_model(resume=True, checkpoint_every=0)
    with pytest.raises(W2VError, match=r"diverged.*--lr"):
        train_model("other.w2v", lr=100, checkpoint_every="1h")
    assert original_contents == (Path("m.w2v").read_bytes(), CHECKPOINT_PATH.read_bytes())
    assert list_file_names() == ["c.txt", "m.w2v", CHECKPOINT_PATH.name]


@pytest.mark.parametrize(
    ("output", "expected_cause"),
    [
        ("c.txt", "w2v's own format"),
        ("missing/m.w2v", "cannot write missing/m.w2v"),
        ("c.txt/m.w2v", "cannot write"),
        ("x" * 250, "cannot write"),
        *(
            (path, "regular file")
            for path in (os.devnull, *["/dev/stdout"] * (os.name == "posix"), ".", "new/", "-", "")
        ),
        ("m.w2v.checkpoint", "reserved for checkpoints"),
    ],
)
def test_invalid_output_is_rejected_before_reading(output, expected_cause):
    lines = iter(CORPUS_LINES)
    with pytest.raises(W2VError, match=expected_cause):
        train_model(output, lines)
    assert list(lines) == CORPUS_LINES
    assert list_file_names() == ["c.txt"]


@pytest.mark.posix
def test_insufficient_disk_space_is_reported_before_training():
    train_model(dim=512, epochs=1)
    model_bytes, events = Path("m.w2v").stat().st_size, []
    with limit_file_size(model_bytes - 1), pytest.raises(W2VError, match=r"0\.\d MB.*disk space"):
        train_model(dim=512, epochs=1, progress=events.append)
    assert not events


def test_failed_checkpoint_write_does_not_stop_training(caplog):
    def block_checkpoint_path(progress):
        if progress.done < progress.total / 2:
            CHECKPOINT_PATH.mkdir(exist_ok=True)
        elif CHECKPOINT_PATH.is_dir():
            CHECKPOINT_PATH.rmdir()

    train_model(checkpoint_every=0, progress=block_checkpoint_path)
    assert caplog.text.count("No checkpoint was saved") == 1
    assert_equals_uninterrupted_run()


def test_model_is_saved_to_fallback_when_output_directory_is_deleted(monkeypatch):
    Path("out").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    with pytest.raises(W2VError, match=r"cannot write out/m\.w2v.*was saved to") as error_info:
        train_model("out/m.w2v", callback=lambda _: shutil.rmtree("out", ignore_errors=True))
    (fallback_path,) = Path.cwd().glob("rescued-*.w2v")
    assert str(fallback_path) in str(error_info.value)
    fallback_path.rename("m.w2v")
    assert_equals_uninterrupted_run()


@pytest.mark.slow
@pytest.mark.parametrize(("file_name", "save_count"), [(CHECKPOINT_PATH.name, 3), ("m.w2v", 1)])
def test_sigkill_during_save_leaves_previous_files_intact(file_name, save_count):
    train_model(seed=2)
    previous_bytes = Path("m.w2v").read_bytes()
    program = f"""if True:
        import os, safetensors.numpy, w2v

        save_file, saved_names = safetensors.numpy.save_file, []

        def save_and_kill(tensors, temporary_path, metadata):
            save_file(tensors, temporary_path, metadata)
            saved_names.append(temporary_path.name)
            if saved_names.count({file_name!r}) == {save_count}:
                os.truncate(temporary_path, temporary_path.stat().st_size // 2)
                os.kill(os.getpid(), 9)

        safetensors.numpy.save_file = save_and_kill
        w2v.train("c.txt", "m.w2v", checkpoint_every=0, **{BASE_OPTIONS})
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode in (-9, 9)  # Windows exits with the number.
    assert Path("m.w2v").read_bytes() == previous_bytes
    assert read_tokens_done() > 0
    train_model(resume=True)
    assert list_file_names() == ["c.txt", "m.w2v"]
    assert_equals_uninterrupted_run()
