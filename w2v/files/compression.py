"""Compressed streams, on any Python: the module `compression.zstd` is an optional part of its build."""

from functools import cache
from types import ModuleType
from typing import IO, BinaryIO, Literal

from w2v.errors import W2VError


@cache
def _import_xopen() -> ModuleType:
    import compression

    try:
        import compression.zstd
    except ImportError:  # xopen imports it unconditionally, but accepts None.
        vars(compression)["zstd"] = None
        try:
            import xopen
        finally:
            del vars(compression)["zstd"]
    else:
        import xopen
    return xopen


def open_compressed(stream: IO[bytes], mode: Literal["rb", "wb"], format_name: str, display_name: str) -> BinaryIO:
    """Wrap `stream` for reading or writing `format_name`: "gz", "bz2", "xz" or "zst".

    Raises `W2VError`, naming `display_name`, if this Python lacks the format.
    """
    xopen = _import_xopen()
    if format_name == "zst" and not xopen.zstd:
        raise W2VError(
            f"{display_name} needs Zstandard, and this Python was built without it: use gzip, or another build"
        )
    # With threads, xopen returns part of a truncated file and raises no error.
    return xopen.xopen(stream, mode, threads=0, format=format_name)


def get_decompression_errors() -> list[type[Exception]]:
    """Return the errors that corrupt data raises, besides `OSError` and `EOFError`."""
    import lzma
    import zlib

    xopen = _import_xopen()
    zlib_errors = [module.error for module in (zlib, xopen.isal_zlib, xopen.zlib_ng) if module]
    return [lzma.LZMAError, *zlib_errors, *([xopen.zstd.ZstdError] if xopen.zstd else [])]
