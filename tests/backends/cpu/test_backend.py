import gc
import subprocess
import sys
from pathlib import Path

import pytest
from training_helpers import generate_topic_lines

import w2v
from w2v import W2VError
from w2v.backends import select_backend
from w2v.backends.cpu.backend import CpuBackend
from w2v.backends.cpu.kernels.simd import LANE_COUNT
from w2v.corpus.id_stream import IdStream
from w2v.settings import Settings


def test_cpu_is_default_backend():
    assert isinstance(select_backend(Settings.from_options()), CpuBackend)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [None, 1])
def test_id_stream_is_released_without_garbage_collection(seed):
    def count_id_streams():
        return sum(type(instance) is IdStream for instance in gc.get_objects())

    options = {"dim": 8, "epochs": 1, "threads": 2, "seed": seed}
    w2v.train(generate_topic_lines(), **options)  # Compilation keeps its callers' frames.
    gc.collect()
    gc.disable()
    try:
        expected_count = count_id_streams()
        w2v.train(generate_topic_lines(), **options)
        assert count_id_streams() == expected_count
    finally:
        gc.enable()


def test_matrix_rows_are_zeroed_and_padded_to_simd_vectors():
    matrix = CpuBackend.allocate_matrix(3, LANE_COUNT + 1)
    assert matrix.shape == (3, 2 * LANE_COUNT)
    assert not matrix.any()


def test_matrix_above_memory_limit_is_rejected():
    with pytest.raises(W2VError, match="lower --dim"):
        CpuBackend.allocate_matrix(10**10, 10_000)


def test_memory_check_counts_the_copies_of_a_seeded_run(monkeypatch):
    lines = generate_topic_lines(1000)
    monkeypatch.setattr("w2v.system.get_memory_limit", lambda: 3 * 400 * 4 * 512)  # Three matrices.
    w2v.train(lines, dim=512, epochs=1, threads=8)
    with pytest.raises(W2VError, match=r"copies that --seed makes on 8 threads.*lower --threads"):
        w2v.train(lines, dim=512, epochs=1, threads=8, seed=1)


@pytest.mark.slow
def test_kernels_stay_in_bounds():
    script_path = Path(__file__).parent.parent / "fuzz_training.py"
    result = subprocess.run([sys.executable, script_path, "150"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
