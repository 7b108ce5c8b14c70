"""Pythons and environments that lack a feature."""

import gzip
import os
from compression import zstd
from pathlib import Path

import pytest
from model_factory import make_random_model

pytestmark = pytest.mark.slow


def test_python_without_zstd_fails_only_on_zstandard_files(cli):
    code = "import sys; sys.modules['_zstd'] = None; from w2v.cli import main; main()"
    cli.command_prefix = (cli.command_prefix[0], "-c", code)
    make_random_model(5).save("model.w2v")
    cli("export", "vectors.txt.gz")
    assert cli("export", "-m", "vectors.txt.gz") == cli("export")
    Path("vectors.zst").write_bytes(zstd.compress(b"a 1.0\n"))
    assert "built without it" in cli.run_failing("vocab", "-m", "vectors.zst")
    assert "built without it" in cli.run_failing("export", "vectors.txt.zst")
    Path("truncated.gz").write_bytes(gzip.compress(b"a 1.0\n")[:-9])
    assert "truncated" in cli.run_failing("vocab", "-m", "truncated.gz")


def test_disabled_jit_is_named_and_does_not_affect_queries(cli):
    make_random_model(5).save("model.w2v")
    Path("corpus.txt").write_text("a b c\n" * 9)
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert "NUMBA_DISABLE_JIT is set" in cli.run_failing("train", "corpus.txt", env=environment)
    assert cli("similar", "w1", env=environment) == cli("similar", "w1")


def test_output_is_utf8_whatever_the_code_page(cli):
    make_random_model(["вода", "水"]).save("model.w2v")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert cli("vocab", env=environment).split()[::2] == ["вода", "水"]
    assert "'водa' is not in the model" in cli.run_failing("similar", "водa", env=environment)
