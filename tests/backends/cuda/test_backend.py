"""`device="cuda"` through the public interface: errors, checkpoints, items and tuning."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cuda_devices import NumpyDevice
from training_helpers import (
    AbortTraining,
    abort_at_fraction,
    enable_interrupt_signals,
    generate_topic_lines,
    write_lines,
)

import w2v
from w2v.backends.cuda import backend

OPTIONS = {"dim": 20, "sample": 0, "epochs": 4}


@pytest.fixture(params=["twin", pytest.param("gpu", marks=pytest.mark.gpu)])
def any_device(request, monkeypatch):
    if request.param == "twin":
        monkeypatch.setattr(backend, "open_device", NumpyDevice)


@pytest.fixture
def corpus():
    return write_lines("corpus.txt", generate_topic_lines(2000, vocabulary_size=60, topic_count=6))


def generate_unread_corpus():
    pytest.fail("the corpus was read")
    yield


def assert_topics_learned(model):
    for topic in range(6):
        assert {int(neighbour.word[1:]) % 6 for neighbour in model.similar(f"w{topic}", n=5)} == {topic}


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"loss": "hs"}, "sampled noise"), ({"loss": "softmax"}, "sampled noise"), ({"ray": "local"}, "CPUs only")],
    ids=str,
)
def test_unsupported_settings_are_rejected_before_reading(options, cause):
    with pytest.raises(w2v.W2VError, match=cause):
        w2v.train(generate_unread_corpus(), device="cuda", **options)


@pytest.mark.parametrize("module", ["triton", "cuda.bindings.driver"])
def test_missing_extra_is_named(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(w2v.W2VError, match="'gpu' extra"):
        w2v.train(generate_unread_corpus(), device="cuda")


@pytest.mark.parametrize(
    ("driver_version", "status", "capability", "cause"),
    [
        (12_040, "SUCCESS", 9, r"supports CUDA 12\.4"),
        (13_000, "ERROR_NO_DEVICE", 9, r"no usable GPU \(CUDA_ERROR_NO_DEVICE"),
        (13_000, "SUCCESS", 7, r"compute capability 7\.7"),
    ],
)
def test_unusable_driver_or_gpu_is_named(driver_version, status, capability, cause, monkeypatch):
    pytest.importorskip("triton")
    driver = pytest.importorskip("cuda.bindings.driver")
    monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: (0, driver_version))
    monkeypatch.setattr(driver, "cuInit", lambda flags: (getattr(driver.CUresult, f"CUDA_{status}"),))
    monkeypatch.setattr(driver, "cuDeviceGet", lambda index: (0, index))
    monkeypatch.setattr(driver, "cuDeviceGetAttribute", lambda attribute, handle: (0, capability))
    with pytest.raises(w2v.W2VError, match=cause):
        w2v.train(generate_unread_corpus(), device="cuda")


@pytest.mark.slow
def test_command_without_a_gpu_prints_one_line(cli, corpus, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "--device cuda found no" in cli.run_failing("train", corpus, "--device", "cuda")


@pytest.mark.parametrize(("seed", "matrix_count"), [(None, 1), (1, 2)])
def test_matrix_that_does_not_fit_reports_required_and_free_bytes(corpus, seed, matrix_count, monkeypatch):
    monkeypatch.setattr(backend, "open_device", NumpyDevice)
    monkeypatch.setattr(NumpyDevice, "free_bytes", 1_000_000)
    required_bytes = backend.JOB_BUFFER_BYTES + matrix_count * 120 * 32 * 4
    with pytest.raises(w2v.W2VError, match=f"need {required_bytes:,} bytes of GPU memory, and 1,000,000 are free"):
        w2v.train(corpus, device="cuda", seed=seed, **OPTIONS)


@pytest.mark.slow
def test_cpu_training_imports_no_gpu_library(corpus):
    code = f"import sys, w2v; w2v.train({corpus!r}); print([name for name in sys.modules if name.startswith(PREFIXES)])"
    prefixes = "PREFIXES = 'triton', 'cuda', 'w2v.backends.cuda'\n"
    assert subprocess.check_output([sys.executable, "-c", prefixes + code], text=True).strip() == "[]"


@pytest.mark.slow
@pytest.mark.parametrize(("first_device", "second_device"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_checkpoint_resumes_on_the_other_device(any_device, corpus, first_device, second_device):
    with pytest.raises(AbortTraining):
        w2v.train(corpus, "m.w2v", device=first_device, progress=abort_at_fraction(0.55), **OPTIONS)
    reports = []
    model = w2v.train(corpus, "m.w2v", device=second_device, resume=True, progress=reports.append, **OPTIONS)
    assert reports[0].done > 0.55 * reports[0].total
    assert reports[0].loss < model.history[0]["loss"]
    assert [metrics["epoch"] for metrics in model.history] == [1, 2, 3, 4]
    assert_topics_learned(model)


@pytest.mark.slow
def test_interrupted_seeded_run_resumes_to_the_same_bytes(any_device, corpus):
    def interrupt(progress):
        if progress.done > 0.3 * progress.total and not interrupted:
            interrupted.append(progress)
            signal.raise_signal(signal.SIGINT)

    interrupted, options = [], OPTIONS | {"device": "cuda", "seed": 1}
    with enable_interrupt_signals(), pytest.raises(KeyboardInterrupt):
        w2v.train(corpus, "resumed.w2v", progress=interrupt, **options)
    w2v.train(corpus, "resumed.w2v", resume=True, **options)
    w2v.train(corpus, "whole.w2v", **options)
    assert Path("resumed.w2v").read_bytes() == Path("whole.w2v").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"format": "baskets"},
        {"format": "events", "group": "user", "item": "item", "time": "time", "weight": "rating", "holdout": 0.1},
    ],
    ids=lambda options: options["format"],
)
def test_items_are_learned(any_device, options):
    baskets = [line.split() for line in generate_topic_lines(2000, vocabulary_size=60, topic_count=6)]
    ratings = np.random.default_rng(0).integers(1, 6, 12)
    events = [
        f"{user},{item},{time},{ratings[time]}" for user, items in enumerate(baskets) for time, item in enumerate(items)
    ]
    write_lines("log.csv", ["user,item,time,rating", *events] if "group" in options else map(",".join, baskets))
    assert_topics_learned(w2v.train("log.csv", device="cuda", lr=0.025, loss="ns", **OPTIONS | options))


@pytest.mark.slow
def test_tune_trains_on_the_device(any_device, corpus, monkeypatch):
    pytest.importorskip("optuna")
    trainers, create_trainer = [], backend.CudaBackend.create_trainer
    monkeypatch.setattr(
        backend.CudaBackend, "create_trainer", lambda *arguments: trainers.append(1) or create_trainer(*arguments)
    )
    result = w2v.tune(corpus, device="cuda", trials=2, dim=20, epochs=1, sample=0, window=3)
    assert len(trainers) >= result.trials == 2
    assert result.options["device"] == "cuda"
