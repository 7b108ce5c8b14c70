import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from w2v.backends.cpu.kernels.simd import LANE_COUNT, load_vector, simd_exp, simd_log, store_vector


def test_exp_and_log_match_numpy_and_propagate_nan():
    @numba.njit
    def compute_exp_and_log(values, exponentials, logarithms):
        for index in range(0, len(values), LANE_COUNT):
            store_vector(exponentials, index, simd_exp(load_vector(values, index)))
            store_vector(logarithms, index, simd_log(load_vector(exponentials, index)))

    values = np.append(np.linspace(-40, 40, 1023), np.nan).astype(np.float32)
    exponentials, logarithms = np.empty((2, 1024), np.float32)
    compute_exp_and_log(values, exponentials, logarithms)
    assert exponentials[:-1] == pytest.approx(np.exp(values[:-1]), rel=1.2e-4, abs=0)
    assert logarithms[:-1] == pytest.approx(np.log(exponentials[:-1]), abs=3e-5)
    assert np.isnan(exponentials[-1])


@pytest.mark.slow
def test_kernel_tests_pass_with_other_lane_count():
    # w2v sees the feature enabled and LLVM sees it disabled, so 16 lanes are built from narrower registers.
    features = "" if LANE_COUNT == 16 else "+avx512f,-avx512f"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    names = ["test_simd.py", "test_train_block.py", "test_train_batch.py", "test_merge.py", "test_noise_sampling.py"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not other_lane_count"]
    command += [Path(__file__).with_name(name) for name in names]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
