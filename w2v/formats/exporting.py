"""Exports vectors, and optionally a vocabulary file, in any format of the registry."""

import logging
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.input import InputFile
from w2v.files.output import is_stdout, is_stream, open_output, strip_compression_suffix
from w2v.files.overwriting import OutputKind, OverwritePolicy
from w2v.formats.recognition import is_vocabulary_export
from w2v.formats.registry import (
    DEFAULT_FORMAT_NAME,
    EXPORT_FORMAT_NAMES,
    UNSUPPORTED_SUFFIXES,
    VECTOR_FORMATS,
    VECTOR_KINDS,
    VectorFormat,
)
from w2v.formats.selection import Selection
from w2v.model.embeddings import Embeddings
from w2v.settings.validation import parse_choice

logger = logging.getLogger("w2v")


def export_vectors(
    embeddings: Embeddings,
    path: PathLike,
    *,
    format_name: str | None,
    vector_kind: str,
    normalize: bool,
    vocabulary_path: PathLike | None,
    policy: OverwritePolicy,
) -> None:
    """Write the `Selection` given by `vector_kind` and `normalize` to `path`, and its words to `vocabulary_path`.

    Without `format_name`, the suffix of `path` selects the format. Raises `W2VError` for invalid options, a failed
    write, or an output that `policy` protects.
    """
    format_name = parse_choice("format", format_name or _infer_format_name(path), EXPORT_FORMAT_NAMES)
    vector_format = VECTOR_FORMATS[format_name]
    assert vector_format.write_vectors is not None and vector_format.matches_export is not None
    vector_kind = parse_choice("vectors", vector_kind, VECTOR_KINDS)
    selection = Selection(embeddings, vector_kind, normalize, vector_format)
    policy = _protect_word_lists(policy)
    if is_stdout(path) and vector_format.is_binary and sys.stdout.isatty():
        raise W2VError(f"cannot write --format {format_name} to a terminal: give a file, or redirect the output")
    kind = OutputKind(f"a file of vectors in the {format_name} format", vector_format.matches_export)
    vocabulary_kind = _make_vocabulary_kind(vector_format, path, is_path_explicit=vocabulary_path is not None)
    if vocabulary_path is None and vector_format.vocabulary_suffix and not is_stdout(path) and not is_stream(path):
        vocabulary_path = vector_format.get_vocabulary_path(path)
        logger.info(f"Writing the words to {vocabulary_path}, in row order.")
    if vocabulary_path is not None and Path(vocabulary_path).resolve() == Path(path).resolve():
        raise W2VError(f"cannot write both the vectors and the vocabulary to {path}: give --vocab another path")

    with ExitStack() as outputs:  # Neither file is replaced until both have been written.
        vector_file = outputs.enter_context(open_output(path, kind, policy))
        if vocabulary_path is not None:
            entries = zip(selection.escaped_words, selection.counts.tolist(), strict=True)
            text = "".join([vector_format.vocabulary_line.format(word=word, count=count) for word, count in entries])
            outputs.enter_context(open_output(vocabulary_path, vocabulary_kind, policy)).write(text.encode())
        vector_format.write_vectors(vector_file, selection)
    if embeddings.subwords and not vector_format.has_subwords:
        hint = " --format fasttext keeps them." if embeddings.subwords.hash_name == "fasttext" else ""
        logger.warning(f"The n-grams are left out, so the export has no vectors for unseen words.{hint}")


def _protect_word_lists(policy: OverwritePolicy) -> OverwritePolicy:
    """The words of a matrix that was loaded are an input too."""
    word_list_paths = [
        vector_format.get_vocabulary_path(path)
        for path in filter(None, policy.input_paths)
        for vector_format in VECTOR_FORMATS.values()
        if vector_format.vocabulary_suffix and strip_compression_suffix(path).suffix in vector_format.suffixes
    ]
    return replace(policy, input_paths=[*policy.input_paths, *word_list_paths])


def _make_vocabulary_kind(vector_format: VectorFormat, vector_path: PathLike, is_path_explicit: bool) -> OutputKind:
    """Unless the user named the file and it has counts, it must have one line per row of the existing `vector_path`."""
    has_counts = "{count}" in vector_format.vocabulary_line
    if is_path_explicit and has_counts:
        return OutputKind("a list of words and counts", lambda stream: is_vocabulary_export(stream, True, None))

    def matches_vectors(stream: IO[bytes]) -> bool:
        assert vector_format.matches_export is not None
        if not Path(vector_path).is_file():
            return False
        with InputFile.from_literal_path(vector_path).open_binary() as vector_stream:
            return is_vocabulary_export(stream, has_counts, vector_format.matches_export(vector_stream))

    return OutputKind(f"the word list of an earlier {vector_path}", matches_vectors)


def _infer_format_name(path: PathLike) -> str:
    if (suffix := strip_compression_suffix(path).suffix.lower()) in UNSUPPORTED_SUFFIXES:
        raise W2VError(f"export does not write {suffix} files: choose --format from {', '.join(EXPORT_FORMAT_NAMES)}")
    return next((name for name in EXPORT_FORMAT_NAMES if suffix in VECTOR_FORMATS[name].suffixes), DEFAULT_FORMAT_NAME)
