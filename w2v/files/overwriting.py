"""The one rule for replacing files, which every command and method that writes follows.

An existing file is replaced only if it is empty, is recognisably the same kind of output, or `force` is set. An input
or a write-protected file is never replaced.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from w2v import system
from w2v.errors import OPTION_METAVARS, W2VError
from w2v.files import PathLike
from w2v.files.input import InputFile
from w2v.files.signatures import is_w2v_file

OPTION_METAVARS["force"] = ""


@dataclass(frozen=True)
class OutputKind:
    """A kind of output, and how to recognise a file of it."""

    description: str
    """A noun phrase for messages, such as "a w2v model"."""
    matches: Callable[[IO[bytes]], object]
    """Returns a true value if the decompressed stream is of this kind. It may raise `ValueError` if it is not."""

    @classmethod
    def from_prefix(cls, description: str, prefix: bytes) -> OutputKind:
        """Return the kind whose files start with `prefix`, or with part of it if a write was interrupted."""
        return cls(description, lambda stream: prefix.startswith(stream.read(len(prefix))))

    def matches_file(self, path: PathLike) -> bool:
        """Return whether `path` is a readable regular file of this kind."""
        with suppress(W2VError, ValueError):
            if Path(path).is_file():
                with InputFile.from_literal_path(path).open_binary() as stream:
                    return bool(self.matches(stream))
        return False


@dataclass(frozen=True)
class OverwritePolicy:
    """What one command may replace."""

    input_paths: Sequence[PathLike | None] = ()
    """The files that the command reads, besides standard input. None is ignored."""
    force: bool | None = False
    """Whether to replace a file of another kind, or None where --force does not apply."""

    def check_protected(self, path: PathLike) -> None:
        """Raise `W2VError` if `path` is an input or is write-protected, which `force` does not override."""
        if not _is_existing_file(path):
            return
        status = Path(path).stat()
        sources: list[int | Path] = [0, *map(find_containing_file, filter(None, self.input_paths))]
        for source in sources:
            with suppress(OSError):  # The input is missing, or standard input is closed.
                if os.path.samestat(status, os.stat(source)):  # noqa: PTH116
                    raise W2VError(f"{path} is an input of this command, so it is not replaced: choose another path")
        # `os.access` allows root everything, but a file without write bits was protected on purpose.
        if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
            raise W2VError(
                f"{path} is write-protected, so it is not replaced: choose another path, or make it writable"
            )

    def check(self, path: PathLike, kind: OutputKind) -> None:
        """Raise `W2VError` unless an output of `kind` may be written to `path`."""
        self.check_protected(path)
        if self.force or not _is_existing_file(path) or system.get_descriptor(path) is not None:
            return
        if not Path(path).stat().st_size or kind.matches_file(path):
            return
        state = "is a w2v model or checkpoint, not" if is_w2v_file(path) else "exists and is not"
        hint = "" if self.force is None else ", or add --force"
        raise W2VError(f"{path} {state} {kind.description}, so it is not replaced: choose another path{hint}")


DEFAULT_POLICY = OverwritePolicy()


def find_containing_file(path: PathLike) -> Path:
    """Return the archive if `path` names a member, as `data.zip/a.txt` does, and otherwise `path`."""
    path = path if isinstance(path, Path) else Path(path)  # A corpus may have many files, and a copy is slow.
    return path if os.path.lexists(path) else next(filter(os.path.isfile, path.parents), path)


def _is_existing_file(path: PathLike) -> bool:
    return path != "-" and Path(path).is_file()
