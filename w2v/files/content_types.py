"""Detects a file's content type from its name and header, so that only corpus data is read as a corpus."""

import json
import os
import re
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

from w2v.files.input import InputFile, detect_encoding
from w2v.files.signatures import PARQUET_SIGNATURE, W2V_SIGNATURE

HEADER_BYTES = 4096
TABLE_FILE_NAME = re.compile(r".*\.(csv|tsv|jsonl|ndjson|parquet)(\.(gz|bz2|xz|zst))?", re.IGNORECASE)


class ContentType(NamedTuple):
    """What a file holds."""

    category: Literal["text", "table", "markup", "archive", "binary", "output"]
    """An `output` is a file that w2v writes."""
    description: str
    """A noun phrase for messages."""


TEXT = ContentType("text", "text")
TABLE = ContentType("table", "a table")
JSON = ContentType("table", "JSON")
ARCHIVE = ContentType("archive", "a zip or tar archive")
BINARY = ContentType("binary", "binary data")
MODEL = ContentType("output", "a w2v model")
VECTORS = ContentType("output", "a vector file")
RECOMMENDATIONS = ContentType("output", "a table of recommendations")

_BINARY_SIGNATURES = [
    (re.compile(pattern, re.DOTALL), content_type)
    for pattern, content_type in (
        (W2V_SIGNATURE.pattern, MODEL),
        (PARQUET_SIGNATURE.pattern, TABLE),
        (rb"PK\x03\x04|PK\x05\x06|.{257}ustar(\0| {2}\0)", ARCHIVE),
        (rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.{0,200}\0", ContentType("binary", "an image")),
        (rb"%PDF-\d", ContentType("binary", "a PDF document")),
        (rb"7z\xbc\xaf|Rar!\x1a", ContentType("binary", "a 7z or RAR archive")),
        (rb"\x93NUMPY", ContentType("binary", "a NumPy array")),
    )
]
_TEXT_SIGNATURES = [
    (re.compile(pattern), content_type)
    for pattern, content_type in (
        (r'\{"epoch": ', ContentType("output", "an epoch log")),
        (r'\{"op_code"', ContentType("output", "a tuning study")),
        (r'\{"w2v_phrases"', ContentType("output", "a phrases file")),
        (r"[^,\t\r\n]{1,99}+[,\t]rank[,\t]item[,\t]probability\b", RECOMMENDATIONS),
        (r"(#.*\n|\r?\n)*+[\d-]+(\t[^\t\n]+){5}\t(\d+|_)(\t[^\t\n]+){3}\n", ContentType("markup", "CoNLL-U")),
        (r"\s*(<\?xml.*?>\s*)?<mediawiki\b", ContentType("markup", "MediaWiki XML")),
        (r"\s*(<\?xml.*?>\s*)?(<!DOCTYPE svg|<svg\b)", ContentType("binary", "an image")),
        (r"(?is:\s*+(<!--.*?-->\s*+)*+(<!doctype html|<html\b[^>]*>\s*<))", ContentType("markup", "HTML")),
        (r"\s*(<\?xml\b|<!DOCTYPE \w|<[\w:]+\s[^>]*\bxmlns\b)", ContentType("markup", "XML")),
        (r"-DOCSTART-\s", ContentType("markup", "CoNLL")),
        (r"WEBVTT\r?\n|\s*\d+\r?\n[\d:]{8},\d{3} --> ", ContentType("markup", "a subtitle file")),
        (r"WARC/\d\.\d+\r?\n", ContentType("markup", "a WARC web archive")),
        (r"\{\\rtf\d", ContentType("markup", "RTF")),
        (
            r'\s*+(\[\s*+)*+\{\s*+"(\\.|[^"\\\n])*+"\s*:|\s*+(\[\s*+)++"(\\.|[^"\\\n])*+("\s*(,\s*"|\]\s*(,|\]|\[|$))|\\?\Z)',
            JSON,
        ),
    )
]
# Ordinary text matches no signature, which one combined pattern shows faster.
_ANY_BINARY_SIGNATURE = re.compile(b"|".join(pattern.pattern for pattern, _ in _BINARY_SIGNATURES), re.DOTALL)
_ANY_TEXT_SIGNATURE = re.compile("|".join(pattern.pattern for pattern, _ in _TEXT_SIGNATURES))
_ZIPPED_DOCUMENT_NAME = re.compile(r".*\.(docx|xlsx|pptx|od[tsp]|epub|npz|pth?|jar|whl)", re.IGNORECASE)
_TEXT_FILE_NAME = re.compile(r".*\.te?xt(\.(gz|bz2|xz|zst))?", re.IGNORECASE)
_VOCABULARY_FILE_NAME = re.compile(r".*\.(vocab|metadata\.tsv)(\.(gz|bz2|xz|zst))?")
_CONTROL_BYTES = bytes([*range(0x09), *range(0x0E, 0x1A)])  # Not whitespace, the end-of-file mark or escape.
_WORD_COUNT_LINES = re.compile(r"(\S++[ \t]\d{1,19}+\r?\n){4,}+\S*+[ \t]?\d*+\r?")
_VECTOR_HEADER = re.compile(r"\d+ \d+\r?\n")
_FLOAT = re.compile(r"-?\d+(\.\d+(e[-+]?\d+)?|e[-+]?\d+)")
_STARTS_WITH_FLOAT = re.compile(rf"\S*+(\s++\S++){{0,3}}?\s++{_FLOAT.pattern}\s")
# Column names in the Thrift encoding of a Parquet schema.
_PARQUET_OUTPUT_SCHEMAS = {
    re.compile(rb"\x18\x04word.{1,99}\x18\x05count.{1,99}\x18\x06vector", re.DOTALL): VECTORS,
    re.compile(rb"\x18\x04rank.{1,99}\x18\x04item.{1,99}\x18\x0bprobability", re.DOTALL): RECOMMENDATIONS,
}


def read_header(file: InputFile) -> bytes:
    """Return the first HEADER_BYTES of the decompressed `file`. Raises W2VError if it cannot be read."""
    with file.open_binary() as stream:
        return stream.read(HEADER_BYTES)


def detect_content_type(name: str, header: bytes, path: Path | None = None) -> ContentType:
    """Return the type of the file called `name` that starts with `header`. `path` identifies w2v's Parquet files."""
    for signature, content_type in _BINARY_SIGNATURES if _ANY_BINARY_SIGNATURE.match(header) else ():
        if signature.match(header):
            if content_type is ARCHIVE and _ZIPPED_DOCUMENT_NAME.fullmatch(name):
                return ContentType("binary", f"a {PurePath(name).suffix} file")
            return _detect_parquet_type(path) if content_type is TABLE and path else content_type
    encoding, mark_length = detect_encoding(header, "utf-8")
    text = header[mark_length:].decode(encoding, "replace")
    if _VOCABULARY_FILE_NAME.fullmatch(name) or _holds_word_counts(text):
        return ContentType("output", "a vocabulary file")
    if _holds_vectors(text):
        return VECTORS
    if _ANY_TEXT_SIGNATURE.match(text):
        text_type = next(content_type for pattern, content_type in _TEXT_SIGNATURES if pattern.match(text))
        if text_type is not JSON or not _continues_after_json(text):
            return text_type
    if TABLE_FILE_NAME.fullmatch(name):
        return TABLE
    return BINARY if not mark_length and _is_binary(header) and not _TEXT_FILE_NAME.fullmatch(name) else TEXT


def _continues_after_json(text: str) -> bool:
    """Return whether `text` is prose that starts by quoting a JSON value: a word follows it on the same line."""
    try:
        _, end = json.JSONDecoder().raw_decode(text := text.lstrip())
    except ValueError, RecursionError:
        return False
    return bool(re.match(r"[ ,.:]*\w", text[end:]))


def _count_control_bytes(data: bytes) -> int:
    return len(data) - len(data.translate(None, _CONTROL_BYTES))


def _is_binary(header: bytes) -> bool:
    """UTF-16 without a byte-order mark is not binary, although many of its even or odd bytes are NUL."""
    if 50 * _count_control_bytes(header) <= len(header):
        return False
    fewer_nul_count, more_nul_count = sorted((header[::2].count(0), header[1::2].count(0)))
    return 20 * more_nul_count <= len(header) or 20 * fewer_nul_count >= more_nul_count


def _holds_word_counts(text: str) -> bool:
    """Return whether `text` lists distinct words by descending count, which a log of users and items does not."""
    if not _WORD_COUNT_LINES.fullmatch(text):
        return False
    fields = text.rpartition("\n")[0].split()
    counts = list(map(int, fields[1::2]))
    return len(set(fields[::2])) == len(counts) and counts == sorted(counts, reverse=True)


def _holds_vectors(text: str) -> bool:
    """Return whether `text` starts word2vec's text or binary format, GloVe's format, or a matrix of floats."""
    if header_match := _VECTOR_HEADER.match(text):
        text = text[header_match.end() :]
        if _count_control_bytes(text.encode()):
            return True
    if not _STARTS_WITH_FLOAT.match(text):  # Rejects most text quickly.
        return False
    rows = [fields[1:] for line in text.split("\n", 8)[:8] if (fields := line.split(None, 64)[:64])]
    if not rows or len(rows[0]) < (1 if header_match else 2):
        return False
    if not header_match and len({len(row) for row in rows[:-1]}) > 1:  # Sequences of codes, such as ICD-9's 401.9.
        return False
    return 10 * sum(bool(_FLOAT.fullmatch(value)) for row in rows for value in row) > 9 * sum(map(len, rows))


def _detect_parquet_type(path: Path) -> ContentType:
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 8, 0))
        file.seek(max(size - 8 - int.from_bytes(file.read(4), "little"), 0))  # The footer starts with the schema.
        footer = file.read(HEADER_BYTES)
    return next(
        (content_type for schema, content_type in _PARQUET_OUTPUT_SCHEMAS.items() if schema.search(footer)), TABLE
    )
