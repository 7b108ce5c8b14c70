"""Opens a w2v model or another tool's vector file, detected by content."""

from collections.abc import Collection
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.input import InputFile, copy_to_temporary_file
from w2v.files.signatures import W2V_SIGNATURE, is_w2v_file
from w2v.formats.registry import DEFAULT_FORMAT_NAME, VECTOR_FORMATS, ReadOptions
from w2v.model.embeddings import Embeddings
from w2v.model.serialization import OPTIONAL_TENSORS, load_embeddings
from w2v.settings import Settings
from w2v.settings.validation import parse_count

DETECTION_BYTES = 1 << 18


def open_embeddings(
    path: PathLike,
    *,
    limit: int | None = None,
    encoding: str | None = None,
    unescape: bool = False,
    is_mapped: bool = False,
    matrix_names: Collection[str] | None = None,
) -> Embeddings:
    """Return the embeddings at `path`, which may be a pipe, an archive or a member of one.

    `limit`, `encoding` and `unescape` are as in `w2v.load`. `is_mapped` and `matrix_names` apply to a w2v model, as in
    `load_embeddings`. Raises `W2VError` if the file is missing, corrupt or of an unknown format.
    """
    limit = None if limit is None else parse_count("limit", limit)
    options = ReadOptions(limit, Settings.from_options(encoding=encoding).encoding, unescape, is_mapped, matrix_names)
    file = InputFile.from_path(path)
    if file.origin.is_dir() or file.origin.is_char_device():
        raise W2VError(f"{file} is not a file: give a model, or a vector file, which may be compressed")
    with nullcontext(file) if file.path else copy_to_temporary_file(file) as file:
        assert file.path is not None
        if is_w2v_file(file.path):
            return _read_model(file, options)
        from w2v.formats.members import find_member

        if member := find_member(file, _holds_vectors):
            return _read_vector_file(member, options)
        # A missing file is reported as a missing model.
        return _read_vector_file(file, options) if file.path.exists() else _read_model(file, options)


def make_unknown_format_error(file: InputFile) -> W2VError:
    """Return the error for a `file` that no reader accepts."""
    return W2VError(f"{file} is neither a w2v model nor word2vec, GloVe, fastText, npy, Parquet or Projector vectors")


def _detect_format_name(leading_bytes: bytes) -> str | None:
    formats = reversed(VECTOR_FORMATS.items())
    return next((name for name, entry in formats if entry.matches_header and entry.matches_header(leading_bytes)), None)


def _holds_vectors(name: str, leading_bytes: bytes) -> bool:
    """The text format's own test accepts any text, such as a README."""
    from w2v.files.content_types import MODEL, VECTORS, detect_content_type

    has_signature = _detect_format_name(leading_bytes) not in (None, DEFAULT_FORMAT_NAME)
    return has_signature or detect_content_type(name, leading_bytes) in (MODEL, VECTORS)


def _read_model(file: InputFile, options: ReadOptions) -> Embeddings:
    assert file.path is not None
    is_mapped = options.is_mapped or options.limit is not None  # Only the kept rows need memory.
    embeddings = load_embeddings(file.path, file.display_name, is_mapped=is_mapped, matrix_names=options.matrix_names)
    embeddings = _keep_most_frequent(embeddings, options.limit)
    return embeddings if is_mapped == options.is_mapped else deepcopy(embeddings)


def _read_vector_file(file: InputFile, options: ReadOptions) -> Embeddings:
    with file.open_binary() as stream:
        leading_bytes = stream.read(DETECTION_BYTES)
    if W2V_SIGNATURE.match(leading_bytes):  # Compressed, or a member of an archive.
        with copy_to_temporary_file(replace(file, open_raw=cast(Any, file.open_binary))) as model_file:
            return _read_model(model_file, options)
    if not (format_name := _detect_format_name(leading_bytes)):
        raise make_unknown_format_error(file)
    read_embeddings = VECTOR_FORMATS[format_name].read_embeddings
    assert read_embeddings is not None
    return read_embeddings(file, options)


def _keep_most_frequent(embeddings: Embeddings, limit: int | None) -> Embeddings:
    if limit is None or limit >= len(embeddings.vocabulary):
        return embeddings
    rows = embeddings.vocabulary.get_most_frequent_rows(limit)
    optional_tensors: dict[str, Any] = {
        name: tensor[rows]
        for name, (_, axes) in OPTIONAL_TENSORS.items()
        if axes[0] == "words" and (tensor := getattr(embeddings, name)) is not None
    }
    if embeddings.tree is not None:  # A tree needs all its leaves, so such a model keeps only its input vectors.
        optional_tensors |= dict.fromkeys(["output", "bias", "log_kept", "tree"])
    vocabulary = embeddings.vocabulary.select_rows(rows)
    ranker = embeddings.ranker and embeddings.ranker.select_rows(rows, vocabulary.exact_counts)
    return replace(embeddings, vocabulary=vocabulary, input=embeddings.input[rows], ranker=ranker, **optional_tensors)
