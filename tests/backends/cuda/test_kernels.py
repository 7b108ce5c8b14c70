"""The Triton kernels equal their numpy twin, in the interpreter and on a GPU, and compile for each supported GPU."""

from contextlib import closing

import numpy as np
import pytest
from cuda_devices import InterpreterDevice, NumpyDevice, assert_similar_changes, describe_argument
from cuda_tasks import make_task, run_epoch

from w2v.backends.cuda import config, trainer
from w2v.backends.cuda.backend import open_device
from w2v.backends.cuda.compiler import KernelVariant, compile_kernel

pytest.importorskip("triton")
pytestmark = pytest.mark.slow

MAX_SHARED_BYTES = 99 << 10  # Per program, on the supported GPUs that have the least.
CASES = [
    {},
    {"loss": "nce", "dim": 100, "sample": 0.01},
    {"loss": "sampled-softmax", "direction": "ahead", "seed": 1},
    {"arch": "cbow", "dim": 70, "has_weights": True, "seed": 1},
    {"arch": "cbow", "window": 40, "loss": "sampled-softmax"},
    {"arch": "cbow", "direction": "ahead", "subwords": "3-3", "loss": "nce"},
    {"subwords": "2-3", "seed": 1},
    {"format": "baskets", "has_weights": True, "window": 3},
    {"window": 70, "dim": 1, "token_count": 100},
    {"dim": 1000, "token_count": 100, "seed": 1},
    {"lr": 2, "token_count": 100},
]


@pytest.fixture(params=["interpreter", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    with closing(InterpreterDevice() if request.param == "interpreter" else open_device()) as opened:
        yield opened


@pytest.mark.parametrize("options", CASES, ids=str)
def test_epoch_equals_numpy_twin(device, options, monkeypatch):
    if "seed" in options:  # Only rounds define the result of several programs.
        monkeypatch.setattr(config, "MIN_ROUND_COUNT", 3)
    monkeypatch.setattr(trainer, "TOKENS_PER_PROGRAM", 16)  # More programs than one block of their counts holds.
    task, id_stream, initial = make_task(**options)
    (actual, actual_reports), (expected, expected_reports) = (
        run_epoch(each, task, id_stream, initial) for each in (device, NumpyDevice())
    )
    assert abs(expected - initial).max() > 1e-3
    assert_similar_changes(actual, expected, initial)
    assert np.array(actual_reports) == pytest.approx(np.array(expected_reports), rel=0.005)
    assert not actual[:, task.settings.dim :].any()


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"arch": "cbow", "subwords": "3-3"}], ids=str)
def test_seeded_rounds_are_reproducible_with_many_programs(options, monkeypatch):
    monkeypatch.setattr(config, "MIN_ROUND_COUNT", 30)
    task, id_stream, initial = make_task(token_count=300_000, seed=1, **options)
    with closing(open_device()) as device:
        assert config.make_tile_config(task, id_stream, device.multiprocessor_count).program_count > 50
        first, second = (run_epoch(device, task, id_stream, initial) for _ in range(2))
    assert first[0].tobytes() == second[0].tobytes()
    assert first[1] == second[1]


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(
    "options",
    [
        {"dim": 128},
        {"dim": 1000, "arch": "cbow", "subwords": "3-3", "loss": "sampled-softmax", "has_weights": True, "seed": 1},
    ],
    ids=str,
)
def test_kernels_compile_within_shared_memory(options, capability):
    variants = {}

    class RecordingDevice(NumpyDevice):
        def launch(self, name, program_count, *arguments, **constants):
            variants[name] = KernelVariant(name, tuple(map(describe_argument, arguments)), constants, capability)
            super().launch(name, program_count, *arguments, **constants)

    run_epoch(RecordingDevice(), *make_task(token_count=100, **options))
    assert len(variants) == 4 + ("seed" in options)
    for variant in variants.values():
        kernel = compile_kernel(variant)
        assert kernel.cubin.startswith(b"\x7fELF")
        assert kernel.shared_bytes <= MAX_SHARED_BYTES
