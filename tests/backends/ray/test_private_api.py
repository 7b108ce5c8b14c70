"""Detects a Ray release that renames a private attribute, or stops using it. No test here starts Ray."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import w2v
from w2v.backends.ray import private_api

ray = pytest.importorskip("ray", reason="Ray has no build for this Python")


@pytest.mark.parametrize(
    ("target", "consumer_module"),
    [
        (private_api.CLUSTER_MODE_FLAG, "ray._private.services"),
        (private_api.PROCESS_FACTORY, "ray._private.services"),
        (private_api.API_SERVER_STARTER, "ray._private.node"),
        (private_api.WORKER_LOGS_FLAG, "ray._private.worker"),
        (private_api.UV_RUNTIME_ENV_FLAG, "ray._private.worker"),
    ],
)
def test_patch_target_exists_and_is_used(target, consumer_module):
    owner_name, _, attribute = target.rpartition(".")
    assert hasattr(pkgutil.resolve_name(owner_name), attribute)
    source = inspect.getsource(pkgutil.resolve_name(consumer_module))
    assert re.search(rf"(?<!def )(?<!class )(?<!global )\b{attribute}\b(?! = )", source)


def test_environment_can_be_reloaded():
    private_api.reload_environment()


def test_init_accepts_a_temp_directory():
    assert '"_temp_dir"' in inspect.getsource(ray.init)


def test_no_other_module_uses_private_attributes():
    pattern = re.compile(r"\bray\._|\b_raylet\b|\b_temp_dir\b")
    paths = Path(w2v.__file__).parent.rglob("*.py")
    assert [path.name for path in paths if pattern.search(path.read_text("utf-8"))] == ["private_api.py"]
