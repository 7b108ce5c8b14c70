"""Reads plain files, compressed files, pipes and standard input as bytes, text or lines.

Decompressors and decoders are imported on use: they load slowly, and a query on a model needs none of them.
"""

import codecs
import io
import os
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from w2v import system
from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.compression import get_decompression_errors, open_compressed

READ_SIZE = 1 << 15  # Bytes. Decoding 256 KB at a time fragments glibc's heap by about 90 MB.
STDIN_NAME = "standard input"
COMPRESSION_SIGNATURE = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh[1-9][1\x17])|(?P<xz>\xfd7zXZ\0)|(?P<zst>\(\xb5/\xfd|[P-_]\*M\x18)"
)
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
BYTE_ORDER_MARKS = {
    "\ufeff".encode(name): name for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
}


def _open_path(path: Path) -> BinaryIO:
    return io.BufferedReader(io.FileIO(path))  # Half the system calls of `open`, which matters for small files.


def _open_stdin() -> BinaryIO:
    return os.fdopen(os.dup(0), "rb")


@dataclass(frozen=True)
class InputFile:
    """A named source of bytes."""

    display_name: str
    """The name in messages."""
    path: Path | None
    """A path that can be opened repeatedly and memory-mapped. None for pipes, devices and members of archives."""
    origin: Path
    """The file system entry that supplies the bytes, which no output may overwrite."""
    open_raw: Callable[[], BinaryIO]
    """Opens the bytes as stored, without decompression."""
    is_known_text: bool = False
    """Whether its content type has already been detected as plain text."""

    @classmethod
    def from_path(cls, path: PathLike | InputFile) -> InputFile:
        """Describe `path`, where "-" means standard input. A missing file raises an error only when it is opened."""
        if isinstance(path, InputFile):
            return path
        if os.fspath(path) == "-":
            return cls(STDIN_NAME, None, Path(system.STDIN_PATH), _open_stdin)
        return cls.from_literal_path(path)

    @classmethod
    def from_literal_path(cls, path: PathLike) -> InputFile:
        """Like `from_path`, but "-" is an ordinary file name."""
        origin = Path(path)
        is_stream = not origin.is_file() and origin.exists() and not origin.is_dir()
        return cls(os.fspath(path), None if is_stream else origin, origin, partial(_open_path, origin))

    @classmethod
    def from_regular_file(cls, path: Path, *, is_known_text: bool = False) -> InputFile:
        """Describe the regular file `path` without a system call."""
        return cls(str(path), path, path, partial(_open_path, path), is_known_text)

    def __str__(self) -> str:
        return self.display_name

    @property
    def name(self) -> str:
        """The last component of the file's path, which for a member of an archive is not that of `origin`."""
        return os.path.basename(self.display_name)  # noqa: PTH119 (`PurePath` is ten times slower.)

    @property
    def is_pipe(self) -> bool:
        """Whether the bytes come from standard input or another stream, and not from a regular file or an archive."""
        return self.open_raw is _open_stdin or not self.origin.is_file()

    @property
    def argument(self) -> str:
        """The command-line argument that names this file."""
        if self.open_raw is _open_stdin:
            return "-"
        return f"./{self.origin}" if str(self.origin).startswith("-") else str(self.origin)

    @contextmanager
    def open_binary(self) -> Iterator[BinaryIO]:
        """Yield the decompressed bytes. Raises W2VError if the file is unreadable, truncated or corrupt.

        Any OSError in the block is attributed to this file, so the block should do no other I/O.
        """
        with translate_read_errors(self), self.open_raw() as raw_stream:
            if compression := _detect_compression(raw_stream):
                with open_compressed(raw_stream, "rb", compression, self.display_name) as stream:
                    yield stream
            else:
                yield raw_stream

    def is_plain_utf8(self, encoding: str) -> bool:
        """Return whether this is a regular, uncompressed file that is decoded as UTF-8, given the option `encoding`."""
        if self.path is None:
            return False
        with translate_read_errors(self), self.open_raw() as stream:
            return not _detect_compression(stream) and detect_encoding(stream.read(4), encoding)[0] == "utf-8"


def _detect_compression(stream: Any) -> str | None:
    """Return xopen's name for the format of the buffered `stream`. File names are ignored, since they may be wrong."""
    match = COMPRESSION_SIGNATURE.match(stream.peek(6))
    return match and match.lastgroup


def _import_error_types() -> tuple[type[Exception], ...]:
    """Return the errors that reading can raise. Their modules load slowly, so call this only after a failure."""
    import tarfile
    import zipfile

    return OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, *get_decompression_errors()


