"""The file format shared by models and checkpoints: safetensors, with a JSON header under the metadata key "w2v"."""

import json
import math
import mmap
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.output import write_atomically
from w2v.files.overwriting import DEFAULT_POLICY, OutputKind, OverwritePolicy
from w2v.files.signatures import MAX_SIGNATURE_BYTES, W2V_SIGNATURE, is_w2v_file
from w2v.settings import SETTING_FIELDS
from w2v.system import read_at, require_memory

type Tensors = dict[str, NDArray[Any]]

FORMAT_VERSION = 2
NUMPY_DTYPES = {"F32": "<f4", "F64": "<f8", "I32": "<i4", "I64": "<i8", "U8": "u1", "BOOL": "?"}
SMALL_TENSOR_BYTES = 8 << 20  # Reading and verifying this much takes a few milliseconds.


class NewerFormatError(Exception):
    """An intact file uses a feature that this release lacks. `open_container` converts it to a `W2VError`."""


def _is_container_without(stream: IO[bytes], other_kind: bytes) -> bool:
    """A file that is truncated before its kind counts as either kind."""
    leading_bytes = stream.read(2 * MAX_SIGNATURE_BYTES)
    return bool(W2V_SIGNATURE.match(leading_bytes)) and rb'"kind\": \"' + other_kind not in leading_bytes


OUTPUT_KINDS = {
    "model": OutputKind("a w2v model", lambda stream: _is_container_without(stream, b"checkpoint")),
    "checkpoint": OutputKind("a w2v checkpoint", lambda stream: _is_container_without(stream, b"model")),
}


def write_container(
    path: PathLike,
    kind: str,
    header: Mapping[str, Any],
    tensors: Mapping[str, NDArray[Any]],
    policy: OverwritePolicy = DEFAULT_POLICY,
) -> None:
    """Write `header` and `tensors` atomically to `path`, as a `kind` of "model" or "checkpoint".

    Raises `W2VError` if `policy` forbids replacing `path`, or if the write fails.
    """
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    policy.check(path, OUTPUT_KINDS[kind])
    # safetensors silently saves the wrong values from a strided view.
    contiguous_tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    checksums = {name: xxh3_64_hexdigest(tensor.data) for name, tensor in contiguous_tensors.items()}
    full_header = {"version": FORMAT_VERSION, "kind": kind, **header, "checksums": checksums}
    metadata = {"w2v": json.dumps(full_header | {"header_checksum": _hash_header(full_header)})}
    with write_atomically(path) as temporary_path:
        try:
            save_file(contiguous_tensors, temporary_path, metadata)
        except SafetensorError as error:
            raise W2VError(f"cannot write {path}: {error}") from error


@contextmanager
def open_container(
    path: PathLike,
    kind: str,
    display_name: str | None = None,
    *,
    is_mapped: bool = True,
    verified_names: Collection[str] | None = None,
) -> Iterator[tuple[dict[str, Any], Tensors]]:
    """Yield the header and the read-only tensors at `path`. Messages name it `display_name`, if given.

    Those in `verified_names` (by default all) are verified against their checksums and, unless `is_mapped`, read into
    memory, where later writes to the file cannot affect them. Small ones always are. The others are memory-mapped.

    Raises `W2VError` if the file is missing, corrupt, from a newer release or not of this `kind`. A value, lookup or
    type error in the `with` block is also reported as corruption, so the caller can validate the contents there.
    """
    name = display_name or path
    if not Path(path).exists():
        raise W2VError(f"there is no {kind} at {name}: check the path, or create one with `w2v train`")
    if not is_w2v_file(path):
        raise W2VError(f"{name} is not a w2v {kind}")
    try:
        # safetensors' own reader copies every tensor and reopens the path, which another process may have replaced.
        with Path(path).open("rb") as file:
            entries = _read_entries(file)
            header = _parse_header(entries.pop("__metadata__")["w2v"])
            if header["kind"] != kind:
                raise W2VError(f"{name} is a {header['kind']}, not a {kind}")
            checksums = header.pop("checksums", {})
            if missing_names := checksums.keys() - entries.keys():
                raise ValueError(f"tensor {min(missing_names)!r} is missing")
            if not is_mapped and verified_names is None:
                require_memory(os.fstat(file.fileno()).st_size, f"loading {name}", "pass mmap=True to w2v.load")
            tensors = {}
            for tensor_name, (dtype, shape, offset) in _locate_tensors(file, entries).items():
                is_small = dtype.itemsize * math.prod(shape) <= SMALL_TENSOR_BYTES
                is_verified = is_small or verified_names is None or tensor_name in verified_names
                load_tensor = _read_tensor if is_small or (is_verified and not is_mapped) else _map_tensor
                tensors[tensor_name] = load_tensor(file, dtype, shape, offset)
                if is_verified:
                    _verify_tensor(tensor_name, tensors[tensor_name], checksums.get(tensor_name))
        yield header, tensors
    except NewerFormatError as error:
        raise W2VError(f"{name} was written by a newer w2v ({error}): upgrade w2v") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise W2VError(f"{name} is truncated or corrupt ({error}): restore it from a backup, or train again") from error


