"""Finds the vector file in a zip or tar archive."""

from collections.abc import Callable
from pathlib import PurePosixPath

from w2v.errors import W2VError
from w2v.files.content_types import ARCHIVE, detect_content_type, read_header
from w2v.files.input import InputFile
from w2v.files.overwriting import find_containing_file

MAX_LISTED_MEMBERS = 20


def find_member(file: InputFile, holds_vectors: Callable[[str, bytes], bool]) -> InputFile | None:
    """Return the member that `file` names, as in `glove.zip/50d.txt`, or the archive `file`'s only vector file.

    `holds_vectors` tests a member's name and leading bytes. Returns None if no archive is involved. Raises `W2VError`
    if the archive is corrupt, or lacks such a member, or has several.
    """
    assert file.path is not None
    archive_path = find_containing_file(file.path)
    archive_file = file if archive_path == file.path else InputFile.from_literal_path(archive_path)
    if not archive_path.is_file() or detect_content_type("", read_header(archive_file)) is not ARCHIVE:
        return None
    from w2v.files.archives import Archive  # Loads tarfile and zipfile.

    archive, name = Archive(archive_file), PurePosixPath(file.path.relative_to(archive_path).as_posix())
    candidates = [member for member in archive.members if member.size and not member.name.name.startswith(".")]
    if name.parts:
        selected = [member for member in archive.members if member.name == name]
        problem = f"has no member {str(name)!r}"
    else:
        selected = [member for member in candidates if holds_vectors(member.name.name, member.header)]
        problem = f"has {len(selected) or 'no'} vector files"
        selected = selected or candidates[: len(candidates) == 1]
    if len(selected) == 1:
        return archive.open_members(selected)[0]
    names = [str(member.name) for member in selected or candidates]
    listing = ", ".join(map(repr, names[:MAX_LISTED_MEMBERS])) + ", …" * (len(names) > MAX_LISTED_MEMBERS)
    hint = f": name one of {listing}, as in {f'{archive_file}/{names[0]}'!r}" if names else ""
    raise W2VError(f"{archive_file} {problem}{hint}")
