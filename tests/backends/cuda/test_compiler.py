"""The cache of compiled GPU kernels."""

import platformdirs
import pytest

from w2v.backends.cuda import compiler

pytest.importorskip("triton")

VARIANT = compiler.KernelVariant("sample_noise", ("*u32", "i32", "u64", "*i32"), {"BLOCK": 128}, 90)


@pytest.fixture
def compiled_variants(tmp_path, monkeypatch):
    def compile_kernel(variant):
        variants.append(variant)
        return compiler.CompiledKernel(repr(variant).encode(), 70_000)

    variants = []
    monkeypatch.setattr(compiler, "compile_kernel", compile_kernel)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / name)
    return variants


def test_each_variant_is_compiled_once(compiled_variants):
    variants = [VARIANT, VARIANT._replace(capability=80), VARIANT._replace(constants={"BLOCK": 256})]
    for variant in variants * 2:
        assert compiler.load_kernel(variant) == (repr(variant).encode(), 70_000)
    assert compiled_variants == variants


def test_damaged_entry_is_replaced(compiled_variants, tmp_path):
    expected = compiler.load_kernel(VARIANT)
    (path,) = (tmp_path / "w2v" / "cuda").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert compiler.load_kernel(VARIANT) == compiler.load_kernel(VARIANT) == expected
    assert len(compiled_variants) == 2


def test_unwritable_cache_is_a_cache_miss(compiled_variants, tmp_path):
    (tmp_path / "w2v").touch()
    assert compiler.load_kernel(VARIANT) == compiler.load_kernel(VARIANT)
    assert len(compiled_variants) == 2
