"""Divides an uncompressed UTF-8 file into byte ranges, which threads read and validate independently."""

import codecs
import os
import re
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from w2v import system
from w2v.corpus.tokens.separators import LINE_FEED, SPACE
from w2v.corpus.tokens.string_array import PADDING_BYTES, copy_with_padding
from w2v.files.input import InputFile, make_decode_error, translate_read_errors
from w2v.jit.compiler import kernel
from w2v.model.arrays import UInt8Array
from w2v.tokenization import is_separator

CARRIAGE_RETURN = ord("\r")
PREFIX_BYTES = 3  # Spaces before the text, since validation looks back this far.
SEARCH_BYTES = 1 << 10  # Read at a time, in the search for a separator.


@kernel
def _validate_text(text: UInt8Array) -> tuple[bool, bool]:
    """Return whether `text`, which starts and ends with spaces, is valid UTF-8, and whether it has a CR without LF."""
    has_error = has_bare_return = False
    for offset in range(len(text) - PREFIX_BYTES):  # Branchless, so that it is vectorized.
        previous, byte = text[offset + 2], text[offset + 3]
        must_continue = (previous >= 0xC0) | (text[offset + 1] >= 0xE0) | (text[offset] >= 0xF0)
        has_error |= must_continue != (np.uint8(byte & 0xC0) == 0x80)
        has_error |= (np.uint8(byte & 0xFE) == 0xC0) | (byte > 0xF4)
        has_error |= ((previous == 0xE0) & (byte < 0xA0)) | ((previous == 0xF0) & (byte < 0x90))  # Overlong.
        has_error |= ((previous == 0xED) & (byte > 0x9F)) | ((previous == 0xF4) & (byte > 0x8F))  # Out of range.
        has_bare_return |= (previous == CARRIAGE_RETURN) & (byte != LINE_FEED)
    return not has_error, has_bare_return


class PlainFile:
    """The open `file`, to be decoded with the error handler `errors`. It is closed when no range refers to it."""

    def __init__(self, file: InputFile, errors: str) -> None:
        self.file, self.errors = file, errors
        with translate_read_errors(file):
            self._stream = file.open_raw()
            weakref.finalize(self, self._stream.close)
            self.size = self._stream.seek(0, os.SEEK_END)

    def read_into(self, buffer: UInt8Array, offset: int) -> None:
        """Fill `buffer` from the byte `offset`. Thread-safe; raises W2VError if the read fails."""
        with translate_read_errors(self.file):
            system.read_at(self._stream, buffer.data, offset)

    def read_bytes(self, offset: int, max_size: int) -> bytes:
        """Return at most `max_size` bytes from `offset`. Raises W2VError if the read fails."""
        buffer = np.zeros(min(max_size, self.size - offset), np.uint8)
        self.read_into(buffer, offset)
        return buffer.tobytes()

    def iter_ranges(self, range_bytes: int, tokenizer: str) -> Iterator[FileRange]:
        """Yield ranges of at least `range_bytes` that cover the text, and that no token of `tokenizer` spans."""
        separators = bytes(
            byte for byte in range(128) if byte != CARRIAGE_RETURN and is_separator(chr(byte), tokenizer)
        )
        separator_pattern = re.compile(b"[%s]" % re.escape(separators))
        start = len(codecs.BOM_UTF8) if self.read_bytes(0, 3) == codecs.BOM_UTF8 else 0
        while start < self.size:
            stop = self.size
            for offset in range(start + range_bytes, self.size, SEARCH_BYTES):
                if match := separator_pattern.search(self.read_bytes(offset, SEARCH_BYTES)):
                    stop = offset + match.end()
                    break
            yield FileRange(self, start, stop)
            start = stop


class FileRange(NamedTuple):
    """The bytes of `plain_file` from `start` up to `stop`."""

    plain_file: PlainFile
    start: int
    stop: int

    def read_padded_text(self) -> UInt8Array:
        """Return the range as valid UTF-8 with padding, in which each line, even the file's last, ends in a line feed.

        Raises W2VError if it cannot be read or decoded.
        """
        plain_file, end = self.plain_file, PREFIX_BYTES + self.stop - self.start
        text = np.full(end + 1 + PADDING_BYTES, SPACE, np.uint8)
        plain_file.read_into(text[PREFIX_BYTES:end], self.start)
        if self.stop == plain_file.size and text[end - 1] != LINE_FEED:
            text[end] = LINE_FEED
        is_valid, has_bare_return = _validate_text(text)
        if not is_valid:
            try:
                decoded_text = codecs.decode(text[PREFIX_BYTES : end + 1].data, "utf-8", plain_file.errors)
            except UnicodeDecodeError as error:
                raise make_decode_error(plain_file.file, error, self.start, "utf-8") from error
            text = copy_with_padding(decoded_text.encode())
        if has_bare_return:
            text[:-1][(text[:-1] == CARRIAGE_RETURN) & (text[1:] != LINE_FEED)] = LINE_FEED
        return text
