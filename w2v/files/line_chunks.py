"""Reads text as chunks of whole lines, which can be parsed independently."""

import re
from collections.abc import Iterable, Iterator

from w2v.errors import W2VError
from w2v.files.content_types import BINARY, HEADER_BYTES, JSON, detect_content_type
from w2v.files.input import InputFile, read_utf8_chunks
from w2v.files.signatures import PARQUET_SIGNATURE

LINE_CHUNK_BYTES = 1 << 19
_JSON_NUMBERS = re.compile(rb"(\s*\[)+\s*\d+\s*,")


def read_line_chunks(file: InputFile, encoding: str, errors: str, *, allow_json: bool = False) -> Iterator[bytes]:
    """Yield `file` as non-empty UTF-8 chunks that end with a line feed, with CRLF and CR translated to LF.

    `errors` is a codec error handler. Raises W2VError if the file cannot be read, is not text in `encoding`, or is
    JSON without `allow_json`.
    """

    def check_header(header: bytes) -> None:
        content_type = detect_content_type(file.name, header[:HEADER_BYTES])
        if PARQUET_SIGNATURE.match(header):
            raise W2VError(f"{file} is Parquet: pass it as an uncompressed file, with --format events or --column")
        if content_type.category in ("archive", "binary") and content_type is not BINARY:  # Its delimiter may be ^A.
            raise W2VError(f"{file} is {content_type.description}: extract its data, or save it as CSV")
        if not allow_json and (content_type is JSON or _JSON_NUMBERS.match(header)):
            raise W2VError(f"{file} is JSON: use --format events for records, or pass parsed lists to `w2v.train`")

    for index, chunk in enumerate(align_to_lines(read_utf8_chunks(file, encoding, errors, check_header))):
        if not index and chunk[:200].count(0) > 2:
            raise W2VError(
                f"{file} starts with NUL characters, so it is not {encoding} text: "
                "specify its encoding with --encoding, such as utf-16-le"
            )
        yield chunk


def align_to_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup `blocks` of any size into chunks of whole lines, with CRLF and CR translated to LF."""
    pending: list[bytes | memoryview] = []
    pending_size, ends_with_return = 0, False
    for block in filter(None, blocks):
        block, ends_with_return = block.removeprefix(b"\n" * ends_with_return), block.endswith(b"\r")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        pending_size += len(block)
        if pending_size >= LINE_CHUNK_BYTES and (end := block.rfind(b"\n") + 1):
            yield b"".join([*pending, memoryview(block)[:end]])
            pending, pending_size = [block[end:]], len(block) - end
        else:
            pending.append(block)
    if chunk := b"".join(pending):
        yield chunk if chunk.endswith(b"\n") else chunk + b"\n"
