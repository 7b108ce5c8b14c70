"""Compiles the Triton kernels, and caches the machine code so that later runs do not import Triton.

Triton's own launcher is not used, because it needs a C compiler and Python's headers at run time.
"""

import hashlib
import logging
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import platformdirs

from w2v.errors import W2VError
from w2v.files.output import write_atomically

WARP_COUNT = 4  # Per program: one warp group, which Hopper's tensor-core instructions need.

type Constants = Mapping[str, int]


class KernelVariant(NamedTuple):
    """Everything that selects one compilation of a function in `kernels`."""

    name: str
    argument_types: tuple[str, ...]
    """Triton's name for the type of each run-time argument, such as "*fp32"."""
    constants: Constants
    capability: int
    """The GPU's compute capability, such as 90."""


class CompiledKernel(NamedTuple):
    """A kernel's machine code, and the dynamic shared memory that each program needs."""

    cubin: bytes
    shared_bytes: int


def compile_kernel(variant: KernelVariant) -> CompiledKernel:
    """Compile `variant`, which needs no GPU. Pointer arguments must be aligned to 16 bytes."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from w2v.backends.cuda import kernels

    function, types = getattr(kernels, variant.name), variant.argument_types
    signature = dict(zip(function.arg_names, [*types, *["constexpr"] * len(variant.constants)], strict=True))
    alignments = {(index,): [["tt.divisibility", 16]] for index, name in enumerate(types) if name.startswith("*")}
    # One stage: a pipelined loop would load rows before the previous step has updated them.
    options = {"num_warps": WARP_COUNT, "num_stages": 1, "enable_fp_fusion": True}
    source = ASTSource(function, signature, dict(variant.constants), alignments)
    compiled = triton.compile(source, GPUTarget("cuda", variant.capability, 32), options)
    return CompiledKernel(compiled.asm["cubin"], compiled.metadata.shared)


def load_kernel(variant: KernelVariant) -> CompiledKernel:
    """Return `variant` from the cache, or compile and cache it. Any failure of the cache is a cache miss."""
    key = hashlib.sha256(_compute_source_digest() + repr(variant).encode()).hexdigest()[:32]
    with suppress(OSError, RuntimeError, zlib.error):  # zlib verifies a checksum.
        data = zlib.decompress(_get_cache_path(key).read_bytes())
        return CompiledKernel(data[4:], int.from_bytes(data[:4]))
    _log_compilation()
    kernel = compile_kernel(variant)
    with suppress(OSError, RuntimeError, W2VError):
        path = _get_cache_path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            Path(temporary_path).write_bytes(zlib.compress(kernel.shared_bytes.to_bytes(4) + kernel.cubin))
    return kernel


def _get_cache_path(key: str) -> Path:
    return platformdirs.user_cache_path("w2v") / "cuda" / key


@cache
def _compute_source_digest() -> bytes:
    sources = (Path(__file__).with_name(name).read_bytes() for name in ("kernels.py", "compiler.py"))
    return hashlib.sha256(b"".join(sources) + version("triton").encode()).digest()


@cache
def _log_compilation() -> None:
    logging.getLogger("w2v").info("Compiling for this GPU. This takes several seconds; the result is cached.")