@contextmanager
def translate_read_errors(file: InputFile) -> Iterator[None]:
    """Convert an I/O, decompression or archive error in the block to a W2VError that names `file`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        if not isinstance(error, _import_error_types()):
            raise
        if reason := getattr(error, "strerror", None):
            raise W2VError(f"cannot read {file}: {reason}") from error
        raise W2VError(f"{file} is truncated or corrupt ({error}): get a complete copy") from error


@contextmanager
def copy_to_temporary_file(file: InputFile) -> Iterator[InputFile]:
    """Yield a copy of `file` that has a `path` and the same display name. Raises W2VError if copying fails."""
    import shutil
    import tempfile

    # Windows can neither reopen an open temporary file nor delete a mapped one.
    with tempfile.TemporaryDirectory(prefix="w2v-", ignore_cleanup_errors=True) as directory:
        path = Path(directory, "input")
        with translate_read_errors(file), file.open_raw() as stream:
            try:
                with path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
            except OSError as error:
                raise W2VError(f"cannot copy {file} to {path}: {error.strerror}; pass a regular file") from error
        yield InputFile(file.display_name, path, file.origin, partial(_open_path, path))


def detect_encoding(first_bytes: bytes, encoding: str) -> tuple[str, int]:
    """Return the name and length of the byte-order mark in `first_bytes`, or else the name of `encoding` and 0."""
    try:
        "".encode(encoding)  # Rejects non-text codecs, such as base64.
    except LookupError, ValueError:
        raise W2VError(f"--encoding must name an encoding, such as utf-8, cp1252 or cp949, not {encoding!r}") from None
    marks = ((name, len(mark)) for mark, name in BYTE_ORDER_MARKS.items() if first_bytes.startswith(mark))
    return next(marks, (codecs.lookup(encoding).name, 0))


def _describe_location(file: InputFile, offset: int, encoding: str) -> str:
    """Describe the byte `offset`. Lines are counted by rereading the file, so valid input pays nothing for it."""
    if file.path is None or encoding.startswith(("utf-16", "utf-32")):
        return f"byte {offset + 1:,}"
    line_feed_count = carriage_return_count = 0
    with file.open_binary() as stream:
        for start in range(0, offset, READ_SIZE):
            chunk = stream.read(min(READ_SIZE, offset - start))
            line_feed_count += chunk.count(b"\n")
            carriage_return_count += chunk.count(b"\r")
    return f"line {(line_feed_count or carriage_return_count) + 1:,} (byte {offset + 1:,})"


def make_decode_error(file: InputFile, error: UnicodeDecodeError, offset: int, encoding: str) -> W2VError:
    """Return the error that locates `error`, whose bytes start at `offset` in the decompressed `file`."""
    location = _describe_location(file, offset + error.start, encoding)
    if preceding_text := error.object[: error.start].decode(encoding, "ignore")[-30:]:
        location += f", after {preceding_text!r}"
    return W2VError(
        f"{file} is not {encoding} text at {location}: specify its encoding with --encoding, such as cp1252"
    )


def _decode_file(
    file: InputFile, encoding: str, errors: str, check_header: Callable[[bytes], None] | None = None
) -> Iterator[tuple[bytes, str, str]]:
    """Yield each chunk, its text, and the actual encoding, since a byte-order mark overrides `encoding`."""
    with file.open_binary() as stream:
        chunk = stream.read(max(READ_SIZE, 4))
        if check_header:
            check_header(chunk)
        encoding, bytes_read = detect_encoding(chunk, encoding)
        decoder = codecs.getincrementaldecoder(encoding)(errors)
        chunk, is_final = chunk[bytes_read:], len(chunk) < READ_SIZE  # A buffered read is short only at the end.
        while True:
            bytes_read += len(chunk)
            try:
                text = decoder.decode(chunk, is_final)
            except UnicodeDecodeError as error:
                raise make_decode_error(file, error, bytes_read - len(error.object), encoding) from error
            yield chunk, text, encoding
            if is_final:
                return
            chunk = stream.read(READ_SIZE)
            is_final = len(chunk) < READ_SIZE


def read_decoded_chunks(file: InputFile, encoding: str = "utf-8", errors: str = "strict") -> Iterator[str]:
    """Yield the text of `file` in non-empty chunks, with line endings unchanged.

    A byte-order mark overrides `encoding`; `errors` is a codec error handler. Raises W2VError if the file cannot be
    read or decoded.
    """
    return (text for _, text, _ in _decode_file(file, encoding, errors) if text)


def read_utf8_chunks(
    file: InputFile,
    encoding: str = "utf-8",
    errors: str = "strict",
    check_header: Callable[[bytes], None] | None = None,
) -> Generator[bytes]:
    """Like `read_decoded_chunks`, but yield UTF-8. A chunk may be empty, or end inside a character.

    `check_header` receives the first bytes before they are decoded, and may raise an error.
    """
    for chunk, text, actual_encoding in _decode_file(file, encoding, errors, check_header):
        # Re-encoding would take twice as long as the rest of this function, and the tokenizer threads wait for it.
        is_valid_utf8 = actual_encoding == "utf-8" and errors == "strict"
        yield chunk if is_valid_utf8 else text.encode()


def read_text_chunks(file: InputFile, encoding: str = "utf-8", errors: str = "strict") -> Iterator[str]:
    """Like `read_decoded_chunks`, but translate CRLF and CR to LF. A chunk may be empty."""
    newline_decoder = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(newline_decoder.decode, read_decoded_chunks(file, encoding, errors))
    yield newline_decoder.decode("", final=True)


def read_lines(file: InputFile, encoding: str = "utf-8", errors: str = "strict") -> Iterator[str]:
    """Like `read_decoded_chunks`, but yield each line, blank or not, without its LF, CRLF or CR."""
    remainder: list[str] = []
    for chunk in read_text_chunks(file, encoding, errors):
        *lines, partial_line = chunk.split("\n")
        if lines:
            lines[0] = "".join([*remainder, lines[0]])
            remainder.clear()
            yield from lines
        remainder.append(partial_line)
    if last_line := "".join(remainder):
        yield last_line
