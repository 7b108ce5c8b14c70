import re
from importlib.util import find_spec

import pytest
from cuda_devices import VerifyingDevice, get_missing_gpu_reason

from w2v.backends.cuda import backend as cuda_backend

# The `w2v.train` options that select each back end. Ray runs the CPU's kernels and starts a cluster for every run, so
# its own tests instead check that its seeded models equal the CPU's.
BACKEND_OPTIONS = [
    pytest.param({"threads": 2}, id="cpu"),
    pytest.param({"device": "cuda"}, id="cuda", marks=pytest.mark.gpu),
    pytest.param({"device": "cuda", "threads": 1}, id="cuda-interpreter", marks=pytest.mark.slow),
]
UNSUPPORTED_ON_CUDA = re.compile(r"\bhs\b|(?<!sampled-)softmax")
# Without a GPU a model takes seconds, so these cases are left out. They repeat a loss or a setting of another case.
EXCLUDED_FROM_INTERPRETER = [
    r"core_count|more_threads",  # The first needs a subprocess, which would open a real GPU.
    r"any_noise.*-[01]\]|log_noise|calibrated_with_extreme(?!.*line_length)",
    r"-(ns-cbow|nce-skipgram|sampled-softmax-skipgram|nce-cbow-3-4|sampled-softmax-cbow(?!-3-4))\b",
    r"stable_with_extreme.*('ns'|subwords)",
]


def pytest_collection_modifyitems(items):
    def is_excluded(name):
        if "[cuda-interpreter" in name and re.search("|".join(EXCLUDED_FROM_INTERPRETER), name):
            return True
        return "[cuda" in name and UNSUPPORTED_ON_CUDA.search(name)

    items[:] = [item for item in items if not ("backend_options" in item.fixturenames and is_excluded(item.name))]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := get_missing_gpu_reason()):
        pytest.skip(reason)


@pytest.fixture(params=BACKEND_OPTIONS)
def backend_options(request, monkeypatch):
    """Run a test once per back end."""
    if request.param.get("device") == "cuda" and not request.node.get_closest_marker("gpu"):
        if not find_spec("triton"):
            pytest.skip("needs the 'gpu' extra")
        monkeypatch.setattr(cuda_backend, "open_device", VerifyingDevice)
    return request.param
