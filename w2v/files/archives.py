"""Lists the members of tar and zip archives, and streams them as `InputFile`s without extracting them to disk."""

import io
import posixpath
import tarfile
import weakref
import zipfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Self

from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.content_types import read_header
from w2v.files.input import InputFile, translate_read_errors
from w2v.files.overwriting import find_containing_file

MAX_REORDERED_BYTES = 256 << 20  # A compressed tar archive has no random access, so reordering takes this much memory.


class Member(NamedTuple):
    """A regular file in an archive."""

    name: PurePosixPath
    size: int
    header: bytes
    """See `read_header`."""
    info: Any
    """Its `TarInfo` or `ZipInfo`."""


class _StrictTarInfo(tarfile.TarInfo):
    """`tarfile` takes a missing or damaged header for the end of the archive, which would lose the other members."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from None


class _MemberStream(io.BufferedReader):
    """Reads `stream`, and calls `on_close` when it is closed."""

    def __init__(self, stream: Any, on_close: Callable[[], object]) -> None:
        super().__init__(stream)
        self._on_close = on_close

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._on_close()


class Archive:
    """The zip or tar archive `file`, which must have a `path` and may be compressed.

    `members` lists its regular files in name order. Raises W2VError if it is unreadable, truncated or corrupt.
    """

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)
        self._reader: Any = None
        self._contents: dict[Any, bytes] = {}
        self._is_sequential = False
        try:
            with translate_read_errors(file):
                members = self._list_zip() if isinstance(self._open_reader(), zipfile.ZipFile) else self._list_tar()
        finally:
            self._close_reader()
        self.members = sorted(members, key=lambda member: member.name.parts)

    def open_members(self, members: Iterable[Member]) -> list[InputFile]:
        """Return a file for each of `members`, to be read one at a time in the order returned.

        That is the order of `members`, unless a compressed tar archive is too large to reorder in memory.
        """
        members, preloaded = list(members), []
        if self._is_sequential and members != (stored_order := sorted(members, key=lambda member: member.info.offset)):
            if sum(member.size for member in members) > MAX_REORDERED_BYTES:
                members = stored_order
            else:
                preloaded = [member.info for member in stored_order]
        return [
            self._describe_member(member.name, partial(self._open_member, member, preloaded, member is members[-1]))
            for member in members
        ]

    def _describe_member(self, name: object, open_raw: Callable[[], Any]) -> InputFile:
        return replace(self.file, display_name=f"{self.file}/{name}", path=None, open_raw=open_raw)

    def _open_reader(self) -> Any:
        if self._reader is None:
            stream = self._resources.enter_context(self.file.open_binary())
            is_zip = stream.read(4) in (b"PK\3\4", b"PK\5\6")
            stream.seek(0)
            self._is_sequential = not is_zip and not isinstance(getattr(stream, "raw", None), io.FileIO)
            reader = zipfile.ZipFile(stream) if is_zip else tarfile.TarFile(fileobj=stream, tarinfo=_StrictTarInfo)
            self._reader = self._resources.enter_context(reader)
        return self._reader

    def _close_reader(self) -> None:
        self._reader, self._contents = None, {}
        self._resources.close()

    def _open_entry(self, info: Any) -> IO[bytes]:
        if isinstance(reader := self._open_reader(), tarfile.TarFile):
            return reader.extractfile(info)  # type: ignore[return-value]
        if info.flag_bits & 1:
            raise W2VError(f"{self.file} is encrypted: extract it first")
        try:
            return reader.open(info)
        except NotImplementedError as error:
            raise W2VError(f"cannot read {self.file} ({error}): extract it first") from error

    def _open_member(self, member: Member, preloaded: list[Any], is_last: bool) -> _MemberStream:
        """One reader serves all members, since reopening would take quadratic time. The last member closes it."""
        if preloaded and not self._contents:
            self._contents = {info: self._open_entry(info).read() for info in preloaded}
        stream = io.BytesIO(self._contents[member.info]) if preloaded else self._open_entry(member.info)
        return _MemberStream(stream, self._close_reader if is_last else lambda: None)

    def _read_member(self, name: str, size: int, info: Any) -> Member:
        header = read_header(self._describe_member(name, partial(self._open_entry, info)))
        return Member(PurePosixPath(name), size, header, info)

    def _list_zip(self) -> list[Member]:
        infos = (info for info in self._reader.infolist() if not info.is_dir())
        return [self._read_member(info.filename, info.file_size, info) for info in infos]

    def _list_tar(self) -> list[Member]:
        members, link_targets = {}, {}  # By name, since a later entry replaces an earlier one.
        for info in self._reader:
            name = posixpath.normpath(info.name)
            if info.isfile():
                members[name] = self._read_member(name, info.size, info)
            elif info.islnk() or info.issym():
                base_directory = posixpath.dirname(name) if info.issym() else ""
                link_targets[name] = posixpath.normpath(posixpath.join(base_directory, info.linkname))
        while self._reader.fileobj.read(1 << 20):  # The decompressor verifies its checksum at the end.
            pass
        for name, target in link_targets.items():
            if target in members:
                members[name] = members[target]._replace(name=PurePosixPath(name))
        return list(members.values())


def split_member_path(path: PathLike) -> tuple[Path, PurePosixPath] | None:
    """Split a `path` such as `data.zip/a/b.txt` into a regular file and a name in it. Returns None if it has none."""
    parent = find_containing_file(path)
    return (parent, PurePosixPath(Path(path).relative_to(parent).as_posix())) if parent != Path(path) else None
