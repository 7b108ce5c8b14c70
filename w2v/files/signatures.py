"""Detects file types by their leading bytes."""

import re
from pathlib import Path

from w2v.files import PathLike

# The 8-byte header length of safetensors, then the start of w2v's metadata.
W2V_SIGNATURE = re.compile(rb'.{8}\{"__metadata__":\{"w2v":', re.DOTALL)
# The non-text byte distinguishes Parquet from a text file that starts with "PAR1".
PARQUET_SIGNATURE = re.compile(rb"PAR1[^ -~\t\r\n]")
MAX_SIGNATURE_BYTES = 64


def is_w2v_file(path: PathLike) -> bool:
    """Return whether `path` is a regular file that starts like a model or checkpoint. It may be truncated."""
    return _matches_signature(path, W2V_SIGNATURE)


def is_parquet_file(path: PathLike) -> bool:
    """Return whether `path` is a regular file that starts like a Parquet file."""
    return _matches_signature(path, PARQUET_SIGNATURE)


def _matches_signature(path: PathLike, signature: re.Pattern[bytes]) -> bool:
    if not Path(path).is_file():  # Reading from a pipe would consume its bytes.
        return False
    with Path(path).open("rb") as file:
        return bool(signature.match(file.read(MAX_SIGNATURE_BYTES)))
