"""Escapes for the characters that a terminal would interpret."""

import codecs
import io
import re
from collections.abc import Buffer
from typing import IO

# Control characters, line separators, bidirectional overrides and lone surrogates.
CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTROL_CHARACTER_IN_TABLE = re.compile(f"(?![\t\n]|\r\n){CONTROL_CHARACTER.pattern}")


def _escape_match(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]


def escape_control_characters(text: str) -> str:
    """Return `text` on one line, with a backslash escape for each character that a terminal would interpret."""
    return CONTROL_CHARACTER.sub(_escape_match, text)


class TerminalWriter(io.BufferedIOBase):
    """Writes UTF-8 to `terminal`, and escapes invalid bytes and all control characters but tabs and line ends."""

    def __init__(self, terminal: IO[bytes]) -> None:
        self._terminal = terminal
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer, /) -> int:
        text = self._decoder.decode(bytes(data))
        self._terminal.write(_CONTROL_CHARACTER_IN_TABLE.sub(_escape_match, text).encode())
        return memoryview(data).nbytes
