"""Resolves a user's `corpus` argument to files, in-memory tables or an iterable."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Protocol

from w2v.corpus.discovery import MARKER_NAME, DiscoveredFile, discover_files, find_auxiliary_files
from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.content_types import TABLE_FILE_NAME
from w2v.files.input import InputFile
from w2v.settings import Settings

MAX_FILE_NAME_LENGTH = 255
PATH_DETECTION_SAMPLE_SIZE = 1000
_PATH_PATTERN = re.compile(r"\S+|.*/.*|.*\.\w{1,8}")


@dataclass(frozen=True)
class FileSource:
    """One or more files, in reading order."""

    files: tuple[InputFile, ...]
    discovered_files: tuple[DiscoveredFile, ...] = ()
    """Those of `files` that were found in a directory or an archive, and that `drop_auxiliary_files` may remove."""


@dataclass(frozen=True)
class TableSource:
    """One or more in-memory tables that implement the Arrow stream protocol."""

    tables: tuple[Any, ...]


@dataclass(frozen=True)
class IterableSource:
    """Strings, token lists or baskets. Readers iterate over `items` only once."""

    items: Iterable[Any]


@dataclass(frozen=True)
class TokenizedLines(Iterator[list[str]]):
    """The token lists `lines`, with the `tokenizer` and `word_rules` that made them, which a model's queries need."""

    lines: Iterator[list[str]]
    tokenizer: str
    word_rules: int

    def __next__(self) -> list[str]:
        return next(self.lines)


class ArrowTable(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


type Source = FileSource | TableSource | IterableSource
type CorpusArgument = (
    PathLike | Iterable[PathLike] | Iterable[Sequence[str]] | ArrowTable | Sequence[ArrowTable] | Source
)


def resolve_source(corpus: CorpusArgument) -> Source:
    """Classify `corpus` and list its directories and archives, without consuming a pipe or an iterable.

    A `Source` is returned unchanged. Raises W2VError if a path is missing, is a w2v model or contains nothing to read,
    or if `corpus` has another type.
    """
    if isinstance(corpus, FileSource | TableSource | IterableSource):
        return corpus
    if isinstance(corpus, str | os.PathLike):
        return _expand_paths([corpus])
    if is_table(corpus):
        return TableSource((corpus,))
    if isinstance(corpus, list | tuple) and corpus:
        if all(map(is_table, corpus)):
            return TableSource(tuple(corpus))
        if _is_path_list(corpus):
            return _expand_paths(corpus, is_list=True)
    if isinstance(corpus, Mapping):  # Iterating it would train on its keys.
        raise W2VError(
            f"the corpus is a mapping: pass its values, or one of them; its keys are {[*islice(corpus, 9)]!r:.200}"
        )
    if not isinstance(corpus, Iterable):
        raise W2VError(
            "a corpus must be a path, a list of paths, a pandas, Polars or Arrow table, "
            f"or an iterable of strings or token lists, not {corpus!r:.60}"
        )
    return IterableSource(corpus)


def drop_auxiliary_files(source: Source, settings: Settings) -> Source:
    """Return `source` without the files of its directories and archives that do not suit `settings`, and log them."""
    if not isinstance(source, FileSource):
        return source
    auxiliary_files = find_auxiliary_files(source.discovered_files, settings)
    return FileSource(tuple(file for file in source.files if not auxiliary_files or file not in auxiliary_files))


def adopt_list_tokenizer(settings: Settings, source: Source) -> Settings:
    """Return `settings` with the tokenizer that best reproduces the token lists of `source`, unless one is explicit."""
    if "tokenizer" in settings.explicit_names:
        return settings
    if isinstance(source, IterableSource) and isinstance(source.items, TokenizedLines):
        return replace(settings, tokenizer=source.items.tokenizer, word_rules=source.items.word_rules)
    return replace(settings, tokenizer="space")


def get_input_files(source: Source | None) -> tuple[InputFile, ...]:
    """Return the files that `source` reads: none, unless it is a `FileSource`."""
    return source.files if isinstance(source, FileSource) else ()


def has_columns(source: Source) -> bool:
    """Return whether `source` is in-memory tables, or has a file that is named like a table."""
    file_names = (file.name for file in get_input_files(source))
    return isinstance(source, TableSource) or any(map(TABLE_FILE_NAME.fullmatch, file_names))


def is_table(value: object) -> bool:
    """Return whether `value` is an in-memory table. A single column, such as a pandas Series, is not."""
    is_column = hasattr(type(value), "dtype") or hasattr(type(value), "chunks")
    return hasattr(value, "__arrow_c_stream__") and not is_column


def _is_path_list(items: Sequence[object]) -> bool:
    """Treat ambiguous strings as paths, so that a mistyped path raises an error instead of being read as text."""
    sample = items[:PATH_DETECTION_SAMPLE_SIZE]
    if any(isinstance(item, os.PathLike) for item in sample):
        return True
    strings = [item for item in sample if isinstance(item, str)]
    if not strings or any("\n" in string for string in strings):
        return False
    return (
        (len(items) == 1 and len(strings[0]) <= MAX_FILE_NAME_LENGTH)
        or all(_PATH_PATTERN.fullmatch(string) or os.path.lexists(string) for string in strings)
        or any(map(os.path.isfile, strings))
    )


def _expand_paths(paths: Sequence[object], *, is_list: bool = False) -> FileSource:
    files: list[InputFile] = []
    discovered_files: list[DiscoveredFile] = []
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise W2VError(f"the list of paths contains a {type(path).__name__}: pass only paths, or only text")
        file = InputFile.from_path(path)
        if len(paths) > 1 and MARKER_NAME.fullmatch(file.name):  # A shell pattern such as `logs/*` matched it.
            continue
        if path != "" and file.path and (contents := discover_files(file)):
            files += (entry.file for entry in contents)
            discovered_files += contents
        elif file.path is None or os.path.lexists(path):
            files.append(file)
        else:
            hint = "; if the list contains the text itself, pass iter() of it" * (is_list and isinstance(path, str))
            raise W2VError(f"no such file or directory {str(path)[:MAX_FILE_NAME_LENGTH]!r}: check the path{hint}")
    return FileSource(tuple(files), tuple(discovered_files))
