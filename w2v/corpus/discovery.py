"""Finds the corpus files in directories and archives, and skips the other files there."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.content_types import ARCHIVE, MODEL, TEXT, ContentType, detect_content_type, read_header
from w2v.files.input import InputFile
from w2v.settings import Settings

MAX_LISTED_FILES = 5
MAX_AUXILIARY_SIZE_RATIO = 10  # If tables and markup outweigh the text by more, they are the corpus.

# The bookkeeping of Spark, Hadoop, Delta Lake, Python, macOS and Windows.
MARKER_NAME = re.compile(
    r"_(SUCCESS|(common_|spark_)?metadata|temporary|delta_log|(committed|started)_\w+)|.*_\$folder\$"
    r"|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini"
)
_IGNORED_NAME = re.compile(rf"\.(?!\.$).*|{MARKER_NAME.pattern}")
_DOCUMENTATION_NAME = re.compile(r"(readme|licen[cs]e|copying|citation|changelog)(\.(txt|md|rst|cff))?", re.IGNORECASE)

logger = logging.getLogger("w2v")


class DiscoveredFile(NamedTuple):
    """A file that the user named only through its directory or archive."""

    file: InputFile
    content_type: ContentType
    size: int


def discover_files(file: InputFile) -> list[DiscoveredFile] | None:
    """Return the files in the directory or archive `file` that may hold corpus data, or None if it is neither.

    `file` may also name a member, as in `data.zip/a.txt`. Logs the files that are skipped. Raises W2VError if `file`
    is a w2v model, is unreadable, or contains no such files.
    """
    assert file.path is not None
    skipped: list[tuple[str, ContentType]] = []
    try:
        if file.path.is_dir():
            files = list(_walk_directory(file.path, frozenset(), skipped))
        elif not os.path.lexists(file.path):
            return _list_named_members(file.path)
        elif (content_type := detect_content_type(file.name, read_header(file))) is ARCHIVE:
            files = _list_archive(file, PurePosixPath(), skipped)
        elif content_type is MODEL:
            raise W2VError(f"{file} is a w2v model, not a corpus: to continue training it, pass it as --init")
        else:
            return None
    except OSError as error:
        raise W2VError(f"cannot read {error.filename}: {error.strerror}") from error
    if not files:
        details = f", only {_format_files(skipped)}" if skipped else ""
        raise W2VError(f"{file} contains no files to read{details}: check the path")
    _log_skipped_files([entry for entry in skipped if entry[1] is not MODEL])
    return files


def find_auxiliary_files(discovered_files: Sequence[DiscoveredFile], settings: Settings) -> set[InputFile]:
    """Return and log those of `discovered_files` that accompany the corpus, given the format of `settings`.

    Tables and markup accompany text, and markup and documentation accompany tables. If they are all there is, or most
    of it, none is returned, so that the reader explains what to do with them.
    """
    documentation = [entry for entry in discovered_files if _DOCUMENTATION_NAME.fullmatch(entry.file.name)]
    if not (settings.input_traits.has_items or settings.column):
        auxiliaries = [entry for entry in discovered_files if entry.content_type is not TEXT]
    else:
        auxiliaries = [entry for entry in discovered_files if entry.content_type.category == "markup"]
        auxiliaries += [entry._replace(content_type=ContentType("text", "documentation")) for entry in documentation]
    if not auxiliaries:
        return set()
    auxiliary_files = {entry.file for entry in auxiliaries}
    excluded_files = auxiliary_files.union(entry.file for entry in documentation)
    corpus_size = sum(entry.size for entry in discovered_files if entry.file not in excluded_files)
    auxiliary_size = sum(entry.size for entry in auxiliaries if entry.content_type.category != "text")
    if not corpus_size or auxiliary_size > MAX_AUXILIARY_SIZE_RATIO * corpus_size:
        return set()
    _log_skipped_files([(str(entry.file), entry.content_type) for entry in auxiliaries])
    return auxiliary_files


def _walk_directory(
    directory: Path, ancestors: frozenset[Path], skipped: list[tuple[str, ContentType]]
) -> Iterator[DiscoveredFile]:
    """Yield the files under `directory` in name order, and add those that cannot be a corpus to `skipped`."""
    if (real_path := directory.resolve()) in ancestors:  # A symbolic link cycle.
        return
    for entry in sorted(os.scandir(directory), key=lambda entry: os.path.normcase(entry.name)):
        if _IGNORED_NAME.fullmatch(entry.name):
            continue
        path = directory / entry.name
        if entry.is_dir():
            yield from _walk_directory(path, ancestors | {real_path}, skipped)
        elif not entry.is_file():  # Reading a pipe's header would consume it.
            yield DiscoveredFile(InputFile.from_literal_path(path), TEXT, 0)
        elif header := read_header(file := InputFile.from_regular_file(path)):
            content_type = detect_content_type(entry.name, header, path)
            if content_type is ARCHIVE:
                yield from _list_archive(file, PurePosixPath(), skipped)
            elif content_type.category in ("binary", "output"):
                skipped.append((str(file), content_type))
            else:
                file = InputFile.from_regular_file(path, is_known_text=content_type is TEXT)
                yield DiscoveredFile(file, content_type, entry.stat().st_size)


def _list_archive(
    file: InputFile, prefix: PurePosixPath, skipped: list[tuple[str, ContentType]]
) -> list[DiscoveredFile]:
    """Like `_walk_directory`, for the members of the archive `file` at or under `prefix`."""
    from w2v.files.archives import Archive  # Loads tarfile and zipfile.

    archive, selected = Archive(file), {}
    for member in archive.members:
        is_included = not prefix.parts or member.name.is_relative_to(prefix)
        if is_included and member.header and not any(map(_IGNORED_NAME.fullmatch, member.name.parts)):
            display_name, content_type = f"{file}/{member.name}", detect_content_type(member.name.name, member.header)
            if content_type.category in ("archive", "binary", "output") and member.name != prefix:
                skipped.append((display_name, content_type))
            else:
                selected[display_name] = (member, content_type)
    if prefix.parts and not selected:
        names = _join_names([repr(str(member.name)) for member in archive.members], 20)
        raise W2VError(f"{file} has nothing to read at {str(prefix)!r}: its members are {names}")
    files = archive.open_members(member for member, _ in selected.values())
    return [DiscoveredFile(file, selected[str(file)][1], selected[str(file)][0].size) for file in files]


def _list_named_members(path: PathLike) -> list[DiscoveredFile] | None:
    from w2v.files.archives import split_member_path

    if not (parts := split_member_path(path)):
        return None
    file, skipped = InputFile.from_literal_path(parts[0]), list[tuple[str, ContentType]]()
    if detect_content_type("", read_header(file)) is not ARCHIVE:
        return None
    files = _list_archive(file, parts[1], skipped)
    _log_skipped_files(skipped)
    return files


def _join_names(names: Sequence[str], max_count: int) -> str:
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count:,} more" if len(names) > max_count else "")


def _format_files(files: Iterable[tuple[str, ContentType]]) -> str:
    return _join_names([f"{name!r} ({content_type.description})" for name, content_type in files], MAX_LISTED_FILES)


def _log_skipped_files(files: Sequence[tuple[str, ContentType]]) -> None:
    if files:
        logger.warning(f"Skipped {_format_files(files)}.")