def check_known_names(description: str, names: Collection[str], known_names: Collection[str]) -> None:
    """Raise `NewerFormatError` if one of `names`, each a `description` such as "tensor", is not in `known_names`."""
    for name in names:
        if name not in known_names:
            raise NewerFormatError(f"it has the {description} {name!r}")


def _hash_header(header: Mapping[str, Any]) -> str:
    return xxh3_64_hexdigest(json.dumps(header).encode())


def _read_entries(file: BinaryIO) -> dict[str, Any]:
    """Return the safetensors header, and leave `file` at the start of the tensor data."""
    header_bytes = int.from_bytes(file.read(8), "little")
    if header_bytes > os.fstat(file.fileno()).st_size - 8:
        raise ValueError("the header extends past the end of the file")
    return json.loads(file.read(header_bytes))


def _parse_header(text: str) -> dict[str, Any]:
    header = json.loads(text)
    if header["version"] > FORMAT_VERSION:
        raise NewerFormatError(f"format {header['version']}")
    has_checksums = header["version"] > 1 or "checksums" in header
    if has_checksums and header.pop("header_checksum") != _hash_header(header):
        raise ValueError("the header does not match its checksum")
    check_known_names("setting", header.get("settings") or (), SETTING_FIELDS)
    return header


def _locate_tensors(file: BinaryIO, entries: Mapping[str, Any]) -> dict[str, tuple[np.dtype[Any], list[int], int]]:
    """Return each tensor's dtype, shape and offset in `file`. The tensors must fill the rest of it exactly."""
    data_offset, data_bytes, locations = file.tell(), 0, {}
    for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
        dtype, start = np.dtype(NUMPY_DTYPES[entry["dtype"]]), data_bytes
        data_bytes += dtype.itemsize * math.prod(entry["shape"])
        if entry["data_offsets"] != [start, data_bytes]:
            raise ValueError(f"the offsets of tensor {name!r} do not match its shape")
        locations[name] = dtype, entry["shape"], data_offset + start
    if (file_bytes := os.fstat(file.fileno()).st_size) != data_offset + data_bytes:
        raise ValueError(f"it has {file_bytes:,} bytes, and its header describes {data_offset + data_bytes:,}")
    return locations


def _read_tensor(file: BinaryIO, dtype: np.dtype[Any], shape: list[int], offset: int) -> NDArray[Any]:
    tensor = np.empty(shape, dtype)
    read_at(file, tensor.data, offset)  # On Windows, mapping another tensor moves the file offset under the buffer.
    tensor.flags.writeable = False
    return tensor


def _map_tensor(file: BinaryIO, dtype: np.dtype[Any], shape: list[int], offset: int) -> NDArray[Any]:
    return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), offset)


def _verify_tensor(name: str, tensor: NDArray[Any], checksum: str | None) -> None:
    if checksum is not None:
        if xxh3_64_hexdigest(tensor.data) != checksum:
            raise ValueError(f"tensor {name!r} does not match its checksum")
    # Format 1 has no checksums, but training never stores a non-finite vector.
    elif tensor.ndim == 2 and not np.isfinite([tensor.min(initial=0), tensor.max(initial=0)]).all():
        raise ValueError(f"tensor {name!r} has a value that is not finite")
